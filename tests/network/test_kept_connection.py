"""The simulator over several responses, with marks and beside rivals, against Linux's arithmetic."""

import math
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as some
from kit.commands import FLOWS
from kit.network import INSTANT, MSS, ONE_SEGMENT_A_MS, simulate

import searchtrace as st
from searchtrace.network.bbr_control import PolicerWatch
from searchtrace.network.interface import UNLIMITED, Response, SenderSettings
from searchtrace.network.packets import Segment
from searchtrace.network.reno import Reno
from searchtrace.network.rtt import RttEstimator
from searchtrace.network.scoreboard import Sample, Scoreboard


def in_turn(*segments, pause_us=5_000_000):
    return [Response(count, after_us=pause_us if at else -1) for at, count in enumerate(segments)]


def acks_of(outcome, response):
    return [ack for ack in outcome.acks if outcome.started_us[response] < ack.time_us <= outcome.ended_us[response]]


@pytest.mark.parametrize(
    ("before", "timeouts", "after"),
    [
        ((640, 100), 0.9, (640, 100)),
        ((640, 100), 1.1, (320, 480)),  # ssthresh rises to 3/4 of the window,
        ((640, 600), 2.1, (160, 600)),  # and never falls.
        ((640, UNLIMITED), 5.9, (20, UNLIMITED)),
        ((640, 100), 500, (10, 480)),
        ((4, 4), 3.1, (4, 4)),
    ],
)
def test_the_window_halves_for_each_timeout_of_idleness(before, timeouts, after):
    reno = Reno(SenderSettings(), Scoreboard(Segment(-1)), RttEstimator(100_000))
    reno.window, reno.ssthresh = before
    reno.restart(round(timeouts * reno.rtt.timeout_us))
    assert (reno.window, reno.ssthresh) == after


@pytest.mark.parametrize(("restarts", "rounds"), [(True, 4), (False, 1)])
def test_a_restart_costs_the_rounds_of_slow_start_again(restarts, rounds):
    """10 + 20 + 40 + 80 segments, which leave a window of 160."""
    _, outcome = simulate(responses=in_turn(150, 150), mbps=INSTANT, ack_every=1, restart_after_idle=restarts)
    assert [round((end - start) / 40_000) for start, end in zip(outcome.started_us, outcome.ended_us, strict=True)] == [
        4,
        rounds,
    ]


def doubles_until(acks):
    """The window at which an ACK first adds less than it acknowledged."""
    slower = (a for a, b in pairwise(acks) if b.cwnd_segments - a.cwnd_segments < a.segments and a.cwnd_segments > 10)
    return next(slower).cwnd_segments


def test_once_hystart_has_fired_a_later_slow_start_runs_blind_to_ssthresh():
    _, outcome = simulate("hystart", responses=in_turn(6000, 2000))
    ssthresh = 3 * acks_of(outcome, 0)[-1].cwnd_segments / 4
    assert ssthresh > 1.5 * outcome.exit_window
    assert doubles_until(acks_of(outcome, 1)) == pytest.approx(ssthresh, abs=4)


def test_a_timeout_arms_hystart_again():
    """The link stops for three seconds. The pause outlasts the RTO that this leaves."""
    stall = {"rates_mbps": [ONE_SEGMENT_A_MS, 1e-3, ONE_SEGMENT_A_MS], "rate_times_us": [0.0, 9e6, 12e6]}
    exits = []

    class Watched(st.HyStart):
        def on_ack(self, ack):
            if isinstance(found := super().on_ack(ack), st.Exit):
                exits.append(ack.time_us)
            return found

    simulate(Watched(), responses=in_turn(10_000, 2000, pause_us=100_000_000), **stall)
    assert len(exits) == 2
    assert exits[0] < 1e6
    assert exits[1] > 12e6


def test_bbr_marks_each_responses_first_flight_and_not_its_tail():
    _, outcome = simulate("bbr", controller="bbr", responses=in_turn(1000, 1000, pause_us=1_000_000))
    first, second = acks_of(outcome, 0), acks_of(outcome, 1)
    assert second[0].sample_app_limited
    assert not first[-1].sample_app_limited
    assert not second[-1].sample_app_limited
    assert second[0].cwnd_segments >= first[-1].cwnd_segments  # Its window survives the pause.


def test_responses_of_one_flight_keep_bbr_in_startup():
    _, outcome = simulate("bbr", controller="bbr", responses=in_turn(*[8] * 20))
    assert outcome.finished
    assert outcome.exit_us == -1


