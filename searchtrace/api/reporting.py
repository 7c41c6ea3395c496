"""From what `report` is given to the rows that it shows."""

import os
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from searchtrace.evaluate.analysis import analyze_flow
from searchtrace.model.columns import ONCE_FREE, RESULT, Row, utc
from searchtrace.model.errors import SearchtraceError, UsageError
from searchtrace.present.saved_results import REQUIRED, is_result_file, load_results
from searchtrace.present.tables import to_frame
from searchtrace.reading.inputs.readers import open_recording
from searchtrace.reading.inputs.selection import Selection
from searchtrace.reading.sources.discover import Input
from searchtrace.rules.base import ExitRule
from searchtrace.rules.catalog import Rules, resolve
from searchtrace.run.batch import Batch
from searchtrace.run.downloads import Downloads
from searchtrace.run.labels import LabelPattern
from searchtrace.run.replays import Replays
from searchtrace.run.settings import Settings
from searchtrace.run.work import Work
from searchtrace.stats.compare import check_pairable
from searchtrace.stats.grouping import check_grouping
from searchtrace.stats.summary import (
    SAME_FLOW,
    default_grouping,
    group_keys,
    is_what_if,
    label_names,
    require,
    with_columns_of,
)
from searchtrace.system.atomic import check_writable

if TYPE_CHECKING:
    from searchtrace.present.plots.chart import Chart
    from searchtrace.present.report import Evidence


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
    from searchtrace.present.report import Evidence, write_report
    from searchtrace.present.report_figures import prepare_folder

    if os.path.splitext(output)[1].lower() not in (".html", ".htm", ""):
        raise UsageError(f"A report cannot be written as '{output}'. End the name in .html.")
    check_writable(output)
    tables = [source] if isinstance(source, pd.DataFrame) else [load_results(p) for p in source if is_result_file(p)]
    if any(map(is_what_if, tables)):
        raise UsageError("A report shows replays, and these rows are predictions. Use searchtrace.summarize on them.")
    if tables and not isinstance(source, pd.DataFrame) and len(tables) < len(source):
        raise UsageError("Give either captures or result files. To join them, run batch on the captures first.")
    if tables and (rules or settings.changes_rows):
        raise UsageError("Result rows are reported as they are. To change the rules or the flow, give the captures.")
    if tables and what_if:
        raise UsageError("A what-if simulates each run's path, which result rows do not hold. Give the captures.")
    runs = _complete(pd.concat(tables, ignore_index=True), settings.labels) if tables else None
    labels = LabelPattern(settings.labels).names if runs is None else label_names(runs)
    groups = check_pairable(check_grouping(by, labels, [column.name for column in RESULT]))
    if folder is not None:
        prepare_folder(folder)
    if runs is None:
        done, evidence = _from_captures(list(map(str, source)), rules, settings, what_if)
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
    runs, downloads, predictions = evidence.runs, evidence.downloads, evidence.predictions
    for name in names:
        if runs.groupby(list(SAME_FLOW), dropna=False)[name].nunique(dropna=False).gt(1).any():
            raise UsageError(f"A report groups whole runs, and {name} differs from rule to rule. Use batch or compare.")
    if predictions:
        table = with_columns_of(runs, names, predictions.table)
        keys = pd.DataFrame({name: group_keys(table, name) for name in names}).to_dict("records")
        rows = [row | {name: key[name] for name in names} for row, key in zip(predictions.rows, keys, strict=True)]
        predictions = predictions._replace(table=table, rows=rows)
    downloads = None if downloads is None else with_columns_of(runs, names, downloads)
    return evidence._replace(downloads=downloads, predictions=predictions)


def _from_captures(paths: list[str], rules: Rules, settings: Settings, what_if: bool) -> tuple[Batch, "Evidence"]:
    from searchtrace.present.report import Evidence, Predictions

    chosen, predictions = resolve(rules), None
    works: list[Work] = [Replays(chosen, settings.options), Downloads()]
    if what_if:
        from searchtrace.predict.what_if_request import checked_request
        from searchtrace.present.what_if_view import assumptions
        from searchtrace.run.what_ifs import WhatIfs

        given: Any = chosen if rules else None
        simulated, request = checked_request(given, paced=settings.paced, capacity_mbps=settings.capacity_mbps)
        works.append(WhatIfs(simulated, request))
    done = Batch(paths, works, settings)
    runs, downloads, *predicted = (to_frame(done.columns(table), done.rows(table)) for table in range(len(works)))
    if what_if:
        predictions = Predictions(predicted[0], list(done.rows(2)), assumptions(request))
    return done, Evidence(runs, downloads, predictions, partial(_draw_flow, done, chosen, settings))


def _draw_flow(done: Batch, rules: Sequence[ExitRule], settings: Settings, row: Row, figure: Any) -> "Chart":
    """A batch keeps no ACKs, so the few flows that are drawn are read again."""
    from searchtrace.api.figures import draw
    from searchtrace.present.plots.chart import Chart, NothingToDrawError

    if settings.scheduler is not None:
        raise NothingToDrawError("The captures may be within reach of only the cluster.")
    try:
        recording = open_recording([make() for make in done.parts_of(row["file"])], None)
        selection = Selection.parse(settings.flow)
        for _, trace in recording.traces(selection, True):
            same_ends = all(row[name] == value for name, value in trace.endpoints._asdict().items())
            if not trace.origin.has_addresses or (same_ends and row["start_utc"] == utc(trace.clock_origin_us)):
                analysis = analyze_flow(row["file"], trace, done.options_for(row["file"]), rules, keep_errors=True)
                # Where the sender cut the replay short, what matters is how its download went on.
                kind = "transfer" if trace.end.reason == "sender-exit" and trace.origin.has_whole_transfer else "flow"
                return Chart(draw(kind, analysis, [analysis], None, figure), pd.DataFrame())
    except SearchtraceError as error:
        raise NothingToDrawError(str(error)) from None
    raise NothingToDrawError("The capture has changed since it was replayed.")


def _complete(runs: pd.DataFrame, labels: str | None) -> pd.DataFrame:
    """With every result column, and with new labels if a pattern is given."""
    require(runs, REQUIRED)
    empty = to_frame([column for column in RESULT if column.name not in runs], [{}] * len(runs))
    # Two files can hold the same run under the same rule, as a batch and a sweep through its defaults do.
    runs = pd.concat([runs, empty], axis=1).drop_duplicates([column.name for column in RESULT], ignore_index=True)
    pattern = LabelPattern(labels)
    found = pattern.apply([Input(str(name)) for name in runs["file"]])
    for name in sorted(set(pattern.names) & set(ONCE_FREE)):  # Only its place marks it as a label.
        runs.insert(1, name, runs.pop(name))
    return runs.assign(**{name: pd.array([(row or {}).get(name) for row in found], "string") for name in pattern.names})
