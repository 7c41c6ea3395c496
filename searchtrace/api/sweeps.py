"""What `sweep` returns."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from searchtrace.model.columns import WHATIF, Column, Row
from searchtrace.model.errors import UnfitError
from searchtrace.predict.candidates import Candidate
from searchtrace.present import sweep_view
from searchtrace.present.deploy_view import deploy_lines
from searchtrace.present.result_files import write_rows
from searchtrace.present.tables import to_frame
from searchtrace.present.terminal import tables_as_text
from searchtrace.rules.base import ExitRule
from searchtrace.run.sweep import SweepRun
from searchtrace.stats import predicted_costs
from searchtrace.stats.holdout import Holdout, hold_out, split
from searchtrace.stats.ranking import rank, replayed

if TYPE_CHECKING:
    from matplotlib.axes import Axes

RANKED_BY = ("file", "algorithm", "params", "status", "verdict", "goodput_mbps", "exit_bdp_ratio", "valid_until_reason")


class Sweep:
    """A grid of settings on a set of flows. Shows the ranking."""

    ranking: pd.DataFrame
    """One row for each setting, best first. With a holdout, of the tuning flows alone."""
    holdout: Holdout | None
    """Best against default on the held-out flows: `.table`, `.gain`, `.gain_low`, `.gain_high`, `.aim_gain`."""

    def __init__(self, run: SweepRun, holdout: float | None, seed: int) -> None:
        self._run = run
        columns = [column for column in run.columns if column.name in RANKED_BY or column in run.grid_columns]
        rows = to_frame(columns, run.rows(with_defaults=True))
        if replayed(rows).empty:
            first = next(run.rows())
            raise UnfitError(f"No flow could be replayed. For example: {first.get('error') or first['reason']}")
        parts = split(rows, holdout, seed) if holdout else None
        self._too_few = bool(holdout) and not parts
        self._left_out = Counter[str]()
        common = held = None
        if run.what_ifs:
            needed = [column for column in run.batch.columns(run.what_ifs) if column.name in predicted_costs.NEEDED]
            predictions = predicted_costs.numbered(
                to_frame([*needed, predicted_costs.CODE], run.batch.rows(run.what_ifs))
            )
            is_held = predictions["file"].isin(parts[1]["file"] if parts else [])
            common, held = predicted_costs.on_common_flows(predictions[~is_held]), predictions[is_held]
            self._left_out = predicted_costs.left_out(predictions[~is_held])
            if common.empty:
                why = "".join(f"For example: {cause.rstrip('.')}. " for cause, _ in self._left_out.most_common(1))
                raise UnfitError(
                    f"No {'tuning ' * bool(parts)}flow has a prediction for every setting. {why}"
                    "Ranking by chokepoint or window needs none."
                )
        self.ranking = rank(parts[0] if parts else rows, run.defaults, run.rank_by, common)
        self.holdout = hold_out(*parts, self.ranking, seed, run.rank_by, held) if parts else None

    @cached_property
    def table(self) -> pd.DataFrame:
        """The result rows of every setting, with a grid_NAME column for each parameter that varies."""
        return to_frame(self._columns(), self._rows())

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """The predicted rows that it ranked by; none if it ranked by replays."""
        return to_frame(*self._predicted())

    @property
    def winner(self) -> ExitRule:
        """The rule with the setting that came first."""
        first = self.ranking.fillna({"params": ""}).iloc[0]
        return self._run.rules[first["algorithm"], first["params"]]

    def _columns(self) -> Sequence[Column]:
        return self._run.columns

    def _rows(self) -> Iterator[Row]:
        return self._run.rows()

    def _predicted(self) -> tuple[Sequence[Column], Iterator[Row]]:
        if not (job := self._run.what_ifs):
            return WHATIF, iter(())
        return self._run.batch.columns(job), self._run.batch.rows(job)

    def _deploying(self) -> list[str]:
        return [] if self.ranking["default"].iloc[0] else deploy_lines(Candidate(self.winner))

    def plot(self, value: str = "at_chokepoint_share", *, ax: "Axes | None" = None) -> "Axes":
        """A column of the ranking: as a curve over one parameter, or as a heat map over two."""
        from searchtrace.present.plots.sweeps import sweep

        return sweep(self.ranking, ax, value).ax

    def _view(self) -> tuple[list[Any], list[str]]:
        rank_by = self._run.rank_by
        tables = [sweep_view.ranking_table(self.ranking, "tuning flows" if self.holdout else "flows", rank_by)]
        tables += [sweep_view.holdout_table(self.holdout)] if self.holdout else []
        remarks = ["Nothing was held out: that takes two files that can be replayed."] * self._too_few
        remarks += sweep_view.sweep_remarks(self.ranking, self.holdout, rank_by)
        remarks += sweep_view.slower_remarks(self.holdout.slower if self.holdout else {})
        return tables, remarks + sweep_view.left_out_remarks(self._left_out)

    def __repr__(self) -> str:
        tables, remarks = self._view()
        return tables_as_text(tables, remarks + self._deploying())


def write_sweep(done: Sweep, output: str | None, predictions: str | None) -> None:
    if output is not None:
        write_rows(output, done._columns(), done._rows())
    if predictions is not None:
        write_rows(predictions, *done._predicted())
