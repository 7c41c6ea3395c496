"""Text for a terminal. Nothing that a user wrote is read as markup or as a control sequence."""

import io
import shutil
from collections.abc import Collection, Iterable, Sequence
from typing import IO

from rich.console import Console
from rich.table import Table
from rich.text import Text

from searchtrace.present.flow_view import HEADINGS, FlowView
from searchtrace.present.text import TextTable, printable

COLOURS = {"early": "yellow", "at chokepoint": "green", "late": "red"}
UNLIMITED_COLUMNS = 10_000


class Screen:
    """Wraps to the terminal's width; in a pipe or a file, one line stays one line."""

    def __init__(self, out: IO[str]) -> None:
        self._out = out
        width = shutil.get_terminal_size().columns if out.isatty() else UNLIMITED_COLUMNS
        self._console = Console(file=out, width=width, highlight=False, force_jupyter=False)

    def _print(self, item: Text | Table) -> None:
        with self._console.capture() as captured:
            self._console.print(item)
        self._out.writelines(line.rstrip() + "\n" for line in captured.get().splitlines() or [""])

    def line(self, text: str = "", style: str = "") -> None:
        self._print(Text(printable(text), style))

    def table(self, headings: Sequence[str], rows: Iterable[Sequence[object]], numeric: Collection[str] = ()) -> None:
        """Only the last column wraps, unless the terminal is too narrow for that."""
        cells = [[Text(printable(cell), COLOURS.get(str(cell), "")) for cell in row] for row in rows]
        widths = [max(map(len, column)) + 2 for column in zip(headings, *cells, strict=True)]
        roomy = sum(widths[:-1]) + min(widths[-1], 14) <= self._console.width
        table = Table(box=None, pad_edge=False, header_style="bold")
        for at, heading in enumerate(headings, 1):
            table.add_column(
                Text(printable(heading)),
                justify="right" if heading in numeric else "left",
                overflow="fold",
                no_wrap=roomy and at < len(headings),
            )
        for row in cells:
            table.add_row(*row)
        self._print(table)

    def captioned(self, table: TextTable) -> None:
        self.line(table.caption, "bold")
        self.table(table.headings, table.rows, table.headings[table.text_columns : -table.last_text_columns or None])
        self.line()

    def flow(self, view: FlowView) -> None:
        for at, fact in enumerate(view.facts):
            self.line(fact, "" if at else "bold")
        if view.rows:
            self.line()
            self.table(HEADINGS, view.rows, numeric=("goodput", "headroom"))
        for note in view.footnotes:
            self.line(note, "dim")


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
