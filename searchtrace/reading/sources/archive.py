"""A tar or zip archive, here or at a URL, read once from start to end. Nothing is ever extracted."""

import copy
import io
import os
import stat
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import partial
from itertools import chain
from typing import IO, Any, NamedTuple

from searchtrace.model import limits
from searchtrace.model.errors import InputError
from searchtrace.reading.sources.compression import (
    CODECS,
    PIECE_BYTES,
    TAR_BLOCK_BYTES,
    ZIP_MEMBER,
    DamagedStreamError,
    decompress,
    is_tar,
)
from searchtrace.reading.sources.source import Source, Stream, as_file, explaining, in_pieces
from searchtrace.reading.sources.spooled import Spooled

LOCAL_HEADER = struct.Struct("<4s2xHH4xIIIHH")
ENCRYPTED, SIZES_FOLLOW, UTF_8 = 0x1, 0x8, 0x800  # Flags
DESCRIPTOR, SEE_ZIP64 = b"PK\x07\x08", 0xFFFFFFFF
DAMAGE = (zipfile.BadZipFile, zlib.error, DamagedStreamError, EOFError, ValueError, NotImplementedError, struct.error)

Opener = Callable[[zipfile.ZipInfo], IO[bytes]]

IN_MEMORY_BYTES = 4 << 20  # Most single downloads, compressed. A few for each worker are in flight.


class Member(NamedTuple):
    path: str  # As the archive has it. It is only ever shown, never opened.
    size_bytes: int
    pieces: Iterator[bytes] | None  # Good until the next member is asked for. None for a link or a device.


class BrokenArchiveError(InputError):
    """Nothing further can be read from the archive."""


def cut_off(name: str) -> BrokenArchiveError:
    return BrokenArchiveError(f"{name} is cut off. The members before the cut were read. Copy it again for the rest.")


def damaged(name: str, how: str) -> BrokenArchiveError:
    return BrokenArchiveError(
        f"{name} is damaged: {how}. Later members are lost, and earlier ones may be damaged too. Copy it again."
    )


class HeldBytes:
    """This Source is in memory, and travels to a worker with its task."""

    def __init__(self, data: bytes, name: str, identity: str | None) -> None:
        self._data, self.name, self.identity, self.size_bytes = data, name, identity, len(data)

    @contextmanager
    def open(self) -> Iterator[Stream]:
        with explaining(self.name):
            yield Stream(io.BytesIO(self._data))

    def has_changed(self) -> bool:
        return False


class _Tape:
    """It gives a Stream to tarfile and keeps watch, because tarfile takes a cut or a bad header for the end."""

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
        """Read to the very end, where the compression's checksum is."""
        if self.last != bytes(TAR_BLOCK_BYTES):
            raise damaged(self._name, "a header does not decode")
        if any(rest.count(0) < len(rest) for rest in in_pieces(self._stream.read)):
            raise damaged(self._name, "there is more after its end mark")
        if self._stream.damage or self._stream.cut:
            raise self._failure()


def tar_members(name: str, head: bytes, stream: Stream) -> Iterator[Member]:
    """Yield the members in one pass. `head` is the first block, which has been read from the stream already."""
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


def zip_members(name: str, file: IO[bytes]) -> Iterator[Member]:
    try:
        archive = zipfile.ZipFile(file)
    except DAMAGE:
        archive = None
    # In a cut archive, zipfile can find the directory of a zip that is one of the members.
    if archive is None or min((info.header_offset for info in archive.infolist()), default=1):
        yield from _salvage(name, file)
        raise cut_off(name)
    for info in archive.infolist():
        yield from _member(name, info, archive.open)


def _member(name: str, info: zipfile.ZipInfo, opener: Opener) -> Iterator[Member]:
    if not info.filename.endswith("/"):
        is_file = stat.S_IFMT(info.external_attr >> 16) in (0, stat.S_IFREG, stat.S_IFIFO)  # zip's mode for its stdin
        path = info.filename.replace("\\", "/")
        yield Member(path, info.file_size, _pieces(f"{name}/{path}", info, opener) if is_file else None)


def _pieces(name: str, info: zipfile.ZipInfo, opener: Opener) -> Iterator[bytes]:
    if info.flag_bits & ENCRYPTED:
        raise InputError(f"{name} is encrypted. Unpack the archive with its password.")
    try:
        if info.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            yield from in_pieces(opener(info).read)
        elif info.compress_type == zipfile.ZIP_BZIP2:  # zipfile puts no bound on what one read of it expands to.
            raw = copy.copy(info)
            raw.compress_type, raw.file_size = zipfile.ZIP_STORED, info.compress_size
            del raw.CRC  # bzip2 has its own.
            yield from decompress(opener(raw), CODECS[b"BZh"])
        else:
            raise InputError(f"{name} is packed by zip method {info.compress_type}. Pack it with deflate, the default.")
    except DAMAGE as error:
        raise InputError(f"{name} is damaged ({str(error) or 'it ends early'}). Copy the archive again.") from None


def _salvage(name: str, file: IO[bytes]) -> Iterator[Member]:
    """The directory is at the end, so a cut archive has none. But each member has a header of its own."""

    def opener(start: int, info: zipfile.ZipInfo) -> Any:
        file.seek(start)
        return zipfile.ZipExtFile(file, "r", info)

    size_bytes, offset = file.seek(0, os.SEEK_END), 0
    with suppress(*DAMAGE):
        while True:
            file.seek(offset)
            info, start, offset = _local_entry(file)
            if offset > size_bytes:
                return
            yield from _member(name, info, partial(opener, start))


def _local_entry(file: IO[bytes]) -> tuple[zipfile.ZipInfo, int, int]:
    """Return the member whose header is here, where its data starts, and where the next header does."""
    magic, flags, method, crc, packed, size, name_bytes, extra_bytes = LOCAL_HEADER.unpack(file.read(LOCAL_HEADER.size))
    if magic != ZIP_MEMBER:
        raise EOFError
    info = zipfile.ZipInfo(file.read(name_bytes).decode("utf-8" if flags & UTF_8 else "cp437"))
    extra, start = file.read(extra_bytes), file.tell()
    while extra and not extra.startswith(b"\x01\x00"):  # The zip64 field
        extra = extra[4 + int.from_bytes(extra[2:4], "little") :]
    if SEE_ZIP64 in (size, packed):
        size, packed = struct.unpack_from("<QQ", extra, 4)
    end = start + packed
    if flags & SIZES_FOLLOW:
        after = _end_of_deflate(file) if method == zipfile.ZIP_DEFLATED else end
        file.seek(after)
        if file.read(4) != DESCRIPTOR:  # This signature is optional.
            file.seek(after)
        sizes = struct.Struct("<IQQ" if extra else "<III")
        (crc, packed, size), end = sizes.unpack(file.read(sizes.size)), file.tell()
        if start + packed != after:
            raise EOFError
    info.flag_bits, info.compress_type, info.CRC, info.compress_size, info.file_size = flags, method, crc, packed, size
    return info, start, end


def _end_of_deflate(file: IO[bytes]) -> int:
    decoder = zlib.decompressobj(-zlib.MAX_WBITS)
    while not decoder.eof:
        data = decoder.unconsumed_tail or file.read(PIECE_BYTES)
        if not (decoder.decompress(data, PIECE_BYTES) or data):
            raise EOFError
    return file.tell() - len(decoder.unused_data)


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
