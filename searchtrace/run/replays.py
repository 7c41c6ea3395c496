"""The work of `batch` and `sweep`: a result row for each flow and rule."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace

from searchtrace.evaluate.analysis import analyze_flow
from searchtrace.evaluate.options import Options
from searchtrace.evaluate.rows import identity, result_rows
from searchtrace.model.columns import RESULT, Row, plain_text
from searchtrace.model.trace import Trace
from searchtrace.path.estimate import PathEstimate
from searchtrace.rules.base import ExitRule
from searchtrace.run.shipping import pack, unpack


class Replays:
    columns = RESULT

    def __init__(self, rules: Sequence[ExitRule], options: Options) -> None:
        self._packed_rules, self._options = pack(rules), options
        self._identities = [identity("", rule) for rule in rules]

    def with_capacity(self, mbps: float) -> "Replays":
        other = copy(self)
        other._options = replace(self._options, capacity_mbps=mbps)
        return other

    def rows(self, name: str, trace: Trace, estimate: PathEstimate) -> list[Row]:
        rules = unpack(self._packed_rules)
        return result_rows(
            analyze_flow(name, trace, self._options, rules, estimate, keep_errors=True), self._identities
        )

    def error_rows(self, name: str, cause: str) -> list[Row]:
        return [row | {"file": plain_text(name), "status": "error", "error": cause} for row in self._identities]