@pytest.mark.parametrize(
    ("lost", "later_delivered", "app_limited", "believed"),
    [(25, 110, False, True), (15, 110, False, False), (25, 120, False, False), (25, 110, True, False)],
)
def test_bbr_believes_in_a_policer_after_two_lossy_intervals_at_one_rate(lost, later_delivered, app_limited, believed):
    """An interval is four rounds that lose 50 in 256, and the rates must be within an eighth."""
    watch = PolicerWatch(board := Scoreboard(Segment(-1)), MSS)
    for at, delivered in enumerate([0, 0, 0, 0, *[100] * 4, *[later_delivered] * 4][3:]):
        sample = Sample()
        sample.now_us, sample.starts_round, sample.lost, sample.app_limited = at * 100_000, at > 0, lost, app_limited
        board.delivered, board.lost_in_all = board.delivered + delivered, board.lost_in_all + lost
        watch.on_sample(sample, True)
    assert watch.believed == believed
    assert not believed or watch.rate == pytest.approx(105 / 100_000)


def test_a_stock_send_buffer_carries_at_most_4_mib_a_round():
    senders = ["cubic", "cubic:send_buffer_mb=64"]
    guess = st.what_if(st.PathModel(1000, 200, 1e9), "none", sizes_mb=[20, 60], runs=1, sender=senders)
    stock_s, ample_s = guess.table.groupby("sender").predicted_s.agg(lambda times: times.max() - times.min())
    rounds_s = 0.2 * 40e6 / 2**22
    assert 0.9 * rounds_s <= stock_s <= 1.5 * rounds_s  # The flight swings between 2/3 of the buffer and all of it.
    assert ample_s < rounds_s / 3


def test_marks_cut_the_window_once_a_round_and_nothing_is_resent():
    _, outcome = simulate(segments=3000, controller="reno", mark_bytes=100 * MSS)
    after = [ack for ack in outcome.acks if ack.time_us >= outcome.first_mark_us]
    same_window = [ack.cwnd_segments for ack in after if ack.acked_bytes <= after[0].sent_bytes]
    assert min(same_window) == pytest.approx(after[0].cwnd_segments / 2, abs=3)  # Though most of them were marked
    assert outcome.finished
    assert outcome.resent == outcome.dropped == 0


def test_a_marking_queue_is_fitted_at_its_level():
    assert st.read(FLOWS / "wired-ecn.pcap.gz").flow().path._path.mark_bytes == pytest.approx(860_000, rel=0.05)


@pytest.mark.parametrize("rivals", [1, 3])
def test_a_long_flow_takes_its_share_from_rivals_like_it(rivals):
    path = f"wired:mbps=10,rtt_ms=20,queue_kb=50,rival=reno,rivals={rivals}"
    row = st.what_if(path, "none", sizes_mb=15, sender="reno", runs=3).table.iloc[0]
    assert row.predicted_rival_share == pytest.approx(rivals / (rivals + 1), abs=0.1)
    assert 8 * 15 / row.predicted_busy_s == pytest.approx(10 * (1 - row.predicted_rival_share), rel=0.1)


@given(
    some.lists(some.integers(1, 400), min_size=1, max_size=4),
    some.integers(0, 2_000_000),
    some.sampled_from([("cubic", "hystart"), ("cubic", "search"), ("reno", None), ("bbr", "bbr")]),
    some.sampled_from([1, 10, 32]),
    some.booleans(),
    some.integers(1, 200),
    some.integers(2, 300),
    some.integers(5, 500),
)
@settings(max_examples=60, derandomize=True)
def test_no_response_beats_the_link_or_its_rounds(sizes, pause_us, sender, window, restarts, mbps, rtt_ms, queue):
    hosts = {"controller": sender[0], "initial_window": window, "restart_after_idle": restarts}
    responses = in_turn(*sizes, pause_us=pause_us)
    _, outcome = simulate(sender[1], mbps=mbps, rtt_ms=rtt_ms, responses=responses, queue_bytes=queue * MSS, **hosts)
    window = max(window, 4) if sender[0] == "bbr" else window  # BBR's least
    for segments, start_us, end_us in zip(sizes, outcome.started_us, outcome.ended_us, strict=True):
        rounds = math.ceil(math.log2(segments / window + 1))
        assert end_us - start_us + 1 >= max(1e3 * rtt_ms * rounds, 1e3 * rtt_ms + (segments - 1) * 8 * MSS / mbps)
        window += segments  # It gains at most what was acknowledged.
