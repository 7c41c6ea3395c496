"""The bottleneck: random loss, a policer, a queue with or without CoDel, and a rate that may move."""

import math
from typing import Final

from searchtrace.network.packets import Chance, Packet, Segment
from searchtrace.network.setup import NEVER, Setup

CODEL_TARGET_US: Final = 5000.0
CODEL_INTERVAL_US: Final = 100_000.0


class Link:
    """A FIFO's future is fixed when a packet enters it, so each packet's fate is settled there and then."""

    def __init__(self, setup: Setup) -> None:
        self._setup, self._chance = setup, Chance(setup.seed)
        self._bits = 8.0 * setup.mss_bytes
        self._row, self._mbps, self._row_ends_us = -1, 1.0, -float(NEVER)
        self._free_us = -float(NEVER)  # When the last packet left
        self._first: Packet | None = None  # Of those waiting
        self._last: Packet | None = None
        self._waiting = 0
        self._tokens_bytes, self._filled_us = setup.bucket_bytes, 0
        self._codel = CoDel()

    def carry(self, segment: Segment, now_us: int) -> Packet | None:
        """None if it is dropped."""
        setup = self._setup
        if setup.random_loss > 0.0 and self._chance.draw() < setup.random_loss:
            return None
        if setup.token_mbps > 0.0 and not self._take_tokens(now_us):
            return None
        while (first := self._first) is not None and first.left_us <= now_us:
            self._first, first.queued_behind, self._waiting = first.queued_behind, None, self._waiting - 1
        if self._waiting >= setup.queue_segments and (
            self._waiting >= setup.hard_queue_segments or self._chance.draw() < setup.overflow_share
        ):
            return None
        # The unloaded RTT includes a packet's own time on an idle link.
        left_us = max(float(now_us), self._served_us(max(self._free_us, float(now_us) - self._bits / self._mbps)))
        if setup.codel and self._codel.drops(left_us, left_us - float(now_us)):
            return None
        self._free_us = left_us
        packet = Packet(segment, now_us, int(left_us))
        if self._first is None or self._last is None:
            self._first = packet
        else:
            self._last.queued_behind = packet
        self._last, self._waiting = packet, self._waiting + 1
        return packet

    def _take_tokens(self, now_us: int) -> bool:
        earned_bytes = float(now_us - self._filled_us) * self._setup.token_mbps / 8.0
        self._tokens_bytes, self._filled_us = min(self._setup.bucket_bytes, self._tokens_bytes + earned_bytes), now_us
        if 8.0 * self._tokens_bytes < self._bits:
            return False
        self._tokens_bytes -= self._bits / 8.0
        return True

    def _served_us(self, from_us: float) -> float:
        """When one packet's bits have passed, through as many changes of rate as that takes."""
        bits, setup = self._bits, self._setup
        while from_us + bits / self._mbps > self._row_ends_us:
            if self._row_ends_us > from_us:
                bits, from_us = bits - (self._row_ends_us - from_us) * self._mbps, self._row_ends_us
            self._row += 1
            self._mbps = setup.rates_mbps[self._row]
            is_last = self._row + 1 == len(setup.rates_mbps)
            self._row_ends_us = math.inf if is_last else setup.rate_times_us[self._row + 1]
        return from_us + bits / self._mbps


class CoDel:
    """RFC 8289, with its defaults."""

    def __init__(self) -> None:
        self._first_above_us = self._drop_next_us = 0.0
        self._count = self._last_count = 0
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


class Delay:
    """The way back to the sender: the unloaded RTT, and the path's own variation, which also bunches ACKs."""

    def __init__(self, setup: Setup) -> None:
        self._setup, self._latest_us, self._idle_from_us = setup, 0, 0
        self._at, self._lap_us = 0, -setup.noise_offset_us  # Where the present pass through the noise began
        self._from_us = self._until_us = -float(NEVER)
        self._from_noise_us = self._slope = 0.0

    def arrival_us(self, sent_us: int) -> int:
        wake_us = self._setup.wake_us if sent_us >= self._idle_from_us else 0
        self._idle_from_us = sent_us + int(self._setup.rtt_us) // 2
        self._latest_us = max(self._latest_us, sent_us + self.rtt_us(sent_us) + wake_us)
        return self._latest_us

    def rtt_us(self, sent_us: int) -> int:
        setup, now_us = self._setup, float(sent_us)
        if not setup.noise_us:
            return max(1, int(setup.rtt_us))
        times_us, noise_us = setup.noise_times_us, setup.noise_us
        while now_us >= self._until_us:
            if self._at + 1 == len(times_us):
                laps = max(1.0, math.floor((now_us - self._lap_us) / times_us[self._at]))
                self._at, self._lap_us = 0, self._lap_us + laps * times_us[self._at]
            at, self._at = self._at, self._at + 1
            self._from_us, self._until_us = self._lap_us + times_us[at], self._lap_us + times_us[at + 1]
            self._from_noise_us = noise_us[at]
            self._slope = (noise_us[at + 1] - noise_us[at]) / (times_us[at + 1] - times_us[at])
        return max(1, int(setup.rtt_us + self._from_noise_us + self._slope * max(0.0, now_us - self._from_us)))
