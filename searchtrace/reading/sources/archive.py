"""A tar or zip archive, here or at a URL, read once from start to end."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from itertools import chain
from typing import NamedTuple

from searchtrace.model import limits
from searchtrace.model.errors import InputError
from searchtrace.reading.sources.archive_kind import TAR_BLOCK_BYTES, ZIP_MEMBER, is_tar
from searchtrace.reading.sources.member import HeldBytes, Member, cut_off
from searchtrace.reading.sources.source import Source
from searchtrace.reading.sources.spooled import Spooled
from searchtrace.reading.sources.stream import Stream, as_file, in_pieces
from searchtrace.reading.sources.tar_members import tar_members
from searchtrace.reading.sources.zip_members import zip_members

IN_MEMORY_BYTES = 4 << 20  # Most single downloads, compressed. A few for each worker are in flight.


class Archive(NamedTuple):
    """Can be pickled, so that a cluster's worker reads it."""

    name: str
    identity: str | None
    open: Callable[[], AbstractContextManager[Stream]]

    def members(self) -> Iterator[Member]:
        """Without hidden files, as in a folder. An InputError ends it, and leaves the earlier members good."""
        for count, member in enumerate(self._every_member(), 1):
            if count > limits.ARCHIVE_MEMBERS:
                raise InputError(f"{self.name} is past the limit of {limits.ARCHIVE_MEMBERS:,} members. Split it.")
            parts = [part for part in member.path.split("/") if part not in ("", ".")]
            if len(path := "/".join(parts)) > limits.MEMBER_NAME_CHARACTERS:
                raise InputError(
                    f"{self.name} has a name past the limit of {limits.MEMBER_NAME_CHARACTERS:,} characters. "
                    "Pack it again without that file."
                )
            if parts and not any(part.startswith(".") and part != ".." for part in parts):
                yield member._replace(path=path)

    def _every_member(self) -> Iterator[Member]:
        with self.open() as stream:
            head = stream.read(TAR_BLOCK_BYTES)
            if is_tar(head):
                yield from tar_members(self.name, head, stream)
            elif not head.startswith(ZIP_MEMBER):
                raise cut_off(self.name) if stream.cut else InputError(f"{self.name} is no tar or zip. Check the file.")
            elif stream.can_seek:
                yield from zip_members(self.name, stream.file)
            elif stream.is_compressed:
                raise InputError(f"{self.name} is a zip archive that was compressed again. Decompress it first.")
            else:  # A zip's directory is at its end.
                copy = Spooled(as_file(chain([head], in_pieces(stream.read))), self.name)
                with copy.open() as copied:
                    yield from zip_members(self.name, copied.file)

    def hold(self, member: Member, check: Callable[[Source], object]) -> Source:
        """A capture is read twice, so it is kept: in memory, or else in a temporary file of our own naming.

        `check` sees the start of a large member, and raises if it is not worth copying.
        """
        file = as_file(member.pieces or iter(()))
        start = HeldBytes(head := file.read(IN_MEMORY_BYTES), *self._names(member))
        if not file.peek(1):
            return start
        check(start)
        return self.copy(member._replace(pieces=chain([head], in_pieces(file.read))))

    def copy(self, member: Member) -> Source:
        name, identity = self._names(member)

        def pieces() -> Iterator[bytes]:
            size_bytes = 0
            for piece in member.pieces or ():
                size_bytes += len(piece)
                if max(size_bytes, member.size_bytes) > limits.MEMBER_BYTES:
                    raise InputError(
                        f"{name} is past the limit of {limits.MEMBER_BYTES >> 30} GiB for a member. Unpack it first."
                    )
                yield piece

        return Spooled(as_file(pieces()), name, identity)

    def _names(self, member: Member) -> tuple[str, str | None]:
        return f"{self.name}/{member.path}", self.identity and f"{self.identity}/{member.path}"
