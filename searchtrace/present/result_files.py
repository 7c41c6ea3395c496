"""Writes result rows to a file as CSV, JSON or Parquet, by the suffix of its name."""

import codecs
import os
from collections.abc import Iterable, Sequence
from itertools import islice
from types import ModuleType
from typing import IO, cast

from searchtrace.model.columns import Column, Row
from searchtrace.model.errors import SearchtraceError, UsageError
from searchtrace.present.tables import lines_of, write_lines
from searchtrace.system.atomic import check_writable, replacing

FORMATS = {"": "csv", ".csv": "csv", ".txt": "csv", ".json": "json", ".parquet": "parquet", ".pq": "parquet"}
PARQUET_GROUP_ROWS = 20_000


def arrow() -> ModuleType:
    try:
        import pyarrow.parquet
    except ImportError:
        raise SearchtraceError("Parquet needs pyarrow. Install it (pip install pyarrow), or use CSV.") from None
    return cast(ModuleType, pyarrow)


def check_output(path: str) -> str:
    """Return the format that the name asks for. Raise now if the file could not be written later."""
    suffix = os.path.splitext(path)[1].lower()
    if suffix not in FORMATS:
        raise UsageError(f"Results cannot be written as '{suffix}'. End the name in .csv, .parquet or .json.")
    if FORMATS[suffix] == "parquet":
        arrow()
    check_writable(path)
    return FORMATS[suffix]


def write_rows(path: str, columns: Sequence[Column], rows: Iterable[Row]) -> None:
    form = check_output(path)
    with replacing(path) as file:
        if form == "parquet":
            _write_parquet(file, columns, iter(rows))
        else:
            text = cast(IO[str], codecs.getwriter("utf-8")(file, "backslashreplace"))
            write_lines(text, form, columns, lines_of(form, columns, rows))


def _write_parquet(file: IO[bytes], columns: Sequence[Column], rows: Iterable[Row]) -> None:
    pa = arrow()
    kinds = {str: pa.string(), int: pa.int64(), float: pa.float64(), bool: pa.bool_()}
    schema = pa.schema([(column.name, kinds[column.kind]) for column in columns])
    with pa.parquet.ParquetWriter(file, schema) as writer:
        while group := list(islice(rows, PARQUET_GROUP_ROWS)):
            writer.write_table(pa.Table.from_pylist(group, schema))
