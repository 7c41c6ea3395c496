"""Simulated links of every kind are fitted back. Expected values are the settings of each link."""

import random
from dataclasses import replace

import pytest
from kit.commands import SHARED, needs_shared
from kit.network import MSS

import searchtrace as st
from searchtrace.network.interface import Bottleneck, Flow, Response
from searchtrace.network.simulate import simulate
from searchtrace.path.estimate import estimate_path
from searchtrace.path.fit import fit_path
from searchtrace.path.model import to_simulate
from searchtrace.predict.as_captured import observations_of
from searchtrace.predict.draws import bottleneck_of, make_draws
from searchtrace.predict.prediction import Request, predict
from searchtrace.predict.scenario import scenario_for
from searchtrace.sender.assemble import assemble


def traces_on(link, flows, seed=1):
    outcomes = simulate(link, flows, seed)
    traces = [assemble(observations_of(*each, -int(link.rtt_us))) for each in zip(flows, outcomes, strict=True)]
    return [replace(trace, clock_origin_us=flow.start_us) for trace, flow in zip(traces, flows, strict=True)]


def flow(*sizes, **settings):
    """With a second between responses."""
    return Flow(
        [Response(size, after_us=10**6 if at else -1) for at, size in enumerate(sizes)], record=True, **settings
    )


def drawn(seed, **parts):
    """A link, its queue in segments, and what is fitted. Each part is a function of the link and a way to draw."""
    generator = random.Random(seed)

    def between(least, most):
        return least * (most / least) ** generator.random()

    link = Bottleneck(1e3 * between(10, 150), [between(2, 40)])
    pipe = link.rates_mbps[0] * link.rtt_us / 8 / MSS
    queue = 4 if seed % 10 == 0 else round(between(4, max(12, 3 * pipe)))
    link.queue_bytes = queue * MSS
    for name, value in parts.items():
        setattr(link, name, value(link, between))
    rule = generator.choice([None, st.HyStart()])
    (trace,) = traces_on(link, [flow(round(max(1500, 8 * (pipe + queue))), rule=rule)], seed)
    return link, queue, fit_path(trace, with_noise=False)


def has_rate_and_delay(path, link):
    return (path.mbps, path.rtt_ms) == pytest.approx(
        (link.token_mbps or link.rates_mbps[0], link.rtt_us / 1e3), rel=0.1
    )


def is_drop_tail(link, queue, path):
    if not (path.kind == "steady" and has_rate_and_delay(path, link)):
        return False
    if path.loss_kind == "none":
        return path.queue_bytes is None
    fits = path.queue_bytes == pytest.approx(queue * MSS, rel=0.2, abs=2 * MSS)
    return fits and (path.loss_kind, path.overflow_share, path.random_loss) == ("overflow", 1, 0)


def endless(*_):
    return 10**12


def test_plain_links():
    assert sum(is_drop_tail(*drawn(seed)) for seed in range(60)) >= 57


def test_shapers_are_no_policers():
    found = [drawn(seed, burst_bytes=lambda _, between: between(1e5, 5e5)) for seed in range(10)]
    assert sum(is_drop_tail(*each) for each in found) >= 8  # Two queues are so short that the bucket never empties.
    assert all(is_drop_tail(*each) or each[2].kind == "unknown" for each in found)
    assert {path.policer_bytes for _, _, path in found} == {None}


def test_codel():
    found = [drawn(seed, queue_bytes=endless, codel=lambda *_: True) for seed in range(10)]
    assert all(has_rate_and_delay(path, link) for link, _, path in found)
    kinds = [path.loss_kind for _, _, path in found]
    assert (kinds.count("early") >= 8, set(kinds) <= {"early", "unknown"}) == (True, True)


def test_random_loss():
    found = [drawn(seed, queue_bytes=endless, random_loss=lambda _, pick: pick(0.01, 0.03)) for seed in range(10)]
    assert {path.loss_kind for _, _, path in found} <= {"random", "unknown"}
    assert sum(path.random_loss == pytest.approx(link.random_loss, rel=0.5) for link, _, path in found) >= 8


def test_policers():
    bucket = {"token_mbps": lambda link, between: link.rates_mbps[0] / between(2, 10)}
    bucket["bucket_bytes"] = lambda _, between: between(2e4, 4e5)
    for link, _, path in (drawn(seed, queue_bytes=endless, **bucket) for seed in range(10)):
        assert (path.kind, path.loss_kind) == ("policed", "policer")
        assert has_rate_and_delay(path, link) or (path.mbps is None and path.mbps_at_least < link.token_mbps)
        assert path.policer_bytes == pytest.approx(link.bucket_bytes, rel=0.1)


