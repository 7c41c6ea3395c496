"""Settings against the default over a set of paths: time, resends, and those that no other beats on both."""

from typing import NamedTuple

import numpy as np

from searchtrace.model.arrays import Array
from searchtrace.predict.what_if import MODEL_ERROR
from searchtrace.stats.intervals import t_95

PENALTY = 100  # For each unit past the limit. It outweighs any gain, and still leads a search back inside.


class Goal(NamedTuple):
    fewest_resends: bool  # In no more time. Otherwise the least time, within the rise in resends
    most_resent_rise: float

    def cost(self, change: Array, rise: Array) -> Array:
        """Below 0 only for what is better than the default."""
        aim, over = (rise, change - MODEL_ERROR) if self.fewest_resends else (change, rise - self.most_resent_rise)
        return np.where(over > 0, 1 + PENALTY * over, aim)


def against_default(found: Array) -> tuple[Array, Array]:
    """`found` is by path, setting (the default first) and then time or resent share.

    Gives each setting's change in time, as a geometric mean so that every path counts alike, and its rise in resends.
    """
    ratios, rises = found[..., 0] / found[:, :1, 0], found[..., 1] - found[:, :1, 1]
    return np.expm1(np.log(ratios).mean(axis=0)), rises.mean(axis=0)


def on_front(change: Array, rise: Array) -> Array:
    """Of settings that are equal on both, the first stands for all."""
    order, found = np.lexsort((rise, change)), np.zeros(len(change), bool)
    found[order] = rise[order] < np.minimum.accumulate(np.append(np.inf, rise[order]))[:-1]
    return found


def change_interval(ratios: Array) -> tuple[float, float, float]:
    """Of their geometric mean, less 1, over paths. Its ends are unknown for a single path."""
    logs = np.log(ratios)
    half = t_95(len(logs)) * logs.std(ddof=1) / np.sqrt(len(logs)) if len(logs) > 1 else np.nan
    return float(np.expm1(logs.mean())), float(np.expm1(logs.mean() - half)), float(np.expm1(logs.mean() + half))
