"""Counts, shares and quartiles for each rule and label. A run with no exit is counted, never dropped."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from searchtrace.model.columns import (
    COUNTS,
    GRID_PREFIX,
    JUDGED_SHARES,
    QUARTILES,
    RESULT,
    SHARES,
    STATUSES,
    SUMMARY,
    TUNING,
    VERDICTS,
    WHATIF,
    WHATIF_STATUSES,
    WHATIF_SUMMARY,
    Row,
    kind_of,
)
from searchtrace.model.errors import UsageError
from searchtrace.predict.ranges import CAUSES
from searchtrace.predict.self_check import has_failed
from searchtrace.reading.sources.discover import natural_key
from searchtrace.stats.answers import (
    SOURCES,
    column,
    is_in_time,
    is_predicted,
    is_too_late,
    rests_on_unknown_queue,
    with_answers,
)
from searchtrace.stats.grouping import NO_LABEL, check_grouping, with_bands

NEEDED = ("file", "algorithm", "params", "status", "verdict", *QUARTILES)
SAME_FLOW = ("file", "src", "sport", "dst", "dport", "start_utc")
CASES = ("sender", "path", "response")  # Beside the rule and the size, these say what a prediction is of.
NAMED_GROUPS = 3


def is_what_if(runs: pd.DataFrame) -> bool:
    """Tell whether the rows are predictions. Those of a simulated sweep are a what-if's, with more columns."""
    return isinstance(runs, pd.DataFrame) and kind_of(runs) in (WHATIF, TUNING)


def label_names(runs: pd.DataFrame) -> list[str]:
    known = {each.name for each in (WHATIF if is_what_if(runs) else RESULT)}
    return [name for name in map(str, runs.columns) if name not in known and not name.startswith(GRID_PREFIX)]


def default_grouping(runs: pd.DataFrame, labels: Sequence[str]) -> list[str]:
    """Take the labels, less those at the end that only tell single runs apart."""
    by = list(labels)
    while by and len(runs) and (runs.groupby(by, dropna=False)["file"].nunique() == 1).mean() > 0.5:
        by.pop()
    return by


def require(runs: pd.DataFrame, names: Sequence[str]) -> None:
    if not isinstance(runs, pd.DataFrame):
        raise UsageError("Give a table of result rows, such as searchtrace.batch() returns.")
    if missing := [name for name in names if name not in runs]:
        raise UsageError(
            f"The table has no column {', '.join(missing)}. Give one that batch or sweep made, "
            "or open its file with load_results."
        )


def has_result(runs: pd.DataFrame) -> "pd.Series[bool]":
    return ~runs["status"].isin(["unfit", "error"])


def rule_titles(runs: pd.DataFrame) -> "pd.Series[Any]":
    """For each row: the rule's name, with the parameters that differ from its defaults."""
    require(runs, ["rule"])
    return runs["rule"].astype(object)


def group_keys(table: pd.DataFrame, name: str) -> "pd.Series[str]":
    """The other rules that happen to explain a sender differ from run to run, so its first names its group."""
    if name == "sender_rule":
        return table[name].astype(object).fillna("unknown").astype(str).str.replace(";.*", "", regex=True)
    return table[name].astype(object).fillna(NO_LABEL).astype(str)


def in_groups(table: pd.DataFrame, by: Sequence[str]) -> list[tuple[tuple[str, ...], pd.DataFrame]]:
    """In natural order. Rows with no label are a group too."""
    if not by:
        return [((), table)]
    keys = [group_keys(table, name).to_numpy() for name in by]
    groups = [(tuple(map(str, key)), rows) for key, rows in table.groupby(keys)]
    return sorted(groups, key=lambda group: [natural_key(value) for value in group[0]])


