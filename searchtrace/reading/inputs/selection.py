"""--flow: which flows of a capture to replay."""

import ipaddress
from dataclasses import dataclass

import numpy as np

from searchtrace.model.arrays import Array
from searchtrace.model.errors import UsageError
from searchtrace.reading.capture.connections import BULK_BYTES
from searchtrace.reading.capture.directions import Directions


@dataclass(frozen=True)
class Selection:
    every: bool = False  # All the transfers that match, not just the largest
    port: int | None = None
    address: bytes | None = None  # As 16 bytes
    force: bool = False  # The largest is wanted even if it was captured at its receiver.

    @classmethod
    def parse(cls, given: str | int, force: bool = False) -> "Selection":
        text = str(given).strip().lower()
        if text in ("largest", "all"):
            return cls(every=text == "all", force=force)
        host, _, port = text.rpartition(":")
        try:
            address = ipaddress.ip_address(host.strip("[]")) if host else None
            if not 0 <= int(port) < 65536:
                raise ValueError
        except ValueError:
            raise UsageError(
                f"'{given}' does not name a flow. Give largest, all, a port (5201), or an address and "
                "a port (192.0.2.1:5201, [2001:db8::1]:5201)."
            ) from None
        mapped = (bytes(10) + b"\xff\xff" + address.packed)[-16:] if address else None
        return cls(True, int(port), mapped)

    def choose(self, connections: Array, flows: Directions) -> list[int]:
        """The transfers that match, in order of their start; with none, the largest match of any size.

        Either end matches, but where data goes both ways, the end that is named is the sender.
        """
        matches = np.ones((len(connections), 2), bool)
        if self.port is not None:
            matches &= connections["port"] == self.port
        if self.address is not None:
            matches &= (connections["address"] == np.frombuffer(self.address, np.uint8)).all(axis=2)
        sends, receives = matches[flows.connection, flows.sender], matches[flows.connection, 1 - flows.sender]
        found = np.flatnonzero(sends | (receives & (flows.reverse < 0)))
        size = flows.size_bytes[found]
        if self.every and (size >= BULK_BYTES).any():
            return [int(index) for index in found[size >= BULK_BYTES]]
        return [int(found[size.argmax()])] if len(found) else []

    def may_turn_round(self, is_lesser: bool) -> bool:
        """Whether a chosen flow that was captured at its receiver gives way to the other direction.

        The port of the end that sent less may be meant only to name the connection.
        """
        return is_lesser if self.port is not None else not self.force
