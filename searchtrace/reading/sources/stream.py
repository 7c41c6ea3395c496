"""One reading of a Source, and the way between files and bytes that come in pieces."""

import io
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any

from searchtrace.reading.sources.compression import PIECE_BYTES, DamagedStreamError, codec_for, decompress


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


def in_pieces(read: Callable[[int], bytes], size_bytes: int = PIECE_BYTES) -> Iterator[bytes]:
    return iter(partial(read, size_bytes), b"")


class Stream:
    """The decompressed content of a Source, read forwards."""

    def __init__(self, file: IO[bytes]) -> None:
        self.file = file  # The bytes as they are stored. If it cannot seek, it must be able to peek.
        self.offset = 0
        self.cut = False  # The compressed stream ended early.
        self.damage = ""  # Why it stopped decoding, if it did.
        if file.seekable():
            codec = codec_for(file.read(6))
            file.seek(0)
        else:
            codec = codec_for(file.peek(6))  # type: ignore[attr-defined]
        self.is_compressed, self.can_seek = bool(codec), file.seekable() and not codec
        self._content: Any = _Pieces(decompress(file, codec)) if codec else file

    def read_into(self, room: memoryview) -> int:
        """Fill `room`, and return how much was filled: less only at the end."""
        filled = 0
        try:
            while filled < len(room) and (size := self._content.readinto(room[filled:])):
                filled += size
        except EOFError:
            self.cut = True
        except DamagedStreamError as error:
            self.damage = f"the compressed data does not decode ({error})"
        self.offset += filled
        return filled

    def read(self, size: int) -> bytes:
        room = memoryview(bytearray(size))
        return bytes(room[: self.read_into(room)])

    def skip_to(self, offset: int) -> None:
        if self.can_seek:
            self.offset = self.file.seek(offset)
            return
        room = memoryview(bytearray(min(1 << 20, offset - self.offset)))
        while self.offset < offset and self.read_into(room[: offset - self.offset]):
            pass
