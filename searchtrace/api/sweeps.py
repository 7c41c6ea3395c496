"""What `sweep` returns, and the sweep that replays every setting."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from searchtrace.deploy.hosts import deploy_lines
from searchtrace.model.columns import WHATIF, Column, Row
from searchtrace.model.errors import UnfitError
from searchtrace.predict.candidates import Candidate
from searchtrace.present import sweep_view
from searchtrace.present.result_files import write_rows
from searchtrace.present.tables import to_frame
from searchtrace.present.terminal import tables_as_text
from searchtrace.present.text import TextTable
from searchtrace.rules.base import ExitRule
from searchtrace.run.sweep import Asked, SweepRun
from searchtrace.stats import predicted_costs
from searchtrace.stats.holdout import Holdout, hold_out, split
from searchtrace.stats.ranking import rank, replayed

if TYPE_CHECKING:
    from matplotlib.axes import Axes

RANKED_BY = (
    *("file", "src", "algorithm", "params", "rule", "status", "verdict", "goodput_mbps", "exit_bdp_ratio"),
    *("valid_until_reason", "avoids_loss", "exit_queue_ms"),
)
NOT_HELD = "The held-out flows show no gain for it, so keep the default. No commands are given for it."


class Rows(NamedTuple):
    """They may be too many to hold, so they are made each time that they are wanted."""

    columns: Sequence[Column]
    each: Callable[[], Iterable[Row]]


@dataclass(eq=False)
class Sweep:
    """A grid of settings on a set of flows. Shows the ranking."""

    ranking: pd.DataFrame
    """One row for each setting, best first. With a holdout, of the tuning flows alone."""
    holdout: Holdout | None
    """Best against default on the held-out flows: `.table`, `.gain`, `.gain_low`, `.gain_high`, `.aim_gain`."""
    winner: ExitRule
    """The rule with the setting that came first."""
    _rows: Rows
    _predicted: Rows
    _tables: list[TextTable]
    _remarks: list[str]

    @cached_property
    def table(self) -> pd.DataFrame:
        """The result rows of every setting, with a grid_NAME column for each parameter that varies."""
        return to_frame(self._rows.columns, self._rows.each())

    @cached_property
    def predictions(self) -> pd.DataFrame:
        """The predicted rows that it ranked by; none if it ranked by replays."""
        return to_frame(self._predicted.columns, self._predicted.each())

    def plot(self, value: str = "at_chokepoint_share", *, ax: "Axes | None" = None) -> "Axes":
        """A column of the ranking: as a curve over one parameter, or as a heat map over two."""
        from searchtrace.present.plots.sweeps import sweep

        return sweep(self.ranking, ax, value).ax

    def __repr__(self) -> str:
        return tables_as_text(self._tables, self._remarks)


def write_sweep(done: Sweep, output: str | None, predictions: str | None) -> None:
    for path, rows in ((output, done._rows), (predictions, done._predicted)):
        if path is not None:
            write_rows(path, rows.columns, rows.each())


def ranked(run: SweepRun, asked: Asked) -> Sweep:
    columns = [column for column in run.columns if column.name in RANKED_BY or column in run.grid_columns]
    rows = to_frame(columns, run.rows(with_defaults=True))
    if replayed(rows).empty:
        first = next(run.rows())
        raise UnfitError(f"No flow could be replayed. For example: {first.get('error') or first['reason']}")
    parts = split(rows, asked.holdout, asked.seed) if asked.holdout else None
    predicted, common, held, left_out = Rows(WHATIF, list), None, None, Counter[str]()
    if job := run.what_ifs:
        predicted = Rows(run.batch.columns(job), partial(run.batch.rows, job))
        common, held, left_out = _costs(predicted, list(parts[1]["file"]) if parts else [])
    ranking = rank(parts[0] if parts else rows, run.defaults, asked.rank_by, common)
    holdout = hold_out(*parts, ranking, asked.seed, asked.rank_by, held) if parts else None
    best = ranking.fillna({"params": ""}).iloc[0]
    winner = run.rules[best["algorithm"], best["params"]]

    tables = [sweep_view.ranking_table(ranking, "tuning flows" if holdout else "flows", asked.rank_by)]
    tables += [sweep_view.holdout_table(holdout)] if holdout else []
    remarks = ["Nothing was held out: that takes two files that can be replayed."] * bool(asked.holdout and not parts)
    remarks += sweep_view.sweep_remarks(ranking, holdout, asked.rank_by)
    remarks += sweep_view.slower_remarks(holdout.slower if holdout else {}) + sweep_view.left_out_remarks(left_out)
    if not best["default"]:  # As in a tuning, it must beat the default in its test, if it has one.
        remarks += deploy_lines(Candidate(winner)) if not holdout or holdout.aim_gain[0] > 0 else [NOT_HELD]
    return Sweep(ranking, holdout, winner, Rows(run.columns, run.rows), predicted, tables, remarks)


def _costs(predicted: Rows, held_files: Sequence[str]) -> tuple[pd.DataFrame, pd.DataFrame, Counter[str]]:
    """The predictions on the tuning flows that all settings share; the held-out ones; and why flows are left out."""
    needed = [column for column in predicted.columns if column.name in predicted_costs.NEEDED]
    rows = predicted_costs.numbered(to_frame([*needed, predicted_costs.CODE], predicted.each()))
    is_held = rows["file"].isin(held_files)
    common, left_out = predicted_costs.on_common_flows(rows[~is_held]), predicted_costs.left_out(rows[~is_held])
    if common.empty:
        why = "".join(f"For example: {cause.rstrip('.')}. " for cause, _ in left_out.most_common(1))
        raise UnfitError(
            f"No {'tuning ' * bool(held_files)}flow has a prediction for every setting. {why}"
            "Ranking by chokepoint or window needs none."
        )
    return common, rows[is_held], left_out