def test_varying_links():
    steps = {"rate_times_us": lambda link, _: [8 * link.rtt_us * step for step in range(400)]}
    steps["rates_mbps"] = lambda link, between: [link.rates_mbps[0] * between(0.5, 2) for _ in range(400)]
    found = [drawn(seed, queue_bytes=endless, **steps) for seed in range(10)]
    assert sum(path.kind == "varying" for _, _, path in found) >= 7
    assert {path.policer_bytes for _, _, path in found} == {None}


def test_a_queue_of_four_segments_is_no_aqm():
    path = st.what_if(st.PathModel(5, 20, 6000), "none", sizes_mb=[2]).flow("none").path
    assert (path.loss_kind, path.queue_bytes) == ("overflow", pytest.approx(6000, abs=MSS))
    peak_ms = st.what_if(path, "none", sizes_mb=[2]).table.predicted_peak_rtt_ms[0]
    assert peak_ms == pytest.approx(20 + 8 * 6000 / 5000, abs=3)


def test_parallel_streams_overflow_their_queue_and_lose_nothing_at_random():
    link = Bottleneck(40_000.0, [20.0], queue_bytes=100 * MSS)
    for trace in traces_on(link, [flow(4000, rule=st.HyStart(), start_us=300 * at) for at in range(4)]):
        path = fit_path(trace)
        assert (path.loss_kind, path.random_loss) == ("overflow", 0)


POLICED = {"token_mbps": 3.0, "bucket_bytes": 200_000.0}


def test_a_bucket_refills_in_pauses():
    (trace,) = traces_on(Bottleneck(100_000.0, [100.0], **POLICED), [flow(500, 500, 500, 500)])
    path = fit_path(trace)
    assert (path.kind, (path.mbps, path.policer_bytes)) == ("policed", pytest.approx((3, 200_000), rel=0.03))


def test_two_flows_of_a_client_share_its_bucket():
    one, other = traces_on(Bottleneck(100_000.0, [100.0], **POLICED), [flow(2000), flow(1500, start_us=700_000)])
    path = fit_path(replace(one, companions=(other,)))
    assert (path.kind, (path.mbps, path.policer_bytes)) == ("policed", pytest.approx((3, 200_000), rel=0.03))


@needs_shared
def test_a_flow_that_never_neared_the_tokens_rate_gives_a_lower_bound():
    path = st.read(SHARED / "captures/routers/afd327.pcap.xz").flow(1234).path  # 10 Mb/s, with a bucket of 8 kB
    assert (path.kind, path.mbps, path.policer_bytes) == ("policed", None, pytest.approx(8000, rel=0.15))
    assert 0 < path.mbps_at_least <= 10


def test_a_what_if_draws_from_every_cause_that_ties():
    found = (drawn(seed, queue_bytes=endless, random_loss=lambda *_: 0.001)[2] for seed in range(40))
    path = next(path for path in found if path.ties and min(tie.share for tie in path.ties) > 0.1 and path.mbps)
    assert (path.loss_kind, path.queue_bytes, "could come from" in path.reason) == ("unknown", None, True)
    links = [bottleneck_of(scenario_for(to_simulate(path)), draw) for draw in make_draws(9, 0)]
    assert {link.random_loss > 0 for link in links} == {True, False}


@pytest.mark.parametrize("rival", ["cubic", "bbr"])
def test_a_rival_is_seen_with_the_links_rate_and_its_kind(rival):
    typed = st.PathModel(20, 50, 250_000, rival=rival)
    path = st.what_if(typed, "hystart", sizes_mb=[3], runs=1).flow("hystart").path._path
    assert (path.shared, path.mbps) == (True, pytest.approx(20, rel=0.03))
    assert sum(tie.share for tie in path.ties if tie.path.rival == rival) > 0.5


def test_a_link_of_ones_own_is_not_called_shared():
    assert {drawn(seed)[2].shared for seed in range(10)} <= {False, None}


def test_a_clients_flows_are_fitted_and_simulated_together():
    link = Bottleneck(40_000.0, [20.0], queue_bytes=200 * MSS)
    one, other = traces_on(link, [flow(2000, rule=st.HyStart()), flow(2000, rule=st.HyStart(), start_us=200_000)])
    trace = replace(one, companions=(other,))
    estimate = estimate_path(trace)
    assert (estimate.model.shared, estimate.model.mbps) == (True, pytest.approx(20, rel=0.02))
    prediction = predict(trace, estimate, [st.HyStart()], Request(runs=3))
    assert prediction.rules[0].busy_s.median == pytest.approx(one.busy_us / 1e6, rel=0.1)
    assert one.busy_us > 1.2 * 2000 * 8 * MSS / 20  # Alone, it would have been far sooner.
