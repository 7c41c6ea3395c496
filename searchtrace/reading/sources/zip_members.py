"""A zip archive's members. Nothing is ever extracted."""

import copy
import os
import stat
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import IO, Any

from searchtrace.model.errors import InputError
from searchtrace.reading.sources.archive_kind import ZIP_MEMBER
from searchtrace.reading.sources.compression import CODECS, PIECE_BYTES, DamagedStreamError, decompress
from searchtrace.reading.sources.member import Member, cut_off
from searchtrace.reading.sources.stream import in_pieces

LOCAL_HEADER = struct.Struct("<4s2xHH4xIIIHH")
ENCRYPTED, SIZES_FOLLOW, UTF_8 = 0x1, 0x8, 0x800  # Flags
DESCRIPTOR, SEE_ZIP64 = b"PK\x07\x08", 0xFFFFFFFF
DAMAGE = (zipfile.BadZipFile, zlib.error, DamagedStreamError, EOFError, ValueError, NotImplementedError, struct.error)

Opener = Callable[[zipfile.ZipInfo], IO[bytes]]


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
    """The member whose header is here, where its data starts, and where the next header does."""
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
        file.seek(after + 4 * (file.read(4) == DESCRIPTOR))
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
