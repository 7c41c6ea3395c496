"""Cuts a qlog into headers and runs of whole events, so that msgspec can parse a file of any size piece by piece.

Only brackets are followed here. Both containers are then alike: events are the values at some depth.

ijson streams by itself, but takes longer just to parse a document than this takes to read it.
"""

import codecs
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from searchtrace.model import limits
from searchtrace.model.arrays import Array, first_true
from searchtrace.model.errors import InputError

CHUNK_BYTES = 1 << 18  # With its events, this stays in the processor's cache.
RECORD_SEPARATOR = b"\x1e"
TRACE_DEPTH, EVENTS_DEPTH = 3, 4  # {"traces": [{"events": [
EVENTS_KEY = re.compile(rb'"events"\s*:\s*\Z')
KEY_BYTES = 256  # Room for that key and any indentation after it
BLANK = b" \t\r\n\0"  # A crash can leave zeros at the end of a file.


class Brackets(NamedTuple):
    at: Array
    depth: Array  # After each
    opens: Array


def _brackets(text: bytes, depth: int) -> Brackets:
    """Those outside strings. `text` begins outside one, at this depth."""
    if b"\\" in text:
        text = text.replace(b"\\\\", b"..").replace(b'\\"', b"..")
    codes = np.frombuffer(text, np.uint8)
    folded = codes | 0x20  # Square brackets become braces.
    marks = np.flatnonzero((folded == ord("{")) | (folded == ord("}")) | (codes == ord('"')))
    among_marks = np.flatnonzero(codes[marks] != ord('"'))
    quotes_before = among_marks - np.arange(len(among_marks))
    at = marks[among_marks[quotes_before & 1 == 0]]
    opens = folded[at] == ord("{")
    return Brackets(at, depth + np.cumsum(2 * opens - 1), opens)


class Framer:
    """Call `outside` and `events` in turn, until `outside` finds no more events."""

    def __init__(self, read: Callable[[int], bytes]) -> None:
        self._read, self._depth, self._ended = read, 0, False
        self._text = b""
        self._found = _brackets(b"", 0)
        self._used = 0  # Of the text
        self._offset = 0  # Of the text, in the file
        self._fill()
        self._used = len(codecs.BOM_UTF8) * self._text.startswith(codecs.BOM_UTF8)
        self.cut = False  # The file ends inside a value.

    def _fill(self) -> bool:
        rest = self._text[self._used :]
        if len(rest) > limits.RECORD_BYTES:
            self._check_unfinished(rest)
            raise self._too_long()
        more = b"" if self._ended else self._read(max(CHUNK_BYTES, len(rest)))
        if not more:
            self._ended = True
            return False
        self._offset += self._used
        self._text, self._used = rest + more.replace(RECORD_SEPARATOR, b" "), 0
        self._found = _brackets(self._text, self._depth)
        return True

    def _too_long(self) -> InputError:
        return InputError(
            f"the record at byte {self._offset + self._used:,} is longer than the limit of "
            f"{limits.RECORD_BYTES >> 20} MiB. Remove it, or log without packet contents."
        )

    def _ahead(self) -> Brackets:
        first = self._found.at.searchsorted(self._used)
        return Brackets(*(column[first:] for column in self._found))

    def _take(self, ahead: Brackets, last: int) -> bytes:
        """The text up to and including that bracket."""
        if ahead.depth[: last + 1].max() > limits.QLOG_DEPTH:
            raise self._too_deep()
        start, self._used, self._depth = self._used, int(ahead.at[last]) + 1, int(ahead.depth[last])
        return self._text[start : self._used]

    def _too_deep(self) -> InputError:
        return InputError(
            f"JSON is nested deeper than the limit of {limits.QLOG_DEPTH} levels, after byte "
            f"{self._offset + self._used:,}. No QUIC stack writes that: check that the file is its log."
        )

    def outside(self) -> tuple[bytes, bool]:
        """The text up to the next list of events, or to the end of the top value. Also whether events follow."""
        while True:
            ahead = self._ahead()
            for index in np.flatnonzero((ahead.opens & (ahead.depth == EVENTS_DEPTH)) | (ahead.depth <= 0)).tolist():
                at = int(ahead.at[index])
                if ahead.depth[index] <= 0:
                    return self._take(ahead, index), False
                if self._text[at] == ord("[") and EVENTS_KEY.search(self._text, max(0, at - KEY_BYTES), at):
                    return self._take(ahead, index), True
            if ahead.depth.max(initial=0) > limits.QLOG_DEPTH:
                raise self._too_deep()
            if not self._fill():
                self.cut = True
                return b"", False

    def events(self) -> Iterator[bytes]:
        """Runs of whole events, until their list closes or the file ends."""
        depth = self._depth
        while True:
            ahead = self._ahead()
            closing = first_true(ahead.depth < depth) if depth else None
            whole = np.flatnonzero(ahead.depth[:closing] == depth)
            if len(whole):
                if ahead.at[whole[0]] - self._used > limits.RECORD_BYTES:
                    raise self._too_long()
                yield self._take(ahead, whole[-1])
            if closing is not None:
                self._check_unfinished(self._text[self._used : ahead.at[closing]])
                self._used, self._depth = int(ahead.at[closing]), depth
                return
            if not self._fill():
                rest = self._text[self._used :].strip(BLANK)
                self._check_unfinished(rest)
                self.cut = bool(rest or depth)
                return

    def _check_unfinished(self, rest: bytes) -> None:
        """A record that is broken in mid-file never closes either, and must not pass for the file's end."""
        if self._ahead().depth.max(initial=0) > limits.QLOG_DEPTH and _is_json_so_far(rest[: limits.QLOG_DEPTH]):
            raise self._too_deep()
        if not _is_json_so_far(rest):
            raise InputError(
                f"the JSON is damaged in the record at byte {self._offset + self._used:,}. "
                "Mend or remove that record, or copy the log again."
            )

    def has_more(self) -> bool:
        """Whether anything follows what was taken."""
        while not self._text[self._used :].strip(BLANK):
            self._used = len(self._text)
            if not self._fill():
                return False
        return True


def _is_json_so_far(text: bytes) -> bool:
    try:
        # A cut inside a number or a word reads as a bad one, so that last token is left off.
        msgspec.json.decode(text.lstrip(b"," + BLANK).rstrip(b"0123456789+-.eEtrufalsn"), type=msgspec.Raw)
    except msgspec.DecodeError as error:
        return "truncated" in str(error)
    except RecursionError:
        return True
    return False


def members(text: bytes) -> tuple[bytes, bytes]:
    """Of the text between two lists of events: the end of the earlier trace, and the start of the later one.

    Either is empty if there is no such trace. `text` begins with the earlier list's closing bracket, or is the file's
    start.
    """
    follows = text.startswith(b"]")
    found = _brackets(text, EVENTS_DEPTH * follows)
    ends = found.at[~found.opens & (found.depth == TRACE_DEPTH - 1)]
    starts = found.at[found.opens & (found.depth == TRACE_DEPTH)]
    has_later = len(starts) and found.depth[-1] == EVENTS_DEPTH
    return text[: ends[0] + 1] if follows and len(ends) else b"", text[starts[-1] :] if has_later else b""
