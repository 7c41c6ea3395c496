"""The recorded sender in a few sentences: what it ran, and how its own exit fared."""

from searchtrace.evaluate.analysis import Analysis
from searchtrace.evaluate.recorded_sender import RecordedSender
from searchtrace.model.observations import INITIAL_WINDOW
from searchtrace.present.text import listed, number, percent

LIMITS = ("receive-window-limited", "sender-limited")


def sender_line(analysis: Analysis) -> str:
    sender = analysis.sender
    if sender.kind == "none" and sender.too_short:
        return "The sender shows no exit of its own, but with HyStart it would have looked the same."
    if sender.kind == "none":
        return "The sender ran plain slow start, with no exit of its own."
    if sender.too_short:
        return "The flow is too short to show the sender's rule."
    if sender.exit_us is None and sender.kind == "unknown":
        if any(map(analysis.trace.has, LIMITS)):
            return "The sender was held back, which hides its rule and any exit."
        return "The sender's rule is unknown, and no exit is seen."
    ran = f"The sender ran {_name(sender)}."
    if sender.exit_us is None:
        return f"{ran} The recording ends before its {'startup does' if sender.kind == 'bbr' else 'final exit'}."
    when = f"{'near' if sender.kind == 'unknown' else 'at'} {number(sender.exit_us / 1e6, 's')}"
    left = f"It left {'startup' if sender.kind == 'bbr' else 'slow start'} {when}{_window(sender)}."
    return f"{ran} {left} {_filling(analysis, sender.exit_us)}".rstrip()


def _name(sender: RecordedSender) -> str:
    if sender.kind == "unknown":
        return "no known rule"
    return f"{sender.names[0]}, with pacing" if sender.paced and sender.kind == "rule" else sender.names[0]


def _window(sender: RecordedSender) -> str:
    if sender.pipes is None:
        return "" if sender.window_segments is None else f", with {sender.window_segments:,} segments"
    share = f"{percent(sender.pipes)} of" if sender.pipes < 1 else f"{number(sender.pipes, 'times', 2)}"
    return f", with {share} what the path holds"


def _filling(analysis: Analysis, exit_us: int) -> str:
    sender = analysis.sender
    if sender.verdict != "early" or not analysis.trace.origin.has_whole_transfer:
        return ""
    if sender.full_us is None:
        return "The path was never seen full."
    if sender.full_us <= exit_us:
        return ""
    return f"The path was full {number((sender.full_us - exit_us) / 1e6, 's')} later."


def sender_notes(analysis: Analysis) -> list[str]:
    sender, notes = analysis.sender, []
    own = analysis.trace.sender
    if own.initial_window not in (None, INITIAL_WINDOW):
        notes.append(f"The sender's initial window is {own.initial_window:,} segments; Linux's is {INITIAL_WINDOW}.")
    if own.growth == "acks":
        notes.append("The sender adds a segment for each ACK; today's Linux adds one for each segment acknowledged.")
    if own.restarts_after_idle is False:
        notes.append("The sender keeps its window over a pause, as with tcp_slow_start_after_idle=0.")
    if len(sender.names) > 1:
        notes.append(f"The sender would have sent the same with {listed(sender.names[1:])}.")
    if sender.paced and sender.kind == "rule" and not analysis.options.paced:
        notes.append("The sender paces. Give --paced to replay HyStart as it ran there.")
    return notes
