"""A batch: every file through the workers, and the rows back in an order that does not depend on them."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple

from searchtrace.evaluate.options import Options
from searchtrace.model.columns import Column, Row, plain_text, with_labels
from searchtrace.model.errors import InputError
from searchtrace.reading.inputs.rotation import Crossings, group_parts
from searchtrace.reading.inputs.selection import Selection
from searchtrace.reading.sources.archive import Archive
from searchtrace.reading.sources.discover import Input, discover, path_key
from searchtrace.reading.sources.source import SourceMaker
from searchtrace.reading.sources.url import shown
from searchtrace.run.cache import Cache
from searchtrace.run.capacities import Capacities
from searchtrace.run.labels import LabelPattern
from searchtrace.run.members import Members, Rejoined
from searchtrace.run.schedule import Pool, open_pool, run_tasks
from searchtrace.run.settings import Settings
from searchtrace.run.spool import Spool
from searchtrace.run.task import Bundle, Job, Place, Task, TaskResult, failed
from searchtrace.run.work import Work

NAMED_FILES = 5  # In a remark about many


class _Brief(NamedTuple):
    """What stays in memory of a task's result."""

    crossings: Crossings | None
    passed_over: bool
    from_cache: bool
    error: str | None  # The first
    warnings: list[str]  # Each code once for each flow that has it
    is_quic: bool = False


def _brief(done: TaskResult) -> _Brief:
    error, of_flows = done.error, {}
    is_quic = False
    for row in chain(*done.tables):
        error = error or row.get("error") or None
        is_quic |= row.get("protocol") == "quic"
        if row.get("warnings"):
            of_flows[row.get("src"), row.get("sport"), row.get("dport"), row.get("start_utc")] = row["warnings"]
    warnings = [sys.intern(code) for codes in of_flows.values() for code in codes.split(";")]
    return _Brief(done.crossings, done.passed_over, done.from_cache, error, warnings, is_quic)


