"""Reads back what `batch`, `sweep`, `whatif` or `advise` wrote, even after a spreadsheet saved it."""

import json
import math
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, get_args

import pandas as pd

from searchtrace.model.columns import (
    ADVICE,
    GRID_PREFIX,
    OF_ADVICE,
    OF_TUNING,
    PANDAS_TYPES,
    RESULT,
    STATUSES,
    TUNING,
    VERDICTS,
    WHATIF,
    WHATIF_STATUSES,
    Column,
    Row,
    kind_of,
)
from searchtrace.model.errors import InputError
from searchtrace.model.trace import Ending
from searchtrace.present.cells import unguard
from searchtrace.present.result_files import arrow
from searchtrace.present.tables import to_rows
from searchtrace.present.upgrade import upgrade, with_groups_renamed
from searchtrace.reading.sources.compression import is_archive
from searchtrace.reading.sources.given import source_for
from searchtrace.reading.sources.saved_table import (
    HEAD_BYTES,
    AmbiguousNumberError,
    Numerals,
    SavedTable,
    column_key,
    has_header,
)
from searchtrace.reading.sources.source import Source, Stream
from searchtrace.reading.sources.url import parse_url
from searchtrace.stats.grouping import ALL, BANDS

KNOWN = {column.name: column for column in (*TUNING, *ADVICE, *WHATIF, *RESULT)}
GIVE_ADVICE = "Give a file that 'searchtrace advise -o' wrote."
TELLTALE = ("algorithm", "status", "verdict", "exit_s", "goodput_mbps", "valid_until_s", "predicted_s", "recorded_s")
REQUIRED = ("file", "algorithm", "status")
WORDS = {"status": STATUSES, "verdict": VERDICTS, "valid_until_reason": get_args(Ending)}
WORDS |= {"predicted_status": STATUSES, "predicted_verdict": VERDICTS}
NAMES = ("algorithm", "rule", "sender_rule", "recorded_rules")  # In these, "none" is a name and no gap.
EMPTY = ("", "na", "n/a", "#n/a", "nan", "<na>", "null", "none", "-")
YES = ("true", "1", "1.0", "yes", "wahr", "vrai", "verdadero", "vero")
NO = ("false", "0", "0.0", "no", "falsch", "faux", "falso")


def _form(head: bytes) -> str | None:
    if head.startswith(b"PAR1"):
        return "parquet"
    if re.match(rb'\s*\[\s*\{\s*("file"|[^{}]*"busy_change")', head):
        return "json"
    return "csv" if has_header(head, (*TELLTALE, *OF_ADVICE, *OF_TUNING)) else None


def is_result_file(path: str) -> bool:
    url = parse_url(path)  # To look at one is to fetch it, so only if its name says so.
    if not (re.fullmatch(r"[^*?\[]*\.(csv|json|parquet)", url.name, re.IGNORECASE) if url else os.path.isfile(path)):
        return False
    with source_for(path).open() as stream:
        return not is_archive(head := stream.read(HEAD_BYTES)) and _form(head) is not None


def load_results(path: str) -> pd.DataFrame:
    """Read a result file of any release. Every column of today is present, and empty if the file cannot give it."""
    source = source_for(path)
    with _errors_named(source.name):
        cells, numerals = _read_cells(source)
        declared = kind_of(map(_key, cells.columns))
        cells = _named(cells, declared)
        required = {ADVICE: ("flows", "rule", "sender"), TUNING: ("file", "rule")}.get(declared, REQUIRED)
        if missing := [name for name in required if name not in cells]:
            raise InputError(
                f"it has no column {', '.join(missing)}. Give a file that batch, sweep, whatif or advise wrote, "
                "without --columns."
            )
        return upgrade(cells, declared, partial(_typed, declared, required, numerals))


def load_recommended(advice: str | pd.DataFrame) -> list[tuple[dict[str, str], Row]]:
    """Find each group's names and its recommended row in what `advise` gave. A group's column holds "all" somewhere."""
    name = "The advice" if isinstance(advice, pd.DataFrame) else source_for(advice).name
    with _errors_named(name):
        cells, numerals = _as_text(advice) if isinstance(advice, pd.DataFrame) else _read_cells(source_for(advice))
        cells = with_groups_renamed(_named(cells, (*map(Column, BANDS), *ADVICE)))
        if "recommended" not in cells:
            raise InputError(f"it has no column recommended. {GIVE_ADVICE}")
        table = _typed(ADVICE, (), numerals, cells)
        table = table[table["recommended"].fillna(False) & table["busy_change"].notna()]
        if table.empty:
            raise InputError(f"it has no recommended row with a busy_change. {GIVE_ADVICE}")
    rows = [{key: value for key, value in row.items() if value is not None} for row in to_rows(table)]
    groups = [name for name in cells.columns if name in BANDS or any(row.get(name) == ALL for row in rows)]
    return [({name: row.get(name, "") for name in groups}, row) for row in rows]


