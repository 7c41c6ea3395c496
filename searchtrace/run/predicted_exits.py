"""The work of the poster on a campaign: HyStart++'s simulated exit, on the flows where a replay has none."""

from collections.abc import Collection
from dataclasses import replace

from searchtrace.evaluate.options import Options
from searchtrace.evaluate.rows import identity
from searchtrace.model.columns import RESULT, Row, plain_text, utc
from searchtrace.model.trace import Trace
from searchtrace.path.estimate import PathEstimate
from searchtrace.predict.predicted_exit import predicted_exit
from searchtrace.rules.hystart_plus_plus import HyStartPlusPlus


class PredictedExits:
    columns = RESULT

    def __init__(self, rule: HyStartPlusPlus, wanted: Collection[tuple[str, int]], options: Options) -> None:
        """`wanted` has each flow's file and receiver's port, which is 0 in a log."""
        self._rule, self._wanted, self._options = rule, wanted, options

    def with_capacity(self, mbps: float) -> "PredictedExits":
        return PredictedExits(self._rule, self._wanted, replace(self._options, capacity_mbps=mbps))

    def rows(self, name: str, trace: Trace, estimate: PathEstimate) -> list[Row]:
        if (plain_text(name), trace.endpoints.dport or 0) not in self._wanted or not trace.is_fit(False):
            return []
        row = identity(name, self._rule) | trace.endpoints._asdict()
        row["start_utc"] = utc(trace.clock_origin_us) if trace.origin.has_addresses else None
        return [row | predicted_exit(trace, estimate, self._rule, self._options)]

    def error_rows(self, name: str, cause: str) -> list[Row]:
        return []
