"""A flow's companions: the largest other transfers to its receiver that were open at some time while it was."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from searchtrace.model import limits
from searchtrace.model.arrays import Array
from searchtrace.model.trace import SlowStartEnd, Trace
from searchtrace.reading.capture.connections import BULK_BYTES
from searchtrace.reading.capture.directions import Directions

LISTED = limits.COMPANIONS + 3  # Room for the flow's own two directions, and for one that shows there are more
HELD_PACKETS = 1_000_000  # Of the companions in memory at once: about as much as one long flow takes
TRACE_PACKETS = 100  # However short it is, a Trace takes the room of so many.


class Companions:
    def __init__(self, connections: Array, flows: Directions) -> None:
        self._connections, self._flows = connections, flows
        addresses = connections["address"][flows.connection, 1 - flows.sender].view("V16").ravel()
        _, self._receiver, self._counts = np.unique(addresses, return_inverse=True, return_counts=True)
        self._by_receiver, self._ends = self._receiver.argsort(kind="stable"), self._counts.cumsum()
        self._overlaps: dict[int, _Overlaps] = {}

    def of(self, flow: int) -> list[int]:
        """Largest first."""
        return self._beside(flow)[: limits.COMPANIONS]

    def has_more(self, flow: int) -> bool:
        return len(self._beside(flow)) > limits.COMPANIONS

    def in_turns(self, chosen: Sequence[int]) -> Iterator[dict[int, list[int]]]:
        """The chosen flows with their companions, as many at a time as memory allows."""
        turn, held, held_packets = dict[int, list[int]](), set[int](), 0
        for flow in chosen:
            turn[flow] = self.of(flow)
            for other in set(turn[flow]) - held:
                held.add(other)
                packets = int(self._connections["packets"][self._flows.connection[other]].sum())
                held_packets += TRACE_PACKETS + min(packets, 2 * limits.COMPANION_ACKS)
            if held_packets > HELD_PACKETS:
                yield turn
                turn, held, held_packets = {}, set(), 0
        if turn:
            yield turn

    def _beside(self, flow: int) -> list[int]:
        receiver = int(self._receiver[flow])
        if (count := self._counts[receiver]) == 1:
            return []
        if receiver not in self._overlaps:
            these = self._by_receiver[self._ends[receiver] - count : self._ends[receiver]]
            times_ns = (self._connections[name][self._flows.connection[these]] for name in ("first_ns", "last_ns"))
            self._overlaps[receiver] = _Overlaps(these, self._flows.size_bytes[these], *times_ns)
        own = flow, int(self._flows.reverse[flow])  # On loopback, both have one receiver.
        return [other for other in self._overlaps[receiver].largest(flow) if other not in own]


class _Overlaps:
    """A segment tree over one receiver's flows, in order of their start, so that no pair is ever compared.

    Two flows overlap if one starts while the other is open. Each node lists only its largest transfers.
    """

    def __init__(self, flows: Array, size_bytes: Array, first_ns: Array, last_ns: Array) -> None:
        starts = first_ns.argsort(kind="stable")
        low = starts.argsort() + len(flows)
        high = np.maximum(low + 1, first_ns[starts].searchsorted(last_ns, "right") + len(flows))
        self._leaves = dict(zip(flows.tolist(), zip(low.tolist(), high.tolist(), strict=True), strict=True))
        by_size = (-size_bytes).argsort(kind="stable")[: np.count_nonzero(size_bytes >= BULK_BYTES)]
        self._transfers: list[int] = flows[by_size].tolist()
        self._starting, self._open = defaultdict[int, list[int]](list), defaultdict[int, list[int]](list)
        for rank, flow in enumerate(self._transfers):
            at_start, while_open = self._nodes(flow)
            for listed in [self._starting[node] for node in at_start] + [self._open[node] for node in while_open]:
                if len(listed) < LISTED:
                    listed.append(rank)

    def largest(self, flow: int) -> list[int]:
        at_start, while_open = self._nodes(flow)
        lists = [self._open.get(node, ()) for node in at_start] + [self._starting.get(node, ()) for node in while_open]
        return [self._transfers[rank] for rank in sorted(set[int]().union(*lists))[:LISTED]]

    def _nodes(self, flow: int) -> tuple[list[int], list[int]]:
        """Those above the flow's own leaf, and the fewest that cover the flows that start while it is open."""
        low, high = self._leaves[flow]
        above, covering = [low >> level for level in range(low.bit_length())], []
        while low < high:
            covering += [low] * (low & 1) + [high - 1] * (high & 1)
            low, high = (low + 1) >> 1, high >> 1
        return above, covering


def as_companion(trace: Trace) -> Trace:
    """Without its later ACKs. Its record of the whole transfer, which is thinned already, stays."""
    trace, most = trace.before_loss(), limits.COMPANION_ACKS
    if len(trace.acks) <= most:
        return trace
    cut = SlowStartEnd("end", int(trace.acks["time_us"][most - 1]), most)
    end, bbr_end = (cut if each and each.acks > most else each for each in (trace.end, trace.bbr_end))
    return replace(trace, acks=trace.acks[:most].copy(), end=end or cut, bbr_end=bbr_end)
