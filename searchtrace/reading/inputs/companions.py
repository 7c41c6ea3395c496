"""The other transfers that ran beside a flow.

Its companions are the largest ones to its receiver that were open at some time while it was. Small ones count too.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from searchtrace.model import limits
from searchtrace.model.arrays import Array
from searchtrace.model.trace import SlowStartEnd, Trace
from searchtrace.reading.capture.connections import BULK_BYTES, Directions

LISTED = limits.COMPANIONS + 3  # Room for the flow's own two directions, and for one that shows there are more
HELD_PACKETS = 1_000_000  # Of the companions in memory at once: about as much as one long flow takes
TRACE_PACKETS = 100  # However short it is, a Trace takes the room of so many.
LEAST_COMPANION_BYTES = 1000  # Less does not fill one packet, and takes no share of a link.

TRICKLE_RATIO = 100  # So many times smaller than a download, such as an ssh session beside it, takes no share.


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

    def in_turns(
        self, chosen: Sequence[int], companions_of: Callable[[int], list[int]]
    ) -> Iterator[dict[int, list[int]]]:
        """The chosen flows with their companions, as many at a time as memory allows."""
        turn, held, held_packets = dict[int, list[int]](), set[int](), 0
        for flow in chosen:
            turn[flow] = companions_of(flow)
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
        by_size = (-size_bytes).argsort(kind="stable")[: np.count_nonzero(size_bytes >= LEAST_COMPANION_BYTES)]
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
            if low & 1:
                covering.append(low)
            if high & 1:
                covering.append(high - 1)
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


def count_sharing(connections: Array, flows: Directions, chosen: Array) -> Array:
    """Count the other transfers that ran beside each chosen flow, on what is likely to be the same bottleneck.

    Flows share a path if they meet at a host that is, for each of them, the receiver or the client. The busier of a
    flow's two such hosts counts. A server that sends to many clients is no such host: their bottlenecks are usually
    their own.
    """
    from_ns, until_ns = (connections[name][flows.connection] for name in ("busy_from_ns", "busy_until_ns"))
    is_transfer = ~flows.is_lesser & (flows.size_bytes >= BULK_BYTES) & (from_ns < until_ns)
    transfers = np.flatnonzero(is_transfer)
    if not len(transfers) or len(connections) == 1:
        return np.zeros(len(chosen), int)
    heavier = np.where(flows.is_lesser[chosen], flows.reverse[chosen], chosen)
    hosts = _receiver_and_client(connections, flows, np.concatenate([transfers, chosen, heavier]))
    theirs, mine, of_my_connection = np.split(hosts, [len(transfers), len(transfers) + len(chosen)])

    # List each transfer under each of its hosts, by size. Those that matter to a flow are then one stretch.
    distinct = np.column_stack([np.ones(len(theirs), bool), theirs[:, 0] != theirs[:, 1]])
    listed, host = transfers[distinct.nonzero()[0]], theirs[distinct]
    sizes = np.sort(flows.size_bytes[transfers])
    place = host * (len(sizes) + 1) + sizes.searchsorted(flows.size_bytes[listed])
    listed, place = listed[place.argsort()], np.sort(place)
    least = sizes.searchsorted(flows.size_bytes[chosen] / TRICKLE_RATIO)[:, None]
    stretch = place.searchsorted(np.stack([mine * (len(sizes) + 1) + least, (mine + 1) * (len(sizes) + 1)]))

    began = _count_below(from_ns[listed], stretch, until_ns[chosen, None])
    ended = _count_below(until_ns[listed] - 1, stretch, from_ns[chosen, None])
    itself = is_transfer[heavier, None] & (mine[:, :, None] == of_my_connection[:, None]).any(axis=2)
    return np.where(from_ns[chosen] <= until_ns[chosen], (began - ended - itself).max(axis=1), 0)


def _receiver_and_client(connections: Array, flows: Directions, which: Array) -> Array:
    """Number each flow's two hosts by their addresses. With no handshake, the receiver is taken for the client."""
    row, receiver = flows.connection[which], 1 - flows.sender[which]
    client = np.where(connections["has_syn"][row], connections["client"][row], receiver)
    addresses = connections["address"][row[:, None], np.column_stack([receiver, client])]
    numbers: Array = np.unique(addresses.reshape(-1, 16).view("V16").ravel(), return_inverse=True)[1]
    return numbers.reshape(-1, 2)


def _count_below(values: Array, stretch: Array, limit: Array) -> Array:
    """For many stretches at once, count how many of values[stretch[0] : stretch[1]] are below the limit.

    As in a Fenwick tree, a prefix is one sorted block for each bit of its length, so no pair is ever compared.
    """
    in_order, span = np.sort(values), len(values) + 1
    rank, limit_rank = in_order.searchsorted(values), in_order.searchsorted(limit)
    in_prefix = np.zeros(stretch.shape, int)
    for bit in range(len(values).bit_length()):
        blocks = np.sort((np.arange(len(values)) >> bit) * span + rank)
        block = (stretch >> bit) - 1
        in_prefix += (stretch >> bit & 1) * (blocks.searchsorted(block * span + limit_rank) - (block << bit))
    counts: Array = in_prefix[1] - in_prefix[0]
    return counts
