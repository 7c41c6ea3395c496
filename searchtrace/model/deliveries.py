"""What a flow's whole transfer shows of its path: when data got through, and when lost data was sent."""

import numpy as np

from searchtrace.model.arrays import Array, run_ends

# One ACK with an RTT sample. `delivered_bytes` is all that had arrived by then, SACKed data included.
DELIVERY_ROW = np.dtype([("time_us", "i8"), ("rtt_us", "i8"), ("delivered_bytes", "i8")])
DROP_ROW = np.dtype([("sent_us", "i8"), ("segments", "i8")])
SEND_ROW = np.dtype([("sent_us", "i8"), ("sent_bytes", "i8")])  # All payload sent by then, resends included
# The flight pressed on a receive window from when so many bytes were acknowledged, and until so many were.
HOLD_ROW = np.dtype([("since_bytes", "i8"), ("until_bytes", "i8"), ("window_bytes", "i8")])
# A piece is a stretch in which the sender had data, until all of it was acknowledged. A response may have many.
PIECE_FIELDS = (
    *("start_us", "end_us", "size_bytes", "segments"),
    "after_us",  # The time since the last one's end if the client was waiting for that, and else -1
    "first_flight",  # Segments sent before any was acknowledged
    "earlier_flight",  # The last one's largest after its losses, in full segments
    "resends",  # -1 if only the total of its later part is known. It may then hold several responses.
    # What the sender waited for. On a plateau its flight had stopped growing, with no cause in sight.
    *("opening_us", "loss_us", "receive_window_us", "send_buffer_us", "application_us", "plateau_us"),
    "start_bytes",  # What the flow had sent before it
    # The row in `Transfer.responses`, from 0, of the response that it begins in, or else of the nearest. It is -1 if
    # the flow has no response, as when it ends after TLS's handshake.
    "response",
)
PIECE_ROW = np.dtype([(name, "i8") for name in PIECE_FIELDS])
# The application wrote after a pause. If a message from the client prompted that, `after_us` is the time since the
# last ACK of new data, and else it is -1.
WRITE_ROW = np.dtype([(name, "i8") for name in ("time_us", "start_bytes", "unacked_bytes", "after_us")])
MOST_SENDS = 20_000
OPENING_ACKS = 4000  # All of these are kept: the spacing within the first flights shows the link's rate.
LATER_ACKS = 16_000  # The rest are thinned to about this many, so that a long transfer costs no more.
IDLE_US = 2000  # A burst begins after the link was idle for this long. Hosts' timing leaves shorter gaps within one.
BURST_ACKS = 250  # Some 700 kB. A longer burst holds a queue for so long that any few of its ACKs show the rate.


def one_in(stride: int, time_us: Array, rtt_us: Array, first: int = 0) -> Array:
    """Return the places of about one ACK in `stride`. A short burst is kept whole, or else left out whole.

    Each wait in a burst counts from the burst's first segment, so a part of a burst would suggest another rate.
    """
    places = np.arange(len(time_us))
    if stride == 1:
        return places
    # When a segment would have been acknowledged on an empty path, less when the one before it was
    idle_us = (time_us - rtt_us + rtt_us.min())[1:] - time_us[:-1]
    starts = np.append(0, 1 + np.flatnonzero(idle_us > IDLE_US))
    lengths = np.diff(starts, append=len(places))
    in_short_burst = np.repeat(lengths <= BURST_ACKS, lengths)
    in_chosen_burst = np.repeat(starts // BURST_ACKS % stride == 0, lengths)
    kept = np.where(in_short_burst, in_chosen_burst, places % stride == first)
    kept[first] |= not kept.any()
    return places[kept]


def thin_deliveries(time_us: Array, rtt_us: Array, delivered_bytes: Array) -> Array:
    (index,) = (rtt_us > 0).nonzero()
    if len(later := index[OPENING_ACKS:]):
        stride = len(later) // LATER_ACKS + 1
        kept = one_in(stride, time_us[later], rtt_us[later], first=(len(later) - 1) % stride)
        index = np.append(index[:OPENING_ACKS], later[kept])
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
