"""SEARCH 3.0 and its descendants, whose bins hold cumulative bytes scaled to 16 bits.

FreeBSD's version also resets on loss and ECN, which is not modelled.
"""

import math
from dataclasses import dataclass, replace

from searchtrace.model.ack import Ack
from searchtrace.rules.base import Exit, tunable
from searchtrace.rules.search_bins import BinnedRule

LEAST_WINDOW = 10
DRAIN_SEGMENTS = 3  # While 4.1 drains, it sends one segment for this many delivered.


@dataclass
class _Cumulative(BinnedRule):
    """Full values are kept and scaled on reading, which gives what the modules' rescaling gives."""

    armed_by = ("idle", "timeout")

    def rtt_us(self, ack: Ack) -> int:
        return ack.rtt_us

    def restarts(self, ack: Ack, ended: int) -> bool:
        """Restart on this closing ACK, if the version does, and say so."""
        return False

    def restart(self, ack: Ack, why: str, keep_width: bool = False) -> None:
        if keep_width:
            self.bin_end_us = ack.time_us + self.bin_us
        else:
            self.start_clock(ack.time_us, self.rtt_us(ack))
        self.k, self.acked, self.sent = 0, [ack.acked_bytes], [ack.transmitted_bytes]
        self.skip_test(why)

    def closes_bin(self, ack: Ack) -> bool:
        if self.bin_us == 0 or ack.idle_restart or ack.after_timeout:
            cause = "a timeout" if ack.after_timeout else "an idle time"
            self.restart(ack, f"it restarted after {cause}" if self.bin_us else "no window was filled")
            return False
        if ack.time_us < self.bin_end_us or self.restarts(ack, ended := self.bins_ended(ack.time_us)):
            return False
        self.advance(ended)
        for series, value in ((self.acked, ack.acked_bytes), (self.sent, ack.transmitted_bytes)):
            # Skipped bins repeat the previous value. No test looks further back than this many.
            series += [series[-1]] * (min(ended, 3 * self.bins + self.extra + 2) - 1) + [value]
        return True

    def scaled(self, series: list[int], i: int, z: int) -> int:
        """Return c(i). After a restart bin 0 holds all bytes so far, and c(-1) is still 0, as in the module."""
        return series[max(i - self.k - 1, -len(series))] >> z if i >= 0 else 0

    def windows(self, ack: Ack, earlier_series: list[int], z: int) -> tuple[int, int] | None:
        """Return C from the acknowledged bytes and P from `earlier_series`, if the bins reach back an RTT."""
        h, rest_us = divmod(self.rtt_us(ack), self.bin_us)
        if not self.can_look_back(h, least_j=self.bins, most_h=self.extra - 2):
            return None

        def c(i: int) -> int:
            return self.scaled(earlier_series, i, z)

        k, j, w, p = self.k, self.k - h, self.bins, 100 * rest_us // self.bin_us
        current = self.scaled(self.acked, k, z) - self.scaled(self.acked, k - w, z)
        ends = (c(j - w) - c(j - w - 1)) * p // 100 + (c(j) - c(j - 1)) * (100 - p) // 100
        return current, c(j - 1) - c(j - w) + ends

    def recent(self, count: int, z: int) -> int:
        return self.scaled(self.acked, self.k, z) - self.scaled(self.acked, self.k - count, z)


def _scale(value: int) -> int:
    return max(0, value.bit_length() - 16)


