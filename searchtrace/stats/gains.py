"""Each candidate against the recorded sender, over a set of flows. All are paired on the same flows and draws."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from searchtrace.model.arrays import Array
from searchtrace.predict.flow_costs import FlowCosts
from searchtrace.predict.ranges import RESENDS_ERROR
from searchtrace.predict.what_if import MODEL_ERROR, UNCHECKED_ERROR
from searchtrace.stats.intervals import TAIL, Z_95, t_95


class Gains:
    """Of predicted flows. Each array has a value for each candidate; the first is the recorded sender's."""

    def __init__(self, flows: Sequence[FlowCosts]) -> None:
        self.flows, self._weights = flows, np.array([flow.weight for flow in flows])
        self._busy_s = np.array([np.asarray(flow.busy_s).sum(axis=1, dtype=float) for flow in flows])
        clients, self._client = np.unique([flow.client for flow in flows], return_inverse=True)
        self.client_count = len(clients)
        self.total_s: Array = self._weights @ self._busy_s
        self.change: Array = self.total_s / self.total_s[0] - 1
        self.differs: Array = np.any([np.asarray(flow.differs) for flow in flows], axis=0)
        self._segments = float(self._weights @ [flow.segments for flow in flows])
        self._resends = np.array([flow.resends for flow in flows], float)  # By flow, candidate and draw
        self.resent_share: Array = self._weights @ self._resends.mean(axis=2) / self._segments

    def _by_unit(self, values: Array) -> Array:
        """Weighted sums by client, since one client's flows are alike; or by flow, where there is one client."""
        unit = self._client if self.client_count > 1 else np.arange(len(self.flows))
        totals = np.zeros((unit.max() + 1, len(self.change)))
        np.add.at(totals, unit, values * self._weights[:, None])
        return totals

    @cached_property
    def interval(self) -> tuple[Array, Array]:
        """Of a ratio of totals, over clients, or over what their captures left open if that is wider.

        Draws are guesses at one unknown truth, so more of them do not narrow it. The model's own error is added.
        """
        totals = self._by_unit(self._busy_s)
        chance = _half_width(totals - np.outer(totals[:, 0], 1 + self.change)) / self.total_s[0]
        spreads_s = [(flow.total_s - flow.total_s[0]).std(axis=1) for flow in self.flows if flow.total_s is not None]
        if len(spreads_s) == len(self.flows):
            chance = np.maximum(chance, Z_95 * np.sqrt(self._weights**2 @ np.square(spreads_s)) / self.total_s[0])
        of_model = MODEL_ERROR + UNCHECKED_ERROR * (len(totals) == 1)  # One flow shows no spread.
        half = np.hypot(chance, of_model * self.differs)
        return np.maximum(self.change - half, -1), self.change + half

    @cached_property
    def resent_rise_high(self) -> Array:
        """The upper end of the 95% interval for the summed rise in resends, as a share of the data.

        It is over clients, each of which has draws of its own, so their spread holds that luck too. The model's own
        error is a share of the rise, and larger where the recorded sender resent more than its simulation.
        """
        rises = self._resends - self._resends[:, :1]
        rise = self.resent_share - self.resent_share[0]
        segments = self._by_unit(np.array([[flow.segments] for flow in self.flows], float))
        departures = self._by_unit(rises.mean(axis=2)) - segments * rise
        if len(departures) == 1:  # One flow shows a spread only over its draws.
            by_draw = self._weights[0] * rises[0].T / rises.shape[2]
            departures = by_draw - by_draw.mean(axis=0)
        chance = _half_width(departures) / self._segments
        missed = max(0.0, (self.recorded_resent_share or 0) - self.resent_share[0])
        of_model = abs(rise) * (RESENDS_ERROR + missed / max(self.resent_share[0], missed, 1e-9))
        return np.asarray(rise + np.hypot(chance, of_model))

    def response_times_s(self, shares: Sequence[float] | Array) -> Array:
        """A row for each share: the time within which that share of the responses is done."""
        times_s = np.hstack([np.asarray(flow.busy_s) for flow in self.flows])
        weights = self._weights.repeat([flow.responses for flow in self.flows])
        return np.array([np.quantile(row, shares, weights=weights, method="inverted_cdf") for row in times_s], float).T

    @cached_property
    def p95_s(self) -> Array:
        return np.asarray(self.response_times_s([TAIL])[0])

    @property
    def p95_change(self) -> Array:
        return np.asarray(self.p95_s / self.p95_s[0] - 1)

    def share_of_flows(self, slower: bool) -> Array:
        """That change by more than the model's own error."""
        ratios = self._busy_s / self._busy_s[:, :1]
        moved = ratios > 1 + MODEL_ERROR if slower else ratios < 1 - MODEL_ERROR
        return np.asarray(self._weights @ moved / self._weights.sum())

    @property
    def peak_queue_ms(self) -> Array:
        """The mean over flows of the longest wait that each met."""
        return np.asarray(np.average([np.asarray(flow.queue_ms) for flow in self.flows], 0, self._weights))

    @property
    def recorded_resent_share(self) -> float | None:
        known = [flow for flow in self.flows if flow.recorded_resends is not None]
        segments = sum(flow.weight * flow.segments for flow in known)
        return sum(flow.weight * (flow.recorded_resends or 0) for flow in known) / segments if segments else None


def _half_width(departures: Array) -> Array:
    """Of the 95% interval for each column's sum, from how its rows depart from what is expected of them."""
    count = len(departures)
    if count < 2:
        return np.zeros(departures.shape[1])
    return np.asarray(t_95(count) * np.sqrt((departures**2).sum(axis=0) * count / (count - 1)))
