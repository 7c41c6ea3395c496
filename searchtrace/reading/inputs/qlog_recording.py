"""A QUIC stack's qlog. Each end of each connection in it is a flow."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from searchtrace.model.columns import Row, plain_text, seconds
from searchtrace.model.errors import InputError
from searchtrace.model.notices import Notice
from searchtrace.model.single_packets import SinglePackets
from searchtrace.model.trace import Trace
from searchtrace.reading.capture.survey import Progress
from searchtrace.reading.inputs.recording import Recording, trace_columns
from searchtrace.reading.inputs.selection import LeftOut, Selection
from searchtrace.reading.sources.source import Source
from searchtrace.sender.assemble import assemble

JSON_OBJECT = re.compile(rb'(\xef\xbb\xbf)?[\s\x1e]*\{\s*["}]')
QLOG_KEY = re.compile(rb'"(qlog_version|qlog_format|event_fields|vantage_point)"\s*:|:qlog:|"traces?"\s*:[\s\[]*\{')


class QlogRecording(Recording):
    kind = "qlog"

    @staticmethod
    def recognises(head: bytes) -> bool:
        return bool(JSON_OBJECT.match(head) and QLOG_KEY.search(head))

    def __init__(self, sources: Sequence[Source], progress: Progress | None = None) -> None:
        from searchtrace.reading.qlog.observe import endpoints_of  # Late, because start-up is half of a short run
        from searchtrace.reading.qlog.read import read_qlog

        super().__init__(sources)
        log = read_qlog(sources[0])
        self._connections = [connection for connection in log.connections if connection.step]
        self.connection_count = len(self._connections)
        if log.cut:
            self.notices = (Notice("truncated-file", f"Whole events: {log.events:,}.", of_qlog=True),)
        if not self._connections:
            what = "is cut off before its first packet" if log.cut else "has no packet_sent or packet_received event"
            raise InputError(f"{self.name} {what}. Record a qlog with the stack's transport events.")
        if not any(connection.has_frames for connection in self._connections):
            raise InputError(
                f"{self.name} logs packets without their frames, as quinn 0.11 does, so it does not show what each "
                "ACK covered. Record with a stack or a version that logs frames."
            )
        self._ends = [endpoints_of(connection) for connection in self._connections]
        if self.connection_count > 1:  # Their rows must be told apart.
            self._ends = [
                ends if ends.src else ends._replace(src=f"connection {n}") for n, ends in enumerate(self._ends, 1)
            ]

    def chosen(self, selection: Selection, past_loss: bool) -> tuple[int, Iterator[tuple[int, Trace]]]:
        if not (chosen := self._split(selection)[0]):
            raise InputError(
                f"{self.name} has no flow that matches --flow; many qlogs hold no addresses. "
                "Leave --flow out, or give --flow all."
            )
        return len(chosen), ((at, self._trace(at, past_loss)) for at in chosen)

    def left_out(self, selection: Selection) -> LeftOut:
        return LeftOut.of(*(np.array(list(map(self._size_bytes, part)), int) for part in self._split(selection)))

    def packets_of(self, trace: Trace, from_us: int, until_us: int) -> SinglePackets | None:
        from searchtrace.reading.qlog.read import read_qlog
        from searchtrace.reading.qlog.single_packets import ListingConnection

        again = [each for each in read_qlog(self.sources[0], ListingConnection).connections if each.step]
        for ends, connection in zip(self._ends, again, strict=False):
            is_it = ends == trace.endpoints and connection.sent_bytes == trace.transfer.payload_bytes
            if is_it and isinstance(connection, ListingConnection):
                return connection.packets(from_us, until_us)
        return None

    def _split(self, selection: Selection) -> tuple[list[int], list[int]]:
        """The matches that are chosen, and the others."""
        return selection.split([(at, self._ends[at], self._size_bytes(at)) for at in self._largest_first()])

    def _size_bytes(self, at: int) -> int:
        """0 for a receiver, so that where both ends are logged, the sender is chosen."""
        connection = self._connections[at]
        return connection.sent_bytes if connection.sent_bytes >= connection.received_bytes else 0

    def _largest_first(self) -> list[int]:
        return sorted(range(self.connection_count), key=self._size_bytes, reverse=True)

    def _trace(self, at: int, past_loss: bool) -> Trace:
        from searchtrace.reading.qlog.observe import observe

        trace = assemble(observe(self._connections[at], self._ends[at]), past_loss)
        notices = [replace(notice, of_qlog=True) for notice in trace.notices]
        unfit = trace.unfit and replace(trace.unfit, of_qlog=True)
        return replace(trace, notices=(*notices, *self.notices), unfit=unfit)

    def flow_rows(self, rebuild_all: bool = False) -> Iterator[Row]:
        for at in self._largest_first():
            connection = self._connections[at]
            yield {
                "file": plain_text(self.name),
                **self._ends[at]._asdict(),
                "packets": connection.step,
                "duration_s": seconds(round((connection.now - connection.opened) * connection.unit_us)),
                **trace_columns(self._trace(at, past_loss=False)),
            }
