"""What a command adds to the iterator over flows: progress, errors and warnings, rows, and the exit status."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence

import click

from searchtrace.cli.messages import complain, progress, warn
from searchtrace.model.columns import Column, Row
from searchtrace.model.errors import InputError
from searchtrace.present.tables import csv_lines, json_lines, write_csv_lines, write_json_lines
from searchtrace.present.text import counted
from searchtrace.reading.inputs.flows import ChosenFlow, Found, open_recordings
from searchtrace.reading.inputs.recording import Recording


class ExitStatus:
    """One bad file does not stop the others, but the command then fails at its end."""

    def __init__(self) -> None:
        self._refused = False

    def refuse(self, error: InputError) -> None:
        self._refused = True
        complain(error)

    def finish(self, any_result: bool) -> None:
        if self._refused or not any_result:
            raise click.exceptions.Exit(1)


def opened(files: Sequence[str], status: ExitStatus) -> Iterator[Recording]:
    with progress("Reading") as update:
        return open_recordings(files, status.refuse, update)


def if_fit(work: Callable[[ChosenFlow], Found], force: bool) -> Callable[[ChosenFlow], Found | None]:
    """`work`, after the flow's warnings. It gives None for a flow that cannot be replayed."""

    def checked(flow: ChosenFlow) -> Found | None:
        warn(flow.title, flow.trace.warnings(force))
        return work(flow) if flow.trace.is_fit(force) else None

    return checked


def among(flow: ChosenFlow) -> str:
    """Such as "(2 parts, largest of 7 flows)"."""
    files, flows = flow.whence.part_count, flow.whence.connection_count
    parts = [f"{files} parts"] * (files > 1)
    if flows > 1:
        is_largest = not (flow.selection.every or flow.trace.has("other-direction"))
        parts.append(f"{'largest' if is_largest else 'one'} of {counted(flows, 'flow')}")
    return f"({', '.join(parts)})" if parts else ""


def write(form: str, columns: Sequence[Column], rows: Iterable[Row]) -> None:
    write_lines(form, columns, lines_of(form, columns, rows))


def lines_of(form: str, columns: Sequence[Column], rows: Iterable[Row]) -> Iterator[str]:
    return (json_lines if form == "json" else csv_lines)(columns, rows)


def write_lines(form: str, columns: Sequence[Column], lines: Iterable[str]) -> None:
    if form == "json":
        write_json_lines(sys.stdout, lines)
    else:
        write_csv_lines(sys.stdout, columns, lines)
