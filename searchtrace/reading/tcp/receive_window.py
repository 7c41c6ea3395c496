"""The window that the receiver offered, and the one that it would offer to a sender that asked for more."""

from math import ceil, log2
from typing import Final

from librt.vecs import append, vec
from mypy_extensions import i64

from searchtrace.model.arrays import Array
from searchtrace.model.deliveries import HOLD_ROW
from searchtrace.model.vectors import Ints, count_until, filled, int_array, most
from searchtrace.reading.capture.headers import SYN
from searchtrace.reading.tcp.handshake import Handshake
from searchtrace.reading.tcp.sequence import Acks, SendsAndAcks

UNSCALED_BYTES: Final = 65535  # The most without scaling
# By its window scale, Linux's default buffer: 6 MiB, and 32 MiB since 6.16. Since 6.6, about 219/256 of it is offered.
LINUX_WINDOW_BYTES: Final = {7: (6 << 20) * 219 // 256, 10: (32 << 20) * 219 // 256}
AT_CEILING: Final = 0.9  # Of the largest window that was offered
HELD_SHARE: Final = 0.05  # Of the ACKs. A flight that was at that window so often would have made a growing one grow.
UNUSED_SEGMENTS: Final = 3  # Of a window that holds it back, a sender may leave so much while it gathers a burst.


def offered_bytes(traffic: SendsAndAcks, shake: Handshake) -> Ints:
    """The receive window before each ACK."""
    acks = traffic.acks
    scale: i64 = _least_scale(acks) if shake.window_scale is None else shake.window_scale
    offered = filled(len(acks.window), UNSCALED_BYTES)
    for ack in range(len(offered) - 1):
        offered[ack + 1] = acks.window[ack] if acks.flags[ack] & SYN else acks.window[ack] << scale
    return offered


def offered_at(traffic: SendsAndAcks, shake: Handshake, time_us: i64) -> int:
    offered = offered_bytes(traffic, shake)
    return offered[min(count_until(traffic.acks.time_us, time_us), len(offered) - 1)]


def _least_scale(acks: Acks) -> int:
    """Under which the sender never overran the window."""
    need = 1.0
    for ack in range(len(acks.window) - 1):
        if acks.window[ack] and not acks.flags[ack] & SYN:
            need = max(need, float(acks.sent[ack + 1] - acks.acked[ack]) / float(acks.window[ack]))
    return ceil(log2(max(1.0, 0.95 * need)))


def window_ceiling_bytes(traffic: SendsAndAcks, shake: Handshake) -> int:
    """A window grows with the flight, so the largest one seen is the ceiling only if the flight pressed on it."""
    acks, offered, scale = traffic.acks, offered_bytes(traffic, shake), shake.window_scale
    most_bytes, pressed, half_used = most(offered), 0, False
    near_bytes = AT_CEILING * float(most_bytes)
    for ack in range(len(offered)):
        outstanding = acks.sent[ack] - acks.acked_before[ack]
        pressed += float(outstanding + 2 * shake.mss_bytes) >= near_bytes
        half_used |= 2 * outstanding > most_bytes
    never_grew = float(offered[min(2, len(offered) - 1)]) >= near_bytes and half_used
    if pressed / float(len(offered)) >= HELD_SHARE or never_grew or scale is None:
        return most_bytes
    return max(int(most_bytes), LINUX_WINDOW_BYTES.get(scale, UNSCALED_BYTES << scale))


def window_holds(traffic: SendsAndAcks, shake: Handshake, ceiling_bytes: i64) -> Array:
    """Each window below the ceiling that the flight pressed on, and for how long."""
    acks, offered, cells = traffic.acks, offered_bytes(traffic, shake), vec[i64]()
    window: i64 = 0
    since_bytes: i64 = -1  # When the flight first pressed on this window
    until_bytes: i64 = 0
    for ack in range(1, len(offered)):
        if AT_CEILING * float(offered[ack]) > float(window):
            if since_bytes >= 0:
                cells = append(append(append(cells, since_bytes), until_bytes), window)
            window, since_bytes = offered[ack], -1
        acked = acks.acked_before[ack]
        is_pressed = float(acks.sent[ack] - acked + UNUSED_SEGMENTS * shake.mss_bytes) >= AT_CEILING * float(window)
        if is_pressed and float(window) < AT_CEILING * float(ceiling_bytes):
            since_bytes, until_bytes = acked if since_bytes < 0 else since_bytes, acked
    if since_bytes >= 0:
        cells = append(append(append(cells, since_bytes), until_bytes), window)
    return int_array(cells, HOLD_ROW)
