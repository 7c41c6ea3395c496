"""From what `report` is given to the rows that it shows."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from searchtrace.api.saved import relabelled, rows_or_captures
from searchtrace.evaluate.analysis import Analysis
from searchtrace.model.columns import RESULT, WHATIF, Column, Row, utc
from searchtrace.model.errors import SearchtraceError, UsageError
from searchtrace.present.saved_results import is_advice
from searchtrace.present.tables import to_frame
from searchtrace.rules.base import ExitRule
from searchtrace.rules.catalog import Rules, resolve
from searchtrace.run.batch import Batch
from searchtrace.run.downloads import downloads
from searchtrace.run.job import ChosenFlow, Job
from searchtrace.run.labels import LabelPattern
from searchtrace.run.replays import replays
from searchtrace.run.settings import Settings
from searchtrace.stats.bands import BANDS
from searchtrace.stats.choice import LEAST_CLIENTS
from searchtrace.stats.compare import check_pairable
from searchtrace.stats.grouping import check_grouping, with_bands
from searchtrace.stats.summary import (
    SAME_FLOW,
    default_grouping,
    group_keys,
    has_result,
    is_what_if,
    label_names,
    with_columns_of,
)
from searchtrace.system.atomic import check_writable

if TYPE_CHECKING:
    from searchtrace.present.plots.chart import Chart
    from searchtrace.present.report import Counsel, Evidence


def make_report(
    source: Sequence[str] | pd.DataFrame,
    output: str,
    rules: Rules,
    settings: Settings,
    by: str | Sequence[str] | None,
    folder: str | None,
    made_by: str,
    what_if: bool = False,
) -> Batch | None:
    """Returns the batch, if captures had to be replayed."""
    from searchtrace.present.report import Counsel, Evidence, write_advice_report, write_report, write_what_if_report
    from searchtrace.present.report_figures import prepare_folder
    from searchtrace.present.saved_advice import saved_advice_view

    if os.path.splitext(output)[1].lower() not in (".html", ".htm", ""):
        raise UsageError(f"A report cannot be written as '{output}'. End the name in .html.")
    check_writable(output)
    tables, paths = rows_or_captures(source, or_advice=True)
    if len(set(map(is_what_if, tables))) > 1 or (tables[1:] and any(map(is_advice, tables))):
        raise UsageError("A report takes replayed rows, or predicted rows, or one file of advice. Give one kind.")
    if tables and (rules or settings.changes_rows):
        raise UsageError("Result rows are reported as they are. To change the rules or the flow, give the captures.")
    if tables and is_advice(tables[0]):
        if by or settings.labels:
            raise UsageError("Rows of advice keep the groups that they were made with. Give --by or --label to advise.")
        if folder is not None:
            prepare_folder(folder)
        write_advice_report(Counsel(saved_advice_view(tables[0]), tables[0]), output, folder, made_by)
        return None
    columns_known = WHATIF if tables and is_what_if(tables[0]) else RESULT
    if tables and what_if and columns_known is RESULT:
        raise UsageError("A what-if simulates each flow's path, which result rows do not hold. Give the captures.")
    runs = _complete(pd.concat(tables, ignore_index=True), columns_known, settings.pattern) if tables else None
    labels = settings.pattern.names if runs is None else label_names(runs)
    groups = check_pairable(check_grouping(by, labels, [column.name for column in columns_known]))
    if folder is not None:
        prepare_folder(folder)
    if runs is None:
        advised_by = [name for name in groups if name in (*labels, *BANDS)]
        done, evidence = _from_captures(paths, rules, settings, what_if, advised_by)
        if evidence.counsel and not has_result(evidence.runs).any():
            write_advice_report(evidence.counsel, output, folder, made_by)
            return done
    elif columns_known is WHATIF:
        groups = groups or ([] if runs.empty else default_grouping(runs, labels)[:1])
        write_what_if_report(with_bands(runs, groups), groups, output, folder, made_by)
        return None
    else:
        done, evidence = None, Evidence(runs)
    if columns := [name for name in groups if name not in labels]:
        evidence = _grouped_by_columns(evidence, columns)
    runs = evidence.runs
    first_label = label_names(runs)[:1] if runs.empty else default_grouping(runs, label_names(runs))[:1]
    write_report(evidence, groups or first_label, output, folder, made_by)
    return done


def _grouped_by_columns(evidence: "Evidence", names: Sequence[str]) -> "Evidence":
    """Downloads and predictions have the labels, but not every result column."""
    runs, times, predictions = with_bands(evidence.runs, names), evidence.downloads, evidence.predictions
    for name in names:
        if runs.groupby(list(SAME_FLOW), dropna=False)[name].nunique(dropna=False).gt(1).any():
            raise UsageError(
                f"A report groups whole flows, and {name} differs from rule to rule. Use batch or compare."
            )
    if predictions:
        table = with_columns_of(runs, names, predictions.table)
        keys = pd.DataFrame({name: group_keys(table, name) for name in names}).to_dict("records")
        rows = [row | {name: key[name] for name in names} for row, key in zip(predictions.rows, keys, strict=True)]
        predictions = predictions._replace(table=table, rows=rows)
    times = None if times is None else with_columns_of(runs, names, times)
    return evidence._replace(runs=runs, downloads=times, predictions=predictions)


def _from_captures(
    paths: list[str], rules: Rules, settings: Settings, what_if: bool, by: list[str]
) -> tuple[Batch, "Evidence"]:
    from searchtrace.present.report import Evidence, Predictions

    chosen, predictions = resolve(rules), None
    jobs = [replays(chosen), downloads()]
    if what_if:
        from searchtrace.predict.what_if_request import checked_request
        from searchtrace.present.what_if_view import assumptions
        from searchtrace.run.what_ifs import what_ifs

        simulated, request = checked_request(chosen if rules else None, settings.options)
        jobs.append(what_ifs(simulated, request))
    done = Batch(paths, jobs, settings)
    runs, times, *predicted = (to_frame(done.columns(job), done.rows(job)) for job in jobs)
    if what_if:
        predictions = Predictions(predicted[0], list(done.rows(jobs[2])), assumptions(request))
    flows = len(runs.drop_duplicates(list(SAME_FLOW))) + done.left_out.small + done.left_out.transfers
    is_busy = flows >= LEAST_CLIENTS * done.run_count
    counsel = _counsel(paths, chosen if rules else None, settings, by) if what_if and is_busy else None
    return done, Evidence(runs, times, predictions, partial(_draw_flow, done, chosen), done.left_out_note(), counsel)


def _counsel(paths: list[str], rules: Rules, settings: Settings, by: list[str]) -> "Counsel | None":
    """What `advise` says of the same captures, if they are a server's: one with enough clients to test advice on."""
    from searchtrace.api.advising import run
    from searchtrace.present.advice_view import advice_view
    from searchtrace.present.report import Counsel

    flow = settings.flow if settings.selection.every else "all"
    done = run(paths, replace(settings, flow=flow, paced=False, capacity_mbps=None), rules, by=by)
    if done.advice.traffic.clients < LEAST_CLIENTS:
        return None
    return Counsel(advice_view(done.advice), to_frame(done.columns(), done.rows()), done.advice.groups[0].gains)


