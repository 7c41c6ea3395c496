"""Numbers and users' text for people to read."""

import math
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from searchtrace.model.notices import Notice

REORDERING = "\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"  # They turn the text that follows around.

Line = Mapping[Any, Any]  # A row of results, or of a DataFrame
Columns = list[tuple[str, str | Callable[[Line], str]]]  # Each heading, and its cell's key or a function for it


class TextTable(NamedTuple):
    caption: str
    headings: list[str]
    rows: list[list[str]]
    text_columns: int  # So many at the left hold text, and the rest numbers,
    last_text_columns: int = 0  # but for so many at the right.

    @property
    def numeric(self) -> list[bool]:
        count = len(self.headings)
        return [self.text_columns <= at < count - self.last_text_columns for at in range(count)]


class View(NamedTuple):
    """What the terminal and a notebook show of one flow or one what-if. The first fact is its heading."""

    facts: list[str]
    table: TextTable | None = None
    footnotes: Sequence[str] = ()
    notices: Sequence[Notice] = ()


def table_of(caption: str, lines: Iterable[Line], columns: Columns, text_columns: int, last: int = 0) -> TextTable:
    rows = [[cell(line) if callable(cell) else str(line[cell]) for _, cell in columns] for line in lines]
    return TextTable(caption, [heading for heading, _ in columns], rows, text_columns, last)


def printable(text: object) -> str:
    """With control characters spelt out, so that a file name cannot drive the terminal."""
    if str(text).isprintable():
        return str(text)
    return "".join(
        ascii(char)[1:-1] if unicodedata.category(char) in ("Cc", "Cs") or char in REORDERING else char
        for char in str(text)
    )


def is_known(value: Any) -> bool:
    return value is not None and math.isfinite(value)


def number(value: Any, unit: str = "", digits: int = 3) -> str:
    """So many significant digits, never an exponent. Unknown is a dash."""
    if not is_known(value):
        return "-"
    decimals = max(0, digits - 1 - math.floor(math.log10(abs(value)))) if value else 0
    return f"{value:,.{min(decimals, 6)}f} {unit}".rstrip()


def to_the_ms(time_s: Any) -> str:
    return f"{time_s:,.3f} s" if is_known(time_s) else "-"


def whole(value: Any) -> str:
    return f"{value:,.0f}" if is_known(value) else "-"


def count_cell(name: str, line: Line) -> str:
    return whole(line[name])


def percent(share: Any) -> str:
    """Only none is 0%, and only all is 100%."""
    if not is_known(share):
        return "-"
    return f"{share:.0%}" if share in (0, 1) or 0.005 < share < 0.995 else "<1%" if share < 0.5 else ">99%"


def with_range(line: Line, *names: str) -> str:
    """A value, and its two ends if they are known."""
    value, low, high = (number(line[name]) for name in names)
    return value if low == "-" else f"{value} ({low}-{high})"


def counts_text(count: Any, low: Any, high: Any) -> str:
    """Give a count with its range, unless the ends are the same."""
    return whole(count) if whole(low) == whole(high) else f"{whole(count)} ({whole(low)}-{whole(high)})"


def change_text(line: Line, name: str) -> str:
    """A relative change, with the interval that the columns NAME_low and NAME_high hold."""
    change, low, high = (is_known(line[n]) and f"{line[n]:+z.0%}" for n in (name, f"{name}_low", f"{name}_high"))
    ends = "" if not low else f" ({low} to {high})" if high else f" ({low} or more)"
    return f"{change}{ends}" if change else "-"


def from_to(first: Any, second: Any, as_text: Callable[[Any], str] = number) -> str:
    return f"{as_text(first)} to {as_text(second)}" if is_known(first) and is_known(second) else "-"


def size(count_bytes: int) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count_bytes >= scale:
            return number(count_bytes / scale, unit)
    return f"{count_bytes} bytes"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(words: Iterable[str]) -> str:
    """Each once: "a, b and c"."""
    *others, last = list(dict.fromkeys(words)) or [""]
    return f"{', '.join(others)} and {last}" if others else last


def aligned(cells: Sequence[Sequence[str]], to_the_right: Sequence[bool]) -> list[str]:
    """Lines of columns. Not by rich, which takes minutes for the 100,000 tests that a rule can make."""
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    pads = [str.rjust if right else str.ljust for right in to_the_right]
    return [
        "  ".join(pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True)).rstrip()
        for row in cells
    ]
