"""How often intervals hold and advice is wrong, on seeded synthetic costs with heavy tails."""

import numpy as np
import pandas as pd
import pytest

from searchtrace.stats.intervals import change_of, share_interval
from searchtrace.stats.matched_responses import before_and_after
from searchtrace.study.advice import advice_on, candidates_of
from searchtrace.study.flow_costs import FlowCosts
from searchtrace.study.trials import Trials

CANDIDATES = candidates_of([], [])
SIZES = {
    "lognormal": lambda luck, count: luck.lognormal(0, 1.5, count),
    "pareto": lambda luck, count: 1 + luck.pareto(1.5, count),
}
# Each gives ratios of a time to the baseline's, and their true mean.
RATIOS = {
    "noisy": (lambda luck, count: luck.lognormal(0, 0.3, count), np.exp(0.3**2 / 2)),
    "few gain much": (lambda luck, count: 1 - 0.6 * luck.beta(0.6, 2, count), 1 - 0.6 * 0.6 / 2.6),
}


def flows_of(times_s, per_network=250):
    """A client for each row of times, which has a column for each candidate."""
    none = np.zeros(len(CANDIDATES))
    return [
        FlowCosts(
            f"198.18.{at // per_network}.{at % per_network}",
            10**6,
            responses=1,
            segments=1000,
            busy_s=none[:, None] + 1,  # The limit on the tail then vetoes nothing, and the interval alone decides.
            runs_s=row[:, None],
            queue_ms=none,
            figures=np.column_stack([row, none, none, none]),
        )
        for at, row in enumerate(times_s)
    ]


def by_luck(luck, sizes, count):
    """Times that differ between the candidates by chance alone."""
    return SIZES[sizes](luck, count)[:, None] * luck.lognormal(0, 0.3, (count, len(CANDIDATES)))


def within(name, figure, least=0.0, most=1.0):
    assert least <= figure <= most, name


@pytest.mark.parametrize("count", [6, 18])
@pytest.mark.parametrize("ratios", RATIOS)
@pytest.mark.parametrize("sizes", SIZES)
def test_an_interval_holds_the_true_change(sizes, ratios, count):
    luck, (draw, mean), held = np.random.default_rng(0), RATIOS[ratios], []
    for _ in range(1000):
        base = SIZES[sizes](luck, count)
        _, low, high = change_of((base * (draw(luck, count) - 1))[:, None], base).of(0)
        held.append(low <= mean - 1 <= high)
    within("coverage", np.mean(held), least=0.92)


@pytest.mark.parametrize("sizes", SIZES)
def test_with_no_true_gain_a_change_is_seldom_recommended(sizes):
    luck = np.random.default_rng(0)
    hosts = [advice_on(flows_of(by_luck(luck, sizes, 18)), CANDIDATES, [], 0.01).groups[0] for _ in range(200)]
    within("recommended", np.mean([host.chosen > 0 for host in hosts]), most=0.05)
    luckiest = [min(host.rows[1:], key=lambda row: row["busy_change"]) for host in hosts]
    within("luckiest held", np.mean([row["busy_change_low"] <= 0 <= row["busy_change_high"] for row in luckiest]), 0.95)


@pytest.mark.parametrize("sizes", SIZES)
def test_a_gain_of_16_percent_with_every_flow_faster_is_recommended_on_every_seed(sizes):
    for seed in range(50):
        times_s = by_luck(luck := np.random.default_rng(seed), sizes, 18)
        times_s[:, 3] = times_s[:, 0] * luck.uniform(0.72, 0.96, 18)
        assert advice_on(flows_of(times_s), CANDIDATES, [], 0.01).groups[0].chosen == 3, seed


def test_none_of_40_identical_networks_is_singled_out():
    luck = np.random.default_rng(0)
    found = [advice_on(flows_of(by_luck(luck, "lognormal", 240), 6), CANDIDATES, [], 0.01) for _ in range(20)]
    within("trials with a network singled out", np.mean([len(each.groups) > 1 for each in found]), most=0.05)


def test_the_interval_after_a_change_holds_at_six_clients_a_side():
    luck, held = np.random.default_rng(0), []

    def side(net, ratio):
        clients = np.repeat(np.arange(6), np.ceil(luck.lognormal(0.5, 1, 6)).astype(int))
        busy_s = ratio * luck.lognormal(0, 0.5, 6)[clients] * luck.lognormal(0, 0.5, len(clients))
        alike = {"file": "a", "bytes": 1000, "response": 1, "resends": 0, "min_rtt_ms": 30, "segments": 1}
        alike["own_share"] = 1.0
        return pd.DataFrame(alike | {"dst": [f"10.0.{net}.{client}" for client in clients], "busy_s": busy_s})

    for _ in range(60):
        line = before_and_after(side(0, 1), side(1, 0.8), [], 0).iloc[0]
        held.append(line.measured_busy_change_low <= -0.2 <= line.measured_busy_change_high)
        assert np.isnan(line.measured_p95_change_low)
    within("coverage after", np.mean(held), least=0.92)


def test_the_limit_on_resends_is_on_the_upper_end_of_their_rise():
    """Rises of 0, 0, 0 and 20 in 1,000 segments have a mean of 0.5%, and deviate from it by 0.75%. t is 3.182."""
    figures = np.zeros((4, 2, 4))
    figures[3, 1, 2] = 20
    high = Trials(figures, np.full(4, 1000), np.arange(4), np.ones(4)).resent_rise().high
    error = 0.0075 * np.sqrt(np.pi / 2) / np.sqrt(3)
    assert high == pytest.approx([0, 0.005 + np.hypot(3.182 * error, 0.15 * 0.005)], abs=1e-5)


def test_wilsons_interval_is_the_published_one():
    assert share_interval(81, 263, "wilson") == pytest.approx((0.2553, 0.3662), abs=1e-4)  # Newcombe 1998, table II
