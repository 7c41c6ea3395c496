"""What is simulated: a path, the two hosts as a flow showed them, and what the server sent."""

from dataclasses import dataclass, field, replace

import numpy as np

from searchtrace.model.observations import INITIAL_WINDOW
from searchtrace.model.trace import Trace
from searchtrace.path.model import PathModel
from searchtrace.predict.senders import LINUX, Sender

QUICK_ACKS = 16  # A Linux receiver acknowledges so many segments one by one, whatever it does later.
MOSTLY_SINGLE = 1.7  # Segments for each ACK of slow start. Below this the receiver is opening its window as Linux does.
WINDOW_SHARE = 0.5  # Of its receive buffer, Linux offers this much; the rest is for its own overhead.
AMPLE_MB = 100_000.0


@dataclass(frozen=True)
class Scenario:
    path: PathModel
    mss_bytes: int = 1448
    recorded: Sender = field(default_factory=Sender)  # What the flow showed of its sender's settings
    first_window: int = INITIAL_WINDOW  # Under those, as the first response began
    short_places: float = 0.0  # The segments of that first flight, less the full ones that its bytes would make
    receive_window_bytes: int | None = None  # None is no limit.
    first_receive_window_bytes: int | None = None
    tunes_window: bool = True
    ack_every: int = 2
    # The simulation starts with the first response. What came before it is taken as it was measured.
    start_us: int = 0  # From time zero
    opening_us: int = 0  # From the connection's first packet
    opening_bytes: int = 0
    responses: tuple[tuple[int, int, int], ...] = ()  # As in a Response. With none, one of the size asked for is sent.
    companions: tuple[tuple[int, "Scenario"], ...] = ()  # The client's other flows, each with how much later it starts
    sent_segments: int = 0  # By the flow that showed the path; 0 for a path made by hand


def scenario_for(path: PathModel) -> Scenario:
    """Linux at both ends. The request arrives one RTT after the SYN."""
    window_bytes = round(WINDOW_SHARE * 1e6 * path.receive_buffer_mb) if path.receive_buffer_mb else None
    return Scenario(path, receive_window_bytes=window_bytes, opening_us=round(1e3 * (path.rtt_ms or 0)))


def scenario_of(trace: Trace, path: PathModel) -> Scenario:
    acks, transfer = trace.valid, trace.transfer
    first = min(len(acks) - 1, int(acks["time_us"].searchsorted(trace.bulk_start_us, "right")))
    counts = acks["segments"][first + QUICK_ACKS :] if len(acks) > first + 2 * QUICK_ACKS else acks["segments"][first:]
    others = [each for each in trace.companions if path.carries_companions and each.end.acks]
    opening_bytes = int(acks["acked_bytes"][first - 1]) if first else 0
    full_segments = (int(acks["sent_bytes"][first]) - opening_bytes) / trace.mss_bytes
    return Scenario(
        path,
        mss_bytes=trace.mss_bytes,
        recorded=recorded_sender(trace),
        first_window=max(1, int(acks["cwnd_segments"][first])),
        short_places=max(0.0, int(acks["in_flight_segments"][first]) - full_segments),
        receive_window_bytes=transfer.receive_window_bytes,
        first_receive_window_bytes=transfer.first_receive_window_bytes,
        tunes_window=bool(trace.origin.has_receive_window and counts.mean() < MOSTLY_SINGLE),
        ack_every=max(1 if not trace.origin.has_receive_window else 2, int(np.rint(counts.mean()))),
        start_us=trace.bulk_start_us,
        opening_us=trace.bulk_start_us - (transfer.opened_us or 0),
        opening_bytes=opening_bytes,
        responses=_responses(trace),
        companions=tuple((_began_us(each) - _began_us(trace), scenario_of(each, path)) for each in others),
        sent_segments=transfer.payload_bytes // trace.mss_bytes,
    )


def as_one_download(scenario: Scenario) -> Scenario:
    """For a size that the user gives, in place of the recorded responses."""
    return replace(scenario, responses=())


def _began_us(trace: Trace) -> int:
    return trace.clock_origin_us + trace.bulk_start_us


def _responses(trace: Trace) -> tuple[tuple[int, int, int], ...]:
    rows = trace.transfer.responses
    at_us = np.where(rows["after_us"] < 0, np.maximum(rows["start_us"] - trace.bulk_start_us, 0), 0)
    return tuple(zip(rows["segments"].tolist(), at_us.tolist(), rows["after_us"].tolist(), strict=True))


def recorded_sender(trace: Trace) -> Sender:
    """A flight past Linux's ceiling shows a larger send buffer, though not how large. QUIC has no such ceiling."""
    progress = trace.transfer.progress
    peak_mb = (progress["sent_bytes"] - progress["acked_bytes"]).max(initial=0) / 1e6
    is_ample = peak_mb > (LINUX.send_buffer_mb or 0) or trace.origin.protocol == "quic"
    return Sender(
        initial_window=trace.sender.initial_window,
        restart_after_idle=trace.sender.restarts_after_idle,
        send_buffer_mb=AMPLE_MB if is_ample else None,
        paced=trace.sender.paced or None,
    )
