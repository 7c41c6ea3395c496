"""The way back to a sender: the unloaded RTT, and the path's own variation, which also bunches ACKs.

All of a path's delay is put here, which a sender cannot tell.
"""

import math
from typing import Final

from mypy_extensions import i64

from searchtrace.network.interface import NEVER, Bottleneck
from searchtrace.network.packets import Acknowledgement


class Delay:
    def __init__(self, path: Bottleneck) -> None:
        self._rtt_us, self._times_us, self._noise_us = path.rtt_us, path.noise_times_us, path.noise_us
        self._wake_us: i64 = path.wake_us
        self._silence_us: i64 = i64(path.rtt_us) // 2
        self._latest_us: i64 = -NEVER
        self._idle_from_us: i64 = -NEVER
        self._at: i64 = 0
        self._lap_us = -path.noise_offset_us  # Where the present pass through the noise began
        self._from_us = self._until_us = -float(NEVER)
        self._from_noise_us = self._slope = 0.0

    def arrival_us(self, sent_us: i64) -> i64:
        wake_us: i64 = self._wake_us if sent_us >= self._idle_from_us else i64(0)
        self._idle_from_us = sent_us + self._silence_us
        self._latest_us = max(self._latest_us, sent_us + self.rtt_us(sent_us) + wake_us)
        return self._latest_us

    def rtt_us(self, sent_us: i64) -> i64:
        if not self._noise_us:
            return max(1, i64(self._rtt_us))
        now_us = float(sent_us)
        while now_us >= self._until_us:
            self._next_stretch(now_us)
        return max(1, i64(self._rtt_us + self._from_noise_us + self._slope * max(0.0, now_us - self._from_us)))

    def _next_stretch(self, now_us: float) -> None:
        times_us, noise_us = self._times_us, self._noise_us
        if self._at + 1 == len(times_us):
            laps = max(1.0, float(math.floor((now_us - self._lap_us) / times_us[self._at])))
            self._at, self._lap_us = 0, self._lap_us + laps * times_us[self._at]
        at, self._at = self._at, self._at + 1
        self._from_us, self._until_us = self._lap_us + times_us[at], self._lap_us + times_us[at + 1]
        self._from_noise_us = noise_us[at]
        self._slope = (noise_us[at + 1] - noise_us[at]) / (times_us[at + 1] - times_us[at])


class WayBack:
    """The acknowledgements that a sender has yet to get, in order. Times are on the flow's clock."""

    def __init__(self, delay: Delay, start_us: i64) -> None:
        self._delay: Final = delay
        self._start_us: i64 = start_us
        self._next: Acknowledgement | None = None
        self._last: Acknowledgement | None = None
        self.due_us: i64 = NEVER

    def send(self, ack: Acknowledgement, now_us: i64) -> None:
        ack.arrives_us = self._delay.arrival_us(now_us + self._start_us) - self._start_us
        if self._next is None or self._last is None:
            self._next, self.due_us = ack, ack.arrives_us
        else:
            self._last.behind = ack
        self._last = ack

    def take(self) -> Acknowledgement:
        ack = self._next
        assert ack is not None
        self._next = behind = ack.behind
        self.due_us = NEVER if behind is None else behind.arrives_us
        return ack
