"""Which files are parts of one capture (tcpdump -C or -G)."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from os.path import dirname
from typing import NamedTuple

from searchtrace.model.arrays import Array
from searchtrace.reading.capture.connections import BULK_BYTES, sizes

NOTED_CONNECTIONS = 500  # The largest of each file
OVERLAP_NS = 200_000_000  # Records are written this much out of order.
LONGEST_GAP_NS = 600 * 10**9
SHORT_GAP_NS = 2 * 10**9  # A few RTTs of the longest paths, and less than it takes to set up another run
DWARFED_RATIO = 10  # A connection so many times smaller than the largest is not what the files were made for.
TRICKLE_BYTES_PER_S = 10_000  # More than a terminal session prints, and less than any link worth a download


class Crossings(NamedTuple):
    """What a file shows of connections that may cross its start or its end. The lists have an item for each."""

    first_ns: int
    last_ns: int
    keys: list[int]
    has_syn: list[bool]
    size_bytes: list[int]
    busy_from_ns: list[int]
    busy_until_ns: list[int]

    def opened(self, least_bytes: int = 0) -> set[int]:
        """The keys of those with a handshake in this file."""
        return self._keys(True, least_bytes)

    def inherited(self, least_bytes: int = 0) -> set[int]:
        return self._keys(False, least_bytes)

    def _keys(self, has_syn: bool, least_bytes: int) -> set[int]:
        listed = zip(self.keys, self.has_syn, self.size_bytes, strict=True)
        return {key for key, syn, size in listed if syn == has_syn and size >= least_bytes}


def crossings_of(connections: Array) -> Crossings:
    largest = connections[sizes(connections).argsort(kind="stable")[-NOTED_CONNECTIONS:]]
    return Crossings(
        int(connections["first_ns"].min()),
        int(connections["last_ns"].max()),
        largest["key"].tolist(),
        largest["has_syn"].tolist(),
        sizes(largest).tolist(),
        largest["busy_from_ns"].tolist(),
        largest["busy_until_ns"].tolist(),
    )


def group_parts(
    names: Sequence[str], crossings: Sequence[Crossings | None], labels: Sequence[Hashable] | None = None
) -> list[list[int]]:
    """Every file's index, grouped into captures. Parts are in order of time, groups in the order given.

    Files with different labels are different runs, whatever they hold.
    """
    alike: dict[Hashable, dict[int, Crossings]] = defaultdict(dict)
    for index, edge in enumerate(crossings):
        if edge:
            alike[labels[index] if labels else None][index] = edge
    alone = [[index] for index, edge in enumerate(crossings) if not edge]
    return sorted([*alone, *(group for files in alike.values() for group in _chains(names, files))], key=min)


class _Chain(NamedTuple):
    """The parts of one capture so far."""

    parts: list[int]
    last: Crossings
    opened: set[int]
    shared_transfers: set[int]  # Those of its transfers that some file inherits
    has_transfer: bool


def _chains(names: Sequence[str], files: Mapping[int, Crossings]) -> list[list[int]]:
    inherited = {key for edge in files.values() for key in edge.inherited()}
    transfers = _transfers(files, inherited)
    chains: dict[int, _Chain] = {}  # By their last part
    ends_with: dict[int, set[int]] = defaultdict(set)  # For a connection, the chains whose last part has it
    for index in sorted(files, key=lambda index: files[index].first_ns):
        edge = files[index]
        carries = edge.opened(BULK_BYTES) or edge.inherited(BULK_BYTES) & transfers
        chain = _Chain([index], edge, edge.opened() & inherited, transfers.intersection(edge.keys), bool(carries))
        sharing = {earlier for key in edge.inherited() for earlier in ends_with[key]}
        if candidates := [earlier for earlier in sharing if _continues(chains[earlier], chain)]:
            best = max(candidates, key=lambda c: (files[c].last_ns, dirname(names[c]) == dirname(names[index]), -c))
            before = chains.pop(best)
            chain = _Chain(
                [*before.parts, index],
                edge,
                before.opened | chain.opened,
                before.shared_transfers | chain.shared_transfers,
                before.has_transfer or chain.has_transfer,
            )
        chains[index] = chain
        for earlier in sharing:
            if earlier not in chains or edge.first_ns - files[earlier].last_ns > LONGEST_GAP_NS:
                for key in inherited.intersection(files[earlier].keys):
                    ends_with[key].discard(earlier)
        for key in inherited.intersection(edge.keys):
            ends_with[key].add(index)
    return [chain.parts for chain in chains.values()]


def _transfers(files: Mapping[int, Crossings], keys: set[int]) -> set[int]:
    """Those of the connections that are no trickle. One part may show little of a transfer, so all are asked."""
    sightings = defaultdict(list)
    for edge in files.values():
        largest_bytes = max(edge.size_bytes)
        for key, *seen in zip(edge.keys, edge.size_bytes, edge.busy_from_ns, edge.busy_until_ns, strict=True):
            if key in keys:
                sightings[key].append((*seen, largest_bytes))
    found = set()
    for key, rows in sightings.items():
        size_bytes, from_ns, until_ns, beside_bytes = zip(*rows, strict=True)
        total_bytes, busy_s = sum(size_bytes), (max(until_ns) - min(from_ns)) / 1e9
        is_brisk = busy_s >= 0 and total_bytes >= max(BULK_BYTES, TRICKLE_BYTES_PER_S * busy_s)
        if is_brisk or total_bytes * DWARFED_RATIO >= sum(beside_bytes):
            found.add(key)
    return found


def _continues(earlier: _Chain, later: _Chain) -> bool:
    """Given that they share a connection. That alone would join two runs that both caught an ssh session."""
    before, after = earlier.last, later.last
    gap_ns = after.first_ns - before.last_ns
    in_order = before.first_ns < after.first_ns and before.last_ns <= after.last_ns
    if not (in_order and -OVERLAP_NS <= gap_ns <= LONGEST_GAP_NS):
        return False
    abuts = gap_ns <= SHORT_GAP_NS
    if abuts and not (earlier.has_transfer and later.has_transfer):
        return True  # The quiet start or end of a capture, such as iperf3's control connection
    crossing = after.inherited() & earlier.shared_transfers
    if after.opened(BULK_BYTES):
        # It could be a run of its own, which caught cross traffic or the last resends of the run before.
        crossing &= earlier.opened & after.inherited(1 if abuts else BULK_BYTES)
    return bool(crossing)
