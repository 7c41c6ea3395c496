"""Which ACK delivered each segment, and so each ACK's RTT sample, as Linux 6.1 takes it.

The kernel walks its list of segments on every ACK. Here each segment instead looks up the ACK that first
SACKed it, the one that acknowledged it and the first one after it was resent, which gives the same
answers in one pass.
"""

from typing import Final

from librt.vecs import append, vec
from mypy_extensions import i64

from searchtrace.model.arrays import Arrays
from searchtrace.model.observations import NO_SAMPLE, AckColumns
from searchtrace.model.vectors import Ints, count_below, counts_until, filled, int_array, ints, room, take, unset
from searchtrace.reading.capture.headers import SYN
from searchtrace.reading.tcp.segment_ranges import acks_after_resends, awaiting_refit, first_sacks, recut_ends
from searchtrace.reading.tcp.sequence import SendsAndAcks

PROMPT_US: Final = 100  # Data that follows an ACK within this was released by it.
TURNAROUNDS: Final = 5
NONE: Final = -1  # In place of a segment


class Segments:
    """It holds every byte that was sent, once, in the pieces in which the kernel counts it."""

    def __init__(self, expected: i64) -> None:
        self.start, self.end = room(expected), room(expected)
        self.packet = room(expected)  # Index of the send that first carried it
        self.unseen = vec[bool](capacity=expected)  # The capture missed it. It counts as a part of the next send.

    def add(self, start: i64, end: i64, packet: i64, unseen: bool) -> None:
        self.start, self.end = append(self.start, start), append(self.end, end)
        self.packet, self.unseen = append(self.packet, packet), append(self.unseen, unseen)

    def add_pieces(self, start: i64, end: i64, packet: i64, unseen: bool, mss_bytes: i64) -> None:
        while start < end:
            self.add(start, min(start + mss_bytes, end), packet, unseen)
            start += mss_bytes


def split(traffic: SendsAndAcks, mss_bytes: i64) -> Segments:
    sends, segments = traffic.sends, Segments(len(traffic.sends.end))
    for i in range(len(sends.end)):
        piece_bytes = sends.fitted_mss_bytes[i] if len(sends.fitted_mss_bytes) else mss_bytes
        start = max(sends.start[i], sends.highest_before[i])
        segments.add_pieces(sends.highest_before[i], start, i, True, piece_bytes)
        segments.add_pieces(start, sends.end[i], i, False, piece_bytes)
    if True in sends.refit:
        return _recut(segments, ints(recut_ends(traffic, int_array(segments.end))))
    return segments


def _recut(segments: Segments, ends: Ints) -> Segments:
    recut, start = Segments(len(ends)), segments.start[0]
    for end in ends:
        within = count_below(segments.end, end)
        recut.add(start, end, segments.packet[within], segments.unseen[within])
        start = end
    return recut


