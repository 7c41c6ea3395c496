"""What is simulated: a path, and the two hosts as a flow showed them."""

from dataclasses import dataclass

import numpy as np

from searchtrace.model.observations import INITIAL_WINDOW
from searchtrace.model.trace import Trace
from searchtrace.path.model import PathModel

QUICK_ACKS = 16  # A Linux receiver acknowledges so many segments one by one, whatever it does later.
MOSTLY_SINGLE = 1.7  # Segments for each ACK of slow start. Below this the receiver is opening its window as Linux does.
LINUX_SEND_BUFFER_BYTES = 4 << 20  # Its default ceiling. A flight held there swings from two thirds of it to all.


@dataclass(frozen=True)
class Scenario:
    path: PathModel
    mss_bytes: int = 1448
    initial_window: int = INITIAL_WINDOW
    receive_window_bytes: int | None = None  # None is no limit.
    send_buffer_bytes: int | None = None
    tunes_window: bool = True
    ack_every: int = 2
    # The simulation starts with the bulk of the data. What came before it is taken as it was measured.
    start_us: int = 0  # From time zero
    opening_us: int = 0  # From the connection's first packet
    opening_bytes: int = 0
    sent_segments: int = 0  # By the flow that showed the path; 0 for a path made by hand


def scenario_for(path: PathModel) -> Scenario:
    """Linux at both ends, with ample buffers. The request arrives one RTT after the SYN."""
    return Scenario(path, opening_us=round(1e3 * (path.rtt_ms or 0)))


def scenario_of(trace: Trace, path: PathModel) -> Scenario:
    acks, transfer = trace.valid, trace.transfer
    first = min(len(acks) - 1, int(acks["time_us"].searchsorted(trace.bulk_start_us, "right")))
    counts = acks["segments"][first + QUICK_ACKS :] if len(acks) > first + 2 * QUICK_ACKS else acks["segments"][first:]
    peak_bytes = int((transfer.progress["sent_bytes"] - transfer.progress["acked_bytes"]).max(initial=0))
    unexplained = trace.has("sender-limited") or (trace.end.reason == "sender-exit" and not trace.sender.rules)
    at_buffer = unexplained and 2 / 3 <= peak_bytes / LINUX_SEND_BUFFER_BYTES <= 1
    return Scenario(
        path,
        mss_bytes=trace.mss_bytes,
        initial_window=max(1, int(acks["cwnd_segments"][first])),
        receive_window_bytes=transfer.receive_window_bytes,
        send_buffer_bytes=LINUX_SEND_BUFFER_BYTES if at_buffer else None,
        tunes_window=bool(trace.origin.has_receive_window and counts.mean() < MOSTLY_SINGLE),
        ack_every=max(1 if not trace.origin.has_receive_window else 2, int(np.rint(counts.mean()))),
        start_us=trace.bulk_start_us,
        opening_us=trace.bulk_start_us - (transfer.opened_us or 0),
        opening_bytes=int(acks["acked_bytes"][first - 1]) if first else 0,
        sent_segments=transfer.payload_bytes // trace.mss_bytes,
    )
