"""What `flows` says of a flow, whichever reader made its Trace."""

from collections import Counter

from searchtrace.model.columns import Row
from searchtrace.model.trace import Trace


def trace_columns(trace: Trace) -> Row:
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
        """A flow that looked fit by its packet counts."""
        host = trace.endpoints.src
        self._sound[host] = self._sound.get(host, True) and not trace.unfit and not trace.has("duplicates-dropped")

    def vouches_for(self, host: str | None) -> bool:
        """Whether the counts have told the truth about each of its flows so far."""
        return self._sound.get(host, False)


def describe_skipped(skipped: Counter[str]) -> str:
    return "; ".join(f"{count:,} {reason}" for reason, count in skipped.most_common())
