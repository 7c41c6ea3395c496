"""The packets of one flow, with everything that reconstruction needs."""

from typing import Any

import numpy as np

from searchtrace.model.arrays import Array

FIELDS: dict[str, str | tuple[str, tuple[int, int]]] = {
    "frame": "i8",
    "time_ns": "i8",
    "seq": "u4",
    "ack": "u4",
    "payload": "i4",
    "tsval": "u4",
    "tsecr": "u4",
    "sack": ("u4", (4, 2)),
    "flags": "u2",
    "window": "u2",
    "ip_id": "u2",
    "vantage": "u2",  # Differs between sightings of one packet: interface, link address, TTL
    "mss": "u2",
    "window_scale": "i1",  # -1 without the option
    "option_bytes": "u1",
    "sack_blocks": "u1",
    "has_timestamp": "?",
    "mptcp": "?",
    "options_cut": "?",
    "forward": "?",  # Which of the connection's two directions
    "outgoing": "i1",
    "nearness": "i1",  # Of a SYN's sender: 2 if it is the capturing host, 1 if no router lies between, else 0
}


class FlowPackets:
    """One array for each field. Records would be simpler, but every pass over them is three times slower."""

    def __init__(self, columns: dict[str, Array]) -> None:
        self._columns = columns

    @classmethod
    def zeros(cls, count: int) -> "FlowPackets":
        return cls({name: np.zeros(count, kind) for name, kind in FIELDS.items()})

    def __reduce__(self) -> tuple[Any, ...]:
        """As bytes, which pickle several times faster than so many small arrays."""
        return _from_bytes, (len(self), bytearray().join(self._columns[name].tobytes() for name in FIELDS))

    def __len__(self) -> int:
        return len(self._columns["frame"])

    def __getitem__(self, name: str) -> Array:
        return self._columns[name]

    def __setitem__(self, name: str, values: Array | int) -> None:
        self._columns[name][:] = values

    def rows(self, which: slice | Array) -> "FlowPackets":
        return FlowPackets({name: column[which] for name, column in self._columns.items()})

    def put(self, at: int, others: "FlowPackets") -> None:
        """Only the SACK blocks that `sack_blocks` counts are sure to be copied."""
        span, has_blocks = slice(at, at + len(others)), np.count_nonzero(others["sack_blocks"])
        for name, column in self._columns.items():
            if name != "sack" or has_blocks:
                column[span] = others[name]


_TYPES = {name: np.dtype(kind) for name, kind in FIELDS.items()}  # The widest come first, so each stays aligned.


def _from_bytes(count: int, data: bytearray) -> FlowPackets:
    columns, offset = {}, 0
    for name, kind in _TYPES.items():
        columns[name] = np.ndarray(count, kind, data, offset)
        offset += count * kind.itemsize
    return FlowPackets(columns)
