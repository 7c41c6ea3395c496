"""A tar archive's members, in one pass. Nothing is ever extracted."""

import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from searchtrace.model import limits
from searchtrace.model.errors import InputError
from searchtrace.reading.sources.archive_kind import TAR_BLOCK_BYTES
from searchtrace.reading.sources.member import BrokenArchiveError, Member, cut_off, damaged
from searchtrace.reading.sources.stream import Stream, in_pieces


class _Tape:
    """A Stream as tarfile wants it. tarfile takes a cut or a bad header for the end, so this keeps watch."""

    def __init__(self, name: str, head: bytes, stream: Stream) -> None:
        self._name, self._head, self._stream = name, head, stream
        self.last = b""
        self.allowed_bytes = limits.ARCHIVE_HEADER_BYTES  # tarfile reads whatever length a header claims.

    def tell(self) -> int:
        return self._stream.offset - len(self._head)

    def seek(self, offset: int) -> None:
        if offset < self.tell():
            raise damaged(self._name, "a header points backwards")
        self._stream.skip_to(offset)

    def read(self, size: int) -> bytes:
        if not 0 <= size <= self.allowed_bytes:
            raise damaged(self._name, f"a header is past the limit of {limits.ARCHIVE_HEADER_BYTES >> 20} MiB")
        self.allowed_bytes -= size
        early, self._head = self._head[:size], self._head[size:]
        self.last = early + self._stream.read(size - len(early))
        if len(self.last) < size:
            raise self._failure()
        return self.last

    def _failure(self) -> BrokenArchiveError:
        return damaged(self._name, self._stream.damage) if self._stream.damage else cut_off(self._name)

    @contextmanager
    def step(self) -> Iterator[None]:
        self.allowed_bytes = limits.ARCHIVE_HEADER_BYTES
        try:
            yield
        except BrokenArchiveError:
            raise
        except InputError as error:  # Such as a broken transfer
            raise BrokenArchiveError(str(error)) from None
        except (tarfile.TarError, ValueError, IndexError, OverflowError, RecursionError):
            raise damaged(self._name, "a header does not decode") from None

    def check_end(self) -> None:
        """Reads to the very end, where the compression's checksum is."""
        if self.last != bytes(TAR_BLOCK_BYTES):
            raise damaged(self._name, "a header does not decode")
        if any(rest.count(0) < len(rest) for rest in in_pieces(self._stream.read)):
            raise damaged(self._name, "there is more after its end mark")
        if self._stream.damage or self._stream.cut:
            raise self._failure()


def tar_members(name: str, head: bytes, stream: Stream) -> Iterator[Member]:
    """`head` is the first block, which has been read from the stream already."""
    tape: Any = _Tape(name, head, stream)

    def read(file: Any, size: int) -> Any:
        with tape.step():
            return file.read(size)

    with tape.step():
        tar: Any = tarfile.TarFile(fileobj=tape, encoding="utf-8")
    while True:
        with tape.step():
            if (info := tar.next()) is None:
                tape.check_end()
                return
        tar.members.clear()  # It would keep every header.
        if not info.isdir():
            pieces = in_pieces(partial(read, tar.extractfile(info))) if info.isreg() else None
            yield Member(info.name, info.size, pieces)
