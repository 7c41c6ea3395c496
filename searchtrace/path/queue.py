"""The flow's own queue at a FIFO bottleneck of one rate, recomputed from a Trace's ACKs and their send times."""

from math import inf, log, sqrt
from typing import Final, NamedTuple

import numpy as np
from librt.vecs import append, vec
from mypy_extensions import i64

from searchtrace.model.arrays import Array
from searchtrace.model.deliveries import one_in
from searchtrace.model.trace import Trace
from searchtrace.model.vectors import Floats, Ints, float_array, floats, ints, room

COARSE_POINTS: Final = 2000  # Enough to find the rate to within a few percent
PROBE: Final = 1.2  # A rate this much higher or lower must widen the spread by as much.
# The first rates tried are the flow's mean rate times these powers of PROBE: from 0.6 to 600 times as much.
LEAST_POWER: Final = -3
MOST_POWER: Final = 35
# Each of these is times the best rate so far.
COARSE_GRIDS: Final[list[list[float]]] = [(step ** np.linspace(-1, 1, 9)).tolist() for step in (PROBE, 1.05, 1.012)]
FINE_GRIDS: Final[list[list[float]]] = [(step ** np.linspace(-1, 1, 9)).tolist() for step in (1.003, 1.0008)]

LEAST_POINTS: Final = 30
MOST_POINTS: Final = 30_000
DEEPEST_RTTS: Final = 8
SURE_POINTS: Final = 300  # Kept however deep the queue, because the fit needs some
DELAYED_ACK_US: Final = 40_000


class Rest(NamedTuple):
    """What is left of the RTT samples without the queue of some rate."""

    mean_us: float
    spread_us: float  # Standard deviation
    least_us: float


