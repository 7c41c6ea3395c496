"""The table of one flow: each rule's exit, goodput, headroom and verdict, either replayed or predicted."""

import math
from collections.abc import Sequence

from searchtrace.evaluate.analysis import Analysis, Outcome, PredictedExit
from searchtrace.evaluate.rows import result_rows
from searchtrace.model.columns import Row
from searchtrace.path.estimate import CLEARLY_MORE
from searchtrace.present.text import TextTable, counted, listed, number, percent, size
from searchtrace.rules.parameters import title

HEADINGS = ["rule", "basis", "exit", "goodput", "headroom", "verdict", "because"]
PREDICTED, UNKNOWN = "predicted", "unknown"
LEAST_HEADROOM_RTTS = 0.1  # A smaller lower bound says nothing.
APPROXIMATE = "an estimate: the trace only approximates what the rule reads"
NO_EXIT = {"loss-first": "none before the loss", "no-exit": "none"}

Footnotes = dict[str, str]  # Each one's text, and its mark if it has one


def exit_table(analysis: Analysis) -> tuple[TextTable, list[str]]:
    """The table, and the footnotes that go under it."""
    notes: Footnotes = {}
    rows, lines = result_rows(analysis), []
    for row, outcome in zip(rows, analysis.outcomes, strict=True):
        if outcome.predicted and outcome.predicted.status:
            cells = _predicted_cells(analysis, row, outcome.predicted)
        else:
            cells = _replayed_cells(row, outcome, notes)
        lines.append([title(outcome.rule), *cells])
    footnotes = [f"{mark} {note}".lstrip() for note, mark in notes.items()]
    return TextTable("", HEADINGS, lines, len(HEADINGS)), footnotes + _notes_on_predictions(analysis) + _queue_note(
        analysis, rows
    )


def _replayed_cells(row: Row, outcome: Outcome, notes: Footnotes) -> list[str]:
    because = row["reason"] or ""
    if row["status"] != "exited":
        exit_text = NO_EXIT["loss-first"] if row["verdict"] == "late" else UNKNOWN
        if row["verdict"] == "late" and row["valid_until_reason"] == "ecn":
            exit_text = "none before the mark"
        elif row["verdict"] != "late":
            because = f"{row['verdict_reason']}; {because}".removesuffix("; ")
        if row["verdict"] == "late" and not row["exact"]:
            exit_text += _mark(APPROXIMATE, notes)
        return ["replayed", exit_text, "-", "-", row["verdict"], because]
    if row["verdict"] == "early" and row.get("exit_bdp_ratio") is None:
        notes[f"{row['rule']} is early: {row['verdict_reason']}."] = ""
    verdict = _verdict(row["verdict"], row.get("exit_bdp_ratio"), row.get("exit_queue_ms"), row.get("avoids_loss"))
    headroom = _replayed_headroom(row)
    return ["replayed", _replayed_exit(row, outcome, notes), _replayed_goodput(row, notes), headroom, verdict, because]


def _predicted_cells(analysis: Analysis, row: Row, found: PredictedExit) -> list[str]:
    because = found.reason or ""
    if found.exit_share and found.exit_share < 1:
        because = f"{because}; it exits in {percent(found.exit_share)} of the runs".removeprefix("; ")
    if found.exit_s is None:
        return [PREDICTED, NO_EXIT[found.status or ""], "-", "-", found.verdict or "", because]
    exit_text = f"{number(found.exit_s, 's')} ({number(found.exit_low_s)}-{number(found.exit_high_s)})"
    pipe_bytes = analysis.path.pipe_bytes_at(1e6 * found.exit_s)
    pipes = (found.window_segments or 0) * row["mss_bytes"] / pipe_bytes if pipe_bytes else None
    headroom = (
        _bound(found.headroom_at_least_s or 0, row) if found.headroom_rtts is None else _rtts(found.headroom_rtts)
    )
    verdict = _verdict(found.verdict or "", pipes, found.exit_queue_ms, found.avoids_loss)
    return [PREDICTED, exit_text, number(found.goodput_mbps, "Mb/s"), headroom, verdict, because]


def _verdict(verdict: str, pipes: float | None, queue_ms: float | None, avoids_loss: bool | None) -> str:
    """The papers' verdict, and beside it what that leaves out."""
    parts = [verdict.replace("-", " ")]
    if verdict != "unknown" and pipes is not None and pipes < 1:
        parts.append(f"with {percent(pipes)} of the pipe")
    elif verdict == "at-chokepoint" and queue_ms:
        queue = number(queue_ms / 1e3, "s", 2) if queue_ms >= 1e3 else number(queue_ms, "ms", 2)
        parts.append(f"with {queue} of queue")
    if avoids_loss is False and verdict != "late":
        parts.append("too late to avoid the loss")
    return ", ".join(parts)


def _mark(note: str, notes: Footnotes) -> str:
    """The footnote's stars. Each new footnote gets one more."""
    return notes.setdefault(note, "*" * (1 + sum(mark.startswith("*") for mark in notes.values())))