class Scoreboard:
    """`never` stands for an ACK past the last. Each table by ACK has a spare row for it while it is filled."""

    def __init__(self, traffic: SendsAndAcks, mss_bytes: i64) -> None:
        self._traffic, self.segments, self.stack_us = traffic, split(traffic, mss_bytes), _stack_delay_us(traffic)
        never, count = len(traffic.acks.acked), len(self.segments.end)
        self._sacked_by = self._resent_before = filled(count, never)
        if len(traffic.blocks.ack):
            self._sacked_by = ints(first_sacks(traffic, Arrays(self.segments)))
        if traffic.sends.resends:
            self._resent_before = ints(acks_after_resends(traffic, Arrays(self.segments)))
        self._stamped_us: dict[int, int] = {}
        self.delivered_by = filled(count)  # For each segment, the index of an ACK
        # For each ACK, the segments that it times
        self._newest, self._oldest = filled(never, NONE), filled(never, NONE)
        self._deliver()
        self.rtt_us = self._ages_us(self._newest)

    def _deliver(self) -> None:
        """A resent segment gives no sample (Karn), and nor do the others that one ACK acknowledges with it."""
        acked, ends = self._traffic.acks.acked, self.segments.end
        never = len(acked)
        sacked_low, sacked_high, ambiguous = filled(never + 1, NONE), filled(never + 1, NONE), unset(never + 1)
        acked_low, acked_high = filled(never + 1, NONE), filled(never + 1, NONE)
        acked_by: i64 = 0
        for segment in range(len(ends)):
            while acked_by < never and acked[acked_by] < ends[segment]:
                acked_by += 1
            by_sack = self._sacked_by[segment] <= acked_by
            ack = self.delivered_by[segment] = min(acked_by, self._sacked_by[segment])
            if self._resent_before[segment] <= acked_by:
                ambiguous[acked_by] = True
            if self._resent_before[segment] > ack:
                low, high = (sacked_low, sacked_high) if by_sack else (acked_low, acked_high)
                low[ack], high[ack] = segment if low[ack] == NONE else low[ack], segment
        for ack in range(never):
            if ambiguous[ack]:
                acked_low[ack] = acked_high[ack] = NONE
            self._newest[ack] = acked_high[ack] if sacked_high[ack] == NONE else sacked_high[ack]
            self._oldest[ack] = sacked_low[ack] if acked_low[ack] == NONE else acked_low[ack]

    def _ages_us(self, timed: Ints) -> Ints:
        """The pieces of an offload burst share its send time."""
        sends, acks, segments = self._traffic.sends, self._traffic.acks, self.segments
        ages_us = filled(len(timed), NO_SAMPLE)
        for ack in range(len(timed)):
            segment = timed[ack]
            if acks.flags[ack] & SYN:
                continue
            if segment == NONE:
                ages_us[ack] = self._echo_age_us(ack)
            elif not segments.unseen[segment]:
                ages_us[ack] = max(acks.time_us[ack] - sends.time_us[segments.packet[segment]] + self.stack_us, 1)
        return ages_us

    def _echo_age_us(self, ack: i64) -> i64:
        """The fallback for an ambiguous ACK: the age of the timestamp that it echoes, in whole milliseconds."""
        sends, acks = self._traffic.sends, self._traffic.acks
        if not acks.tsecr[ack] or not acks.advances(ack):
            return NO_SAMPLE
        if not self._stamped_us:
            for i in range(len(sends.tsval)):
                if not i or sends.tsval[i] != sends.tsval[i - 1]:
                    self._stamped_us.setdefault(sends.tsval[i], sends.time_us[i])
        sent_us = self._stamped_us.get(acks.tsecr[ack])
        if sent_us is None or sent_us > acks.time_us[ack]:
            return NO_SAMPLE
        return 1000 * max((acks.time_us[ack] - sent_us) // 1000, 1)

    def least_rtt_us(self, count: i64) -> int:
        """Of the samples of so many ACKs; 0 with none."""
        least_us: i64 = 0
        for ack in range(count):
            if self.rtt_us[ack] > 0 and (not least_us or self.rtt_us[ack] < least_us):
                least_us = self.rtt_us[ack]
        return least_us

    def columns(self) -> AckColumns:
        traffic, segments, never = self._traffic, self.segments, len(self._newest)
        sends, acks = traffic.sends, traffic.acks
        delivered, delivered_bytes = filled(never + 1), filled(never + 1)
        for segment in range(len(segments.end)):
            delivered[self.delivered_by[segment]] += 1
            delivered_bytes[self.delivered_by[segment]] += segments.end[segment] - segments.start[segment]
        transmitted_bytes = filled(len(sends.end) + 1)
        for i in range(len(sends.end)):
            transmitted_bytes[i + 1] = transmitted_bytes[i] + sends.end[i] - sends.start[i]
        sent, acked = counts_until(segments.end, acks.sent), counts_until(segments.end, acks.acked_before)
        if True in sends.refit:
            sent = ints(int_array(sent) - awaiting_refit(traffic, Arrays(segments), int_array(self._resent_before)))

        outstanding, in_flight = filled(never), filled(never)
        delivered_before: i64 = 0
        for ack in range(never):
            outstanding[ack], in_flight[ack] = sent[ack] - acked[ack], sent[ack] - delivered_before
            delivered_before += delivered[ack]
            delivered_bytes[ack + 1] += delivered_bytes[ack]
            if acks.flags[ack] & SYN:
                delivered[ack] = 0
        return AckColumns(
            frame=int_array(acks.frame),
            time_us=int_array(acks.time_us),
            acked_bytes=int_array(acks.acked),
            sent_bytes=int_array(acks.sent),
            transmitted_bytes=int_array(take(transmitted_bytes, acks.sends_before)),
            rtt_us=int_array(self.rtt_us),
            srtt_input_us=int_array(self._ages_us(self._oldest)),
            timed_bytes=int_array(vec[i64]([0 if at == NONE else segments.end[at] for at in self._newest])),
            delivered_bytes=int_array(delivered_bytes[:never]),
            segments=int_array(delivered[:never]),
            outstanding=int_array(outstanding),
            in_flight=int_array(in_flight),
        )

    def opening_min_rtt_us(self, until_us: int | None) -> int:
        """Of the samples until then, if there are any. An echoed timestamp's is too rough."""
        time_us = self._traffic.acks.time_us
        best_rank: i64 = -1
        least_us: i64 = 0
        for ack in range(len(time_us)):
            if self.rtt_us[ack] > 0:
                is_early = until_us is None or time_us[ack] <= until_us
                rank: i64 = (2 if is_early else 0) + (0 if self._newest[ack] == NONE else 1)
                if rank > best_rank or (rank == best_rank and self.rtt_us[ack] < least_us):
                    best_rank, least_us = rank, self.rtt_us[ack]
        return least_us


def _stack_delay_us(traffic: SendsAndAcks) -> i64:
    """What the kernel's RTT has and the capture's lacks: the way from TCP to the capture point and back.

    That is more than nothing, and less than the time from an ACK to the data that it releases, so take
    the middle. It is some microseconds, but SEARCH's bins add the error of the first sample up.
    """
    sends, acks = traffic.sends, traffic.acks
    turnarounds_us: list[int] = []
    for ack in range(len(acks.acked)):
        if acks.advances(ack) and acks.releases(ack):
            turnarounds_us.append(sends.time_us[acks.sends_before[ack]] - acks.time_us[ack])
            if len(turnarounds_us) == 2 * TURNAROUNDS:
                break
    prompt_us = sorted([time_us for time_us in turnarounds_us if 0 <= time_us < PROMPT_US][:TURNAROUNDS])
    return prompt_us[len(prompt_us) // 2] // 2 if prompt_us else 0
