"""FreeBSD's siftr log. Each connection in it is a flow, from the host that wrote the log."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from searchtrace.model import limits
from searchtrace.model.columns import Row, plain_text, seconds
from searchtrace.model.errors import InputError
from searchtrace.model.notices import Notice
from searchtrace.model.trace import Trace
from searchtrace.reading.capture.survey import Progress
from searchtrace.reading.inputs.recording import Recording, trace_columns
from searchtrace.reading.inputs.selection import LeftOut, Selection
from searchtrace.reading.sources.source import Source
from searchtrace.sender.assemble import assemble

# The log's first line, or a packet's, since picking out one connection with grep loses the first.
SIFTR_LINE = re.compile(rb"enable_time_secs=\d+\W.*siftrver=|\b[io],(0x\w+,)?\d+\.\d{6},[\da-f.:]+,\d+,[\da-f.:]+,\d+,")
SHOWN_WITHIN_BYTES = 4096  # This leaves room for a title.


class SiftrRecording(Recording):
    kind = "siftr log"

    @staticmethod
    def recognises(head: bytes) -> bool:
        return bool(SIFTR_LINE.search(head[:SHOWN_WITHIN_BYTES].replace(b"\0", b"")))  # UTF-16 has a 0 by each letter.

    def __init__(self, sources: Sequence[Source], progress: Progress | None = None) -> None:
        from searchtrace.reading.siftr.lines import read_siftr  # Late, because start-up is half of a short run
        from searchtrace.reading.siftr.packets import follow

        super().__init__(sources)
        log = read_siftr(sources[0])
        if not log.connections:
            raise InputError(f"{self.name} is a siftr log with no packets. Enable siftr before the transfer begins.")
        self.connection_count = len(log.connections)
        self._ends = [connection.ends for connection in log.connections]
        self._packets = [follow(connection.lines) for connection in log.connections]
        # Gaps may hide nearly all of a transfer, which must still be chosen, so that its fault is reported.
        self._sizes_bytes = [
            max(packets.size_bytes, int(connection.lines["buffered_bytes"].max(initial=0)) if packets.cut else 0)
            for packets, connection in zip(self._packets, log.connections, strict=True)
        ]
        self._largest_first = sorted(range(self.connection_count), key=self._sizes_bytes.__getitem__, reverse=True)
        self._is_past_limit = log.is_past_limit
        if log.is_cut_short:
            self.notices += (Notice("truncated-file"),)
        if log.is_past_limit:
            self.notices += (Notice("replay-limit", f"Only the first {limits.SIFTR_LINES:,} packets were read."),)

    def chosen(self, selection: Selection, past_loss: bool) -> tuple[int, Iterator[tuple[int, Trace]]]:
        if not (chosen := self._split(selection)[0]):
            raise InputError(f"{self.name} has no flow that matches --flow. 'searchtrace flows' lists its flows.")
        return len(chosen), ((at, self._trace(at)) for at in chosen)

    def left_out(self, selection: Selection) -> LeftOut:
        return LeftOut.of(*(np.array([self._sizes_bytes[at] for at in part], int) for part in self._split(selection)))

    def _split(self, selection: Selection) -> tuple[list[int], list[int]]:
        return selection.split([(at, self._ends[at], self._sizes_bytes[at]) for at in self._largest_first])

    def _trace(self, at: int) -> Trace:
        from searchtrace.reading.siftr.observe import observe

        trace = assemble(observe(self._packets[at], self._ends[at]))
        notices = [*trace.notices, *self.notices]
        if self._shares_path(at):
            notices.append(Notice("shared-path"))
        origin = trace.origin._replace(has_whole_transfer=trace.origin.has_whole_transfer and not self._is_past_limit)
        return replace(trace, notices=tuple(notices), origin=origin)

    def _shares_path(self, at: int) -> bool:
        """Say whether another transfer ran to the same address meanwhile."""
        own_us = self._packets[at].lines["time_us"]
        for other in self._largest_first:
            if self._sizes_bytes[other] < Selection().least_bytes:
                break
            other_us = self._packets[other].lines["time_us"]
            is_rival = other != at and self._ends[other].dst == self._ends[at].dst and len(own_us) and len(other_us)
            if is_rival and other_us[0] < own_us[-1] and own_us[0] < other_us[-1]:
                return True
        return False

    def flow_rows(self, rebuild_all: bool = False) -> Iterator[Row]:
        for at in self._largest_first:
            time_us = self._packets[at].lines["time_us"]
            yield {
                "file": plain_text(self.name),
                **self._ends[at]._asdict(),
                "packets": len(time_us),
                "duration_s": seconds(int(time_us[-1] - time_us[0])) if len(time_us) else None,
                **trace_columns(self._trace(at)),
            }
