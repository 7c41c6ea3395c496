"""The table of tests that someone's own code for a rule, a port, has written."""

import difflib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from typing import NamedTuple

from searchtrace.model.errors import InputError
from searchtrace.reading.sources.saved_table import AmbiguousNumberError, Numerals, SavedTable, column_key
from searchtrace.reading.sources.source import Source, Stream

LABELS = ("flow", "rule")  # `explain` writes these too, but they are no part of a test.
MISSPELT_SIMILARITY = 0.8  # Two swapped letters in "signal" or "frame" score this much or more.


class Cell(NamedTuple):
    text: str
    number: Decimal | None  # With as many digits as were written


class PortRow(NamedTuple):
    line: int
    cells: dict[str, Cell]


@dataclass
class PortTable:
    name: str
    columns: list[str]  # Those that are ours too, by our names and in our order
    unknown_columns: list[str]
    rows: list[PortRow]


def read_port_table(source: Source, our_columns: Sequence[str], most_rows: int) -> PortTable:
    with source.open() as stream:
        try:
            return _read(source.name, stream, our_columns, most_rows)
        except InputError as error:
            raise InputError(f"{source.name}: {error}") from None


def _read(name: str, stream: Stream, our_columns: Sequence[str], most_rows: int) -> PortTable:
    keys = {column: column_key(column) for column in our_columns}
    try:
        table = SavedTable(stream.read, [*keys.values(), *LABELS])
    except InputError:
        if not stream.offset:
            raise InputError("the file is empty. Check that the port ran and wrote its tests there.") from None
        raise InputError(f"no header was found. Write CSV with at least two of {', '.join(our_columns)}.") from None
    places = {column: table.names.index(key) for column, key in keys.items() if key in table.names}
    if not places:
        raise InputError(f"it has no column to compare. Write some of {', '.join(our_columns)}.")
    if twice := [column for column in places if table.names.count(keys[column]) > 1]:
        raise InputError(f"two columns are called {twice[0]}. Remove one.")
    unknown = [title for title in table.titles if column_key(title) not in (*keys.values(), *LABELS, "")]
    absent = [column for column in our_columns if column not in places]
    for title in unknown:
        if meant := difflib.get_close_matches(column_key(title), absent, n=1, cutoff=MISSPELT_SIMILARITY):
            raise InputError(f"the column '{title}' looks like our '{meant[0]}'. Use our name and unit, or remove it.")

    lines = list(islice(table.rows(), most_rows))
    if stream.damage or stream.cut:
        raise InputError("the compressed file is damaged or cut short. Copy it again.")
    numeric = [(row[at], False) for _, row in lines for at in places.values() if at < len(row)]
    numerals = Numerals(lambda: numeric, "." if table.separator == "," else None)
    rows = []
    for line, row in lines:
        if any(cell.strip() for cell in row[len(table.names) :]):
            raise InputError(f"line {line:,} has {len(row)} cells, and the header {len(table.names)}. Mend that line.")
        row += [""] * (len(table.names) - len(row))  # Spreadsheets may drop the empty cells at the end of a row.
        rows.append(PortRow(line, {column: _cell(row[at], numerals, line) for column, at in places.items()}))
    return PortTable(name, list(places), unknown, rows)


def _cell(text: str, numerals: Numerals, line: int) -> Cell:
    with suppress(ValueError):  # It is text, then.
        try:
            return Cell(text.strip(), numerals.as_written(text))
        except AmbiguousNumberError as error:
            raise InputError(f"line {line:,}: {text!r} {error}.") from None
    return Cell(text.strip(), None)
