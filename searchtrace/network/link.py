"""The bottleneck that flows share, with its stages in order, and each flow's way over it."""

from typing import Final

from mypy_extensions import i64

from searchtrace.network.interface import NEVER, Bottleneck
from searchtrace.network.packets import Segment
from searchtrace.network.receiver import Receiver
from searchtrace.network.stages import Chance, CoDel, DemandLine, Line, Policer, Queue, Shaper


class Link:
    """A FIFO's future is fixed when a packet enters it, so each packet's fate is settled there and then."""

    def __init__(self, path: Bottleneck) -> None:
        self._random_loss = path.random_loss
        self._until_first_loss: i64 = path.first_chance_loss
        self._policer = Policer(path.token_mbps, path.bucket_bytes) if path.token_mbps > 0.0 else None
        self._queue: Final = Queue(path.queue_bytes, path.overflow_share, path.hard_queue_bytes)
        self._marks, self._mark_bytes = path.marks, path.mark_bytes
        self._last_left_us: i64 = -NEVER
        self.marked = False  # The last packet that it carried
        self._aqm = CoDel() if path.codel else None
        self._line = Line(path.rate_times_us, path.rates_mbps, path.lap_rows, path.lap_us)
        if path.climb_rows:
            self._line = DemandLine(
                path.rate_times_us, path.rates_mbps, path.lap_rows, path.lap_us, path.climb_rows, path.rtt_us
            )
        if path.burst_bytes > 0.0:
            self._line = Shaper(path.rates_mbps[0], path.burst_bytes)

    def wait_us(self, now_us: i64) -> i64:
        """What a handshake would meet."""
        return max(0, self._last_left_us - now_us)

    def carry(self, size_bytes: i64, now_us: i64, chance: Chance) -> i64:
        """When the packet leaves, or NEVER if it is dropped. Luck is drawn from the stream of its own flow."""
        if size_bytes == 0:  # A short segment waits its turn, but takes no room and no time.
            self.marked = False
            return max(now_us, self._last_left_us)
        if self._until_first_loss > 0:
            self._until_first_loss -= 1
            if self._until_first_loss == 0:
                return NEVER
        elif self._random_loss > 0.0 and chance.draw() < self._random_loss:
            return NEVER
        if self._policer is not None and not self._policer.admits(size_bytes, now_us):
            return NEVER
        if not self._queue.admits(now_us, chance):
            return NEVER
        congested = self._queue.waiting_bytes >= self._mark_bytes
        left_us = self._line.leaves_us(size_bytes, now_us)
        if self._aqm is not None and self._aqm.drops(left_us, left_us - float(now_us)):
            if not self._marks:
                return NEVER
            congested = True
        self.marked = congested
        self._line.take(size_bytes, left_us)
        self._last_left_us = i64(left_us)
        self._queue.add(size_bytes, self._last_left_us)
        return self._last_left_us


class Route:
    """A route takes one flow's segments over the shared link to its receiver.

    Hosts give and get times on their flow's clock. Only the link and the delay see the network's.
    """

    def __init__(self, link: Link, receiver: Receiver, chance: Chance, start_us: i64) -> None:
        self._link: Final = link
        self._receiver: Final = receiver
        self._chance: Final = chance
        self._start_us: i64 = start_us

    def send(self, segment: Segment, size_bytes: i64, now_us: i64) -> bool:
        """Return False if it is dropped. Nothing can overtake it, so the receiver is told at once when it arrives."""
        left_us = self._link.carry(size_bytes, now_us + self._start_us, self._chance)
        if left_us == NEVER:
            return False
        self._receiver.receive(segment, now_us, left_us - self._start_us, self._link.marked, size_bytes == 0)
        return True
