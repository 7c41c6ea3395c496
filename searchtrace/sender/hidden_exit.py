"""Exits that the flight shows only later, because the response ended or the receive window held it back.

The rule's window is followed through avoidance and restarts, until the flight tells it from plain slow start's.
"""

import numpy as np

from searchtrace.model.arrays import Array
from searchtrace.model.trace import FlowFacts
from searchtrace.rules.base import RuleRun
from searchtrace.rules.hystart import HyStart
from searchtrace.rules.hystart_plus_plus import HyStartPlusPlus
from searchtrace.sender.fitting_rules import (
    CUBIC_FLOOR,
    JUDGED_ROUNDS,
    SLACK_SEGMENTS,
    SLACK_SHARE,
    Evidence,
    Fit,
    candidates,
    slack,
)
from searchtrace.sender.flight import rounds
from searchtrace.sender.growth_kind import earned
from searchtrace.sender.replay import AckStream, replay, replay_all
from searchtrace.sender.window import RENO, slow_start_window, window_after_exit
from searchtrace.sender.window_after_slow_start import most_possible

LINUX_RULE = HyStart()
FITTING_STEPS = 3  # A larger window is in use for less of the time, so one correction may fall short.


def hystart_exit(rows: Array, places: Array, flow: FlowFacts) -> int | None:
    """Return the ACK, among all, on which Linux's default rule would have left."""
    if rows["cwnd_segments"].max(initial=0) < HyStart.low_window:
        return None
    index = replay(LINUX_RULE, AckStream(rows, flow.mss_bytes, False, flow.clock_origin_us)).exit_index
    return None if index is None else int(places[index])


def outgrows_hystart(evidence: Evidence, rows: Array, places: Array, flow: FlowFacts) -> bool:
    """Say whether HyStart would have left, and the flight grew past what it could then have sent."""
    shown = evidence.shown[: len(evidence.plain)]
    # No later exit could show, and half of a short flow's ACKs come later.
    (in_time,) = (evidence.plain + SLACK_SEGMENTS < shown.max()).nonzero()
    at = hystart_exit(rows[: places.searchsorted(in_time.max(initial=-1), "right")], places, flow)
    if at is None:
        return False
    most = evidence.plain[at] + earned(evidence.flight, at, len(evidence.plain)).cumsum() / CUBIC_FLOOR
    return bool((shown[at:] > most + slack(most)).any())


def rules_shown_later(
    evidence: Evidence, rows: Array, places: Array, flow: FlowFacts, initial: int, pauses: bool
) -> list[Fit]:
    """Find the rules whose exit the later flights bear out. Only rules that exit in one step are tried.

    Unless the flow `pauses`, only HyStart is, because one rule of many would meet a plateau by chance.
    """
    rules = [
        rule for rule in candidates() if isinstance(rule, HyStart) or (pauses and type(rule) is not HyStartPlusPlus)
    ]
    runs = replay_all(rules, AckStream(rows, flow.mss_bytes, False, flow.clock_origin_us))
    shown = evidence.flight._replace(in_flight=evidence.shown[: len(evidence.plain)])
    most = most_possible(shown, evidence.at_receive_window, 0)
    # A rule that acts after plain slow start has clearly ended is not the cause.
    ended = (evidence.plain > most)[evidence.last_filled :]
    too_late = evidence.last_filled + (int(ended.argmax()) if ended.any() else len(ended))
    fits, tried = [], dict[tuple[int, int], bool]()
    for rule, run in zip(rules, runs, strict=True):
        if not isinstance(run, RuleRun):
            raise run
        if run.exit is None or run.exit_index is None or places[run.exit_index] > too_late:
            continue
        at = int(places[run.exit_index])
        window = int(evidence.plain[at]) if run.exit.cwnd_segments is None else run.exit.cwnd_segments
        if (at, window) not in tried:
            followed = (window_after_exit(evidence.flight, at, window, initial, cost) for cost in (CUBIC_FLOOR, RENO))
            tried[at, window] = any(_follows(evidence, at, windows, most) for windows in followed)
        if tried[at, window]:
            fits.append(Fit(rule.name, False, at, at, window))
    return fits


def _follows(evidence: Evidence, at: int, windows: Array, most: Array) -> bool:
    """Say whether the flight fits these windows until it has met them in two rounds where slow start's are larger."""
    edges = np.array(rounds(evidence.flight, at, evidence.stop)) - at
    if len(edges) < 2:
        return False
    starts, span, windows = edges[:-1], slice(at, evidence.stop), windows[: edges[-1]]
    shown, largest = evidence.shown[span], np.maximum.reduceat(windows, starts)
    over, over_plain = (np.maximum.reduceat(shown - each, starts) for each in (windows, evidence.plain[span]))
    near = np.maximum(1, SLACK_SHARE * largest)
    held = np.logical_and.reduceat(evidence.at_receive_window[span], starts)
    (met,) = ((over >= -near) & (over_plain < np.minimum(over, 0) - near) & ~held).nonzero()
    if len(met) < JUDGED_ROUNDS:
        return False
    until = edges[met[JUDGED_ROUNDS - 1] + 1]
    # Flights that each held all the data there was can meet any window by chance.
    if np.logical_or.reduceat(evidence.ran_dry[span], starts)[met].all():
        return False
    # Without the second test, a flight that grows through the rule's window would meet it on the way.
    return bool(((shown <= windows + slack(windows)) & (windows <= most[span]))[:until].all())


def implied_initial_window(evidence: Evidence, at: int, first: int, initial: int) -> int | None:
    """Infer the initial window from the flight after this exit, if the receive window cut all earlier ones short."""
    flight, held = evidence.flight, evidence.at_receive_window
    if not first <= at < evidence.stop or not held[rounds(flight, first, at + 1)[:-1]].all():
        return None
    span = slice(at, rounds(flight, at, evidence.stop, JUDGED_ROUNDS + 1)[-1])
    gains = earned(flight, span.start, span.stop) * ~held[span]
    window, least = int((evidence.shown[span] - (gains.cumsum() - gains) // CUBIC_FLOOR).max()), initial
    for _ in range(FITTING_STEPS):
        initial = max(least, initial + window - int(slow_start_window(flight, initial)[0][at]))
    return initial if initial > least else None
