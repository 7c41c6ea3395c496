"""Gathers flows and their rules into one HTML file that needs nothing else."""

import json
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from searchtrace.model.errors import OutputError
from searchtrace.present.page.curves import ShownFlow, flow_data
from searchtrace.present.page.store import Data, Store
from searchtrace.present.plots.span import Span
from searchtrace.present.report_addresses import Addresses
from searchtrace.present.text import View, printable
from searchtrace.present.typeset import template
from searchtrace.version import __version__

# They run as one module, in this order.
SCRIPTS = ("data", "text", "state", "layers", "paint", "marks", "panels", "readout", "sidebar", "controls", "main")


class Document:
    """Flows are added first, and each section of the side bar then names those that its rules ran on."""

    def __init__(self, span: Span) -> None:
        self.store = Store(span)
        self._flows: list[Data] = []
        self._sections: list[Data] = []
        self._end_us = 0

    def add_flow(self, flow: ShownFlow, name: str, colour: str) -> int:
        """Return the flow's number, which its rules give as their `flow`."""
        self._flows.append(flow_data(flow, name, colour, self.store))
        self._end_us = max(self._end_us, flow.end_us)
        return len(self._flows) - 1

    def add_section(self, view: View, headings: Sequence[str], rules: Sequence[Data], flow: int | None) -> None:
        notes = [*view.footnotes, *(f"Warning ({notice.code}): {notice.message}" for notice in view.notices)]
        if view.table and view.table.caption:
            notes.insert(0, f"{view.table.caption}.")
        self._sections.append({"flow": flow, "facts": view.facts, "headings": headings, "rules": rules, "notes": notes})
        for rule in rules:
            if found := rule["given"]["exit"]:  # A predicted exit may lie past the end of the record.
                self._end_us = max(self._end_us, found["time_us"], *found.get("range_us", ()))

    def html(self, title: str, addresses: Addresses) -> str:
        span = self.store.span
        data = {"title": title, "flows": self._flows, "sections": self._sections}
        shown = _as_shown(data, addresses, {})
        shown["whole_us"] = [span.from_us, min(span.until_us, self._end_us + (self._end_us - span.from_us) // 100 + 1)]
        shown["is_part"] = span.until_us < self._end_us
        scripts = (Path(__file__).with_name("scripts") / f"{name}.js" for name in SCRIPTS)
        return template("page.html").render(
            title=shown["title"],
            version=__version__,
            # Without this character, no text of the user's can end the element that holds it.
            data=json.dumps(shown, separators=(",", ":")).replace("<", r"\u003c"),
            columns=self.store.as_base64(),
            script="\n".join(file.read_text("utf-8") for file in scripts),
            uplot_script=_of_uplot("uPlot.iife.js"),
            uplot_style=_of_uplot("uPlot.min.css"),
        )


def _as_shown(value: Any, addresses: Addresses, known: dict[str, str]) -> Any:
    """Copy the data with every text as a shared page may show it. Most texts come many times, so `known` keeps them."""
    if isinstance(value, str):
        if value not in known:
            known[value] = printable(addresses.shown(value))
        return known[value]
    if isinstance(value, dict):
        return {key: _as_shown(each, addresses, known) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_as_shown(each, addresses, known) for each in value]
    return value


def _of_uplot(name: str) -> str:
    """Read a file that the package uplot-python ships. Importing that package would load IPython, which is slow."""
    if not (found := find_spec("uplot")) or not found.origin:
        raise OutputError("The page needs the package uplot-python. Install it with: pip install uplot-python")
    return (Path(found.origin).with_name("static") / name).read_text("utf-8")
