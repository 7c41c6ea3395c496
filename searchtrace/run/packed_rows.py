"""Results of thousands of flows, waiting to be written. As dictionaries they would take twenty times the room."""

import pickle
from collections.abc import Iterator, Sequence
from typing import Generic, TypeVar

import zstandard

from searchtrace.model.columns import Row

Item = TypeVar("Item")


class Packed(Generic[Item]):
    __slots__ = ("_data",)

    def __init__(self, item: Item) -> None:
        self._data = zstandard.compress(pickle.dumps(item), -1)

    def open(self) -> Item:
        item: Item = pickle.loads(zstandard.decompress(self._data))
        return item


class PackedRows:
    """A table, in one piece for each flow."""

    def __init__(self, pieces: Sequence[Packed[list[Row]]]) -> None:
        self._pieces = pieces

    def __iter__(self) -> Iterator[Row]:
        return (row for piece in self._pieces for row in piece.open())
