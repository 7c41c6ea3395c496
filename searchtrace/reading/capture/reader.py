"""One capture file as a series of batches, read in chunks and resumable at any of them."""

import codecs
import copy
import re
import threading
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import numpy as np

from searchtrace.model.errors import InputError, UnknownFormatError
from searchtrace.reading.capture import pcap, pcapng
from searchtrace.reading.capture.frames import PADDING_BYTES, Container, DamageError, FrameBatch
from searchtrace.reading.capture.headers import HeaderBatch
from searchtrace.reading.capture.layers import TOO_DEEP
from searchtrace.reading.sources.compression import is_tar
from searchtrace.reading.sources.source import Source, Stream

CHUNK_BYTES = 2 << 20
AHEAD_FROM_BYTES = 4 << 20  # A smaller file is done before a thread pays.
STRAY_DEEP_PACKETS = 100  # A few damaged packets can look endlessly nested; more than this is the file.

_CONVERT = "Convert it with 'editcap -F pcap'."
OTHER_FORMATS = {
    b"\x04\x22\x4d\x18": "compressed with lz4. Unpack it with 'lz4 -d'.",
    b"snoop\0": f"a snoop capture. {_CONVERT}",
    b"GMBU": f"a Network Monitor capture. {_CONVERT}",
    b"\x34\xcd\xb2\xa1": f"a modified pcap. {_CONVERT}",
    b"PK\x03\x04": "a zip archive or a workbook. Give an archive to 'searchtrace batch', or save a log as CSV.",
}
# Text that people bring in place of a capture or an ACK log, by a pattern near its start. The first match counts.
OTHER_TEXTS = {
    rb"\[CCRG\]|now_us[:= ]+\d": (
        "a raw kernel log of a SEARCH module. Turn one flow's lines into a CSV table with the columns now_us, "
        "bytes_acked, mss, rtt_us, tp_delivered, lost_pkt and snd_nxt, as the authors' test framework does."
    ),
    rb"\A(\xef\xbb\xbf)?(#.*\n|\s)*(\d+[ \t]*[\r\n]\s*)+\d*\Z": (
        "a Mahimahi trace, which describes a link and holds no flow. "
        "Predict on it with 'searchtrace whatif --path FILE:rtt_ms=50,queue_kb=500 --size-mb 5'."
    ),
    rb"\brtt:[\d.]+/[\d.]+ |Recv-Q +Send-Q": (
        "the output of 'ss', which samples a socket now and then and holds no ACKs. "
        "Capture at the sender with 'tcpdump -s 128 -w FILE', or give a table with a row for each ACK."
    ),
    rb"\[ ID\] Interval|\"test_start\"": (
        "a report of iperf, which has totals for each interval and no ACKs. "
        "Capture the same test at the sender with 'tcpdump -s 128 -w FILE'."
    ),
    rb"icmp_seq=\d": "the output of ping, which has RTTs and no transfer. Capture one with 'tcpdump -s 128 -w FILE'.",
    rb"tcp[_:]probe:|snd_nxt=0x|(?m:^\d+\.\d+ \S+:\d+ \S+:\d+ +\d+ (0x[0-9a-f]+|0) 0x)": (
        "a tcp_probe log, which has a smoothed RTT and not each ACK's sample. "
        "Capture at the sender with 'tcpdump -s 128 -w FILE'."
    ),
    rb"(?m:^(<\d+>)?\[ *\d+\.\d{6}\] )| kernel: ": (
        "a raw kernel log. Give a CSV table with a row for each ACK, or capture with 'tcpdump -s 128 -w FILE'."
    ),
    rb'frame\.(time|number)|tcp\.(seq|ack|analysis)|"_source"|<pdml|<psml|No\.\W+Time\W+Source|Frame 1: \d+ bytes'
    rb"|(\xe2\x86\x92|->) \S+ +TCP \d+ ": "a tshark or Wireshark export. Give the capture that it was made from.",
    rb'\A(\xef\xbb\xbf)?[\s\x1e]*(\{\s*["}]|\[\s*[\[{])': (
        "JSON, but no qlog, which has 'traces' or a 'trace'. Give a QUIC stack's qlog, a capture or an ACK log."
    ),
}

Item = TypeVar("Item")


@dataclass(frozen=True)
class Place:
    """Where a batch begins, with all that is needed to read on from there."""

    offset: int
    frames_before: int
    container: Container


@dataclass
class Tally:
    """What a reading met besides TCP packets."""

    frames: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    dropped_packets: int = 0
    truncated: bool = False
    file_bytes: int = 0  # Read so far, as stored
    wire_bytes: int = 0  # Of all frames
    not_tcp_bytes: int = 0  # Of those that hold another protocol over IP


def is_capture(head: bytes) -> bool:
    return head[:4] in pcap.MAGICS or head[:4] == pcapng.MAGIC


