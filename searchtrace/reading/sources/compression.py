"""Recognises what a file is packed in, and decompresses it as a stream, telling a cut one from a damaged one.

The standard library's file classes will not do: they drop data on a cut, and take a damaged second
stream for the end of the file.
"""

import bz2
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

from searchtrace.model import limits

PIECE_BYTES = 1 << 18
XZ_STATE_BYTES = 1 << 20  # xz counts its own state, some 64 kB, with the dictionary.

ARCHIVE_NAME = re.compile(r"\.(zip|tgz|tbz2?|txz|tzst|tar(\.(gz|xz|bz2|zst))?)$", re.IGNORECASE)
WORKBOOK_NAME = re.compile(r"\.(xls[xmb]|ods|numbers)$", re.IGNORECASE)  # These are zip files too.
TAR_BLOCK_BYTES = 512
ZIP_MEMBER = b"PK\x03\x04"


class DamagedStreamError(Exception):
    """The compressed bytes do not decode."""


class WindowLimitError(Exception):
    """The stream may be sound, but decoding it takes more memory than the limit allows."""


def _zstd() -> Any:
    import zstandard

    return zstandard.ZstdDecompressor(max_window_size=limits.DECOMPRESSOR_BYTES).decompressobj()


def _drain_zlib(decoder: Any, data: bytes) -> Iterator[bytes]:
    while piece := decoder.decompress(data, PIECE_BYTES):
        yield piece
        if decoder.eof:
            return
        data = decoder.unconsumed_tail


def _drain_buffered(decoder: Any, data: bytes) -> Iterator[bytes]:
    yield decoder.decompress(data, PIECE_BYTES)
    while not (decoder.eof or decoder.needs_input):
        yield decoder.decompress(b"", PIECE_BYTES)


def _drain_zstd(decoder: Any, data: bytes) -> Iterator[bytes]:
    yield decoder.decompress(data)


Codec = tuple[Callable[[], Any], Callable[[Any, bytes], Iterator[bytes]], int]

# magic -> (new decoder, how to drain it, bytes fed at once). zstandard cannot cap its output, so it is
# fed so little that even its best ratio, 32768 to 1, stays small.
CODECS: dict[bytes, Codec] = {
    b"\x1f\x8b": (lambda: zlib.decompressobj(31), _drain_zlib, 1 << 16),
    b"BZh": (bz2.BZ2Decompressor, _drain_buffered, 1 << 16),
    b"\xfd7zXZ\0": (
        lambda: lzma.LZMADecompressor(memlimit=limits.DECOMPRESSOR_BYTES + XZ_STATE_BYTES),
        _drain_buffered,
        1 << 16,
    ),
    b"\x28\xb5\x2f\xfd": (_zstd, _drain_zstd, 512),
    b"\x50\x2a\x4d\x18": (_zstd, _drain_zstd, 512),  # pzstd starts with a skippable frame
}


def codec_for(head: bytes) -> Codec | None:
    return next((codec for magic, codec in CODECS.items() if head.startswith(magic)), None)


def decompress(file: IO[bytes], codec: Codec) -> Iterator[bytes]:
    """Yield the content in bounded pieces. Raises EOFError after the last piece of a cut stream."""
    new_decoder, drain, feed_bytes = codec
    decoder = None
    while data := file.read(feed_bytes):
        while data:
            if decoder is None:
                data = data.lstrip(b"\0")  # Padding may follow a stream.
                if not data:
                    break
                decoder = new_decoder()
            try:
                yield from drain(decoder, data)
            except Exception as error:  # Each library has its own type; bz2's is OSError.
                if any(words in str(error) for words in ("Memory usage limit", "too much memory")):
                    raise WindowLimitError(
                        f"was compressed with a window past the limit of {limits.DECOMPRESSOR_BYTES >> 20} MiB. "
                        "Unpack it first, with 'xz -d' or 'zstd -d --long=31'."
                    ) from error
                raise DamagedStreamError(str(error)) from error
            data = b""
            if decoder.eof:
                data, decoder = decoder.unused_data, None
    if decoder is not None:
        raise EOFError


def is_tar(head: bytes) -> bool:
    """Go by the first header's checksum, because the oldest format has no magic."""
    stated = re.fullmatch(rb" *([0-7]+)[ \0]+", head[148:156])
    return bool(stated and int(stated[1], 8) == sum(head[:148] + b" " * 8 + head[156:TAR_BLOCK_BYTES]))


def is_archive(head: bytes) -> bool:
    """Tell an archive by the first block of its decompressed content, without loading the code that reads one."""
    return head.startswith(ZIP_MEMBER) or is_tar(head)
