"""A batch's rows wait in a temporary file, so that memory does not grow with them."""

import os
import tempfile
import weakref
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec

from searchtrace.model.errors import OutputError
from searchtrace.run.one_file import FileResult, Place
from searchtrace.run.packed import PackedRows


class _Kept(NamedTuple):
    """What stays in memory of one file's result."""

    offset: int
    size_bytes: int
    without_flows: FileResult
    not_rows: dict[tuple[int, int], Any]  # By the flow's place and the job's


class Spool:
    """The file has no name, and holds only plain data. Results that are not rows stay in memory."""

    def __init__(self) -> None:
        self._kept: dict[Place, _Kept] = {}
        try:
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        except OSError as error:
            raise _no_room(error) from None
        weakref.finalize(self, self._file.close)

    def __setitem__(self, place: Place, done: FileResult) -> None:
        rows = [[one.data if isinstance(one, PackedRows) else None for one in flow] for flow in done.flows]
        not_rows = {
            (flow_at, job_at): one
            for flow_at, flow in enumerate(done.flows)
            for job_at, one in enumerate(flow)
            if not isinstance(one, PackedRows)
        }
        # The error is copied, because its cause would keep the reader's buffers alive.
        error = type(done.error)(*done.error.args) if done.error else None
        data = memoryview(msgspec.msgpack.encode(rows))
        try:
            offset = self._file.seek(0, os.SEEK_END)
            self._kept[place] = _Kept(offset, len(data), replace(done, flows=[], error=error), not_rows)
            while data:
                data = data[self._file.write(data) :]
        except OSError as error:
            raise _no_room(error) from None

    def __getitem__(self, place: Place) -> FileResult:
        kept = self._kept[place]
        self._file.seek(kept.offset)
        rows = msgspec.msgpack.decode(self._file.read(kept.size_bytes))
        flows = [[PackedRows(data) for data in flow] for flow in rows]
        for (flow_at, job_at), one in kept.not_rows.items():
            flows[flow_at][job_at] = one
        return replace(kept.without_flows, flows=flows)


def _no_room(error: OSError) -> OutputError:
    return OutputError(f"A temporary file cannot be written: {error.strerror}. Free some space, or set TMPDIR.")
