"""The fields of an ACK, declared once. A Trace's columns, `acks` and the reference page follow from these."""

from typing import Annotated, NamedTuple

import numpy as np


class About(NamedTuple):
    meaning: str
    unit: str = ""
    stored_as: str | None = "i8"  # None if it is worked out when a rule asks


class Ack(NamedTuple):
    """One ACK that gave an RTT sample, with only what the sender knew then. Read it by field name."""

    frame: Annotated[int, About("Packet number from 1, as in Wireshark; in an ACK log, the row; in a qlog, the event")]
    time_us: Annotated[int, About("Arrival, from time zero", "µs")]
    clock_us: Annotated[int, About("Arrival, on the capture's own clock", "µs", None)]
    rtt_us: Annotated[int, About("This ACK's RTT sample, at least 1", "µs")]
    srtt_us: Annotated[int, About("Smoothed RTT, this sample included", "µs")]
    min_rtt_us: Annotated[int, About("The least sample so far; the handshake is not included", "µs", None)]
    acked_bytes: Annotated[int, About("Bytes cumulatively acknowledged, this ACK included (snd_una)", "bytes")]
    sent_bytes: Annotated[int, About("End of the highest data sent before this ACK (snd_nxt)", "bytes")]
    transmitted_bytes: Annotated[int, About("Payload sent before this ACK, retransmissions included", "bytes")]
    segments: Annotated[int, About("Segments newly acknowledged or SACKed", "segments", "i4")]
    cwnd_segments: Annotated[int, About("Congestion window before this ACK's growth", "segments", "i4")]
    mss_bytes: Annotated[int, About("Payload of a full segment", "bytes", None)]
    pacing_rate: Annotated[int, About("The kernel's pacing rate before this ACK, in bytes a second", "bytes/s")]
    paced: Annotated[bool, About("Whether the user said that the sender paces; assumed for QUIC", "", None)]
    app_limited: Annotated[
        bool, About("The kernel's flag where an ACK log has it; a capture does not show it", "", "?")
    ]
    cwnd_growth: Annotated[
        int, About("Segments that the growth step adds after this ACK; 0 where it does not run", "segments", "i4")
    ]
    idle_restart: Annotated[bool, About("The sender restarted after an idle time since the last sample", "", "?")]
    after_timeout: Annotated[
        bool, About("A retransmission timeout, which proved needless, came since the last sample", "", "?")
    ]
    round: Annotated[
        int,
        About("From 1. A round ends when a segment sent since it, or a recovery, began is delivered", "rounds", "i4"),
    ]
    delivered_segments: Annotated[int, About("Segments acknowledged or SACKed so far, this ACK included", "segments")]
    in_flight_segments: Annotated[
        int,
        About(
            "Segments in the network as this ACK arrives: not delivered, and not given up for lost", "segments", "i4"
        ),
    ]
    sample_segments: Annotated[
        int,
        About("Delivery-rate sample: segments delivered since the newest one was sent; 0 with none", "segments", "i4"),
    ]
    sample_interval_us: Annotated[int, About("The time that those segments took; 0 with no sample", "µs")]
    sample_app_limited: Annotated[
        bool, About("The application may have held that sample down. From a capture this is inferred", "", "?")
    ]
    in_recovery: Annotated[bool, About("The sender is repairing a loss as this ACK arrives", "", "?")]
    lost_segments: Annotated[int, About("Segments given up for lost before this ACK, in all", "segments", "i4")]
    lost_ranges: Annotated[int, About("The separate ranges that they formed", "", "i4")]


ACK_FIELDS: dict[str, About] = {name: hint.__metadata__[0] for name, hint in Ack.__annotations__.items()}
ACK_ROW = np.dtype(
    [
        *((name, about.stored_as) for name, about in ACK_FIELDS.items() if about.stored_as),
        ("timed_bytes", "i8"),  # End of the segment that gave the sample. The path's fit reads it; rules do not.
    ]
)