class QueueModel:
    """One point for each ACK that timed a segment, in the order in which they passed the bottleneck.

    `bits` is what was delivered up to and with that segment, and `time_us` is when its ACK came.
    """

    def __init__(self, sent_us: Floats, rtt_us: Floats, bits: Floats) -> None:
        self.sent, self.rtt, self.delivered = sent_us, rtt_us, bits  # The same, for loops
        self.sent_us, self.rtt_us, self.bits = float_array(sent_us), float_array(rtt_us), float_array(bits)
        self.time_us = self.sent_us + self.rtt_us
        self.least_rtt_us = self.first_sent_us = self.first_us = inf
        self.last_us = -inf
        self.paused_us = 0.0  # With nothing in flight
        for i in range(len(rtt_us)):
            if i and sent_us[i] > self.last_us:
                self.paused_us += sent_us[i] - self.last_us
            self.least_rtt_us, self.first_sent_us = (
                min(self.least_rtt_us, rtt_us[i]),
                min(self.first_sent_us, sent_us[i]),
            )
            self.first_us = min(self.first_us, sent_us[i] + rtt_us[i])
            self.last_us = max(self.last_us, sent_us[i] + rtt_us[i])

    def __len__(self) -> int:
        return len(self.rtt)

    def __getitem__(self, which: slice) -> "QueueModel":
        if which.indices(len(self)) == (0, len(self), 1):
            return self
        return QueueModel(floats(self.sent_us[which]), floats(self.rtt_us[which]), floats(self.bits[which]))

    def at_most(self, count: int) -> "QueueModel":
        """About so many of the points, from all over the transfer."""
        if len(self) < count:
            return self
        kept = one_in(len(self) // count + 1, self.time_us, self.rtt_us)
        return QueueModel(floats(self.sent_us[kept]), floats(self.rtt_us[kept]), floats(self.bits[kept]))

    def wait_us(self, rate_mbps: float) -> Array:
        """Lindley's recursion in closed form: a segment waits for all that was sent since the link was idle."""
        lead_us = self.sent_us - 1 / rate_mbps * self.bits
        waits: Array = np.maximum.accumulate(lead_us) - lead_us
        return waits

    def rest(self, rate_mbps: float) -> Rest:
        mean_us, spread_us, least_us = self._rest(rate_mbps)
        return Rest(mean_us, spread_us, least_us)

    def _rest(self, rate_mbps: float) -> tuple[float, float, float]:
        """Of each RTT sample less its `wait_us`. The sums run from the first sample, so that no digits cancel."""
        rtt, us_per_bit = self.rtt, 1 / rate_mbps
        first_us, front_us, least_us, total, squares = rtt[0], -inf, inf, 0.0, 0.0
        for sent_us, rtt_us, bits in zip(self.sent, rtt, self.delivered):  # noqa: B905 - mypyc compiles only this form.
            lead_us = sent_us - us_per_bit * bits
            if lead_us > front_us:
                front_us = lead_us
            rest_us = rtt_us - (front_us - lead_us)
            if rest_us < least_us:
                least_us = rest_us
            total += rest_us - first_us
            squares += (rest_us - first_us) * (rest_us - first_us)
        above_us = total / float(len(rtt))
        return first_us + above_us, sqrt(max(0.0, squares / float(len(rtt)) - above_us * above_us)), least_us

    def best_rate_mbps(self) -> float:
        """The rate that leaves the least spread."""
        span_us = self.last_us - self.first_us + self.rtt[0]
        mean_mbps = max(self.delivered[-1] - self.delivered[0], 1.0) / max(span_us, 1.0)
        # Pauses lower the mean rate and say nothing of the link, so the grid reaches higher by as much.
        diluted = max(span_us, 1.0) / max(span_us - self.paused_us, 1.0)
        most_power = MOST_POWER + int(log(diluted) / log(PROBE))
        grid_mbps = [mean_mbps * PROBE ** float(power) for power in range(LEAST_POWER, most_power + 1)]
        coarse = self.at_most(COARSE_POINTS)
        rests = [coarse._rest(mbps) for mbps in grid_mbps]
        spreads_us = [rest[1] for rest in rests]
        # Under a long queue the valley is narrower than this grid. It lies where the queue stops outgrowing the RTTs.
        possible = next((at for at in range(len(rests)) if rests[at][2] > 0), 0)
        best_mbps, least_us = 0.0, inf
        for at in {spreads_us.index(min(spreads_us)), possible}:
            # Each guess moves to the best rate within a fifth of it, to a few hundredths of a percent.
            rate_mbps, spread_us = self._refine(coarse._refine(grid_mbps[at], COARSE_GRIDS)[0], FINE_GRIDS)
            if spread_us < least_us:
                best_mbps, least_us = rate_mbps, spread_us
        return best_mbps

    def _refine(self, rate_mbps: float, grids: list[list[float]]) -> tuple[float, float]:
        """The best rate near this one, and the spread that it leaves."""
        least_us = inf
        for grid in grids:
            middle_mbps, least_us = rate_mbps, inf
            for factor in grid:
                if (spread_us := self._rest(middle_mbps * factor)[1]) < least_us:
                    rate_mbps, least_us = middle_mbps * factor, spread_us
        return rate_mbps, least_us

    def is_sharp(self, rate_mbps: float) -> bool:
        """Whether the RTTs tell this rate from others."""
        lower, here, higher = [self._rest(rate_mbps * factor)[1] for factor in (1 / PROBE, 1.0, PROBE)]
        return min(lower, higher) >= PROBE * max(here, 1.0)


def of_transfer(trace: Trace) -> QueueModel:
    """Return the ACKs of the whole transfer from which its path can be fitted."""
    rows, bulk_start_us = trace.transfer.deliveries, i64(trace.bulk_start_us)
    time_us, rtt_us = ints(rows["time_us"]), ints(rows["rtt_us"])
    bulk = vec[i64]([i for i in range(len(time_us)) if time_us[i] - rtt_us[i] >= bulk_start_us])
    kept = room(len(bulk))
    for i in range(len(bulk)):
        # One sample far above both of its neighbours waited for the receiver's delayed-ACK timer, not for the link.
        around_us = max(rtt_us[bulk[i - 1]] if i else 0, rtt_us[bulk[i + 1]] if i + 1 < len(bulk) else 0)
        if rtt_us[bulk[i]] - around_us < DELAYED_ACK_US // 2:
            kept = append(kept, bulk[i])
    return _points(time_us, rtt_us, ints(rows["delivered_bytes"]), kept)


def before_loss(trace: Trace) -> QueueModel:
    """Return the ACKs of new data that was sent before the first lost segment."""
    time_us, rtt_us = ints(trace.acks["time_us"]), ints(trace.acks["rtt_us"])
    end_bytes, loss, bulk_start_us = ints(trace.acks["timed_bytes"]), trace.loss, i64(trace.bulk_start_us)
    usable = room(min(len(time_us), 4 * MOST_POINTS))
    highest: i64 = 0
    for i in range(len(time_us)):
        if end_bytes[i] <= highest or len(usable) == 4 * MOST_POINTS:
            continue
        highest = end_bytes[i]
        if loss is not None and (
            time_us[i] > loss.time_us or (loss.start_bytes is not None and highest > loss.start_bytes)
        ):
            continue
        if time_us[i] - rtt_us[i] >= bulk_start_us:
            usable = append(usable, i)
    count = len(usable)
    if count > SURE_POINTS:
        # In a very long queue, a small drift of the rate outweighs everything near the chokepoint.
        deepest_us = DEEPEST_RTTS * (sum([int(rtt_us[i]) for i in usable[:LEAST_POINTS]]) / LEAST_POINTS)
        count = next((i for i in range(SURE_POINTS + 1, count) if float(rtt_us[usable[i]]) > deepest_us), count)
    return _points(time_us, rtt_us, end_bytes, usable[:count]).at_most(MOST_POINTS)


def _points(time_us: Ints, rtt_us: Ints, delivered_bytes: Ints, places: Ints) -> QueueModel:
    return QueueModel(
        vec[float]([float(time_us[i] - rtt_us[i]) for i in places]),
        vec[float]([float(rtt_us[i]) for i in places]),
        vec[float]([8.0 * float(delivered_bytes[i]) for i in places]),
    )
