"""Numbers and users' text for people to read."""

import math
import unicodedata
from collections.abc import Sequence
from typing import Any, NamedTuple

REORDERING = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"  # They turn the text that follows around.


class TextTable(NamedTuple):
    caption: str
    headings: list[str]
    rows: list[list[str]]
    text_columns: int  # So many at the left hold text, and the rest numbers,
    last_text_columns: int = 0  # but for so many at the right.


def printable(text: object) -> str:
    """With control characters spelt out, so that a file name cannot drive the terminal."""
    if str(text).isprintable():
        return str(text)
    return "".join(
        ascii(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cs") or char in REORDERING else char
        for char in str(text)
    )


def number(value: Any, unit: str = "", digits: int = 3) -> str:
    """So many significant digits, never an exponent. Unknown is a dash."""
    if value is None or not math.isfinite(value):
        return "-"
    decimals = max(0, digits - 1 - math.floor(math.log10(abs(value)))) if value else 0
    return f"{value:,.{min(decimals, 6)}f} {unit}".rstrip()


def size(count_bytes: int) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count_bytes >= scale:
            return number(count_bytes / scale, unit)
    return f"{count_bytes} bytes"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def aligned(cells: Sequence[Sequence[str]], to_the_right: Sequence[bool]) -> list[str]:
    """Lines of columns. Not by rich, which takes minutes for the 100,000 tests that a rule can make."""
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    pads = [str.rjust if right else str.ljust for right in to_the_right]
    return [
        "  ".join(pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True)).rstrip()
        for row in cells
    ]
