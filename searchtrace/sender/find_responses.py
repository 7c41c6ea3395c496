"""A flow's pieces, which are the stretches in which its sender had data to send, and the responses that they make up.

Under a faster sender, a piece that the client waited for starts sooner. The others start when they did.
"""

import numpy as np

from searchtrace.model.arrays import Array, median, previous, steps
from searchtrace.model.changed import changed
from searchtrace.model.deliveries import PIECE_FIELDS
from searchtrace.model.observations import AckColumns, Observations
from searchtrace.model.responses import RESPONSE_FIELDS, RESPONSE_ROW
from searchtrace.model.trace import Transfer
from searchtrace.sender.exchanges import LEAST_REPLY_BYTES
from searchtrace.sender.stretches import Stretches

SHARED_FIELDS = [name for name in RESPONSE_FIELDS if name in PIECE_FIELDS]
AT_ONCE_US = 10_000  # A timer seldom falls so soon after a response's end.


def find_responses(seen: Observations, acks: AckColumns) -> Transfer:
    """Return the transfer with its pieces and responses. Where no request shows, each piece is a response."""
    transfer, pieces = seen.flow.transfer, _pieces(seen, acks)
    if transfer.shows_requests:
        ends_us = transfer.responses["end_us"]
        if len(ends_us) != 1:
            pieces = pieces.copy()
            pieces["response"] = np.minimum(ends_us.searchsorted(pieces["start_us"], "right"), len(ends_us) - 1)
        return changed(transfer, pieces=pieces)
    pieces, responses = pieces.copy(), np.zeros(len(pieces), RESPONSE_ROW)
    pieces["response"] = np.arange(len(pieces))
    for name in SHARED_FIELDS:
        responses[name] = pieces[name]
    responses["requested_us"] = pieces["start_us"]
    responses["aborted"][-1:] = transfer.responses["aborted"].any()
    return changed(transfer, pieces=pieces, responses=responses, pauses=transfer.pauses[:0])


def _pieces(seen: Observations, acks: AckColumns) -> Array:
    """Find the pieces after the opening exchanges. A capture's reader has found their stretches already."""
    rows = seen.flow.transfer.pieces if seen.flow.origin.kind == "capture" else _from_acks(seen, acks)
    if len(rows) < 2:
        return rows
    (large,) = (rows["size_bytes"] >= LEAST_REPLY_BYTES).nonzero()
    rows = (rows[: large[-1] + 1] if len(large) and large[-1] + 3 >= len(rows) else rows).copy()
    if len(rows) > 1:
        rows["after_us"][1:] = awaited_pauses_us(rows["start_us"], rows["end_us"])
    return rows


def awaited_pauses_us(start_us: Array, end_us: Array) -> Array:
    """A client that waits for each response keeps its pauses steady. One with a timer keeps the starts steady."""
    pauses_us = start_us[1:] - end_us[:-1]
    waits = 2 * _spread(pauses_us) < _spread(steps(start_us))
    return np.where((pauses_us >= 0) & (waits | (pauses_us < AT_ONCE_US)), pauses_us, -1)


def _spread(values: Array) -> float:
    return median(abs(values - median(values)))


def _from_acks(seen: Observations, acks: AckColumns) -> Array:
    """What was sent between two ACKs counts as one send, timed by the RTT samples of its first and last byte."""
    flow, time_us, acked, sent = seen.flow, acks.time_us, acks.acked_bytes, acks.sent_bytes
    bulk_start_us = seen.sending.bulk_start_us if seen.sending else 0
    timed_us, sent_before = time_us - np.maximum(acks.srtt_input_us, 0), previous(sent, 0)
    earliest_us = np.maximum(previous(time_us, 0), bulk_start_us * (time_us > bulk_start_us))
    first_us, last_us = (
        timed_us[np.minimum(acked.searchsorted(byte), len(acked) - 1)].clip(earliest_us, time_us)
        for byte in (sent_before + 1, sent)
    )
    if flow.origin.protocol == "quic":  # Its packets vary in size, so only an empty flight shows an end.
        ends_short = np.isin(sent, acked[acked == sent])
    else:
        ends_short = (sent - sent_before) % flow.mss_bytes != 0
    resent = np.diff(flow.transfer.resent_us.searchsorted(time_us, "right"), prepend=0)
    if flow.origin.kind == "log":  # It has one time for all that were resent between two rows.
        again_bytes = np.maximum.accumulate(np.maximum(acks.transmitted_bytes - sent, 0))
        resent = np.diff(again_bytes // flow.mss_bytes, prepend=0)
    samples_us = acks.rtt_us[acks.rtt_us > 0]
    stretches = Stretches(flow.mss_bytes, int(samples_us.min()) if len(samples_us) else 0, bulk_start_us)
    stretches.follow_acks(np.column_stack([first_us, last_us, sent, ends_short, resent, time_us, acked]))
    rows = stretches.rows().copy()
    if not len(rows):
        return rows
    rows["start_us"][0] = bulk_start_us
    delivered = np.append(0, acks.segments.cumsum())[time_us.searchsorted([bulk_start_us, *rows["end_us"]], "right")]
    if len(progress := flow.transfer.progress) and progress["acked_bytes"][-1] > acked[-1]:
        # Past the part that was rebuilt, the last one goes on to the end.
        rows["size_bytes"][-1] += progress["acked_bytes"][-1] - acked[-1]
        rows["end_us"][-1], rows["resends"][-1] = progress["time_us"][-1], -1
    rows["segments"] = np.maximum(-(-rows["size_bytes"] // flow.mss_bytes), steps(delivered))
    return rows
