"""What a log's own numbers show to be wrong with it: a clock in other units, and missing rows."""

from typing import NamedTuple

import numpy as np

from searchtrace.model.arrays import Array, first_true
from searchtrace.model.errors import InputError
from searchtrace.model.notices import Notice
from searchtrace.model.observations import INITIAL_WINDOW, AckColumns, Gap

# A guessed first flight can put a round trip out by two or three times. Other units are out by eight or more.
CLOCK_TOLERANCE = 5
LEAST_TIMED_ROWS = 4  # So that one odd row cannot decide
# A loss probe and limited transmit may send this many segments beyond the window.
SPARE_SEGMENTS = 3


def check_clock(now: Array, rtt_us: Array, acked_bytes: Array, sent_bytes: Array) -> None:
    """The data that an ACK times was sent between two earlier rows, so those bound its RTT on the log's clock.

    Nothing says which of the two columns is in the wrong unit, so neither is converted.
    """
    after = sent_bytes.searchsorted(acked_bytes)
    rows = np.flatnonzero((after > 0) & (after <= np.arange(len(after))) & (np.diff(acked_bytes, prepend=0) > 0))
    if len(rows) < LEAST_TIMED_ROWS:
        return
    least, most = (np.sort((now[rows] - now[at]) / rtt_us[rows]) for at in (after[rows], after[rows] - 1))
    quarter = len(rows) // 4  # Three rows in four must agree.
    if least[quarter] > CLOCK_TOLERANCE:
        seen = f"{least[len(rows) // 2]:,.0f} times as long by now_us as by rtt_us"
        guess = "now_us in nanoseconds or rtt_us in milliseconds"
    elif most[-1 - quarter] < 1 / CLOCK_TOLERANCE:
        ratio = most[len(rows) // 2]
        seen = f"{1 / ratio:,.0f} times as long by rtt_us as by now_us" if ratio > 0 else "no time by now_us"
        guess = "now_us in milliseconds or rtt_us in nanoseconds"
    else:
        return
    raise InputError(f"a round trip takes {seen}. One is in another unit, such as {guess}. Give both in microseconds.")


class Holes(NamedTuple):
    gaps: tuple[Gap, ...] = ()
    usable_rows: int | None = None  # Those before the first hole that ends the replay
    cut: Notice | None = None


def find_holes(acks: AckColumns, windows: Array | None, mss_bytes: int) -> Holes:
    """A row after a hole shows more sent, or a larger window, than the ACKs before it can have allowed.

    One ACK for many segments is no such sign: real receivers send them.
    """
    segments, delivered = acks.segments, np.cumsum(acks.segments)
    if windows is None:
        allowed = max(INITIAL_WINDOW, acks.sent_bytes[0] // mss_bytes) + delivered[:-1]
    else:
        allowed = windows[:-1] + segments[:-1]
    excess = acks.sent_bytes[1:] // mss_bytes - delivered[:-1] - allowed
    if windows is not None:
        growth = np.diff(windows)
        # Only a window that is logged before its ACK's growth, as the authors' is, gives missing ACKs away.
        if np.count_nonzero(growth == segments[:-1]) > np.count_nonzero(growth == segments[1:]):
            excess = np.maximum(excess, growth - segments[:-1])
    # Each segment whose ACK is missing released two at most, and the row after the hole counts it.
    before = np.flatnonzero((excess > SPARE_SEGMENTS) & (excess <= 2 * segments[1:]))
    from_us, until_us = acks.time_us[before], acks.time_us[before + 1]
    sizes = np.maximum(acks.acked_bytes[before + 1] - acks.acked_bytes[before], mss_bytes)
    gaps = list(map(Gap, until_us.tolist(), sizes.tolist()))
    # The authors' modules fall silent for a second when they exit. If the sender stopped doubling across a hole,
    # the rows after it are the evidence of its own exit, which then ends the replay.
    size = (acks.sent_bytes - acks.acked_bytes) // mss_bytes if windows is None else windows
    grew = 2 * (size[before + 1] - size[before]) >= segments[before + 1]
    # A sender in slow start gets ACKs in every RTT. Rules would take a longer hole for a stall.
    if (stall := first_true(grew & (until_us - from_us > acks.rtt_us.min()))) is None:
        return Holes(tuple(gaps))
    gaps[stall] = gaps[stall]._replace(time_us=int(from_us[stall]))  # So that it counts, though the replay ends there
    rows = int(before[stall]) + 1
    span = f"from {from_us[stall] / 1e6:.3g} to {until_us[stall] / 1e6:.3g} s"
    cut = Notice("capture-gaps", f"The replay ends at row {rows:,}: rows are missing {span}.")
    return Holes(tuple(gaps), rows, cut)


def unlogged_bytes(acks: AckColumns, usable_rows: int | None, mss_bytes: int) -> int:
    """Data that was both sent and acknowledged between two rows, and all that follows the usable ones."""
    acked, sent = acks.acked_bytes[:usable_rows], acks.sent_bytes[:usable_rows]
    # A row is written before the sends that its ACK releases, and the next ACK may cover those.
    released = (2 * acks.segments[: len(acked) - 1] + SPARE_SEGMENTS) * mss_bytes
    return int(np.maximum(acked[1:] - sent[:-1] - released, 0).sum() + acks.acked_bytes[-1] - acked[-1])
