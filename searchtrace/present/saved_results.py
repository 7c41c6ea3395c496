"""Reading back what `batch`, `sweep`, `whatif` or `advise` wrote, even after a spreadsheet saved it."""

import json
import math
import os
import re
from collections.abc import Iterator, Sequence
from typing import Any, get_args

import pandas as pd

from searchtrace.model.columns import (
    ADVICE,
    GRID_PREFIX,
    RESULT,
    STATUSES,
    TUNING,
    VERDICTS,
    WHATIF,
    WHATIF_STATUSES,
    Column,
    Row,
)
from searchtrace.model.errors import InputError
from searchtrace.model.old_labels import old_labels
from searchtrace.model.trace import Ending
from searchtrace.present.cells import unguard
from searchtrace.present.result_files import arrow
from searchtrace.present.tables import to_frame
from searchtrace.reading.sources.compression import is_archive
from searchtrace.reading.sources.given import source_for
from searchtrace.reading.sources.saved_table import HEAD_BYTES, AmbiguousNumberError, Numerals, SavedTable, has_header
from searchtrace.reading.sources.source import Source, Stream
from searchtrace.reading.sources.url import parse_url
from searchtrace.stats.bands import ALL, BANDS

KNOWN = {column.name: column for column in (*TUNING, *ADVICE, *WHATIF, *RESULT)}
ADVISED = {
    "recommended": Column("recommended", bool),
    **{name: Column(name, float) for name in ("busy_change", "busy_change_low", "busy_change_high")},
    **{name: Column(name) for name in ("rule", "sender", *BANDS)},
}
GIVE_ADVICE = "Give a file that 'searchtrace advise -o' wrote."
TELLTALE = ("algorithm", "status", "verdict", "exit_s", "goodput_mbps", "valid_until_s", "predicted_s", "recorded_s")
REQUIRED = ("file", "algorithm", "status")
OF_ADVICE = ("busy_change", "recommended")  # Only advice has these.
OF_TUNING = ("role", "resent_share")
WORDS = {"status": STATUSES, "verdict": VERDICTS, "valid_until_reason": get_args(Ending)}
WORDS |= {"predicted_status": STATUSES, "predicted_verdict": VERDICTS}
NAMES = ("algorithm", "rule", "sender_rule")  # In these, "none" is a name and no gap.
EMPTY = ("", "na", "n/a", "#n/a", "nan", "<na>", "null", "none", "-")
YES = ("true", "1", "1.0", "yes", "wahr", "vrai", "verdadero", "vero")
NO = ("false", "0", "0.0", "no", "falsch", "faux", "falso")


def is_advice(table: Any) -> bool:
    return isinstance(table, pd.DataFrame) and set(OF_ADVICE) <= set(table)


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
    """Every result column is present; those that the file lacks are empty."""
    source = source_for(path)
    with source.open() as stream:
        form = _form(stream.read(HEAD_BYTES))
    with source.open() as stream:
        try:
            if form in ("csv", None):
                table = SavedTable(stream.read, KNOWN)
                titles, cells = table.titles, _text_cells(table, stream)
                # With commas between its cells, the file is as batch wrote it unless it shows otherwise.
                numerals = Numerals(lambda: _numeric_cells(source), "." if table.separator == "," else None)
            else:
                (titles, cells), numerals = _typed_cells(stream, form), Numerals(list, ".")
            declared, columns = _columns(titles)
            names = [column.name for column in columns if column.name]
            required = {ADVICE: ("flows", "rule", "sender"), TUNING: ("file", "rule")}.get(declared, REQUIRED)
            if missing := [name for name in required if name not in names]:
                raise InputError(
                    f"it has no column {', '.join(missing)}. Give a file that batch, sweep, whatif or advise wrote."
                )
            if twice := [name for name in names if names.count(name) > 1]:
                raise InputError(f"it has two columns called {twice[0]}. Remove one.")
            labels = [c for c in columns if c.name and c not in declared and not c.name.startswith(GRID_PREFIX)]
            grid = [column for column in columns if column.name.startswith(GRID_PREFIX)]
            first = 0 if declared is ADVICE else 1  # Labels follow `file`, where there is one.
            rows = (_row(numerals, columns, *item, required) for item in cells)
            frame = to_frame([*declared[:first], *labels, *declared[first:], *grid], rows)
            for column in grid:
                frame[column.name] = _numbers_if_all_are(numerals, frame[column.name])
        except InputError as error:
            raise InputError(f"{source.name}: {error}") from None
    return frame


