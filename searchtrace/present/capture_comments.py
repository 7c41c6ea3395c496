"""The words of an annotated capture: what happened at each frame that matters, and what belongs to no frame."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from searchtrace.evaluate.analysis import Analysis, Outcome
from searchtrace.present.explanation import NotedTests
from searchtrace.present.sender_view import sender_line
from searchtrace.present.text import counted, number, printable
from searchtrace.rules.parameters import title
from searchtrace.sender.replay import is_senders_own
from searchtrace.version import __version__

MOST_FLOWS = 20  # So many fit in the file's comment, which holds 64 kB.
Comments = Iterator[tuple[int, str]]  # Each with its frame


class FlowComments(NamedTuple):
    on_frames: list[tuple[int, str]]
    on_file: list[str]  # Lines


def flow_comments(analysis: Analysis, tests: Sequence[NotedTests]) -> FlowComments:
    """`tests` has what each of the analysis's outcomes compared."""
    on_frames = [*_of_the_path(analysis), *_of_the_sender(analysis)]
    for outcome, noted in zip(analysis.outcomes, tests, strict=True):
        on_frames += _of_a_rule(analysis, outcome, noted)
    lines = [f"Flow {analysis.trace.endpoints}", sender_line(analysis)]
    lines += [_summary(analysis, outcome) for outcome in analysis.outcomes]
    lines += [f"Warning: {notice.message}" for notice in analysis.all_notices() if not notice.is_ordinary]
    return FlowComments([(frame, printable(text)) for frame, text in on_frames], list(map(printable, lines)))


def file_comment(flows: Sequence[FlowComments]) -> str:
    parts = [f"annotated by version {__version__}. Times count from each flow's first payload."]
    parts += ["\n".join(flow.on_file) for flow in flows[:MOST_FLOWS]]
    if len(flows) > MOST_FLOWS:
        parts.append(f"The frames of {counted(len(flows) - MOST_FLOWS, 'more flow')} have comments too.")
    return "\n\n".join(parts)


def _frame(analysis: Analysis, index: int) -> int:
    return int(analysis.trace.acks["frame"][index])


def _of_a_rule(analysis: Analysis, outcome: Outcome, tests: NotedTests) -> Comments:
    name, done = title(outcome.rule), outcome.replay

    def comment(index: int, event: str, why: str, status: str) -> tuple[int, str]:
        frame = _frame(analysis, index)
        text = f"{name} {event}: {why} ({status})." if why else f"{name} {event} ({status})."
        return frame, f"{text} At this ACK: {values}." if (values := tests.values_at(frame)) else text

    if done.action and done.action_index is not None:
        yield comment(done.action_index, "first acts here", done.action, "replayed")
    if not done.exit or done.exit_index is None:
        return
    if done.slows_sender:
        status = "an estimate, because the recorded sender did not do what the rule asked"
        yield comment(done.exit_index, "exits about here", done.exit.reason, status)
    elif outcome.judgement.exact:
        yield comment(done.exit_index, "exits here", done.exit.reason, f"replayed; verdict {outcome.judgement.verdict}")
    else:
        status = f"replayed, but not exactly; verdict {outcome.judgement.verdict}"
        yield comment(done.exit_index, "exits about here", done.exit.reason, status)


def _of_the_path(analysis: Analysis) -> Comments:
    trace, path = analysis.trace, analysis.path
    if path.chokepoint_index is not None:
        rate = f"{'given' if path.given else 'estimated'} rate of {number(path.capacity_mbps, 'Mb/s')}"
        yield _frame(analysis, path.chokepoint_index), f"chokepoint: slow start has filled the path, at its {rate}."
    if trace.first_ecn_us is not None:
        echoes = np.flatnonzero(trace.acks["time_us"] == trace.first_ecn_us)
        if len(echoes) == 1:  # Only its time is known, so it must be the only ACK at that time.
            yield _frame(analysis, echoes[0]), "first ECN mark: this ACK echoes congestion (measured)."
    if not (loss := trace.loss):
        return
    if loss.sent_frame is None:
        yield loss.frame, "first loss: this frame resends data whose first copy was not captured (measured)."
    else:
        yield loss.frame, f"first loss: this frame resends data of frame {loss.sent_frame} (measured)."
        yield loss.sent_frame, f"lost segment: frame {loss.frame} resends data that first left here (measured)."


def _of_the_sender(analysis: Analysis) -> Comments:
    sender, time_us = analysis.sender, analysis.trace.acks["time_us"]
    if sender.exit_us is None or sender.exit_us > time_us[-1]:
        return
    index = max(int(time_us.searchsorted(sender.exit_us, "right")) - 1, 0)
    for outcome in analysis.outcomes:  # ACKs can share a time, and the sender's own rule tells which one it was.
        own = outcome.replay.exit_index
        if own is not None and time_us[own] == sender.exit_us and is_senders_own(analysis.trace, outcome.rule):
            index = own
    where = "here" if sender.kind == "rule" else "about here"
    yield (
        _frame(analysis, index),
        f"the sender's own exit is {where} (inferred from its sends). {sender_line(analysis)}",
    )


def _summary(analysis: Analysis, outcome: Outcome) -> str:
    name, done, guess = title(outcome.rule), outcome.replay, outcome.predicted
    if guess and guess.status:
        if guess.exit_s is None:
            return f"{name}: {'loss first' if guess.status == 'loss-first' else 'no exit'}, predicted by simulation."
        when = f"{number(guess.exit_s, 's')} ({number(guess.exit_low_s)} to {number(guess.exit_high_s, 's')})"
        return f"{name}: exit predicted at {when}, in a simulated run. It belongs to no frame."
    if done.exit_index is None:
        return f"{name}: no exit in the replay ({done.why_not or outcome.judgement.status})."
    kind = "replayed" if outcome.judgement.exact else "estimated"
    time_s = analysis.trace.acks["time_us"][done.exit_index] / 1e6
    return f"{name}: {kind} exit at {number(time_s, 's')}, frame {_frame(analysis, done.exit_index)}."
