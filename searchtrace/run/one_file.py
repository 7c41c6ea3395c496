"""One file through the pipeline: its flows, from the cache or a reader, and every job on each."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import starmap, takewhile
from typing import TYPE_CHECKING, Any, NamedTuple

from searchtrace.evaluate.analysis import Options
from searchtrace.model.columns import Row
from searchtrace.model.errors import InputError, SearchtraceError, UnknownFormatError
from searchtrace.reading.inputs.gathered import each_finished
from searchtrace.reading.inputs.readers import reader_for
from searchtrace.reading.inputs.recording import Recording
from searchtrace.reading.inputs.rotation import Crossings
from searchtrace.reading.inputs.selection import NOTHING, LeftOut, Selection
from searchtrace.reading.inputs.table_recording import TableRecording
from searchtrace.reading.sources.given import refusal
from searchtrace.reading.sources.source import SourceMaker
from searchtrace.rules.base import ExitRule
from searchtrace.run.capacities import Capacities
from searchtrace.run.job import ChosenFlow, Job, Whence
from searchtrace.run.packing import pack
from searchtrace.run.schedule import Task, Workers, run_tasks
from searchtrace.run.shares import Held, Waiting, in_shares

if TYPE_CHECKING:
    from searchtrace.run.cache import Slot


class Plan(NamedTuple):
    """A plan holds what is the same for every file of a run."""

    jobs: Sequence[Job[Any]]
    selection: Selection
    use_cache: bool = False
    options: Options = Options()
    capacities: Capacities | None = None
    column_map: Mapping[str, str] | None = None
    workers: Workers = Workers()  # For the flows of one file
    progress: Callable[[int, int], None] | None = None  # Within one file

    @property
    def rules(self) -> list[ExitRule]:
        return [rule for job in self.jobs for rule in job.rules]

    @property
    def past_loss(self) -> bool:
        return any(job.past_loss for job in self.jobs)

    def options_for(self, name: str) -> Options:
        mbps = self.capacities and self.capacities.mbps(name)
        return replace(self.options, capacity_mbps=mbps) if mbps else self.options


class Place(NamedTuple):
    """A place says which of a run's files is meant."""

    at: int = 0  # Among the inputs
    member: str = ""  # If that input is an archive
    number: int = -1  # Among its members


class File(NamedTuple):
    """This is one file, or the parts of a rotated capture, or something that has been opened already."""

    name: str
    parts: tuple[SourceMaker, ...] = ()
    place: Place = Place()
    required: bool = True  # If it turns out to be no capture or log, that is an error.
    root: str = ""  # The folder that it was found in
    opened: Recording | Held | None = None

    @classmethod
    def refused(cls, name: str, place: Place, error: InputError, required: bool = True) -> "File":
        return cls(name, (refusal(type(error), str(error)),), place, required)

    def files(self) -> Iterator["File"]:
        """Yield this file. The bundles of an archive have the same method, and yield several."""
        yield self


@dataclass
class FileResult:
    """This is all that came of one file."""

    # For each job, what it made of each flow, in order of their start. Rows are packed, in a twentieth of the room.
    by_job: list[Sequence[Any]] = field(default_factory=list)
    error: SearchtraceError | None = None
    crossings: Crossings | None = None
    passed_over: bool = False
    from_cache: bool = False
    left_out: LeftOut = NOTHING
    recording: Recording | None = None  # Where there is no job
    # These three sum up the rows, so that nobody has to unpack them for that.
    row_error: str | None = None  # It is the first.
    warnings: list[str] = field(default_factory=list)  # Each code is here once for each flow that has it.
    is_quic: bool = False


class FlowResult(NamedTuple):
    """This holds what each job made of one flow, and the first error and the warnings in its rows."""

    by_job: list[Any]
    error: str | None
    warnings: list[str]
    is_quic: bool


def run_file(plan: Plan, file: File) -> FileResult:
    done = FileResult()
    try:
        found = dict(each_flow(plan, file, done))
    except SearchtraceError as error:
        if isinstance(error, UnknownFormatError) and not file.required:
            return FileResult(passed_over=True)
        return FileResult(error=error.with_traceback(None), crossings=done.crossings)
    flows = [found[number] for number in sorted(found)]
    done.by_job = [[flow.by_job[at] for flow in flows] for at in range(len(plan.jobs))]
    done.row_error = next((flow.error for flow in flows if flow.error), None)
    done.warnings = [sys.intern(code) for flow in flows for code in flow.warnings]
    done.is_quic = any(flow.is_quic for flow in flows)
    return done


