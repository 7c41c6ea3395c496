"""Did the recorded sender keep doubling? If not: did it leave slow start, or was it held back?

No packet says so. The evidence is the flight against the window that plain slow start would have had.

That window grows as this sender's does, by segments or by ACKs. A lasting shortfall is an exit once the flight stops
keeping pace with that growth, unless the receive window or short segments explain it, or a log's window says
otherwise. An exit that no rule explains is missed within two RTTs of the first loss or the end of the data.
"""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np

from searchtrace.model.arrays import Array, first_true, previous, steps
from searchtrace.model.notices import Notice
from searchtrace.model.observations import Sending
from searchtrace.model.trace import GrowthKind
from searchtrace.model.vectors import Flags
from searchtrace.sender.flight import Flight, fills, outgrown, rounds, unfilled_stretches
from searchtrace.sender.growth_kind import KEPT_PACE, growth_kind, rises
from searchtrace.sender.slow_start_signs import slowly_exponential_until, stated_slow_start
from searchtrace.sender.window import slow_start_window

JUDGED_ROUNDS = 3
GRACE_GROUPS = 4
COLLAPSED = 0.25  # No exit cuts the window to this share, so a flight below it has run out of data.
HELD_SHARE = 0.25  # A sender that is at the receive window on more of its ACKs is held back by it.


@dataclass
class Growth:
    windows: Array
    growths: Array
    kind: GrowthKind | None
    left_at: int | None = None  # The last ACK at which the sender was surely in slow start
    last_filled: int = 0  # The last at which the flight filled the window
    stop: int = 0  # The first after the last new byte was sent
    warnings: list[tuple[int, Notice]] = field(default_factory=list)  # Each with the ACK from which it holds

    def notices(self, before: int | None = None) -> list[Notice]:
        return [notice for at, notice in self.warnings if before is None or at < before]


def judge_growth(
    flight: Flight, sending: Sending, min_rtt_us: int, stated_windows: Array | None = None, is_bbr: bool = False
) -> Growth:
    initial = sending.initial_window
    first = int(flight.time_us.searchsorted(sending.bulk_start_us, "right"))
    # Once the last new byte is sent the flight can only drain, which says nothing.
    stop = int(flight.sent_bytes.searchsorted(flight.sent_bytes[-1]))
    # BBR's window grows by segments. Its flight follows its pacing, and would mislead.
    kind = "segments" if is_bbr else growth_kind(flight, sending, first, stop)

    def attempt(windows: tuple[Array, Array], sure: Array | None = None, slow: str = "") -> Growth:
        judge = _Judge(flight, sending, Growth(*windows, kind), min_rtt_us, first, stop)
        if sure is not None:
            judge.filled[sure] = True
        judge.run()
        if slow:
            judge.growth.warnings.append((0, Notice("slow-growth", slow)))
        return judge.growth

    if stated_windows is not None and len(sure := stated_slow_start(flight, stated_windows)):
        return attempt(slow_start_window(flight, initial, known=stated_windows[: sure[-1] + 2]), sure)
    if kind == "acks":
        # Unlike today's Linux, such a stack does not grow a window that the receiver keeps it from using.
        in_use = flight._replace(delivered=flight.delivered * ~sending.at_receive_window[: len(flight.delivered)])
        return attempt(slow_start_window(in_use, initial, 1), slow="It adds at most 1 for each ACK.")
    linux = attempt(slow_start_window(flight, initial))
    if linux.left_at is not None:
        # FreeBSD adds at most two segments an ACK (RFC 3465). That is slow start too.
        other = attempt(slow_start_window(flight, initial, 2), slow="It adds at most 2 for each ACK.")
        filled = np.flatnonzero(fills(flight, other.windows))
        overshot = (other.windows > previous(other.windows + other.growths, initial))[linux.left_at :].any()
        if len(filled) and not overshot and other.windows[filled[-1]] >= 2 * linux.windows[linux.left_at]:
            return other
    # So is any other exponential growth that no limit explains. There the flight is the best guess at the window.
    until = 0 if linux.warnings else slowly_exponential_until(flight, rounds(flight, first, stop), min_rtt_us)
    if until <= (linux.left_at or 0):
        return linux
    peaks = np.maximum.accumulate(np.maximum(flight.in_flight[:until], initial))
    windows = slow_start_window(flight, initial, known=peaks)
    return attempt(windows, np.arange(until), "Its flight takes up to two rounds to double.")