def _draw_flow(done: Batch, rules: Sequence[ExitRule], row: Row, figure: Any) -> "Chart":
    """A batch keeps no ACKs, so the few flows that are drawn are read again."""
    from searchtrace.api.figures import draw
    from searchtrace.present.plots.chart import Chart, NothingToDrawError

    def if_it_is_the_rows(flow: ChosenFlow) -> Analysis | None:
        trace = flow.trace
        same_ends = all(row[name] == value for name, value in trace.endpoints._asdict().items())
        is_it = not trace.origin.has_addresses or (same_ends and row["start_utc"] == utc(trace.clock_origin_us))
        return flow.analysis(rules, keep_errors=True) if is_it else None

    if done.settings.scheduler is not None:
        raise NothingToDrawError("The captures may be within reach of only the cluster.")
    try:
        for analysis in filter(None, done.again(row["file"], Job(if_it_is_the_rows, past_loss=True, packs=False))):
            # Where the sender cut the replay short, what matters is how its download went on.
            is_cut_short = analysis.trace.end.reason == "sender-exit" and analysis.trace.origin.has_whole_transfer
            kind = "transfer" if is_cut_short else "flow"
            return Chart(draw(kind, analysis, [analysis], None, figure), pd.DataFrame())
    except SearchtraceError as error:
        raise NothingToDrawError(str(error)) from None
    raise NothingToDrawError("The capture has changed since it was replayed.")


def _complete(runs: pd.DataFrame, columns: Sequence[Column], pattern: LabelPattern) -> pd.DataFrame:
    """With every result column, and with new labels if a pattern is given."""
    empty = to_frame([column for column in columns if column.name not in runs], [{}] * len(runs))
    # Two files can hold the same run under the same rule, as a batch and a sweep through its defaults do.
    runs = pd.concat([runs, empty], axis=1).drop_duplicates([column.name for column in columns], ignore_index=True)
    return relabelled(runs, pattern)
