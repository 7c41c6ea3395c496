"""The one pipeline: sources, then their flows, then each job on each flow, then the results in a fixed order."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, TypeAlias

from searchtrace.model.columns import Column, Row, plain_text, with_labels
from searchtrace.model.errors import InputError, SearchtraceError
from searchtrace.reading.inputs.recording import Recording
from searchtrace.reading.inputs.rotation import group_parts
from searchtrace.reading.sources.column_map import parse_map
from searchtrace.reading.sources.given import already_made, source_for
from searchtrace.reading.sources.url import parse_url, shown
from searchtrace.run.capacities import Capacities
from searchtrace.run.job import Found, Job
from searchtrace.run.one_file import File, FileResult, Place, Plan, run_file
from searchtrace.run.packing import unpack
from searchtrace.run.schedule import Task, Workers, run_tasks
from searchtrace.run.settings import Settings

if TYPE_CHECKING:  # Only a Batch needs them.
    from searchtrace.run.members import Members, Rejoined

Bundle: TypeAlias = "File | Members | Rejoined"  # Files that can only be reached in turn, by one process
Labels = dict[str, str]
NAMED_FILES = 5  # A remark about many files names so many of them.


class Run:
    """A run does its work as it is made, and then holds what each job made of each flow. It reads a file once.

    A source is a path, a URL, an open file, a Recording or a File. `Batch` adds folders, globs and archives.
    Where a method takes no job, it means the first.
    """

    def __init__(self, sources: Sequence[Any], jobs: Sequence[Job[Any]], settings: Settings) -> None:
        self.settings, self.label_names = settings, settings.pattern.names
        capacities = Capacities(settings.mbps_by_label, settings.pattern) if settings.mbps_by_label else None
        column_map = parse_map(settings.column_map)
        self._plan = Plan(jobs, settings.selection, settings.cache, settings.options, capacities, column_map)
        if settings.cache:
            from searchtrace.run.cache import Cache  # Late, because start-up is half of a short run

            cache = Cache()
        self._results = dict[Place, FileResult]()
        for job in jobs:
            with_labels(settings.pattern.names, job.columns)  # A label with a column's name is refused before any work.
        self._inputs = self._inputs_of(sources)
        self._files = {item.place: item for item in self._inputs if isinstance(item, File)}
        begun = set[int]()
        for place in self._run(self._inputs, len(self._inputs)):
            begun.add(place.at)
            if settings.progress:  # How many members an archive has is known only at its end.
                settings.progress(len(self._results), len(self._results) + len(self._inputs) - len(begun))
        places = self._in_order()
        labels = settings.pattern.apply([(self._name(place), self._root(place)) for place in places])
        self._labels = dict(zip(places, labels, strict=True))
        self._groups = self._join_parts([place for place in places if not self._results[place].passed_over])
        if settings.cache:
            cache.trim()

    def recordings(self) -> Iterator[Recording | SearchtraceError]:
        """Yield each opened file, or its error. A run with no job only opens them, for a caller who keeps them."""
        for place in self._groups:
            if found := self._results[place].error or self._results[place].recording:
                yield found

    def files(self, job: Job[Found]) -> Iterator[tuple[str, Labels, Iterator[Found] | SearchtraceError]]:
        """Yield each file's name and labels, and what the job made of its flows, or else why the file failed."""
        at = next(at for at, other in enumerate(self._plan.jobs) if other is job)
        for place in self._groups:
            done = self._results[place]
            name, labels = self._name(place), self._labels[place] or {}
            if done.error:
                yield name, labels, done.error
            elif job.columns:
                yield name, labels, map(self._unpacked, done.by_job[at])
            else:
                yield name, labels, iter(done.by_job[at])

    def each(self, job: Job[Found]) -> Iterator[tuple[Labels, Found]]:
        """Yield the labels and the job's result for each flow of the files that could be read."""
        for _, labels, found in self.files(job):
            if not isinstance(found, SearchtraceError):
                yield from ((labels, one) for one in found)

    def columns(self, job: Job[list[Row]] | None = None) -> tuple[Column, ...]:
        return with_labels(self.label_names, (job or self._plan.jobs[0]).columns)

    def rows(self, job: Job[list[Row]] | None = None) -> Iterator[Row]:
        """Yield the job's rows with their labels. A file that failed gives the job's error rows."""
        for name, labels, found in self.files(job := job or self._plan.jobs[0]):
            if isinstance(found, SearchtraceError):
                failure = {"file": plain_text(name), "error": plain_text(str(found))}
                yield from (row | failure | labels for row in job.error_rows)
            else:
                yield from (row | labels for row in chain.from_iterable(found))

    def remarks(self) -> Iterator[str]:
        """Say what went wrong with single files, which is easy to miss among the rows."""
        unlabelled = [self._name(place) for place in self._groups if self._labels[place] is None]
        yield from self._remark("did not match the label pattern", unlabelled)

    def _remark(self, what: str, items: Sequence[str]) -> Iterator[str]:
        if items:
            named = " | ".join(items[:NAMED_FILES])
            if len(items) > NAMED_FILES:
                named += f" | and {len(items) - NAMED_FILES:,} more"
            yield f"{len(items):,} of {len(self._groups):,} files {what}: {named}"

    def _inputs_of(self, sources: Sequence[Any]) -> Sequence["File | Members"]:
        return [self._file_for(source)._replace(place=Place(at)) for at, source in enumerate(sources)]

    def _file_for(self, given: Any) -> File:
        if isinstance(given, File):
            return given
        if isinstance(given, Recording):
            return File(given.name, opened=given)
        if self.settings.scheduler is not None and isinstance(given, str) and parse_url(given):
            return File(shown(given), (partial(source_for, given),))  # The cluster's worker fetches it.
        try:
            source = source_for(given)
        except InputError as error:
            return File.refused(shown(str(given)), Place(), error)
        return File(source.name, (partial(already_made, source),))

    def _in_order(self) -> list[Place]:
        return list(self._files)

    def _name(self, place: Place) -> str:
        name = self._inputs[place.at].name
        return f"{name}/{place.member}" if place.member else name

    def _root(self, place: Place) -> str:
        item = self._inputs[place.at]
        return item.root or (item.name if place.member else "")

    def _join_parts(self, places: Sequence[Place]) -> dict[Place, list[Place]]:
        """Run the parts of each rotated capture again, together. Return every capture's parts by its first one."""
        labels = [tuple((self._labels[place] or {}).values()) for place in places]
        found = group_parts(list(map(self._name, places)), [self._results[place].crossings for place in places], labels)
        groups = {places[group[0]]: [places[index] for index in group] for group in found}
        if rotated := [group for group in groups.values() if group[1:]]:
            for first, *_ in rotated:  # A bundle that dies answers only for its first capture.
                self._fail(first, f"The worker died joining the parts of {self._name(first)}. Unpack the archive.")
            list(self._run(self._joined(rotated), len(rotated)))
        return groups

    def _joined(self, groups: Sequence[Sequence[Place]]) -> Iterator[Bundle]:
        for group in groups:
            yield File(self._name(group[0]), tuple(self._files[place].parts[0] for place in group), group[0])

    def _sends_files(self, count: int) -> bool:
        """Say whether whole files go to workers. If not, they are read here, and workers share their flows."""
        return self.settings.scheduler is not None or min(count, self.settings.jobs or 1) > 1

    def _run(self, bundles: Iterable[Bundle], count: int) -> Iterator[Place]:
        """Run the files, keep each one's result, and yield its place."""
        how, plan = self.settings, self._plan
        if how.scheduler is None:  # Here, an archive's members are dealt out. A cluster's worker takes all of it.
            bundles = (file for bundle in bundles for file in bundle.files())
        if not self._sends_files(count):
            workers, shared = Workers(), Workers(how.jobs, at_once=(how.jobs or 1) > 1)
            plan = plan._replace(workers=shared, progress=how.progress if count == 1 else None)
        elif (workers := Workers(how.jobs, True, how.scheduler, how.on_wait)).scheduler is None:
            # Workers that no file would occupy share the flows of those that there are.
            first = list(islice(bundles, processes := workers.processes()))
            plan, bundles = plan._replace(workers=Workers(processes // max(1, len(first)))), chain(iter(first), bundles)
            del first  # They may hold members.
        tasks = (
            Task(one.place, one.name, partial(_run_files, plan, one), can_travel=not getattr(one, "opened", None))
            for one in bundles
        )
        with closing(run_tasks(tasks, workers, plan.rules)) as results:
            for whole, found in results:
                for place, done in [(whole, FileResult(error=found))] if isinstance(found, SearchtraceError) else found:
                    self._keep(place, done)
                    yield place

    def _keep(self, place: Place, done: FileResult) -> None:
        self._results[place] = done
        if done.recording and len(self._inputs) > 1:
            done.recording.release()

    def _unpacked(self, rows: Any) -> Any:
        return unpack(rows)

    def _fail(self, place: Place, problem: str) -> None:
        self._keep(place, FileResult(error=InputError(problem)))


def _run_files(plan: Plan, bundle: Bundle) -> list[tuple[Place, FileResult]]:
    return [(file.place, run_file(plan, file)) for file in bundle.files()]


def on_each_flow(sources: Sequence[Any], job: Job[Found], settings: Settings) -> list[Found]:
    """Return the job's result for each flow. A file that fails raises its error."""
    results: list[Found] = []
    for _, _, found in Run(sources, [job], settings).files(job):
        if isinstance(found, SearchtraceError):
            raise found
        results += found
    return results