def load_recommended(advice: str | pd.DataFrame) -> list[tuple[dict[str, str], Row]]:
    """Each group's names and its recommended row, from what `advise` gave. A group's column is one that holds "all"."""
    if isinstance(advice, pd.DataFrame):
        name, titles = "The advice", list(map(str, advice.columns))
        values = advice.astype(object).where(advice.notna(), None).to_numpy().tolist()
        cells = [(f"row {at:,}", row) for at, row in enumerate(values, 1)]
        separator = ","
    else:
        name, (titles, cells, separator) = advice, _advice_cells(advice)
    columns = [_column(title, ADVISED) for title in titles]
    if ADVISED["recommended"] not in columns:
        raise InputError(f"{name} has no column recommended. {GIVE_ADVICE}")
    numeric = [at for at, column in enumerate(columns) if column.kind is float]
    numerals = Numerals(
        lambda: [(str(row[at]), False) for _, row in cells for at in numeric if at < len(row)],
        "." if separator == "," else None,
    )
    try:
        rows = [_row(numerals, columns, *item, required=()) for item in cells]
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    if not (rows := [row for row in rows if row.get("recommended") and row.get("busy_change") is not None]):
        raise InputError(f"{name} has no recommended row with a busy_change. {GIVE_ADVICE}")
    rows = [{key: value for key, value in row.items() if value is not None} for row in rows]
    names = [c.name for c in columns if c.name in BANDS or any(row.get(c.name) == ALL for row in rows)]
    return [({name: row.get(name, "") for name in names}, row) for row in rows]


def _advice_cells(path: str) -> tuple[list[str], list[tuple[str, Sequence[Any]]], str]:
    source = source_for(path)
    with source.open() as stream:
        head = stream.read(HEAD_BYTES)
    with source.open() as stream:
        try:
            if head.startswith(b"PAR1") or head.lstrip().startswith(b"["):
                titles, cells = _typed_cells(stream, "parquet" if head.startswith(b"PAR1") else "json")
                return titles, list(cells), ","
            table = SavedTable(stream.read, ADVISED)
            return table.titles, list(_text_cells(table, stream)), table.separator
        except InputError as error:
            raise InputError(f"{source.name}: {error} {GIVE_ADVICE}") from None


def _columns(titles: Sequence[str]) -> tuple[tuple[Column, ...], list[Column]]:
    """Those that this kind of file has, and its own. A name that only the other kind declares is a label."""
    names = {_column(title, KNOWN).name for title in titles}
    for kind, telling in ((ADVICE, OF_ADVICE), (TUNING, OF_TUNING)):
        if set(telling) <= names and (kind is ADVICE or "algorithm" not in names):
            return kind, [_column(title, {column.name: column for column in kind}) for title in titles]
    declared = WHATIF if "predicted_s" in names and "verdict" not in names else RESULT
    labels = old_labels([_column(title, KNOWN).name for title in titles])
    declared = tuple(column for column in declared if column.name not in labels)
    known = {column.name: column for column in declared}
    return declared, [_column(title, known) for title in titles]


def _column(title: str, known: dict[str, Column]) -> Column:
    name = re.sub(r"[\s-]+", "_", unguard(title).strip().lower())
    if name.startswith("unnamed:"):  # An index that pandas saved
        return Column("")
    return known.get(name) or Column(name if name.startswith(GRID_PREFIX) else unguard(title).strip())


def _text_cells(table: SavedTable, stream: Stream) -> Iterator[tuple[str, Sequence[Any]]]:
    # Spreadsheets may drop empty cells at the end of a row, but never those before `version`.
    least = table.names.index("version") + 1 if "version" in table.names else 0
    for line, row in table.rows():
        if len(row) < least or any(cell.strip() for cell in row[len(table.names) :]):
            raise InputError(
                f"line {line:,}: the header has {table.width} cells and this row {len(row)}. Mend or remove it."
            )
        yield f"line {line:,}", [unguard(cell) for cell in row]
    if stream.damage or stream.cut:
        raise InputError("its compressed data is damaged or cut short. Copy it again.")


def _numeric_cells(source: Source) -> Iterator[tuple[str, bool]]:
    with source.open() as stream:
        table = SavedTable(stream.read, KNOWN)
        columns = enumerate(_columns(table.titles)[1])
        yield from table.cells(
            {at: c.kind is int for at, c in columns if c.kind in (int, float) or c.name.startswith(GRID_PREFIX)}
        )


def _typed_cells(stream: Stream, form: str | None) -> tuple[list[str], Iterator[tuple[str, Sequence[Any]]]]:
    parquet = arrow().parquet if form == "parquet" else None
    try:
        if parquet:
            records = parquet.read_table(arrow().BufferReader(stream.file.read())).to_pylist()
        else:
            records = json.loads(b"".join(iter(lambda: stream.read(1 << 20), b"")))
        titles = list(records[0]) if records else list(REQUIRED)
        rows = [[record.get(title) for title in titles] for record in records]
    except (ValueError, OSError, AttributeError) as error:
        raise InputError(f"it is damaged ({error}). Copy or write it again.") from None
    return titles, ((f"row {at:,}", row) for at, row in enumerate(rows, 1))


def _row(
    numerals: Numerals, columns: Sequence[Column], where: str, cells: Sequence[Any], required: Sequence[str] = REQUIRED
) -> Row:
    row = {}
    for column, cell in zip(columns, cells, strict=False):
        if column.name and cell is not None and cell != "":
            try:
                row[column.name] = _value(numerals, column, str(cell))
            except ValueError as error:
                raise InputError(f"{where}: {column.name} {str(cell)[:40]!r} {error}. Mend that value.") from None
    if missing := [name for name in required if not row.get(name)]:
        raise InputError(f"{where}: {missing[0]} is empty. Mend or remove that row.")
    return row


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
