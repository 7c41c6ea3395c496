"""What a simulated sender tells a rule at the moments that no replay covers."""

from typing import NamedTuple


class Handshake(NamedTuple):
    """What the sender knows before its first flight."""

    rtt_us: int
    cwnd_segments: int  # Its own initial window
    mss_bytes: int


class Recovery(NamedTuple):
    """The first recovery so far. The two counts cover only the segments that were in flight as it began."""

    time_us: int
    cwnd_before_segments: int
    delivered_segments: int
    lost_segments: int
    beta: float  # The share of its window that the sender's own control keeps at a loss
