"""A what-if on one flow or path: the prediction beside what was recorded, as rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from searchtrace.evaluate.rows import identity
from searchtrace.model import limits
from searchtrace.model.arrays import run_starts
from searchtrace.model.columns import Row, rounded, seconds, utc
from searchtrace.model.notices import Notice
from searchtrace.model.trace import Trace
from searchtrace.path.client_link import with_companions
from searchtrace.path.estimate import PathEstimate, estimate_path
from searchtrace.path.model import SimulatedPath, to_simulate
from searchtrace.predict.prediction import Prediction, Request, predict, predict_on
from searchtrace.predict.ranges import Doubt, EachRun, Margin, Range, RulePrediction, ranges_of, resends_of
from searchtrace.predict.scenario import scenario_of
from searchtrace.predict.senders import Sender, spelled
from searchtrace.predict.what_if_request import work_asked
from searchtrace.predict.work import why_too_much
from searchtrace.predict.writes import from_first_response
from searchtrace.rules.base import ExitRule

# Each says where a replay stops, and a simulation does not stop there.
ONLY_FOR_REPLAYS = ("sender-left-slow-start", "replay-limit", "too-little-data")
# Milestones for the figure, twenty to a decade from 10 kB. All flows share them, so a campaign's curves can be pooled.
CURVE_BYTES = tuple(round(10 ** (step / 20)) for step in range(80, 187))
TIMES = ("predicted_s", "predicted_low_s", "predicted_high_s")
RESENDS = ("predicted_resends", "predicted_resends_low", "predicted_resends_high")
BUSY = ("predicted_busy_s", "predicted_busy_low_s", "predicted_busy_high_s")
CURVE = ("size_mb", *TIMES, "recorded_s")  # The columns of a row's `curve`


@dataclass(frozen=True)
class Forecast:
    name: str
    trace: Trace | None  # None for a path by itself
    request: Request  # With the recorded size, if none was asked for
    rules: Sequence[ExitRule]
    prediction: Prediction | None  # None for an unfit flow. Its sizes include the figure's.
    as_recorded: bool = False  # The flow's own responses were sent again, and not one download of a given size.

    @property
    def notices(self) -> list[Notice]:
        if not self.prediction:  # Why the flow is unfit comes first, whatever it is.
            return self.trace.warnings() if self.trace else []
        found = self.prediction.notices
        if self.trace and self.trace.origin.protocol == "quic":
            found = [Notice("predicted-for-tcp"), *found]
        return [notice for notice in found if notice.code not in ONLY_FOR_REPLAYS]

    @property
    def recorded_bytes(self) -> int | None:
        download = self.trace.download if self.trace and self.prediction else None
        return download.size_bytes if download else None

    @property
    def response_count(self) -> int:
        """Count the recorded responses that have a piece to simulate."""
        return int(run_starts(self.trace.transfer.pieces["response"]).sum()) if self.trace else 0

    def recorded_s(self, size_bytes: int) -> float | None:
        if not self.trace or size_bytes > (self.recorded_bytes or 0):
            return None
        progress = self.trace.transfer.progress
        time_us = progress["time_us"][progress["acked_bytes"].searchsorted(size_bytes)]
        return seconds(time_us - (self.trace.transfer.opened_us or 0))

    def rows(self) -> list[Row]:
        """For each sender, rule and size that was asked for; or for each response.

        Beyond the columns, a row has its `reason_code`, and a rule's last row the `curve` for the figure.
        """
        flow, asked = self._flow_columns(), self.request.sizes_bytes
        if not self.prediction:
            unfit = flow | {"status": "unfit", "reason": self.notices[0].message, "reason_code": self.notices[0].code}
            return [row | unfit for row in _blank_rows(self.name, self.rules, self.request)]
        rows, sizes_bytes = [], self.prediction.sizes_bytes
        recorded_s = {size: self.recorded_s(size) if self._compares(size) else None for size in sizes_bytes}
        for found in self.prediction.rules:
            sender = spelled(found.sender, self.prediction.recorded)
            common = identity(self.name, found.rule) | flow | _rule_columns(found) | {"sender": sender}
            times_s = dict(zip(sizes_bytes, found.times_s, strict=False))
            if self.request.by_response and self.trace and found.runs:
                rows += [common | row for row in _response_rows(self.trace, found.runs, found.margin)]
                continue
            for size in asked:
                row = common | {"size_mb": size / 1e6, "recorded_s": recorded_s[size]}
                rows.append(row | _named(TIMES, times_s.get(size)) | self._busy_columns(found, size))
            if not asked:
                rows.append(common)
            if times_s:
                points = [(size / 1e6, *times_s[size], recorded_s[size]) for size in sizes_bytes]
                rows[-1] |= {"curve": np.array(points, float), "recorded_mb": (self.recorded_bytes or 0) / 1e6}
        return rows

    def _compares(self, size_bytes: int) -> bool:
        """Past its first response, the record holds pauses that one download of a given size would not."""
        if self.as_recorded or not self.trace or len(self.trace.transfer.pieces) < 2:
            return True
        return bool(size_bytes <= self.trace.transfer.pieces["size_bytes"][0])

    def _busy_columns(self, found: RulePrediction, size_bytes: int) -> Row:
        """Of the whole transfer, which is of the largest size. The record counts only if that is what was sent."""
        row = _named(BUSY, found.busy_s) if size_bytes == self.request.sizes_bytes[-1] else {}
        if self.trace and self.as_recorded:
            row |= {"recorded_busy_s": seconds(self.trace.busy_us), "responses": self.response_count}
        return row

    def _flow_columns(self) -> Row:
        row: Row = {"warnings": ";".join(notice.code for notice in self.notices) or None}
        if trace := self.trace:
            row |= trace.endpoints._asdict() | {"protocol": trace.origin.protocol}
            row["start_utc"] = utc(trace.clock_origin_us) if trace.origin.has_addresses else None
            resent = trace.transfer.resent_segments if self.prediction else None
            row |= {"recorded_resends": resent, "resent_segments": resent}
        if self.prediction:
            path = self.prediction.path
            row |= {"path": path.spelled or None, "path_mbps": rounded(path.mbps), "path_rtt_ms": rounded(path.rtt_ms)}
        if self.prediction and self.prediction.self_check:
            row["self_check_error"] = rounded(self.prediction.self_check.error)
            row["self_check_resends"] = round(self.prediction.self_check.resends.median)
        if self.prediction and self.prediction.same_exit:
            row["same_exit_check_error"] = rounded(self.prediction.same_exit.error)
        return row


def is_of_responses(row: Row) -> bool:
    """It is for several responses, or for one by itself. A label in either column's place is text."""
    count = row.get("responses")
    return isinstance(row.get("response"), int) or (isinstance(count, int) and count > 1)


