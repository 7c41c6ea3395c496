"""Tables saved as text, with their numbers, in whatever way a spreadsheet or an editor left them."""

import codecs
import csv
import io
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from decimal import Decimal
from functools import cached_property
from itertools import pairwise
from typing import Any

from searchtrace.model import limits
from searchtrace.model.errors import InputError
from searchtrace.reading.sources.source import as_file, in_pieces

SEPARATORS = ",;\t| "
HEAD_BYTES = 16_384  # The header has to lie within these.

Read = Callable[[int], bytes]

OTHER_MARK = {",": ".", ".": ","}
SPACERS = re.compile(r"(?<=\d)[' \xa0\u202f\u2019](?=\d{3})")
EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d*)?")
PLAIN = re.compile(r"[+-]?(?:\d{1,20}|(?=[.,]\d))(?:([.,])\d{0,30})?(?:[eE][+-]?\d{1,3})?")


def _as_windows_text(error: Any) -> tuple[str, int]:
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


# Bytes that are not Unicode are what Excel's plain "CSV" writes.
codecs.register_error("searchtrace-cp1252", _as_windows_text)


def _text(read: Read) -> io.TextIOWrapper:
    """JSON's test tells the Unicode forms apart by their first bytes. Statistical guessers misread tables of digits."""
    file = as_file(in_pieces(read, HEAD_BYTES))
    return io.TextIOWrapper(file, json.detect_encoding(file.peek()), "searchtrace-cp1252")


def column_key(name: str) -> str:
    """A header cell as the name it stands for, whatever its case and spacing."""
    return re.sub(r"[\s-]+", "_", name.strip().strip("#\"'\ufeff\u200b").strip().lower())


