"""The recorded sender in one line: what it ran, and how its own exit fared."""

from searchtrace.evaluate.analysis import Analysis
from searchtrace.evaluate.recorded_sender import RecordedSender
from searchtrace.model.observations import INITIAL_WINDOW
from searchtrace.present.text import number

LIMITS = ("receive-window-limited", "sender-limited")


def sender_line(analysis: Analysis) -> str:
    sender = analysis.sender
    if sender.kind == "none" and sender.too_short:
        return "recorded sender shows no exit of its own, but with HyStart it would have looked the same"
    if sender.kind == "none":
        return "recorded sender ran plain slow start, with no exit of its own"
    if sender.too_short:
        return "recorded sender's rule unknown: the flow is too short to show it"
    if sender.exit_us is None and sender.kind == "unknown":
        held = any(map(analysis.trace.has, LIMITS))
        return (
            f"recorded sender's rule unknown: {'it was held back, which hides any exit' if held else 'no exit is seen'}"
        )
    ran = f"recorded sender ran {_name(sender)}"
    if sender.exit_us is None:
        return f"{ran}: {'its startup did not end' if sender.kind == 'bbr' else 'no final exit'} in what is shown"
    left = f"left {'near' if sender.kind == 'unknown' else 'at'} {number(sender.exit_us / 1e6, 's')}"
    if sender.pipes is not None:
        left += (
            f" with {sender.pipes:.0%} of the pipe" if sender.pipes < 1 else f" with {number(sender.pipes, 'pipes')}"
        )
    elif sender.window_segments is not None:
        left += f" with {sender.window_segments:,} segments"
    if sender.verdict and sender.verdict != "unknown":
        left += f", {sender.verdict.replace('-', ' ')}"
    return f"{ran}: {left}{_filling(analysis, sender.exit_us)}"


def _name(sender: RecordedSender) -> str:
    if sender.kind == "unknown":
        return "no known rule"
    return sender.names[0] + " (paced)" * (sender.paced and sender.kind == "rule")


def _filling(analysis: Analysis, exit_us: int) -> str:
    sender = analysis.sender
    if sender.verdict != "early" or not analysis.trace.origin.has_whole_transfer:
        return ""
    if sender.full_us is None:
        return "; path never seen full"
    return f"; path full {number((sender.full_us - exit_us) / 1e6, 's')} later" if sender.full_us > exit_us else ""


def sender_notes(analysis: Analysis) -> list[str]:
    sender, notes = analysis.sender, []
    own = analysis.trace.sender
    if own.initial_window not in (None, INITIAL_WINDOW):
        notes.append(
            f"the recorded sender's initial window is {own.initial_window:,} segments; Linux's is {INITIAL_WINDOW}"
        )
    if own.restarts_after_idle is False:
        notes.append("the recorded sender keeps its window over a pause, as with tcp_slow_start_after_idle=0")
    if len(sender.names) > 1:
        notes.append(f"the recorded sender also fits {', '.join(sender.names[1:])}")
    if sender.paced and sender.kind == "rule" and not analysis.options.paced:
        notes.append("the recorded sender paces: give --paced to replay HyStart as it ran there")
    return notes
