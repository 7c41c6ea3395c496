"""Numbers as spreadsheets spell them."""

import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from functools import cached_property

OTHER_MARK = {",": ".", ".": ","}
SPACERS = re.compile(r"(?<=\d)[' \xa0\u202f\u2019](?=\d{3})")
EITHER_WAY = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}(?:\1\d{3})*(?:(?!\1)[.,]\d*)?")
PLAIN = re.compile(r"[+-]?(?:\d{1,20}|(?=[.,]\d))(?:([.,])\d{0,30})?(?:[eE][+-]?\d{1,3})?")


class AmbiguousNumberError(ValueError):
    """The file does not show whether the mark in a number such as 1,250 is its decimal mark."""


def _tidy(cell: str) -> str:
    return SPACERS.sub("", cell.strip().lstrip("'").replace("\u2212", "-"))


def _mark_shown(cell: str, whole: bool) -> str | None:
    """The decimal mark that this cell implies, if any."""
    text = _tidy(cell)
    if unclear := EITHER_WAY.fullmatch(text):
        # As a count, 1,250 cannot be a fraction. But 1.250 is often one, in a column of the wrong unit.
        return "." if whole and unclear[1] == "," and not text.endswith("000") else None
    if grouped := GROUPED.fullmatch(text):
        return OTHER_MARK[grouped[1]]
    return plain[1] if (plain := PLAIN.fullmatch(text)) else None


class Numerals:
    """Reads one file's cells. The likes of 1,250 go by the decimal mark that the whole file shows.

    `survey` gives every numeric cell of the file, and whether it must be whole. It is called only if such a
    number turns up. The methods raise ValueError, whose text says what is wrong with the cell.
    """

    def __init__(self, survey: Callable[[], Iterable[tuple[str, bool]]], usual_mark: str | None = None) -> None:
        self._survey, self._usual_mark = survey, usual_mark

    @cached_property
    def _marks(self) -> dict[str, str]:
        """Each decimal mark that the file shows, with the first cell that does."""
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
