"""--flow: which flows of a capture to replay."""

import ipaddress
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from searchtrace.model.arrays import Array
from searchtrace.model.errors import UsageError
from searchtrace.model.trace import Endpoints
from searchtrace.reading.capture.connections import BULK_BYTES, Directions

IPV4 = bytes(10) + b"\xff\xff"  # What comes before an IPv4 address in 16 bytes


class LeftOut(NamedTuple):
    """The flows that match and carry data, but were not chosen, and the traffic that is not TCP."""

    small: int = 0  # Flows under BULK_BYTES
    transfers: int = 0  # The others, where only the largest is wanted
    size_bytes: int = 0
    chosen_bytes: int = 0
    # These two count whole frames, whichever flows match. They are 0 for a log or a qlog.
    not_tcp_bytes: int = 0
    wire_bytes: int = 0

    @property
    def not_tcp_share(self) -> float:
        return self.not_tcp_bytes / max(1, self.wire_bytes)

    @classmethod
    def of(cls, chosen_bytes: Array, others_bytes: Array) -> "LeftOut":
        transfers = int(np.count_nonzero(others_bytes >= BULK_BYTES))
        small = int(np.count_nonzero(others_bytes)) - transfers
        return cls(small, transfers, int(others_bytes.sum()), int(chosen_bytes.sum()))


NOTHING = LeftOut()


@dataclass(frozen=True)
class Selection:
    every: bool = False  # All the transfers that match, not just the largest
    port: int | None = None
    address: bytes | None = None  # As 16 bytes
    force: bool = False  # The largest is wanted even if it was captured at its receiver.
    prefix_bits: int = 128  # How much of `address` must match
    small: bool = False  # With `every`: each connection that carries data, whatever its size, in its heavier direction
    served: bool = False  # Each connection is taken in one direction only: from the end that accepted it.
    by_visit: bool = False  # Of a capture's chosen flows, each visit's largest comes with the others as its companions.

    @classmethod
    def parse(cls, given: str | int, force: bool = False) -> "Selection":
        """An IPv6 address that could also be an address and a port is taken for those, unless it is in brackets."""
        text = str(given).strip().lower()
        if text in ("largest", "all"):
            return cls(every=text == "all", force=force)
        host, _, port = text.rpartition(":")
        with suppress(ValueError):
            if 0 <= int(port) < 65536:
                return cls(True, int(port), _mapped(ipaddress.ip_address(host.strip("[]"))) if host else None)
        with suppress(ValueError):
            network = ipaddress.ip_network(text.replace("[", "").replace("]", "") if "]:" not in text else "", False)
            bits = 128 - network.max_prefixlen + network.prefixlen
            return cls(True, None, _mapped(network.network_address), prefix_bits=bits)
        if "/" in text:
            raise UsageError(
                f"'{given}' is not a prefix. Give a whole address and a length of at most 32 (192.0.2.0/24), "
                "or 128 for IPv6 (2001:db8::/48)."
            )
        raise UsageError(
            f"'{given}' does not name a flow. Give largest, all, a port (5201), an address (192.0.2.1), a prefix "
            "(192.0.2.0/24), or an address and a port (192.0.2.1:5201, [2001:db8::1]:5201)."
        )

    @property
    def names_an_end(self) -> bool:
        return self.port is not None or self.address is not None

    def matches(self, host: str, port: int | None) -> bool:
        address = np.frombuffer(_mapped(ipaddress.ip_address(host)), np.uint8)
        return self.port in (None, port) and bool(self._holds(address))

    def split(self, largest_first: Sequence[tuple[int, Endpoints, int]]) -> tuple[list[int], list[int]]:
        """Return the matches that are chosen, and the others. A log lists each flow's number, ends and bytes."""
        sizes_bytes = {at: size_bytes for at, ends, size_bytes in largest_first if self._matches_an_end(ends)}
        matches = list(sizes_bytes)
        bulk = [at for at in matches if self.every and sizes_bytes[at] >= self.least_bytes]
        return matches[: len(bulk) or 1], matches[len(bulk) or 1 :]

    def _matches_an_end(self, ends: Endpoints) -> bool:
        return not self.names_an_end or any(
            self.matches(host, port)
            for host, port in ((ends.src, ends.sport), (ends.dst, ends.dport))
            if isinstance(host, str) and not host.startswith("connection ")
        )

    def _holds(self, addresses: Array) -> Array:
        """Along the last axis, of 16 bytes."""
        if self.address is None:
            return np.ones(addresses.shape[:-1], bool)
        mask = np.packbits(np.arange(128) < self.prefix_bits)
        inside: Array = ((addresses ^ np.frombuffer(self.address, np.uint8)) & mask == 0).all(axis=-1)
        if self.prefix_bits < 8 * len(IPV4):  # A short IPv6 prefix spans the place where IPv4 addresses are kept.
            inside = inside & (addresses[..., : len(IPV4)] != np.frombuffer(IPV4, np.uint8)).any(axis=-1)
        return inside

    def _matching(self, connections: Array, flows: Directions) -> Array:
        """Either end matches, but where data goes both ways, the end whose port is named is the sender."""
        matches = self._holds(connections["address"])
        if self.port is not None:
            matches &= connections["port"] == self.port
        sends, receives = matches[flows.connection, flows.sender], matches[flows.connection, 1 - flows.sender]
        if self.small:
            return np.flatnonzero((sends | receives) & ~flows.is_lesser)
        return np.flatnonzero(sends | (receives & ((flows.reverse < 0) | (self.port is None))))

    def choose(self, connections: Array, flows: Directions) -> list[int]:
        """The transfers that match, in order of their start; with none, the largest match of any size."""
        found = self._matching(connections, flows)
        size = flows.size_bytes[found]
        if self.every and (size >= self.least_bytes).any():
            return [int(index) for index in found[size >= self.least_bytes]]
        return [int(found[size.argmax()])] if len(found) else []

    @property
    def least_bytes(self) -> int:
        return 1 if self.small else BULK_BYTES

    def left_out(self, connections: Array, flows: Directions) -> LeftOut:
        """The other direction of a chosen connection does not count."""
        found, chosen = self._matching(connections, flows), self.choose(connections, flows)
        others = found[~np.isin(flows.connection[found], flows.connection[chosen])]
        return LeftOut.of(flows.size_bytes[chosen], flows.size_bytes[others])

    def may_turn_round(self, is_lesser: bool) -> bool:
        """Whether a chosen flow that was captured at its receiver gives way to the other direction.

        The port of the end that sent less may be meant only to name the connection.
        """
        return is_lesser if self.port is not None else not self.force


def _mapped(address: ipaddress.IPv4Address | ipaddress.IPv6Address) -> bytes:
    return (IPV4 + address.packed)[-16:]
