"""The formats that can be read. A new one is a Recording, and one more entry in READERS."""

from collections.abc import Mapping

from searchtrace.model.errors import UnknownFormatError
from searchtrace.reading.capture.reader import unknown_format
from searchtrace.reading.inputs.capture_recording import CaptureRecording
from searchtrace.reading.inputs.log_recording import LogRecording
from searchtrace.reading.inputs.qlog_recording import QlogRecording
from searchtrace.reading.inputs.recording import Recording
from searchtrace.reading.inputs.siftr_recording import SiftrRecording
from searchtrace.reading.inputs.table_recording import TableRecording
from searchtrace.reading.sources.compression import TAR_BLOCK_BYTES, is_archive
from searchtrace.reading.sources.source import Source

# Tried in order, so the cheapest and surest test comes first.
READERS: tuple[type[Recording], ...] = (CaptureRecording, QlogRecording, SiftrRecording, TableRecording, LogRecording)
HEAD_BYTES = 65_536  # A format has to show within these.
MAGIC_BYTES = 4


def reader_for(source: Source, column_map: Mapping[str, str] | None = None) -> type[Recording]:
    """By content, never by name."""
    with source.open() as stream:
        head = stream.read(HEAD_BYTES)
    if is_archive(head):  # A log inside it would show through.
        raise unknown_format(source.name, head[:TAR_BLOCK_BYTES])
    for reader in READERS:
        if reader is TableRecording and column_map and TableRecording.recognises(head, column_map):
            return reader
        if reader.recognises(head):
            return reader
    if stream.damage or (stream.cut and len(head) < MAGIC_BYTES):
        what = stream.damage or "the compressed data ends at its start"
        raise UnknownFormatError(f"{source.name}: damaged at byte {len(head):,}, frame 1: {what}. Copy it again.")
    raise unknown_format(source.name, head, _what_table_lacks(head, column_map or {}))


def _what_table_lacks(head: bytes, column_map: Mapping[str, str]) -> str | None:
    from searchtrace.reading.sources.column_map import what_is_missing  # Late, because start-up is half of a short run
    from searchtrace.reading.sources.saved_table import header_titles

    titles = header_titles(head)
    return what_is_missing(titles, column_map) if titles else None
