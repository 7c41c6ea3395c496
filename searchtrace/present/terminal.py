"""Text for a terminal. Nothing that a user wrote is read as markup or as a control sequence."""

import io
from collections.abc import Collection, Iterable, Sequence
from typing import IO

from searchtrace.present.flow_view import HEADINGS, NUMERIC, FlowView
from searchtrace.present.text import TextTable, aligned, printable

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

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[object]], numeric: Collection[str] = ()) -> None:
        cells = [[printable(cell) for cell in row] for row in (headings, *rows)]
        if not self._console:
            print(*aligned(cells, [heading in numeric for heading in headings]), sep="\n", file=self._out)
            return
        from rich.table import Table
        from rich.text import Text

        # Only the last column wraps, unless the terminal is too narrow for that.
        widths = [max(map(len, column)) + 2 for column in zip(*cells, strict=True)]
        roomy = sum(widths[:-1]) + min(widths[-1], 14) <= self._console.width
        table = Table(box=None, pad_edge=False, header_style="bold")
        for at, heading in enumerate(cells[0], 1):
            table.add_column(
                Text(heading),
                justify="right" if heading in numeric else "left",
                overflow="fold",
                no_wrap=roomy and at < len(headings),
            )
        for row in cells[1:]:
            table.add_row(*(Text(cell, COLOURS.get(cell, "")) for cell in row))
        self._console.print(table)

    def captioned(self, table: TextTable) -> None:
        self.line(table.caption, "bold")
        self.table(table.headings, table.rows, table.headings[table.text_columns : -table.last_text_columns or None])
        self.line()

    def flow(self, view: FlowView) -> None:
        for at, fact in enumerate(view.facts):
            self.line(fact, "" if at else "bold")
        if view.rows:
            self.line()
            self._outcomes(view.rows)
        for note in view.footnotes:
            self.line(note, "dim")

    def _outcomes(self, rows: Sequence[Sequence[str]]) -> None:
        """Where the reasons would wrap into a thin column, they follow the table."""
        before_reasons = sum(max(map(len, column)) + 2 for column in list(zip(HEADINGS, *rows, strict=True))[:-1])
        if not self._console or self._console.width - before_reasons >= LEAST_REASON_WIDTH:
            self.table(HEADINGS, rows, NUMERIC)
            return
        self.table(HEADINGS[:-1], [row[:-1] for row in rows], NUMERIC)
        self.line()
        for name, *_, reason in rows:
            if reason:
                self.line(f"{name}: {reason}")


def flow_as_text(view: FlowView) -> str:
    Screen(out := io.StringIO()).flow(view)
    return out.getvalue().rstrip("\n")


def tables_as_text(tables: Iterable[TextTable], remarks: Iterable[str]) -> str:
    screen = Screen(out := io.StringIO())
    for table in tables:
        screen.captioned(table)
    for remark in remarks:
        screen.line(remark)
    return out.getvalue().rstrip("\n")
