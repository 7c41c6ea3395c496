"""A report with no replay: of advice, or of what-if rows that were stored."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from searchtrace.model.errors import InputError, UsageError
from searchtrace.present.finding import Statement, predicted_finding, rules_in_order
from searchtrace.present.report import (
    SHOWN_ERRORS,
    Counsel,
    check_notes,
    group_name,
    paired_predictions,
    warning_counts,
    write_page,
)
from searchtrace.present.report_figures import MOST_GROUPS, Gallery
from searchtrace.present.text import counted
from searchtrace.present.what_if_view import ASSUMED
from searchtrace.stats.summary import SAME_FLOW, case_column, in_groups, mixed_cases


def write_advice_report(counsel: Counsel, output: str, folder: str | None, made_by: str) -> None:
    gallery = Gallery(folder)
    gallery.add_advice(counsel.table, counsel.gains)
    write_page("report_advice.html", output, made_by, gallery=gallery, advice=counsel.view)


def write_what_if_report(rows: pd.DataFrame, by: Sequence[str], output: str, folder: str | None, made_by: str) -> None:
    """Senders and paths are never pooled: each has a finding of its own."""
    if rows.empty:
        raise InputError("There are no predictions to report. Check the file, or how the rows were chosen.")
    if case_column(rows, "response").notna().any():
        raise UsageError("These rows are of single responses, and flows are compared. Run whatif without --responses.")
    gallery, names, cases = Gallery(folder), mixed_cases(rows), list[dict[str, Any]]()
    every, by = in_groups(rows, names), [name for name in by if name not in names]
    for key, own in every[:MOST_GROUPS]:
        name, rules = group_name(names, key), rules_in_order(own)
        gallery.add_gains(own, rules, name)
        said = [Statement("predicted", predicted_finding(own, rules))]
        cases.append(
            {"name": name, "finding": said, "baseline": rules[0], "paired": paired_predictions(own, rules, by)}
        )
    flows = rows.drop_duplicates(list(SAME_FLOW))
    done = rows[rows["status"] == "predicted"].drop_duplicates(list(SAME_FLOW))
    overview = f"{counted(len(flows), 'flow')}, of which {len(done):,} could be predicted."
    if len(every) > MOST_GROUPS:
        overview += f" These are the first {MOST_GROUPS} of {len(every):,} cases of {' and '.join(names)}."
    write_page(
        "report_what_if.html",
        output,
        made_by,
        overview=overview,
        cases=cases,
        by=by,
        gallery=gallery,
        notes=[*check_notes(rows), " ".join(ASSUMED)],
        warnings=warning_counts(flows, rows),
        errors=list(dict.fromkeys(rows["error"].dropna())),
        most_errors=SHOWN_ERRORS,
    )
