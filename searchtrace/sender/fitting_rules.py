"""Which built-in rules explain the recorded sender.

Each rule is replayed, and gives the window that a sender running it would have had. It fits if the flight reaches
that window and never exceeds it.

Versions that exit within an ACK or two cannot be told apart. Only default parameters are tried, and neither SEARCH
4.1's gradual drain nor HyStart++ with the limit L.
"""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from searchtrace.model.arrays import Array, first_true
from searchtrace.model.trace import SENDER_RULES, FlowFacts, GrowthKind
from searchtrace.rules.base import ExitRule, RuleRun
from searchtrace.rules.catalog import BUILT_IN
from searchtrace.rules.hystart import HyStart
from searchtrace.rules.hystart_plus_plus import HyStartPlusPlus
from searchtrace.sender.flight import Flight, rounds
from searchtrace.sender.growth import HELD_SHARE
from searchtrace.sender.growth_kind import earned
from searchtrace.sender.replay import AckStream, replay, replay_all
from searchtrace.sender.slow_start_signs import CUBIC_C

# How far the flight may be from a rule's window: one delayed ACK's worth, or what offload holds back of a large one.
# A wider band would let more rules fit by chance.
SLACK_SEGMENTS, SLACK_SHARE = 2, 0.01
CUBIC_FLOOR = 20  # Until its first loss, CUBIC adds a segment for at most this many delivered.
JUDGED_ROUNDS = 2  # After the exit. One shows the window, and the next tells CUBIC's growth from Reno's.


class Fit(NamedTuple):
    """A fit is a rule that explains the sender. Its indexes count all ACKs, with a sample or not."""

    rule: str
    paced: bool  # It fits only as a paced sender runs it.
    departs_at: int  # Where it ends plain slow start
    exits_at: int | None  # None if it was still in a conservative phase
    window_segments: int | None


class Evidence(NamedTuple):
    flight: Flight
    shown: Array  # The least that the real window can have been: the flight, or a log's own figure
    plain: Array  # The window of plain slow start
    at_receive_window: Array
    last_filled: int  # The last ACK that showed that window
    stop: int  # From here on the flight only drains.
    min_rtt_us: int
    ran_dry: Array
    kind: GrowthKind | None


def slack(windows: Array | int) -> Array:
    allowed: Array = np.maximum(SLACK_SEGMENTS, SLACK_SHARE * windows)
    return allowed


@cache
def candidates() -> list[ExitRule]:
    """Return the rules that are tried on a sender. They are made once, because a replay works on a copy."""
    return [BUILT_IN[name]() for name in SENDER_RULES]


def fitting_rules(evidence: Evidence, rows: Array, places: Array, flow: FlowFacts) -> list[Fit]:
    """Find the rules that fit. `rows` are the ACKs that rules see, and `places` are their indexes among all."""

    def stream(stop: int, paced: bool = False) -> AckStream:
        return AckStream(rows[: places.searchsorted(stop)], flow.mss_bytes, paced, flow.clock_origin_us)

    # A rule that has not acted a round after the window was last full cannot be the cause.
    until = rounds(evidence.flight, evidence.last_filled, evidence.stop, 1)[-1]
    # Nor can HyStart, which cuts nothing, once plain slow start has outgrown that window.
    later = evidence.plain[evidence.last_filled : until]
    within_reach = evidence.last_filled + (first_true(later - 2 * slack(later) > later[:1]) or len(later))
    fits, runs = [], replay_all(candidates(), stream(until))
    for rule, run in zip(candidates(), runs, strict=True):
        if not isinstance(run, RuleRun):
            raise run
        if isinstance(rule, HyStartPlusPlus):
            fit = None
            if run.action_index is not None:  # Its first conservative phase
                # Most senders outgrow that within two rounds, and are not worth a replay to the end.
                soon = rounds(evidence.flight, int(places[run.action_index]), evidence.stop, JUDGED_ROUNDS)[-1]
                at, windows = _conservative_windows(evidence, rule, replay(rule, stream(soon), True), places, soon)
                if (evidence.shown[at : at + len(windows) - 1] <= (windows + slack(windows))[:-1]).all():
                    fit = _conservative(evidence, rule, replay(rule, stream(len(evidence.plain)), True), places)
        else:
            fit = _abrupt(evidence, rule, run, places, paced=False)
            if not fit and run.exit and run.exit.trigger == "train":  # Pacing only lengthens HyStart's train.
                fit = _abrupt(evidence, rule, replay(rule, stream(within_reach, paced=True)), places, paced=True)
        if fit:
            fits.append(fit)
    return fits


def _abrupt(evidence: Evidence, rule: ExitRule, run: RuleRun, places: Array, paced: bool) -> Fit | None:
    """Try a rule under which plain slow start is followed by avoidance from the rule's window."""
    if run.exit is None or run.exit_index is None:
        return None
    at = int(places[run.exit_index])
    window = int(evidence.plain[at]) if run.exit.cwnd_segments is None else run.exit.cwnd_segments
    # Unless the rule cuts it, the sender must have filled the window that it is said to have left with.
    if evidence.plain[at] <= window and evidence.plain[evidence.last_filled] < window - 2 * slack(window):
        return None
    if not _explains(evidence, at, np.zeros(0), window):
        return None
    return Fit(rule.name, paced, at, at, window)


def _conservative(evidence: Evidence, rule: HyStartPlusPlus, run: RuleRun, places: Array) -> Fit | None:
    """Try HyStart++. If its final exit comes after the last byte was sent, the rounds until then are the evidence."""
    at, windows = _conservative_windows(evidence, rule, run, places, len(evidence.plain))
    if not _explains(evidence, at, windows[:-1][: max(0, evidence.stop - at)], int(windows[-1])):
        return None
    return Fit(rule.name, False, at, *((at + len(windows) - 1, int(windows[-1])) if run.exit else (None, None)))


