"""One file inside an archive, as it goes by and once it is held."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from searchtrace.model.errors import InputError
from searchtrace.reading.sources.local_file import explaining
from searchtrace.reading.sources.stream import Stream


class Member(NamedTuple):
    path: str  # As the archive has it. It is only ever shown, never opened.
    size_bytes: int
    pieces: Iterator[bytes] | None  # Good until the next member is asked for. None for a link or a device.


class BrokenArchiveError(InputError):
    """Nothing further can be read from the archive."""


def cut_off(name: str) -> BrokenArchiveError:
    return BrokenArchiveError(f"{name} is cut off. The members before the cut were read. Copy it again for the rest.")


def damaged(name: str, how: str) -> BrokenArchiveError:
    return BrokenArchiveError(
        f"{name} is damaged: {how}. Later members are lost, and earlier ones may be damaged too. Copy it again."
    )


class HeldBytes:
    """A Source in memory, which travels to a worker with its task."""

    def __init__(self, data: bytes, name: str, identity: str | None) -> None:
        self._data, self.name, self.identity, self.size_bytes = data, name, identity, len(data)

    @contextmanager
    def open(self) -> Iterator[Stream]:
        with explaining(self.name):
            yield Stream(io.BytesIO(self._data))

    def has_changed(self) -> bool:
        return False
