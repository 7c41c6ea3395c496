"""The pipeline on a campaign: folders, globs and archives of any size, and an account of what went wrong in them."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

from searchtrace.model.columns import plain_text
from searchtrace.model.errors import InputError
from searchtrace.reading.capture.connections import BULK_BYTES
from searchtrace.reading.inputs.selection import LeftOut
from searchtrace.reading.sources.archive import Archive
from searchtrace.reading.sources.discover import Input, discover, path_key
from searchtrace.reading.sources.url import shown
from searchtrace.run.job import Found, Job
from searchtrace.run.members import Members, Rejoined
from searchtrace.run.one_file import Bundle, File, FileResult, Place, each_flow
from searchtrace.run.pipeline import Labels, Run, Store
from searchtrace.run.settings import Settings
from searchtrace.run.spool import Spool


class _Brief(NamedTuple):
    """What stays in memory of a file's result."""

    passed_over: bool
    from_cache: bool
    error: str | None  # The first
    warnings: list[str]  # Each code once for each flow that has it
    is_quic: bool
    left_out: LeftOut


def _brief(done: FileResult, jobs: Sequence[Job[Any]]) -> _Brief:
    error, of_flows, is_quic = plain_text(str(done.error)) if done.error else None, {}, False
    for row in chain.from_iterable(rows for at, job in enumerate(jobs) if job.columns for rows in done.of_job(at)):
        error = error or row.get("error") or None
        is_quic |= row.get("protocol") == "quic"
        if row.get("warnings"):
            of_flows[row.get("src"), row.get("sport"), row.get("dport"), row.get("start_utc")] = row["warnings"]
    warnings = [sys.intern(code) for codes in of_flows.values() for code in codes.split(";")]
    return _Brief(done.passed_over, done.from_cache, error, warnings, is_quic, done.left_out)


