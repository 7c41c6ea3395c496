"""How the first setting of a ranking does on flows or paths that had no part in choosing it."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from searchtrace.reading.sources.discover import path_key
from searchtrace.stats.intervals import share_interval
from searchtrace.study.replayed_ranking import GAINS, gains_in
from searchtrace.study.simulated_ranking import HELD_OUT, TUNING, rank_simulated, worse_cases


@dataclass(frozen=True)
class Holdout:
    """The best setting and the default on what was held out. Intervals are 95%."""

    table: pd.DataFrame  # Their two lines of a ranking, in that order
    tuning_files: list[str]
    held_out_files: list[str]
    gain: float = math.nan  # In the share of replayed exits at the chokepoint, best less default
    gain_low: float = math.nan
    gain_high: float = math.nan
    worse: Sequence[tuple[str, float, float]] = ()  # As `worse_cases` gives them

    @property
    def aim_gain(self) -> tuple[float, ...]:
        """The gain in what was ranked by, and the ends of its interval."""
        return tuple(map(float, self.table[GAINS].iloc[0]))

    def with_replays(self, rows: pd.DataFrame) -> "Holdout":
        """With the gain at the chokepoint, from the replayed rows of the held-out files."""
        best, default = self.table["rule"]
        rows = rows[rows["rule"].isin([best, default])]
        if rows.empty:
            return self
        hits = rows["verdict"].isin(["at-chokepoint"])
        gain, low, high = map(float, gains_in(hits, rows, default).reindex([best]).iloc[0])
        each = [hits[rows["rule"] == rule] for rule in (best, default)]
        lows, highs = zip(*(share_interval(int(own.sum()), len(own), "wilson") for own in each), strict=True)
        table = self.table.assign(at_chokepoint_share=[own.mean() for own in each], share_low=lows, share_high=highs)
        return replace(self, table=table, gain=gain, gain_low=low, gain_high=high)


def held_files(files: Iterable[str], share: float, seed: int) -> set[str]:
    """At least one, if another is then left to tune on. The order in which they were named does not matter."""
    names = sorted(set(files), key=path_key)
    count = min(max(1, round(share * len(names))), len(names) - 1)
    return {names[at] for at in np.random.default_rng(seed).permutation(len(names))[:count]}


def hold_out(
    ranking: pd.DataFrame, tuning: pd.DataFrame, held: pd.DataFrame, rank: Callable[[pd.DataFrame], pd.DataFrame]
) -> Holdout:
    """`ranking` is what `rank` made of the tuning rows."""
    names = [name for name in ("rule", "sender") if name in ranking]
    pair = pd.concat([ranking[names][:1], ranking[names][ranking["default"]][:1]]).assign(role=["best", "default"])
    table = pair.merge(rank(held.merge(pair[names].drop_duplicates())), "left")
    return Holdout(table, sorted(set(tuning["file"]), key=path_key), sorted(set(held["file"]), key=path_key))


def ranked_and_tested(rows: pd.DataFrame) -> tuple[pd.DataFrame, Holdout | None]:
    """The ranking of a simulated sweep's rows, and its test if they hold one."""
    rows = rows[rows["status"].isin(["predicted"]) | ~rows["is_default"].isin([True])]
    tuning, held = (rows[rows["role"].isin([role])] for role in (TUNING, HELD_OUT))
    ranking = rank_simulated(tuning)
    if held.empty:
        return ranking, None
    return ranking, replace(hold_out(ranking, tuning, held, rank_simulated), worse=worse_cases(held))
