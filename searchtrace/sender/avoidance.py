"""What the recorded sender did after slow start: its cut at a loss, and whether its window then grew as Reno's does.

The window at some moment is measured as the data that passed within one segment's RTT. That needs no model of the
sender, and holds under SACK recovery too. Both traits stay unknown unless the flow clearly differs from Linux's CUBIC.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from searchtrace.model.arrays import Array, median
from searchtrace.model.trace import Avoidance, Trace
from searchtrace.network.cubic import FLOOR_COST, C

RENO_BETA = 0.5
# A window that was not in full use hides a part of the cut, so only a deeper cut than CUBIC's 0.7 can be told.
DEEPER_CUT = 0.6  # Halfway to Reno's
LEAST_CUT_SEGMENTS = 16  # Below this, a segment or two of error would turn one cut into the other.
NEWS_ACKS = 3  # A sender waits for so many ACKs past a hole before it takes that for a loss.
LEAST_ROUNDS = 5  # Of avoidance, to show a slope
# Segments in a round. Reno adds one, or less if it counts ACKs: a third where each acknowledges three segments.
RENO_SLOPES = (0.3, 1.25)
STRAY_SEGMENTS = 2  # A window is measured to within one delayed ACK,
STRAY_SHARE = 0.02  # and a large one to within a burst.
SLOW_START_GROWTH = 1.15  # A round that grows by more is still in slow start, even with six segments to an ACK.
LEAST_CLIMB = 0.21  # After a cut CUBIC aims at least this much higher: from 0.7 to 0.85, with fast convergence.


class Calm(NamedTuple):
    """A calm is the rounds of congestion avoidance between two losses."""

    time_s: Array
    windows: Array  # In segments
    cut_from: float | None  # The window at the loss before them, if that loss brought exactly one cut


def avoidance_of(trace: Trace) -> Avoidance:
    """Find how the sender grew and cut its window. A log has too few rows for that, and BBR has no such phase."""
    if trace.origin.kind not in ("capture", "simulation") or trace.sender_is_bbr or trace.first_ecn_us is not None:
        return Avoidance()
    calms = list(_calms(trace))
    cuts = [each.windows[0] / each.cut_from for each in calms if (each.cut_from or 0) >= LEAST_CUT_SEGMENTS]
    beta = median(np.array(cuts)) if cuts else None
    votes = sum(_vote_for_reno(each) for each in calms)
    halves = beta is not None and beta < DEEPER_CUT
    if votes > 0 or (halves and votes == 0):
        return Avoidance(True, RENO_BETA)
    # Anything deeper than a half is two cuts in a row.
    return Avoidance(False, RENO_BETA) if beta and abs(beta - RENO_BETA) < DEEPER_CUT - RENO_BETA else Avoidance()


def _vote_for_reno(calm: Calm) -> int:
    """Return 1 if the window grew as only Reno's does, -1 if it grew faster than Reno's can, and otherwise 0."""
    rounds, windows = np.arange(len(calm.windows)), calm.windows
    if len(rounds) < LEAST_ROUNDS:
        return 0
    half = len(rounds) // 2
    slope = median(windows[half:] - windows[:-half]) / half
    first = median(windows - slope * rounds)
    stray = STRAY_SEGMENTS + STRAY_SHARE * first
    if (slope - RENO_SLOPES[1]) * rounds[-1] > stray:
        return -1
    is_straight = median(np.abs(windows - first - slope * rounds)) <= stray / 2
    if not (is_straight and RENO_SLOPES[0] <= slope <= RENO_SLOPES[1] and slope * rounds[-1] > stray):
        return 0
    plateau_s, span_s = np.cbrt(LEAST_CLIMB * first / C), calm.time_s[-1] - calm.time_s[0]
    cubic_growth = min(C * ((span_s - plateau_s) ** 3 + plateau_s**3), first * rounds[-1] / FLOOR_COST)
    return int(cubic_growth > RENO_SLOPES[1] * slope * rounds[-1] + STRAY_SEGMENTS)


def _calms(trace: Trace) -> Iterator[Calm]:
    """Yield the calms within the largest response, since a pause empties the flight whatever the window is."""
    transfer = trace.transfer
    if not len(transfer.deliveries) or not len(transfer.pieces):
        return
    response, rows = transfer.pieces[transfer.pieces["size_bytes"].argmax()], transfer.deliveries
    acked_us, delivered_bytes = rows["time_us"], rows["delivered_bytes"]
    sent_us = np.maximum.accumulate(acked_us - rows["rtt_us"])
    before = np.maximum(acked_us.searchsorted(sent_us, "right") - 1, 0)
    windows = (delivered_bytes - delivered_bytes[before]) / trace.mss_bytes
    next_round = sent_us.searchsorted(acked_us)  # The first segment that was sent after each one's ACK
    last = int(acked_us.searchsorted(response["end_us"], "right"))
    drops_us = transfer.drops["sent_us"]
    drop_rows = sent_us.searchsorted(drops_us)

    rounds: list[tuple[int, int]] = []  # The rows of each round since the last loss
    first_drop, seen_drops = None, int(drops_us.searchsorted(response["start_us"]))
    row = int(sent_us.searchsorted(response["start_us"]))
    while row < last:
        stop = max(row + 1, int(next_round[row]))
        if (drops := int(drop_rows.searchsorted(stop))) > seen_drops or stop >= last:
            if calm := _calm(trace, rounds, windows, sent_us, first_drop, seen_drops):
                yield calm
            # Losses with no two calm rounds between them belong together.
            first_drop = seen_drops if first_drop is None or len(rounds) > 2 else first_drop
            rounds, seen_drops = [], drops
        else:
            rounds.append((row, stop))
        row = stop
    if calm := _calm(trace, rounds, windows, sent_us, first_drop, seen_drops):
        yield calm


def _calm(
    trace: Trace, rounds: list[tuple[int, int]], windows: Array, sent_us: Array, first_drop: int | None, drops: int
) -> Calm | None:
    """Make a calm of rounds without a loss, less those of recovery and slow start, and the last, which may run dry."""
    rounds = rounds[2:-1]
    sizes = np.array([windows[start:stop].max() for start, stop in rounds])
    (fast,) = np.nonzero(sizes[1:] > SLOW_START_GROWTH * sizes[:-1] + STRAY_SEGMENTS)
    first = int(fast[-1]) + 2 if len(fast) else 0
    if len(sizes) - first < 2:
        return None
    time_s = sent_us[[start for start, _ in rounds[first:]]] / 1e6
    cut_from = None if first_drop is None else _window_at_cut(trace, sent_us, first_drop, drops)
    return Calm(time_s, sizes[first:], cut_from)


def _window_at_cut(trace: Trace, sent_us: Array, first_drop: int, drops: int) -> float | None:
    """Return what was sent between the first lost segment and the news of it, unless a second cut may have come."""
    transfer = trace.transfer
    first_us, last_us = transfer.drops["sent_us"][[first_drop, drops - 1]]
    news_us = transfer.deliveries["time_us"].take(sent_us.searchsorted(first_us) + NEWS_ACKS, mode="clip")
    if last_us > news_us or not len(transfer.sends):
        return None
    at = np.maximum(transfer.sends["sent_us"].searchsorted([first_us, news_us], "right") - 1, 0)
    return float(np.ptp(transfer.sends["sent_bytes"][at])) / trace.mss_bytes
