"""A tuning in words: the front, how the winner did in its tests, and what deploys it."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from searchtrace.predict.what_if import MODEL_ERROR
from searchtrace.present.text import TextTable, counted
from searchtrace.run.tuning import FRESH_SEEDS, Tried, Tuner
from searchtrace.stats.front import change_interval

SHOWN = 10


def front_table(ranking: pd.DataFrame, path_count: int) -> TextTable:
    front = ranking.index[ranking["trade_off"]]
    spaced = ranking.loc[front].sort_values("time_change").index[:: -(-len(front) // SHOWN)]
    shown = ranking[ranking.index.isin(spaced) | ranking["default"] | ranking["winner"]].sort_values("time_change")
    rows = [
        [
            f"{row['rule']} {row['sender']}".removesuffix(" cubic"),
            f"{row['time_change']:+z.1%}",
            f"{row['resent_share']:.1%}",
            ", ".join(mark for mark in ("winner", "default") if row[mark]),
        ]
        for row in shown.to_dict("records")
    ]
    caption = f"predicted on {counted(path_count, 'path')}: settings that no other beats on both time and resends"
    return TextTable(caption, ["setting", "time against default", "resent", ""], rows, 1, 1)


def findings(tuner: Tuner, tried: Sequence[Tried], best: int) -> Iterator[str]:
    tuning, *tests = tried
    if tuner.count > len(tuning.settings):
        yield f"Of {tuner.count:,} settings, {len(tuning.settings) - 1:,} were tried beside the default."
    if tuner.space.dropped:
        yield f"Not tried, since they need a rebuild: {', '.join(tuner.space.dropped[:SHOWN])}" + (
            ", and more." if tuner.space.dropped[SHOWN:] else "."
        )
    if failed := int((~np.isfinite(tuning.found).all(axis=(0, 2))).sum()):
        yield f"{counted(failed, 'setting')} failed on some path. 'searchtrace whatif' says why."
    if not best:
        rise = f"is over {MODEL_ERROR:.0%} faster and adds at most {100 * tuner.goal.most_resent_rise:g}% in resends"
        yield f"Keep the default: no setting {'resends less in as little time' if tuner.goal.fewest_resends else rise}."
        return
    yield f"The best in tuning is {tuning.settings[best].rule_title}, with {tuning.settings[best].sender}."
    for test in tests:
        yield from _test(test, tuner.goal.most_resent_rise)
    if len(tests) < 2:
        yield "It was not tested on other paths. Give some with --test."
    if not all(map(tuner.holds, tests)):
        yield "It did not hold in its tests, so keep the default. No commands are given for it."


def _test(test: Tried, most_rise: float) -> Iterator[str]:
    ratios, shares = test.found[:, 1, 0] / test.found[:, 0, 0], test.found[..., 1]
    where = "the same paths with fresh seeds" if test.role == FRESH_SEEDS else f"{counted(len(ratios), 'other path')}"
    if not np.isfinite(ratios).all():
        yield f"On {where} it, or the default, fails."
        return
    change, low, high = change_interval(ratios)
    interval = f" (95% interval over paths {low:+z.1%} to {high:+z.1%})" * (len(ratios) > 1)
    before, after = shares.mean(axis=0)
    yield f"On {where}: time {change:+z.1%}{interval}; resent {after:.1%} against {before:.1%}."
    (worse,) = ((ratios > 1 + MODEL_ERROR) | (shares[:, 1] - shares[:, 0] > most_rise)).nonzero()
    for at in sorted(worse.tolist(), key=lambda at: -ratios[at])[:SHOWN]:
        resent = f"resent {shares[at, 1]:.1%} against {shares[at, 0]:.1%}"
        yield f"  worse on {test.cases[at].name}: time {ratios[at] - 1:+z.1%}, {resent}"
    if len(worse) > SHOWN or not len(worse):
        yield f"  and on {len(worse) - SHOWN:,} more" if len(worse) else "  never worse"
