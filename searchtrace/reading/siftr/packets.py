"""What a connection sent and what was acknowledged. siftr logs no sequence numbers, so both follow from the flight."""

from typing import NamedTuple

import numpy as np

from searchtrace.model.arrays import Array, first_true
from searchtrace.model.notices import Notice
from searchtrace.reading.siftr.lines import CONGESTION_RECOVERY, FAST_RECOVERY


class Packets(NamedTuple):
    """The lines that can be followed. Each column says how things stood once that line's packet had been handled."""

    lines: Array  # Of LINE_ROW
    acked_bytes: Array
    sent_bytes: Array
    cut: Notice | None  # Why the connection's later lines cannot be followed

    @property
    def size_bytes(self) -> int:
        return int(self.sent_bytes.max(initial=0))


def follow(lines: Array) -> Packets:
    """Explain each change of the flight between two lines by an ACK, a send, or both.

    An incoming packet's line shows the state before TCP handles it, so its effect shows on the next line. In FreeBSD
    14 that is true of an outgoing packet too. Older kernels count a send before they log it, so one step can hold
    both an ACK and a send. The send buffer tells them apart, since only an ACK takes data out of it.
    """
    if len(lines) < 2:
        return Packets(lines[:0], np.zeros(0, np.int64), np.zeros(0, np.int64), None)
    flight = np.minimum(lines["flight_bytes"], lines["buffered_bytes"])  # A FIN is in flight, but it is not data.
    rise, freed = np.diff(flight), -np.diff(lines["buffered_bytes"])
    from_incoming, to_incoming = lines["is_incoming"][:-1] != 0, lines["is_incoming"][1:] != 0
    acked = np.maximum(np.maximum(-rise, freed), 0)
    sent = rise + acked
    # A send between an outgoing and an incoming line can only be the outgoing one's, so it shows the kernel's habit.
    shown_late = np.count_nonzero((sent > 0) & ~from_incoming & to_incoming)
    shown_at_once = np.count_nonzero((sent > 0) & from_incoming & ~to_incoming)
    if shown_late >= shown_at_once:
        has_send_line, sent_by_line = ~from_incoming, np.append(sent, 0)
    else:
        has_send_line, sent_by_line = ~to_incoming, np.append(0, sent)
    # In a recovery the kernel sends in the midst of handling an ACK, whose effect then shows only after that send.
    recovering = _is_recovering(lines)[:-1]
    last_incoming = np.maximum.accumulate(np.where(from_incoming, np.arange(len(acked)), 0))
    unexplained = ((acked > 0) & ~from_incoming & ~recovering) | ((sent > 0) & ~has_send_line)
    acked_by_line = np.bincount(last_incoming, acked, len(acked)).astype(np.int64)
    count, cut = len(lines) - 1, None  # Nothing shows what the last packet did.
    if (gap := first_true(unexplained)) is not None:
        count, cut = gap, Notice("siftr-gaps", f"Packets are missing after line {lines['line'][gap]:,}.")
    if (jump := first_true(np.diff(lines["time_us"][: count + 1]) < 0)) is not None:
        count, cut = jump, Notice("clock-jump", f"It goes back after line {lines['line'][jump]:,}.")
    sent_bytes = flight[0] + _totals(sent_by_line, count)
    return Packets(lines[: count + 1], np.minimum(_totals(acked_by_line, count), sent_bytes), sent_bytes, cut)


def first_unsure(lines: Array) -> int:
    """Find the first ACK that a send overtook in a recovery, or return the number of lines if there is none.

    That ACK, the send and the application's next write may all fall in one step, and cancel out unseen.
    """
    is_unmoved = (np.diff(lines["flight_bytes"]) == 0) & (np.diff(lines["buffered_bytes"]) == 0)
    is_answered = (lines["is_incoming"][:-1] != 0) & (lines["is_incoming"][1:] == 0)
    at = first_true(is_unmoved & is_answered & _is_recovering(lines)[1:])
    return len(lines) if at is None else at


def _is_recovering(lines: Array) -> Array:
    return np.asarray(lines["flags"] & (FAST_RECOVERY | CONGESTION_RECOVERY) != 0)


def _totals(steps: Array, count: int) -> Array:
    """Add up the first `count` steps. The line after those changes nothing."""
    return np.cumsum(np.append(steps[:count], 0))
