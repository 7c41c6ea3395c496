"""The jobs that make rows from what was recorded: replayed exits, download times and response times."""

from collections.abc import Sequence

import numpy as np

from searchtrace.evaluate.rows import identity, result_rows
from searchtrace.evaluate.waiting import busy_spans
from searchtrace.model.columns import DOWNLOADS, FILE, RESULT, Column, Row, plain_text, seconds
from searchtrace.rules.base import ExitRule
from searchtrace.run.job import ChosenFlow, Job


def replays(rules: Sequence[ExitRule], predict: bool = False) -> Job[list[Row]]:
    """Make the job of `batch`, which gives a result row for each flow and rule."""
    identities = [identity("", rule) for rule in rules]

    def rows(flow: ChosenFlow) -> list[Row]:
        return result_rows(flow.analysis(rules, keep_errors=True, predict=predict), identities)

    return Job(rows, rules, RESULT, [row | {"status": "error"} for row in identities], simulates=predict)


# These run from 100 kB to 80 GB, with ten to a decade.
USUAL_SIZES_BYTES = [
    step * 10**power for power in range(3, 9) for step in (100, 125, 160, 200, 250, 320, 400, 500, 630, 800)
]


def downloads(sizes_bytes: Sequence[int] = USUAL_SIZES_BYTES) -> Job[list[Row]]:
    """Make the job of `download_times`, which says when the recorded sender had delivered each size."""

    def rows(flow: ChosenFlow) -> list[Row]:
        trace = flow.trace
        if not (trace.is_fit(False) and trace.origin.has_whole_transfer):
            return []
        progress, opened_us = trace.transfer.progress, trace.transfer.opened_us or 0
        about = {"file": plain_text(flow.name), **trace.endpoints._asdict()}
        return [
            about | {"size_mb": size / 1e6, "download_s": seconds(progress["time_us"][at] - opened_us)}
            for size, at in zip(sizes_bytes, progress["acked_bytes"].searchsorted(sizes_bytes), strict=True)
            if at < len(progress)
        ]

    return Job(rows, columns=DOWNLOADS)


RESPONSE_TIMES = (
    FILE,
    Column("src"),
    Column("dst"),
    *(Column(name, int) for name in ("transfer_bytes", "response", "bytes", "segments", "resends")),
    Column("sender_initial_window", int),
    Column("sender_paced", bool),
    Column("sender_restart_after_idle", bool),
    Column("sender_rule"),
    *(Column(name, float) for name in ("min_rtt_ms", "busy_s")),
    Column("spans_us", list),  # The starts and ends of its busy time, in turn; empty if the input has no clock
)


def response_times() -> Job[list[Row]]:
    """Make the job of `compare --after`, which says how long each response really took.

    A flow whose times need not be the sender's has one row, with no time.
    """

    def rows(flow: ChosenFlow) -> list[Row]:
        trace, found = flow.trace, flow.trace.transfer.responses
        about: Row = {"file": plain_text(flow.name), "src": trace.endpoints.src, "dst": trace.endpoints.dst}
        about |= {"transfer_bytes": trace.transfer.payload_bytes, "response": 1}
        if trace.why_untimed or not trace.end.acks or not found["size_bytes"].any():
            return [about | {"bytes": trace.transfer.payload_bytes}]
        own = trace.sender
        about |= {"sender_initial_window": own.initial_window, "sender_restart_after_idle": own.restarts_after_idle}
        possible_rules = list(own.rules)
        if own.rules and own.too_short:
            possible_rules.append("hystart")
        about["sender_rule"] = ";".join(possible_rules) or None
        about["sender_paced"] = trace.sender_paces
        shows_resends = trace.transfer.resent_segments is not None
        about["min_rtt_ms"] = trace.min_rtt_us / 1e3
        span_counts = 1 + np.bincount(trace.transfer.pauses["response"], minlength=len(found))
        spans_of_each = np.split(busy_spans(trace), span_counts.cumsum()[:-1])
        answered = [(one, spans_us) for one, spans_us in zip(found, spans_of_each, strict=True) if one["size_bytes"]]
        return [
            about
            | {"response": number, "bytes": int(one["size_bytes"]), "segments": int(one["segments"])}
            | {"busy_s": seconds(int(np.diff(spans_us).sum()))}
            | {"spans_us": spans_us.ravel().tolist() if trace.origin.has_addresses else None}
            | {"resends": int(one["resends"]) if shows_resends and one["resends"] >= 0 else None}
            for number, (one, spans_us) in enumerate(answered, 1)
        ]

    return Job(rows, columns=RESPONSE_TIMES, past_loss=True)
