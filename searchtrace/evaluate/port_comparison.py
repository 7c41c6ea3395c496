"""A port's tests against ours, in order, up to the first that differs."""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from searchtrace.model.columns import Row
from searchtrace.reading.inputs.port_table import Cell, PortRow, PortTable

OUR_DIGITS = 6  # The significant digits to which `explain` rounds a fraction
LEAST_DECIMALS = 3  # A port's 0.4 is read as 0.400, or else it could pass for a rounded 0.35.
HALF_A_MICROSECOND_S = Decimal("0.0000005")  # Times tell ACKs apart, so they may not be rounded further.
NO_VALUE = ("", "na", "n/a", "nan", "-nan", "inf", "-inf", "none", "null")  # `explain` leaves infinity empty too.


@dataclass
class Comparison:
    """Both rows are None if all tests agree. One is None if that side has no more tests."""

    agreed: int
    ours: Row | None
    theirs: PortRow | None
    differing_columns: list[str]
    left_out: int  # Our rows that say why no test was made, if the port does not list those

    @property
    def agrees(self) -> bool:
        return self.ours is None and self.theirs is None

    @property
    def same_ack(self) -> bool:
        """Whether the two rows are about one ACK, as far as the port's columns tell."""
        return "frame" not in self.differing_columns


def is_test(row: Row) -> bool:
    return row.get("not_tested") is None or row.get("event") is not None


def compare_tests(rows: Sequence[Row], port: PortTable) -> Comparison:
    """A port may list the ACKs on which it could make no test, or leave them all out. The closer reading counts."""
    tests = [row for row in rows if is_test(row)]
    readings = [_in_order(tests, port, len(rows) - len(tests)), _in_order(rows, port, 0)]
    return max(readings, key=lambda found: (found.agrees, found.agreed, found.same_ack, -len(found.differing_columns)))


def _in_order(rows: Sequence[Row], port: PortTable, left_out: int) -> Comparison:
    digits = {name: _Digits.of([row.cells[name] for row in port.rows]) for name in port.columns}
    for at, (ours, theirs) in enumerate(zip(rows, port.rows, strict=False)):
        if names := [
            name for name in port.columns if not _same(name, ours.get(name), theirs.cells[name], digits[name])
        ]:
            return Comparison(at, ours, theirs, names, left_out)
    count = min(len(rows), len(port.rows))
    return Comparison(count, next(iter(rows[count:]), None), next(iter(port.rows[count:]), None), [], left_out)


@dataclass
class _Digits:
    """How finely a column is written. A single cell cannot show that, because 0.5 may be short for 0.500000."""

    decimals: int
    significant: int

    @classmethod
    def of(cls, cells: Sequence[Cell]) -> "_Digits":
        numbers = [cell.number.as_tuple() for cell in cells if cell.number is not None]
        decimals = max((-int(number.exponent) for number in numbers), default=0)
        return cls(decimals, max((len(number.digits) for number in numbers), default=0))

    def step_at(self, number: Decimal) -> Decimal:
        """The port may round to so many decimals, as %.4f does, or to so many significant digits, as %.4g does."""
        decimals = min(self.decimals, self.significant - 1 - number.adjusted()) if number else self.decimals
        return Decimal(10) ** -max(decimals, LEAST_DECIMALS)


def _same(name: str, ours: Any, theirs: Cell, digits: _Digits) -> bool:
    text = theirs.text.casefold()
    if name == "not_tested":  # A port may give the reason in its own words, or as a flag.
        return (ours is None) == (text in (*NO_VALUE, "0", "false"))
    if ours is None:
        return text in NO_VALUE
    if isinstance(ours, bool):
        return text == str(ours).lower() or theirs.number == int(ours)
    if isinstance(ours, str):  # In CSV, an apostrophe keeps a spreadsheet from running the text.
        return text.lstrip("'") == ours.strip().casefold().lstrip("'")
    if theirs.number is None:
        return False
    if isinstance(ours, int):
        return theirs.number == ours
    our_number = Decimal(repr(ours))
    gap = abs(theirs.number - our_number)
    if name == "time_s":
        return gap < HALF_A_MICROSECOND_S
    our_step = Decimal(10) ** (our_number.adjusted() + 1 - OUR_DIGITS)
    return gap < (our_step + digits.step_at(theirs.number)) / 2
