"""The rates of a link that grants more as it is pushed: a first rate, a ceiling, and a limit on how fast it climbs."""

import math
from itertools import groupby
from typing import NamedTuple

import numpy as np

from searchtrace.model.arrays import Array
from searchtrace.path.model import SimulatedPath

STEPS_A_DOUBLING = 8  # Each raises the rate by 9%.


class Rates(NamedTuple):
    """As in a Bottleneck, but on the path's clock."""

    times_us: Array
    mbps: Array
    lap_rows: int = 0
    lap_us: float = 0.0
    climb_rows: int = 0


def with_climb(rates: Rates, path: SimulatedPath, quantile: float) -> Rates:
    """The same rates, reached by a climb whose clock runs only while a sender pushes the link.

    Where the recorded sender outran the link, the climb is as recorded. Elsewhere the record shows only the sender's
    growth, so the link climbs at its limit instead. That is drawn between the fastest doubling that the flow showed and
    one RTT, since no slow start could outrun a link that is faster still.
    """
    level_mbps, outran = path.start_mbps or path.climbed_from_mbps, np.zeros(0, bool)
    if path.climb and path.climbed_from_mbps and path.rates:
        outran, least_s = path.climb.outran, (path.rtt_ms or 0) / 1e3
        doubling_s = path.doubling_s or least_s * (path.climb.most_doubling_s / least_s) ** quantile
    elif path.start_mbps and path.doubling_s:
        doubling_s = path.doubling_s
    else:
        return rates
    top, step_us = len(outran), 1e6 * doubling_s / STEPS_A_DOUBLING
    steps: list[tuple[float, float]] = []  # Each one's length and rate
    for is_as_recorded, group in groupby(range(top), outran.__getitem__) if top else [(False, [-1])]:
        rows = list(group)
        if is_as_recorded and not path.doubling_s:
            steps += [(rates.times_us[row + 1] - rates.times_us[row], rates.mbps[row]) for row in rows]
            level_mbps = steps[-1][1]
            continue
        next_mbps = rates.mbps[rows[-1] + 1] if path.climb else path.mbps or 0.0
        count = max(0, math.ceil(STEPS_A_DOUBLING * math.log2(next_mbps / level_mbps)))
        steps += [(step_us, level_mbps * 2 ** (step / STEPS_A_DOUBLING)) for step in range(count)]
        level_mbps = max(level_mbps, next_mbps)
    lengths_us, mbps = np.array(steps, float).reshape(-1, 2).T
    edges_us = np.append(0, lengths_us.cumsum())
    times_us = np.append(edges_us[:-1], rates.times_us[top:] - rates.times_us[top] + edges_us[-1])
    return Rates(times_us, np.append(mbps, rates.mbps[top:]), rates.lap_rows, rates.lap_us, len(steps))
