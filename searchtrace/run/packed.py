"""Results of thousands of flows, waiting to be written. As dictionaries they would take twenty times the room."""

import pickle
from typing import Any, NamedTuple

import zstandard

from searchtrace.run.plain_data import from_bytes, to_bytes


class Packed:
    """Any result. It is a pickle, so it stays in memory and is never written to disk."""

    __slots__ = ("_data",)

    def __init__(self, item: object) -> None:
        self._data = zstandard.compress(pickle.dumps(item), -1)

    def open(self) -> Any:
        return pickle.loads(zstandard.decompress(self._data))


class PackedRows(NamedTuple):
    """One flow's rows, which may wait on disk."""

    data: bytes

    @classmethod
    def of(cls, rows: object) -> "PackedRows":
        return cls(to_bytes(rows))

    def open(self) -> Any:
        return from_bytes(self.data)
