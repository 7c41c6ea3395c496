"""Bytes that come only once and in order, as a binary file."""

import io
from collections.abc import Iterator
from typing import Any

PIECE_BYTES = 1 << 18


class _Pieces(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces, self._spare = filter(None, pieces), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, room: Any) -> int:
        self._spare = self._spare or memoryview(next(self._pieces, b""))
        size = min(len(room), len(self._spare))
        room[:size], self._spare = self._spare[:size], self._spare[size:]
        return size


def as_file(pieces: Iterator[bytes]) -> io.BufferedReader:
    """It cannot seek. Its `peek` sees no further than the first piece."""
    return io.BufferedReader(_Pieces(pieces))
