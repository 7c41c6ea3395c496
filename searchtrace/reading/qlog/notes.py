"""What a Connection noted, as columns in microseconds from time zero."""

from functools import cached_property

import numpy as np

from searchtrace.model.arrays import Array, previous
from searchtrace.reading.qlog.connection import ACK_NOTE, Connection, Moment

SAME_ACK_US = 2000  # A stack that logs an ACK after its effects has done so within this time.


def triples(packed: bytearray) -> Array:
    return np.frombuffer(packed, np.float64).reshape(-1, 3).T


class Notes:
    def __init__(self, connection: Connection, zero: Moment) -> None:
        self.connection, self.zero = connection, zero
        self.acks = np.frombuffer(connection.acks, ACK_NOTE)
        self.time_us = self.us(self.acks["time"])
        self._steps, _, self._windows = triples(connection.windows)

    def us(self, times: Array | list[float]) -> Array:
        exact_us: Array = (np.asarray(times) - self.zero.time) * self.connection.unit_us
        return exact_us.round().astype(np.int64)

    def at_us(self, time: float) -> int:
        return round((time - self.zero.time) * self.connection.unit_us)

    def whole(self, name: str) -> Array:
        return self.acks[name].astype(np.int64)

    @cached_property
    def effects_first(self) -> bool:
        """Whether an ACK's effects are logged before it, as quic-go's are. The window's rises show which."""
        rises = self._steps[1:][np.diff(self._windows) > 0]
        after, before = (np.count_nonzero(np.isin(rises + shift, self.acks["step"])) for shift in (0, 1))
        return bool(before > after) if before != after else "quic-go" in self.connection.writer

    @property
    def has_window(self) -> bool:
        return len(self._windows) > 0

    @cached_property
    def windows_bytes(self) -> tuple[Array, Array]:
        """Before and after each ACK. With none logged: the first flight, and then all that was acknowledged."""
        if not self.has_window:
            time, size, _ = triples(self.connection.opening)
            grown = size[time < self.acks["time"][0]].sum() + np.cumsum(self.acks["packet_bytes"])
            return grown - self.acks["packet_bytes"], grown
        step = self.acks["step"] - self.effects_first
        before, after = (self._steps.searchsorted(step, side) - 1 for side in ("left", "right"))
        # Of several ACK frames in one packet, the first takes the growth.
        before = np.where(step == previous(step, -1), after, before)
        return self._windows[np.maximum(before, 0)], self._windows[np.maximum(after, 0)]

    def acks_until(self, moment: Moment) -> int:
        """How many ACKs had come, counting the one that caused this event even if it is logged just after."""
        count = int(self.acks["place"].searchsorted(moment.place, "right"))
        if count == len(self.acks) or self.acks["step"][count] != moment.step + 1:
            return count
        if count and self.acks["place"][count - 1] == moment.place:
            return count
        follows_ack = count and self.acks["step"][count - 1] == moment.step
        if follows_ack and not self.effects_first and self.time_us[count - 1] >= self.at_us(moment.time):
            return count
        wait_us = self.time_us[count] - self.at_us(moment.time)
        return count + int(wait_us <= (SAME_ACK_US if self.effects_first else 0))

    def until_us(self, moment: Moment) -> int:
        """The event's time, or that of the ACK that caused it if that is later."""
        count = self.acks_until(moment)
        return max(self.at_us(moment.time), int(self.time_us[count - 1]) if count else 0)
