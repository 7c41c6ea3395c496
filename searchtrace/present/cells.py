"""Values as the cells of a CSV file, where users' text must stay text."""

import re
from collections.abc import Iterable
from typing import Any

FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
NUMBER = re.compile(r"-?\d+(\.\d+)?")


def guard(text: str) -> str:
    """A leading apostrophe keeps a spreadsheet from running the cell."""
    return f"'{text}" if not text[:1].isalnum() and FORMULA.match(text) and not NUMBER.fullmatch(text) else text


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and FORMULA.match(text[1:]) else text


def cells(values: Iterable[Any]) -> list[Any]:
    return [guard(v) if isinstance(v, str) else "true" if v is True else "false" if v is False else v for v in values]
