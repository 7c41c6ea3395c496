"""Which candidate to recommend for a set of flows: chosen on half of the clients, and tested on the others."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from searchtrace.model.arrays import Array
from searchtrace.predict.flow_costs import FlowCosts
from searchtrace.stats.gains import Gains

CLEAR_GAIN = 0.05  # Of the time. Less is within the predictions' mean error, and not worth a change.
LONGER_TAIL = 0.05  # That a change may cause, by the same measure
NEARLY_ALL = 0.8  # Of the best gain. A simpler change that gets this much is preferred.
LEAST_CLIENTS = 6  # Three to choose on and three to test on, the fewest with an interval worth the name


class Choice(NamedTuple):
    candidate: int  # 0 is the recorded sender.
    reason: str
    tested: Gains | None = None  # On the clients that had no part in choosing it
    is_weak: bool = False


class Chooser:
    def __init__(self, effort: Sequence[tuple[int, ...]], most_resent_rise: float, seed: int) -> None:
        """`effort` is what each candidate takes to deploy. The least is preferred."""
        self._effort, self._most_rise, self._seed = effort, most_resent_rise, seed

    def choose(self, gains: Gains, preferred: int = 0) -> Choice:
        """`preferred` is the host's setting, which a group keeps unless it gets clearly more from another."""
        if gains.client_count < LEAST_CLIENTS:
            best = self._simplest(gains, self._is_good(gains), preferred)
            few = f"with {gains.client_count} of the {LEAST_CLIENTS} clients that a test takes, the evidence is weak"
            return Choice(best, f"{'it is clearly faster' if best else self._why_none(gains)}; {few}", is_weak=True)
        choosing, testing = map(Gains, self._halves(gains.flows))
        promising = self._is_good(choosing, surely=False) & (gains.resent_rise_high <= self._most_rise)
        if not (best := self._simplest(choosing, promising, preferred)):
            return Choice(0, self._why_none(gains))
        if not (self._is_good(gains)[best] and self._is_affordable(testing)[best] and testing.change[best] < 0):
            return Choice(0, "what was best on half of the clients is not clearly better on the others")
        held = f"chosen on {choosing.client_count:,} clients, and tested on the other {testing.client_count:,}"
        if testing.interval[1][best] >= 0:
            return Choice(best, f"{held}, whose interval reaches 0, so the evidence is weak", testing, is_weak=True)
        return Choice(best, held, testing)

    def objections(self, gains: Gains) -> list[str]:
        """To each candidate, for the case that it was not chosen."""
        grounds = {
            "changes nothing": ~gains.differs,
            "slower": (gains.interval[0] > 0) | (gains.change > CLEAR_GAIN),
            "gains too little": gains.change > -CLEAR_GAIN,
            "resends too much": gains.resent_share - gains.resent_share[0] > self._most_rise,
            "may resend too much": gains.resent_rise_high > self._most_rise,
            "lengthens the tail": gains.p95_change > LONGER_TAIL,
            "not clearly faster": gains.interval[1] >= 0,
        }
        return [str(word) for word in np.select(list(grounds.values()), list(grounds), "good, but not chosen")]

    def harms(self, gains: Gains, candidate: int) -> bool:
        return bool(gains.change[candidate] > CLEAR_GAIN or not self._is_affordable(gains)[candidate])

    def _is_affordable(self, gains: Gains) -> Array:
        cheap = gains.resent_share - gains.resent_share[0] <= self._most_rise
        return np.asarray(cheap & (gains.p95_change <= LONGER_TAIL))

    def _is_good(self, gains: Gains, surely: bool = True) -> Array:
        good = (gains.change <= -CLEAR_GAIN) & self._is_affordable(gains)
        if surely:
            good &= (gains.interval[1] < 0) & (gains.resent_rise_high <= self._most_rise)
        return np.asarray(good)

    def _simplest(self, gains: Gains, good: Array, preferred: int) -> int:
        if not good.any():
            return 0
        (near,) = (good & (gains.change <= NEARLY_ALL * gains.change[good].min())).nonzero()
        return int(min(near, key=lambda at: (at != preferred, self._effort[at], gains.change[at])))

    def _why_none(self, gains: Gains) -> str:
        faster = gains.change <= -CLEAR_GAIN
        if not faster.any():
            return f"no candidate saves {CLEAR_GAIN:.0%} of the time"
        if (faster & self._is_affordable(gains) & (gains.resent_rise_high <= self._most_rise)).any():
            return "the clients differ too much for a gain to be clear"
        return f"what is faster may resend over {100 * self._most_rise:g}% more of the data, or lengthen the tail"

    def _halves(self, flows: Sequence[FlowCosts]) -> list[list[FlowCosts]]:
        def luck(client: str) -> bytes:
            return hashlib.sha256(ascii((self._seed, client)).encode()).digest()

        half = {client: at % 2 for at, client in enumerate(sorted({flow.client for flow in flows}, key=luck))}
        return [[flow for flow in flows if half[flow.client] == which] for which in (0, 1)]