def _cells(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []


def header_separator(line: str, known: Collection[str]) -> str | None:
    """The separator, if this line names at least two of the known columns."""
    scores = {mark: sum(column_key(cell) in known for cell in _cells(line, mark)) for mark in SEPARATORS}
    best = max(scores, key=scores.__getitem__)
    most_of_it = best != " " or 2 * scores[best] > len(line.split())  # Not a sentence that names two
    return best if scores[best] >= 2 and most_of_it else None


def has_header(head: bytes, known: Collection[str]) -> bool:
    lines = _text(io.BytesIO(head[:HEAD_BYTES]).read).read().splitlines()
    return any(header_separator(line, known) for line in lines[:100])


def header_titles(head: bytes, known: Collection[str] = ()) -> list[str]:
    """Return the cells of the line that names known columns, or else of the first with words above numbers."""
    text = _text(io.BytesIO(head[:HEAD_BYTES]).read).read()
    lines = [line for line in text.splitlines()[:100] if line.strip(SEPARATORS)]
    for line in lines:
        if separator := header_separator(line, known):
            return [cell.strip() for cell in _cells(line, separator)]
    for line, below in pairwise(lines):
        for separator in "\t;|, ":  # A comma or a space may also lie within a cell, so they come last.
            titles, cells = ([cell.strip() for cell in _cells(each.strip(" "), separator)] for each in (line, below))
            are_words = "".join(titles).isprintable() and not any(map(_is_number, titles))
            if are_words and len(titles) == len(cells) and sum(map(_is_number, cells)) >= 2:
                return titles
    return []


def _is_number(cell: str) -> bool:
    return bool(PLAIN.fullmatch(_tidy(cell)))


def text_lines(read: Read) -> Iterator[str]:
    text = _text(read)
    while line := text.readline(limits.LOG_LINE_BYTES + 1):
        if len(line.removesuffix("\n")) > limits.LOG_LINE_BYTES:
            raise InputError(
                f"a line is past the limit of {limits.LOG_LINE_BYTES:,} characters. Save the table again as CSV."
            )
        yield line


class SavedTable:
    """The header is the first line that names known columns. Empty rows and repeated headers are skipped."""

    def __init__(self, read: Read, known: Collection[str]) -> None:
        self._lines, self._header_line = text_lines(read), 0
        self.ends_mid_line = False
        for line in self._lines:
            self._header_line += 1
            if separator := header_separator(line, known):
                self.separator = separator
                self.titles = [cell.strip() for cell in _cells(line, separator)]
                self.names = [column_key(cell) for cell in self.titles]
                self.width = max(at for at, name in enumerate(self.names, 1) if name)
                return
        raise InputError(f"no line names its columns. The header needs {', '.join(list(known)[:4])} and so on.")

    def _watched(self) -> Iterator[str]:
        for line in self._lines:
            self.ends_mid_line = not line.endswith("\n")
            yield line

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Each data row, with its line number in the file."""
        reader = csv.reader(self._watched(), delimiter=self.separator, skipinitialspace=True)
        try:
            for cells in reader:
                if "".join(cells).strip(" \t\xa0\x1a") and not self._is_header_or_comment(cells):
                    yield self._header_line + reader.line_num, cells
        except csv.Error as error:
            line = self._header_line + reader.line_num
            raise InputError(f"line {line:,} is not CSV ({error}). Check its quotes.") from None

    def cells(self, tags: Mapping[int, bool]) -> Iterator[tuple[str, bool]]:
        """Every cell of the columns at these places, each with its column's tag."""
        for _, row in self.rows():
            yield from ((row[at], tag) for at, tag in tags.items() if at < len(row))

    def _is_header_or_comment(self, cells: list[str]) -> bool:
        if cells[0][:1].isdigit():
            return False
        return (len(cells) == 1 and cells[0].startswith("#")) or list(map(column_key, cells)) == self.names


class AmbiguousNumberError(ValueError):
    """The file does not show whether the mark in a number such as 1,250 is its decimal mark."""


def _tidy(cell: str) -> str:
    return SPACERS.sub("", cell.strip().lstrip("'").replace("\u2212", "-"))


def _mark_shown(cell: str, whole: bool) -> str | None:
    """Return the decimal mark that this cell implies, if any."""
    text = _tidy(cell)
    if unclear := EITHER_WAY.fullmatch(text):
        # As a count, 1,250 cannot be a fraction. But 1.250 is often one, in a column of the wrong unit.
        return "." if whole and unclear[1] == "," and not text.endswith("000") else None
    if grouped := GROUPED.fullmatch(text):
        return OTHER_MARK[grouped[1]]
    return plain[1] if (plain := PLAIN.fullmatch(text)) else None


class Numerals:
    """It reads the numbers in one file's cells. The likes of 1,250 go by the decimal mark that the whole file shows.

    `survey` gives every numeric cell of the file, and whether it must be whole. It is called only if such a
    number turns up. The methods raise ValueError, whose text says what is wrong with the cell.
    """

    def __init__(self, survey: Callable[[], Iterable[tuple[str, bool]]], usual_mark: str | None = None) -> None:
        self._survey, self._usual_mark = survey, usual_mark

    @cached_property
    def _marks(self) -> dict[str, str]:
        """Return each decimal mark that the file shows, with the first cell that does."""
        marks: dict[str, str] = {}
        for cell, whole in self._survey():
            if ("." in cell or "," in cell) and (mark := _mark_shown(cell, whole)):
                marks.setdefault(mark, cell.strip())
        return marks

    def _is_decimal_mark(self, mark: str) -> bool:
        if len(self._marks) == 1:
            return mark in self._marks
        if not self._marks and mark == self._usual_mark:
            return True
        why = "has both {!r} and {!r}".format(*self._marks.values()) if self._marks else "does not show which"
        raise AmbiguousNumberError(
            f"could have a thousands or a decimal mark, and the file {why}; save it with plain numbers"
        )

    def _read(self, cell: str) -> Decimal:
        text = _tidy(cell)
        if unclear := EITHER_WAY.fullmatch(text):
            return Decimal(text.replace(unclear[1], "." if self._is_decimal_mark(unclear[1]) else ""))
        if grouped := GROUPED.fullmatch(text):
            text = text.replace(grouped[1], "")
        if not PLAIN.fullmatch(text):
            raise ValueError("is not a number" if text else "is empty")
        return Decimal(text.replace(",", "."))

    def as_written(self, cell: str) -> Decimal:
        """Return the number with all its digits, even zeros at the end."""
        return self._read(cell)

    def decimal(self, cell: str) -> float:
        return float(self._read(cell))

    def whole(self, cell: str) -> int:
        if cell.strip().lower() in ("true", "false"):
            return int(cell.strip().lower() == "true")
        number = self._read(cell)
        if number != number.to_integral_value():
            raise ValueError("is not a whole number")
        if int(number.as_tuple().exponent) > 0 and number:
            raise ValueError("has lost digits to an exponent; export it again, formatted as plain numbers")
        return int(number)
