"""A segment of a flow's data, one copy of it on its way, and an acknowledgement."""

from mypy_extensions import i64


class Segment:
    def __init__(self, number: i64) -> None:
        self.number: i64 = number
        self.following: Segment | None = None  # In sequence
        self.closes = False  # It carries the FIN.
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


class Load:
    """All that the link knows of a packet."""

    def __init__(self, size_bytes: i64) -> None:
        self.size_bytes: i64 = size_bytes
        self.left_us: i64 = 0  # The link, on the network's clock
        self.queued_behind: Load | None = None


class Packet(Load):
    """The path keeps order, so the packets of a flow that it does not drop form one chain."""

    def __init__(self, segment: Segment, size_bytes: i64, sent_us: i64) -> None:
        super().__init__(size_bytes)
        self.segment = segment
        self.sent_us: i64 = sent_us
        self.behind: Packet | None = None


class Acknowledgement:
    """It reports the packets from `first` to `last` of the chain, as its SACK blocks would."""

    def __init__(self, first: Packet, last: Packet, acked: i64, window: i64) -> None:
        self.first, self.last = first, last
        self.acked: i64 = acked
        self.window: i64 = window
        self.arrives_us: i64 = 0
        self.behind: Acknowledgement | None = None
