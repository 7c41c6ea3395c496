"""What every kind of input offers once it has been opened."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Protocol, runtime_checkable

from searchtrace.model.columns import Row
from searchtrace.model.notices import Notice
from searchtrace.reading.inputs.gathered import Pending
from searchtrace.reading.inputs.rotation import Crossings
from searchtrace.reading.inputs.selection import LeftOut, Selection
from searchtrace.reading.sources.source import Source


@runtime_checkable
class Recording(Protocol):
    """One capture, in one file or several, or one log."""

    name: str
    sources: Sequence[Source]
    connection_count: int
    skipped: Counter[str]  # Packets that were not used, by reason
    crossings: Crossings | None  # None if it cannot be a part of a rotated capture

    def chosen(self, selection: Selection, past_loss: bool) -> tuple[int, Iterator[tuple[int, Pending]]]:
        """How many flows are chosen, and each of them, in any order, with a number that sorts them by their start.

        At least one, or an error. Without `past_loss`, the ACKs after the first loss may be left out.
        """

    def left_out(self, selection: Selection) -> LeftOut:
        """The flows that match, but are not chosen."""

    def flow_rows(self, rebuild_all: bool = False) -> Iterator[Row]:
        """The rows of `flows`, largest first: every connection, and why one cannot be replayed.

        With `rebuild_all`, none is left as not-rebuilt.
        """

    def notices(self) -> Iterator[Notice]:
        """About the file, and so about each flow in it."""

    def release(self) -> None:
        """Free what can be read again, while other files have their turn."""
