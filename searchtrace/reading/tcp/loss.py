"""The first real loss, told apart from probes and needless resends.

Without SACK and timestamps, a needless resend can pass for a loss. Linux undoes the cut of a needless timeout, so the
replay goes on, but no result that rests on a later ACK is exact.
"""

from typing import NamedTuple

import numpy as np

from searchtrace.model.arrays import Array, Arrays, first_true, pieces, previous, run_ends, run_starts
from searchtrace.model.deliveries import DROP_ROW, as_drops, thin_sends
from searchtrace.model.observations import LEAST_RTO_MARGIN_US
from searchtrace.model.trace import Loss
from searchtrace.reading.tcp.acked_segments import Scoreboard
from searchtrace.reading.tcp.sequence import SendsAndAcks

HANDSHAKE_TICKS = 10_000  # How long before the first data the sender's SYN may have been stamped
LONGEST_TICK_US = 10_000  # A kernel timer can fire this much early.


class Judged(NamedTuple):
    loss: Loss | None = None
    drops: Array = np.zeros(0, DROP_ROW)
    needless: int = 0
    timeouts: tuple[int, ...] = ()


def judge_resends(traffic: SendsAndAcks, min_rtt_us: int, mss_bytes: int) -> Judged:
    if not traffic.sends.resends:
        return Judged()
    resends = Resends(traffic, min_rtt_us)
    loss = resends.first_loss()
    return Judged(loss, resends.drops(loss, mss_bytes), resends.needless, tuple(resends.timeouts))


def fates(traffic: SendsAndAcks, board: Scoreboard, drops: Array) -> tuple[Array, Array]:
    """The sends whose fate is known, and the drops among them.

    A capture may stop within a recovery. A hole that is still open was then a drop too, and what follows is unknown.
    """
    sends, segments = traffic.arrays()[0], Arrays(board.segments)
    sent_us, delivered = sends.time_us[segments.packet], Arrays(board).delivered_by < len(traffic.acks.acked)
    resent_until_us = drops["sent_us"].max(initial=0)
    until_us = max(resent_until_us, sent_us[delivered].max(initial=0))
    holes_us = sent_us[~delivered & (sent_us > resent_until_us) & (sent_us < until_us)]
    known = sends.time_us <= until_us
    drops = np.concatenate([drops, as_drops(holes_us, np.ones_like(holes_us))])
    return thin_sends(sends.time_us[known], (sends.end - sends.start)[known]), drops