@contextmanager
def _errors_named(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def _read_cells(source: Source) -> tuple[pd.DataFrame, Numerals]:
    """Read every cell as text, and say how the file spells numbers. The index says where each row stands."""
    with source.open() as stream:
        form = _form(stream.read(HEAD_BYTES))
    with source.open() as stream:
        if form not in ("parquet", "json"):
            return _csv_cells(stream)
        try:
            if form == "json":
                return _as_text(
                    pd.DataFrame(json.loads(b"".join(iter(lambda: stream.read(1 << 20), b""))), dtype=object)
                )
            table = pd.read_parquet(arrow().BufferReader(stream.file.read()), dtype_backend="numpy_nullable")
        except (ValueError, OSError, TypeError, AttributeError) as error:
            raise InputError(f"it is damaged ({error}). Copy or write it again.") from None
    return _as_text(table.reset_index(drop=not any(table.index.names)))


def _as_text(table: pd.DataFrame) -> tuple[pd.DataFrame, Numerals]:
    cells = table.astype(object).map(str, na_action="ignore").rename(columns=str)
    return cells.set_axis([f"row {at:,}" for at in range(1, len(cells) + 1)]), Numerals(list, ".")


def _csv_cells(stream: Stream) -> tuple[pd.DataFrame, Numerals]:
    table = SavedTable(stream.read, KNOWN)
    # Spreadsheets may drop empty cells at the end of a row, but never those before `version`.
    least = table.names.index("version") + 1 if "version" in table.names else 0
    width, rows = len(table.names), {}
    for line, row in table.rows():
        if len(row) < least or any(cell.strip() for cell in row[width:]):
            raise InputError(
                f"line {line:,}: the header has {table.width} cells and this row {len(row)}. Mend or remove it."
            )
        # Most cells repeat those of other rows, so a large file takes far less room if they are shared.
        rows[f"line {line:,}"] = [sys.intern(unguard(cell)) for cell in row[:width]]
    if stream.damage or stream.cut:
        raise InputError("its compressed data is damaged or cut short. Copy it again.")
    cells = pd.DataFrame(list(rows.values()), list(rows), dtype=object).reindex(columns=range(width))
    cells = cells.set_axis(table.titles, axis="columns")
    # With commas between its cells, the file is as batch wrote it unless it shows otherwise.
    return cells, Numerals(partial(_numeric_cells, cells), "." if table.separator == "," else None)


def _numeric_cells(cells: pd.DataFrame) -> Iterator[tuple[str, bool]]:
    """Yield each cell that should be a number, and whether it should be a whole one."""
    for title, texts in cells.items():
        name, kind, *_ = KNOWN.get(_key(title), Column(_key(title)))
        if kind in (int, float) or name.startswith(GRID_PREFIX):
            yield from ((text, kind is int) for text in texts.dropna().unique())


def _key(title: object) -> str:
    return column_key(unguard(str(title)))


def _named(cells: pd.DataFrame, declared: Sequence[Column]) -> pd.DataFrame:
    """Spell the known columns as they are declared, and drop those with no name. A label keeps its own spelling."""
    known = {column.name for column in declared}

    def name_of(title: str) -> str:
        key = _key(title)
        return key if key in known or key.startswith(GRID_PREFIX) else unguard(title).strip()

    # An index that pandas saved and read again is called "Unnamed: 0".
    has_name = [bool(_key(title)) and not _key(title).startswith("unnamed:") for title in cells.columns]
    return cells.loc[:, has_name].rename(columns=name_of)


def _typed(
    declared: Sequence[Column], required: Sequence[str], numerals: Numerals, cells: pd.DataFrame
) -> pd.DataFrame:
    """Give each column its type and its usual place. A column that is not declared is a label, or a grid's."""
    if not cells.columns.is_unique:
        raise InputError(f"it has two columns called {cells.columns[cells.columns.duplicated()][0]}. Remove one.")
    others = cells.columns.difference([column.name for column in declared], sort=False)
    grid = [Column(name) for name in others if name.startswith(GRID_PREFIX)]
    labels = [Column(name) for name in others if not name.startswith(GRID_PREFIX)]
    first = 1 if declared[0].name == "file" else 0  # Labels follow `file`, where there is one.
    columns = [*declared[:first], *labels, *declared[first:], *grid]
    cells = cells.reindex(columns=[column.name for column in columns])
    rows = pd.DataFrame({column.name: _values(numerals, column, cells[column.name]) for column in columns})
    for name in required:
        if (is_empty := rows[name].isna()).any():
            raise InputError(f"{cells.index[is_empty][0]}: {name} is empty. Mend or remove that row.")
    return rows.assign(**{column.name: _numbers_if_all_are(numerals, rows[column.name]) for column in grid})


def _values(numerals: Numerals, column: Column, cells: "pd.Series[Any]") -> "pd.Series[Any]":
    """Read a column's cells. Each different text is read once."""
    values = {}
    for where, cell in cells.dropna().drop_duplicates().items():
        try:
            values[cell] = _value(numerals, column, cell)
        except ValueError as error:
            raise InputError(f"{where}: {column.name} {cell[:40]!r} {error}. Mend that value.") from None
    return pd.Series([values.get(cell) for cell in cells.to_list()], dtype=PANDAS_TYPES[column.kind])


def _value(numerals: Numerals, column: Column, cell: str) -> Any:
    word, words = cell.strip().lower(), WORDS.get(column.name) if column.meaning else None
    if column.name == "status" and column not in RESULT:
        words = WHATIF_STATUSES
    if column.kind is str and not words:
        is_users = column.name == "file" or not column.meaning or (column.name in NAMES and word == "none")
        return None if not word or (word in EMPTY and not is_users) else cell.strip()
    if word in EMPTY:
        return None
    if words:
        if word not in words:
            raise ValueError(f"is none of {', '.join(words)}")
        return word
    if column.kind is bool:
        if word not in YES + NO:
            raise ValueError("is neither true nor false")
        return word in YES
    number = numerals.whole(cell) if column.kind is int else numerals.decimal(cell)
    if not (math.isfinite(number) and abs(number) < 2**63):
        raise ValueError("is too large")
    return number


def _numbers_if_all_are(numerals: Numerals, cells: "pd.Series[Any]") -> "pd.Series[Any]":
    try:
        return cells.map(numerals.decimal, na_action="ignore").astype(float)
    except AmbiguousNumberError as error:
        raise InputError(f"a value of {cells.name} {error}.") from None
    except ValueError:
        return cells.str.lower()
