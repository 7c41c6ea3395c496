"""What a command adds to the pipeline: progress, errors and warnings, rows, and the exit status."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from typing import Any, Generic, NamedTuple

import click

from searchtrace.cli.messages import complain, progress, running, tell, warn
from searchtrace.model.columns import Column, Row, with_labels
from searchtrace.model.errors import InputError, SearchtraceError
from searchtrace.model.notices import Notice
from searchtrace.present.tables import lines_of, write_lines
from searchtrace.reading.inputs.flows import open_recordings
from searchtrace.reading.inputs.recording import Recording
from searchtrace.run.job import ChosenFlow, Found, Job
from searchtrace.run.pipeline import Labels, Run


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


def opened(files: Sequence[str], status: ExitStatus, labels: Any = None) -> Iterator[Recording]:
    """`labels` is the pattern of --label."""
    with progress("Reading") as update:
        return open_recordings(files, status.refuse, update, None if labels is None else partial(_labels_of, labels))


def _labels_of(pattern: Any, names: Sequence[str]) -> list[tuple[str, ...]]:
    from searchtrace.reading.sources.discover import Input
    from searchtrace.run.labels import LabelPattern

    return [tuple((found or {}).values()) for found in LabelPattern(pattern).apply(list(map(Input, names)))]


class Flows(Generic[Found]):
    """A job on the flows of the files that were named. `how` holds the command's options, as Settings names them."""

    def __init__(self, files: Sequence[str], job: Job[Found], draws: bool = False, **how: Any) -> None:
        """A job that `draws` offers its flows to Pictures. So it runs in this process, and on whole captures only."""
        self.status, self._job = ExitStatus(), replace(job, past_loss=True) if draws else job
        how = {"cache": False} | how | ({"jobs": 1, "scheduler": None} if draws else {})
        sources = list(opened(files, self.status, how.get("labels"))) if draws else files
        # What a user's rule prints must not end up among the results.
        with redirect_stdout(sys.stderr), running("Working", counts=False, **how) as settings:
            self._run = Run(sources, [self._job], settings)
        for _, _, found in self._run.files(self._job):
            if isinstance(found, InputError):
                self.status.refuse(found)
            elif isinstance(found, SearchtraceError):
                raise found
        for remark in self._run.remarks():
            tell(f"warning: {remark}")

    def __iter__(self) -> Iterator[tuple[Labels, Found]]:
        for _, labels, found in self._run.files(self._job):
            if not isinstance(found, SearchtraceError):
                yield from ((labels, one) for one in found)

    def __bool__(self) -> bool:
        return any(True for _ in self)

    def with_labels(self, columns: tuple[Column, ...]) -> tuple[Column, ...]:
        return with_labels(self._run.label_names, columns)


class Checked(NamedTuple):
    title: str
    notices: list[Notice]
    found: Any  # None for a flow that cannot be replayed


def if_fit(work: Callable[[ChosenFlow], Any], force: bool, **job: Any) -> Job[Checked]:
    def checked(flow: ChosenFlow) -> Checked:
        notices = flow.trace.worth_saying(flow.trace.warnings(force))
        return Checked(flow.title, notices, work(flow) if flow.trace.is_fit(force) else None)

    return Job(checked, packs=False, **job)


def fit_ones(flows: Flows[Checked]) -> list[tuple[Labels, Any]]:
    """After every flow's warnings."""
    warn((flow.title, flow.notices) for _, flow in flows)
    return [(labels, flow.found) for labels, flow in flows if flow.found is not None]


def write(form: str, columns: Sequence[Column], rows: Iterable[Row]) -> None:
    write_lines(sys.stdout, form, columns, lines_of(form, columns, rows))
