"""Text for a terminal. Nothing that a user wrote is read as markup or as a control sequence."""

import io
from collections.abc import Iterable, Sequence
from typing import IO

from searchtrace.present.exit_table import HEADINGS, PREDICTED
from searchtrace.present.text import TextTable, View, aligned, printable

LEAST_REASON_WIDTH = 36  # Most reasons then take one line, and the longest three.
COLOURS = {"early": "yellow", "at chokepoint": "green", "late": "red"}


class Screen:
    """A terminal gets colour and wrapping. In a pipe or a file, one line stays one line."""

    def __init__(self, out: IO[str]) -> None:
        self._out, self._console = out, None
        if out.isatty():
            from rich.console import Console

            self._console = Console(file=out, highlight=False, markup=False, emoji=False, force_jupyter=False)

    def line(self, text: str = "", style: str = "") -> None:
        if self._console:
            self._console.print(printable(text), style=style)
        else:
            print(printable(text), file=self._out)

    def verbatim(self, text: str) -> None:
        """Never wrapped: the second half of a comment must not become a command when it is pasted."""
        print(printable(text), file=self._out)

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[object]], numeric: Sequence[bool]) -> None:
        cells = [[printable(cell) for cell in row] for row in (headings, *rows)]
        if not self._console:
            print(*aligned(cells, numeric), sep="\n", file=self._out)
            return
        from rich.table import Table
        from rich.text import Text

        # Only the last column wraps, unless the terminal is too narrow for that.
        widths = [max(map(len, column)) + 2 for column in zip(*cells, strict=True)]
        roomy = sum(widths[:-1]) + min(widths[-1], 14) <= self._console.width
        table = Table(box=None, pad_edge=False, header_style="bold")
        for at, heading in enumerate(cells[0]):
            fixed = roomy and at < len(headings) - 1
            table.add_column(Text(heading), justify="right" if numeric[at] else "left", overflow="fold", no_wrap=fixed)
        for row in cells[1:]:
            table.add_row(*(Text(cell, _style(cell, row)) for cell in row))
        self._console.print(table)

    def captioned(self, table: TextTable) -> None:
        self.line(table.caption, "bold")
        self.table(table.headings, table.rows, table.numeric)
        self.line()

    def tables(self, tables: Iterable[TextTable], notes: Iterable[str] = ()) -> None:
        for table in tables:
            self.captioned(table)
        for note in notes:
            self.line(note)

    def show(self, views: Iterable[View]) -> None:
        """Show the views without their notices, which a command gives on standard error."""
        for at, view in enumerate(views):
            if at:
                self.line()
            self._view(view)

    def _view(self, view: View) -> None:
        for at, fact in enumerate(view.facts):
            self.line(fact, "" if at else "bold")
        if table := view.table:
            if view.facts:
                self.line()
            if table.headings == HEADINGS:
                self._outcomes(table.rows)
            else:
                self.line(table.caption, "bold")
                self.table(table.headings, table.rows, table.numeric)
        for note in view.footnotes:
            self.line(note, "dim")

    def _outcomes(self, rows: Sequence[Sequence[str]]) -> None:
        """Where the reasons would wrap into a thin column, they follow the table."""
        before_reasons = sum(max(map(len, column)) + 2 for column in list(zip(HEADINGS, *rows, strict=True))[:-1])
        left = [False] * len(HEADINGS)
        if not self._console or self._console.width - before_reasons >= LEAST_REASON_WIDTH:
            self.table(HEADINGS, rows, left)
            return
        self.table(HEADINGS[:-1], [row[:-1] for row in rows], left[:-1])
        self.line()
        for name, *_, reason in rows:
            if reason:
                self.line(f"{name}: {reason}")


def _style(cell: str, row: Sequence[str]) -> str:
    """A verdict has its colour, and what is predicted is in italics."""
    colour = "red" if cell.endswith("too late to avoid the loss") else COLOURS.get(cell.partition(",")[0], "")
    is_predicted = PREDICTED in row[1:2] or cell.endswith(f"({PREDICTED})")
    return f"italic {colour}" if is_predicted else colour


def view_as_text(view: View) -> str:
    (screen := Screen(out := io.StringIO())).show([view])
    for notice in view.notices:
        screen.line(f"warning ({notice.code}): {notice.message}")
    return out.getvalue().rstrip("\n")


def tables_as_text(tables: Iterable[TextTable], remarks: Iterable[str]) -> str:
    Screen(out := io.StringIO()).tables(tables, remarks)
    return out.getvalue().rstrip("\n")