def each_flow(plan: Plan, file: File, done: FileResult) -> Iterator[tuple[int, FlowResult]]:
    """Yield each flow's number and what the jobs made of it, in any order. This is the only loop over flows."""
    opened, slot = (file.opened, None) if file.opened else _open(plan, file)
    done.crossings, part_count = opened.crossings, len(file.parts)
    flows: Iterable[Waiting]
    if isinstance(opened, Held):
        count, flows, done.left_out, done.from_cache = len(opened.flows), opened.flows, opened.left_out, not file.opened
    elif not plan.jobs:
        done.recording = opened
        return
    else:
        count, chosen = opened.chosen(plan.selection, plan.past_loss)
        flows = starmap(Waiting, chosen)  # A generator would hold its flow.
        done.left_out, part_count = opened.left_out(plan.selection), len(opened.sources)
    whence = Whence(file.name, part_count, opened.connection_count, plan.selection, plan.options_for(file.name))
    errors: dict[int, SearchtraceError] = {}
    shares = enumerate(takewhile(lambda _: not errors, in_shares(flows, count, plan.workers.at_most())))
    work = partial(_run_share, plan.jobs, whence)
    tasks = (
        Task(at, file.name, partial(work, share, bool(slot and slot.has_room)), len(share), can_travel)
        for at, (share, can_travel) in shares
    )
    finished, workers = 0, plan.workers if count > 1 else Workers()
    with closing(run_tasks(tasks, workers, plan.rules, count)) as results:
        for at, found in results:
            if isinstance(found, SearchtraceError):
                errors[at] = found
                continue
            for number, made, flow in found:
                if slot and flow:
                    slot.add(number, flow.trace, flow.path)
                yield number, made
            if plan.progress and count > 1:
                plan.progress(finished := finished + len(found), count)
    if errors:  # The earliest, so that it is the same with any number of workers
        raise errors[min(errors)]
    if slot:
        slot.fill(done.crossings, whence.connection_count, done.left_out)


def _open(plan: Plan, file: File) -> tuple[Recording | Held, "Slot | None"]:
    """Open the file or its cache entry. Also return the slot in the cache that wants its flows, if one does."""
    sources, slot = [make() for make in file.parts], None
    reader = reader_for(sources[0], plan.column_map)  # Before hashing what may be a large file of another kind
    if reader is TableRecording and plan.column_map:  # The cache knows a file by its bytes, and not by their map.
        return TableRecording(sources, column_map=plan.column_map), None
    if plan.use_cache and not plan.past_loss and all(source.identity for source in sources):
        from searchtrace.run.cache import Slot  # Late, because start-up is half of a short run

        slot = Slot(sources, plan.selection)
        if held := slot.load():
            return held, None
    return reader(sources, plan.progress and partial(_in_percent, plan.progress)), slot


def _in_percent(progress: Callable[[int, int], None], done_bytes: int, total_bytes: int) -> None:
    progress(100 * done_bytes // max(1, total_bytes), 100)


def _run_jobs(jobs: Sequence[Job[Any]], flow: ChosenFlow) -> FlowResult:
    by_job, rows = [], list[Row]()
    for job in jobs:
        found = job.work(flow)
        if job.columns:
            rows += found
            found = pack(found)
        by_job.append(found)
    error = next((row["error"] for row in rows if row.get("error")), None)
    warnings: list[str] = next((row["warnings"].split(";") for row in reversed(rows) if row.get("warnings")), [])
    return FlowResult(by_job, error, warnings, any(row.get("protocol") == "quic" for row in rows))


def _run_share(
    jobs: Sequence[Job[Any]], whence: Whence, share: list[Waiting], for_cache: bool
) -> list[tuple[int, FlowResult, ChosenFlow | None]] | SearchtraceError:
    """Take each step for all the flows in turn. Its code then stays in the processor's cache, which saves a fifth."""
    numbers, pending, paths = zip(*share, strict=True)
    share.clear()  # So that no flow outlives its turn
    past_loss, with_noise = any(job.past_loss for job in jobs), for_cache or any(job.simulates for job in jobs)
    try:
        traces = [trace if past_loss else trace.before_loss() for trace in each_finished(pending)]
        flows = [ChosenFlow(whence, trace, path, with_noise) for trace, path in zip(traces, paths, strict=True)]
        for flow in flows:
            if for_cache or (not past_loss and flow.trace.is_fit(False)):
                flow.path  # noqa: B018 (fitted now, as a step of its own)
        made = [_run_jobs(jobs, flow) for flow in flows]
    except SearchtraceError as error:
        return error
    return [(number, one, flow if for_cache else None) for number, one, flow in zip(numbers, made, flows, strict=True)]
