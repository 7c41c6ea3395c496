"""Which stretch of a flow a figure shows."""

import math
from numbers import Real
from typing import Any, NamedTuple

from searchtrace.evaluate.analysis import Analysis
from searchtrace.model.errors import UsageError
from searchtrace.sender.replay import seen_by

# The axis is at most this many times as long as what the figure is about, which so keeps a third of the width.
MOST_STRETCH = 3
MARGIN = 1.25  # Shows how the curves go on after an event


class Span(NamedTuple):
    from_us: int
    until_us: int

    def holds(self, time_us: Any) -> Any:
        return (time_us >= self.from_us) & (time_us <= self.until_us)


class TimeRange(NamedTuple):
    """What the user asked for. An end that is None is the figure's to choose."""

    from_s: float | None = None
    until_s: float | None = None

    @classmethod
    def of(cls, given: Any) -> "TimeRange":
        """From a pair, or from text such as 2:10, :10 or 2:."""
        if given is None:
            return cls()
        try:
            ends = (
                [float(end) if end.strip() else None for end in given.split(":")] if isinstance(given, str) else given
            )
            first, last = ends
            if not all(end is None or (isinstance(end, Real) and 0 <= float(end) < 1e9) for end in (first, last)):
                raise ValueError
            if (math.inf if last is None else last) < (first or 0) + 1e-6:
                raise ValueError
        except (TypeError, ValueError):
            form = "0:10, or :10" if isinstance(given, str) else "(0, 10), or (None, 10)"
            raise UsageError(f"The time range is {given!r}. Give a start and a later end in seconds: {form}.") from None
        return cls(first, last)

    @property
    def is_given(self) -> bool:
        return self.from_s is not None or self.until_s is not None

    def span(self, analysis: Analysis, usual_until_us: int) -> Span:
        """A start without an end runs to the last ACK."""
        last_us, from_us = int(analysis.trace.acks["time_us"][-1]), round(1e6 * (self.from_s or 0))
        if self.from_s and from_us >= last_us:
            raise UsageError(
                f"The time range starts at {self.from_s:g} s, and the ACKs of {analysis.name} end at "
                f"{last_us / 1e6:.4g} s. Start sooner."
            )
        if self.until_s is not None:
            return Span(from_us, round(1e6 * self.until_s))
        return Span(from_us, usual_until_us if self.from_s is None else last_us)


def slow_start_until_us(analysis: Analysis) -> int:
    """A little past the end of the replay. After a sender's own exit, on until it had filled the path."""
    trace = analysis.trace
    margin = {"end": 1.02, "sender-exit": 1.6}.get(trace.end.reason, 1.12)
    ends_us = (seen_by(trace, outcome.rule).end.time_us for outcome in analysis.outcomes)
    until_us = max(margin * trace.end.time_us, 1.02 * max(ends_us, default=0))
    if trace.end.reason == "sender-exit":
        last_us = int(trace.acks["time_us"][-1])
        ramp_us = analysis.path.full_from_us(trace.end.time_us) or (trace.loss.time_us if trace.loss else last_us)
        until_us = max(until_us, min(MARGIN * ramp_us, last_us))
    return int(until_us)


def around_us(analysis: Analysis, subject_us: int) -> int:
    """As `slow_start_until_us`, but cut short where that would leave the time up to `subject_us` a sliver."""
    subject_us = max(subject_us, analysis.time_us(analysis.path.chokepoint_index) or 0)
    whole_us, most_us = slow_start_until_us(analysis), MOST_STRETCH * subject_us
    if whole_us <= most_us or analysis.trace.end.time_us <= most_us:
        return whole_us
    exits_us = (analysis.time_us(outcome.replay.exit_index) or 0 for outcome in analysis.outcomes)
    return int(MARGIN * max([MARGIN * subject_us, *(at for at in exits_us if MARGIN * at <= most_us)]))


def reaching_predictions_us(analysis: Analysis, until_us: int) -> int:
    """On to the last predicted exit, and to the end of its range unless that would leave the exits a sliver."""
    for outcome in analysis.outcomes:
        if (guess := outcome.predicted) and guess.exit_s and guess.exit_high_s:
            until_us = max(until_us, int(1.04e6 * min(guess.exit_high_s, MOST_STRETCH * guess.exit_s)))
    return until_us
