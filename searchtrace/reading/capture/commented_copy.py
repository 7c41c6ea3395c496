"""Copies a capture as pcapng, a block at a time, with comments added (draft-ietf-opsawg-pcapng).

A pcapng keeps all its blocks, and a pcap keeps its byte order and its unit of time. The parts of a rotated capture
are joined, so frames are counted on from part to part, as the reader counts them.
"""

import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import IO

from searchtrace.model import limits
from searchtrace.model.errors import InputError
from searchtrace.reading.capture import pcap, pcapng
from searchtrace.reading.capture.chains import LEAST_BLOCK_BYTES, RECORD_HEADER_BYTES, SECTION, is_possible
from searchtrace.reading.sources.source import Source, as_file, in_pieces

PREFIX = b"searchtrace: "  # It begins each comment of ours, so that Wireshark finds it and a later copy replaces it.
COMMENT, TIME_UNIT, FCS_LENGTH = 1, 9, 13  # Codes of options
MOST_OPTION_BYTES = 0xFFFF  # An option's length has 16 bits.
SECTION_HEADER_BYTES = 24
UNKNOWN_LENGTH = b"\xff" * 8  # Of a section. Comments make a stated length wrong.
STATES_FCS = 1 << 26  # With this bit of a pcap's link type, the top four give the checksum's length in 16-bit words.

Block = tuple[int, bytes, str]  # Its type, all its bytes, and its byte order


def commented_blocks(parts: Sequence[Source], by_frame: Mapping[int, Sequence[str]], of_file: str) -> Iterator[bytes]:
    """Yield the copy's blocks. Frames count from 1, and `of_file` becomes a comment on the first section."""
    frame, on_section = 0, [of_file]
    for kind, block, order in _blocks(parts):
        if kind == SECTION:
            block = _commented(block[:16] + UNKNOWN_LENGTH + block[24:], order, SECTION_HEADER_BYTES, on_section)
            on_section = []
        elif kind in (pcapng.PACKET, pcapng.OLD_PACKET):
            frame += 1
            if frame in by_frame or PREFIX in block:
                (kept_bytes,) = struct.unpack_from(order + "I", block, 20)
                options_at = pcapng.PACKET_HEADER_BYTES + kept_bytes + -kept_bytes % 4
                block = _commented(block, order, options_at, by_frame.get(frame, ()))
        yield block
    if frame < max(by_frame, default=0):
        raise _changed(parts[0])


def _changed(source: Source) -> InputError:
    return InputError(f"{source.name} changed after it was first read. Read it again.")


def _blocks(parts: Sequence[Source]) -> Iterator[Block]:
    """The reader has checked the files already. Like the reader, this leaves out a last record that is cut off."""
    last_header = b""
    for part in parts:
        with part.open() as stream:
            file = as_file(in_pieces(stream.read))
            if file.peek(4)[:4] == pcapng.MAGIC:
                last_header = b""
                yield from _pcapng_blocks(file, part)
            else:
                if (
                    header := file.read(pcap.FILE_HEADER_BYTES)
                ) != last_header:  # Parts that are alike share a section.
                    yield from _section_for(last_header := header)
                yield from _pcap_packets(file, pcap.Pcap(header), part)
            if stream.damage:
                raise _changed(part)


def _pcapng_blocks(file: IO[bytes], source: Source) -> Iterator[Block]:
    order = "<"
    while len(head := file.read(LEAST_BLOCK_BYTES)) == LEAST_BLOCK_BYTES:
        if head[:4] == pcapng.MAGIC:
            order = pcapng.BYTE_ORDERS.get(head[8:], order)
        kind, length = struct.unpack_from(order + "II", head)
        if not is_possible(length, limits.RECORD_BYTES):
            raise _changed(source)
        if len(block := head + file.read(length - LEAST_BLOCK_BYTES)) < length:
            return
        yield kind, block, order


def _section_for(header: bytes) -> Iterator[Block]:
    """Yield the two blocks that say what this header of a pcap says."""
    form = pcap.Pcap(header)
    order = form.order
    yield SECTION, _block(SECTION, struct.pack(order + "IHH", 0x1A2B3C4D, 1, 0) + UNKNOWN_LENGTH, order), order

    options = [(TIME_UNIT, bytes([9 if form.tick_ns == 1 else 6]))]
    (link,) = struct.unpack_from(order + "I", header, 20)
    if link & STATES_FCS:
        options.append((FCS_LENGTH, bytes([16 * (link >> 28)])))
    interface = struct.pack(order + "HHI", form.link_type, 0, form.snap_bytes) + _packed(options, order)
    yield pcapng.INTERFACE, _block(pcapng.INTERFACE, interface, order), order


def _pcap_packets(file: IO[bytes], form: pcap.Pcap, source: Source) -> Iterator[Block]:
    order, ticks_per_s = form.order, 10**9 // form.tick_ns
    record, packet = struct.Struct(order + "4I"), struct.Struct(order + "5I")
    while len(head := file.read(RECORD_HEADER_BYTES)) == RECORD_HEADER_BYTES:
        seconds, fraction, kept_bytes, wire_bytes = record.unpack(head)
        if kept_bytes > limits.RECORD_BYTES:
            raise _changed(source)
        if len(data := file.read(kept_bytes)) < kept_bytes:
            return
        high, low = divmod(seconds * ticks_per_s + fraction, 1 << 32)
        yield (
            pcapng.PACKET,
            _block(pcapng.PACKET, packet.pack(0, high, low, kept_bytes, wire_bytes) + data, order),
            order,
        )


def _commented(block: bytes, order: str, options_at: int, comments: Sequence[str]) -> bytes:
    """The block keeps its own options, but for the comments of an earlier copy."""
    own = list(pcapng.options_in(memoryview(block), options_at, len(block) - 4, order))
    options = [(code, value) for code, value in own if not (code == COMMENT and value.startswith(PREFIX))]
    for comment in comments:
        cut = (PREFIX + comment.encode(errors="backslashreplace"))[:MOST_OPTION_BYTES]
        options.append((COMMENT, cut.decode(errors="ignore").encode()))  # The cut may have split a character.
    if options == own:
        return block
    (kind,) = struct.unpack_from(order + "I", block)
    return _block(kind, block[8:options_at] + _packed(options, order), order)


def _packed(options: Sequence[tuple[int, bytes]], order: str) -> bytes:
    each = (struct.pack(order + "HH", code, len(value)) + value + bytes(-len(value) % 4) for code, value in options)
    return b"".join(each) + bytes(4)  # Four zeros end the options.


def _block(kind: int, body: bytes, order: str) -> bytes:
    padding = bytes(-len(body) % 4)
    head = struct.pack(order + "II", kind, len(body) + len(padding) + LEAST_BLOCK_BYTES)
    return head + body + padding + head[4:]
