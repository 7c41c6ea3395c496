"""What the opening of a connection says: sequence origin, options, ECN mode and timing."""

from math import gcd
from typing import Final, Literal

import numpy as np
from librt.vecs import append, vec
from mypy_extensions import i64

from searchtrace.model.arrays import Array, commonest
from searchtrace.model.vectors import int_array, ints, take
from searchtrace.reading.capture.clocks import first_arrivals_ns
from searchtrace.reading.capture.headers import ACK, AE, CWR, ECE, PSH, RST, SYN
from searchtrace.reading.capture.wire import Wire

LEAST_MSS_BYTES: Final = 48  # Linux refuses less
FIRST_SEGMENTS: Final = 100  # Before which SACK options are rare, in case a snap length hides them
ECHO_PACKETS: Final = 2000  # Enough for one that the sender answered at once


class Handshake:
    def __init__(self, origin: i64 = 0, seen: bool = False) -> None:
        self.origin, self.seen = origin, seen  # The sequence number of the first data byte
        self.rtt_us: int | None = None  # The sender's own sample, unless it resent its SYN
        self.downstream_us: int | None = None  # Capture point to receiver and back
        self.upstream_us: int | None = None  # Capture point to sender and back
        self.window_scale: int | None = None  # The receiver's; None if the capture does not show it
        self.ecn: Literal["none", "classic", "accurate"] = "none"
        self.syn_data_refused = False
        self.mss_bytes: i64 = 1460


def read_handshake(wire: Wire) -> Handshake:
    syns = [int(i) for i in range(wire.count) if wire.flags[i] & SYN]
    ours, theirs = [i for i in syns if wire.ours[i]], [i for i in syns if not wire.ours[i]]
    answer, reply = _first(wire, 0, ACK | RST, ACK), _first(wire, 1, ACK | RST, ACK)
    if ours:
        shake = Handshake((wire.seq[ours[0]] + 1) & 0xFFFF_FFFF, True)
    elif theirs and answer is not None:
        shake = Handshake(wire.ack[answer], True)
    else:
        shake = Handshake(wire.seq[_first(wire, 1, 0, 0) or 0], False)

    if answer is not None and (earlier := [i for i in ours if i < answer]):
        shake.downstream_us = int(wire.time_ns[answer] - wire.time_ns[earlier[-1]]) // 1000
        shake.rtt_us = max(1, shake.downstream_us) if len(earlier) == 1 else None
        shake.syn_data_refused = wire.ack[answer] == shake.origin
    if reply is not None and (earlier := [i for i in theirs if i < reply]):
        shake.upstream_us = int(wire.time_ns[reply] - wire.time_ns[earlier[-1]]) // 1000
    else:
        shake.upstream_us = _echo_delay_us(wire)

    packets, offers = wire.packets, ours[-1:] + theirs[-1:]
    scales = [int(packets["window_scale"][syn]) for syn in offers]
    if any(scales[i] < 0 and not packets["options_cut"][offers[i]] for i in range(len(offers))):
        shake.window_scale = 0
    elif theirs and scales[-1] >= 0:
        shake.window_scale = scales[-1]
    for syn in offers:
        if wire.flags[syn] & ACK and wire.flags[syn] & (AE | CWR | ECE):
            shake.ecn = "classic" if wire.flags[syn] & (AE | CWR | ECE) == ECE else "accurate"
    offered = [int(packets["mss"][syn]) for syn in offers]
    shake.mss_bytes = _mss(wire, min([mss for mss in offered if mss], default=0)) or shake.mss_bytes
    return shake


def _first(wire: Wire, ours: i64, mask: i64, flags: i64) -> int | None:
    for i in range(wire.count):
        if wire.ours[i] == ours and wire.flags[i] & mask == flags:
            return int(i)
    return None


def sack_option_bytes(blocks: i64, option_bytes: i64) -> i64:
    return min(4 + 8 * blocks, option_bytes) if blocks else 0


def _echo_delay_us(wire: Wire) -> int | None:
    """The least time in which the sender echoed a timestamp, for when the handshake does not show it."""
    arrivals_ns = first_arrivals_ns(wire, ECHO_PACKETS, SYN | RST | ACK, ACK)
    delays_ns = [
        int(wire.time_ns[i]) - arrivals_ns[wire.tsecr[i]]
        for i in range(min(wire.count, ECHO_PACKETS))
        if wire.ours[i]
        and wire.stamped[i]
        and wire.flags[i] & (SYN | RST | ACK) == ACK
        and wire.tsecr[i] in arrivals_ns
    ]
    return max(0, min(delays_ns)) // 1000 if delays_ns else None


def _mss(wire: Wire, offered: int) -> int | None:
    """The payload of a full segment. The path's MTU can hold it below what the SYNs offered, which is 0 if unknown."""
    data = vec[i64]()
    for i in range(wire.count):
        if wire.ours[i] and wire.payload[i] > 0 and not wire.flags[i] & SYN:
            data = append(data, i)
    if not len(data):
        return None
    first, payloads = data[:FIRST_SEGMENTS], take(wire.payload, data)
    options = ints(wire.packets["option_bytes"][: first[-1] + 1])
    blocks = ints(wire.packets["sack_blocks"][: first[-1] + 1])
    # SACK blocks for the other direction's data come and go, and do not change the kernel's MSS.
    option_bytes = commonest(
        int_array(vec[i64]([options[i] - sack_option_bytes(blocks[i], options[i]) for i in first]))
    )
    agreed = max(LEAST_MSS_BYTES, offered - option_bytes) if offered else None
    if agreed and any(payload % agreed == 0 for payload in payloads):
        return agreed
    if agreed and offered > agreed and offered in payloads:  # Old BSDs leave no room for options.
        return offered
    pushed = int_array(take(wire.flags, data)) & PSH != 0
    return usual_segment_bytes(int_array(payloads), pushed, agreed) or agreed or 1460 - option_bytes


def usual_segment_bytes(payloads: Array, pushed: Array, agreed: int | None) -> int | None:
    """Return the size that these packets are cut to, if they show one. It serves where the SYNs give no MSS."""
    sizes, counts = np.unique(payloads, return_counts=True)
    usual = [int(sizes[i]) for i in (-counts * sizes).argsort()[:3] if counts[i] > 1 and sizes[i] >= 500]
    if len(usual) > 1 and gcd(*usual[:2]) >= 500:  # Offload bursts are multiples of it.
        usual = [gcd(*usual[:2])]
    elif agreed:  # A size that is longer, or always pushed, is that of the application's writes.
        usual = [size for size in usual if size < agreed and not pushed[payloads == size].all()]
    for size in usual:
        whole = [size // n for n in range(1, size // 500 + 1) if size % n == 0 and size // n <= (agreed or 9000)]
        # With no offer to go by, what nearly fills a usual MTU is likelier than a burst's own size.
        likely = [mss for mss in whole if not agreed and (1200 <= mss <= 1460 or 8900 <= mss <= 8961)]
        if whole:
            return (likely or whole)[0]
    return None
