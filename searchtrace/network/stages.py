"""The parts of a bottleneck, and the luck that they draw on. None knows of the others, or of flows."""

import math
from typing import Final

from librt.vecs import append, vec
from mypy_extensions import i64

from searchtrace.network.interface import NEVER

MODULUS: Final = 2_147_483_647
MULTIPLIER: Final = 48_271

SPARE_ROWS: Final = 1024  # Of packets that have left a queue. They are forgotten many at a time.
ROUNDING_BITS: Final = 0.5  # A packet that just fits before an outage must not wait it out for a rounding error.
CODEL_TARGET_US: Final = 5000.0
CODEL_INTERVAL_US: Final = 100_000.0


class Chance:
    """Park and Miller's generator gives the same random numbers, compiled or not."""

    def __init__(self, seed: i64) -> None:
        self._state: i64 = seed % (MODULUS - 1) + 1

    def draw(self) -> float:
        self._state = self._state * MULTIPLIER % MODULUS
        return float(self._state) / float(MODULUS)


class Policer:
    """A token bucket that drops what it cannot pay for. It starts full."""

    def __init__(self, mbps: float, bucket_bytes: float) -> None:
        self._mbps, self._bucket_bytes, self._tokens_bytes = mbps, bucket_bytes, bucket_bytes
        self._filled_us: i64 = -NEVER

    def admits(self, size_bytes: i64, now_us: i64) -> bool:
        earned_bytes = float(now_us - self._filled_us) * self._mbps / 8.0
        self._tokens_bytes, self._filled_us = min(self._bucket_bytes, self._tokens_bytes + earned_bytes), now_us
        if self._tokens_bytes < float(size_bytes):
            return False
        self._tokens_bytes -= float(size_bytes)
        return True


class Queue:
    """First in, first out, with a tail that drops."""

    def __init__(self, limit_bytes: i64, overflow_share: float, hard_limit_bytes: i64) -> None:
        self._limit_bytes: i64 = limit_bytes
        self._hard_limit_bytes: i64 = hard_limit_bytes
        self._overflow_share = overflow_share
        # For each packet, from the one at `_head` on: when it leaves, and its size
        self._left_us, self._sizes_bytes = vec[i64](), vec[i64]()
        self._head: i64 = 0
        self.waiting_bytes: i64 = 0

    def admits(self, now_us: i64, chance: Chance) -> bool:
        while self._head < len(self._left_us) and self._left_us[self._head] <= now_us:
            self.waiting_bytes -= self._sizes_bytes[self._head]
            self._head += 1
        if self.waiting_bytes < self._limit_bytes:
            return True
        return self.waiting_bytes < self._hard_limit_bytes and chance.draw() >= self._overflow_share

    def add(self, size_bytes: i64, left_us: i64) -> None:
        if 2 * self._head > len(self._left_us) + SPARE_ROWS:
            self._left_us, self._sizes_bytes = self._left_us[self._head :], self._sizes_bytes[self._head :]
            self._head = 0
        self._left_us, self._sizes_bytes = append(self._left_us, left_us), append(self._sizes_bytes, size_bytes)
        self.waiting_bytes += size_bytes


class Line:
    """Sends one packet after another, at a rate that may move, be 0 for a while, and repeat."""

    def __init__(self, times_us: list[float], rates_mbps: list[float], lap_rows: i64, lap_us: float) -> None:
        self._ends_us = times_us[1:]
        self._ends_us.append(times_us[-lap_rows] + lap_us if lap_rows else math.inf)
        self._rates_mbps, self._lap_us, self._later_us = rates_mbps, lap_us, 0.0
        self._lap_rows: i64 = lap_rows
        self._row: i64 = -1
        self._mbps, self._row_ends_us = 1.0, -float(NEVER)  # Of the row in which the last packet left
        self._free_us = -float(NEVER)  # When it left

    def leaves_us(self, size_bytes: i64, now_us: i64) -> float:
        """When its bits would have passed, through as many changes of rate as that takes."""
        bits = 8.0 * float(size_bytes)
        # The unloaded RTT includes a packet's own time on an idle link.
        from_us = max(self._free_us, float(now_us) - bits / self._mbps)
        while (self._row_ends_us - from_us) * self._mbps < bits - ROUNDING_BITS:
            if self._row_ends_us > from_us:
                bits, from_us = bits - (self._row_ends_us - from_us) * self._mbps, self._row_ends_us
            self._next_row()
        return max(float(now_us), from_us + bits / self._mbps)

    def take(self, size_bytes: i64, left_us: float) -> None:
        """The packet was not dropped after all, and leaves then."""
        self._free_us = left_us

    def _next_row(self) -> None:
        self._row += 1
        if self._row == len(self._rates_mbps):
            self._row -= self._lap_rows
            self._later_us += self._lap_us
        self._mbps, self._row_ends_us = self._rates_mbps[self._row], self._later_us + self._ends_us[self._row]


