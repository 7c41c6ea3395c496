"""Bytes to the rows of a table, in each encoding and with each line ending."""

import io

import pytest

import searchtrace as st
from searchtrace.model import limits
from searchtrace.reading.sources.saved_table import HEAD_BYTES, SavedTable, has_header

KNOWN = ("a", "b")
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]


def rows(data):
    assert has_header(data[:HEAD_BYTES], KNOWN)
    return list(SavedTable(io.BytesIO(data).read, KNOWN).rows())


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("count", [1, HEAD_BYTES // 3], ids=["short", "first accent far down"])
def test_every_encoding_and_line_ending(encoding, newline, count):
    text = newline.join(["a,b", *["1,2"] * count, "3,Köln €", ""])
    assert rows(text.encode(encoding))[-2:] == [(count + 1, ["1", "2"]), (count + 2, ["3", "Köln €"])]


@pytest.mark.parametrize("shift", range(3))
def test_a_character_may_straddle_the_end_of_the_head(shift):
    cell = "x" * shift + "星" * HEAD_BYTES
    assert rows(f"a,b\n1,{cell}\n".encode()) == [(2, ["1", cell])]


def test_the_limit_on_a_line_is_exact():
    data = b"a,b\n1," + b"2" * (limits.LOG_LINE_BYTES - 2)
    assert len(rows(data + b"\r\n")) == 1
    with pytest.raises(st.InputError, match="past the limit"):
        rows(data + b"2\r\n")
