"""Advice from its rows alone, as `advise -o` wrote them."""

import pandas as pd

from searchtrace.model.columns import ADVICE, Row
from searchtrace.model.errors import UsageError
from searchtrace.predict.candidates import AS_RECORDED, Candidate
from searchtrace.predict.senders import resolve_senders
from searchtrace.present.advice_view import RULES, AdviceView, in_words
from searchtrace.present.saved_results import is_advice
from searchtrace.present.tables import to_rows
from searchtrace.present.text import TextTable, change_text, counted, number
from searchtrace.stats.bands import ALL

NAMES = [column.name for column in ADVICE]
HEADINGS = ["total", "time (95% interval)", "p95", "resent", "faster", "slower", ""]


def is_baseline(row: Row) -> bool:
    return bool(row["rule"] == row["sender"] == AS_RECORDED)


def row_in_words(row: Row) -> str:
    rule = [RULES.get(title := str(row["rule"]), title)] * (row["rule"] != AS_RECORDED)
    try:
        senders = [] if row["sender"] == AS_RECORDED else resolve_senders(row["sender"])
    except UsageError:  # Renamed by hand, or from a later version
        return ", ".join([*rule, row["sender"]])
    return ", ".join([*rule, *(in_words(Candidate(sender=each)) for each in senders)]) or in_words(Candidate())


def row_name(row: Row) -> str:
    return "as recorded" if is_baseline(row) else row_in_words(row)


def _groups(table: pd.DataFrame) -> dict[str, list[Row]]:
    """By name. The whole host's is empty, and comes first."""
    if not (is_advice(table) and len(table) and {"flows", "rule", "sender"} <= set(table)):
        raise UsageError("There are no rows of advice here. Give the table of advise, or the file that it wrote.")
    keys = [name for name in table.columns[: list(table.columns).index("rule")] if name not in NAMES]
    groups: dict[str, list[Row]] = {}
    for row in to_rows(table.reindex(columns=[*keys, *NAMES])):
        groups.setdefault(", ".join(f"{key} {row[key]}" for key in keys if row[key] != ALL), []).append(row)
    if any(sum(map(is_baseline, rows)) > 1 for rows in groups.values()):
        raise UsageError("These rows hold several sets of advice. Give the rows of one.")
    return dict(sorted(groups.items(), key=lambda group: bool(group[0])))


def first_group(table: pd.DataFrame) -> tuple[str, list[Row]]:
    """The whole host's name and rows, or else those of the only group."""
    groups = _groups(table)
    if "" not in groups and len(groups) > 1:
        raise UsageError("These rows are of several groups, without the whole host's. Give those of one.")
    return next(iter(groups.items()))


def saved_advice_view(table: pd.DataFrame) -> AdviceView:
    (name, rows), groups = first_group(table), _groups(table)
    flows, left_out = rows[0]["flows"], rows[0]["left_out"]
    facts = [f"{counted(flows, 'flow')} could be predicted" + (f", and {left_out:,} could not." if left_out else ".")]
    ranked = sorted(rows, key=lambda row: (not is_baseline(row), row["busy_change"] or 0))
    cells = [[row_name(row), *_figures(row)] for row in ranked]
    caption = "predicted: total response time, against the recorded sender"
    tables = [TextTable(caption, ["change", *HEADINGS], cells, 1, 1)] if flows else []
    chosen = [(group, row) for group, own in groups.items() for row in own if row["recommended"] and group != name]
    if cells := [[group, row_in_words(row), f"{row['flows']:,}", *_figures(row)] for group, row in chosen]:
        tables.append(TextTable("predicted by group", ["group", "best change", "flows", *HEADINGS], cells, 2, 1))
    best = next((row for row in rows if row["recommended"]), None)
    if not flows or best is None:
        why = "the recommended row is not among these" if flows else "no flow could be predicted"
        return AdviceView(facts, tables, [f"No advice: {why}."], [])
    finding = [f"For {name or 'the whole host'}: {row_in_words(best)}."]
    finding += [f"{reason[0].upper()}{reason[1:]}."] if (reason := best["reason"]) else []
    if best["held_out_change"] is not None:
        finding.append(f"Expect {change_text(best, 'held_out_change')} in time.")
    return AdviceView(facts, tables, finding, [])


def _figures(row: Row) -> list[str]:
    shares = ((row["resent_share"], ".1%"), (row["faster_share"], ".0%"), (row["slower_share"], ".0%"))
    return [
        number(row["predicted_busy_s"], "s"),
        "" if is_baseline(row) else change_text(row, "busy_change"),
        number(row["predicted_p95_s"], "s"),
        *("-" if share is None else format(share, form) for share, form in shares),
        "recommended" + "; weak evidence" * bool(row["weak_evidence"]) if row["recommended"] else row["reason"] or "",
    ]