class Batch:
    """Runs when it is made, and then holds a table for each of the works. Each file is read once for them all."""

    def __init__(self, paths: Sequence[str], works: Sequence[Work], settings: Settings) -> None:
        pattern, jobs = LabelPattern(settings.labels), settings.checked_jobs()
        cache = Cache() if settings.cache else None
        capacities = Capacities(settings.mbps_by_label, pattern) if settings.mbps_by_label else None
        self._job = Job(tuple(works), Selection.parse(settings.flow), settings.cache, capacities=capacities)
        self._inputs = discover(paths)
        self._groups: list[list[Place]] = []  # The parts of each capture
        resolved = dict(enumerate(item.resolve() for item in self._inputs))
        self._archives = {at: found for at, found in resolved.items() if isinstance(found, Archive)}
        self._files = {Place(at): found for at, found in resolved.items() if not isinstance(found, Archive)}
        self.label_names, self._spool, self._settings = pattern.names, Spool(), settings
        if capacities and not self._archives:  # An archive's names are known only once it has been read.
            capacities.check(item.name for item in self._inputs)
        with closing(open_pool(jobs, settings.scheduler)) as pool:
            briefs = self._run_each(pool)
            self._labels = dict(zip(briefs, pattern.apply(list(map(self._input, briefs))), strict=True))
            briefs = self._join_parts(pool, briefs)
        if cache:
            cache.trim()
        self._runs = {place: brief for place, brief in briefs.items() if not brief.passed_over}
        if not self._runs:
            raise InputError(
                f"No file in {', '.join(map(shown, paths))} is a capture, a qlog or an ACK log. Check the path."
            )
        if capacities:
            capacities.check(self._input(run).name for run in self._runs)
        self.run_count, self.passed_over_count = len(self._runs), len(briefs) - len(self._runs)
        self.cached_count = sum(run.from_cache for run in self._runs.values())
        self.warning_counts = Counter(code for run in self._runs.values() for code in run.warnings)
        self.tcp_codes = {code for run in self._runs.values() if not run.is_quic for code in run.warnings}

    def _input(self, place: Place) -> Input:
        item = self._inputs[place.at]
        return Input(f"{item.name}/{place.member}", item.root or item.name) if place.member else item

    def _run(self, pool: Pool, tasks: Iterable[tuple[Place, Task | Bundle]]) -> Iterator[tuple[Place, _Brief]]:
        """Here, an archive's members are dealt out. A cluster's worker takes a whole archive, and fetches it itself."""
        job = self._job
        if self._settings.scheduler is None:
            tasks = (one for at, task in tasks for one in ([(at, task)] if isinstance(task, Task) else task.tasks()))
            # Workers that no file would occupy share the flows of those that there are.
            first = list(islice(tasks, pool.slots()))
            job, tasks = replace(job, flow_jobs=pool.slots() // max(1, len(first))), chain(iter(first), tasks)
            del first  # They may hold members.
        for whole, result in run_tasks(pool, job, tasks, self._settings.on_wait):
            for place, done in [(whole, result)] if result.bundled is None else result.bundled:
                yield place, self._keep(place, done)

    def _run_each(self, pool: Pool) -> dict[Place, _Brief]:
        """Each file and member by itself. They come back in the order that they would have in folders."""
        tasks: list[tuple[Place, Task | Bundle]] = [
            (Place(at), Members(at, self._archives[at]))
            if at in self._archives
            else (Place(at), Task(item.name, (self._files[Place(at)],), item.must_be_read))
            for at, item in enumerate(self._inputs)
        ]
        briefs, begun = dict[Place, _Brief](), set[int]()
        for place, brief in self._run(pool, tasks):
            briefs[place] = brief
            begun.add(place.at)
            if self._settings.progress:  # How many members an archive has is known only at its end.
                self._settings.progress(len(briefs), len(briefs) + len(tasks) - len(begun))
        # Of two members with one name the later counts, as when the archive is unpacked.
        latest = set({place[:2]: place for place in sorted(briefs)}.values())
        for place in briefs.keys() - latest:
            briefs[place] = _brief(TaskResult(passed_over=True))
        for at in self._archives.keys() - {place.at for place, brief in briefs.items() if not brief.passed_over}:
            if (item := self._inputs[at]).required:
                problem = f"No file in {item.name} is a capture or an ACK log. Check the archive."
                briefs[Place(at)] = self._keep(Place(at), failed(problem))
        order = sorted(briefs, key=lambda place: (place.at, not place.member, path_key(place.member), place))
        return {place: briefs[place] for place in order}

    def _join_parts(self, pool: Pool, briefs: dict[Place, _Brief]) -> dict[Place, _Brief]:
        """Again those that prove to be parts of one capture. Keyed by the first part."""
        places, names = list(briefs), [self._input(place).name for place in briefs]
        labels = [tuple((self._labels[place] or {}).values()) for place in places]
        found = group_parts(names, [brief.crossings for brief in briefs.values()], labels)
        self._groups = groups = [[places[index] for index in group] for group in found]
        briefs.update(self._run(pool, self._joined([group for group in groups if group[1:]])))
        return {group[0]: briefs[group[0]] for group in groups}

    def _joined(self, groups: Sequence[Sequence[Place]]) -> Iterator[tuple[Place, Task | Bundle]]:
        by_archives = defaultdict(list)
        for group in groups:
            if archives := tuple(sorted({place.at for place in group if place.member})):
                by_archives[archives].append(group)
            else:
                yield group[0], Task(self._input(group[0]).name, tuple(self._files[place] for place in group))
        for archives, alike in by_archives.items():
            names = {group[0]: self._input(group[0]).name for group in alike}
            files = {place: self._files[place] for group in alike for place in group if not place.member}
            for first, name in names.items():  # A bundle that dies answers only for its first capture.
                self._keep(first, failed(f"The worker died while joining the parts of {name}. Unpack the archive."))
            yield alike[0][0], Rejoined(alike, names, {at: self._archives[at] for at in archives}, files)

    def _keep(self, place: Place, done: TaskResult) -> _Brief:
        self._spool.put(place, done)
        return _brief(done)

    def _repeats(self) -> Iterator[str]:
        """An archive often lies beside what was unpacked from it."""
        homes: dict[tuple[int, ...], int | None] = {}
        for place, run in self._runs.items():
            if run.crossings and self._archives:
                home, edge = place.at if place.member else None, run.crossings
                if homes.setdefault((edge.first_ns, edge.last_ns, *edge.keys), home) != home:
                    yield self._input(place).name

    def parts_of(self, file: str) -> tuple[SourceMaker, ...]:
        """To read once more the capture that a row's `file` names."""
        group = next(group for group in self._groups if plain_text(self._input(group[0]).name) == file)
        files = {place: self._files[place] for place in group if not place.member}
        if archives := {place.at: self._archives[place.at] for place in group if place.member}:
            return next(Rejoined([group], {group[0]: file}, archives, files).tasks())[1].parts
        return tuple(files.values())

    def options_for(self, name: str) -> Options:
        """Those with which this file was replayed."""
        mbps = self._job.capacities.mbps(name) if self._job.capacities else None
        return self._settings.options if mbps is None else replace(self._settings.options, capacity_mbps=mbps)

    def columns(self, table: int = 0) -> tuple[Column, ...]:
        return with_labels(self.label_names, self._job.works[table].columns)

    def rows(self, table: int = 0) -> Iterator[Row]:
        work = self._job.works[table]
        for run in self._runs:
            done = self._spool.get(run)
            rows = done.tables[table] if done.error is None else work.error_rows(self._input(run).name, done.error)
            yield from (row | (self._labels[run] or {}) for row in rows)

    def remarks(self) -> Iterator[str]:
        """What went wrong with single files, which is easy to miss among the rows."""
        unlabelled = [self._input(run).name for run in self._runs if self._labels[run] is None]
        errors = [run.error for run in self._runs.values() if run.error]
        given = self._job.capacities if self._settings.capacity_mbps is None else None
        names = (self._input(run).name for run in self._runs)
        estimated = [name for name in names if given.mbps(name) is None] if given else []
        for items, what in (
            (estimated, "have no label with a given capacity, and keep their estimate"),
            (unlabelled, "did not match the label pattern"),
            (list(self._repeats()), "repeat a capture from inside or outside an archive, and count twice"),
            (errors, "gave error rows"),
        ):
            if items:
                more = f" | and {len(items) - NAMED_FILES:,} more" * (len(items) > NAMED_FILES)
                yield f"{len(items):,} of {self.run_count:,} files {what}: {' | '.join(items[:NAMED_FILES])}{more}"
