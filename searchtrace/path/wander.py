"""Delay noise for a path made by hand: a slow wave, and radio slots that hold packets and release them together."""

import math
from typing import NamedTuple

import numpy as np

from searchtrace.model.arrays import Array

SLOTS = 2000  # About so many pass before the noise repeats.


class Wander(NamedTuple):
    """As on a link of `rtt_ms`. On another, the wave lasts as many RTTs, and all else goes with the spread."""

    rtt_ms: float
    wave_ms: float  # From trough to crest
    wave_hz: float
    slots_ms: tuple[tuple[float, float], ...]  # For each hop: a slot's length, and how late it may be released
    wake_ms: float = 0.0  # An idle uplink must ask for a grant first.

    @property
    def spread_ms(self) -> float:
        """The standard deviation of a sine and of uniform waits."""
        return math.sqrt(self.wave_ms**2 / 8 + sum(slot**2 + late**2 for slot, late in self.slots_ms) / 12)

    def noise(self, rtt_ms: float, spread_ms: float) -> tuple[Array, Array, int]:
        """The fields of a DelayNoise. Each run enters it at another place."""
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
