"""For each run, one value of everything that the capture left open, and a fresh stretch of the path's noise."""

import math
from itertools import groupby
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from searchtrace.model.arrays import Array
from searchtrace.model.changed import changed
from searchtrace.network.interface import NEVER, UNLIMITED, Bottleneck
from searchtrace.path.model import PathFacts, SimulatedPath
from searchtrace.path.series import BLOCK_ROWS, DRIFT
from searchtrace.predict.scenario import Scenario

STEPS_A_DOUBLING = 8  # Each raises the rate by 9%.

BURST_FIT_ERROR = 0.04  # As a logarithm: of a steady rate that only bursts showed
ROUGH_FIT_ERROR = 0.2  # Of one that they only hinted at
MOST_DRIFT = 0.4  # Of a varying rate, however far from where it was seen
LATER_DRIFT = 0.15  # Of its mean, past the capture's end
LEAST_FITTED_MBPS = 1e-6  # A fit may have seen nothing delivered, and a lap must deliver something.
UNFILLED_UP_TO = 10  # Times what the flow proved, for a rate that nothing showed
SHARED_UP_TO = 1.5  # The same, where losses at a high load show that the flow was near its share
# A queue that never overflowed is drawn between these many pipes: from a switch's to a cellular network's.
LEAST_QUEUE_PIPES, MOST_QUEUE_PIPES = 0.5, 16
SHORT_QUEUE_PIPES = (0.1, 0.5)  # One that overflowed without showing in the RTTs
QUEUE_ERROR = 0.05
# A path made by hand may sit on a cliff, where a few per cent of rate or queue decide a round of losses.
TYPED_RATE_ERROR = 0.03
WANDER_RTTS, WANDER_STEPS = 5, 200  # With `rate_spread`, a rate holds for 200 ms at an RTT of 40; so many then repeat.


class Rates(NamedTuple):
    """These are the rates of a Bottleneck, but on the path's clock."""

    times_us: Array
    mbps: Array
    lap_rows: int = 0
    lap_us: float = 0.0
    climb_rows: int = 0