def unknown_format(name: str, head: bytes, as_table: str | None = None) -> UnknownFormatError:
    """Say what a file is that no reader takes. `as_table` says what it lacks, if it looks like a table."""
    if not head:
        return UnknownFormatError(f"{name} is empty. Capture again with 'tcpdump -s 128 -w FILE'.")
    what = next((text for magic, text in OTHER_FORMATS.items() if head.startswith(magic)), None)
    if is_tar(head):
        what = "a tar archive. Give it to 'searchtrace batch', which reads it in place."
    elif not what and (text := next((t for sign, t in OTHER_TEXTS.items() if re.search(sign, head)), None)):
        what = text
    elif b" > " in head[:300] and b"IP" in head[:300]:
        what = "tcpdump's text output. Capture again with 'tcpdump -w FILE'."
    what = what or as_table
    if not what and (b"\0" not in head or head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))):
        what = (
            "not a pcap, a pcapng or a qlog, and has no header that names columns. A table of ACKs needs one, "
            "with a time, the bytes acknowledged and an RTT. Or capture with 'tcpdump -s 128 -w FILE'."
        )
    what = what or (
        "not a pcap, a pcapng or an ACK log, nor a qlog. If it is a capture in another format, "
        "save it as pcap with Wireshark (an ETL file with etl2pcapng). Or capture with 'tcpdump -w FILE'."
    )
    return UnknownFormatError(f"{name} is {what}")


def first_place(source: Source, frames_before: int = 0) -> Place:
    with source.open() as stream:
        head = stream.read(pcap.FILE_HEADER_BYTES)
    if len(head) < pcap.FILE_HEADER_BYTES:
        raise InputError(f"{source.name} ends inside its file header. Copy or capture it again.")
    if head[:4] == pcapng.MAGIC:
        return Place(0, frames_before, pcapng.Pcapng())
    return Place(pcap.FILE_HEADER_BYTES, frames_before, pcap.Pcap(head))


def read_batches(source: Source, start: Place, tally: Tally) -> Iterator[tuple[Place, HeaderBatch]]:
    """The batches from `start` to the end of the file."""
    with source.open() as stream:
        stream.skip_to(start.offset)
        parsed = _frames(stream, start, tally)
        try:
            # Only decompressing gains from a thread. Parsing holds the interpreter's lock, as the caller's work does.
            is_slow = stream.is_compressed and source.size_bytes > AHEAD_FROM_BYTES
            with closing(ahead(parsed) if is_slow else parsed) as batches:
                for place, frames in batches:
                    batch = HeaderBatch(frames, place.frames_before, tally.skipped)
                    tally.wire_bytes += int(frames.wire_bytes.sum())
                    tally.not_tcp_bytes += frames.not_tcp_bytes
                    yield place, batch
                    del batch  # Or it would stay in memory while the next one is made.
                    if tally.skipped[TOO_DEEP] > STRAY_DEEP_PACKETS:
                        raise InputError(f"its packets are {TOO_DEEP}. Capture inside the tunnels.")
        except InputError as error:
            raise InputError(f"{source.name}: {error}") from None


def _frames(stream: Stream, place: Place, tally: Tally) -> Generator[tuple[Place, FrameBatch], None, None]:
    container, frames_at_start = copy.copy(place.container), place.frames_before
    data, size, starved = np.zeros(PADDING_BYTES, np.uint8), 0, True
    try:
        while True:
            added = 0
            if starved or size < CHUNK_BYTES // 2:
                room = max(CHUNK_BYTES, size)  # Grows with bytes really read, never with a claimed length
                tail, data = data[:size], np.empty(size + room + PADDING_BYTES, np.uint8)
                data[:size] = tail
                added = stream.read_into(data[size : size + room].data)
                size += added
                data[size : size + PADDING_BYTES] = 0
            frames, used = container.parse(data, size)
            if not used and starved and not added:
                break
            if len(frames.start):
                tally.frames += len(frames.start)
                tally.file_bytes = stream.file.tell()
                yield place, frames
            if used:
                place = Place(place.offset + used, place.frames_before + len(frames.start), copy.copy(container))
            data, size, starved = data[used:], size - used, not used
        if stream.damage:
            raise DamageError(stream.damage)
        container.check_tail(data[:size].tobytes())
    except DamageError as damage:
        offset, frame = place.offset + damage.at, place.frames_before - frames_at_start + damage.frames + 1
        remedy = f", or keep the sound part with 'editcap -r IN OUT 1-{frame - 1}'" if frame > 1 else ""
        raise InputError(
            f"damaged at byte {offset:,}, frame {frame:,}: {damage}. Copy or capture it again{remedy}."
        ) from None
    tally.dropped_packets += container.dropped_packets
    tally.truncated |= size > 0 or stream.cut


class _Fetch(threading.Thread, Generic[Item]):
    """It fetches one item. Importing concurrent.futures for that would take longer than a small capture does."""

    def __init__(self, items: Iterator[Item]) -> None:
        super().__init__(daemon=True)
        self._items, self._found = items, list[Item]()
        self._error: BaseException | None = None
        self.start()

    def run(self) -> None:
        try:
            self._found.append(next(self._items))
        except StopIteration:
            pass
        except BaseException as error:
            self._error = error

    def result(self) -> list[Item]:
        self.join()
        if self._error:
            raise self._error
        return self._found


def ahead(items: Iterator[Item]) -> Generator[Item, None, None]:
    """Read one step ahead in a thread, which pays because decompression releases the interpreter's lock."""
    fetch = _Fetch(items)
    try:
        while found := fetch.result():
            fetch = _Fetch(items)
            yield found.pop()
    finally:
        fetch.join()  # Before the caller closes the file