def count_and_measure(rows: pd.DataFrame) -> dict[str, Any]:
    """The rows have been through `with_answers`."""
    statuses, verdicts = rows["status"].value_counts(), rows["verdict"].value_counts()
    replayed = int(has_result(rows).sum())
    found: dict[str, Any] = {"runs": len(rows)}
    found |= {COUNTS[status]: int(statuses.get(status, 0)) for status in STATUSES}
    for verdict in VERDICTS:
        found[SHARES[verdict]] = verdicts.get(verdict, 0) / replayed if replayed else float("nan")
    found["n_judged"] = judged = sum(int(verdicts.get(verdict, 0)) for verdict in JUDGED_SHARES)
    for verdict, share in JUDGED_SHARES.items():
        found[share] = verdicts.get(verdict, 0) / judged if judged else float("nan")
    found |= {"n_predicted": int(is_predicted(rows).sum()), "n_too_late": int(is_too_late(rows).sum())}
    found["in_time_of_judged"] = is_in_time(rows).sum() / judged if judged else float("nan")
    unsure = rests_on_unknown_queue(rows).sum()
    found["in_time_at_most_of_judged"] = found["in_time_of_judged"] + unsure / max(judged, 1)
    for name in (*QUARTILES, "exit_queue_ms"):
        known = column(rows, name).notna().to_numpy()
        values = column(rows, name)[known].astype(float)
        found[f"{name}_n_predicted"] = int(is_predicted(rows, name)[known].sum())
        found[f"{name}_n"] = len(values)
        found |= zip((f"{name}_q1", f"{name}_median", f"{name}_q3"), values.quantile([0.25, 0.5, 0.75]), strict=True)
    return found


def summary_grouping(by: str | Sequence[str] | None, labels: Sequence[str], columns: Iterable[object]) -> list[str]:
    """A summary has a row for each rule and size in any case."""
    names = check_grouping(by, labels, [*columns, "rule"])
    return [name for name in names if name in labels or name not in ("rule", "size_mb")]


def summarize(runs: pd.DataFrame, by: str | Sequence[str] | None = None) -> pd.DataFrame:
    """One row for each rule within each group of the labels or columns `by`."""
    if is_what_if(runs):
        return summarize_what_if(runs, summary_grouping(by, label_names(runs), runs.columns))
    require(runs, NEEDED)
    names = summary_grouping(by, label_names(runs), runs.columns)
    banded, kept = with_bands(runs, names), {*names, *NEEDED, *SOURCES}
    needed = with_answers(banded[[name for name in banded if name in kept]]).assign(rule=rule_titles(runs))
    rows = [
        {**dict(zip(names, key, strict=True)), "rule": rule, **count_and_measure(of_rule)}
        for key, group in in_groups(needed, names)
        for rule, of_rule in group.groupby("rule", sort=False)
    ]
    return pd.DataFrame(rows, columns=[*names, *(each.name for each in SUMMARY)])


def pooling_remarks(runs: pd.DataFrame, by: Sequence[str]) -> list[str]:
    """Warn if some group's shares and medians depend on which senders it happens to hold."""
    if "sender_rule" not in runs or "sender_rule" in by:
        return []
    mixed = []
    for key, rows in in_groups(with_bands(with_answers(runs), by)[has_result(runs)], by):
        senders = [text.split(";") for text in rows["sender_rule"].dropna().unique()]
        # Several rules can explain one sender, and an unknown one may be any. But one that censors is not `none`.
        is_several = rows["sender_rule"].astype("string").nunique(dropna=False) > 1
        differ = is_several and set.intersection(*map(set, senders)) <= {"none"}
        if differ and (rows["status"] == "censored").any():
            names = sorted({found[0] for found in senders})
            if rows["sender_rule"].hasnans:
                names.append("unknown")
            mixed.append(f"{' / '.join(key) or 'these flows'} ({', '.join(names)})")
    if not mixed:
        return []
    more = f" and {len(mixed) - NAMED_GROUPS:,} more" if len(mixed) > NAMED_GROUPS else ""
    return [
        f"Different senders are pooled in {', '.join(mixed[:NAMED_GROUPS])}{more}. One that left slow start by itself "
        "hides every later exit that is not predicted, which favours rules that exit soon. Group by sender_rule too."
    ]


def mixed_cases(runs: pd.DataFrame) -> list[str]:
    """The columns by which predictions must be kept apart."""
    return [name for name in CASES if column(runs, name).nunique(dropna=False) > 1]


def check_whole_flows(runs: pd.DataFrame) -> None:
    if column(runs, "response").notna().any():
        raise UsageError("These rows are of single responses, and flows are compared. Run whatif without --responses.")


