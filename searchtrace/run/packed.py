"""Results of thousands of flows, waiting to be written. As dictionaries they would take twenty times the room."""

import pickle
from typing import Any

import zstandard


class Packed:
    __slots__ = ("_data",)

    def __init__(self, item: object) -> None:
        self._data = zstandard.compress(pickle.dumps(item), -1)

    def open(self) -> Any:
        return pickle.loads(zstandard.decompress(self._data))
