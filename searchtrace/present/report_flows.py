"""Chooses the single flows that a report shows, and shortens the names of all its files."""

from collections.abc import Iterable
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from searchtrace.model.columns import Row
from searchtrace.present.campaign_view import MEASURES, STATUS_WORDS, marked
from searchtrace.present.report_addresses import FOLDER_END
from searchtrace.present.tables import to_rows
from searchtrace.present.text import TextTable, counted, number
from searchtrace.stats.answers import column, floats, is_predicted, is_too_late, with_answers
from searchtrace.stats.summary import SAME_FLOW, one_row_a_flow, rule_titles

WORST_FEW = 3


class Measure(NamedTuple):
    column: str
    badness: Any  # Of the column's values: greater is worse.
    words: str


# The first that at least half of the runs have is used. Each is measured, so the choice favours no rule.
RANKINGS = (
    Measure(
        "sender_exit_bdp_ratio",
        lambda pipes: np.abs(np.log(pipes.where(pipes > 0))),
        "how far the recorded sender's window was from one pipe (the path's rate times its RTT) when it left slow "
        "start, as a factor either way",
    ),
    Measure("resent_packets", lambda count: count, "how many packets the recorded sender resent"),
    Measure("transfer_mbps", lambda mbps: -mbps, "how low the recorded transfer's throughput was"),
)


class SingleFlow(NamedTuple):
    role: str
    row: Row
    facts: str
    table: TextTable


def shared_folder(names: Iterable[str]) -> str:
    """Find the folder that holds all these files, with its last slash. They may be URLs, or lie in archives."""
    levels = zip(*(FOLDER_END.split(name)[:-1] for name in set(names)), strict=False)
    return "".join(f"{level[0]}/" for level in takewhile(lambda level: len(set(level)) == 1, levels))


def single_flows(runs: pd.DataFrame) -> tuple[str, list[SingleFlow]]:
    """Choose the middle flow and the worst few by some measure. Return a sentence on how, and the flows."""
    flows = one_row_a_flow(runs).reset_index(drop=True)
    if len(flows) == 1:
        return "", [_single("The flow", flows.iloc[[0]], runs)]
    for measure in RANKINGS:
        badness = measure.badness(flows[measure.column].astype(float)).dropna().sort_values(kind="stable")
        if 2 * len(badness) >= len(flows) and badness.nunique() > 1:
            break
    else:
        return "Nothing measured ranks these flows.", [_single("The first", flows.iloc[[0]], runs)]
    middle = (len(badness) - 1) // 2
    worst = badness[badness > badness.iloc[middle]].index[::-1][:WORST_FEW]
    roles = [("Typical", badness.index[middle]), *zip(("Worst", "Second worst", "Third worst"), worst, strict=False)]
    known = f"{len(badness):,} of {counted(len(flows), 'flow')}"
    how = f"Ranked by {measure.words}: known for {known}. Typical is the median."
    return how, [_single(role, flows.iloc[[at]], runs) for role, at in roles]


def _single(role: str, flow: pd.DataFrame, runs: pd.DataFrame) -> SingleFlow:
    (row,), own = to_rows(flow), runs.assign(rule=rule_titles(runs))
    for name in SAME_FLOW:
        own = own[own[name].isna() if row[name] is None else own[name].isin([row[name]])]
    own = with_answers(own)
    verdicts = own["verdict"].mask(is_too_late(own), "too late").replace("at-chokepoint", "at chokepoint")
    outcomes = verdicts.where(verdicts.notna() & ~verdicts.isin(["unknown"]), own["status"].map(STATUS_WORDS))
    columns: list[Iterable[str]] = [own["rule"], map(marked, outcomes, is_predicted(own))]
    columns += [map(marked, map(number, floats(column(own, name))), is_predicted(own, name)) for name in MEASURES]
    cells = [list(line) for line in zip(*columns, strict=True)]
    caption = "Replayed, or [predicted]" if is_predicted(own, "headroom_rtts").any() else "Replayed"
    return SingleFlow(role, row, _facts(row), TextTable(caption, ["rule", "outcome", *MEASURES.values()], cells, 2))


def _facts(row: Row) -> str:
    sender = (row["sender_rule"] or "").split(";")[0]
    facts = {
        "sender_rule": f"ran {'plain slow start' if sender == 'none' else sender}",
        "sender_exit_s": f"left slow start at {number(row['sender_exit_s'], 's')}",
        "sender_exit_bdp_ratio": f"with {number(row['sender_exit_bdp_ratio'], 'pipes', 2)}",
        "transfer_mbps": f"averaged {number(row['transfer_mbps'], 'Mb/s')}",
        "resent_packets": f"resent {counted(int(row['resent_packets'] or 0), 'packet')}",
    }
    known = ", ".join(text for name, text in facts.items() if row[name] is not None).replace(", with", " with")
    return f"Measured: the sender {known}." if known else ""
