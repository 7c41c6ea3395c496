"""`sweep`, and what it returns."""

import warnings
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from searchtrace.api.path_model import files_and_paths
from searchtrace.model.checks import MOST_RESENT_RISE
from searchtrace.model.columns import WHATIF
from searchtrace.predict.senders import Senders
from searchtrace.present.sweep_view import is_clear, sweep_text
from searchtrace.present.tables import to_frame
from searchtrace.reading.sources.column_map import ColumnMap
from searchtrace.rules.base import ExitRule
from searchtrace.rules.catalog import Rules, resolve
from searchtrace.run.capacities import Capacity
from searchtrace.run.settings import Settings
from searchtrace.study.holdout import Holdout
from searchtrace.study.simulated_ranking import SIMULATED_AIMS
from searchtrace.study.sweeping import Asked, Swept, run_sweep

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Sweep:
    """A grid of settings on a set of flows or paths. Shows the ranking."""

    ranking: pd.DataFrame
    """One row for each setting, best first. With a holdout, of the tuning flows alone."""
    holdout: Holdout | None
    """Best against default on what was held out: `.table`, `.gain`, `.gain_low`, `.gain_high`, `.aim_gain`."""
    winner: ExitRule
    """The rule with the setting that came first."""
    is_clear: bool
    """Whether that setting is clearly better than the default."""

    def __init__(self, done: Swept) -> None:
        assert done.winner.rule
        self._done, self._predicts = done, done.aim in SIMULATED_AIMS
        self.ranking, self.holdout, self.winner = done.ranking, done.holdout, done.winner.rule
        self.is_clear = is_clear(done.ranking, done.holdout)

    @cached_property
    def table(self) -> pd.DataFrame:
        """The replayed or predicted rows of every setting, with a grid_NAME column for each key that varies."""
        return to_frame(self._done.columns, self._done.rows())

    @property
    def predictions(self) -> pd.DataFrame:
        """The predicted rows that it ranked by; none if it ranked by replays."""
        return self.table if self._predicts else to_frame(WHATIF, [])

    def plot(self, value: str | None = None, *, ax: "Axes | None" = None) -> "Axes":
        """A column of the ranking: as a curve over one parameter, or as a heat map over two.

        By default it is "at_chokepoint_share", or for predictions "front", which draws time against resends.
        """
        from searchtrace.present.plots import rankings

        if self._predicts and value in (None, "front"):
            return rankings.front(self.ranking, ax).ax
        return rankings.sweep(self.ranking, ax, value or "at_chokepoint_share").ax

    def __repr__(self) -> str:
        return sweep_text(self._done)


def sweep(
    paths: Any,
    rule: Rules,
    grid: Mapping[str, Any],
    *,
    holdout: float | None = None,
    seed: int = 0,
    rank_by: str = "chokepoint",
    size_mb: float | None = None,
    sender: Senders = None,
    queue_kb: float | None = None,
    labels: str | None = None,
    flow: str | int = "largest",
    paced: bool = False,
    capacity_mbps: Capacity = None,
    jobs: int | None = None,
    scheduler: Any = None,
    cache: bool = True,
    runs: int | None = None,
    test: Any = None,
    no_rebuild: bool = False,
    max_resent_rise: float = MOST_RESENT_RISE,
    column_map: ColumnMap | str | None = None,
) -> Sweep:
    """Try a rule at the points of a grid, and rank the settings. The other arguments are `batch`'s.

    Args:
        paths: Captures, as in `batch`; or typed paths, on which every setting is predicted.
        grid: For each parameter, a list of values, or text such as "0.2:0.44:0.01".
        holdout: The share of files that take no part in the ranking, to test its winner on.
        seed: Decides which files those are, and what the simulated runs draw.
        rank_by: chokepoint or window, which are replayed; or download or resends, which are predicted.
        size_mb: The size of the predicted downloads; by default each flow's own.
        sender: For the predictions, as in `what_if`.
        queue_kb, runs: Likewise.
        test: Captures or typed paths on which to test the winner.
        no_rebuild: Try only settings that the rule's module takes as parameters.
        max_resent_rise: In a ranking by download, the share of the data that the winner may add in resends.
        column_map: As in `read`.
    """
    tests = files_and_paths(() if test is None else test, "test path")
    asked = Asked(rank_by, holdout, seed, size_mb, sender, queue_kb, runs, tests, no_rebuild, max_resent_rise)
    settings = Settings(labels, flow, paced, capacity_mbps, jobs, scheduler, cache, column_map=column_map)
    done = run_sweep(files_and_paths(paths), resolve(rule or "search"), grid, settings, asked)
    for remark in done.batch.remarks() if done.batch else ():
        warnings.warn(remark, stacklevel=2)
    return Sweep(done)
