"""Writes the self-contained HTML page of a report: of replayed flows, of advice, of a sweep, or of what-if rows."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

import pandas as pd

from searchtrace.model.columns import GRID_PREFIX, TUNING, Row
from searchtrace.model.compared import AT_CHOKEPOINT, IN_TIME
from searchtrace.model.errors import InputError
from searchtrace.model.notices import Notice, meaning_and_remedy
from searchtrace.model.url_secrets import without_secrets
from searchtrace.present import campaign_view, sweep_view
from searchtrace.present.advice_view import advice_view
from searchtrace.present.campaign_view import MEASURES, STATUS_WORDS, marked
from searchtrace.present.compare_view import compare_table, self_check_note, totals_table
from searchtrace.present.finding import Statement, finding, predicted_finding, rules_in_order, time_value
from searchtrace.present.plots import rankings
from searchtrace.present.plots.chart import Chart
from searchtrace.present.report_addresses import Addresses
from searchtrace.present.report_figures import MOST_GROUPS, Gallery, group_name
from searchtrace.present.report_flows import shared_folder, single_flows
from searchtrace.present.tables import to_rows
from searchtrace.present.text import TextTable, counted, number
from searchtrace.present.typeset import template
from searchtrace.present.what_if_view import ASSUMED
from searchtrace.rules.catalog import BUILT_IN
from searchtrace.rules.parameters import params_text
from searchtrace.stats.answers import (
    column,
    is_in_time,
    is_judged,
    is_predicted,
    is_too_late,
    rests_on_unknown_queue,
    with_answers,
)
from searchtrace.stats.pairing import compare
from searchtrace.stats.summary import (
    SAME_FLOW,
    check_whole_flows,
    has_result,
    in_groups,
    label_names,
    mixed_cases,
    one_row_a_flow,
    require,
    rule_titles,
    summarize,
)
from searchtrace.study.holdout import ranked_and_tested
from searchtrace.study.replayed_ranking import SETTING, rank
from searchtrace.system.atomic import replacing
from searchtrace.version import __version__

MOST_RULES = 16  # With more, as from a sweep, the tables and figures show the best few.
BEST_FEW = 4
MOST_ROWS = 20_000
SHOWN_ERRORS = 50
REPLAYED_VALUES = (AT_CHOKEPOINT, IN_TIME, *MEASURES)
RUN_NUMBERS = {**MEASURES, "first_loss_s": "first loss (s)", "capacity_mbps": "capacity (Mb/s)"}
BAR_PARTS = ("early", "at-chokepoint", "too-late", "late", "unknown")


class Target(NamedTuple):
    """This says where a report goes, and what it may show of addresses."""

    output: str
    folder: str | None  # For the figures
    made_by: str  # The command or the call
    addresses: Addresses

    def write(self, name: str, **parts: Any) -> None:
        made_by = self.addresses.shown(without_secrets(self.made_by))
        page = template(name).render(version=__version__, made_by=made_by, **parts)
        with replacing(self.output) as file:
            file.write(page.encode("utf-8", "backslashreplace"))


class Evidence(NamedTuple):
    """What a report of replayed flows shows. All but `runs` is known only from captures."""

    runs: pd.DataFrame
    downloads: pd.DataFrame | None = None
    draw_flow: Callable[[Row, Any], Chart] | None = None  # The flow of that row, in that figure
    left_out: str | None = None  # Which flows of the captures have no row


class Paired(NamedTuple):
    group: str
    table: TextTable  # Only the rows that have pairs
    totals: TextTable | None
    unpaired: list[str]  # The rules that have none
    estimates: list[str]  # Those with a pair that is not exact
    left_out: list[tuple[str, str, str]]  # The value, the rule, and why


def write_report(evidence: Evidence, by: Sequence[str], to: Target) -> None:
    runs, downloads, draw_flow, left_out = evidence
    _require_something(runs)
    gallery, titles = Gallery(to.folder), rule_titles(runs)
    ranking, shown = None, runs
    if titles.nunique() > MOST_RULES or any(str(name).startswith(GRID_PREFIX) for name in runs):
        ranking = rank(runs, [(name, params_text(kind())) for name, kind in BUILT_IN.items()])
        gallery.add_sweep(ranking)
    if ranking is not None and titles.nunique() > MOST_RULES:
        best = ranking[(ranking["rank"] <= BEST_FEW) | ranking["default"]]
        shown = runs[pd.MultiIndex.from_frame(runs[SETTING].fillna("")).isin(pd.MultiIndex.from_frame(best[SETTING]))]
    gallery.add_runs(shown, downloads, by)
    shared, rules = shared_folder(runs["file"].dropna()), rules_in_order(shown)
    chosen_by, singles = single_flows(shown)
    if draw_flow:
        for single in singles:
            gallery.add("flow", "timeline", single.role, "The flow against time", partial(draw_flow, single.row))
    flows, answers, summary = runs.drop_duplicates(list(SAME_FLOW)), with_answers(shown), summarize(shown, by)
    has_queues = column(answers, "exit_queue_ms").notna().any()
    values = [name for name in REPLAYED_VALUES if name != "exit_queue_ms" or has_queues]
    to.write(
        "report.html",
        left_out=left_out,
        overview=f"{counted(len(flows), 'flow')}, of which {len(one_row_a_flow(runs)):,} could be replayed, "
        f"under {counted(titles.nunique(), 'rule')}.",
        hidden=len(answers[answers["status"].isin(["censored"])].drop_duplicates(list(SAME_FLOW))),
        basis="Replayed and predicted" if is_predicted(shown, "headroom_rtts").any() else "Replayed",
        by=by,
        finding=finding(shown, rules, is_sweep=ranking is not None),
        group_findings=_group_findings(shown, rules, by) if ranking is None else [],
        baseline=rules[0],
        paired=_paired(shown, rules, by, values),
        has_captures=downloads is not None,
        verdicts=_verdicts(answers, by),
        chosen_by=chosen_by,
        singles=singles,
        shared_folder=shared,
        summaries=campaign_view.summary_tables(summary, by),
        ranking=None if ranking is None else sweep_view.ranking_table(ranking),
        remarks=[] if ranking is None or ranking.empty else sweep_view.sweep_remarks(ranking, None),
        some_rules_only=shown is not runs,
        gallery=gallery,
        **_troubles(runs),
        runs=_runs_table(answers, shared),
        rules=runs[SETTING].fillna("").drop_duplicates().to_numpy()[:200].tolist(),
        data_versions=sorted(runs["version"].dropna().unique()),
    )


def write_advice_report(rows: pd.DataFrame, to: Target) -> None:
    view = to.addresses.shown(advice_view(to_rows(rows)))
    gallery = Gallery(to.folder)
    gallery.add_advice(to.addresses.shown(rows))
    to.write("report_advice.html", gallery=gallery, advice=view, today=datetime.now(UTC).date())


def write_sweep_report(rows: pd.DataFrame, to: Target) -> None:
    """Write the page of a sweep that simulated its settings."""
    require(rows, [each.name for each in TUNING])
    if not (rows["is_default"] & rows["status"].isin(["predicted"]) & rows["role"].isin(["tuning"])).any():
        raise InputError("These rows hold no prediction for the sweep's default setting. Give all of its rows.")
    gallery, (ranking, holdout), aim = Gallery(to.folder), ranked_and_tested(rows), rows["aim"].iloc[0]
    gallery.add("gains", "front", "", "Time against resends", partial(rankings.front, ranking))
    tables, remarks = sweep_view.sweep_tables(ranking, holdout, aim), sweep_view.sweep_remarks(ranking, holdout, aim)
    to.write("report_sweep.html", gallery=gallery, tables=tables, remarks=remarks)


def write_what_if_report(rows: pd.DataFrame, by: Sequence[str], to: Target) -> None:
    """Senders and paths are never pooled: each has a finding of its own."""
    if rows.empty:
        raise InputError("There are no predictions to report. Check the file, or how the rows were chosen.")
    check_whole_flows(rows)
    gallery, names, cases = Gallery(to.folder), mixed_cases(rows), list[dict[str, Any]]()
    every, by = in_groups(rows, names), [name for name in by if name not in names]
    for key, own in every[:MOST_GROUPS]:
        name, rules = group_name(names, key), rules_in_order(own)
        gallery.add_gains(own, rules, name)
        said = [Statement("predicted", predicted_finding(own, rules))]
        cases.append(
            {"name": name, "finding": said, "baseline": rules[0], "paired": _paired_predictions(own, rules, by)}
        )
    flows = rows.drop_duplicates(list(SAME_FLOW))
    done = rows[rows["status"] == "predicted"].drop_duplicates(list(SAME_FLOW))
    overview = f"{counted(len(flows), 'flow')}, of which {len(done):,} could be predicted."
    if len(every) > MOST_GROUPS:
        overview += f" These are the first {MOST_GROUPS} of {len(every):,} cases of {' and '.join(names)}."
    to.write(
        "report_what_if.html",
        overview=overview,
        cases=cases,
        by=by,
        gallery=gallery,
        notes=[*_check_notes(rows), " ".join(ASSUMED)],
        **_troubles(rows),
    )


def _require_something(runs: pd.DataFrame) -> None:
    if runs.empty:
        raise InputError("There are no flows to report. Give captures, or a file that batch or sweep wrote.")
    if not has_result(runs).any():
        causes = runs["error"].fillna(runs["reason"]).dropna()
        example = f" For example: {causes.iloc[0]}" if len(causes) else ""
        raise InputError(f"No flow could be replayed, so there is nothing to report.{example}")


def _group_findings(runs: pd.DataFrame, rules: list[str], by: Sequence[str]) -> list[tuple[str, list[Statement]]]:
    groups = in_groups(runs, by)
    if len(groups) < 2:
        return []
    return [(group_name(by, key), finding(rows, rules, is_sweep=False)) for key, rows in groups[:MOST_GROUPS]]


def _paired(rows: pd.DataFrame, rules: list[str], by: Sequence[str], values: Sequence[str]) -> list[Paired]:
    """Compare the rules over all the flows, as the finding does, and then within each group."""
    if not rules[1:]:
        return []
    groups = in_groups(rows, by)
    parts = [("", rows), *((group_name(by, key), own) for key, own in groups[:MOST_GROUPS] if groups[1:])]
    found = []
    for group, own in parts:
        present = set(rule_titles(own))
        if rules[0] in present and len(present) > 1:
            compared = compare(own, [rule for rule in rules if rule in present], values).table
            table = compare_table(compared, [])
            whys = compared["left_out_why"].fillna("")
            left_out = [(cells[0], cells[1], why) for cells, why in zip(table.rows, whys, strict=True) if why]
            kept = [cells for cells, pairs in zip(table.rows, compared["pairs"], strict=True) if pairs]
            unpaired = [rule for rule, pairs in compared.groupby("rule", sort=False)["pairs"] if not pairs.any()]
            estimates = list(dict.fromkeys(compared["rule"][compared["inexact_pairs"] > 0]))
            table, totals = table._replace(rows=kept), totals_table(compared[compared["value"] == values[0]], [])
            found.append(Paired(group, table, totals, list(map(str, unpaired)), estimates, left_out))
    return found


def _paired_predictions(predicted: pd.DataFrame, rules: list[str], by: Sequence[str]) -> list[Paired]:
    if not predicted["status"].eq("predicted").any():
        return []
    return _paired(predicted, rules, by, (time_value(predicted), "predicted_resends"))


def _check_notes(table: pd.DataFrame) -> list[str]:
    done, declined = (table[table["status"] == s].drop_duplicates(list(SAME_FLOW)) for s in ("predicted", "declined"))
    notes = [self_check_note(done)] if len(done) else []
    if len(declined):
        first = declined.iloc[0]
        notes.append(f"Declined for {counted(len(declined), 'flow')}, such as {first['file']}: {first['reason']}")
    return notes


def _verdicts(runs: pd.DataFrame, by: Sequence[str]) -> list[dict[str, Any]]:
    """Count the verdicts among the flows that were replayed, as the figures' legends do."""
    lines = []
    for key, group in in_groups(runs.assign(rule=rule_titles(runs)), by):
        for rule, rows in group.groupby("rule", sort=False):
            replayed = rows[has_result(rows)]
            counts = replayed["verdict"].fillna("unknown").mask(is_too_late(replayed), "too-late").value_counts()
            judged, predicted = is_judged(rows).sum(), is_predicted(rows).sum()
            in_time, unsure = is_in_time(rows).sum(), rests_on_unknown_queue(rows).sum()
            hits = {
                "at_chokepoint": f"{rows['verdict'].isin(['at-chokepoint']).sum():,}",
                "in_time": f"{in_time:,} to {in_time + unsure:,}" if unsure else f"{in_time:,}",
            }
            lines.append(
                {
                    "group": group_name(by, key),
                    "rule": rule,
                    "counts": [(verdict, counts[verdict]) for verdict in BAR_PARTS if verdict in counts],
                    **{name: marked(f"{n} of {judged:,}", predicted) if judged else "-" for name, n in hits.items()},
                    "exited": f"{rows['exit_s'].count():,} of {len(replayed):,}" if len(replayed) else "-",
                    "predicted": f"{predicted:,}",
                }
            )
    return lines