class Resends:
    """Judges a flow's resent packets. `i` is an index into its sends."""

    def __init__(self, traffic: SendsAndAcks, min_rtt_us: int) -> None:
        self.sends, self.acks, self.blocks = traffic.arrays()
        self.min_rtt_us = min_rtt_us
        self.resent = np.flatnonzero(self.sends.resent & ~self.sends.refit)
        self.needless = 0  # Before the first real loss
        self.timeouts: list[int] = []  # For each of those that a timeout sent, the index of the next ACK
        self._by_start = self.resent[self.sends.start[self.resent].argsort(kind="stable")]
        self._starts = self.sends.start[self._by_start]
        duplicates = np.flatnonzero(self.blocks.duplicate)
        self._duplicate_left, self._duplicate_right = (
            self.blocks.left[duplicates],
            self.blocks.right[duplicates],
        )

    def first_loss(self) -> Loss | None:
        probe: int | None = None  # A tail-loss probe that nothing has shown to be needless
        for i in self.resent.tolist():
            if probe is not None and self._answer(probe) < self._heard(i):
                break
            if self._was_needless(i):
                self.needless += 1
                if self._is_timeout(i):
                    self.timeouts.append(self._heard(i))
            elif probe is None and self._is_probe(i):
                probe = i
            else:
                return self._loss(i)
        # A probe that is acknowledged with no D-SACK has itself repaired a loss (RFC 8985, 7.4.2).
        return self._loss(probe) if probe is not None and self._answer(probe) < len(self.acks.acked) else None

    def drops(self, first: Loss | None, mss_bytes: int) -> Array:
        """From the first loss on: when the copy before each resend was sent, unless a D-SACK shows that it arrived."""
        sends = self.sends
        if first is None:
            return np.zeros(0, DROP_ROW)
        # By segment, because an offloaded resend need not be cut as the copy before it was
        packet, place = pieces(-((self._starts - sends.end[self._by_start]) // mss_bytes))
        resent, start = self._by_start[packet], self._starts[packet] + place * mss_bytes
        order = np.lexsort((resent, start))
        resent, start = resent[order], start[order]
        original_us = sends.time_us[np.maximum(sends.highest_before.searchsorted(start, "right") - 1, 0)]
        sent_us = np.where(run_starts(start), original_us, previous(sends.time_us[resent], 0))
        order = self._duplicate_left.argsort()
        duplicate_until = np.append(0, np.maximum.accumulate(self._duplicate_right[order]))
        arrived = duplicate_until[self._duplicate_left[order].searchsorted(start, "right")] > start
        lost = ~(arrived & run_ends(start)) & (sends.time_us[resent] >= first.time_us)
        return as_drops(sent_us[lost], np.ones(np.count_nonzero(lost), np.int64))

    def _heard(self, i: int) -> int:
        """How many ACKs came before this packet."""
        return int(self.acks.position.searchsorted(self.sends.position[i]))

    def _answer(self, i: int) -> int:
        """The ACK that first acknowledges this packet's first byte."""
        return int(self.acks.acked.searchsorted(self.sends.start[i], "right"))

    def _was_needless(self, i: int) -> bool:
        start, answer = self.sends.start[i], self._answer(i)
        copies = self._starts.searchsorted(start, "right") - self._starts.searchsorted(start)
        if np.count_nonzero((self._duplicate_left <= start) & (start < self._duplicate_right)) >= copies:
            return True  # Every copy arrived as a duplicate, so the original arrived too.
        if answer == len(self.acks.acked):
            return False
        if self.acks.time_us[answer] - self.sends.time_us[i] < self.min_rtt_us // 2:
            return True  # Too soon to answer the resend
        # RFC 3522: the ACK echoes a timestamp from before the resend.
        echo, stamp = int(self.acks.tsecr[answer]), int(self.sends.tsval[i])
        fills_hole = self.acks.acked_before[answer] == start
        # An echo from before the flow began is not ours: a middlebox or an anonymizer rewrote it.
        age, flow_age = (stamp - echo) % 2**32, (stamp - int(self.sends.tsval[0])) % 2**32
        return bool(fills_hole and echo and stamp and 0 < age <= flow_age + HANDSHAKE_TICKS)

    def _is_probe(self, i: int) -> bool:
        """The last segment again, after a silence, with no sign of a hole."""
        sends, acks, heard = self.sends, self.acks, self._heard(i)
        if sends.end[i] != sends.highest_before[i] or not i:
            return False
        if heard:
            last = heard - 1
            reports_hole = ((self.blocks.ack == last) & ~self.blocks.duplicate).any()
            repeats = last and acks.acked[last] == acks.acked_before[last] and acks.sends_before[last] == i
            if reports_hole or (repeats and acks.window[last] == acks.window[last - 1]):
                return False
        return bool(sends.time_us[i] - sends.time_us[i - 1] >= 1.5 * self.min_rtt_us)

    def _is_timeout(self, i: int) -> bool:
        """The lowest outstanding segment again, after the least RTO with no ACK."""
        sends, acks, heard = self.sends, self.acks, self._heard(i)
        if sends.start[i] != (acks.acked[heard - 1] if heard else 0):
            return False
        if self._is_probe(i) and not sends.start[i - 1] == sends.start[i] < sends.highest_before[i - 1]:
            return False  # A lone segment is probed once before it times out.
        original = int(sends.highest_before.searchsorted(sends.start[i], "right")) - 1
        since_us = max(sends.time_us[original], acks.time_us[heard - 1] if heard else 0)
        return bool(sends.time_us[i] - since_us >= self.min_rtt_us + LEAST_RTO_MARGIN_US - LONGEST_TICK_US)

    def _loss(self, i: int) -> Loss:
        sends, start = self.sends, int(self.sends.start[i])
        original = first_true(start < sends.end[:i])  # If it was dropped before the capture point, the next one
        sent_us = None if original is None else int(sends.time_us[original])
        sent_frame = None if original is None or sends.start[original] > start else int(sends.frame[original])
        return Loss(int(sends.time_us[i]), int(sends.frame[i]), sent_us, start, sent_frame=sent_frame)
