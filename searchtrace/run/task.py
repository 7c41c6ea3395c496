"""The work on one capture, as a worker process does it."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from searchtrace.model.columns import Row, plain_text
from searchtrace.model.errors import SearchtraceError, UnknownFormatError
from searchtrace.model.trace import Trace
from searchtrace.path.estimate import PathEstimate
from searchtrace.reading.inputs.flows import pending_flows
from searchtrace.reading.inputs.readers import reader_for
from searchtrace.reading.inputs.rotation import Crossings
from searchtrace.reading.inputs.selection import Selection
from searchtrace.reading.sources.source import Source, SourceMaker
from searchtrace.run.cache import Cache, content_key
from searchtrace.run.cache_entry import MOST_BYTES, Entry
from searchtrace.run.capacities import Capacities
from searchtrace.run.flow_work import Flow, FlowWork, packets_of
from searchtrace.run.packed_rows import Packed, PackedRows
from searchtrace.run.spread import spread
from searchtrace.run.work import Work
from searchtrace.version import __version__

FLOW_BYTES = 10_000  # What a flow takes in memory besides its ACKs


@dataclass(frozen=True)
class Job:
    """What is the same for every file."""

    works: tuple[Work, ...]
    selection: Selection
    use_cache: bool
    version: str = __version__
    flow_jobs: int = 1  # Workers that one file may start for its flows
    capacities: Capacities | None = None

    def works_for(self, name: str) -> tuple[Work, ...]:
        mbps = self.capacities.mbps(name) if self.capacities else None
        return self.works if mbps is None else tuple(work.with_capacity(mbps) for work in self.works)


class Task(NamedTuple):
    """One file, or the parts of a rotated capture."""

    name: str
    parts: tuple[SourceMaker, ...]
    required: bool = True  # If it turns out to be no capture or log, that is an error.


class Place(NamedTuple):
    """Which of a batch's files a task is for."""

    at: int  # Among the inputs
    member: str = ""  # If that input is an archive
    number: int = -1  # Among its members


class Bundle(Protocol):
    """Tasks that can only be made in turn, by one process. Can be pickled."""

    @property
    def name(self) -> str: ...

    def tasks(self) -> Iterator[tuple[Place, Task]]: ...


@dataclass
class TaskResult:
    tables: list[Iterable[Row]] = field(default_factory=list)  # One for each of the job's works, unless it failed
    error: str | None = None
    crossings: Crossings | None = None
    passed_over: bool = False
    from_cache: bool = False
    bundled: list[tuple[Place, "TaskResult"]] | None = None  # In place of all else, for a Bundle


def failed(cause: str, crossings: Crossings | None = None) -> TaskResult:
    return TaskResult(error=plain_text(cause), crossings=crossings)


def run_task(job: Job, task: Task | Bundle) -> TaskResult:
    if job.version != __version__:
        return failed(f"A worker has searchtrace {__version__}. Install {job.version} on each.")
    if not isinstance(task, Task):
        return TaskResult(bundled=[(place, run_task(job, one)) for place, one in task.tasks()])
    done = TaskResult()
    try:
        found = dict(_flows(job, task.name, [make() for make in task.parts], done))
    except SearchtraceError as error:
        if isinstance(error, UnknownFormatError) and not task.required:
            return TaskResult(passed_over=True)
        return failed(str(error), done.crossings)
    done.tables = [PackedRows([found[number][at] for number in sorted(found)]) for at in range(len(job.works))]
    return done


def _flows(
    job: Job, name: str, sources: Sequence[Source], done: TaskResult
) -> Iterator[tuple[int, list[Packed[list[Row]]]]]:
    """Each flow's tables. The flows come from the cache, or else from the reader and go into the cache."""
    reader = reader_for(sources[0])  # Before hashing what may be a large file of another kind
    cache = Cache() if job.use_cache and all(source.identity for source in sources) else None
    entry = None
    if cache:
        place, key = cache.place(sources, job.selection), content_key(sources)
        entry = cache.load(place, key)
    flows: Iterable[tuple[int, Flow]]
    if entry:
        done.crossings, done.from_cache, count = entry.crossings, True, len(entry.flows)
        flows = ((number, (trace, estimate)) for number, trace, estimate in entry.flows)
    else:
        recording = reader.open(sources, None)
        done.crossings = recording.crossings
        count, pending = pending_flows(recording, job.selection, past_loss=False)
        flows = ((number, (flow, None)) for number, flow in pending)
    work = FlowWork(name, job.works_for(name), keeps=bool(cache and not entry))
    kept, kept_bytes = list[tuple[int, Trace, PathEstimate]](), 0
    with closing(spread(name, flows, count, work, packets_of, job.flow_jobs)) as results:
        for number, (tables, flow) in results:
            if flow and work.keeps:
                kept.append((number, *flow))
                kept_bytes += flow[0].acks.nbytes + flow[0].transfer.progress.nbytes + FLOW_BYTES
                if kept_bytes > MOST_BYTES:
                    work.keeps, kept = False, []
            yield number, tables
    # A file that tcpdump is still writing has changed since it was hashed.
    if cache and kept and not any(source.has_changed() for source in sources):
        cache.store(place, key, Entry(done.crossings, kept))
