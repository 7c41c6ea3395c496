"""What the readers need to know of a place that holds bytes."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Protocol, TypeAlias

from searchtrace.reading.sources.stream import Stream


class Source(Protocol):
    """Bytes that can be read more than once, because a capture is read in two passes. Failures are InputErrors."""

    name: str  # For rows and messages. It need not be a path.
    size_bytes: int  # As stored, so before decompression
    identity: str | None  # Names the same place in every run, for the cache. None if no later run can meet it again.

    def open(self) -> AbstractContextManager[Stream]:
        """The content, from its start."""

    def has_changed(self) -> bool:
        """Since this Source was made."""


# Can be pickled, so that a worker makes the Source when its turn comes, and meets any error itself.
SourceMaker: TypeAlias = Callable[[], Source]
