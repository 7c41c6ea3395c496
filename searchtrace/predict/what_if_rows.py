"""A what-if on one flow or path: the prediction beside what was recorded, as rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from searchtrace.evaluate.rows import identity
from searchtrace.model import limits
from searchtrace.model.columns import Row, rounded, seconds, utc
from searchtrace.model.notices import Notice
from searchtrace.model.trace import Trace
from searchtrace.path.estimate import PathEstimate, estimate_path
from searchtrace.path.model import PathModel
from searchtrace.predict.doubts import Doubt
from searchtrace.predict.what_if import Prediction, Request, RulePrediction, predict, predict_on
from searchtrace.predict.what_if_request import why_too_much
from searchtrace.rules.base import ExitRule

# Each says where a replay stops, and a simulation does not stop there.
ONLY_FOR_REPLAYS = ("sender-left-slow-start", "replay-limit")
# Milestones for the figure, twenty to a decade from 10 kB. All flows share them, so a campaign's curves can be pooled.
CURVE_BYTES = tuple(round(10 ** (step / 20)) for step in range(80, 187))
TIMES = ("predicted_s", "predicted_low_s", "predicted_high_s")
RESENDS = ("predicted_resends", "predicted_resends_low", "predicted_resends_high")
CURVE = ("size_mb", *TIMES, "recorded_s")  # The columns of a row's `curve`


@dataclass(frozen=True)
class Forecast:
    name: str
    trace: Trace | None  # None for a path by itself
    request: Request  # With the recorded size, if none was asked for
    rules: Sequence[ExitRule]
    prediction: Prediction | None  # None for an unfit flow. Its sizes include the figure's.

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

    def recorded_s(self, size_bytes: int) -> float | None:
        if not self.trace or size_bytes > (self.recorded_bytes or 0):
            return None
        progress = self.trace.transfer.progress
        time_us = progress["time_us"][progress["acked_bytes"].searchsorted(size_bytes)]
        return seconds(time_us - (self.trace.transfer.opened_us or 0))

    def rows(self) -> list[Row]:
        """For each rule and each size that was asked for.

        Beyond the columns, a row has its `reason_code`, and a rule's last row the `curve` for the figure.
        """
        flow, asked = self._flow_columns(), self.request.sizes_bytes
        if not self.prediction:
            unfit = flow | {"status": "unfit", "reason": self.notices[0].message, "reason_code": self.notices[0].code}
            return [row | unfit for row in _blank_rows(self.name, self.rules, asked)]
        rows, sizes_bytes = [], self.prediction.sizes_bytes
        recorded_s = {size: self.recorded_s(size) for size in sizes_bytes}
        for found in self.prediction.rules:
            of_rule = [row | flow | _rule_columns(found) for row in _blank_rows(self.name, [found.rule], asked)]
            times_s = dict(zip(sizes_bytes, found.times_s, strict=False))
            for row, size in zip(of_rule, asked, strict=False):
                row["recorded_s"] = recorded_s[size]
                row.update(zip(TIMES, map(rounded, times_s.get(size, ())), strict=False))
            if times_s:
                points = [(size / 1e6, *times_s[size], recorded_s[size]) for size in sizes_bytes]
                of_rule[-1] |= {"curve": np.array(points, float), "recorded_mb": (self.recorded_bytes or 0) / 1e6}
            rows += of_rule
        return rows

    def _flow_columns(self) -> Row:
        row: Row = {"warnings": ";".join(notice.code for notice in self.notices) or None}
        if trace := self.trace:
            row |= trace.endpoints._asdict() | {"protocol": trace.origin.protocol}
            row["start_utc"] = utc(trace.clock_origin_us) if trace.origin.has_addresses else None
            row["recorded_resends"] = trace.transfer.resent_packets if self.prediction else None
        if self.prediction and self.prediction.self_check:
            row["self_check_error"] = rounded(self.prediction.self_check.error)
        if self.prediction and self.prediction.same_exit:
            row["same_exit_check_error"] = rounded(self.prediction.same_exit.error)
        return row


def forecast(
    name: str, trace: Trace, rules: Sequence[ExitRule], request: Request, estimate: PathEstimate | None = None
) -> Forecast:
    if not trace.is_fit(False):
        return Forecast(name, trace, request, rules, None)
    trace = trace.before_loss()  # As a batch has it
    estimate = estimate or estimate_path(trace)
    if not request.sizes_bytes and (download := trace.download) and download.size_bytes:
        request = replace(request, sizes_bytes=(download.size_bytes,))
    size_bytes = max(request.sizes_bytes, default=0)
    if size_bytes <= limits.SIMULATED_BYTES and (why := why_too_much(size_bytes, request.runs, len(rules))):
        declined = [RulePrediction.declined(rule, Doubt("too-much", why)) for rule in rules]
        prediction = Prediction(estimate.model, request.sizes_bytes, declined, notices=trace.warnings())
    else:
        prediction = predict(trace, estimate, rules, _with_curve(request))
    return Forecast(name, trace, request, rules, prediction)


def forecast_on(path: PathModel, rules: Sequence[ExitRule], request: Request) -> Forecast:
    return Forecast("<path>", None, request, rules, predict_on(path, rules, _with_curve(request)))


def _blank_rows(name: str, rules: Sequence[ExitRule], sizes_bytes: Sequence[int]) -> list[Row]:
    sizes_mb: list[float | None] = [size / 1e6 for size in sizes_bytes]
    of_rules = [identity(name, rule) for rule in rules]
    return [row | {"size_mb": size} for row in of_rules for size in sizes_mb or [None]]


def error_rows(name: str, rules: Sequence[ExitRule], request: Request, cause: str) -> list[Row]:
    return [row | {"status": "error", "error": cause} for row in _blank_rows(name, rules, request.sizes_bytes)]


def _with_curve(request: Request) -> Request:
    """More milestones of the same transfer, which cost nothing and change nothing."""
    largest = max(request.sizes_bytes, default=0)
    return replace(request, sizes_bytes=tuple(sorted({*request.sizes_bytes, *(s for s in CURVE_BYTES if s < largest)})))


def _rule_columns(found: RulePrediction) -> Row:
    row: Row = {"status": found.status, "error" if found.status == "error" else "reason": found.reason or None}
    if found.resends:
        row.update(zip(RESENDS, map(round, found.resends), strict=True))
    return row | {
        "reason_code": found.reason_code,
        "predicted_exit_s": rounded(found.exit_s),
        "predicted_exit_cwnd_segments": found.exit_window,
        "predicted_peak_rtt_ms": rounded(found.peak_rtt_ms),
    }