class _Judge:
    def __init__(
        self, flight: Flight, sending: Sending, growth: Growth, min_rtt_us: int, first: int, stop: int
    ) -> None:
        self.flight, self.sending, self.growth, self.min_rtt_us = flight, sending, growth, min_rtt_us
        # Pacing and offload make the flight lag. A window that it reaches within an RTT was real too.
        self.filled = fills(flight, growth.windows, min_rtt_us)
        if growth.kind == "acks":  # Its window stays at the receiver's, so a flight there shows only that limit.
            self.filled &= ~sending.at_receive_window[: len(self.filled)]
        self.first, self.last_filled, self.stop = first, first, stop

    def run(self) -> None:
        if self.first >= self.stop:
            return
        *dips, (self.last_filled, _) = unfilled_stretches(self.flight, self.filled, self.first, self.stop)
        held: dict[str, int] = {}
        for start, stop in dips:  # Senders dip and recover.
            rounds = self.rounds(start, stop)
            if len(rounds) > 3 and (limit := self._limit(rounds[0], rounds[-1])):
                held.setdefault(limit, rounds[0])
        self.growth.last_filled = self.last_filled
        self.growth.stop = self.stop
        self._judge_last_stretch(self.last_filled, held)
        for code, at in held.items():
            self.growth.warnings.append((at, Notice(code, f"That began at {self.flight.time_us[at] / 1e6:.3g} s.")))

    def rounds(self, start: int, stop: int) -> list[int]:
        return rounds(self.flight, start, stop)

    def _judge_last_stretch(self, start: int, held: dict[str, int]) -> None:
        rounds = self.rounds(start, self.stop)
        # A few rounds left over at the end are too few to show a limit, so they join the group before.
        edges = rounds[: max(1, len(rounds) - JUDGED_ROUNDS) : JUDGED_ROUNDS]
        groups = list(pairwise([*edges, self.stop]))
        for at, (edge, next_edge) in enumerate(groups):
            if len(rounds) <= 3 and not self._falls_short(edge):  # Too short to be held, and it has not left.
                continue
            limit = self._limit(edge, next_edge)
            if held and not limit:  # A limit that has shown before may only be out of sight for a while.
                later = [self._limit(*group) for group in groups[at + 1 : at + 1 + GRACE_GROUPS]]
                limit = next(filter(None, later), None)
            if limit and len(rounds) > 3:
                held.setdefault(limit, start)
            elif not limit and self._falls_short(edge):
                self.growth.left_at = self._stops_growing_at(rounds[at * JUDGED_ROUNDS :])
                return

    def _stops_growing_at(self, edges: list[int]) -> int | None:
        """Find where the flight, with data waiting, falls behind the sender's growth, or the slowest if unknown."""
        rose, by_segments, by_acks = rises(self.flight, edges)
        behind = rose < KEPT_PACE * (by_segments if self.growth.kind == "segments" else by_acks)
        if (first := first_true(behind)) is None:
            return None
        left_at = edges[first if first > 1 else 0]  # In the first round, a lagging flight only catches up.
        starts, before = edges[:-1], slice(edges[-1])
        peaks = np.maximum.reduceat(self.flight.in_flight[before], starts)
        waiting = ~np.logical_or.reduceat(self.sending.ran_dry[before], starts)
        waiting &= peaks >= COLLAPSED * self.growth.windows[left_at]
        return left_at if (behind & waiting)[first : first + JUDGED_ROUNDS].any() else None

    def _falls_short(self, start: int) -> bool:
        """Say whether the flight falls short for two minimum RTTs, and in the end by a quarter of the window."""
        lasts = self.flight.time_us[self.stop] - self.flight.time_us[start] >= 2 * self.min_rtt_us
        return bool(lasts and self._outgrown[start - self.last_filled])

    @cached_property
    def _outgrown(self) -> Flags:
        return outgrown(self.flight, self.growth.windows, self.last_filled, self.stop)

    def _limit(self, start: int, stop: int) -> str | None:
        """Name what held the sender back between these ACKs, if anything shows."""
        span = slice(start, stop)
        at_window = self.sending.at_receive_window[span]
        if np.count_nonzero(at_window) > HELD_SHARE * len(at_window):
            return "receive-window-limited"
        # Bunched ACKs drain the flight faster than it refills, so it may touch the window only once a round.
        touches = np.logical_or.reduceat(at_window, np.array(self.rounds(start, stop)[:-1]) - start)
        if np.count_nonzero(touches) >= max(2, len(touches) / 2):
            return "receive-window-limited"
        in_flight = self.flight.in_flight[span]
        # Within a bunch of ACKs the sender has had no time to refill.
        settled = np.diff(self.flight.time_us[span], prepend=0) > self.min_rtt_us / 8
        emptied = (in_flight <= self.flight.delivered[span])[:-1] & settled[1:]
        idle = emptied & (steps(self.flight.time_us[span]) > 1.5 * self.min_rtt_us)
        collapses = settled & (in_flight < COLLAPSED * np.maximum.accumulate(in_flight))
        if np.count_nonzero(self.sending.ran_dry[span]) >= 2 or collapses.any() or idle.any():
            return "sender-limited"
        return None