def with_climb(rates: Rates, path: SimulatedPath, quantile: float) -> Rates:
    """Return the same rates, reached by a climb whose clock runs only while a sender pushes the link.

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


class Draw(NamedTuple):
    """Each is a quantile, between 0 and 1."""

    seed: int
    phase: float  # Of whatever repeats, and of the first random loss
    rate: float
    later_rate: float
    queue: float
    loss: float
    tie: float  # Which of the paths that explain the losses equally well
    lead: float  # Of the rivals
    opening: float  # How much of the first flight is short segments
    climb: float  # How fast a link's grant can grow


def make_draws(runs: int, seed: int) -> list[Draw]:
    """A Latin hypercube: even a few runs then reach both ends of everything. Each rule gets the same draws."""
    generator = np.random.default_rng(seed)
    columns = {name: (generator.permutation(runs) + 0.5) / runs for name in Draw._fields if name != "seed"}
    columns["phase"] = (columns["phase"] + generator.random()) % 1
    columns["seed"] = generator.integers(1, 2**31 - 2, runs)
    return [Draw(**{name: column[run].item() for name, column in columns.items()}) for run in range(runs)]


def bottleneck_of(scenario: Scenario, draw: Draw) -> Bottleneck:
    path, mss_bytes = path_of(scenario, draw), scenario.mss_bytes
    rates = _wandering(_rates(path, draw, has_pauses=len(scenario.writes) > 1), path, draw)
    times_us, mbps, lap_rows, lap_us, climb_rows = with_climb(rates, path, draw.climb)
    link = Bottleneck(1e3 * float(path.rtt_ms or 0), mbps.tolist(), (times_us - scenario.start_us).tolist())
    link.lap_rows, link.lap_us, link.climb_rows = lap_rows, lap_us, climb_rows
    link.burst_bytes = float(path.burst_bytes and max(path.burst_bytes, mss_bytes))
    if policer := path.policer:
        link.token_mbps = float(path.mbps or _between(draw.rate, policer.low_mbps, policer.high_mbps))
        link.bucket_bytes = float(policer.bucket_bytes)
    if path.policer_mbps:
        link.token_mbps, link.bucket_bytes = float(path.policer_mbps), max(path.policer_bytes or 0.0, float(mss_bytes))
    if path.noise:
        link.noise_times_us, link.noise_us = (column.astype(float).tolist() for column in path.noise[:2])
        link.wake_us, link.noise_offset_us = path.noise.wake_us, draw.phase * link.noise_times_us[-1]
    if queue_bytes := _queue_bytes(path, draw, float(path.mbps or mbps.mean()) * link.rtt_us / 8):
        link.queue_bytes = mss_bytes * max(1, round(queue_bytes / mss_bytes))
        if path.overflow_share < 1:  # Where the queue really ends was never seen.
            link.hard_queue_bytes = mss_bytes * round(2 * max(queue_bytes, path.peak_queue_bytes or 0) / mss_bytes)
    link.overflow_share = float(path.overflow_share)
    link.codel = path.has_codel
    if path.ecn:
        link.marks, link.codel = True, not path.mark_bytes
        link.mark_bytes = round(path.mark_bytes) if path.mark_bytes else NEVER
    link.random_loss = _random_loss(path, draw, scenario.sent_segments)
    if link.random_loss:
        # The first loss ends slow start, and so decides much of the time. Drawn as a quantile of its geometric
        # distribution, it falls early in some runs and late in others, where plain luck could make all nine alike.
        link.first_chance_loss = 1 + int(min(np.log1p(-draw.phase) / np.log1p(-link.random_loss), UNLIMITED))
    return link


def short_segments(scenario: Scenario, first_window: int, draw: Draw | None) -> int:
    """How many places in the first flight go to segments that hold next to nothing.

    Each one shortens the queue that the second round meets, so a few decide whether HyStart fires in that round or in
    the next, and with it a round of losses. Tickets and headers take the same places in any window. But a server that
    writes in pieces ends each with a short segment while the window has room. So a larger window than the recorded one
    loses between the same number of places and the same share. One more or fewer stands for the luck of which
    segments share an ACK. With no draw, it is the recorded number.
    """
    if draw is None or not scenario.short_places:
        return round(scenario.short_places)
    most = scenario.short_places * max(1.0, first_window / scenario.first_window)
    drawn = scenario.short_places - 1 + draw.opening * (most - scenario.short_places + 2)
    return max(0, min(first_window - 1, round(drawn)))


def path_of(scenario: Scenario, draw: Draw) -> SimulatedPath:
    """Where several paths explain the losses equally well, draw one of them by its likelihood."""
    if not (path := scenario.path).ties:
        return path
    at = int(np.cumsum([tie.share for tie in path.ties[:-1]]).searchsorted(draw.tie))
    tie = changed(changed(path, **vars(path.ties[at].path)), noise=path.noise)
    return (
        changed(tie, mbps=path.mbps, climbed_from_mbps=path.climbed_from_mbps, climb=path.climb) if path.climb else tie
    )


def _spread(quantile: float, error: float | Array) -> Array:
    return np.asarray(np.exp(NormalDist().inv_cdf(quantile) * error))


def _between(quantile: float, least: float, most: float) -> float:
    return float(least * (most / least) ** quantile)


def _rates(path: SimulatedPath, draw: Draw, has_pauses: bool) -> Rates:
    rates, least_mbps = path.rates, path.mbps_at_least or 0
    if path.kind == "varying" and rates:
        return _varying_rates(path, draw, has_pauses)
    if path.policer:
        mbps = path.policer.link_mbps
    elif path.mbps:
        error = 0.0
        if rates and not rates.seen.any():
            error = BURST_FIT_ERROR
        elif not rates and not path.fitted:
            error = TYPED_RATE_ERROR
        mbps = path.mbps * float(_spread(draw.rate, error))
    elif path.mbps_hint and not path.hidden_queue:
        mbps = max(least_mbps, path.mbps_hint * float(_spread(draw.rate, ROUGH_FIT_ERROR)))
    elif path.hidden_queue:
        mbps = least_mbps * _between(draw.rate, 1, SHARED_UP_TO)
    else:
        mbps = max(least_mbps, path.mbps_floor) * _between(draw.rate, 1, UNFILLED_UP_TO)
    return Rates(np.zeros(1), np.array([float(mbps)]))


def _wandering(steady: Rates, path: SimulatedPath, draw: Draw) -> Rates:
    """Log-normal steps about the same mean."""
    if not path.rate_spread:
        return steady
    steps = np.random.default_rng(draw.seed).lognormal(0, np.sqrt(np.log1p(path.rate_spread**2)), WANDER_STEPS)
    step_us = WANDER_RTTS * 1e3 * (path.rtt_ms or 0)
    times_us = step_us * (np.arange(WANDER_STEPS) - draw.phase)
    return Rates(times_us, steady.mbps[0] * steps / steps.mean(), WANDER_STEPS, WANDER_STEPS * step_us)


def _varying_rates(path: SimulatedPath, draw: Draw, has_pauses: bool) -> Rates:
    rates, block_us = path.rate_series(), BLOCK_ROWS * 1e3 * (path.rtt_ms or 0)
    seen_us, durations_us = rates.time_us[rates.seen], rates.durations_us
    if not len(seen_us):
        return Rates(rates.time_us.astype(float), rates.mbps)
    if path.proven_mbps is None:  # A trace that was given starts over, as it does in Mahimahi.
        return Rates(rates.time_us, rates.mbps, len(rates.mbps), float(durations_us.sum()))
    nearest = np.clip(seen_us.searchsorted(rates.time_us), 1, len(seen_us))
    away_us = np.minimum(*(np.abs(seen_us.take(at, mode="clip") - rates.time_us) for at in (nearest - 1, nearest)))
    mbps = rates.mbps * _spread(draw.rate, np.minimum(MOST_DRIFT, DRIFT * np.sqrt(away_us / block_us)))

    # Past its end, what was seen repeats, but for a climb.
    rows = np.flatnonzero(rates.seen)
    if has_pauses:  # Its queue stood mostly while the link stalled, so the estimates in between repeat too.
        rows = np.arange(rows[0], len(rates.seen))
    rows = rows[rows >= len(path.climb.outran)] if path.climb else rows
    lap = np.roll(rows, -int(draw.phase * len(rows)))
    mbps = np.append(mbps, rates.mbps[lap] * _spread(draw.later_rate, LATER_DRIFT))
    lap_edges_us = np.append(0, np.cumsum(durations_us[lap]))
    times_us = np.append(rates.time_us, rates.end_us + lap_edges_us[:-1])
    return Rates(times_us, np.maximum(mbps, LEAST_FITTED_MBPS), len(lap), float(lap_edges_us[-1]))


def _queue_bytes(path: SimulatedPath, draw: Draw, pipe_bytes: float) -> float | None:
    """None is a queue without end."""
    is_fitted = path.proven_mbps is not None and path.queue_at_least_bytes != path.queue_bytes
    if path.queue_bytes:
        return path.queue_bytes * float(_spread(draw.queue, QUEUE_ERROR if is_fitted or not path.fitted else 0.0))
    if path.hidden_queue:
        return max(path.queue_at_least_bytes or 0, pipe_bytes * _between(draw.queue, *SHORT_QUEUE_PIPES))
    if draw.queue > 0.9:
        return None
    return _between(draw.queue, *likely_queue_bytes(path, pipe_bytes))


def likely_queue_bytes(path: PathFacts, pipe_bytes: float) -> tuple[float, float]:
    """The least and the most that a queue which never overflowed is taken to hold."""
    least_bytes = max((1 + QUEUE_ERROR) * (path.queue_at_least_bytes or 0), LEAST_QUEUE_PIPES * pipe_bytes)
    return least_bytes, max(MOST_QUEUE_PIPES * pipe_bytes, 4 * least_bytes)


def _random_loss(path: SimulatedPath, draw: Draw, sent_segments: int) -> float:
    """A count of n losses gives their rate only to within one part in the root of n."""
    if not path.random_loss:
        return 0.0
    error = 1 / np.sqrt(1 + path.random_loss * sent_segments) if sent_segments else 0
    return min(0.5, path.random_loss * float(_spread(draw.loss, error)))
