"""A kernel's per-ACK log, which holds one flow."""

from collections.abc import Iterator, Sequence

from searchtrace.model.columns import Row, plain_text
from searchtrace.model.errors import InputError
from searchtrace.model.trace import Trace
from searchtrace.reading.capture.survey import Progress
from searchtrace.reading.inputs.recording import Recording, trace_columns
from searchtrace.reading.inputs.selection import LeftOut, Selection
from searchtrace.reading.sources.source import Source
from searchtrace.sender.assemble import assemble


class LogRecording(Recording):
    kind = "log"

    @staticmethod
    def recognises(head: bytes) -> bool:
        from searchtrace.reading.acklog.log_table import is_log  # Late, because start-up is half of a short run

        return is_log(head)

    def __init__(self, sources: Sequence[Source], progress: Progress | None = None) -> None:
        from searchtrace.reading.acklog.read_log import read_log

        super().__init__(sources)
        self._trace = assemble(read_log(sources[0]))
        self.notices = tuple(self._trace.warnings())

    def chosen(self, selection: Selection, past_loss: bool) -> tuple[int, Iterator[tuple[int, Trace]]]:
        if selection.names_an_end:
            raise InputError(f"{self.name} is an ACK log, which has one flow and no ports. Leave --flow out.")
        return 1, iter([(0, self._trace)])

    def left_out(self, selection: Selection) -> LeftOut:
        return LeftOut(chosen_bytes=self._trace.transfer.payload_bytes or 0)

    def flow_rows(self, rebuild_all: bool = False) -> Iterator[Row]:
        yield {"file": plain_text(self.name), **trace_columns(self._trace)}
