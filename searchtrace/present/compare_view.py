"""A paired comparison as cells of text, for the terminal, the report and a paper."""

from collections.abc import Sequence
from functools import partial

import pandas as pd

from searchtrace.model.compared import AT_CHOKEPOINT, IN_TIME, OF_VERDICT, VALUES
from searchtrace.present.campaign_view import IN_TIME_MEANS, MARK_MEANS, marked
from searchtrace.present.text import (
    Columns,
    Line,
    TextTable,
    change_text,
    counted,
    from_to,
    listed,
    number,
    percent,
    table_of,
    whole,
)
from searchtrace.present.what_if_view import ASSUMED
from searchtrace.stats.intervals import CONFIDENCE, LEAST_PAIRS
from searchtrace.stats.pairing import CAUSES, RESENDS, WITHIN_ERROR
from searchtrace.stats.summary import (
    SAME_FLOW,
    has_pauses,
)

INTERVAL = f"({CONFIDENCE:.0%} interval)"
SHORT = (  # What --columns short gives
    *("value", "rule", "baseline", "pairs", "predicted_pairs", "left_out"),
    *("median_difference", "difference_low", "difference_high", "wins", "losses", "conclusion"),
)
PAUSES = "Some flows have several responses. The time in responses omits their pauses; a download time includes them."
GUESSED = {
    "queue-unknown": "the queue's size, so resends and peak RTTs",
    "path-never-full": "the path's rate, so all predictions",
}


def compare_table(compared: pd.DataFrame, by: Sequence[str]) -> TextTable:
    lines = compared.to_dict("records")
    baseline = lines[0]["baseline"] if lines else "the baseline"
    columns: Columns = [
        *zip(by, compared.columns, strict=False),
        ("value", _value),
        ("rule", "rule"),
        ("pairs", lambda line: f"{line['pairs']:,} of {line['pairs'] + line['left_out']:,}"),
        ("baseline", partial(_level, "baseline")),
        ("this rule", partial(_level, "rule")),
        (f"difference {INTERVAL}", _difference),
        ("by flow", _tally),
    ]
    if any(line["kind"] == "mixed" for line in lines):
        columns.insert(len(by) + 3, ("predicted", lambda line: whole(line["predicted_pairs"])))
        heading = "Replayed and predicted"
    else:
        heading = lines[0]["kind"] if lines else "Replayed"
    caption = f"{heading.capitalize()}: each rule against {baseline}, as medians over the same flows"
    return table_of(caption, lines, columns, len(by) + 2, 2)


def plain_table(compared: pd.DataFrame) -> TextTable:
    """Show the columns as they are, for a user who chose them."""
    rows = [["-" if pd.isna(cell) else str(cell) for cell in line] for line in compared.itertuples(index=False)]
    return TextTable("The chosen columns of the comparison", list(compared.columns), rows, len(compared.columns))


def totals_table(compared: pd.DataFrame, by: Sequence[str]) -> TextTable | None:
    """Show the totals, which a median hides where most flows tie. There is no table unless a value adds up."""
    if not (lines := compared[compared["rule_total"].notna()].to_dict("records")):
        return None
    columns: Columns = [
        *zip(by, compared.columns, strict=False),
        ("value", _value),
        ("rule", "rule"),
        ("total", partial(_from_to, "total")),
        (f"change {INTERVAL}", lambda line: change_text(line, "total_change")),
        ("p95", partial(_from_to, "p95")),
    ]
    if all(line["value"] != RESENDS for line in lines):
        columns.append(("resends", partial(_from_to, "resends")))
    columns.append(("conclusion", lambda line: "too few pairs" if pd.isna(line["conclusion"]) else line["conclusion"]))
    caption = f"Predicted: totals and tails over the same flows, from {lines[0]['baseline']} to each rule"
    return table_of(caption, lines, columns, len(by) + 2, 1)


def _from_to(name: str, line: Line) -> str:
    is_count = name == "resends" or line["value"] == RESENDS
    return from_to(line[f"baseline_{name}"], line[f"rule_{name}"], whole if is_count else number)


def compare_notes(compared: pd.DataFrame, by: Sequence[str]) -> list[str]:
    """Say what a reader needs to know beside the table, in whole sentences."""
    lines = compared.to_dict("records")
    paired = [line for line in lines if line["pairs"]]
    notes = ["A difference is this rule's value less the baseline's, taken on each flow; the table gives its median."]
    if not paired:
        notes = ["No flow has a value for both rules, so nothing can be compared."]
    if any(line["value"] == AT_CHOKEPOINT for line in paired):
        notes.append("At chokepoint is the share of pairs in which a rule left with the path full and no loss yet.")
    if any(line["value"] == IN_TIME for line in paired):
        notes.append(IN_TIME_MEANS)
    if any(line["kind"] == "mixed" for line in paired):
        notes.append(f"{MARK_MEANS} An interval shows how flows differ, not how wrong the simulation may be.")
    if tied := listed(_name(line) for line in paired if _hides_a_difference(line)):
        notes.append(
            f"Ties hold the median or its interval at 0 for {tied}, but the flows that differ show a difference."
        )
    if any(str(line["conclusion"]) == "mixed" for line in paired):
        notes.append("Mixed means that most flows that differ go one way, and the total goes the other.")
    slight = [line for line in paired if str(line["conclusion"]) == WITHIN_ERROR]
    notes += dict.fromkeys(f"For {_name(line)} under {line['rule']}, {line['note']}." for line in slight)
    if undirected := listed(_name(line) for line in paired if pd.isna(line["better"])):
        notes.append(f"Neither higher nor lower is better in itself for {undirected}, so there is no winner there.")
    if any(line["pairs"] < LEAST_PAIRS for line in paired):
        notes.append(f"Fewer than {LEAST_PAIRS} pairs give no interval: they cannot tell a difference from chance.")
    if inexact := listed(line["rule"] for line in paired if line["inexact_pairs"]):
        notes.append(f"Some pairs of {inexact} are estimates: a rule had changed the sender, or an input is modelled.")
    if any(line["value"] not in OF_VERDICT and CAUSES["loss-first"] in str(line["left_out_why"]) for line in paired):
        notes.append("A rule that does not exit before the loss has no value there, so its pairs omit its worst flows.")
    return notes + _left_out(lines, list(compared.columns[: len(by)]))


