"""`report` turns captures or saved rows into the rows that its page shows."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from searchtrace.api.figures import draw
from searchtrace.api.rows_to_show import as_asked, relabelled, rows_or_captures
from searchtrace.evaluate.analysis import Analysis
from searchtrace.model.columns import ADVICE, RESULT, TUNING, Column, Row, kind_of, utc
from searchtrace.model.errors import SearchtraceError, UsageError
from searchtrace.present.plots.chart import Chart, NothingToDrawError
from searchtrace.present.report_addresses import Addresses
from searchtrace.present.report_figures import prepare_folder
from searchtrace.present.report_pages import (
    Evidence,
    Target,
    write_advice_report,
    write_report,
    write_sweep_report,
    write_what_if_report,
)
from searchtrace.present.tables import to_frame
from searchtrace.reading.inputs.overwriting import protecting
from searchtrace.reading.sources.column_map import ColumnMap
from searchtrace.reading.sources.given import PathLike, Paths, path_names
from searchtrace.reading.sources.url import shown
from searchtrace.rules.base import ExitRule
from searchtrace.rules.catalog import Rules, resolve, rule_files
from searchtrace.run.batch import Batch
from searchtrace.run.capacities import Capacity
from searchtrace.run.job import ChosenFlow, Job
from searchtrace.run.labels import LabelPattern
from searchtrace.run.row_jobs import downloads, replays
from searchtrace.run.settings import Settings
from searchtrace.stats.grouping import check_grouping, with_bands
from searchtrace.stats.pairing import check_pairable
from searchtrace.stats.summary import (
    SAME_FLOW,
    default_grouping,
    is_what_if,
    label_names,
    with_columns_of,
)
from searchtrace.system.atomic import check_writable

Names = str | Sequence[str] | None


def report(
    source: Paths | pd.DataFrame,
    output: PathLike,
    rules: Rules = None,
    *,
    by: str | Sequence[str] | None = None,
    figures: PathLike | None = None,
    labels: str | None = None,
    flow: str | int = "largest",
    paced: bool = False,
    capacity_mbps: Capacity = None,
    jobs: int | None = None,
    scheduler: Any = None,
    cache: bool = True,
    predict: bool | None = None,
    addresses: bool = False,
    column_map: ColumnMap | str | None = None,
) -> Path:
    """Write one self-contained HTML page, and return its path. The other arguments are `batch`'s.

    Args:
        source: What `batch` takes; or the rows of `batch`, `sweep`, `what_if` or `advise`, as a DataFrame or as a file.
        by: The labels, or columns such as sender_rule, to group by; by default the first label.
        figures: A folder for each figure as PDF, with its data as CSV.
        addresses: Show whole addresses. By default the page and its figures show only their networks.
        column_map: As in `read`.
    """
    given = source if isinstance(source, pd.DataFrame) else path_names(source)
    settings = Settings(
        labels, flow, paced, capacity_mbps, jobs, scheduler, cache, predict=predict, column_map=column_map
    )
    options = {"by": by, "labels": labels, "flow": flow, "paced": paced, "capacity_mbps": capacity_mbps}
    if predict is not None:
        options["predict"] = predict
    if addresses:
        options["addresses"] = True
    named = "<DataFrame>" if isinstance(given, pd.DataFrame) else repr(list(map(shown, given)))
    call = f"searchtrace.report({named}, {', '.join(f'{name}={value!r}' for name, value in options.items())})"
    to = Target(os.fspath(output), None if figures is None else os.fspath(figures), call, Addresses(addresses))
    inputs = [] if isinstance(given, pd.DataFrame) else given
    with protecting([*inputs, *rule_files(rules)], filter(None, [to.output, to.folder])):
        done = make_report(given, to, rules, settings, by)
    for remark in done.remarks() if done else ():
        warnings.warn(remark, stacklevel=2)
    return Path(output)


def make_report(source: Paths | pd.DataFrame, to: Target, rules: Rules, settings: Settings, by: Names) -> Batch | None:
    """Write the report. Return the batch, if captures had to be replayed."""
    if os.path.splitext(to.output)[1].lower() not in (".html", ".htm", ""):
        raise UsageError(f"A report cannot be written as '{to.output}'. End the name in .html.")
    check_writable(to.output)
    tables, paths = rows_or_captures(source, or_advice=True)
    tables, settings = as_asked(tables, settings)
    if tables:
        _of_rows(tables, to, rules, settings, by)
        return None
    labels = settings.pattern.names
    groups = _prepared(to, by, labels, RESULT)
    done, evidence = _from_captures(paths, rules, settings, to.addresses)
    _of_replays(evidence, to, groups, labels)
    return done


def _of_rows(tables: list[pd.DataFrame], to: Target, rules: Rules, settings: Settings, by: Names) -> None:
    kinds = list(map(kind_of, tables))
    if len(set(map(is_what_if, tables))) > 1 or (tables[1:] and ADVICE in kinds):
        raise UsageError("A report takes replayed rows, or predicted rows, or one file of advice. Give one kind.")
    if rules or settings.changes_rows:
        raise UsageError(
            "Result rows are reported as they are. To predict, or to change the rules or the flow, give the captures."
        )
    if ADVICE in kinds:
        if by or settings.labels:
            raise UsageError("Rows of advice keep the groups that they were made with. Give --by or --label to advise.")
        _prepared(to, by, [], [])
        write_advice_report(tables[0], to)
        return
    if TUNING in kinds:
        if tables[1:] or by or settings.labels:
            raise UsageError("A simulated sweep is ranked as a whole. Give its one file, with no --by or --label.")
        _prepared(to, by, [], [])
        write_sweep_report(to.addresses.shown(tables[0]), to)
        return
    columns = kinds[0]
    runs = _complete(pd.concat(tables, ignore_index=True), columns, settings.pattern)
    groups = _prepared(to, by, labels := label_names(runs), columns)
    if columns is RESULT:
        _of_replays(Evidence(runs), to, groups, labels)
    else:
        groups = groups or default_grouping(runs, labels)[:1]
        write_what_if_report(to.addresses.shown(with_bands(runs, groups)), groups, to)


def _prepared(to: Target, by: Names, labels: Sequence[str], columns: Sequence[Column]) -> list[str]:
    """Check the groups and return them. Only then is the folder for the figures made."""
    groups = check_pairable(check_grouping(by, labels, [column.name for column in columns]))
    if to.folder is not None:
        prepare_folder(to.folder)
    return groups


def _of_replays(evidence: Evidence, to: Target, groups: list[str], labels: Sequence[str]) -> None:
    if columns := [name for name in groups if name not in labels]:
        evidence = _grouped_by_columns(evidence, columns)
    first_label = default_grouping(evidence.runs, label_names(evidence.runs))[:1]
    write_report(to.addresses.shown(evidence), groups or first_label, to)


def _grouped_by_columns(evidence: Evidence, names: Sequence[str]) -> Evidence:
    """Give the download times the result columns that the flows are grouped by. They have only the labels."""
    runs, times = with_bands(evidence.runs, names), evidence.downloads
    for name in names:
        if runs.groupby(list(SAME_FLOW), dropna=False)[name].nunique(dropna=False).gt(1).any():
            raise UsageError(
                f"A report groups whole flows, and {name} differs from rule to rule. Use batch or compare."
            )
    times = None if times is None else with_columns_of(runs, names, times)
    return evidence._replace(runs=runs, downloads=times)


def _from_captures(paths: list[str], rules: Rules, settings: Settings, addresses: Addresses) -> tuple[Batch, Evidence]:
    chosen = resolve(rules)
    jobs = [replays(chosen, settings.predicts), downloads()]
    done = Batch(paths, jobs, settings)
    runs, times = (to_frame(done.columns(job), done.rows(job)) for job in jobs)
    return done, Evidence(runs, times, partial(_draw_flow, done, chosen, addresses), done.left_out_note())


def _draw_flow(done: Batch, rules: Sequence[ExitRule], addresses: Addresses, as_shown: Row, figure: Any) -> Chart:
    """A batch keeps no ACKs, so the few flows that are drawn are read again."""

    predicts, row = done.settings.predicts, {name: addresses.original(value) for name, value in as_shown.items()}

    def if_it_is_the_rows(flow: ChosenFlow) -> Analysis | None:
        trace = flow.trace
        same_ends = all(row[name] == value for name, value in trace.endpoints._asdict().items())
        is_it = not trace.origin.has_addresses or (same_ends and row["start_utc"] == utc(trace.clock_origin_us))
        flow = replace(flow, whence=flow.whence._replace(name=addresses.shown(flow.name)))
        return flow.analysis(rules, keep_errors=True, predict=predicts) if is_it else None

    if done.settings.scheduler is not None:
        raise NothingToDrawError("The captures may be within reach of only the cluster.")
    try:
        for analysis in filter(
            None, done.again(row["file"], Job(if_it_is_the_rows, past_loss=True, simulates=predicts))
        ):
            # Where the sender cut the replay short, what matters is how its download went on.
            is_cut_short = analysis.trace.end.reason == "sender-exit" and analysis.trace.origin.has_whole_transfer
            kind = "transfer" if is_cut_short else "flow"
            return Chart(draw(kind, analysis, [analysis], None, figure), pd.DataFrame())
    except SearchtraceError as error:
        raise NothingToDrawError(str(error)) from None
    raise NothingToDrawError("The capture has changed since it was replayed.")


def _complete(runs: pd.DataFrame, columns: Sequence[Column], pattern: LabelPattern) -> pd.DataFrame:
    """Add the result columns that the rows lack, and new labels if a pattern is given."""
    empty = to_frame([column for column in columns if column.name not in runs], [{}] * len(runs))
    # Two files can hold the same run under the same rule, as a batch and a sweep through its defaults do.
    runs = pd.concat([runs, empty], axis=1).drop_duplicates([column.name for column in columns], ignore_index=True)
    return relabelled(runs, pattern)
