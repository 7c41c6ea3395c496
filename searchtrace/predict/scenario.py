"""What is simulated: a path, the two hosts as a flow showed them, and what the server sent."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from searchtrace.model.arrays import first_true
from searchtrace.model.observations import INITIAL_WINDOW
from searchtrace.model.trace import Trace
from searchtrace.network.interface import QUICK_ACKS
from searchtrace.path.model import PathFacts, SimulatedPath, to_simulate
from searchtrace.predict.senders import LINUX, Sender
from searchtrace.predict.writes import Write, across_connections, from_first_response, writes_of
from searchtrace.sender.avoidance import RENO_BETA, avoidance_of

MOSTLY_SINGLE = 1.7  # Segments for each ACK of slow start. Below this the receiver is opening its window as Linux does.
WINDOW_SHARE = 0.5  # Of its receive buffer, Linux offers this much; the rest is for its own overhead.
HELD_WINDOWS = 2  # A receiver that tunes its window once in an RTT has opened it before so many have passed.
AMPLE_MB = 100_000.0


@dataclass(frozen=True)
class Scenario:
    path: SimulatedPath
    mss_bytes: int = 1448
    recorded: Sender = field(default_factory=Sender)  # What the flow showed of its sender's settings
    first_window: int = INITIAL_WINDOW  # Under those, as the first response began
    short_places: float = 0.0  # The segments of that first flight, less the full ones that its bytes would make
    receive_window_bytes: int | None = None  # None is no limit.
    first_receive_window_bytes: int | None = None
    tunes_window: bool = True
    ack_every: float = 2
    quick_acks: int = QUICK_ACKS
    window_holds: tuple[tuple[int, int], ...] = ()  # Until so many bytes of responses have arrived, that window
    # The simulation starts with the first response. What came before it is taken as it was measured.
    start_us: int = 0  # From time zero
    opening_us: int = 0  # From the connection's first packet
    opening_bytes: int = 0
    writes: tuple[Write, ...] = ()  # With none, the size that is asked for is written at once.
    companions: tuple[tuple[int, "Scenario"], ...] = ()  # The client's other flows, each with how much later it starts
    sent_segments: int = 0  # By the flow that showed the path; 0 for a path made by hand


def scenario_for(path: SimulatedPath) -> Scenario:
    """Linux at both ends. The request arrives one RTT after the SYN."""
    window_bytes = round(WINDOW_SHARE * 1e6 * path.receive_buffer_mb) if path.receive_buffer_mb else None
    first_bytes = round(1e3 * path.first_receive_window_kb) if path.first_receive_window_kb else None
    opening_us = round(1e3 * (path.rtt_ms or 0))
    return Scenario(
        path, receive_window_bytes=window_bytes, first_receive_window_bytes=first_bytes, opening_us=opening_us
    )


def scenario_of(trace: Trace, facts: PathFacts) -> Scenario:
    """The flow's companions take part if the path is that of them all."""
    path = to_simulate(facts)
    others = [from_first_response(each) for each in trace.companions if path.carries_companions and each.end.acks]
    if not (others := [each for each in others if len(each.transfer.pieces)]):
        return _of_connection(trace, path, writes_of(trace))
    (_, own), *theirs = across_connections([trace, *others])
    companions = [
        (later_us, _of_connection(each, path, writes)) for each, (later_us, writes) in zip(others, theirs, strict=True)
    ]
    return replace(_of_connection(trace, path, own), companions=tuple(companions))


def _of_connection(trace: Trace, path: SimulatedPath, writes: tuple[Write, ...]) -> Scenario:
    acks, transfer = trace.valid, trace.transfer
    first = min(len(acks) - 1, int(acks["time_us"].searchsorted(trace.bulk_start_us, "right")))
    habits = _ack_habits(trace, first)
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
        tunes_window=habits.tunes_window,
        ack_every=habits.ack_every,
        quick_acks=habits.quick_acks,
        window_holds=() if habits.tunes_window else _window_holds(trace, opening_bytes),
        start_us=trace.bulk_start_us,
        opening_us=trace.bulk_start_us - (transfer.opened_us or 0),
        opening_bytes=opening_bytes,
        writes=writes,
        sent_segments=transfer.payload_bytes // trace.mss_bytes,
    )


class AckHabits(NamedTuple):
    tunes_window: bool
    ack_every: float
    quick_acks: int = QUICK_ACKS


def _ack_habits(trace: Trace, first: int) -> AckHabits:
    """From the ACKs of slow start, of which `first` is the first for a response."""
    counts, windows = trace.valid["segments"][first:], trace.valid["in_flight_segments"][first:]
    if trace.sender.growth == "acks":
        # Their number then sets the sender's pace, so it is taken as measured, with the same weight for each round.
        quick = first_true(counts > 1)
        if quick is None:
            return AckHabits(False, 1)
        return AckHabits(False, float(np.average(counts[quick:], weights=1 / np.maximum(windows[quick:], 1))), quick)
    mean = (counts[QUICK_ACKS:] if len(counts) > 2 * QUICK_ACKS else counts).mean()
    if not trace.origin.has_receive_window:
        return AckHabits(False, max(1, int(np.rint(mean))))
    return AckHabits(bool(mean < MOSTLY_SINGLE), max(2, int(np.rint(mean))))


def _window_holds(trace: Trace, opening_bytes: int) -> tuple[tuple[int, int], ...]:
    """Linux opens its window ahead of the sender. One that stays at a window for rounds is taken as it was."""
    rows = trace.transfer.window_holds
    if not (rows["until_bytes"] - rows["since_bytes"] >= HELD_WINDOWS * rows["window_bytes"]).any():
        return ()
    return tuple((until - opening_bytes, window) for _, until, window in rows.tolist())


def as_one_download(scenario: Scenario) -> Scenario:
    """For a size that the user gives, in place of the recorded responses. What waited for them waits for it."""
    companions = []
    for later_us, other in scenario.companions:
        writes = [write._replace(other_response=0) if write.other_flow == 0 else write for write in other.writes]
        companions.append((later_us, replace(other, writes=tuple(writes))))
    return replace(scenario, writes=(), companions=tuple(companions))


def recorded_sender(trace: Trace) -> Sender:
    """A flight past Linux's ceiling shows a larger send buffer, though not how large. QUIC has no such ceiling."""
    progress = trace.transfer.progress
    peak_mb = (progress["sent_bytes"] - progress["acked_bytes"]).max(initial=0) / 1e6
    is_ample = peak_mb > (LINUX.send_buffer_mb or 0) or trace.origin.protocol == "quic"
    avoidance, counts_acks = avoidance_of(trace), trace.sender.growth == "acks"
    is_linux_reno = avoidance.is_reno and avoidance.beta == RENO_BETA and not counts_acks  # Its cut goes with Reno.
    return Sender(
        "reno" if avoidance.is_reno else "cubic",
        initial_window=trace.sender.initial_window,
        restart_after_idle=trace.sender.restarts_after_idle,
        send_buffer_mb=AMPLE_MB if is_ample else None,
        paced=trace.sender.paced or None,
        growth="acks" if counts_acks else None,
        beta=None if is_linux_reno else avoidance.beta,
        prr=False if counts_acks else None,  # Linux counted ACKs for all the years in which it had no PRR.
    )
