"""A command adds these to the pipeline: progress, errors and warnings, rows, figures, and the exit status."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import click

from searchtrace.cli.messages import complain, running, tell, users_rules, warn
from searchtrace.evaluate.analysis import Analysis
from searchtrace.model.columns import Column, Row, with_labels
from searchtrace.model.errors import InputError, SearchtraceError, UsageError
from searchtrace.model.notices import Notice
from searchtrace.present.chosen_columns import chosen_columns
from searchtrace.present.tables import lines_of, write_lines
from searchtrace.present.text import aligned, printable
from searchtrace.reading.inputs.recording import Recording
from searchtrace.run.job import ChosenFlow, Job
from searchtrace.run.pipeline import Labels, Run

MOST_FIGURES = 20


class Checked(NamedTuple):
    title: str
    notices: list[Notice]
    is_fit: bool
    found: Any


def if_fit(work: Callable[[ChosenFlow], Any], **job: Any) -> Job[Checked]:
    def checked(flow: ChosenFlow) -> Checked:
        notices = flow.trace.warnings(flow.whence.options.force)
        return Checked(flow.title, notices, flow.is_fit, work(flow) if flow.is_fit else None)

    return Job(checked, **job)


def _refuse(outcomes: Iterable[object]) -> bool:
    """Print each bad file's error, and say whether there was one. The command goes on, and fails at its end."""
    errors = [found for found in outcomes if isinstance(found, SearchtraceError)]
    for error in errors:
        if not isinstance(error, InputError):
            raise error
        complain(error)
    return bool(errors)


def opened(files: Sequence[str], labels: str | None = None) -> tuple[list[Recording], bool]:
    """Return the files that could be opened, and whether any was refused."""
    with running("Reading", counts=False, labels=labels, jobs=1, cache=False) as settings:
        found = list(Run(files, [], settings).recordings())
    return [each for each in found if not isinstance(each, SearchtraceError)], _refuse(found)


class Pictures:
    """This keeps the flows that --plot is to draw, and then writes an overlay, or a figure for each."""

    most_flows = MOST_FIGURES

    def __init__(self, path: str | None, kind: str, time_s: str | None = None) -> None:
        self.path, self.kind, self._time_s = path, kind, time_s
        if path is None and time_s is not None:
            raise UsageError("--plot-time is the time range of a figure. Name its file with --plot.")
        self._analyses: list[Analysis] = []
        self._left_out = 0
        self.recordings: Sequence[Recording] = ()  # The inputs, once they are open
        if path is not None:
            from searchtrace.api import figures

            figures.checked_range(kind, time_s)

    def offer(self, analysis: Analysis) -> None:
        if self.path is not None and analysis.fit:
            if len(self._analyses) < self.most_flows:
                self._analyses.append(analysis)
            else:
                self._left_out += 1

    def save(self) -> None:
        if self.path is None:
            return
        from searchtrace.api import figures
        from searchtrace.present.plots import canvas

        names = {analysis.name for analysis in self._analyses}
        if len(names) == len(self._analyses) and figures.can_overlay(self.kind, self._analyses):
            figures.draw_together(self.kind, self._analyses, figure := canvas.blank_figure(), self._time_s)
            canvas.save(figure, self.path)
            tell(f"Wrote {self.path}")
            return
        stem, suffix = os.path.splitext(self.path)
        drawn = self._analyses[:1] if self.kind == "mean-rtts" else self._analyses
        for analysis in drawn:  # A bad time range is refused before any figure is written.
            figures.checked_range(self.kind, self._time_s).span(analysis, 0)
        for number, analysis in enumerate(drawn, 1):
            figures.draw(self.kind, analysis, self._analyses, None, figure := canvas.blank_figure(), self._time_s)
            canvas.save(figure, path := f"{stem}-{number}{suffix}" if len(drawn) > 1 else self.path)
            tell(f"Wrote {path}: {analysis.name} {analysis.trace.endpoints}" if len(drawn) > 1 else f"Wrote {path}")
        if self._left_out or not drawn:
            tell(f"Only the first {MOST_FIGURES} flows were used." if drawn else "No figure: nothing was replayed.")


class Flows:
    """This runs a job on the named files. `how` holds the command's options, as Settings names them."""

    def __init__(self, files: Sequence[Any], job: Job[Checked], pictures: Pictures | None = None, **how: Any) -> None:
        self._pictures, self._refused = pictures, False
        how = {"cache": False} | how
        if pictures and pictures.path:  # The job offers them its flows: in this process, and of whole captures only.
            files, self._refused = opened(files, how["labels"])
            pictures.recordings = files
            job, how = replace(job, past_loss=True), how | {"jobs": 1, "scheduler": None}
        with running("Working", counts=False, **how) as settings:
            self._job, self._run = job, Run(files, [job], settings)
        self._refused |= _refuse(found for _, _, found in self._run.files(job))
        for remark in self._run.remarks():
            tell(f"warning: {remark}")

    def __iter__(self) -> Iterator[tuple[Labels, Checked]]:
        return self._run.each(self._job)

    def with_labels(self, columns: tuple[Column, ...]) -> tuple[Column, ...]:
        return with_labels(self._run.label_names, columns)

    def warn(self) -> None:
        """Print the flows' warnings. An ordinary one is left out, unless its flow cannot be replayed."""
        warn(
            (flow.title, [each for each in flow.notices if not (each.is_ordinary and flow.is_fit)]) for _, flow in self
        )

    def fit_ones(self) -> list[tuple[Labels, Any]]:
        """Print every flow's warnings, and return the results of those that are fit to replay."""
        self.warn()
        return [(labels, flow.found) for labels, flow in self if flow.is_fit]

    def finish(self) -> None:
        if self._pictures:
            with users_rules():
                self._pictures.save()
        if self._refused or not any(flow.is_fit for _, flow in self):
            raise click.exceptions.Exit(1)


def chosen(columns: Sequence[Column]) -> tuple[Column, ...]:
    """Return the columns that --columns names, or else all. Ask before long work, to refuse a wrong name at once."""
    return chosen_columns(click.get_current_context().meta.get("columns"), columns)


def write(form: str, columns: Sequence[Column], rows: Iterable[Row]) -> None:
    """Write the rows to standard output: as csv, as json, or aligned for people."""
    columns = chosen(columns)
    if form == "aligned":
        names = [column.name for column in columns]
        texts = [names, *(["-" if row.get(name) is None else printable(row[name]) for name in names] for row in rows)]
        print(*aligned(texts, [column.kind in (int, float) for column in columns]), sep="\n")
    else:
        write_lines(sys.stdout, form, columns, lines_of(form, columns, rows))


def save(path: str, columns: Sequence[Column], rows: Iterable[Row]) -> None:
    from searchtrace.present.result_files import write_rows

    write_rows(path, chosen(columns), rows)
