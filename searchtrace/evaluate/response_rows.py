"""A flow's responses as rows: how each began, and what took most of its time."""

import numpy as np

from searchtrace.model.arrays import Array, previous
from searchtrace.model.columns import Row, plain_text, seconds
from searchtrace.model.observations import INITIAL_WINDOW, LEAST_RTO_MARGIN_US
from searchtrace.model.trace import Trace
from searchtrace.path.estimate import PathEstimate, estimate_path
from searchtrace.sender.host_settings import CUT_SHARE

QUEUED_RTTS = 1.5  # An RTT of so many minimum RTTs is taken for a queue, and not for a link's own noise.


def response_count(trace: Trace) -> int | None:
    """Count the responses, or return None if they were not followed to the end of the transfer."""
    found = trace.transfer.pieces
    return len(found) if len(found) and found["resends"][-1] >= 0 and trace.origin.has_whole_transfer else None


def response_rows(name: str, trace: Trace, estimate: PathEstimate | None = None) -> list[Row]:
    """Return a row for each response. An unfit flow has none, because its times need not be the sender's."""
    found = trace.transfer.pieces
    if not trace.is_fit() or not len(found):
        return []
    idle_us = np.maximum(found["start_us"] - previous(found["end_us"], 0), 0)
    columns = {
        "response": range(1, len(found) + 1),
        "start_s": map(seconds, found["start_us"].tolist()),
        "bytes": found["size_bytes"].tolist(),
        "busy_s": map(seconds, (found["end_us"] - found["start_us"]).tolist()),
        "idle_before_s": [None, *map(seconds, idle_us[1:].tolist())],
        "first_flight_segments": found["first_flight"].tolist(),
        "restarted": _restarted(trace, idle_us),
        "resends": [None] * len(found) if trace.transfer.resent_segments is None else found["resends"].tolist(),
        "limited_by": _limited_by(trace, (estimate or estimate_path(trace, with_noise=False)).capacity_mbps),
    }
    flow = {"file": plain_text(name), **trace.endpoints._asdict()}
    rows = [flow | dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    if response_count(trace) is None:
        rows[-1] |= {"busy_s": None, "resends": None, "limited_by": None}
    return rows


def _restarted(trace: Trace, idle_us: Array) -> list[bool | None]:
    """Say for each response whether its window had restarted.

    Its first flight is set against the flight before the pause. Where that cannot tell, the sender's setting decides.
    """
    found, initial = trace.transfer.pieces, trace.sender.initial_window or INITIAL_WINDOW
    flight, earlier = found["first_flight"], found["earlier_flight"]
    # The timeout runs from the last send, an RTT before the pause began, and is an RTT and this margin at least.
    could = (idle_us > LEAST_RTO_MARGIN_US) & (not trace.sender_is_bbr)
    could[0] = False
    if (setting := trace.sender.restarts_after_idle) is False:
        return [False] * len(found)
    # A window that was filled without loss has grown, so the initial one is then a cut too.
    was_cut = (flight < CUT_SHARE * earlier) | ((flight <= initial) & (earlier >= initial - 1))
    was_cut &= (flight < found["segments"]) & (found["opening_us"] > 0)
    surely_idle = idle_us > LEAST_RTO_MARGIN_US + 2 * trace.min_rtt_us  # The first timeout is three RTTs.
    yes = could & (was_cut | (surely_idle & bool(setting)))
    no = ~could | ((flight >= earlier) & (flight > initial + 1) & (earlier > 0))
    return [True if cut else False if kept else None for cut, kept in zip(yes.tolist(), no.tolist(), strict=True)]


def _limited_by(trace: Trace, capacity_mbps: float | None) -> list[str]:
    """Name what took most of each response's time.

    The path takes the time that it was busy. The rest is shared out as the sender's waits were.
    """
    found = trace.transfer.pieces
    busy_us = found["end_us"] - found["start_us"]
    path_us = np.minimum(_path_us(trace, capacity_mbps), busy_us)
    by_model = trace.sender_is_bbr  # Its flight stands still because it has measured the path.
    waits = {
        "path": found["plateau_us"] if by_model else np.zeros(len(found)),
        "slow-start": found["opening_us"],
        "loss": found["loss_us"],
        "receive-window": found["receive_window_us"],
        "send-buffer": found["send_buffer_us"],
        "application": found["application_us"] + (0 if by_model else found["plateau_us"]),
    }
    times_us = np.array(list(waits.values()), float)
    times_us *= (busy_us - path_us) / np.maximum(times_us.sum(axis=0), 1)
    # What left in one flight waited for no window, only for the path's delay.
    one_flight = (found["first_flight"] >= found["segments"]) & (found["resends"] == 0)
    times_us[0] += np.where(one_flight, busy_us, path_us)
    return list(np.array(list(waits))[times_us.argmax(axis=0)].tolist())


def _path_us(trace: Trace, capacity_mbps: float | None) -> Array:
    """Return how long the path was busy with each response.

    That is the time of its bytes at the path's rate, or the time in which ACKs showed a queue if that is more, as it is
    beside a rival.
    """
    found, seen = trace.transfer.pieces, trace.transfer.deliveries
    at_rate_us = 8 * found["size_bytes"] / capacity_mbps if capacity_mbps else 0
    # An ACK vouches for the time since the one before it, within its response and as far as its own delay goes.
    next_start = found["start_us"].searchsorted(seen["time_us"])
    spans_us = np.diff(seen["time_us"], prepend=0) * (next_start == previous(next_start, -1))
    spans_us = np.minimum(spans_us, seen["rtt_us"] - trace.min_rtt_us)
    queued_us = spans_us * (seen["rtt_us"] > QUEUED_RTTS * trace.min_rtt_us)
    path_us: Array = np.maximum(at_rate_us, np.bincount(next_start, queued_us, len(found) + 1)[1:])
    return path_us
