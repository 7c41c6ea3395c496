"""What a study wants of a candidate, what speaks against each one, and which of the rest to take."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from searchtrace.model.arrays import Array
from searchtrace.predict.prediction import MODEL_ERROR
from searchtrace.stats.intervals import Change
from searchtrace.study.trials import Trials

LONGER_TAIL = 0.05  # A change may lengthen the slowest times by this share, which is the predictions' mean error.
NEARLY_ALL = 0.8  # Of the best gain. A simpler change that gets this much is preferred.
PENALTY = 100  # For each unit past a limit. It outweighs any gain, and still leads a search back inside.


class Judged(NamedTuple):
    """Each candidate against the baseline."""

    time: Change
    rise: Change  # In resends, as a share of the data
    objections: Array  # In words, which are empty for a candidate that clearly meets the goal
    cost: Array  # What a search makes least. It is below 0 only for a gain within the limit.

    @property
    def is_good(self) -> Array:
        return np.asarray(self.objections == "")


class Goal(NamedTuple):
    """The least time within a limit on resends; or else the fewest resends in no more time."""

    most_resent_rise: float
    least_gain: float = MODEL_ERROR  # In time. Less is not worth a change.
    fewest_resends: bool = False

    def judge(
        self, trials: Trials, choices: int, tail_change: Array | None = None, model_error: float = MODEL_ERROR
    ) -> Judged:
        """Only the aim's interval allows for the number of `choices`, since no candidate is chosen for its limit."""
        grounds = {"changes nothing": ~trials.differs}
        if self.fewest_resends:
            time, rise = trials.time_change(model_error=model_error), trials.resent_rise(choices)
            aim, over = rise.value, time.value - MODEL_ERROR
            grounds |= {"slower": over > 0, "resends no less": aim >= 0, "not clearly fewer resends": rise.high >= 0}
        else:
            time, rise = trials.time_change(choices, model_error=model_error), trials.resent_rise()
            aim, over = time.value, rise.high - self.most_resent_rise
            grounds["slower"] = (time.low > 0) | (aim > self.least_gain)
            grounds["gains too little"] = aim > -self.least_gain
            grounds["resends too much"] = rise.value > self.most_resent_rise
            grounds["may resend too much"] = over > 0
            if tail_change is not None:
                grounds["lengthens the tail"] = tail_change > LONGER_TAIL
            grounds["not clearly faster"] = time.high >= 0
        objections = np.select(list(grounds.values()), list(grounds), "")
        return Judged(time, rise, objections, np.where(over > 0, 1 + PENALTY * over, aim))


def simplest(change: Array, is_good: Array, effort: Sequence[tuple[int, ...]]) -> int:
    """Of the good candidates that get nearly all of the best gain, the one of least effort; or else the baseline."""
    if not is_good.any():
        return 0
    (near,) = (is_good & (change <= NEARLY_ALL * change[is_good].min())).nonzero()
    return int(min(near, key=lambda at: (effort[at], change[at])))


def on_front(first: Array, second: Array) -> Array:
    """Whether no other candidate has less of both costs. Of those that are equal on both, one stands for all."""
    order, found = np.lexsort((second, first)), np.zeros(len(first), bool)
    found[order] = second[order] < np.minimum.accumulate(np.append(np.inf, second[order]))[:-1]
    return found
