"""What every kind of input offers once it has been opened."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence

from searchtrace.model.columns import Row
from searchtrace.model.notices import Notice
from searchtrace.reading.capture.survey import Progress
from searchtrace.reading.inputs.gathered import Pending
from searchtrace.reading.inputs.rotation import Crossings
from searchtrace.reading.inputs.selection import LeftOut, Selection
from searchtrace.reading.sources.source import Source


class Recording(ABC):
    """One capture, in one file or several, or one log. A subclass reads it as it is made."""

    kind: str  # As in "x.pcap is a capture"

    def __init__(self, sources: Sequence[Source], progress: Progress | None = None) -> None:
        self.sources, self.name, self.connection_count = sources, sources[0].name, 1
        self.skipped = Counter[str]()  # Packets that were not used, by reason
        self.crossings: Crossings | None = None  # None if it cannot be a part of a rotated capture
        self.notices: tuple[Notice, ...] = ()  # About the file, and so about each flow in it

    @staticmethod
    @abstractmethod
    def recognises(head: bytes) -> bool:
        """Whether content that begins so is of this format."""

    @abstractmethod
    def chosen(self, selection: Selection, past_loss: bool) -> tuple[int, Iterator[tuple[int, Pending]]]:
        """How many flows are chosen, and each of them, in any order, with a number that sorts them by their start.

        At least one, or an error. Without `past_loss`, the ACKs after the first loss may be left out.
        """

    @abstractmethod
    def left_out(self, selection: Selection) -> LeftOut:
        """The flows that match, but are not chosen."""

    @abstractmethod
    def flow_rows(self, rebuild_all: bool = False) -> Iterator[Row]:
        """The rows of `flows`, largest first: every connection, and why one cannot be replayed.

        With `rebuild_all`, none is left as not-rebuilt.
        """

    def release(self) -> None:  # noqa: B027
        """Free what can be read again, while other files have their turn. A log holds only what was made of it."""
