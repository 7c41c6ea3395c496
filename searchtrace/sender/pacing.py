"""The spacing of a sender's first bursts, against what BBR's startup would leave."""

from typing import Final

from mypy_extensions import i64

from searchtrace.model.arrays import Array
from searchtrace.model.observations import Packets
from searchtrace.model.vectors import ints

STARTUP_PACING: Final = 739 / 256 * 0.99  # Version 1's gain, less its margin
LEAST_BURSTS: Final = 4  # In a round, for its median to mean anything
SAME_BURST: Final = 0.25  # A packet that follows within this share of its predecessor's pacing time left with it.


def pace_ratios(packets: Packets, rates: dict[str, Array], first_rate: float, mss_bytes: int) -> list[float]:
    """For each round, the median time from a burst to the next, over the time that BBR would leave.

    `first_rate` is the initial window for each RTT, in segments a microsecond.
    """
    time_us, size_bytes, acks_before = ints(packets.time_us), ints(packets.size_bytes), ints(packets.acks_before)
    count = acks_before[-1]
    if not count:
        return []
    segments, interval_us = ints(rates["sample_segments"][:count]), ints(rates["sample_interval_us"][:count])
    rounds, by_round = ints(rates["round"][:count]), dict[int, list[float]]()
    best, due_us, burst_due_us = first_rate, 0.0, 0.0
    heard: i64 = 0
    burst: i64 = 0
    for i in range(len(time_us)):
        if i and float(time_us[i] - time_us[i - 1]) > SAME_BURST * due_us:
            in_round = rounds[acks_before[burst] - 1] if acks_before[burst] else 0
            by_round.setdefault(in_round, []).append(float(time_us[i] - time_us[burst]) / burst_due_us)
            burst, burst_due_us = i, 0.0
        while heard < acks_before[i]:
            best, heard = max(best, float(segments[heard]) / float(max(interval_us[heard], 1))), heard + 1
        due_us = float(size_bytes[i]) / (STARTUP_PACING * mss_bytes * best)
        burst_due_us += due_us
    return [sorted(ratios)[len(ratios) // 2] for ratios in by_round.values() if len(ratios) >= LEAST_BURSTS]