def can_be_predicted(trace: Trace, force: bool = False) -> bool:
    """A flow too small to have a slow start to replay still takes its time."""
    return trace.is_fit(force or bool(trace.unfit and trace.unfit.code == "too-little-data"))


def forecast(
    name: str, trace: Trace, rules: Sequence[ExitRule], request: Request, estimate: PathEstimate | None = None
) -> Forecast:
    if not can_be_predicted(trace, request.force):
        return Forecast(name, trace, request, rules, None)
    trace, sized = trace.before_loss(), request  # As a batch has it
    estimate = with_companions(estimate or estimate_path(trace), trace)
    if not request.sizes_bytes and len((whole := from_first_response(trace)).transfer.pieces):
        trace = whole
    if not request.sizes_bytes and (download := trace.download) and download.size_bytes:
        sized = replace(request, sizes_bytes=(download.size_bytes,))
    size_bytes, count = max(sized.sizes_bytes, default=0), len(rules) * len(request.senders)
    work = work_asked(scenario_of(trace, estimate.model), request, size_bytes)
    if size_bytes <= limits.SIMULATED_BYTES and (why := why_too_much(work, request.runs, count)):
        doubt = Doubt("too-much", why)
        declined = [RulePrediction.declined(rule, sender, doubt) for sender in request.senders for rule in rules]
        prediction = Prediction(to_simulate(estimate.model), sized.sizes_bytes, declined, notices=trace.warnings())
    else:
        prediction = predict(trace, estimate, rules, request, CURVE_BYTES)
    return Forecast(name, trace, sized, rules, prediction, as_recorded=not request.sizes_bytes)


def forecast_on(path: SimulatedPath, rules: Sequence[ExitRule], request: Request) -> Forecast:
    return Forecast(path.spelled or "<path>", None, request, rules, predict_on(path, rules, request, CURVE_BYTES))


def _blank_rows(name: str, rules: Sequence[ExitRule], request: Request) -> list[Row]:
    sizes_mb: list[float | None] = [size / 1e6 for size in request.sizes_bytes]
    named = [
        identity(name, rule) | {"sender": spelled(sender, Sender())} for sender in request.senders for rule in rules
    ]
    return [row | {"size_mb": size} for row in named for size in sizes_mb or [None]]


def error_rows(name: str, rules: Sequence[ExitRule], request: Request, cause: str) -> list[Row]:
    return [row | {"status": "error", "error": cause} for row in _blank_rows(name, rules, request)]


def _named(names: Sequence[str], values: Range | None) -> Row:
    return dict(zip(names, map(rounded, values or ()), strict=False))


def _response_rows(trace: Trace, runs: EachRun, margin: Margin) -> list[Row]:
    pieces = trace.transfer.pieces
    (firsts,) = run_starts(pieces["response"]).nonzero()
    numbers = (np.maximum(pieces["response"][firsts], 0) + 1).tolist()
    columns = [np.add.reduceat(each, firsts).tolist() for each in (pieces["size_bytes"], trace.transfer.piece_times_us)]
    predicted = ranges_of(runs.busy_s, margin), [resends_of(each, Margin()) for each in runs.resends.T]
    return [
        {"response": number, "size_mb": size_bytes / 1e6, "recorded_busy_s": seconds(busy_us)}
        | {"recorded_resends": None, "resent_segments": None}
        | _named(BUSY, busy_s)
        | dict(zip(RESENDS, resends, strict=True))
        for number, size_bytes, busy_us, busy_s, resends in zip(numbers, *columns, *predicted, strict=False)
    ]


def _rule_columns(found: RulePrediction) -> Row:
    row: Row = {"status": found.status, "error" if found.status == "error" else "reason": found.reason or None}
    if found.resends:
        row.update(zip(RESENDS, map(round, found.resends), strict=True))
    return row | {
        "reason_code": found.reason_code,
        "predicted_rival_share": rounded(found.rival_share),
        "predicted_exit_s": rounded(found.exit_s),
        "predicted_exit_cwnd_segments": found.exit_window,
        "predicted_peak_rtt_ms": rounded(found.peak_rtt_ms),
    }


def whole_transfer_columns(found: RulePrediction) -> Row:
    """All that a row holds of one prediction, at its largest size."""
    return (
        _rule_columns(found) | _named(TIMES, found.times_s[-1] if found.times_s else None) | _named(BUSY, found.busy_s)
    )
