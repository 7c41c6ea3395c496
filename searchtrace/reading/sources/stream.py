"""One reading of a Source."""

from collections.abc import Iterator
from typing import IO

from searchtrace.reading.sources.compression import DamagedStreamError, codec_for, decompress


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
        self._pieces = decompress(file, codec) if codec else None
        self._spare = memoryview(b"")

    def read_into(self, room: memoryview) -> int:
        """Fill `room`, and return how much was filled: less only at the end."""
        if self._pieces is None:
            filled: int = self.file.readinto(room)  # type: ignore[attr-defined]
        else:
            filled = 0
            while filled < len(room) and (self._spare or self._refill(self._pieces)):
                size = min(len(self._spare), len(room) - filled)
                room[filled : filled + size] = self._spare[:size]
                self._spare = self._spare[size:]
                filled += size
        self.offset += filled
        return filled

    def _refill(self, pieces: Iterator[bytes]) -> bool:
        try:
            self._spare = memoryview(next(filter(None, pieces), b""))
        except EOFError:
            self.cut = True
        except DamagedStreamError as error:
            self.damage = f"the compressed data does not decode ({error})"
        return bool(self._spare)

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
