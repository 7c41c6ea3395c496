"""What the sender knows of its segments: which are in flight, delivered or lost; and each ACK's samples."""

import heapq
from typing import Final

from mypy_extensions import i64

from searchtrace.network.packets import Acknowledgement, Segment

NO_SAMPLE: Final[i64] = -1
REORDER_SLACK_US: Final = 2000
DUPLICATE_THRESHOLD: Final = 3


class Sample:
    """What the ACK being processed showed."""

    def __init__(self) -> None:
        self.now_us: i64 = 0
        self.segments: i64 = 0  # Newly delivered
        self.advanced = False
        self.rtt_us: i64 = NO_SAMPLE  # From the newest segment
        self.srtt_input_us: i64 = NO_SAMPLE  # From the oldest
        self.first_sent_us: i64 = 0  # Of the first packet that it covers, as its timestamp would echo
        self.prior_in_flight: i64 = 0
        self.lost: i64 = 0  # Newly given up
        self.lost_again = False  # One of those was a resend.
        # The delivery rate. An interval of 0 is no sample.
        self.prior_delivered: i64 = 0
        self.rate_segments: i64 = 0
        self.rate_interval_us: i64 = 0
        self.app_limited = False
        self.starts_round = False


class Scoreboard:
    def __init__(self, before_first: Segment) -> None:
        self.sent: i64 = 0
        self.acked: i64 = 0
        self.delivered: i64 = 0
        self.in_flight: i64 = 0
        self.transmitted: i64 = 0
        self.lost_in_all: i64 = 0
        self.lost_ranges: i64 = 0
        self.newest = self._last_acked = before_first
        self._spare = before_first  # From here to the last acknowledged, all can be used again.
        self.oldest: Segment | None = None  # In flight, by order of sending
        self.latest: Segment | None = None
        self._lost: Final[dict[int, Segment]] = {}
        self._lost_numbers: list[int] = []  # A heap; it may hold some that have since arrived.
        self._last_lost: i64 = -2
        self._reference_order: i64 = 0  # RACK: the last sent of the delivered segments
        self._reference_rtt_us: i64 = 0
        self._delivered_us: i64 = 0
        self._flight_sent_us: i64 = 0
        self.limited_until: i64 = 0  # Sends count as application-limited until this many are delivered.
        self.round: i64 = 0
        self.round_mark: i64 = 0

    @property
    def has_lost(self) -> bool:
        return len(self._lost) > 0

    @property
    def lowest(self) -> Segment | None:
        """Of those outstanding."""
        return self._last_acked.following

    def new_segment(self) -> Segment:
        segment = self._spare
        if segment is self._last_acked or segment.following is None:
            segment = Segment(self.sent)
        else:
            self._spare = segment.following
            segment.reuse(self.sent)
        self.newest.following = segment
        self.newest, self.sent = segment, self.sent + 1
        return segment

    def next_lost(self) -> Segment:
        """The lowest."""
        while (number := heapq.heappop(self._lost_numbers)) not in self._lost:
            pass
        segment = self._lost.pop(number)
        segment.lost = False
        return segment

    def on_send(self, segment: Segment, now_us: i64) -> None:
        if self.sent - self.acked <= 1 and self.in_flight == 0:
            self._delivered_us = self._flight_sent_us = now_us
        self.transmitted += 1
        segment.sent_us, segment.order = now_us, self.transmitted
        segment.prior_delivered, segment.prior_delivered_us = self.delivered, self._delivered_us
        segment.prior_sent_us, segment.app_limited = self._flight_sent_us, self.delivered < self.limited_until
        segment.earlier = self.latest
        if self.latest is None:
            self.oldest = segment
        else:
            self.latest.later = segment
        self.latest, self.in_flight = segment, self.in_flight + 1

    def leave_flight(self, segment: Segment) -> None:
        earlier, later = segment.earlier, segment.later
        if earlier is None:
            self.oldest = later
        else:
            earlier.later = later
        if later is None:
            self.latest = earlier
        else:
            later.earlier = earlier
        segment.earlier = segment.later = None
        self.in_flight -= 1

    def on_ack(self, ack: Acknowledgement, min_rtt_us: i64, sample: Sample) -> None:
        newest: Segment | None = None
        first_us: i64 = NO_SAMPLE
        newest_us: i64 = NO_SAMPLE
        sample.segments, sample.lost, sample.prior_in_flight = 0, 0, self.in_flight
        segment, sample.first_sent_us = ack.first_new, ack.first_sent_us
        while segment is not None:
            self._deliver(segment)
            sample.segments += 1
            if segment.received_copy_us == segment.sent_us:  # Timestamps tell a resend from its original.
                newest = segment
            if not segment.resent:
                first_us, newest_us = segment.sent_us if first_us < 0 else first_us, segment.sent_us
            delivered, segment = segment, segment.received_next
            delivered.received_next = None
        now_us = sample.now_us = ack.arrives_us
        sample.advanced, self.acked = ack.acked > self.acked, ack.acked
        while (lowest := self._last_acked.following) is not None and lowest.number < self.acked:
            self._last_acked = lowest
        if first_us < 0 and sample.advanced:
            first_us = newest_us = sample.first_sent_us
        sample.rtt_us = NO_SAMPLE if first_us < 0 else max(1, now_us - newest_us)
        sample.srtt_input_us = NO_SAMPLE if first_us < 0 else max(1, now_us - first_us)
        self._delivered_us = now_us if sample.segments else self._delivered_us
        sample.rate_segments, sample.rate_interval_us, sample.starts_round = 0, 0, False
        if newest is not None:
            self._reference_order, self._reference_rtt_us = newest.order, now_us - newest.sent_us
            self._sample_rate(newest, min_rtt_us if first_us < 0 else min(min_rtt_us, sample.rtt_us), sample)

    def _deliver(self, segment: Segment) -> None:
        self.delivered += 1
        if segment.lost:
            segment.lost = False
            del self._lost[segment.number]
        else:
            self.leave_flight(segment)

    def _sample_rate(self, newest: Segment, min_rtt_us: i64, sample: Sample) -> None:
        interval_us = max(newest.sent_us - newest.prior_sent_us, sample.now_us - newest.prior_delivered_us)
        self._flight_sent_us = newest.sent_us
        if interval_us < max(1, min_rtt_us):
            return
        sample.prior_delivered, sample.app_limited = newest.prior_delivered, newest.app_limited
        sample.rate_segments, sample.rate_interval_us = self.delivered - newest.prior_delivered, interval_us
        if newest.prior_delivered >= self.round_mark:
            self.round, self.round_mark, sample.starts_round = self.round + 1, self.delivered, True

    def mark_losses(self, now_us: i64, window_us: i64, repairing: bool, sample: Sample) -> i64:
        """RACK (RFC 8985). Returns how long to wait before looking again, or 0."""
        if repairing or self.delivered - self.acked >= DUPLICATE_THRESHOLD:
            window_us = 0
        longest_us: i64 = 0
        segment, sample.lost_again = self.oldest, False
        while segment is not None and segment.order < self._reference_order:
            later, wait_us = segment.later, segment.sent_us + self._reference_rtt_us + window_us - now_us
            if wait_us > 0:
                longest_us = wait_us + REORDER_SLACK_US
            else:
                self.give_up(segment)
                sample.lost, sample.lost_again = sample.lost + 1, sample.lost_again or segment.resent
            segment = later
        return longest_us

    def time_out(self, now_us: i64) -> list[Segment]:
        """Give up the lowest segment, and each that has had an RTT to arrive."""
        given_up: list[Segment] = []
        while (segment := self.oldest) is not None and segment.sent_us + self._reference_rtt_us <= now_us:
            given_up.append(segment)
            self.give_up(segment)
        if (lowest := self.lowest) is not None and not lowest.lost:
            given_up.append(lowest)
            self.give_up(lowest)
        return given_up

    def give_up(self, segment: Segment) -> None:
        self.leave_flight(segment)
        segment.lost, self._lost[segment.number] = True, segment
        heapq.heappush(self._lost_numbers, segment.number)
        self.lost_in_all += 1
        self.lost_ranges += i64(segment.number != self._last_lost + 1)
        self._last_lost = segment.number

    def take_back(self, segments: list[Segment]) -> None:
        """Those of a needless timeout that still wait to be resent are in flight after all."""
        for segment in reversed(segments):
            if segment.lost:
                del self._lost[segment.number]
                segment.lost, segment.later = False, self.oldest
                if self.oldest is None:
                    self.latest = segment
                else:
                    self.oldest.earlier = segment
                self.oldest, self.in_flight = segment, self.in_flight + 1
