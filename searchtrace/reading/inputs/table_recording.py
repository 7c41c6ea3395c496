"""Any table of ACKs, which holds one flow."""

from collections.abc import Mapping, Sequence

from searchtrace.model.errors import InputError, UnknownFormatError
from searchtrace.reading.capture.survey import Progress
from searchtrace.reading.inputs.log_recording import LogRecording
from searchtrace.reading.inputs.recording import Recording
from searchtrace.reading.sources.source import Source

# Each method imports late, because start-up is half of a short run.


class TableRecording(LogRecording):
    @staticmethod
    def recognises(head: bytes, column_map: Mapping[str, str] | None = None) -> bool:
        return bool(_titles(head, column_map or {}))

    def __init__(
        self, sources: Sequence[Source], progress: Progress | None = None, column_map: Mapping[str, str] | None = None
    ) -> None:
        from searchtrace.reading.acktable.read_table import table_trace
        from searchtrace.reading.acktable.table_cells import read_cells
        from searchtrace.reading.sources.column_map import what_is_missing
        from searchtrace.reading.sources.saved_table import HEAD_BYTES, column_key

        Recording.__init__(self, sources)
        column_map = column_map or {}
        with sources[0].open() as stream:
            titles = _titles(stream.read(HEAD_BYTES), column_map)
        if missing := what_is_missing(titles, column_map):
            # A batch passes over a table of something else, but not over one that the map was meant for.
            is_meant = set(map(column_key, titles)) & set(map(column_key, column_map.values()))
            raise (InputError if is_meant else UnknownFormatError)(f"{self.name} is {missing}")
        try:
            known = [key for key in map(column_key, titles) if key]
            self._trace = table_trace(read_cells(sources[0], known, column_map))
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None
        self.notices = tuple(self._trace.warnings())


def _titles(head: bytes, column_map: Mapping[str, str]) -> list[str]:
    """Return the header's cells, if at least two of them are mapped or have our names for what a table needs."""
    from searchtrace.reading.sources.column_map import NEEDED
    from searchtrace.reading.sources.saved_table import column_key, header_titles

    wanted = {*NEEDED, *map(column_key, column_map.values())}
    titles = header_titles(head, wanted)
    return titles if len(wanted & set(map(column_key, titles))) >= 2 else []