@dataclass
class _Version3(_Cumulative):
    rollback: bool = tunable(False, "Cut the window at the exit")

    def on_ack(self, ack: Ack) -> Exit | None:
        if not self.closes_bin(ack):
            return None
        z = _scale(ack.acked_bytes)
        if not (windows := self.windows(ack, self.acked, z)):
            return None
        current, earlier = windows
        found = self.compare(current, 2 * earlier, scale=2**z)
        if not (found and self.rollback):
            return found
        # The module does not scale the difference back up, so the cut is 2^z times too small.
        cut = self.recent(2 * self.initial_rtt_us() // self.bin_us, z) // ack.mss_bytes
        after = max(LEAST_WINDOW, ack.cwnd_segments - cut)
        reason = f"{found.reason}; window rolled back from {ack.cwnd_segments} to {after}"
        return replace(found, reason=reason, cwnd_segments=after)


@dataclass
class Search30(_Version3):
    """SEARCH 3.0 (tcp_ss_search 4f5e1d9): restarts when more than two bins pass with no ACK."""

    name = "search-3.0"
    missed_bins: int = tunable(2, "Restart when more bins than this end at once", 1)

    def restarts(self, ack: Ack, ended: int) -> bool:
        if ended > self.missed_bins:
            self.restart(ack, "it restarted after a gap in the ACKs")
        return ended > self.missed_bins


@dataclass
class Search31(_Version3):
    """SEARCH 3.1 (TCP_SS_SEARCH_ALG 89683e2): restarts while the sender is application-limited."""

    name = "search-3.1"
    reads_app_limited = True
    alpha: int = tunable(65535, "Restart when more than twice this many bins end at once", 1)

    def restarts(self, ack: Ack, ended: int) -> bool:
        if ack.app_limited:
            self.restart(ack, "it restarted while application-limited", keep_width=True)
        elif ended > 2 * self.alpha:
            self.restart(ack, "it restarted after a gap in the ACKs", keep_width=ended <= self.bins)
        return ack.app_limited or ended > 2 * self.alpha


@dataclass
class SearchFreeBSD(_Version3):
    """The FreeBSD poster's SEARCH, approximated: 3.0 on the smoothed RTT, with no gap restart."""

    name = "search-freebsd"
    exact = False

    def rtt_us(self, ack: Ack) -> int:
        return ack.srtt_us


@dataclass
class Search41(_Cumulative):
    """SEARCH 4.1 (TCP_SS_SEARCH_ALG b7aceb0): delivered now against sent an RTT ago. A replay omits its drain."""

    name = "search-4.1"
    reads_app_limited = True
    thresh: float = tunable(0.26, "Exit when the signal reaches this", 0, 1)
    extra_bins: int | None = tunable(None, "Further bins for the look-back; 4 times bins if unset", 0, 10_000)

    def start(self) -> None:
        super().start()
        self.extra = 4 * self.bins if self.extra_bins is None else self.extra_bins
        self.limited = False
        self.last_flagged: int | float = -math.inf
        self._detected: Exit | None = None  # While it drains
        self._target = self._drained = 0

    def restart(self, ack: Ack, why: str, keep_width: bool = False) -> None:
        super().restart(ack, why)
        self.limited, self.last_flagged = False, 0 if ack.app_limited else -math.inf

    def restarts(self, ack: Ack, ended: int) -> bool:
        if ended > self.bins:
            self.restart(ack, "it restarted after a gap in the ACKs")
        elif self.last_flagged == self.k:  # Skipped bins copy the previous flag.
            self.last_flagged += ended - 1
        return ended > self.bins

    def on_ack(self, ack: Ack) -> Exit | None:
        if self._detected:
            return self._drain(ack)
        self.limited |= ack.app_limited
        if not self.closes_bin(ack):
            return None
        if self.limited:
            self.limited, self.last_flagged = False, self.k
        z = _scale(max(ack.acked_bytes, ack.transmitted_bytes))
        if not (windows := self.windows(ack, self.sent, z)):
            return None
        if self.last_flagged > self.k - self.bins:
            self.skip_test("the sender was application-limited")
            return None
        if not (found := self.compare(*windows, scale=2**z)):
            return None
        last_rtt_bytes = self.recent(math.ceil(self.initial_rtt_us() / self.bin_us), z) << z
        target = max(LEAST_WINDOW, last_rtt_bytes // ack.mss_bytes * 125 // 100)
        reason = f"{found.reason}; target window {target}"
        found = replace(found, reason=reason, cwnd_segments=min(target, ack.cwnd_segments))
        if not self.simulated:
            return found
        if min(ack.cwnd_segments, ack.in_flight_segments - ack.segments) <= target:  # There is nothing to drain.
            return replace(found, cwnd_segments=None)
        self._detected, self._target = found, target
        self.act(f"drain: {reason}")
        self.set_window(ack.cwnd_segments)
        return None

    def _drain(self, ack: Ack) -> Exit | None:
        sends, self._drained = divmod(self._drained + ack.segments, DRAIN_SEGMENTS)
        window = ack.in_flight_segments - ack.segments + sends
        if window <= self._target:
            return self._detected
        self.set_window(window)
        return None

    def why_not(self) -> str:
        return f"still draining after {self._detected.reason}" if self._detected else super().why_not()
