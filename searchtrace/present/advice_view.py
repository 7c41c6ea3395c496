"""Advice in words: what was measured, what each change would do, which one to make, and the settings for it.

All of it is made from the rows alone, so saved advice reads as fresh advice does.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from searchtrace.deploy.steps import comment
from searchtrace.model.columns import VISIT_KINDS, Row
from searchtrace.predict.prediction import MODEL_ERROR
from searchtrace.present.advice_facts import measured_sentences, self_check_sentences
from searchtrace.present.advice_rows import BLANK, Lines, groups_of, sentences_in
from searchtrace.present.candidate_words import changes_in_words, is_baseline, row_in_words, row_name
from searchtrace.present.terminal import Screen
from searchtrace.present.text import TextTable, change_text, counted, is_known, listed, number, percent
from searchtrace.stats.intervals import LEAST_PAIRS

FIGURES = ["waiting (95% interval)", "p95", "resent", "queue"]
MOST_GROUPS = 20  # On a screen; the rows have them all.
MUCH_LEFT_OUT = 0.25  # Of the bytes. Past this, the rest may well differ from what the advice rests on.
CANDIDATES_LEGEND = (
    "The first row is the server as it is now, simulated. A figure with a sign is a change from that row.",
    "'waiting' is the time that each client waits for data in transit, summed. Parallel connections count once.",
    "The 95% interval is the range in which the real change in waiting should lie.",
    "'p95' is the time within which 95% of the responses are done.",
    "'resent' is the share of the data that has to be sent again.",
    "'queue' is the longest delay in the bottleneck's queue, averaged over the flows.",
    f"'faster' and 'slower' are the shares of flows whose client's wait falls or rises by more than {MODEL_ERROR:.0%}.",
    "'verdict' marks the recommended change, and says what speaks against the others.",
)
GROUPS_LEGEND = (
    "Each group has the change that is advised for it, the number of its flows, and the columns of the first table.",
    f"'evidence' is weak where a group has fewer than {LEAST_PAIRS} clients. Its figures then hold for those only.",
)


class Explained(NamedTuple):
    """This is a table, with the sentences that say what its columns mean."""

    table: TextTable
    legend: Sequence[str]


class AdviceView(NamedTuple):
    measured: list[str]
    self_check: list[str]
    tables: list[Explained]  # These are predicted, and so is the finding.
    finding: list[str]  # Its first sentence is the advice itself.
    settings: list[str]
    warnings: list[str]  # About the input files


def advice_view(rows: Sequence[Row]) -> AdviceView:
    host, *others = groups_of(rows)
    first, others = host.rows[0], [group for group in others if group.chosen]
    tables = [_candidates_table(host)] if first["flows"] else []
    if len(host.kind_shares) > 1 and host.by_kind:
        tables.append(_kinds_table(host))
    if others:
        tables.append(_groups_table(others))
    settings = [line for group in (host, *others) for line in sentences_in((group.chosen or BLANK)["advised_settings"])]
    return AdviceView(
        measured_sentences(first),
        self_check_sentences(first),
        tables,
        list(_finding(host, others)),
        settings,
        sentences_in(first["input_warnings"]),
    )


def show(screen: Screen, view: AdviceView) -> None:
    """Show all but the warnings. The settings are shell comments, so that pasting them does nothing."""
    for heading, sentences in (("Measured", view.measured), ("Self-check", view.self_check)):
        screen.line(heading, "bold")
        for line in (*sentences, ""):
            screen.line(line)
    for table, legend in view.tables:
        screen.captioned(table)
        for line in (*legend, ""):
            screen.line(line, "dim")
    for at, line in enumerate(view.finding):
        screen.line(line, "" if at else "bold")
    if view.settings:
        screen.line()
    for line in view.settings:
        screen.verbatim(comment(line))


def _cell(row: Row, name: str, form: str) -> str:
    return form.format(row[name]) if is_known(row[name]) else "-"


def _figures(row: Row) -> list[str]:
    costs = [_cell(row, "resent_share", "{:.1%}"), _cell(row, "peak_queue_ms", "{:,.0f} ms")]
    if is_baseline(row):
        return [number(row["predicted_busy_s"], "s"), number(row["predicted_p95_s"], "s"), *costs]
    is_same = row["busy_change_low"] == row["busy_change_high"] == 0
    return ["the same" if is_same else change_text(row, "busy_change"), _cell(row, "p95_change", "{:+z.0%}"), *costs]


def _candidates_table(host: Lines) -> Explained:
    cells = []
    for row in host.by_gain:
        shares = [_cell(row, name, "{:.0%}") for name in ("faster_share", "slower_share")]
        verdict = "recommended" if row["recommended"] else row["reason"] or ""
        cells.append([row_name(row), *_figures(row), *(["", "", ""] if is_baseline(row) else [*shares, verdict])])
    caption = f"Predicted for {counted(host.rows[0]['flows'], 'flow')}"
    headings = ["change", *FIGURES, "faster", "slower", "verdict"]
    return Explained(TextTable(caption, headings, cells, 1, 1), CANDIDATES_LEGEND)


def _kinds_table(host: Lines) -> Explained:
    shares = host.kind_shares
    cells = [
        [row_name(row), *(_cell(row, f"{kind}_busy_change", "{:+z.0%}") for kind in shares)] for row in host.by_kind
    ]
    legend = [
        f"'{kind}' stands for {VISIT_KINDS[kind]}, which had {percent(share)} of the measured waiting."
        for kind, share in shares.items()
    ]
    legend.append("A kind with few visits is less sure than the total. Add --by visit to get an interval for each.")
    return Explained(TextTable("Predicted change in waiting, by kind of visit", ["change", *shares], cells, 1), legend)


def _groups_table(groups: Sequence[Lines]) -> Explained:
    longest = sorted(range(len(groups)), key=lambda at: -(groups[at].rows[0]["predicted_busy_s"] or 0))[:MOST_GROUPS]
    cells, names, caption = [], list(groups[0].key), "Predicted for each group"
    for group in (groups[at] for at in sorted(longest)):
        row = group.chosen or BLANK
        figures = [""] * len(FIGURES) if is_baseline(row) else _figures(row)
        words = row_in_words(row) if row["flows"] else "nothing was predicted"
        evidence = "weak" if row["weak_evidence"] else ""
        cells.append([*group.key.values(), words, f"{row['flows']:,}", *figures, evidence])
    if len(longest) < len(groups):
        caption = f"Predicted for the {len(longest)} groups that wait longest, out of {len(groups):,}"
    headings = [*names, "advised change", "flows", *FIGURES, "evidence"]
    return Explained(TextTable(caption, headings, cells, len(names) + 1, 1), GROUPS_LEGEND)


def _finding(host: Lines, others: Sequence[Lines]) -> Iterator[str]:
    if not host.rows[0]["flows"]:
        yield "There is no advice, because no flow could be predicted."
        return
    if not (best := host.chosen):
        yield "There is no advice, because the recommended row is not among these rows."
        return
    action = "change nothing" if is_baseline(best) else f"run with {listed(changes_in_words(best))}"
    yield f"The advice for {host.name or 'the whole host'} is to {action}."
    if reason := best["reason"]:
        yield f"{reason[0].upper()}{reason[1:]}."
    if not is_baseline(best) and is_known(best["busy_change"]):
        yield from _expectation(best, list(host.kind_shares))
    advised = [row_in_words(row) for group in others if (row := group.chosen) and row["flows"]]
    if departing := len(advised) - advised.count(row_in_words(best)):
        yield f"Another setting suits {counted(departing, 'group')} better."
    if (unseen := best["left_out_byte_share"] or 0) > MUCH_LEFT_OUT:
        yield f"The advice says nothing about the {percent(unseen)} of the bytes that were left out."
    if (not_tcp := best["not_tcp_share"] or 0) > MUCH_LEFT_OUT:
        yield f"The advice is for TCP only, and {percent(not_tcp)} of the captured bytes are of other protocols."


def _expectation(best: Row, kinds: Sequence[str]) -> Iterator[str]:
    change, low, high = (best[f"busy_change{end}"] for end in ("", "_low", "_high"))
    said = f"Expect the clients to wait {_less_or_more(change)}."
    if is_known(low) and is_known(high):
        said += f" The 95% interval runs from {_less_or_more(low)} to {_less_or_more(high)}."
    yield said
    if untouched := best["untouched_share"]:
        yield (
            f"Handshakes and the server take {percent(untouched)} of the clients' whole time, and no setting can touch "
            f"that part. So the whole time falls by about {percent(abs(change) * (1 - untouched))}."
        )
    changes = {kind: value for kind in kinds if is_known(value := best[f"{kind}_busy_change"])}
    if len(changes) > 1:
        first, *_, last = sorted(changes, key=changes.__getitem__)
        yield (
            f"By kind of visit, the waiting ranges from {_less_or_more(changes[first])} for {VISIT_KINDS[first]} "
            f"to {_less_or_more(changes[last])} for {VISIT_KINDS[last]}."
        )
    elif changes:
        yield f"All of the visits are {VISIT_KINDS[next(iter(changes))]}, so other traffic may gain more or less."


def _less_or_more(change: float) -> str:
    if round(change, 2) == 0:
        return "about the same"
    return f"{abs(change):.0%} {'more' if change > 0 else 'less'}"
