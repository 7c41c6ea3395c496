"""SACK blocks, in the sender's own terms."""

from dataclasses import dataclass

import numpy as np

from searchtrace.model.arrays import Array
from searchtrace.reading.capture.packets import FlowPackets


@dataclass
class Blocks:
    """In the order of their ACKs."""

    ack: Array
    left: Array
    right: Array
    duplicate: Array  # D-SACK


NO_BLOCKS = Blocks(*(np.zeros(0, kind) for kind in (np.int64, np.int64, np.int64, bool)))


def read_blocks(packets: FlowPackets, places: Array, acked: Array) -> Blocks:
    """Of the ACKs at these places, which acknowledge so many bytes."""
    counts = packets["sack_blocks"][places].astype(np.int64)
    ack = np.repeat(np.arange(len(counts)), counts)
    slot, place = np.arange(len(ack)) - (counts.cumsum() - counts)[ack], places[ack]
    edges = (packets["sack"].reshape(-1, 2).take(4 * place + slot, 0) - packets["ack"][place, None]).view(np.int32)
    left, right = (acked[ack] + edges[:, side] for side in (0, 1))
    # RFC 2883: a first block that lies below the ACK, or inside the second block, reports a duplicate.
    in_next = (counts[ack] > 1) & (left >= np.roll(left, -1)) & (right <= np.roll(right, -1))
    duplicate = (slot == 0) & ((left < acked[ack]) | in_next)
    sound = left < right
    return Blocks(ack[sound], left[sound], right[sound], duplicate[sound])