def has_pauses(runs: pd.DataFrame) -> "pd.Series[bool]":
    """The rows for which only the time in responses says what a sender gains."""
    return column(runs, "responses").fillna(0).gt(1) | column(runs, "response").notna()


def summarize_what_if(runs: pd.DataFrame, by: Sequence[str]) -> pd.DataFrame:
    """A row for each sender, path and response too; and for each size, unless each flow was predicted at its own."""
    require(runs, [*SAME_FLOW, "rule", "size_mb", "status", "predicted_resends", "recorded_s", "self_check_error"])
    cases = mixed_cases(runs)
    by = list(dict.fromkeys([*by, *cases]))
    if "sender" in cases:  # Two senders are one for a flow that already had the setting in which they differ.
        runs = runs.drop_duplicates()
    flows = runs.groupby([*SAME_FLOW, "rule", *cases], dropna=False)["size_mb"]
    keys = ["rule", "size_mb"] if flows.nunique().max() > 1 else ["rule"]
    rows = [
        {**dict(zip(by, key, strict=True)), **_predictions(of_rule)}
        for key, group in in_groups(with_bands(runs, by), by)
        for _, of_rule in group.groupby(keys, sort=False, dropna=False)
    ]
    return pd.DataFrame(rows, columns=[*by, *(each.name for each in WHATIF_SUMMARY)])


def _predictions(rows: pd.DataFrame) -> dict[str, Any]:
    predicted = rows[rows["status"] == "predicted"]
    times_s, sized = predicted["predicted_s"], predicted if len(predicted) else rows
    errors = predicted["self_check_error"].astype(float).abs()
    # A failed self-check would pass for a rule's gain. Where it is the usual one, the few others stand for nothing.
    checked = ~has_failed(errors) & (not has_failed(errors.dropna().median()))
    busy_s = column(predicted, "predicted_busy_s").astype(float)
    of_busy = busy_s / column(predicted, "recorded_busy_s").astype(float)
    ratios = of_busy.where(has_pauses(predicted), (times_s / predicted["recorded_s"]).astype(float))
    medians = {
        "size_mb": sized["size_mb"],
        "predicted_s_median": times_s,
        "predicted_change_median": (ratios - 1)[checked],
        "predicted_busy_s_median": busy_s,
        "predicted_resends_median": predicted["predicted_resends"],
        "recorded_s_median": predicted["recorded_s"],
        "self_check_error_median": errors,
    }
    return {
        "rule": rows["rule"].iloc[0],
        "runs": len(rows),
        **{f"n_{status}": int((rows["status"] == status).sum()) for status in WHATIF_STATUSES},
        **{name: values.dropna().astype(float).median() for name, values in medians.items()},
        "predicted_s_q1": times_s.quantile(0.25),
        "predicted_s_q3": times_s.quantile(0.75),
    }


def declined_flows(rows: Iterable[Row]) -> Counter[str]:
    """How many for each cause. A flow counts once, under its first. Rows from a file have no code."""
    codes: dict[tuple[Any, ...], Any] = {}
    for row in rows:
        if row["status"] == "declined":
            codes.setdefault(tuple(map(row.get, SAME_FLOW)), row.get("reason_code"))
    return Counter(CAUSES.get(code, "see the reason column") for code in codes.values())


def with_columns_of(runs: pd.DataFrame, names: Sequence[str], table: pd.DataFrame) -> pd.DataFrame:
    """Another table of the same flows, with those of the columns that it lacks, from each flow's first result row."""
    same_flow, lacking = [name for name in SAME_FLOW if name in table], [name for name in names if name not in table]
    return table.merge(runs.drop_duplicates(same_flow)[[*same_flow, *lacking]], how="left", on=same_flow)


def one_row_a_flow(runs: pd.DataFrame) -> pd.DataFrame:
    """For what was measured, which every rule's row repeats. Without the flows that were not replayed."""
    require(runs, ["file", "status"])
    same_flow = [name for name in SAME_FLOW if name in runs]
    return runs[has_result(runs)].drop_duplicates(same_flow)
