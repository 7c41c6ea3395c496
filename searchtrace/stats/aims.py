"""What a sweep can rank by, and which settings are left where two aims pull apart.

An exit is in time if it is at the chokepoint and not too late to avoid the loss; one that is too late counts as late.
The aim `chokepoint` is the most exits in time. Its ties go to fewer late flows and then to more windows that fit; ties
by window go to fewer late flows and then to more exits in time. What remains goes to the windows that miss by the
least, and then to the shorter queue. Ties by download go to fewer resends, and the other way round.
"""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd

from searchtrace.model.errors import UsageError, suggest
from searchtrace.predict.ranges import RESENDS_ERROR
from searchtrace.predict.what_if import MODEL_ERROR
from searchtrace.stats.front import on_front

# Queues tie within a quarter of each other, and below 5 ms, which is CoDel's target for a harmless standing queue.
# A finer step would let the timing of a single ACK put a setting before the default.
QUEUE_STEP, HARMLESS_QUEUE_MS = 0.25, 5


class Aim(NamedTuple):
    column: str  # Of the ranking
    order: tuple[str, ...]  # Of `costs`
    conflicts: tuple[tuple[str, str], ...]  # The pairs of costs that are worth setting against each other
    predicted: bool = False


AIMS = {
    "chokepoint": Aim(
        "in_time_share",
        ("chokepoint", "late", "window", "misfit", "queue"),
        (("chokepoint", "late"), ("chokepoint", "window")),
    ),
    "window": Aim(
        "fits_share",
        ("window", "late", "chokepoint", "misfit", "queue"),
        (("window", "late"), ("window", "chokepoint")),
    ),
    "download": Aim("predicted_s_mean", ("download", "resends"), (("download", "resends"),), predicted=True),
    "resends": Aim("predicted_resends_mean", ("resends", "download"), (("resends", "download"),), predicted=True),
}


def aim_named(name: object) -> Aim:
    if not isinstance(name, str) or name not in AIMS:
        raise UsageError(f"A sweep cannot be ranked by '{name}'. {suggest(str(name), AIMS)}")
    return AIMS[name]


def costs(ranking: pd.DataFrame) -> pd.DataFrame:
    """For each setting, how it does on each count. Less is better, and what is unknown is worst."""
    found = pd.DataFrame(
        {
            "chokepoint": -ranking["in_time_share"],
            "late": (ranking["late_share"] + ranking["too_late_share"]).round(9),  # Equal counts must tie.
            "window": -ranking["fits_share"],
            "misfit": ranking["misfit_median"],
            "queue": _steps(ranking["exit_queue_ms_median"].clip(lower=HARMLESS_QUEUE_MS), QUEUE_STEP),
        }
    )
    if "predicted_s_mean" in ranking:
        found["download"] = _steps(ranking["predicted_s_mean"], MODEL_ERROR)
        found["resends"] = _steps(ranking["predicted_resends_mean"] + 1, RESENDS_ERROR)
    return found.astype(float).fillna(np.inf)


def _steps(values: "pd.Series[float]", error: float) -> "pd.Series[float]":
    """Whole steps of that share above the least, so that a difference too small to resolve decides nothing."""
    return (values / values.min()).map(math.log) // math.log1p(error)


def conflicts(ranking: pd.DataFrame, aim: Aim) -> dict[tuple[str, str], list[int]]:
    """For each pair on which no setting is best at both: the ranks of those that no other beats on both."""
    table, found = costs(ranking).set_axis(ranking["rank"]).sort_index(), {}
    for first, second in aim.conflicts:
        unbeaten = table[on_front(table[first].to_numpy(), table[second].to_numpy())].sort_values(first).index
        if len(unbeaten) > 1:
            found[first, second] = unbeaten.tolist()
    return found
