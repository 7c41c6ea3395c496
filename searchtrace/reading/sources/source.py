"""A place that holds bytes, and one reading of it. The usual place is a local file."""

import io
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import IO, Any, Protocol, TypeAlias

from searchtrace.model.errors import InputError
from searchtrace.reading.sources.compression import (
    PIECE_BYTES,
    DamagedStreamError,
    WindowLimitError,
    codec_for,
    decompress,
)

SAMPLE_BYTES = 4096  # Enough to hold packets' times, which no two captures share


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
    """Make a file of the pieces. It cannot seek. Its `peek` sees no further than the first piece."""
    return io.BufferedReader(_Pieces(pieces))


def in_pieces(read: Callable[[int], bytes], size_bytes: int = PIECE_BYTES) -> Iterator[bytes]:
    return iter(partial(read, size_bytes), b"")


class Stream:
    """A stream reads the decompressed content of a Source, forwards."""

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


class Source(Protocol):
    """Its bytes can be read more than once, because a capture is read in two passes. Failures are InputErrors."""

    name: str  # For rows and messages. It need not be a path.
    size_bytes: int  # As stored, so before decompression
    identity: str | None  # Names the same place in every run, for the cache. None if no later run can meet it again.

    def open(self) -> AbstractContextManager[Stream]:
        """Read the content from its start."""

    def has_changed(self) -> bool:
        """Say whether the bytes have changed since this Source was made."""


# Can be pickled, so that a worker makes the Source when its turn comes, and meets any error itself.
SourceMaker: TypeAlias = Callable[[], Source]


class LocalFile:
    """This Source is a regular file on this machine."""

    def __init__(self, path: str, name: str) -> None:
        self._path, self.name = path, name
        self.identity: str | None = path
        with explaining(name):
            self._first_seen = os.stat(path)
        self.size_bytes = self._first_seen.st_size
        self._first_sample: int | None = None

    @contextmanager
    def open(self) -> Iterator[Stream]:
        with explaining(self.name), open(self._path, "rb") as file:
            now, then = os.fstat(file.fileno()), self._first_seen
            sample = self._sample(file)
            if self._first_sample is None:
                self._first_sample = sample
            # A file that only grew is fine: tcpdump may still be writing it.
            rewritten = now.st_size <= then.st_size and now.st_mtime_ns != then.st_mtime_ns
            if now.st_ino != then.st_ino or rewritten or sample != self._first_sample:
                raise InputError(f"{self.name} changed after it was first read. Read it again.")
            yield Stream(file)

    def _sample(self, file: IO[bytes]) -> int:
        """Checksum both ends of what the file first held. That tells a file that grew from a larger one."""
        count = min(SAMPLE_BYTES, self.size_bytes)
        file.seek(self.size_bytes - count)
        tail = file.read(count)
        file.seek(0)
        head = file.read(count)
        file.seek(0)
        return zlib.crc32(head + tail)

    def has_changed(self) -> bool:
        with explaining(self.name):
            now, then = os.stat(self._path), self._first_seen
        return (now.st_ino, now.st_size, now.st_mtime_ns) != (then.st_ino, then.st_size, then.st_mtime_ns)


@contextmanager
def explaining(name: str) -> Iterator[None]:
    """Turn the system's errors about a file into messages."""
    try:
        yield
    except WindowLimitError as error:
        raise InputError(f"{name} {error}") from None
    except FileNotFoundError:
        raise InputError(f"{name}: no such file. Check the path.") from None
    except IsADirectoryError:
        raise InputError(f"{name} is a folder. Name a file in it, or use 'searchtrace batch'.") from None
    except PermissionError:
        raise InputError(f"{name}: permission denied. tcpdump often writes as root: chown or chmod the file.") from None
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror or error}. Check the path and the disk.") from None
