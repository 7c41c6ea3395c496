"""The flows of a capture: each connection's heavier direction, and the other one if it too is a transfer."""

from typing import NamedTuple

import numpy as np

from searchtrace.model.arrays import Array
from searchtrace.reading.capture.connections import BULK_BYTES


class Directions(NamedTuple):
    """A column for each fact, in order of the connections. A lesser direction follows its heavier one."""

    connection: Array
    sender: Array  # Which end of the connection
    size_bytes: Array
    is_lesser: Array
    reverse: Array  # The flow that goes the other way, or -1


def directions_of(connections: Array) -> Directions:
    payload, packets = connections["payload"], connections["packets"]
    heavier = np.where(payload[:, 0] == payload[:, 1], packets[:, 1] > packets[:, 0], payload[:, 1] > payload[:, 0])
    # Small packets do not count, or the receipts that a long ssh download draws would pass for an upload.
    both_ways = np.where(heavier, connections["busy_payload"][:, 0], connections["busy_payload"][:, 1]) >= BULK_BYTES
    connection = np.repeat(np.arange(len(connections)), 1 + both_ways)
    is_lesser = np.diff(connection, prepend=-1) == 0
    sender = (heavier[connection] ^ is_lesser).astype(np.int8)
    reverse = np.where(both_ways[connection], np.arange(len(connection)) + np.where(is_lesser, -1, 1), -1)
    return Directions(connection, sender, payload[connection, sender], is_lesser, reverse)
