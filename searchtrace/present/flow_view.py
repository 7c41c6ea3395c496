"""What the terminal and a notebook show of one flow: a few sentences of facts, the table of exits, and footnotes."""

from searchtrace.evaluate.analysis import Analysis
from searchtrace.evaluate.rows import flow_row
from searchtrace.model.columns import Row
from searchtrace.present.exit_table import exit_table
from searchtrace.present.sender_view import sender_line, sender_notes
from searchtrace.present.text import View, number, size

# What follows the capacity, by its source
CAPACITY_WORDS = {
    "varying": " (its rate varies)",
    "policed": " (set by a policer)",
    "flow-share": " (this flow's share)",
    "given": " (as given)",
}


def flow_view(analysis: Analysis, among: str = "") -> View:
    heading = "   ".join(filter(None, [analysis.name, analysis.trace.source, among]))
    if not analysis.fit:
        return View([heading, f"cannot be replayed: {analysis.notices[0].code}"])
    flow = flow_row(analysis)
    facts = [
        heading,
        " ".join([_transfer(flow), *_events(flow, analysis.trace.origin.shows_loss)]),
        sender_line(analysis),
    ]
    table, notes = exit_table(analysis)
    if flow["capacity_unknown"]:
        notes.append(
            f"The path's rate is unknown, because {flow['capacity_unknown']}. If you know it, give --capacity."
        )
    return View(facts, table if table.rows else None, notes + sender_notes(analysis))


def _transfer(flow: Row) -> str:
    rtt = number(flow["min_rtt_ms"], "ms")
    path = f"a path of unknown rate and {rtt}"
    if flow["capacity_mbps"]:
        path = f"a path of {number(flow['capacity_mbps'], 'Mb/s')}{CAPACITY_WORDS.get(flow['capacity_source'], '')}"
        path += f" and {rtt}"
    if not flow.get("transfer_bytes"):
        return f"The start of a transfer, over {path}."
    return f"{size(flow['transfer_bytes'])} in {number(flow['transfer_s'], 's')}, over {path}."


def _events(flow: Row, shows_loss: bool) -> list[str]:
    events = []
    if flow["chokepoint_s"]:
        events.append(f"Slow start filled it at {number(flow['chokepoint_s'], 's')}.")
    if flow["valid_until_reason"] == "ecn":
        events.append(f"An ECN mark ended slow start at {number(flow['valid_until_s'], 's')}.")
    if "first_loss_s" not in flow:
        return [*events, "Nothing was lost." if shows_loss else "The table does not show losses."]
    loss = f"The first loss came at {number(flow['first_loss_s'], 's')}"
    if flow["first_loss_sent_s"] is not None:
        loss += f", of a segment sent at {number(flow['first_loss_sent_s'], 's')}"
    return [*events, f"{loss}."]
