"""What a path adds to its mean RTT from moment to moment. That also bunches ACKs, and decides when HyStart fires."""

import math
from typing import NamedTuple

import numpy as np

from searchtrace.model.arrays import Array, previous
from searchtrace.path.model import DelayNoise, PathFacts
from searchtrace.path.queue import QueueModel
from searchtrace.path.unloaded import Unloaded

STRETCH_RTTS = 14  # Four of the usual waves
MOST_POINTS = 4000
LEAST_SPREAD_US = 50  # Less is the capture's own.
OUTLIER_SPREADS = 4
LEAST_WAKE_RTTS = 0.25  # The first few flights can be this much slower than the mean by chance.

SLOTS = 2000  # About so many pass before the noise repeats.


def delay_noise(
    points: QueueModel, model: PathFacts, rtt: Unloaded, best_mbps: float, wave_us: float
) -> DelayNoise | None:
    """From a stretch in which a queue stood, if there is one, because packets then leave no gaps."""
    stretch = _busiest(points, model, rtt)
    link_mbps = model.policer.link_mbps if model.policer else model.mbps
    if stretch.stop - stretch.start < 3:
        return None
    if model.kind == "varying":
        left_us, extra_us = _against_smooth_service(points[stretch], rtt, wave_us)
    else:
        wait_us = points.wait_us(link_mbps or best_mbps)[stretch]
        left_us, extra_us = points.sent_us[stretch] + wait_us, points.rtt_us[stretch] - wait_us
    # Under a long queue, any error in the rate is a trend.
    extra_us = extra_us - _moving_mean(left_us, extra_us, STRETCH_RTTS * rtt.mean_us / 2)
    spread_us = min(float(extra_us.std()), rtt.mean_us / OUTLIER_SPREADS)
    left_us = np.rint(left_us - left_us[0])
    keep = np.flatnonzero(left_us > previous(np.maximum.accumulate(left_us), -1))
    keep = keep[:: len(keep) // MOST_POINTS + 1]
    if spread_us < LEAST_SPREAD_US or len(keep) < 2:
        return None
    extra_us = np.clip(
        extra_us[keep] - extra_us.mean(), -(OUTLIER_SPREADS - 1) * spread_us, OUTLIER_SPREADS * spread_us
    )
    # It repeats, so it closes on its first value, gently enough to bunch nothing.
    closes_us = left_us[keep[-1]] + 1 + 4 * abs(extra_us[-1] - extra_us[0])
    time_us, delay_us = np.append(left_us[keep], closes_us), np.append(extra_us, extra_us[0])
    # At any other rate than the link's, the first flights' own queue would pass for a delay.
    wake_us = _wake_us(points, link_mbps, rtt) if link_mbps and model.kind == "steady" else 0
    return DelayNoise(time_us.astype(int), delay_us.astype(int), wake_us)


def _wake_us(points: QueueModel, link_mbps: float, rtt: Unloaded) -> int:
    """An idle cellular uplink must ask for a grant first, so flights with silence between them take longer."""
    flights = points[: max(1, int(points.bits.searchsorted(link_mbps * rtt.mean_us)))]
    excess_us = float(np.median(flights.rtt_us - flights.wait_us(link_mbps))) - rtt.mean_us
    return round(excess_us) if excess_us > LEAST_WAKE_RTTS * rtt.mean_us else 0


def _busiest(points: QueueModel, model: PathFacts, rtt: Unloaded) -> slice:
    from_us, until_us = -np.inf, np.inf
    if (rates := model.rates) and rates.seen.any() and not model.policer:
        edges_us = np.append(rates.time_us, rates.end_us)[np.diff(rates.seen, prepend=False, append=False)]
        first = 2 * int(np.diff(edges_us)[::2].argmax())
        from_us, until_us = edges_us[first : first + 2]
    passed_us = np.maximum.accumulate(points.time_us) - rtt.mean_us
    from_us = max(from_us, passed_us[0])
    if until_us - from_us < STRETCH_RTTS * rtt.mean_us / 2 and model.kind != "varying":  # Too short to hold a wave
        from_us = max(passed_us[0], until_us - STRETCH_RTTS * rtt.mean_us / 2)
    first, stop = passed_us.searchsorted([from_us, min(until_us, from_us + STRETCH_RTTS * rtt.mean_us)])
    return slice(int(first), int(stop))


def _against_smooth_service(points: QueueModel, rtt: Unloaded, wave_us: float) -> tuple[Array, Array]:
    """Where the rate moves, a slow wave of delay cannot be told from one of rate. Its size is the first flights'."""
    time_us = np.maximum.accumulate(points.time_us)

    def smoothed_us(width_us: float) -> Array:
        mean_bits, mean_us = (_moving_mean(time_us, values, width_us) for values in (points.bits, time_us))
        return np.asarray(np.interp(points.bits, mean_bits, mean_us))

    left_us = smoothed_us(rtt.mean_us / 2)
    quick_us, slow_us = time_us - left_us, left_us - smoothed_us(wave_us)
    inner = (time_us > time_us[0] + rtt.mean_us / 4) & (time_us < time_us[-1] - rtt.mean_us / 4)
    wanted_us = np.sqrt(max(0.0, rtt.spread_us**2 - (quick_us * inner).var()))
    return left_us, quick_us * inner + slow_us * min(1.0, wanted_us / max(float(slow_us.std()), 1))


def _moving_mean(time_us: Array, values: Array, width_us: float) -> Array:
    time_us, sums = np.maximum.accumulate(time_us), np.append(0, values.cumsum())
    low, high = time_us.searchsorted(time_us - width_us / 2), time_us.searchsorted(time_us + width_us / 2, "right")
    means: Array = (sums[high] - sums[low]) / (high - low)
    return means


class Wander(NamedTuple):
    """The noise of a typed path is a slow wave, and radio slots that hold packets and release them together.

    The values are for a link of `rtt_ms`. On another, the wave lasts as many RTTs, and all else goes with the spread.
    """

    rtt_ms: float
    wave_ms: float  # From trough to crest
    wave_hz: float
    slots_ms: tuple[tuple[float, float], ...]  # For each hop: a slot's length, and how late it may be released
    wake_ms: float = 0.0  # An idle uplink must ask for a grant first.

    @property
    def spread_ms(self) -> float:
        """Return the standard deviation of a sine and of uniform waits."""
        return math.sqrt(self.wave_ms**2 / 8 + sum(slot**2 + late**2 for slot, late in self.slots_ms) / 12)

    def noise(self, rtt_ms: float, spread_ms: float) -> tuple[Array, Array, int]:
        """Return the fields of a DelayNoise. Each run enters it at another place."""
        scale_us, period_us = 1e3 * spread_ms / self.spread_ms, 1e6 / self.wave_hz * rtt_ms / self.rtt_ms
        step_us = max(scale_us * self.slots_ms[0][0], period_us / SLOTS)
        lap_us = period_us * math.ceil(SLOTS * step_us / period_us)
        edges_us = np.linspace(0, lap_us, round(lap_us / step_us) + 1)
        generator, left_us = np.random.default_rng(0), edges_us[1:]
        for hop, (slot_ms, late_ms) in enumerate(self.slots_ms):
            slot_us = scale_us * slot_ms
            slots, which = np.unique(np.ceil(left_us / slot_us) * slot_us if hop else left_us, return_inverse=True)
            left_us = (slots + generator.uniform(0, scale_us * late_ms, len(slots)))[which]
            if not hop:
                left_us += scale_us * self.wave_ms / 2 * np.sin(2 * np.pi * edges_us[1:] / period_us)
            left_us = np.maximum.accumulate(left_us)
        # All that enters during a slot leaves at once, so the delay falls through the slot and then jumps.
        time_us = np.column_stack([edges_us[:-1], edges_us[1:] - step_us / 1000]).ravel()
        extra_us = left_us.repeat(2) - time_us
        extra_us -= extra_us.mean()
        return np.append(time_us, lap_us), np.append(extra_us, extra_us[0]), round(scale_us * self.wake_ms)


# The waves' frequencies are the SEARCH paper's. The rest is that of the emulated links that stand for them.
WANDERS = {
    "geo": Wander(600, 50, 0.5, ((20, 20),)),
    "viasat": Wander(620, 0, 0.5, ((40, 0),)),  # Its ACKs come in frames of 40 ms, and its waves are its scheduler's.
    "leo": Wander(37, 12, 10, ((1.33, 0), (4, 0))),
    # Bruhn et al. measured 28 ms from idle. The uplink's cycle is LTE's 8 ms.
    "lte": Wander(19, 0, 6, ((1, 0), (8, 0)), wake_ms=28 - 19),
    "wifi": Wander(5, 0, 67, ((0.5, 2.5), (0.5, 2.5))),
}
