"""A segment of a flow's data, one copy of it on its way, and an acknowledgement."""

from mypy_extensions import i64, mypyc_attr


@mypyc_attr(free_list_len=1)  # One is freed for each that is made, so its memory is used again.
class Segment:
    def __init__(self, number: i64) -> None:
        self.number: i64 = number
        self.following: Segment | None = None  # In sequence
        self.ends_response = False
        self.received = False  # At the receiver

        # At the sender
        self.delivered = False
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


@mypyc_attr(free_list_len=1)
class Packet:
    """The path keeps order, so the packets of a flow that it does not drop form one chain."""

    def __init__(self, segment: Segment, sent_us: i64) -> None:
        self.segment = segment
        self.sent_us: i64 = sent_us
        self.arrives_us: i64 = 0
        self.marked = False
        self.behind: Packet | None = None


@mypyc_attr(free_list_len=1)
class Acknowledgement:
    """It reports the packets from `first` to `last` of the chain, as its SACK blocks would."""

    def __init__(self, first: Packet, last: Packet, acked: i64, window: i64) -> None:
        self.first, self.last = first, last
        self.acked: i64 = acked
        self.window: i64 = window
        self.arrives_us: i64 = 0
        self.echoes_mark = False
        self.behind: Acknowledgement | None = None
