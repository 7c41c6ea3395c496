"""A segment of a flow's data, and an acknowledgement."""

from mypy_extensions import i64, mypyc_attr


class Segment:
    def __init__(self, number: i64) -> None:
        self.number: i64 = number
        self.following: Segment | None = None  # In sequence
        self.ends_response = False

        # At the receiver
        self.received = False
        self.received_copy_us: i64 = 0  # When the first copy to arrive was sent
        self.received_next: Segment | None = None  # Of those that one acknowledgement reports

        # At the sender
        self.lost = False
        self.resent = False
        self.sent_us: i64 = 0  # Of its latest copy
        self.order: i64 = 0  # Of that copy, among all that were sent
        self.earlier: Segment | None = None  # Its neighbours in flight, in order of sending
        self.later: Segment | None = None
        # For the delivery-rate sample: the sender's counters when it was sent
        self.prior_delivered: i64 = 0
        self.prior_delivered_us: i64 = 0
        self.prior_sent_us: i64 = 0
        self.app_limited = False

    def reuse(self, number: i64) -> None:
        """Once it is acknowledged. Its other fields are cleared by then, or set as it is sent and received."""
        self.number, self.following, self.received, self.resent = number, None, False, False


@mypyc_attr(free_list_len=1)  # One is freed for each that is made, so its memory is used again.
class Acknowledgement:
    """It covers the packets that arrived since the last one. None is ever lost."""

    def __init__(self, first_sent_us: i64) -> None:
        self.first_sent_us = self.last_sent_us = first_sent_us  # Of those packets
        self.first_new: Segment | None = None  # The segments that were no duplicates, as its SACK blocks would tell
        self.acked: i64 = 0
        self.window: i64 = 0
        self.echoes_mark = False
        self.arrives_us: i64 = 0
        self.behind: Acknowledgement | None = None
