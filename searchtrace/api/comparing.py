"""`compare` pairs rules on the same flows, from captures or from saved rows."""

import os
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import pandas as pd

from searchtrace.api import before_after
from searchtrace.api.rows_to_show import as_asked, relabelled, rows_or_captures
from searchtrace.model.checks import MOST_RESENT_RISE, check_resent_rise, check_seed
from searchtrace.model.columns import RESULT
from searchtrace.model.compared import checked_values
from searchtrace.model.errors import UsageError
from searchtrace.present.compare_view import prediction_caveats
from searchtrace.present.tables import to_frame
from searchtrace.reading.sources.column_map import ColumnMap
from searchtrace.reading.sources.given import PathLike, Paths
from searchtrace.rules.catalog import Rules, resolve
from searchtrace.rules.parameters import title
from searchtrace.run.batch import Batch
from searchtrace.run.capacities import Capacity
from searchtrace.run.row_jobs import replays
from searchtrace.run.settings import Settings
from searchtrace.stats import pairing
from searchtrace.stats.grouping import check_grouping
from searchtrace.stats.summary import (
    check_whole_flows,
    is_what_if,
    label_names,
    mixed_cases,
    pooling_remarks,
    rule_titles,
)

Names = str | Sequence[str] | None


class Comparison(NamedTuple):
    table: pd.DataFrame
    by: list[str]
    warnings: list[str]
    caveats: Sequence[str] = ()  # What a reader must know about predictions
    censored: bool = False  # A sender's own exit kept a flow out, and nothing was predicted for it.
    batch: Batch | None = None


def compare(
    source: Paths | pd.DataFrame,
    rules: Rules = None,
    *,
    values: Names = None,
    by: Names = None,
    seed: int = 0,
    labels: str | None = None,
    flow: str | int = "largest",
    paced: bool = False,
    capacity_mbps: Capacity = None,
    jobs: int | None = None,
    scheduler: Any = None,
    cache: bool = True,
    after: Paths | None = None,
    advice: str | os.PathLike[str] | pd.DataFrame | None = None,
    predict: bool | None = None,
    max_resent_rise: float = MOST_RESENT_RISE,
    column_map: ColumnMap | str | None = None,
) -> pd.DataFrame:
    """Set each rule against the first, on the same flows: a row for each group, value and rule.

    Args:
        source: What `batch` takes; or rows of `batch`, `sweep` or `what_if`, as a DataFrame or a file.
        rules: The baseline, then the others. By default those of `batch`, or all that the rows hold.
        values: Columns such as "exit_s". To compare download times, give the table of `what_if` as `source`.
        by: Labels or columns to group by, or "prefix", "rtt" or "size".
        seed: Decides the resampling.
        after: Captures from after a change. Their measured response times are then set against those of `source`,
            on every flow, in a row for the whole host and one for each group.
        advice: With `after`: the rows of `advise`, or their file, whose predicted gain is set beside the measured.
        predict: As in `batch`. With False, the predictions that saved rows hold are left out too.
        max_resent_rise: With `after`: the share of the data that the change may add in resends.

    The other arguments are those of `batch`.
    """
    settings = Settings(
        labels, flow, paced, capacity_mbps, jobs, scheduler, cache, predict=predict, column_map=column_map
    )
    done = run(source, settings, rules, values, by, seed, after, advice, max_resent_rise)
    for remark in (*(done.batch.remarks() if done.batch else ()), *done.warnings):
        warnings.warn(remark, stacklevel=2)
    return done.table


