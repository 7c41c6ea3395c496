"""How many other transfers ran beside a flow, on what is likely to be the same bottleneck.

Flows share a path if they meet at a host that is, for each of them, the receiver or the client. A server that sends
to many clients is no such host: their bottlenecks are usually their own.
"""

import numpy as np

from searchtrace.model.arrays import Array
from searchtrace.reading.capture.connections import BULK_BYTES
from searchtrace.reading.capture.directions import Directions

TRICKLE_RATIO = 100  # So many times smaller than a download, such as an ssh session beside it, takes no share.


def count_sharing(connections: Array, flows: Directions, chosen: Array) -> Array:
    """For each chosen flow, the other connections at the busier of its two such hosts."""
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
    """Two numbers a flow, equal for equal addresses. With no handshake, the receiver is taken for the client."""
    row, receiver = flows.connection[which], 1 - flows.sender[which]
    client = np.where(connections["has_syn"][row], connections["client"][row], receiver)
    addresses = connections["address"][row[:, None], np.column_stack([receiver, client])]
    numbers: Array = np.unique(addresses.reshape(-1, 16).view("V16").ravel(), return_inverse=True)[1]
    return numbers.reshape(-1, 2)


def _count_below(values: Array, stretch: Array, limit: Array) -> Array:
    """For many stretches at once, how many of values[stretch[0] : stretch[1]] are below the limit.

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