class Batch(Run):
    """Every file goes to a worker, so one that kills it loses nothing else. Results wait on disk."""

    def __init__(self, paths: Sequence[str], jobs: Sequence[Job[Any]], settings: Settings) -> None:
        self._briefs: dict[Place, _Brief] = {}
        super().__init__(paths, jobs, settings)
        self._runs = {place: self._briefs[place] for place in self._groups}
        if not self._runs:
            raise InputError(
                f"No file in {', '.join(map(shown, paths))} is a capture, a qlog or an ACK log. Check the path."
            )
        self.run_count, self.passed_over_count = len(self._runs), sum(b.passed_over for b in self._briefs.values())
        self.cached_count = sum(run.from_cache for run in self._runs.values())
        self.warning_counts = Counter(code for run in self._runs.values() for code in run.warnings)
        self.tcp_codes = {code for run in self._runs.values() if not run.is_quic for code in run.warnings}
        self.left_out = LeftOut(*map(sum, zip(*(run.left_out for run in self._runs.values()), strict=True)))

    def left_out_note(self) -> str | None:
        """The flows that have no row, if any."""
        small, transfers, size_bytes, chosen_bytes = self.left_out
        causes = {
            "not the largest of a capture (--flow all takes them)": transfers,
            f"under {BULK_BYTES / 1e3:g} kB, too small to show much of slow start": small,
        }
        if not size_bytes:
            return None
        share = size_bytes / (size_bytes + chosen_bytes)
        of_bytes = f"{share:.1%}" if share >= 0.001 else "under 0.1%"
        why = "; ".join(f"{count:,} {cause}" for cause, count in causes.items() if count)
        return f"Flows left out, with {of_bytes} of the bytes: {why}."

    @property
    def left_out_much(self) -> bool:
        """More than the one small connection that controls each run of a test such as iperf"""
        return bool(self.left_out.transfers or self.left_out.small > self.run_count)

    def remarks(self) -> Iterator[str]:
        yield from super().remarks()
        if self.left_out_much:
            yield str(self.left_out_note())

    def again(self, name: str, job: Job[Found]) -> Iterator[Found]:
        """Another job on the capture that a row's `file` names, in this process, and only as far as it is asked."""
        group = next(group for first, group in self._groups.items() if plain_text(self._name(first)) == name)
        _, file = next(self._joined([group]))
        file = file if isinstance(file, File) else next(file.files())[1]
        for _, made in each_flow(self._plan._replace(jobs=[job]), file, FileResult()):
            yield from FileResult([made]).of_job(0)

    def _troubles(self) -> dict[str, list[str]]:
        return super()._troubles() | {
            "repeat a capture from inside or outside an archive, and count twice": list(self._repeats()),
            "gave error rows": [run.error for run in self._runs.values() if run.error],
        }

    def _repeats(self) -> Iterator[str]:
        """An archive often lies beside what was unpacked from it."""
        homes: dict[tuple[int, ...], int | None] = {}
        for place in self._runs:
            if (edge := self._crossings[place]) and self._archives:
                home = place.at if place.member else None
                if homes.setdefault((edge.first_ns, edge.last_ns, *edge.keys), home) != home:
                    yield self._name(place)

    def _store(self) -> Store:
        return Spool()

    def _sends_files(self, count: int) -> bool:
        return True

    def _keep(self, place: Place, done: FileResult) -> None:
        super()._keep(place, done)
        self._briefs[place] = _brief(done, self._plan.jobs)

    def _input(self, place: Place) -> Input:
        item = self._inputs[place.at]
        return Input(f"{item.name}/{place.member}", item.root or item.name) if place.member else item

    def _name(self, place: Place) -> str:
        return self._input(place).name

    def _labels_of(self, places: Sequence[Place]) -> Sequence[Labels | None]:
        return self._pattern.apply(list(map(self._input, places)))

    def _run_each(self, sources: Sequence[str]) -> list[Place]:
        """Members of archives come back in the order that they would have in folders."""
        self._inputs, self._files, self._archives = discover(sources), {}, dict[int, Archive]()
        for at, item in enumerate(self._inputs):
            if isinstance(found := item.resolve(), Archive):
                self._archives[at] = found
            else:
                self._files[Place(at)] = File(item.name, (found,), item.must_be_read)
        if self._plan.capacities and not self._archives:  # An archive's names are known only once it has been read.
            self._plan.capacities.check(item.name for item in self._inputs)
        count, briefs, begun = len(self._inputs), self._briefs, set[int]()
        files = ((Place(at), self._files.get(Place(at)) or Members(at, self._archives[at])) for at in range(count))
        for place in self._run(files, count):
            begun.add(place.at)
            if self.settings.progress:  # How many members an archive has is known only at its end.
                self.settings.progress(len(briefs), len(briefs) + count - len(begun))
        # Of two members with one name the later counts, as when the archive is unpacked.
        for place in briefs.keys() - {place[:2]: place for place in sorted(briefs)}.values():
            self._keep(place, FileResult(passed_over=True))
        for at in self._archives.keys() - {place.at for place, brief in briefs.items() if not brief.passed_over}:
            if (item := self._inputs[at]).required:
                self._fail(Place(at), f"No file in {item.name} is a capture or an ACK log. Check the archive.")
        return sorted(briefs, key=lambda place: (place.at, not place.member, path_key(place.member), place))

    def _join_parts(self, places: Sequence[Place]) -> dict[Place, list[Place]]:
        return super()._join_parts([place for place in places if not self._briefs[place].passed_over])

    def _joined(self, groups: Sequence[Sequence[Place]]) -> Iterator[tuple[Place, File | Bundle]]:
        by_archives = defaultdict(list)
        for group in groups:
            by_archives[tuple(sorted({place.at for place in group if place.member}))].append(group)
        yield from super()._joined(by_archives.pop((), []))
        for archives, alike in by_archives.items():
            names = {group[0]: self._name(group[0]) for group in alike}
            loose = {place: self._files[place].parts[0] for group in alike for place in group if not place.member}
            yield alike[0][0], Rejoined(alike, names, {at: self._archives[at] for at in archives}, loose)
