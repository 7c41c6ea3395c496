"""The job of `compare --after`: how long each response really took. No rule is run."""

from searchtrace.model.columns import FILE, Column, Row, plain_text, seconds
from searchtrace.run.job import ChosenFlow, Job

COLUMNS = (
    FILE,
    Column("dst"),
    *(Column(name, int) for name in ("transfer_bytes", "response", "bytes", "segments", "resends")),
    Column("sender_initial_window", int),
    Column("sender_paced", bool),
    Column("sender_restart_after_idle", bool),
    Column("sender_rule"),
    *(Column(name, float) for name in ("min_rtt_ms", "busy_s")),
)


def response_times() -> Job[list[Row]]:
    """A flow whose times need not be the sender's has one row, with no time."""

    def rows(flow: ChosenFlow) -> list[Row]:
        trace, found = flow.trace, flow.trace.transfer.responses
        about: Row = {"file": plain_text(flow.name), "dst": trace.endpoints.dst}
        about |= {"transfer_bytes": trace.transfer.payload_bytes, "response": 1}
        if not trace.is_fit() or not len(found):
            return [about | {"bytes": trace.transfer.payload_bytes}]
        own = trace.sender
        about |= {"sender_initial_window": own.initial_window, "sender_restart_after_idle": own.restarts_after_idle}
        about["sender_rule"] = ";".join([*own.rules, *["hystart"] * own.too_short]) if own.rules else None
        about["sender_paced"] = trace.sender_paces
        shows_resends = trace.transfer.resent_segments is not None
        return [
            about
            | {"min_rtt_ms": trace.min_rtt_us / 1e3, "response": number, "bytes": int(one["size_bytes"])}
            | {"busy_s": seconds(int(one["end_us"] - one["start_us"]))}
            | {"segments": int(one["segments"])}
            | {"resends": int(one["resends"]) if shows_resends and one["resends"] >= 0 else None}
            for number, one in enumerate(found, 1)
        ]

    return Job(rows, columns=COLUMNS, past_loss=True)
