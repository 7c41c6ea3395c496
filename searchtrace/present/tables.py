"""Rows as CSV, JSON or a DataFrame. Users' text stays text in each."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import IO, TYPE_CHECKING

from searchtrace.model.arrays import Array
from searchtrace.model.columns import PANDAS_TYPES, Column, Row
from searchtrace.present.cells import csv_line
from searchtrace.present.text import printable

if TYPE_CHECKING:
    import pandas as pd

ROWS_AT_ONCE = 10_000


def lines_of(form: str, columns: Sequence[Column], rows: Iterable[Row]) -> Iterator[str]:
    """Make a line of csv or json for each row. A worker can do this, apart from the writing."""
    names = [column.name for column in columns]
    if form == "json":
        return (json.dumps({name: row.get(name) for name in names}, default=str) for row in rows)
    return (csv_line(map(row.get, names)) for row in rows)


def write_lines(out: IO[str], form: str, columns: Sequence[Column], lines: Iterable[str]) -> None:
    if form == "json":  # An array with one object on each line
        out.write("[")
        for count, line in enumerate(lines):
            out.write((",\n" if count else "\n") + line)
        out.write("\n]\n")
    else:
        lines = chain([csv_line(column.name for column in columns)], lines)
        for line in map(printable, lines) if out.isatty() else lines:  # JSON escapes control characters itself.
            out.write(line + "\n")


def as_rows(columns: Mapping[str, Array]) -> Iterator[Row]:
    for start in range(0, len(next(iter(columns.values()))), ROWS_AT_ONCE):
        block = (column[start : start + ROWS_AT_ONCE].tolist() for column in columns.values())
        for values in zip(*block, strict=True):
            yield dict(zip(columns, values, strict=True))


def to_rows(table: "pd.DataFrame") -> list[Row]:
    """Turn a table into rows, with None for what is unknown."""
    cells = table.astype(object).where(table.notna(), None).to_numpy().tolist()
    return [dict(zip(map(str, table.columns), row, strict=True)) for row in cells]


def to_frame(columns: Sequence[Column], rows: Iterable[Row]) -> "pd.DataFrame":
    import pandas as pd

    def frame(some: list[Row]) -> "pd.DataFrame":
        return pd.DataFrame(
            {
                name: pd.Series([row.get(name) for row in some], dtype=PANDAS_TYPES.get(kind))
                for name, kind, *_ in columns
            }
        )

    # A few at a time: as dictionaries, rows take ten times the room.
    remaining = iter(rows)
    parts = [frame(some) for some in iter(lambda: list(islice(remaining, ROWS_AT_ONCE)), [])]
    return pd.concat(parts, ignore_index=True) if len(parts) > 1 else parts[0] if parts else frame([])