class DemandLine(Line):
    """A line that grants more as it is pushed, as a satellite or cellular scheduler does.

    Its first rates are steps of a climb, whose clock runs only while a queue has stood for `lag_us`, which is the time
    in which a scheduler learns of a demand. Any other time puts off the present step's end, and all that follows.
    """

    def __init__(
        self,
        times_us: list[float],
        rates_mbps: list[float],
        lap_rows: i64,
        lap_us: float,
        climb_rows: i64,
        lag_us: float,
    ) -> None:
        super().__init__(times_us, rates_mbps, lap_rows, lap_us)
        self._climb_rows: i64 = climb_rows
        self._lag_us = lag_us
        self._stopped_until_us = times_us[0]  # The climb's clock is known to stand still until then.
        self._next_row()

    def leaves_us(self, size_bytes: i64, now_us: i64) -> float:
        was_idle = float(now_us) - 8.0 * float(size_bytes) / self._mbps > self._free_us
        if was_idle and self._row < self._climb_rows:
            stopped_us = float(now_us) + self._lag_us - max(self._free_us, self._stopped_until_us)
            self._stopped_until_us = float(now_us) + self._lag_us
            self._later_us += stopped_us
            self._row_ends_us += stopped_us
        return super().leaves_us(size_bytes, now_us)


class Shaper(Line):
    """A token bucket that delays what it cannot pay for."""

    def __init__(self, mbps: float, burst_bytes: float) -> None:
        super().__init__([0.0], [mbps], 0, 0.0)
        self._us_a_byte, self._burst_us = 8.0 / mbps, 8.0 * burst_bytes / mbps
        self._empty_us = -float(NEVER)  # It holds the tokens earned since then, up to a burst.

    def leaves_us(self, size_bytes: i64, now_us: i64) -> float:
        return max(float(now_us), self._paid_us(size_bytes, float(now_us)))

    def take(self, size_bytes: i64, left_us: float) -> None:
        self._empty_us = self._paid_us(size_bytes, left_us)

    def _paid_us(self, size_bytes: i64, now_us: float) -> float:
        return max(self._empty_us, now_us - self._burst_us) + float(size_bytes) * self._us_a_byte


class CoDel:
    """RFC 8289, with its defaults."""

    def __init__(self) -> None:
        self._first_above_us = self._drop_next_us = 0.0
        self._count: i64 = 0
        self._last_count: i64 = 0
        self._dropping = False

    def drops(self, now_us: float, sojourn_us: float) -> bool:
        if sojourn_us < CODEL_TARGET_US:
            self._first_above_us, self._dropping = 0.0, False
            return False
        if self._first_above_us == 0.0:
            self._first_above_us = now_us + CODEL_INTERVAL_US
        if now_us < (self._drop_next_us if self._dropping else self._first_above_us):
            return False
        if self._dropping:
            self._count += 1
        else:
            recently = now_us - self._drop_next_us < 16.0 * CODEL_INTERVAL_US
            self._count = self._last_count = max(1, self._count - self._last_count) if recently else 1
            self._dropping, self._drop_next_us = True, now_us
        self._drop_next_us += CODEL_INTERVAL_US / math.sqrt(float(self._count))
        return True
