"""How far an exit moves when the capture's times are off by a few microseconds.

The range covers timing error alone, not the choice of a rule's version or a wrong `--paced`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from searchtrace.model.arrays import Array
from searchtrace.model.errors import RuleError
from searchtrace.model.trace import Trace
from searchtrace.rules.base import ExitRule
from searchtrace.sender.replay import replay_trace

REPLAYS = 30


@dataclass(frozen=True)
class ExitRange:
    """The range covers the noisy replays and the plain one. Its times are those of the unchanged ACKs."""

    low_us: int | None
    high_us: int | None
    exit_share: float
    fragile: bool  # It moves by over half an RTT, or does not always happen.


def _with_noise(rows: Array, jitter_us: int, seed: int) -> Array:
    acks = rows.copy()
    # Drawn ACK by ACK, so that a prefix of a trace gets the same noise.
    noise_us = np.random.default_rng(seed).integers(-jitter_us, jitter_us + 1, (len(acks), 2))
    acks["time_us"] = np.maximum.accumulate(acks["time_us"] + noise_us[:, 0])
    acks["rtt_us"] = np.maximum(acks["rtt_us"] + noise_us[:, 1], 1)
    interval_us = acks["sample_interval_us"]
    acks["sample_interval_us"] = np.maximum(interval_us + noise_us[:, 1], 1) * (interval_us > 0)
    return acks


def exit_ranges(
    trace: Trace, plain_exits: Sequence[tuple[ExitRule, int | None]], jitter_us: int, paced: bool
) -> list[ExitRange]:
    exits = [[index] for _, index in plain_exits]
    for seed in range(REPLAYS):
        noise = partial(_with_noise, jitter_us=jitter_us, seed=seed)
        for run, found in zip(replay_trace(trace, [rule for rule, _ in plain_exits], paced, noise), exits, strict=True):
            if isinstance(run, RuleError):
                raise run
            found.append(run.exit_index)
    return [_range(trace, [int(trace.acks["time_us"][at]) for at in found if at is not None]) for found in exits]


def _range(trace: Trace, times_us: list[int]) -> ExitRange:
    if not times_us:
        return ExitRange(None, None, 0.0, False)
    low_us, high_us, share = min(times_us), max(times_us), len(times_us) / (REPLAYS + 1)
    return ExitRange(low_us, high_us, share, share < 1 or high_us - low_us > trace.min_rtt_us / 2)