def run(
    source: Paths | pd.DataFrame,
    settings: Settings,
    rules: Rules,
    values: Names,
    by: Names,
    seed: int,
    after: Paths | None,
    advice: PathLike | pd.DataFrame | None,
    max_resent_rise: float = MOST_RESENT_RISE,
) -> Comparison:
    """Do the work of `compare`, and return what the command prints beside the table too."""
    check_seed(seed)
    check_resent_rise(max_resent_rise)
    if after is not None:
        if any([rules, values, settings.paced, settings.capacity_mbps, settings.predict]):
            raise UsageError(
                "--after compares measured times, so it takes no rule, value, pacing, capacity or prediction."
            )
        return Comparison(*before_after.run(source, after, by, advice, seed, settings, max_resent_rise))
    if max_resent_rise != MOST_RESENT_RISE:
        raise UsageError("The limit on resends is for a measured change. Give the later captures with --after.")
    if advice is not None:
        raise UsageError("Advice is checked against what followed it. Give the later captures with --after.")
    wanted = checked_values(values)
    saved, paths = rows_or_captures(source)
    if saved:
        runs, batch = _joined(*as_asked(saved, settings)), None
        titles = _titles(rules, list(dict.fromkeys(rule_titles(runs))))
    else:
        batch = _replayed(paths, rules, wanted, by, settings)
        runs = to_frame(batch.columns(), batch.rows())
        titles = list(dict.fromkeys(rule_titles(runs)))
    checked_values(wanted, "predicted" if is_what_if(runs) else "replayed")
    groups = check_grouping(by, label_names(runs), runs.columns)
    if is_what_if(runs):
        _check_cases(runs, groups)
    table, censored = pairing.compare(runs, titles, wanted, groups, seed)
    compared = runs[rule_titles(runs).isin(titles)]
    if is_what_if(runs):
        return Comparison(table, groups, [], prediction_caveats(compared))
    return Comparison(table, groups, list(pooling_remarks(compared, groups)), censored=censored, batch=batch)


def _check_cases(runs: pd.DataFrame, groups: Sequence[str]) -> None:
    check_whole_flows(runs)
    for name in mixed_cases(runs):
        if name not in groups:
            raise UsageError(f"The rows are of several {name}s. Keep them apart with --by {name}, or give one's rows.")


def _joined(saved: Sequence[pd.DataFrame], settings: Settings) -> pd.DataFrame:
    """Join saved rows into one table, with the labels that were asked for."""
    if settings.changes_rows:
        raise UsageError(
            "Result rows are compared as they are. To predict, or to change the flow, pacing or path, "
            "give the captures."
        )
    if len(set(map(is_what_if, saved))) > 1:
        raise UsageError("A comparison takes replayed rows or predicted rows. Give one kind at a time.")
    names, tables = settings.pattern.names, []
    for runs in saved:
        if runs.empty:
            raise UsageError("There are no rows to compare. Check the file, or how the rows were chosen.")
        named = relabelled(runs, settings.pattern)
        if names and named[names[0]].isna().all():
            raise UsageError(
                f"No file in the rows matches the label pattern '{settings.labels}'. Check it against their paths."
            )
        tables.append(named)
    return pd.concat(tables, ignore_index=True)


def _replayed(paths: Sequence[str], rules: Rules, values: Sequence[str], by: Names, settings: Settings) -> Batch:
    """Replay the captures, but only once all that was asked for has been checked."""
    checked_values(values, "replayed")
    pairing.check_pairable(check_grouping(by, settings.pattern.names, [column.name for column in RESULT]))
    chosen = resolve(rules)
    pairing.check_enough(list(map(title, chosen)))
    return Batch(paths, [replays(chosen, settings.predicts)], settings)


def _titles(rules: Rules, present: list[str]) -> list[str]:
    """Name the rules as saved rows do. A user's rule need not be at hand."""
    asked = list(rules) if isinstance(rules, Iterable) and not isinstance(rules, str) else [rules]
    titles: list[str] = []
    for rule in list(filter(None, asked)) or ["all"]:
        if not isinstance(rule, str) or (rule not in present and ":" in rule):
            titles += map(title, resolve(rule))
        elif rule.strip().lower() == "all":
            titles += present
        else:
            alike = (name for name in present if name.lower() == rule.strip().lower())
            titles.append(rule if rule in present else next(alike, rule))
    return titles
