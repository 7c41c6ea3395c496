"""SEARCH 2.0, which keeps a ring of per-bin byte counts: as the paper prints it, and as its module runs.

Where the paper is silent: divisions round down, the interpolation is exact, a test with an empty earlier window is
skipped, and nothing resets the bins. In a simulation, a rollback that wraps the module's window is an error.
"""

from dataclasses import dataclass, replace

from searchtrace.model.ack import Ack
from searchtrace.rules.base import Exit, tunable
from searchtrace.rules.search_bins import BinnedRule


@dataclass
class _Ring(BinnedRule):
    def start(self) -> None:
        super().start()
        self.ring = [0] * (self.bins + self.extra)
        self.binned_bytes = 0

    def closes_bin(self, ack: Ack) -> bool:
        """The ACK that crosses E closes a bin, and its own bytes count in that bin."""
        closes = self.bin_us > 0 and ack.time_us > self.bin_end_us
        if closes:
            ended = self.bins_ended(ack.time_us)
            self.advance(ended)
            for passed in range(1, min(ended, len(self.ring))):
                self.ring[(self.k - passed) % len(self.ring)] = 0
            self.ring[self.k % len(self.ring)] = ack.acked_bytes - self.binned_bytes
            self.binned_bytes = ack.acked_bytes
        elif self.bin_us == 0:
            self.start_clock(ack.time_us, ack.rtt_us)
        self.skip_until(self.bin_end_us + 1)
        return closes

    def total(self, first: int, last: int) -> int:
        """Add up b[first] + ... + b[last], with every index taken around the ring."""
        ring, size = self.ring, len(self.ring)
        return sum([ring[i % size] for i in range(first, last + 1)])


@dataclass
class Search(_Ring):
    """SEARCH as printed: Algorithm 1 of the Linux paper (version 2.0)."""

    name = "search"

    def on_ack(self, ack: Ack) -> Exit | None:
        if not self.closes_bin(ack):
            return None
        h, rest_us = divmod(ack.rtt_us, self.bin_us)
        if not self.can_look_back(h, least_j=self.bins, most_h=self.extra):
            return None
        k, j, w, d = self.k, self.k - h, self.bins, self.bin_us
        # Both are multiplied by D, so that the fraction f = rest / D stays exact.
        current = d * self.total(k - w + 1, k)
        earlier = rest_us * self.total(j - w, j - 1) + (d - rest_us) * self.total(j - w + 1, j)
        return self.compare(current, 2 * earlier, scale=1 / d)


@dataclass
class Search2Module(_Ring):
    """SEARCH 2.0 as the Linux module runs it (tcp_ss_search f9bfaff), with its rollback."""

    name = "search-2.0-module"
    armed_by = ("timeout",)
    interpolate: bool = tunable(True, "Choose the nearer of two earlier windows")
    rollback: bool = tunable(True, "Take the last two RTTs of growth back at the exit")

    def on_ack(self, ack: Ack) -> Exit | None:
        if ack.after_timeout:  # The module's only reset
            self.start()
            self.skip_test("it restarted after a timeout")
        end_us = self.bin_end_us
        if not self.closes_bin(ack):
            return None
        h, rest_us = divmod(ack.rtt_us, self.bin_us)
        # A look-back longer than the ring gets through the module's check, by unsigned wrap-around.
        if not self.can_look_back(h, least_j=self.bins - 1, most_h=h if h > len(self.ring) else self.extra):
            return None
        j = self.k - h
        earlier = self.window(j)
        if self.interpolate:  # The weight is an integer there, so it is 0 or 1.
            if earlier == self.window(j - 1):
                self.skip_test("two earlier windows were equal")
                return None
            if (ack.time_us - end_us) % self.bin_us < rest_us:
                earlier = self.window(j - 1)
        found = self.compare(self.window(self.k), 2 * earlier)
        return self.roll_back(found, ack) if found and self.rollback else found

    def window(self, last: int) -> int:
        return self.total(last - self.bins + 1, last) if last >= self.bins - 1 else 0

    def roll_back(self, found: Exit, ack: Ack) -> Exit:
        q = 2 * self.initial_rtt_us() // self.bin_us
        # The module sets no lower bound, so its unsigned window can wrap.
        after = (ack.cwnd_segments - self.total(self.k - q + 1, self.k) // ack.mss_bytes) % 2**32
        how = "rolled back" if after <= ack.cwnd_segments else "wrapped around"
        reason = f"{found.reason}; window {how} from {ack.cwnd_segments} to {after}"
        return replace(found, reason=reason, cwnd_segments=after)
