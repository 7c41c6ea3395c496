"""Lists a QUIC sender's STREAM frames one by one."""

from array import array
from bisect import bisect_right
from collections import defaultdict

import numpy as np

from searchtrace.model.single_packets import SinglePackets, rows_between
from searchtrace.reading.qlog import schema
from searchtrace.reading.qlog.connection import Connection, Piece, Stream
from searchtrace.reading.qlog.notes import Notes


class ListingConnection(Connection):
    """The bytes of all streams are numbered in the order of their first sending, as `sent_bytes` counts them."""

    def __init__(self, time: float) -> None:
        super().__init__(time)
        self._sends = array("d")  # Five numbers for each frame
        # For each stream: the offsets from which its bytes are numbered in one run, and what to add to those offsets.
        self._runs: dict[Stream, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))

    def _send(self, frame: schema.Frame) -> Piece:
        sent_before = self.sent_bytes
        stream, start, end = piece = super()._send(frame)
        offsets, shifts = self._runs[stream]
        new_bytes = self.sent_bytes - sent_before
        if new_bytes and shifts[-1:] != [self.sent_bytes - end]:
            offsets.append(end - new_bytes)
            shifts.append(self.sent_bytes - end)
        if end > start and shifts:
            shift = shifts[bisect_right(offsets, start) - 1]
            self._sends.extend([self.now, self.place, start + shift, end - start, new_bytes < end - start])
        return piece

    def packets(self, from_us: int, until_us: int) -> SinglePackets:
        assert self.zero, "A flow that can be replayed has a time zero."
        time, *columns = np.frombuffer(self._sends).reshape(-1, 5).T
        frame, start_bytes, size_bytes, resent = (column.astype(np.int64) for column in columns)
        sends = {"time_us": Notes(self, self.zero).us(time), "frame": frame, "resent": resent > 0}
        sends |= {"start_bytes": start_bytes, "size_bytes": size_bytes}
        return SinglePackets(rows_between(sends, from_us, until_us))
