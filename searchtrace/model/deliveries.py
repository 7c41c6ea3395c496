"""What a flow's whole transfer shows of its path: when data got through, and when lost data was sent."""

import numpy as np

from searchtrace.model.arrays import Array, run_ends

# One ACK with an RTT sample. `delivered_bytes` is all that had arrived by then, SACKed data included.
DELIVERY_ROW = np.dtype([("time_us", "i8"), ("rtt_us", "i8"), ("delivered_bytes", "i8")])
DROP_ROW = np.dtype([("sent_us", "i8"), ("segments", "i8")])
SEND_ROW = np.dtype([("sent_us", "i8"), ("sent_bytes", "i8")])  # All payload sent by then, resends included
# A stretch in which the sender had data, until all of it was acknowledged
RESPONSE_FIELDS = (
    *("start_us", "end_us", "size_bytes", "segments"),
    "after_us",  # The time since the last one's end if the client was waiting for that, and else -1
    "first_flight",  # Segments sent before any was acknowledged
    "earlier_flight",  # The last one's largest after its losses, in full segments
    "resends",  # -1 if only the total of its later part is known. It may then hold several responses.
    # What the sender waited for. On a plateau its flight had stopped growing, with no cause in sight.
    *("opening_us", "loss_us", "receive_window_us", "send_buffer_us", "application_us", "plateau_us"),
)
RESPONSE_ROW = np.dtype([(name, "i8") for name in RESPONSE_FIELDS])
MOST_SENDS = 20_000
OPENING_ACKS = 4000  # All of these are kept: the spacing within the first flights shows the link's rate.
LATER_ACKS = 16_000  # The rest are thinned to at most this many, so that a long transfer costs no more.


def thin_deliveries(time_us: Array, rtt_us: Array, delivered_bytes: Array) -> Array:
    (index,) = (rtt_us > 0).nonzero()
    if len(later := index[OPENING_ACKS:]):
        index = np.append(index[:OPENING_ACKS], later[::-1][:: len(later) // LATER_ACKS + 1][::-1])
    rows = np.zeros(len(index), DELIVERY_ROW)
    rows["time_us"], rows["rtt_us"], rows["delivered_bytes"] = time_us[index], rtt_us[index], delivered_bytes[index]
    return rows


def thin_sends(sent_us: Array, size_bytes: Array) -> Array:
    """Successive sends of a long transfer become one row, at the time of the last."""
    sent_us = np.maximum.accumulate(sent_us)
    (index,) = run_ends(sent_us).nonzero()
    index = index[::-1][:: len(index) // MOST_SENDS + 1][::-1]
    rows = np.zeros(len(index), SEND_ROW)
    rows["sent_us"], rows["sent_bytes"] = sent_us[index], size_bytes.cumsum()[index]
    return rows


def as_drops(sent_us: Array, segments: Array) -> Array:
    order = sent_us.argsort(kind="stable")
    rows = np.zeros(len(order), DROP_ROW)
    rows["sent_us"], rows["segments"] = sent_us[order], segments[order]
    return rows
