"""A batch's results wait in a temporary file, so that memory does not grow with the rows."""

import os
import pickle
import tempfile
import weakref

from searchtrace.model.errors import OutputError
from searchtrace.run.one_file import FileResult, Place


class Spool:
    """Unnamed, and read back only by this process."""

    def __init__(self) -> None:
        self._offsets: dict[Place, int] = {}
        try:
            self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        except OSError as error:
            raise _no_room(error) from None
        weakref.finalize(self, self._file.close)

    def __setitem__(self, place: Place, done: FileResult) -> None:
        try:
            self._offsets[place], data = self._file.seek(0, os.SEEK_END), memoryview(pickle.dumps(done))
            while data:
                data = data[self._file.write(data) :]
        except OSError as error:
            raise _no_room(error) from None

    def __getitem__(self, place: Place) -> FileResult:
        self._file.seek(self._offsets[place])
        done: FileResult = pickle.load(self._file)
        return done


def _no_room(error: OSError) -> OutputError:
    return OutputError(f"A temporary file cannot be written: {error.strerror}. Free some space, or set TMPDIR.")
