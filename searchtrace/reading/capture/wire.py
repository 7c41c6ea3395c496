"""A flow's packets as vectors, for the loops that every flow goes through."""

from mypy_extensions import i64

from searchtrace.model.vectors import ints
from searchtrace.reading.capture.flow_packets import FlowPackets


class Wire:
    def __init__(self, packets: FlowPackets, sender: bool) -> None:
        self.packets, self.from_sender = packets, packets["forward"] == sender
        self.ours, self.stamped = ints(self.from_sender), ints(packets["has_timestamp"])
        self.time_ns, self.flags = ints(packets["time_ns"]), ints(packets["flags"])
        self.seq, self.payload = ints(packets["seq"]), ints(packets["payload"])
        self.ack, self.window = ints(packets["ack"]), ints(packets["window"])
        self.tsval, self.tsecr = ints(packets["tsval"]), ints(packets["tsecr"])
        self.count = len(self.ours)

    def sent_bytes(self) -> int:
        total: i64 = 0
        for i in range(self.count):
            total += self.payload[i] * self.ours[i]
        return total

    def sent_packets(self) -> int:
        total: i64 = 0
        for ours in self.ours:
            total += ours
        return total

    def zero_ns(self) -> int:
        """When the first payload was sent; with none, the first packet's time."""
        for i in range(self.count):
            if self.ours[i] and self.payload[i] > 0:
                return self.time_ns[i]
        return self.time_ns[0]

    def time_only_rises(self) -> bool:
        return all(self.time_ns[i - 1] <= self.time_ns[i] for i in range(1, self.count))

    def only_advances(self) -> bool:
        """Whether each packet says more than the last in its direction. Then none can be a copy."""
        return self._advances(0) and self._advances(1)

    def _advances(self, side: i64) -> bool:
        last: i64 = -1
        for i in range(self.count):
            if self.ours[i] != side:
                continue
            if last >= 0:
                moved, acked = ahead(self.seq[i], self.seq[last]), ahead(self.ack[i], self.ack[last])
                says_more = acked > 0 or (acked == 0 and (self.payload[i] > 0 or self.flags[i] > self.flags[last]))
                if moved < self.payload[last] or not (moved or says_more):
                    return False
            last = i
        return True


def ahead(number: i64, other: i64) -> i64:
    """How far a 32-bit number that wraps is past another, or negative if it is behind."""
    return ((number - other + 0x8000_0000) & 0xFFFF_FFFF) - 0x8000_0000
