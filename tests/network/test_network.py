"""Several flows on one link, and several responses in one flow."""

import pytest
from kit.network import INSTANT, MSS, ONE_SEGMENT_A_MS

from searchtrace.network.interface import Bottleneck, Flow, ReceiverSettings, Response
from searchtrace.network.simulate import simulate

PROMPT = ReceiverSettings(ack_every=1)


def flow(*responses, **settings):
    return Flow(list(responses), receiver=PROMPT, record=True, **settings)


def test_a_flow_waits_behind_anothers_packets():
    link = Bottleneck(40_000.0, [ONE_SEGMENT_A_MS])
    first, second = simulate(link, [flow(Response(10)), flow(Response(10), start_us=4000)], 1)
    # The first flow's ten leave at 0 to 9 ms, and the second's at 10 to 19 ms. Its own clock is 4 ms behind.
    assert (first.ended_us, second.ended_us) == ([pytest.approx(49_000, abs=1)], [pytest.approx(55_000, abs=1)])


def test_flows_share_the_queue_and_the_policer():
    for limit in ({"queue_bytes": 14 * MSS}, {"token_mbps": 0.1, "bucket_bytes": 15.0 * MSS}):
        link = Bottleneck(40_000.0, [ONE_SEGMENT_A_MS], **limit)
        outcomes = simulate(link, [flow(Response(10)), flow(Response(10))], 1)
        assert [outcome.dropped_us.count(0) for outcome in outcomes] == [0, 5]
        assert all(outcome.finished for outcome in outcomes)


def test_two_long_flows_fill_the_link_together():
    link = Bottleneck(40_000.0, [ONE_SEGMENT_A_MS], queue_bytes=80 * MSS)
    outcomes = simulate(link, [flow(Response(3000)), flow(Response(3000))], 1)
    assert 6.0e6 < max(outcome.ended_us[0] for outcome in outcomes) < 6.6e6


def test_each_flow_has_its_own_luck():
    link = Bottleneck(40_000.0, [INSTANT], random_loss=0.05)
    (alone,), (beside, other) = (simulate(link, [flow(Response(300))] * count, 7) for count in (1, 2))
    assert alone.dropped_us == beside.dropped_us != other.dropped_us


@pytest.mark.parametrize("start_us", [-5_000_000, 5_000_000])
def test_a_flows_start_moves_only_its_clock(start_us):
    link = Bottleneck(40_000.0, [INSTANT], token_mbps=5.0, bucket_bytes=30_000.0)
    (usual,), (moved,) = (simulate(link, [flow(Response(300), start_us=at_us)], 1) for at_us in (0, start_us))
    assert moved.ended_us == pytest.approx(usual.ended_us, abs=10)


def test_a_response_starts_at_its_time_or_after_the_last_one():
    responses = Response(4), Response(4, at_us=50_000), Response(4, after_us=30_000)
    (outcome,) = simulate(Bottleneck(100_000.0, [INSTANT]), [flow(*responses)], 1)
    assert outcome.started_us == [0, 50_000, 180_000]
    assert outcome.ended_us == [100_000, 150_000, 280_000]


def test_a_shaper_passes_its_burst_and_then_one_segment_a_millisecond():
    link = Bottleneck(40_000.0, [ONE_SEGMENT_A_MS], burst_bytes=4.0 * MSS)
    (outcome,) = simulate(link, [flow(Response(7), Response(7, after_us=10**5))], 1)
    assert [ack.rtt_us for ack in outcome.acks] == pytest.approx([*[40_000] * 4, 41_000, 42_000, 43_000] * 2, abs=1)


def test_a_servers_pace_counts_from_its_last_write():
    responses = Response(4), Response(4, after_us=30_000), Response(4, gap_us=20_000)
    (outcome,) = simulate(Bottleneck(100_000.0, [1e9]), [flow(*responses)], 1)
    assert outcome.started_us == [0, 130_000, 150_000]


def test_a_request_may_wait_for_only_a_part_of_the_answer():
    """The first ten segments are acknowledged after one RTT, and the other five after two."""
    responses = Response(15), Response(1, after_us=7000, outstanding=5)
    (outcome,) = simulate(Bottleneck(100_000.0, [1e9]), [flow(*responses)], 1)
    assert outcome.started_us == [0, 107_000]


def test_a_response_may_wait_for_one_on_another_connection():
    page, image = flow(Response(15)), flow(Response(4, after_us=30_000, other_flow=0), start_us=5000)
    _, outcome = simulate(Bottleneck(100_000.0, [1e9]), [page, image], 1)
    assert (outcome.started_us, outcome.ended_us) == ([225_000], [325_000])
