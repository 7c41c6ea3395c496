"""The one pipeline: sources, then their flows, then each job on each flow, then the results in a fixed order."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import chain, islice
from typing import Any, Protocol

from searchtrace.model.columns import Column, Row, plain_text, with_labels
from searchtrace.model.errors import InputError, SearchtraceError
from searchtrace.reading.inputs.recording import Recording
from searchtrace.reading.inputs.rotation import Crossings, group_parts
from searchtrace.reading.sources.given import already_made, refusal, source_for
from searchtrace.reading.sources.url import parse_url, shown
from searchtrace.run.job import Found, Job
from searchtrace.run.one_file import Bundle, File, FileResult, Place, Plan, run_file
from searchtrace.run.schedule import Task, Workers, run_tasks
from searchtrace.run.settings import Settings

Labels = dict[str, str]
NAMED_FILES = 5  # In a remark about many


class Store(Protocol):
    def __setitem__(self, place: Place, done: FileResult, /) -> None: ...

    def __getitem__(self, place: Place, /) -> FileResult: ...


class Run:
    """Runs when it is made, and then holds what each job made of each flow. A file is read once for all the jobs.

    A source is a path, a URL, an open file or a Recording. `Batch` adds folders, globs and archives.
    """

    def __init__(self, sources: Sequence[Any], jobs: Sequence[Job[Any]], settings: Settings) -> None:
        self.settings, self.label_names = settings, list[str]()
        self._plan = Plan(jobs, settings.selection, settings.cache)
        if settings.labels is not None or settings.mbps_by_label:  # Late, because start-up is half of a short run
            from searchtrace.run.capacities import Capacities
            from searchtrace.run.labels import LabelPattern

            self._pattern = LabelPattern(settings.labels)
            self.label_names = self._pattern.names
            if settings.mbps_by_label:
                self._plan = self._plan._replace(capacities=Capacities(settings.mbps_by_label, self._pattern))
        if settings.cache:
            from searchtrace.run.cache import Cache

            cache = Cache()
        self._results, self._crossings = self._store(), dict[Place, Crossings | None]()
        places = self._run_each(sources)
        self._labels = dict(
            zip(places, self._labels_of(places) if self.label_names else [{}] * len(places), strict=True)
        )
        self._groups = self._join_parts(places)
        if settings.cache:
            cache.trim()
        if self._plan.capacities and self._groups:
            self._plan.capacities.check(map(self._name, self._groups))

    def columns(self, job: Job[Any]) -> tuple[Column, ...]:
        return with_labels(self.label_names, job.columns)

    def files(self, job: Job[Found]) -> Iterator[tuple[str, Labels, Iterator[Found] | SearchtraceError]]:
        """Each file's name and labels, and what the job made of its flows, or else why it failed."""
        at = next(at for at, other in enumerate(self._plan.jobs) if other is job)
        for place in self._groups:
            done = self._results[place]
            yield self._name(place), self._labels[place] or {}, done.error or done.of_job(at)

    def results(self, job: Job[Found]) -> Iterator[Found]:
        """One for each flow. A file that failed raises its error."""
        for _, _, found in self.files(job):
            if isinstance(found, SearchtraceError):
                raise found
            yield from found

    def rows(self, job: Job[list[Row]]) -> Iterator[Row]:
        """With their labels. A file that failed gives the job's error rows."""
        for name, labels, found in self.files(job):
            if isinstance(found, SearchtraceError):
                failure = {"file": plain_text(name), "error": plain_text(str(found))}
                yield from (row | failure | labels for row in job.error_rows)
            else:
                yield from (row | labels for row in chain.from_iterable(found))

    def remarks(self) -> Iterator[str]:
        """What went wrong with single files, which is easy to miss among the rows."""
        for what, items in self._troubles().items():
            if items:
                more = f" | and {len(items) - NAMED_FILES:,} more" * (len(items) > NAMED_FILES)
                yield f"{len(items):,} of {len(self._groups):,} files {what}: {' | '.join(items[:NAMED_FILES])}{more}"

    def _troubles(self) -> dict[str, list[str]]:
        given = self._plan.capacities if self.settings.capacity_mbps is None else None
        return {
            "have no label with a given capacity, and keep their estimate": [
                name for name in map(self._name, self._groups) if given and given.mbps(name) is None
            ],
            "did not match the label pattern": [self._name(at) for at in self._groups if self._labels[at] is None],
        }

    def _store(self) -> Store:
        return {}

    def _run_each(self, sources: Sequence[Any]) -> list[Place]:
        """Each file by itself. Gives those that count, in order."""
        self._files = {Place(at): self._file_for(source) for at, source in enumerate(sources)}
        for count, _ in enumerate(self._run(self._files.items(), len(sources)), 1):
            if self.settings.progress and sources[1:]:
                self.settings.progress(count, len(sources))
        return list(self._files)

    def _file_for(self, given: Any) -> File:
        if isinstance(given, Recording):
            return File(given.name, recording=given)
        if self.settings.scheduler is not None and isinstance(given, str) and parse_url(given):
            return File(shown(given), (partial(source_for, given),))  # The cluster's worker fetches it.
        try:
            source = source_for(given)
        except InputError as error:
            return File(shown(str(given)), (refusal(InputError, str(error)),))
        return File(source.name, (partial(already_made, source),))

    def _name(self, place: Place) -> str:
        return self._files[place].name

    def _labels_of(self, places: Sequence[Place]) -> Sequence[Labels | None]:
        from searchtrace.reading.sources.discover import Input

        return self._pattern.apply([Input(self._name(place)) for place in places])

    def _join_parts(self, places: Sequence[Place]) -> dict[Place, list[Place]]:
        """Runs again, together, the files that prove to be parts of one capture. Keyed by the first part."""
        labels = [tuple((self._labels[place] or {}).values()) for place in places]
        found = group_parts(list(map(self._name, places)), [self._crossings[place] for place in places], labels)
        groups = {places[group[0]]: [places[index] for index in group] for group in found}
        if rotated := [group for group in groups.values() if group[1:]]:
            for first, *_ in rotated:  # A bundle that dies answers only for its first capture.
                self._fail(first, f"The worker died joining the parts of {self._name(first)}. Unpack the archive.")
            list(self._run(self._joined(rotated), len(rotated)))
        return groups

    def _joined(self, groups: Sequence[Sequence[Place]]) -> Iterator[tuple[Place, File | Bundle]]:
        for group in groups:
            yield group[0], File(self._name(group[0]), tuple(self._files[place].parts[0] for place in group))

    def _sends_files(self, count: int) -> bool:
        """If not, they are read here in turn, and workers share the flows of each."""
        return self.settings.scheduler is not None or min(count, self.settings.jobs or 1) > 1

    def _run(self, files: Iterable[tuple[Place, File | Bundle]], count: int) -> Iterator[Place]:
        """Keeps each result, and gives its place."""
        how, plan = self.settings, self._plan
        if how.scheduler is None:  # Here, an archive's members are dealt out. A cluster's worker takes all of it.
            files = (one for at, file in files for one in ([(at, file)] if isinstance(file, File) else file.files()))
        if not self._sends_files(count):
            workers, shared = Workers(), Workers(how.jobs, at_once=(how.jobs or 1) > 1)
            plan = plan._replace(workers=shared, progress=how.progress if count == 1 else None)
        elif (workers := Workers(how.jobs, True, how.scheduler, how.on_wait)).scheduler is None:
            # Workers that no file would occupy share the flows of those that there are.
            first = list(islice(files, processes := workers.processes()))
            plan, files = plan._replace(workers=Workers(processes // max(1, len(first)))), chain(iter(first), files)
            del first  # They may hold members.
        tasks = (
            Task(at, file.name, partial(_run_files, plan, at, file), can_travel=not getattr(file, "recording", None))
            for at, file in files
        )
        with closing(run_tasks(tasks, workers, plan.rules)) as results:
            for whole, found in results:
                for place, done in [(whole, FileResult(error=found))] if isinstance(found, SearchtraceError) else found:
                    self._keep(place, done)
                    yield place

    def _keep(self, place: Place, done: FileResult) -> None:
        self._results[place] = done
        self._crossings[place] = done.crossings

    def _fail(self, place: Place, problem: str) -> None:
        self._keep(place, FileResult(error=InputError(problem)))


def _run_files(plan: Plan, at: Place, file: File | Bundle) -> list[tuple[Place, FileResult]]:
    return [(place, run_file(plan, one)) for place, one in ([(at, file)] if isinstance(file, File) else file.files())]
