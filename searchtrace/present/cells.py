"""Values as the cells of a CSV file, where users' text must stay text."""

import csv
import re
from collections.abc import Iterable
from functools import lru_cache
from types import SimpleNamespace
from typing import Any

FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
NUMBER = re.compile(r"-?\d+(\.\d+)?")
_ECHO = SimpleNamespace(write=str)


def guard(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the cell."""
    return f"'{text}" if FORMULA.match(text) and not NUMBER.fullmatch(text) else text


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and FORMULA.match(text[1:]) else text


def csv_line(values: Iterable[Any]) -> str:
    """Without its end."""
    line = ",".join([_cell(value) for value in values])
    return line or '""'  # A reader would skip an empty line.


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return _quoted(value)
    return "" if value is None else "true" if value is True else "false" if value is False else str(value)


@lru_cache(maxsize=1024)
def _quoted(text: str) -> str:
    """Most texts come again in the next rows, and the writer is slow to search them."""
    # With \r\n as its terminator the writer quotes a cell that holds either character.
    return str(csv.writer(_ECHO).writerow([guard(text)]))[:-2] if text else ""
