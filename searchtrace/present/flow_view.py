"""What the terminal and a notebook show of one flow: a few lines of facts, a table and footnotes."""

from searchtrace.evaluate.analysis import Analysis, Outcome
from searchtrace.evaluate.rows import flow_row, result_rows
from searchtrace.model.columns import Row
from searchtrace.present.sender_view import sender_line, sender_notes
from searchtrace.present.text import TextTable, View, number, size, whole
from searchtrace.rules.parameters import title

HEADINGS = ["algorithm", "exit", "window", "pipes", "goodput", "headroom", "verdict", "because"]
NUMERIC = [heading in ("window", "goodput", "headroom") for heading in HEADINGS]
CAPACITY_SOURCES = {"flow-share": "this flow's share"}  # The others read well as they are.
LEAST_HEADROOM_RTTS = 0.1  # A smaller lower bound says only that the replay ends at this exit.
ENDINGS = {
    "ecn": "an ECN mark ended slow start",
    "sender-exit": "the recorded sender had left slow start",
    "end": "the trace ends",
}


def flow_view(analysis: Analysis, among: str = "") -> View:
    flow = flow_row(analysis)
    first = [analysis.name, analysis.trace.source]
    if flow.get("transfer_bytes"):
        first.append(f"{size(flow['transfer_bytes'])} in {number(flow['transfer_s'], 's')}")
    heading = "   ".join(filter(None, [*first, among]))
    if not analysis.fit:
        return View([heading, f"cannot be replayed: {analysis.notices[0].code}"])
    facts = [heading, sender_line(analysis), "   ".join(_path_facts(flow))]
    if flow["valid_until_reason"] != "loss":
        ending = ENDINGS[flow["valid_until_reason"]]
        if analysis.trace.predicted and flow["valid_until_reason"] == "sender-exit":  # Or its rule set the window.
            ending = "the simulated sender had departed from plain slow start"
        facts.append(f"replay valid until {number(flow['valid_until_s'], 's')}: {ending}")
    marks: dict[str, str] = {}  # Footnote -> its mark
    rows = [_table_row(*pair, marks) for pair in zip(result_rows(analysis), analysis.outcomes, strict=True)]
    notes = [f"{mark} {note}" for note, mark in marks.items()] + sender_notes(analysis)
    if flow["capacity_unknown"]:
        notes.append(f"capacity unknown: {flow['capacity_unknown']}. If you know it, give --capacity.")
    if any(outcome.judgement.status == "censored" for outcome in analysis.outcomes):
        notes.append("censored: the replay ends before the rule exits. 'searchtrace whatif' predicts it.")
    return View(facts, TextTable("", HEADINGS, rows, len(HEADINGS)) if rows else None, notes)


def _path_facts(flow: Row) -> list[str]:
    facts = [f"RTT {number(flow['min_rtt_ms'], 'ms')} minimum"]
    if flow["capacity_mbps"]:
        source = CAPACITY_SOURCES.get(flow["capacity_source"], flow["capacity_source"])
        facts.append(f"capacity {number(flow['capacity_mbps'], 'Mb/s')} ({source})")
        missed = "not in the replay" if flow["valid_until_reason"] == "sender-exit" else "not reached"
        facts.append(f"chokepoint {number(flow['chokepoint_s'], 's') if flow['chokepoint_s'] else missed}")
    else:
        facts.append("capacity unknown")
    facts.append(f"first loss {number(flow['first_loss_s'], 's')}" if "first_loss_s" in flow else "no loss")
    return facts


def _table_row(row: Row, outcome: Outcome, marks: dict[str, str]) -> list[str]:
    name = title(outcome.rule)
    exit_text = number(row.get("exit_s"), "s")
    if row["status"] == "exited" and not row["exact"]:
        note = "an estimate: the trace only approximates what the rule reads"
        if outcome.replay.slows_sender:
            change = outcome.replay.change
            note = f"an estimate: {name} would have {change} from {number(row['first_action_s'], 's')}"
        exit_text += marks.setdefault(note, "*" * (1 + sum(mark[0] == "*" for mark in marks.values())))
    if row.get("exit_low_s") is not None:
        low, high = (number(row[end], digits=4) for end in ("exit_low_s", "exit_high_s"))
        if low != high:
            exit_text += f" ({low}-{high})"
        elif not outcome.fragile:  # The replays that exit may agree while others never do.
            exit_text += " (steady)"
    if outcome.fragile:
        sometimes = f"exits in only {row['exit_share']:.0%} of the replays"
        marks[f"{name} is fragile: it {sometimes if row['exit_share'] < 1 else 'moves by over half an RTT'}"] = "!"
        exit_text += "!"
    headroom = number(row.get("headroom_rtts"), "RTTs")
    if (least_rtts := (row.get("headroom_at_least_s") or 0) * 1e3 / row["min_rtt_ms"]) >= LEAST_HEADROOM_RTTS:
        headroom = f">= {number(least_rtts, 'RTTs')}"
    verdict, because = row["verdict"].replace("-", " "), row["reason"] or ""
    if row["status"] in ("censored", "no-exit"):
        because = f"{row['status'].replace('-', ' ')}; {because}".rstrip("; ")
    elif row["verdict"] == "early" and row["chokepoint_s"] is None:
        marks[f"{name} is early: {row['verdict_reason']}"] = "-"
    return [name, exit_text, *_window(row), _goodput(row, name, marks), headroom, verdict, because]


def _window(row: Row) -> tuple[str, str]:
    """In segments, and against the pipe."""
    segments, pipes = row.get("exit_cwnd_segments"), row.get("exit_bdp_ratio")
    return whole(segments), "-" if pipes is None else f"{pipes:.2f} {row['window_fit']}"


def _goodput(row: Row, name: str, marks: dict[str, str]) -> str:
    text = number(row.get("goodput_mbps"), "Mb/s")
    if row.get("goodput_mbps") is None or "fragile-goodput" not in (row["warnings"] or ""):
        return text
    low, high = number(row["goodput_low_mbps"]), number(row["goodput_high_mbps"], "Mb/s")
    marks[f"{name}'s goodput is fragile: ACKs beside its exit give {low} to {high}"] = "~"
    return f"~{text}"
