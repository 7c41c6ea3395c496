"""Input that can be read only once, kept in a temporary file."""

import errno
import os
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from searchtrace.model.errors import InputError, UsageError
from searchtrace.reading.sources.local_file import LocalFile, explaining
from searchtrace.reading.sources.packet_list import write_packet_list


class Spooled(LocalFile):
    """An open binary file or a scapy packet list. The copy lasts as long as this object, not its pickled copies."""

    prefix = "searchtrace-"  # A worker has its pool's own.

    def __init__(self, given: Any, name: str, identity: str | None = None) -> None:
        with explaining(name), _needing_room(name):
            handle, path = tempfile.mkstemp(prefix=self.prefix)
            weakref.finalize(self, _remove, path)
            with open(handle, "wb") as spool:
                if not hasattr(given, "read"):
                    write_packet_list(given, spool)
                elif isinstance(given.read(0), str):
                    raise UsageError(f"{name} is open as text. Open it in binary mode ('rb').")
                elif given is sys.stdin.buffer and given.isatty():
                    raise UsageError("Standard input is a terminal. Pipe a capture into it, or name a file.")
                else:
                    shutil.copyfileobj(given, spool, 1 << 20)
        super().__init__(path, name)
        self.identity = identity


@contextmanager
def _needing_room(name: str) -> Iterator[None]:
    remedy = "Free some space, set TMPDIR to another folder, or name a plain file in place of a pipe, URL or archive."
    try:
        folder = tempfile.gettempdir()
    except FileNotFoundError:
        raise InputError(f"{name} must be copied, and no temporary folder can be written to. {remedy}") from None
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise InputError(
            f"{name} must be copied, and the temporary folder {folder} has no room ({error.strerror}). {remedy}"
        ) from None


def _remove(path: str) -> None:
    with suppress(OSError):
        os.unlink(path)