def _hides_a_difference(line: Line) -> bool:
    is_shown = str(line["conclusion"]) in ("better", "worse", "higher", "lower")
    return is_shown and line["value"] not in OF_VERDICT and 0 in (line["difference_low"], line["difference_high"])


def _left_out(lines: Sequence[Line], groups: Sequence[str]) -> list[str]:
    """Values that lose flows for the same causes share a note."""
    values: dict[tuple[str, str], list[str]] = {}
    for line in lines:
        if line["left_out"]:
            where = " / ".join(str(line[name]) for name in (*groups, "rule"))
            values.setdefault((where, line["left_out_why"]), []).append(_name(line))
    every = set(map(_name, lines))
    return [
        f"Left out for {where}{'' if set(names) == every else f' ({listed(names)})'}: {why}."
        for (where, why), names in values.items()
    ]


def _name(line: Line) -> str:
    return VALUES[line["value"]].words.partition(" (")[0]


def _value(line: Line) -> str:
    return VALUES[line["value"]].words + ("" if pd.isna(line["size_mb"]) else f", {line['size_mb']:.4g} MB")


def _amount(line: Line, value: float) -> str:
    is_whole = "(segments)" in VALUES[line["value"]].words and float(value).is_integer()
    return whole(value) if is_whole else number(value)


def _level(side: str, line: Line) -> str:
    text = percent(line[f"{side}_mean"]) if line["value"] in OF_VERDICT else _amount(line, line[f"{side}_median"])
    return marked(text, line["kind"] == "mixed" and line[f"{side}_n_predicted"])


def _difference(line: Line) -> str:
    if not line["pairs"]:
        return "-"
    if line["value"] in OF_VERDICT:  # The median of ones and zeros says little.
        p_value = line["p_value"]
        test: str = "too few pairs" if pd.isna(p_value) else "p < 0.001" if p_value < 0.001 else f"p = {p_value:.2g}"
        return f"{100 * (line['rule_mean'] - line['baseline_mean']):+z.0f} points ({test})"
    middle, low, high = (
        ("+" if line[name] > 0 else "") + _amount(line, line[name])
        for name in ("median_difference", "difference_low", "difference_high")
    )
    interval: str = "too few pairs" if pd.isna(line["difference_low"]) else f"{low} to {high}"
    change = f", {line['median_change']:+z.0%}" if VALUES[line["value"]].by_size else ""
    return f"{middle} ({interval}){change}"


def _tally(line: Line) -> str:
    words = {"wins": "better", "losses": "worse"}
    if pd.isna(line["better"]):
        words = {"higher": "higher", "lower": "lower"}
    return ", ".join(f"{line[name]:,} {word}" for name, word in (words | {"ties": "same"}).items() if line[name]) or "-"


def prediction_caveats(rows: pd.DataFrame) -> list[str]:
    """Say how far the predictions in these rows can be trusted."""
    predicted = rows[rows["status"] == "predicted"]
    if predicted.empty:
        return []
    pauses = [PAUSES] if has_pauses(predicted).any() else []
    predicted = predicted.reindex(columns=[*SAME_FLOW, "self_check_error", "warnings"])  # Some may be missing.
    flows = predicted.drop_duplicates(list(SAME_FLOW))
    guesses = [
        f"On {count:,} of {counted(len(flows), 'flow')} the capture does not show {what} rest on a guess."
        for code, what in GUESSED.items()
        if (count := flows["warnings"].astype("string").str.contains(code).sum())
    ]
    spread = "An interval shows how flows differ, not how wrong the simulation may be."
    return [f"{spread} {self_check_note(flows)}", *guesses, *pauses, " ".join(ASSUMED)]


def self_check_note(flows: pd.DataFrame) -> str:
    """Say how far off the self-checks are, from a table with one row for each flow."""
    errors = flows["self_check_error"].dropna().abs()
    if errors.empty:
        return "No flow's simulation could be checked against its recorded sender."
    return (
        f"Simulating the recorded sender misses its measured time by a median of {errors.median():.1%}, and at most "
        f"{errors.max():.1%}, on {counted(len(errors), 'flow')}; a smaller change in download time means little."
    )
