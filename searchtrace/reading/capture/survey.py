"""The two passes over a capture: list its connections, then fetch the packets of the chosen ones."""

import bisect
import heapq
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from itertools import pairwise

import numpy as np

from searchtrace.model import limits
from searchtrace.model.arrays import Array, run_starts
from searchtrace.model.errors import InputError
from searchtrace.reading.capture.connections import ConnectionTable
from searchtrace.reading.capture.flow_packets import FlowPackets
from searchtrace.reading.capture.headers import HeaderBatch
from searchtrace.reading.capture.reader import Place, Tally, first_place, read_batches
from searchtrace.reading.sources.source import Source

# A small capture is decoded in full during the first pass, and kept for the second.
KEPT_FILE_BYTES = 100 << 20
KEPT_PACKETS = 600_000  # About 50 MB
PLACE_EVERY_BYTES = 1 << 20

Progress = Callable[[int, int], None]  # Bytes read, bytes in all


class _Decoded:
    """Stands in for a batch whose bytes are gone."""

    def __init__(self, batch: HeaderBatch) -> None:
        self._packets = batch.packets(slice(None))
        self.key, self.frame = batch.key, self._packets["frame"]

    def __len__(self) -> int:
        return len(self.frame)

    def packets(self, rows: Array | slice) -> FlowPackets:
        return self._packets.rows(rows)


class Survey:
    """The first pass, over one file or the parts of a rotated capture in order."""

    def __init__(self, sources: Sequence[Source], progress: Progress | None = None) -> None:
        self.sources, self.tally = sources, Tally()
        self._places: list[tuple[int, Place]] = []
        table, done_bytes, total_bytes = ConnectionTable(), 0, sum(source.size_bytes for source in sources)
        self._kept: list[_Decoded] | None = [] if total_bytes <= KEPT_FILE_BYTES else None
        for part, source in enumerate(sources):
            start = first_place(source, self.tally.frames)
            self._places.append((part, start))
            for place, batch in read_batches(source, start, self.tally):
                table.add(batch)
                if place.offset - self._places[-1][1].offset >= PLACE_EVERY_BYTES:
                    self._places.append((part, place))
                if self._kept is not None and place.frames_before <= KEPT_PACKETS:
                    self._kept.append(_Decoded(batch))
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

    def packets(self, chosen: Sequence[int]) -> Iterator[tuple[int, FlowPackets, bool]]:
        """Yield (connection, some of its packets, whether those are its last), in file order."""
        waiting = sorted(chosen)
        while waiting:
            wave, waiting = self._next_wave(waiting)
            yield from self._fetch(np.array(wave))

    def _next_wave(self, waiting: list[int]) -> tuple[list[int], list[int]]:
        """As many connections as one pass can hold in memory, and the rest."""
        wave, later = [], []
        held: list[tuple[int, int]] = []  # Last frame and packets, as a heap
        held_packets = 0
        rows = self.connections[waiting]
        counts = np.minimum(rows["packets"].sum(axis=1), limits.REPLAY_PACKETS)
        spans = zip(waiting, rows["first_frame"].tolist(), rows["last_frame"].tolist(), counts.tolist(), strict=True)
        for index, first_frame, last_frame, packets in spans:
            while held and held[0][0] < first_frame:
                held_packets -= heapq.heappop(held)[1]
            if held_packets + packets > limits.REPLAY_PACKETS:
                later.append(index)
                continue
            wave.append(index)
            heapq.heappush(held, (last_frame, packets))
            held_packets += packets
        return wave, later

    def _fetch(self, wave: Array) -> Iterator[tuple[int, FlowPackets, bool]]:
        unfinished = len(wave)
        with closing(self._pieces(wave)) as pieces:
            for index, packets, is_last in pieces:
                unfinished -= is_last
                yield index, packets, is_last
        if unfinished:
            raise InputError(f"{self.sources[0].name} changed after it was first read. Read it again.")

    def _pieces(self, wave: Array) -> Generator[tuple[int, FlowPackets, bool], None, None]:
        """What each batch holds of these connections."""
        key, first, last = (self.connections[name][wave] for name in ("key", "first_frame", "last_frame"))
        end_frame = last.max()
        for batch in self._batches_from(int(first[0])):
            if not len(batch):
                continue
            present = np.flatnonzero((first <= batch.frame[-1]) & (last >= batch.frame[0]))
            indexes, last_frames = wave[present].tolist(), last[present].tolist()
            for at, some in _split(batch, key[present], first[present], last[present]).items():
                yield indexes[at], some, bool(some["frame"][-1] == last_frames[at])
            if batch.frame[-1] >= end_frame:
                break

    def _batches_from(self, frame: int) -> Iterator[HeaderBatch | _Decoded]:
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


def _split(
    batch: HeaderBatch | _Decoded, keys: Array, first_frames: Array, last_frames: Array
) -> dict[int, FlowPackets]:
    """The batch's packets of each of these connections that has any, by its place among them."""
    if not len(keys):
        return {}
    if len(keys) == 1:  # The usual case needs no sort, and often no copy.
        mine = (batch.key == keys[0]) & (batch.frame >= first_frames[0]) & (batch.frame <= last_frames[0])
        return {0: batch.packets(slice(None) if mine.all() else np.flatnonzero(mine))} if mine.any() else {}
    order = batch.key.argsort(kind="stable")
    # Sorted by key, the frames rise within each. So one number orders both, and a connection is one stretch.
    sorted_keys, frames = batch.key[order], batch.frame[order] - batch.frame[0]
    span = int(batch.frame[-1] - batch.frame[0]) + 1
    starts = run_starts(sorted_keys)
    place = (np.cumsum(starts) - 1) * span + frames
    distinct = sorted_keys[starts]
    base = distinct.searchsorted(keys) * span
    low = place.searchsorted(base + np.maximum(first_frames - batch.frame[0], 0))
    high = place.searchsorted(base + np.minimum(last_frames - batch.frame[0], span - 1), "right")
    # Of a busy server's open connections, most have nothing in this batch.
    having = np.flatnonzero((distinct.take(base // span, mode="clip") == keys) & (high > low))
    low, high = low[having], high[having]
    edges = np.append(0, np.cumsum(high - low))
    packets = batch.packets(order[np.arange(edges[-1]) + np.repeat(low - edges[:-1], high - low)])
    return {at: packets.rows(slice(*ends)) for at, ends in zip(having.tolist(), pairwise(edges.tolist()), strict=True)}
