"""The two passes over a capture: list its connections, then fetch the packets of the chosen ones."""

import bisect
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from searchtrace import limits
from searchtrace.arrays import Array
from searchtrace.capture.packets import Packets
from searchtrace.capture.reader import Place, Tally, first_place, read_batches
from searchtrace.capture.segments import Segments
from searchtrace.capture.source import Source
from searchtrace.tcp.connections import ConnectionTable

KEPT_BYTES = 64 << 20  # Batches up to this size in all stay in memory for the second pass.
PLACE_EVERY_BYTES = 1 << 20

Progress = Callable[[int, int], None]  # Bytes read, bytes in all


class Survey:
    """The first pass, over one file or the parts of a rotated capture in order."""

    def __init__(self, sources: Sequence[Source], progress: Progress | None = None) -> None:
        self.sources, self.tally = sources, Tally()
        self._places: list[tuple[int, Place]] = []
        self._kept: list[Segments] | None = []
        table, content_bytes = ConnectionTable(), 0
        done_bytes, total_bytes = 0, sum(source.size_bytes for source in sources)
        for part, source in enumerate(sources):
            start = first_place(source, self.tally.frames)
            self._places.append((part, start))
            for place, batch in read_batches(source, start, self.tally):
                table.add(batch)
                if place.offset - self._places[-1][1].offset >= PLACE_EVERY_BYTES:
                    self._places.append((part, place))
                content_bytes += batch.size_bytes
                if self._kept is not None and content_bytes <= KEPT_BYTES:
                    self._kept.append(batch)
                else:
                    self._kept = None
                if progress:
                    progress(done_bytes + self.tally.file_bytes, total_bytes)
            done_bytes += source.size_bytes
        self.connections = table.rows.take(table.rows["first_frame"].argsort())
        self.forgotten = table.forgotten
        self.tally.skipped = +self.tally.skipped

    def release(self) -> None:
        """Free the batches kept from the first pass; the second then reads the file again."""
        self._kept = None

    def packets(self, chosen: Sequence[int]) -> Iterator[tuple[int, Packets, bool]]:
        """Yield (connection, some of its packets, whether those are its last), in file order."""
        waiting = sorted(chosen)
        while waiting:
            wave, waiting = self._next_wave(waiting)
            yield from self._fetch(np.array(wave))

    def _next_wave(self, waiting: list[int]) -> tuple[list[int], list[int]]:
        """As many connections as one pass can hold in memory, and the rest."""
        wave, later = [], []
        held: list[tuple[int, int]] = []  # Last frame and packets, sorted
        held_packets = 0
        for index in waiting:
            connection = self.connections[index]
            while held and held[0][0] < connection["first_frame"]:
                held_packets -= held.pop(0)[1]
            packets = min(int(connection["packets"].sum()), limits.REPLAY_PACKETS)
            if held_packets + packets > limits.REPLAY_PACKETS:
                later.append(index)
                continue
            wave.append(index)
            bisect.insort(held, (int(connection["last_frame"]), packets))
            held_packets += packets
        return wave, later

    def _fetch(self, wave: Array) -> Iterator[tuple[int, Packets, bool]]:
        key, first, last = (self.connections[name][wave] for name in ("key", "first_frame", "last_frame"))
        for batch in self._batches_from(int(first[0])):
            if not len(batch):
                continue
            present = np.flatnonzero((first <= batch.frame[-1]) & (last >= batch.frame[0]))
            if len(present):
                order = batch.key.argsort(kind="stable")
                low, high = (batch.key[order].searchsorted(key[present], side) for side in ("left", "right"))
                rows = [order[a:b] for a, b in zip(low, high, strict=True)]
                rows = [
                    mine[(batch.frame[mine] >= first[i]) & (batch.frame[mine] <= last[i])]
                    for i, mine in zip(present, rows, strict=True)
                ]
                packets, start = batch.packets(np.concatenate(rows)), 0
                for i, count in zip(present, map(len, rows), strict=True):
                    mine, start = packets.rows(slice(start, start + count)), start + count
                    if count:
                        yield int(wave[i]), mine, mine["frame"][-1] == last[i]
            if batch.frame[-1] >= last.max():
                return

    def _batches_from(self, frame: int) -> Iterator[Segments]:
        if self._kept is not None:
            yield from self._kept
            return
        at = bisect.bisect_left(self._places, frame, key=lambda entry: entry[1].frames_before) - 1
        first_part, place = self._places[at]
        for part in range(first_part, len(self.sources)):
            if part > first_part:
                place = next(start for number, start in self._places if number == part)
            for _, batch in read_batches(self.sources[part], place, Tally()):
                yield batch