def _replayed_exit(row: Row, outcome: Outcome, notes: Footnotes) -> str:
    # With fewer digits than its range has, an exit could seem to lie outside it.
    has_spread = row.get("exit_low_s") != row.get("exit_high_s")
    text = number(row["exit_s"], "s", 4) if has_spread else number(row["exit_s"], "s")
    if not row["exact"]:
        note = APPROXIMATE
        if outcome.replay.slows_sender:
            since = number(row["first_action_s"], "s")
            note = f"an estimate: {row['rule']} would have {outcome.replay.change} from {since}"
        text += _mark(note, notes)
    if row.get("exit_low_s") is not None:
        low, high = (number(row[end], digits=4) for end in ("exit_low_s", "exit_high_s"))
        if low != high:
            text += f" ({low}-{high})"
        elif not outcome.fragile:  # The replays that exit may agree while others never do.
            text += " (steady)"
    if outcome.fragile:
        sometimes = f"exits in only {row['exit_share']:.0%} of the replays"
        notes[f"{row['rule']} is fragile: it {sometimes if row['exit_share'] < 1 else 'moves by over half an RTT'}"] = (
            "!"
        )
        text += "!"
    return text


def _replayed_goodput(row: Row, notes: Footnotes) -> str:
    text = number(row.get("goodput_mbps"), "Mb/s")
    if row.get("goodput_mbps") is None or "fragile-goodput" not in (row["warnings"] or ""):
        return text
    low, high = number(row["goodput_low_mbps"]), number(row["goodput_high_mbps"], "Mb/s")
    notes[f"{row['rule']}'s goodput is fragile: ACKs beside its exit give {low} to {high}"] = "~"
    return f"~{text}"


def _replayed_headroom(row: Row) -> str:
    """The simulation's is shown where it says clearly more than the replay's."""
    if row.get("headroom_rtts") is not None:
        return _rtts(row["headroom_rtts"])
    if row.get("predicted_headroom_rtts") is not None:
        return f"{_rtts(row['predicted_headroom_rtts'])} ({PREDICTED})"
    replayed_s, predicted_s = row.get("headroom_at_least_s") or 0, row.get("predicted_headroom_at_least_s") or 0
    if predicted_s > CLEARLY_MORE * replayed_s and (text := _bound(predicted_s, row)) != UNKNOWN:
        return f"{text} ({PREDICTED})"
    return _bound(replayed_s, row)


def _rtts(headroom_rtts: float) -> str:
    return number(headroom_rtts, "RTTs") if headroom_rtts >= 1 else f"{headroom_rtts:.2f} RTTs"


def _bound(least_s: float, row: Row) -> str:
    """It is rounded down, so that it stays a bound."""
    least_rtts = 1e3 * least_s / row["min_rtt_ms"]
    if least_rtts < LEAST_HEADROOM_RTTS:
        return UNKNOWN
    return f"over {math.floor(least_rtts) if least_rtts >= 10 else math.floor(10 * least_rtts) / 10:,} RTTs"


def _queue_note(analysis: Analysis, rows: Sequence[Row]) -> list[str]:
    """How much queue the exits need whose headroom the flow cannot vouch for."""
    seen_bytes, needs = round(analysis.path.model.queue_at_least_bytes or 0), []
    for row, outcome in zip(rows, analysis.outcomes, strict=True):
        least_s = row.get("predicted_headroom_at_least_s")
        if least_s is None or _bound(least_s, row) != UNKNOWN:
            continue
        if (needed_bytes := _needed_queue_bytes(analysis, row, outcome.predicted)) > seen_bytes:
            needs.append(f"{row['rule']} needs {size(needed_bytes)}")
    if not needs:
        return []
    seen = f"only {size(seen_bytes)} was" if seen_bytes else "nothing was"
    return [f"The queue's size is unknown: {seen} seen queued, and {listed(needs)}. So a loss may come first."]


def _needed_queue_bytes(analysis: Analysis, row: Row, found: PredictedExit | None) -> int:
    """The queue that a predicted exit builds on its way, or that a replayed one leaves. It is 0 if that is unknown."""
    if found and found.exit_s is not None:
        pipe_bytes = analysis.path.pipe_bytes_at(1e6 * found.exit_s)
        return round(found.peak_flight_bytes - pipe_bytes) if found.peak_flight_bytes and pipe_bytes else 0
    if not (queue_ms := row.get("exit_queue_ms")):
        return 0
    return int(queue_ms * 1e3 * float(analysis.path.rate_mbps_at(1e6 * row["exit_s"])) / 8)


def _notes_on_predictions(analysis: Analysis) -> list[str]:
    exits, headrooms, declined = 0, 0, dict[tuple[str, str], list[str]]()
    for outcome in analysis.outcomes:
        if not (found := outcome.predicted):
            continue
        if found.status:
            exits += 1
        elif found.reason:
            what = "No headroom" if outcome.replay.exit and not outcome.is_open else "Nothing"
            declined.setdefault((what, found.reason), []).append(title(outcome.rule))
        else:
            headrooms += 1
    notes = []
    if exits:
        counts = f"{exits} of {counted(len(analysis.outcomes), 'row')} {'is' if exits == 1 else 'are'}"
        notes.append(f"{counts} predicted by simulation. A range is meant to hold nine real flows in ten.")
        if analysis.sender.kind == "unknown" and analysis.sender.exit_us is not None:
            notes.append("Each rule is tried without the preset ssthresh that may have ended the recorded slow start.")
        if analysis.trace.sender.growth == "acks":
            notes.append("The simulated sender grows by ACKs, as the recorded one did.")
    elif headrooms:
        notes.append("No exit is predicted. A headroom marked so is from a simulated sender that stays in slow start.")
    for (what, why), names in declined.items():
        notes.append(f"{what} is predicted for {listed(names)}, because {why}.")
    return notes
