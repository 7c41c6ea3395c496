"""A file's flows, cut into shares. One process does a whole share, and holds all its flows at once."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from searchtrace.path.estimate import PathEstimate
from searchtrace.reading.inputs.gathered import Pending, companions_of, packet_count
from searchtrace.reading.inputs.rotation import Crossings
from searchtrace.reading.inputs.selection import NOTHING, LeftOut

SHARE_FLOWS = 64  # Enough that sending them costs little beside the work
SHARES_A_WORKER = 4  # In what is left, so that the workers end together
SHARE_PACKETS = 250_000  # About 20 MB. A flow with more is not sent.


class Waiting(NamedTuple):
    number: int  # Sorts a file's flows by their start
    flow: Pending
    path: PathEstimate | None = None  # Only one from the cache has it.


class Held(NamedTuple):
    """These flows need no reading, because they come from the cache or a caller keeps them in memory."""

    flows: list[Waiting]
    connection_count: int = 1
    crossings: Crossings | None = None
    left_out: LeftOut = NOTHING


def in_shares(flows: Iterable[Waiting], count: int, processes: int) -> Iterator[tuple[list[Waiting], bool]]:
    """Yield each share, and whether it is small enough to send to a worker.

    The first shares are short, to show the pace. So are the last, so that the workers end together.
    """
    share, packets, taken = list[Waiting](), 0, 0
    for item in flows:
        more = sum(map(packet_count, (item.flow, *companions_of(item.flow))))
        if share and packets + more > SHARE_PACKETS:
            yield share, True
            share, packets = [], 0
        share.append(item)
        del item
        size = min(SHARE_FLOWS, taken // 2, (count - taken) // (SHARES_A_WORKER * processes))
        packets, taken = packets + more, taken + 1
        if len(share) >= size or packets > SHARE_PACKETS:
            yield share, packets <= SHARE_PACKETS
            share, packets = [], 0
    if share:
        yield share, True
