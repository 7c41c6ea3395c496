"""What every kind of input offers once it has been opened."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence

from searchtrace.model.columns import Row
from searchtrace.model.notices import Notice
from searchtrace.model.single_packets import SinglePackets
from searchtrace.model.trace import Trace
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

    def packets_of(self, trace: Trace, from_us: int, until_us: int) -> SinglePackets | None:
        """Read one flow's packets of that time again. None if it is not in here, or the format shows none."""
        return None

    def release(self) -> None:  # noqa: B027
        """Free what can be read again, while other files have their turn. A log holds only what was made of it."""


def trace_columns(trace: Trace) -> Row:
    """Return what `flows` says of a flow, whichever reader made its Trace."""
    return {
        "protocol": trace.origin.protocol,
        "payload_bytes": trace.transfer.payload_bytes,
        "resent_packets": trace.transfer.resent_packets,
        "resent_segments": trace.transfer.resent_segments,
        "unfit": trace.unfit and trace.unfit.code,
        "warnings": ";".join(notice.code for notice in trace.warnings() if notice is not trace.unfit) or None,
    }


class SenderRecord:
    """Where a capture was taken, and whether it holds copies, is the same for all the flows of one sending host."""

    def __init__(self) -> None:
        self._sound: dict[str | None, bool] = {}

    def add(self, trace: Trace) -> None:
        """Note a flow that looked fit by its packet counts."""
        host = trace.endpoints.src
        self._sound[host] = self._sound.get(host, True) and not trace.unfit and not trace.has("duplicates-dropped")

    def vouches_for(self, host: str | None) -> bool:
        """Say whether the counts have told the truth about each of its flows so far."""
        return self._sound.get(host, False)


def describe_skipped(skipped: Counter[str]) -> str:
    return "; ".join(f"{count:,} {reason}" for reason, count in skipped.most_common())
