"""The formats that can be read. A new one is a Recording, and one more entry in READERS."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from searchtrace.model.errors import UnknownFormatError
from searchtrace.reading.capture.reader import unknown_format
from searchtrace.reading.capture.survey import Progress
from searchtrace.reading.inputs.capture_recording import MAGIC_BYTES, CaptureRecording, begins_capture
from searchtrace.reading.inputs.log_recording import LogRecording, begins_log
from searchtrace.reading.inputs.qlog_recording import QlogRecording, begins_qlog
from searchtrace.reading.inputs.recording import Recording
from searchtrace.reading.sources.archive_kind import TAR_BLOCK_BYTES, is_archive
from searchtrace.reading.sources.source import Source


class Reader(NamedTuple):
    kind: str  # As in "x.pcap is a capture"
    recognises: Callable[[Callable[[int], bytes]], bool]  # Given a function for the content's first so many bytes
    open: Callable[[Sequence[Source], Progress | None], Recording]


# Tried in order, so the cheapest and surest test comes first.
READERS = (
    Reader("capture", begins_capture, CaptureRecording),
    Reader("qlog", begins_qlog, QlogRecording),
    Reader("log", begins_log, LogRecording),
)


def reader_for(source: Source) -> Reader:
    """By content, never by name."""
    seen = b""

    def head(size_bytes: int) -> bytes:
        nonlocal seen
        seen += stream.read(max(0, size_bytes - len(seen)))
        return seen[:size_bytes]

    with source.open() as stream:
        if is_archive(head(TAR_BLOCK_BYTES)):  # A log inside it would show through.
            raise unknown_format(source.name, seen)
        for reader in READERS:
            if reader.recognises(head):
                return reader
    if stream.damage or (stream.cut and len(seen) < MAGIC_BYTES):
        what = stream.damage or "the compressed data ends at its start"
        raise UnknownFormatError(f"{source.name}: damaged at byte {len(seen):,}, frame 1: {what}. Copy it again.")
    raise unknown_format(source.name, seen)
