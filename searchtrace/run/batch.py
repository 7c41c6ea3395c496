"""The pipeline on a campaign: folders, globs and archives of any size, and an account of what went wrong in them."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from searchtrace.model.columns import plain_text
from searchtrace.model.errors import InputError, OutputError
from searchtrace.model.notices import Notice
from searchtrace.reading.capture.connections import BULK_BYTES
from searchtrace.reading.inputs.selection import LeftOut
from searchtrace.reading.sources.archive import Archive
from searchtrace.reading.sources.discover import discover, path_key
from searchtrace.reading.sources.url import shown
from searchtrace.run.job import Found, Job
from searchtrace.run.members import Members, Rejoined
from searchtrace.run.one_file import File, FileResult, Place, each_flow
from searchtrace.run.packing import unpack
from searchtrace.run.pipeline import Bundle, Run
from searchtrace.run.settings import Settings
from searchtrace.run.store import Store


class Batch(Run):
    """Every file goes to a worker, so one that kills it loses nothing else. Results wait on disk."""

    def __init__(self, paths: Sequence[str], jobs: Sequence[Job[Any]], settings: Settings) -> None:
        self._store, self._stored_count = Store(), 0
        super().__init__(paths, jobs, settings)
        self._runs = {place: self._results[place] for place in self._groups}
        if not self._runs:
            raise InputError(
                f"No file in {', '.join(map(shown, paths))} is a capture, a qlog or an ACK log. Check the path."
            )
        if self._plan.capacities:
            self._plan.capacities.check(map(self._name, self._runs))
        self.run_count, self.passed_over_count = len(self._runs), sum(b.passed_over for b in self._results.values())
        self.cached_count = sum(run.from_cache for run in self._runs.values())
        self.left_out = LeftOut(*map(sum, zip(*(run.left_out for run in self._runs.values()), strict=True)))

    def notices(self) -> list[tuple[Notice, int]]:
        """Return each warning once, with the number of flows that have it. The commonest comes first."""
        counts = Counter(code for run in self._runs.values() for code in run.warnings)
        of_tcp = {code for run in self._runs.values() if not run.is_quic for code in run.warnings}
        return [(Notice(code, of_qlog=code not in of_tcp), count) for code, count in counts.most_common()]

    def span_us(self) -> tuple[int, int] | None:
        """Return the clock at the captures' first packet and at their last, or None if no input is a capture."""
        edges = [edge for run in self._runs.values() if (edge := run.crossings) and edge.keys]
        if not edges:
            return None
        return min(edge.first_ns for edge in edges) // 1000, max(edge.last_ns for edge in edges) // 1000

    def left_out_note(self) -> str | None:
        """Return a sentence about the flows that have no row, if there are any."""
        small, transfers, size_bytes, chosen_bytes, *_ = self.left_out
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
        """Say whether more was left out than the one small connection that controls a test such as iperf."""
        return bool(self.left_out.transfers or self.left_out.small > self.run_count)

    def remarks(self) -> Iterator[str]:
        if (given := self._plan.capacities) and self.settings.options.capacity_mbps is None:
            estimated = [name for name in map(self._name, self._runs) if given.mbps(name) is None]
            yield from self._remark("have no label with a given capacity, and keep their estimate", estimated)
        yield from super().remarks()
        yield from self._remark("repeat a capture from inside or outside an archive, and count twice", self._repeats())
        errors = [plain_text(str(run.error)) if run.error else run.row_error for run in self._runs.values()]
        yield from self._remark("gave error rows", [error for error in errors if error])
        if self.left_out_much:
            yield str(self.left_out_note())

    def again(self, name: str, job: Job[Found]) -> Iterator[Found]:
        """Run another job on the capture that a row's `file` names, in this process and only as far as is asked."""
        group = next(group for first, group in self._groups.items() if plain_text(self._name(first)) == name)
        file = next(next(self._joined([group])).files())
        for _, made in each_flow(self._plan._replace(jobs=[job]), file, FileResult()):
            yield unpack(made.by_job[0]) if job.columns else made.by_job[0]

    def _keep(self, place: Place, done: FileResult) -> None:
        """Move the packed rows to the store, and keep only their keys, so that memory does not grow with them."""
        if done.error:  # It is copied, because its cause would keep the reader's buffers alive.
            done.error = type(done.error)(*done.error.args)
        for at, found in enumerate(done.by_job):
            if self._plan.jobs[at].columns:
                done.by_job[at] = self._stored(found)
        super()._keep(place, done)

    def _stored(self, flows: Sequence[bytes]) -> range:
        keys = range(self._stored_count, self._stored_count + len(flows))
        self._stored_count = keys.stop
        try:
            for key, rows in zip(keys, flows, strict=True):
                self._store.put(key, rows)
        except sqlite3.Error as error:
            raise OutputError(f"A temporary file cannot be written: {error}. Free some space, or set TMPDIR.") from None
        return keys

    def _unpacked(self, rows: Any) -> Any:
        """Here a flow's `rows` are their key in the store."""
        return super()._unpacked(self._store.get(rows))

    def _repeats(self) -> list[str]:
        """Find the captures that were read twice, as when an archive lies beside what was unpacked from it."""
        homes, repeats = dict[tuple[int, ...], int | None](), []
        for place, run in self._runs.items():
            if (edge := run.crossings) and self._archives:
                home = place.at if place.member else None
                if homes.setdefault((edge.first_ns, edge.last_ns, *edge.keys), home) != home:
                    repeats.append(self._name(place))
        return repeats

    def _sends_files(self, count: int) -> bool:
        return True

    def _inputs_of(self, sources: Sequence[str]) -> Sequence[File | Members]:
        inputs, self._archives = list[File | Members](), dict[int, Archive]()
        for at, item in enumerate(discover(sources)):
            if isinstance(found := item.resolve(), Archive):
                self._archives[at] = found
                inputs.append(Members(item.name, found, Place(at), item.required, item.root))
            else:
                inputs.append(File(item.name, (found,), Place(at), item.must_be_read, item.root))
        if self._plan.capacities and not self._archives:  # An archive's names are known only once it has been read.
            self._plan.capacities.check(item.name for item in inputs)
        return inputs

    def _in_order(self) -> list[Place]:
        """Members of archives come in the order that they would have in folders."""
        results = self._results
        # Of two members with one name the later counts, as when the archive is unpacked.
        for place in results.keys() - {place[:2]: place for place in sorted(results)}.values():
            self._keep(place, FileResult(passed_over=True))
        for at in self._archives.keys() - {place.at for place, done in results.items() if not done.passed_over}:
            if (item := self._inputs[at]).required:
                self._fail(Place(at), f"No file in {item.name} is a capture or an ACK log. Check the archive.")
        return sorted(results, key=lambda place: (place.at, not place.member, path_key(place.member), place))

    def _joined(self, groups: Sequence[Sequence[Place]]) -> Iterator[Bundle]:
        by_archives = defaultdict(list)
        for group in groups:
            by_archives[tuple(sorted({place.at for place in group if place.member}))].append(group)
        yield from super()._joined(by_archives.pop((), []))
        for archives, alike in by_archives.items():
            names = {group[0]: self._name(group[0]) for group in alike}
            loose = {place: self._files[place].parts[0] for group in alike for place in group if not place.member}
            yield Rejoined(alike, names, {at: self._archives[at] for at in archives}, loose)