def _troubles(rows: pd.DataFrame) -> dict[str, Any]:
    """List each warning with the number of flows that have it, and each error."""
    codes = rows[[*SAME_FLOW, "protocol", "warnings"]].dropna(subset="warnings")
    codes = codes.assign(warnings=codes["warnings"].astype(str).str.split(";")).explode("warnings").drop_duplicates()
    counts, errors = codes["warnings"].value_counts(), rows["error"].dropna()
    of_tcp = set(codes["warnings"][~codes["protocol"].isin(["quic"])])
    warnings = [
        (str(code), int(n), *meaning_and_remedy(str(code), code not in of_tcp))
        for code, n in counts.items()
        if not Notice(str(code)).is_ordinary
    ]
    return {"warnings": warnings, "errors": list(dict.fromkeys(errors)), "most_errors": SHOWN_ERRORS}


def _runs_table(runs: pd.DataFrame, shared: str) -> dict[str, Any]:
    """Lay out the table of all flows, from rows that have been through `with_answers`."""
    shown = runs.head(MOST_ROWS)
    texts = [
        ("file", shown["file"].str.removeprefix(shared)),
        *((name, shown[name]) for name in label_names(shown)),
        ("rule", rule_titles(shown)),
        ("basis", pd.Series("replayed", shown.index).mask(is_predicted(shown), "predicted").where(has_result(shown))),
        ("outcome", shown["status"].map(STATUS_WORDS)),
        ("verdict", shown["verdict"].mask(is_too_late(shown), "at-chokepoint, too late")),
    ]
    columns = [(heading, False, _as_text(values)) for heading, values in texts]
    for name, heading in RUN_NUMBERS.items():
        values = zip(column(shown, name), is_predicted(shown, name), strict=True)
        cells = ["" if pd.isna(value) else marked(number(value, digits=4), predicted) for value, predicted in values]
        columns.append((heading, True, cells))
    columns.append(("warnings", False, _as_text(shown["warnings"])))
    rows = list(zip(*(cells for _, _, cells in columns), strict=True))
    return {"headings": [(heading, numeric) for heading, numeric, _ in columns], "rows": rows, "count": len(runs)}


def _as_text(values: "pd.Series[Any]") -> list[str]:
    return ["" if pd.isna(value) else str(value) for value in values]
