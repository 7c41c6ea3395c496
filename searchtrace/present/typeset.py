"""Typesets tables as LaTeX, Markdown or HTML. Users' text stays text in each."""

import functools
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from searchtrace.present.text import TextTable, printable

if TYPE_CHECKING:
    import jinja2

LATEX = str.maketrans(
    {char: f"\\{char}" for char in "&%$#_{}"}
    | {char: f"{{{char}}}" for char in "[]*`"}  # After a row's end, [ and * would be read as its options.
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
)


def _latex(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", printable(text).translate(LATEX))


def _markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$@]|:(?=//)", r"\\\g<0>", printable(text))


def as_latex(table: TextTable, notes: Sequence[str]) -> str:
    def row(cells: Sequence[str]) -> str:
        texts = [
            _latex(cell) if at < table.text_columns else re.sub(r"-(?=\d)", "$-$", _latex(cell))
            for at, cell in enumerate(cells)
        ]
        return " & ".join(texts) + r" \\"

    columns = "".join("r" if numeric else "l" for numeric in table.numeric)
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs}",
            r"\begin{table*}",
            r"\centering\footnotesize",
            rf"\caption{{{_latex(table.caption)}.}}",
            rf"\begin{{tabular}}{{{columns}}}",
            *(r"\toprule", row(table.headings), r"\midrule", *map(row, table.rows), r"\bottomrule"),
            r"\end{tabular}",
            r"\par\smallskip\raggedright",
            *(rf"{_latex(note)}\par" for note in notes),
            r"\end{table*}",
        ]
    )


def as_markdown(table: TextTable, notes: Sequence[str]) -> str:
    heading, *rows = (f"| {' | '.join(map(_markdown, cells))} |" for cells in (table.headings, *table.rows))
    rule = "|" + "".join("---:|" if numeric else "---|" for numeric in table.numeric)
    lines = [f"{_markdown(table.caption)}.", "", heading, rule, *rows, "", *(f"- {_markdown(note)}" for note in notes)]
    return "\n".join(lines).rstrip()


@functools.cache
def template(name: str) -> "jinja2.Template":
    """Load a template of HTML. It escapes everything but the interactive page's own scripts, style and JSON."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("searchtrace.present"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(name)
