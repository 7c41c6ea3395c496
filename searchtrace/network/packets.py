"""A segment of the transfer, and one copy of it on its way."""


class Segment:
    def __init__(self, number: int) -> None:
        self.number = number
        self.following: Segment | None = None  # In sequence
        self.received = False  # At the receiver

        # At the sender
        self.delivered = False
        self.lost = False
        self.resent = False
        self.sent_us = 0  # Of its latest copy
        self.order = 0  # Of that copy, among all that were sent
        self.earlier: Segment | None = None  # Its neighbours in flight, in order of sending
        self.later: Segment | None = None
        # For the delivery-rate sample: the sender's counters when it was sent
        self.prior_delivered = 0
        self.prior_delivered_us = 0
        self.prior_sent_us = 0
        self.app_limited = False


class Packet:
    """The path keeps order, so packets form one chain. The last one that an ACK covers also carries that ACK."""

    def __init__(self, segment: Segment, sent_us: int, left_us: int) -> None:
        self.segment = segment
        self.sent_us = sent_us
        self.left_us = left_us  # The link. All the delay is put on the way back, which a sender cannot tell.
        self.behind: Packet | None = None
        self.queued_behind: Packet | None = None

        self.ack_us = -1  # When its ACK reaches the sender; -1 if a later packet's covers it
        self.acked = 0
        self.window = 0


class Chance:
    """Park and Miller's generator: the same numbers, compiled or not."""

    def __init__(self, seed: int) -> None:
        self._state = seed % 2147483646 + 1

    def draw(self) -> float:
        self._state = self._state * 48271 % 2147483647
        return float(self._state) / 2147483647.0
