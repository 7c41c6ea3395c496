"""A regular file on this machine."""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from searchtrace.model.errors import InputError
from searchtrace.reading.sources.compression import WindowLimitError
from searchtrace.reading.sources.stream import Stream

SAMPLE_BYTES = 4096  # Enough to hold packets' times, which no two captures share


class LocalFile:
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
        """A checksum of both ends of what the file first held. It tells a file that grew from a larger one."""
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
    """Turns the system's errors about a file into messages."""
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
