"""A flow's responses as tables. A response runs from a request until its last byte is acknowledged."""

from typing import Final

import numpy as np

# What a sender can wait for before its next send. Each is a place in WAITS.
OPENING: Final = 0  # Its window was still growing.
LOSS: Final = 1
RECEIVE_WINDOW: Final = 2
SEND_BUFFER: Final = 3
APPLICATION: Final = 4
PLATEAU: Final = 5  # Its flight had stopped growing, with no cause in sight.
UNCLEAR: Final = 6  # It went on upon a small message from the client, as under HTTP/2's flow control.
WAITS = ("opening_us", "loss_us", "receive_window_us", "send_buffer_us", "application_us", "plateau_us", "unclear_us")

RESPONSE_FIELDS = (
    "requested_us",  # When its request had arrived, or `start_us` if none shows
    "start_us",  # When its first byte was sent
    "end_us",  # When its last byte was acknowledged, or the client gave up
    "size_bytes",  # As far as it was acknowledged. It is 0 if the client gave up before any of it came.
    "aborted",  # 1 if the client closed or reset before the end, and else 0
    "has_request",  # 1 or 0
    *("segments", "first_flight", "earlier_flight", "resends"),  # As for a piece
    *WAITS,  # These count only the time in which it had data unacknowledged.
)
RESPONSE_ROW = np.dtype([(name, "i8") for name in RESPONSE_FIELDS])
# A pause is a time within a response in which none of it was unacknowledged. The wait for its first byte is one.
# `response` is its row among the responses, and `waited_for` is APPLICATION, RECEIVE_WINDOW or UNCLEAR.
PAUSE_ROW = np.dtype([(name, "i8") for name in ("response", "start_us", "end_us", "waited_for")])
