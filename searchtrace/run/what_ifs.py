"""The work of `whatif` on a campaign: a row for each flow, rule and size."""

from collections.abc import Sequence
from copy import copy
from dataclasses import replace

from searchtrace.model.columns import WHATIF, Row, plain_text
from searchtrace.model.trace import Trace
from searchtrace.path.estimate import PathEstimate
from searchtrace.predict.what_if import Request
from searchtrace.predict.what_if_rows import error_rows, forecast
from searchtrace.rules.base import ExitRule
from searchtrace.run.shipping import pack, unpack


class WhatIfs:
    columns = WHATIF

    def __init__(self, rules: Sequence[ExitRule], request: Request) -> None:
        self._packed_rules, self._request = pack(rules), request
        self._error_rows = error_rows("", rules, request, "")

    def with_capacity(self, mbps: float) -> "WhatIfs":
        other = copy(self)
        other._request = replace(self._request, capacity_mbps=mbps)
        return other

    def rows(self, name: str, trace: Trace, estimate: PathEstimate) -> list[Row]:
        return forecast(name, trace, unpack(self._packed_rules), self._request, estimate).rows()

    def error_rows(self, name: str, cause: str) -> list[Row]:
        return [row | {"file": plain_text(name), "error": cause} for row in self._error_rows]
