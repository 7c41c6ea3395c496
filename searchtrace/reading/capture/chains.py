"""Each record of a capture says where the next begins, which no array operation can follow."""

from typing import Final

from librt.strings import read_u32_be, read_u32_le
from librt.vecs import append, vec
from mypy_extensions import i64

from searchtrace.model import limits
from searchtrace.model.arrays import Array
from searchtrace.model.vectors import int_array

RECORD_HEADER_BYTES: Final = 16  # Of pcap
SECTION: Final = 0x0A0D0D0A  # The type of pcapng's first block
LEAST_BLOCK_BYTES: Final = 12


def whole_records(data: bytes, is_big_endian: bool) -> tuple[Array, int]:
    """The offsets of pcap records, until one that is incomplete or too long; and where they end."""
    offsets, most_bytes = vec[i64](), i64(limits.RECORD_BYTES)
    at: i64 = 0
    while at + RECORD_HEADER_BYTES <= len(data):
        kept_bytes = _word(data, at + 8, is_big_endian)
        if at + RECORD_HEADER_BYTES + kept_bytes > len(data) or kept_bytes > most_bytes:
            break
        offsets, at = append(offsets, at), at + RECORD_HEADER_BYTES + kept_bytes
    return int_array(offsets), at


def whole_blocks(data: bytes, is_big_endian: bool) -> tuple[Array, int]:
    """The same for pcapng. A new section also ends them."""
    offsets, most_bytes = vec[i64](), i64(limits.RECORD_BYTES)
    at: i64 = 0
    while at + LEAST_BLOCK_BYTES <= len(data):
        kind, length = _word(data, at, is_big_endian), _word(data, at + 4, is_big_endian)
        if at + length > len(data) or not is_possible(length, most_bytes) or (kind == SECTION and at):
            break
        offsets, at = append(offsets, at), at + length
    return int_array(offsets), at


def is_possible(block_bytes: i64, most_bytes: i64) -> bool:
    return LEAST_BLOCK_BYTES <= block_bytes <= most_bytes and block_bytes % 4 == 0


def _word(data: bytes, at: i64, is_big_endian: bool) -> i64:
    return i64(read_u32_be(data, at) if is_big_endian else read_u32_le(data, at))
