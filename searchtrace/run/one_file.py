"""One file through the pipeline: its flows, from the cache or a reader, and every job on each."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from searchtrace.model.errors import SearchtraceError, UnknownFormatError
from searchtrace.reading.inputs.gathered import each_finished
from searchtrace.reading.inputs.readers import reader_for
from searchtrace.reading.inputs.recording import Recording
from searchtrace.reading.inputs.rotation import Crossings
from searchtrace.reading.inputs.selection import NOTHING, LeftOut, Selection
from searchtrace.reading.sources.source import SourceMaker
from searchtrace.rules.base import ExitRule
from searchtrace.run.job import ChosenFlow, Job, Whence
from searchtrace.run.packed import Packed
from searchtrace.run.schedule import Task, Workers, run_tasks
from searchtrace.run.shares import Waiting, in_shares

if TYPE_CHECKING:
    from searchtrace.run.cache import Slot
    from searchtrace.run.capacities import Capacities


class Plan(NamedTuple):
    """What is the same for every file."""

    jobs: Sequence[Job[Any]]
    selection: Selection
    use_cache: bool = False
    capacities: "Capacities | None" = None
    workers: Workers = Workers()  # For the flows of one file
    progress: Callable[[int, int], None] | None = None  # Within one file

    @property
    def rules(self) -> list[ExitRule]:
        return [rule for job in self.jobs for rule in job.rules]

    @property
    def past_loss(self) -> bool:
        return any(job.past_loss for job in self.jobs)


class File(NamedTuple):
    """One file, or the parts of a rotated capture; or else a recording that is open already."""

    name: str
    parts: tuple[SourceMaker, ...] = ()
    required: bool = True  # If it turns out to be no capture or log, that is an error.
    recording: Recording | None = None


class Place(NamedTuple):
    """Which of a run's files is meant."""

    at: int  # Among the inputs
    member: str = ""  # If that input is an archive
    number: int = -1  # Among its members


class Bundle(Protocol):
    """Files that can only be reached in turn, by one process. Can be pickled."""

    @property
    def name(self) -> str: ...

    def files(self) -> Iterator[tuple[Place, File]]: ...


@dataclass
class FileResult:
    flows: list[list[Any]] = field(default_factory=list)  # In order of their start, what each job made of it
    error: SearchtraceError | None = None
    crossings: Crossings | None = None
    passed_over: bool = False
    from_cache: bool = False
    left_out: LeftOut = NOTHING

    def of_job(self, at: int) -> Iterator[Any]:
        return (found[at].open() if isinstance(found[at], Packed) else found[at] for found in self.flows)


def run_file(plan: Plan, file: File) -> FileResult:
    done = FileResult()
    try:
        found = dict(each_flow(plan, file, done))
    except SearchtraceError as error:
        if isinstance(error, UnknownFormatError) and not file.required:
            return FileResult(passed_over=True)
        return FileResult(error=error.with_traceback(None), crossings=done.crossings)
    done.flows = [found[number] for number in sorted(found)]
    return done


def each_flow(plan: Plan, file: File, done: FileResult) -> Iterator[tuple[int, list[Any]]]:
    """Each flow's number and what the jobs made of it, in any order. The only loop over flows."""
    whence, count, flows, slot = _opened(plan, file, done)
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


def _opened(plan: Plan, file: File, done: FileResult) -> tuple[Whence, int, Iterable[Waiting], "Slot | None"]:
    """With the number of flows, and the place in the cache that wants them."""
    sources, recording, slot = [make() for make in file.parts], file.recording, None
    mbps = plan.capacities.mbps(file.name) if plan.capacities else None
    if recording is None:
        reader = reader_for(sources[0])  # Before hashing what may be a large file of another kind
        if plan.use_cache and not plan.past_loss and all(source.identity for source in sources):
            from searchtrace.run.cache import Slot  # Late, because start-up is half of a short run

            slot = Slot(sources, plan.selection)
            if entry := slot.load():
                done.crossings, done.from_cache, done.left_out = entry.crossings, True, entry.left_out
                whence = Whence(file.name, len(sources), entry.connection_count, plan.selection, mbps)
                return whence, len(entry.flows), (Waiting(*flow) for flow in entry.flows), None
        recording = reader(sources, plan.progress and partial(_in_percent, plan.progress))
    done.crossings = recording.crossings
    whence = Whence(file.name, len(recording.sources), recording.connection_count, plan.selection, mbps)
    count, flows = recording.chosen(plan.selection, plan.past_loss)
    done.left_out = recording.left_out(plan.selection)
    return whence, count, map(lambda flow: Waiting(*flow), flows), slot  # noqa: C417 (a generator would hold its flow)


def _in_percent(progress: Callable[[int, int], None], done_bytes: int, total_bytes: int) -> None:
    progress(100 * done_bytes // max(1, total_bytes), 100)


def _run_share(
    jobs: Sequence[Job[Any]], whence: Whence, share: list[Waiting], for_cache: bool
) -> list[tuple[int, list[Any], ChosenFlow | None]] | SearchtraceError:
    """Each step for all the flows in turn. Its code then stays in the processor's cache, which saves a fifth."""
    numbers, pending, paths = zip(*share, strict=True)
    share.clear()  # So that no flow outlives its turn
    past_loss, with_noise = any(job.past_loss for job in jobs), for_cache or any(job.simulates for job in jobs)
    try:
        traces = [trace if past_loss else trace.before_loss() for trace in each_finished(pending)]
        flows = [ChosenFlow(whence, trace, path, with_noise) for trace, path in zip(traces, paths, strict=True)]
        for flow in flows:
            if for_cache or (not past_loss and flow.trace.is_fit(False)):
                flow.path  # noqa: B018 (fitted now, as a step of its own)
        made = [[Packed(job.work(flow)) if job.packs else job.work(flow) for job in jobs] for flow in flows]
    except SearchtraceError as error:
        return error
    return [(number, one, flow if for_cache else None) for number, one, flow in zip(numbers, made, flows, strict=True)]
