"""The spectrum of the RTT once the flow's own queue is taken out, as the Linux paper uses it.

Where the path's rate varies, that variation stays in the samples and can hide a wave.
"""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from searchtrace.model.arrays import Array
from searchtrace.model.trace import Trace
from searchtrace.path.queue import LEAST_POINTS, before_loss

SLOTS_PER_RTT = 16
MOST_SLOTS = 1 << 15
LEAST_RTTS = 8  # Two periods of the oscillations that the paper found
LEAST_PERIODS = 2
LEAST_SHARE = 0.4  # Of the variance
LEAST_AMPLITUDE = 0.005  # Of the minimum RTT


def _nothing() -> Array:
    return np.zeros(0)


@dataclass(frozen=True)
class Spectrum:
    """The main oscillation of the RTT, if there is one, and the amplitude at each frequency."""

    status: Literal["oscillation", "none", "too-short"]
    reason: str
    frequency_hz: float | None = None
    period_rtts: float | None = None  # In minimum RTTs: the paper's choice of window_factor
    amplitude_ms: float | None = None
    frequencies_hz: Array = field(default_factory=_nothing, repr=False, compare=False)
    amplitudes_ms: Array = field(default_factory=_nothing, repr=False, compare=False)


def rtt_spectrum(trace: Trace, capacity_mbps: float | None = None) -> Spectrum:
    queue = before_loss(trace)
    if len(queue) < LEAST_POINTS:
        return Spectrum("too-short", f"only {len(queue)} RTT samples come before the first loss or the end")
    min_rtt_us, rate_mbps = float(queue.rtt_us.min()), capacity_mbps or queue.best_rate_mbps()
    # The path delays a segment after the queue does, so a sample belongs to when it left the queue.
    slot_us, slots, rtt_us = _resample(
        queue.sent_us + queue.wait_us(rate_mbps), queue.rtt_us - queue.wait_us(rate_mbps), min_rtt_us
    )
    span_us = slot_us * (slots[-1] + 1)
    if span_us < LEAST_RTTS * min_rtt_us or len(slots) < LEAST_POINTS:
        return Spectrum("too-short", f"the samples cover {span_us / min_rtt_us:.1f} RTTs, in {len(slots)} time slots")

    rtt_us = rtt_us - np.polyval(np.polyfit(slots, rtt_us, 1), slots)  # What a small error in the rate leaves
    cycles_per_slot, explained = _periodogram(slots, rtt_us)
    frequencies_hz, amplitudes_ms = cycles_per_slot / slot_us * 1e6, np.sqrt(2 * explained / len(slots)) / 1e3
    peak = int(explained.argmax())
    hz, share = float(frequencies_hz[peak]), explained[peak] / max(float(rtt_us @ rtt_us), 1e-9)
    curve = (frequencies_hz, amplitudes_ms)
    if amplitudes_ms[peak] * 1e3 < max(LEAST_AMPLITUDE * min_rtt_us, 50):
        return Spectrum("none", f"no wave is above {amplitudes_ms[peak]:.2g} ms", None, None, None, *curve)
    if share < LEAST_SHARE:
        reason = f"the strongest wave ({hz:.3g} Hz) explains only {share:.0%} of the variance"
        return Spectrum("none", reason, None, None, None, *curve)
    if hz * span_us / 1e6 < LEAST_PERIODS:
        reason = f"the largest change does not repeat within the {span_us / 1e6:.3g} s that can be used"
        return Spectrum("too-short", reason, None, None, None, *curve)
    reason = f"it explains {share:.0%} of the variance, over {hz * span_us / 1e6:.1f} periods"
    return Spectrum("oscillation", reason, hz, 1e6 / hz / min_rtt_us, float(amplitudes_ms[peak]), *curve)


def _resample(time_us: Array, rtt_us: Array, min_rtt_us: float) -> tuple[float, Array, Array]:
    """The mean in each time slot that has samples. Empty slots stay empty: filling them makes false waves."""
    time_us = time_us - time_us.min()
    slot_us = max(min_rtt_us / SLOTS_PER_RTT, float(time_us.max()) / MOST_SLOTS)
    slot = (time_us / slot_us).astype(int)
    counts = np.bincount(slot)
    slots = np.flatnonzero(counts)
    return slot_us, slots, np.bincount(slot, rtt_us)[slots] / counts[slots]


def _periodogram(slots: Array, values: Array) -> tuple[Array, Array]:
    """For each frequency, the sum of squares that a fitted sine explains (Lomb-Scargle, by FFT)."""
    size = 16 * (int(slots[-1]) + 1)
    series, mask = np.zeros((2, size))
    series[slots], mask[slots] = values, 1
    k = np.arange(16, size // 4)  # From one period in the trace to four slots a period
    signal, doubled = np.fft.rfft(series)[k], np.fft.rfft(mask)[2 * k]
    signal = signal * np.exp(-0.5j * np.angle(doubled))
    cosines, sines = (len(slots) + np.abs(doubled)) / 2, (len(slots) - np.abs(doubled)) / 2
    return k / size, signal.real**2 / cosines + signal.imag**2 / np.maximum(sines, 1e-9)
