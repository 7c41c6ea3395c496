"""A flow's responses as rows: how each began, and where its time went."""

import numpy as np

from searchtrace.evaluate.causes import least_rtt_us, part_columns, split_time
from searchtrace.model.arrays import Array, previous
from searchtrace.model.columns import Row, plain_text, seconds
from searchtrace.model.observations import INITIAL_WINDOW, LEAST_RTO_MARGIN_US
from searchtrace.model.trace import Trace
from searchtrace.path.estimate import PathEstimate, estimate_path
from searchtrace.sender.host_settings import CUT_SHARE


def response_count(trace: Trace) -> int | None:
    """Count the responses, or return None if they were not followed to the end of the transfer."""
    found = trace.transfer.responses
    return len(found) if len(found) and found["resends"][-1] >= 0 and trace.origin.has_whole_transfer else None


def response_rows(name: str, trace: Trace, estimate: PathEstimate | None = None) -> list[Row]:
    """Return a row for each response. A flow whose times need not be the sender's has none."""
    found = trace.transfer.responses
    if trace.why_untimed or not len(found):
        return []
    idle_us = np.maximum(found["start_us"] - previous(found["end_us"], 0), 0)
    split = split_time(trace, estimate or estimate_path(trace, with_noise=False))
    requests = found[["requested_us", "has_request"]].tolist()
    columns = {
        "response": range(1, len(found) + 1),
        "start_s": map(seconds, found["start_us"].tolist()),
        "bytes": found["size_bytes"].tolist(),
        "busy_s": map(seconds, split.busy_us.sum(axis=1).tolist()),
        "idle_before_s": [None, *map(seconds, idle_us[1:].tolist())],
        "first_flight_segments": found["first_flight"].tolist(),
        "restarted": _restarted(trace, idle_us),
        "resends": [None] * len(found) if trace.transfer.resent_segments is None else found["resends"].tolist(),
        "requested_s": [seconds(time_us) if is_shown else None for time_us, is_shown in requests],
        "aborted": found["aborted"].astype(bool).tolist() if trace.origin.kind == "capture" else [None] * len(found),
    }
    flow = {"file": plain_text(name), **trace.endpoints._asdict()}
    rows = [flow | dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    is_whole = response_count(trace) is not None
    for row, parts_us in zip(rows if is_whole else rows[:-1], split.parts_us.tolist(), strict=False):
        row |= part_columns(parts_us)
    if not is_whole:
        rows[-1] |= dict.fromkeys(("busy_s", "resends", "total_s", "limited_by"))
    return rows


def _restarted(trace: Trace, idle_us: Array) -> list[bool | None]:
    """Say for each response whether its window had restarted.

    Its first flight is set against the flight before the pause. Where that cannot tell, the sender's setting decides.
    """
    found, initial = trace.transfer.responses, trace.sender.initial_window or INITIAL_WINDOW
    flight, earlier = found["first_flight"], found["earlier_flight"]
    # The timeout runs from the last send, an RTT before the pause began, and is an RTT and this margin at least.
    could = (idle_us > LEAST_RTO_MARGIN_US) & (not trace.sender_is_bbr)
    could[0] = False
    if (setting := trace.sender.restarts_after_idle) is False:
        return [False] * len(found)
    # A window that was filled without loss has grown, so the initial one is then a cut too.
    was_cut = (flight < CUT_SHARE * earlier) | ((flight <= initial) & (earlier >= initial - 1))
    was_cut &= (flight < found["segments"]) & (found["opening_us"] > 0)
    surely_idle = idle_us > LEAST_RTO_MARGIN_US + 2 * least_rtt_us(trace)  # The first timeout is three RTTs.
    yes = could & (was_cut | (surely_idle & bool(setting)))
    no = ~could | ((flight >= earlier) & (flight > initial + 1) & (earlier > 0))
    return [True if cut else False if kept else None for cut, kept in zip(yes.tolist(), no.tolist(), strict=True)]