def _conservative_windows(
    evidence: Evidence, rule: HyStartPlusPlus, run: RuleRun, places: Array, stop: int
) -> tuple[int, Array]:
    """Return the first conservative ACK, and the windows from it to the exit or `stop`. Linux has no limit L."""
    at, end = (stop if index is None else int(places[index]) for index in (run.action_index, run.exit_index))
    divisors = np.ones(end - at)
    for index, note in run.notes:
        divisors[max(0, places[index] - at) :] = rule.css_growth_divisor if note["conservative"] else 1
    return at, evidence.plain[min(at, stop - 1)] + np.append(0, np.cumsum(earned(evidence.flight, at, end) / divisors))


def _explains(evidence: Evidence, start: int, until_exit: Array, exit_window: int) -> bool:
    """Say whether the flight fits a window that is `until_exit` from `start`, and then grows as avoidance does."""
    flight, stop, exit_at = evidence.flight, evidence.stop, start + len(until_exit)
    after_exit = rounds(flight, exit_at, stop, JUDGED_ROUNDS)
    span = slice(start, min(stop, max(after_exit[-1], evidence.last_filled + 1)))
    shown, at_window = evidence.shown[span], evidence.at_receive_window[span]
    if exit_at > stop or not len(shown) or at_window.mean() > HELD_SHARE:
        return False
    # After a cut the flight takes a while to come down.
    draining = evidence.plain[start] - (np.cumsum(flight.delivered[span]) - flight.delivered[span])
    for least, most in _avoidance(evidence, slice(exit_at, span.stop), exit_window):
        least, most = np.append(until_exit, least), np.maximum(np.append(until_exit, most), draining)
        allowed = slack(most)
        if (shown > most + allowed).any():
            continue
        # Only ACKs at which plain slow start would have looked different are evidence.
        telling = (evidence.plain[span] > most + 2 * allowed) & (draining <= least) & ~at_window
        if (first := first_true(telling)) is None:
            continue
        last = rounds(flight, max(exit_at, start + first), span.stop, 1)[-1]
        edges = np.array(rounds(flight, start + first, last)[:-1]) - start
        reached = np.logical_or.reduceat((telling & (shown >= least - allowed))[: last - start], edges)
        if reached.mean() > 0.5:
            return True
    return False


def _avoidance(evidence: Evidence, span: slice, window: int) -> Iterator[tuple[Array, Array]]:
    """Yield the least and the most that the window can be at each ACK: under CUBIC, and then under Reno."""
    gains = earned(evidence.flight, span.start, span.stop)
    gains, time_us = gains.cumsum() - gains, evidence.flight.time_us[span]
    cubed = CUBIC_C * ((time_us - time_us[:1] + evidence.min_rtt_us) / 1e6) ** 3
    reno = gains / max(window, 1)
    yield window + gains // CUBIC_FLOOR, window + np.maximum(gains / CUBIC_FLOOR, np.minimum(cubed, gains / 2))
    yield window + np.floor(reno), window + reno


# A preset ssthresh stops the window as a rule does, so only the match of the two windows speaks for the rule. That
# counts where the windows that would match span at most this share of the rule's, which is from 50 segments.
MATCH_SHARE = 0.08


def is_hystart(name: str) -> bool:
    """Say whether this names one of Linux's versions of HyStart."""
    return name in BUILT_IN and isinstance(BUILT_IN[name](), HyStart)


def credible(evidence: Evidence, fits: list[Fit]) -> list[Fit]:
    """Keep those of the fitting rules that may be named.

    HyStart is Linux's default, so a fit is enough. Nearly no real sender runs any other, and with several tried on
    every flow, one often fits by chance. Such a research rule needs evidence that nothing commoner could give.
    """
    if of_linux := [fit for fit in fits if is_hystart(fit.rule)]:
        return of_linux
    if evidence.kind == "acks":  # No stack that has a research rule counts ACKs.
        return []
    return [fit for fit in fits if _is_no_preset(evidence, fit) and _window_held_it(evidence, fit)]


def _is_no_preset(evidence: Evidence, fit: Fit) -> bool:
    """Say whether the flight came down to the rule's window, or stopped at it too exactly for chance."""
    window = fit.window_segments or int(evidence.shown.max())
    allowed = 2 * slack(window)
    if evidence.shown[: fit.departs_at + 1].max() > window + allowed:
        return True
    is_cut_unseen = evidence.plain[fit.departs_at] > window + allowed
    return bool(allowed <= MATCH_SHARE * window and not is_cut_unseen)


def _window_held_it(evidence: Evidence, fit: Fit) -> bool:
    """Say whether data was waiting as the flight reached the rule's window, so that no application set that flight."""
    flight = evidence.flight
    edges = rounds(flight, fit.departs_at, evidence.stop)
    if len(edges) < 2:
        return False
    span, starts = slice(0, edges[-1]), edges[:-1]
    ran_out = evidence.ran_dry | (flight.acked_bytes >= flight.sent_bytes)
    waiting = ~np.logical_or.reduceat(ran_out[span], starts)
    least = min(fit.window_segments or evidence.plain[fit.departs_at], evidence.plain[fit.departs_at])
    reached = np.maximum.reduceat(evidence.shown[span], starts) >= least - 2 * slack(least)
    # One such round is enough for a bulk transfer, since a write may end in a short segment while more is waiting.
    return bool((waiting & reached)[: np.flatnonzero(reached)[:JUDGED_ROUNDS].max(initial=0) + 1].any())
