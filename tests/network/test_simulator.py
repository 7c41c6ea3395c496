"""The simulated sender against Linux's arithmetic, rules that drive it, and its runs as flows."""

import io
import random
from dataclasses import dataclass
from itertools import count, pairwise

import numpy as np
import pytest
from kit.network import INSTANT, MSS, ONE_SEGMENT_A_MS, flow_of, simulate

import searchtrace as st
from searchtrace.api.figures import KINDS
from searchtrace.model.errors import RuleError
from searchtrace.network import interface
from searchtrace.network.controller import OPEN, RECOVERY
from searchtrace.network.cubic import Cubic
from searchtrace.network.interface import NEVER, UNLIMITED
from searchtrace.network.packets import Acknowledgement, Segment
from searchtrace.network.reno import Reno
from searchtrace.network.rtt import RttEstimator
from searchtrace.network.scoreboard import Sample, Scoreboard
from searchtrace.network.stages import Chance
from searchtrace.present.plots.canvas import blank_figure
from searchtrace.rules.catalog import BUILT_IN, resolve


def controller(kind, window):
    made = kind(interface.SenderSettings(), Scoreboard(Segment(-1)), RttEstimator(100_000))
    made.window = made.ssthresh = window
    return made


def deliver(made, segments=1, state=OPEN, now_us=0, advanced=True, lost=0):
    sample = Sample()
    sample.segments, sample.now_us, sample.advanced, sample.lost = segments, now_us, advanced, lost
    made.on_ack(sample, state, True)
    return made.window


# Congestion avoidance and the cut


@pytest.mark.parametrize(("window", "ssthresh", "k_s"), [(100, 70, 4.22), (1000, 700, 9.08), (10000, 7001, 19.57)])
def test_cubic_cuts_to_70_percent_and_plans_its_return(window, ssthresh, k_s):
    cubic = controller(Cubic, window)
    cubic.on_recovery(Sample())
    cubic.on_repaired(RECOVERY, False)
    assert cubic.window == ssthresh
    deliver(cubic)
    assert cubic.k_s == pytest.approx(k_s, abs=0.005)


def test_a_second_cut_below_the_last_peak_lowers_cubics_aim():
    cubic = controller(Cubic, 1000)
    cubic.on_probe_repair()
    cubic.on_probe_repair()
    assert (cubic.window, cubic.w_max) == (490, 595)  # 0.7 and 0.85 of 700


def test_until_its_first_cut_cubic_grows_by_5_percent_a_round():
    cubic = controller(Cubic, 1000)
    assert [deliver(cubic) for _ in range(1000)][-1] == 1050


def test_cubic_follows_its_curve_on_a_long_path():
    cubic = controller(Cubic, 100)
    for second in range(11):
        for _ in range(cubic.window):
            deliver(cubic, now_us=second * 1_000_000)
    assert 100 + 0.4 * 9.1**3 < cubic.window <= 100 + 0.4 * 10.1**3 + 20


def test_reno_adds_one_a_round_and_halves():
    reno = controller(Reno, 100)
    assert [deliver(reno) for _ in range(100)][-2:] == [100, 101]
    reno.on_probe_repair()
    assert reno.window == 50


def test_prr_sends_seven_segments_for_ten_delivered():
    cubic = controller(Cubic, 100)
    board, sent = cubic.board, []
    board.in_flight = 99
    cubic.on_recovery(Sample())
    for _ in range(10):
        board.in_flight -= 1
        sent.append(deliver(cubic, state=RECOVERY, advanced=False) - board.in_flight)
        board.in_flight, board.transmitted = board.in_flight + sent[-1], board.transmitted + sent[-1]
    assert sent == [1, 1, 1, 0, 1, 1, 0, 1, 1, 0]  # The steps of ceil(0.7 x delivered)


@pytest.mark.parametrize(
    ("in_flight", "advanced", "lost", "window"),
    [(50, False, 0, 52), (50, True, 0, 53), (50, True, 1, 52), (69, True, 0, 70)],
)
def test_prr_rebuilds_a_short_flight_toward_ssthresh(in_flight, advanced, lost, window):
    cubic = controller(Cubic, 100)
    cubic.on_recovery(Sample())
    cubic.board.in_flight = in_flight
    assert deliver(cubic, 2, RECOVERY, advanced=advanced, lost=lost) == window


# The timers


def test_the_timeout_starts_at_three_rtts_and_settles_200_ms_above_one():
    rtt = RttEstimator(600_000)
    assert rtt.timeout_us == 1_800_000
    for flight in range(1, 100):
        rtt.add(600_000, flight, flight)
    assert rtt.timeout_us == pytest.approx(800_000, abs=10)
    rtt.add(1_400_000, 100, 100)  # srtt takes an eighth of the 800 ms, and the variance all of it.
    assert rtt.timeout_us == pytest.approx(700_000 + 800_000, abs=10)


def first_flight_cut_to(passed, segments):
    """A policer lets that many through at once, and has refilled an RTT later."""
    return simulate(None, segments, INSTANT, 100, token_mbps=10.0, bucket_bytes=passed * MSS + 1.0)[1]


def test_a_lost_tail_is_probed_after_two_rtts():
    outcome = first_flight_cut_to(8, 10)  # The last ACK comes at 100 ms. The probe's own ACK shows the other loss.
    assert outcome.resent_us == pytest.approx([302_000, 402_000], abs=5)
    assert outcome.milestones_us == pytest.approx([502_000], abs=5)


def test_the_probe_for_one_segment_comes_no_later_than_the_timeout():
    assert first_flight_cut_to(9, 10).resent_us == pytest.approx([100_000 + 300_000], abs=5)


def test_timeouts_double_up_to_two_minutes_and_then_the_sender_gives_up():
    _, outcome = simulate(None, 10, INSTANT, 100, random_loss=1.0)
    assert outcome.resent_us[:4] == [202_000, 502_000, 1_102_000, 2_302_000]
    assert outcome.resent_us[-1] - outcome.resent_us[-2] == 120_000_000
    assert outcome.milestones_us == []


def test_the_reordering_timer_waits_a_quarter_rtt_for_the_last_segment_in_doubt():
    board, sample = Scoreboard(Segment(-1)), Sample()
    for sent_us in (0, 5000, 6000):
        board.on_send(board.new_segment(), sent_us)
    ack = Acknowledgement(6000)
    ack.first_new, ack.arrives_us, board.newest.received_copy_us = board.newest, 106_000, 6000
    board.on_ack(ack, 100_000, sample)
    assert board.mark_losses(106_000, 25_000, False, sample) == 5000 + 125_000 - 106_000 + 2000
    assert (board.mark_losses(132_000, 25_000, False, sample), sample.lost) == (0, 2)


def losing(segments, copies):
    """A run on which the link drops just these copies, numbered from 0 as they are sent. Its seed is searched for."""

    def does(seed):
        chance = Chance(seed)
        return all((chance.draw() < share) == (copy in copies) for copy in range(checked))

    checked = max(copies) + 6
    share = len(copies) / checked
    return simulate(None, segments, INSTANT, 100, random_loss=share, seed=next(filter(does, count())))[1]


def test_the_timeout_counts_from_the_resend_of_the_lowest_segment():
    # Segment 8 is lost twice. The last ACK comes at 100 ms, and the reordering timer takes 25 + 2 more.
    assert losing(10, {8, 10}).resent_us == pytest.approx([127_000, 427_000], abs=5)


def test_a_resend_lost_after_a_timeout_cuts_again():
    acks = losing(40, {*range(11), 12}).acks  # The first flight, the probe, and the second resend
    # The timeout alone would slow-start to 7. The second cut is from a window of 2.
    assert next(ack for ack in acks if not ack.in_recovery).cwnd_segments <= 3


def stalled(rule=None):
    """The link stops from 0.1 s to 2 s."""
    rates = [ONE_SEGMENT_A_MS, 1e-6, ONE_SEGMENT_A_MS]
    return simulate(rule, rate_times_us=[0.0, 1e5, 2e6], rates_mbps=rates)


def test_a_needless_timeout_is_undone():
    setup, outcome = stalled()
    acks = outcome.acks
    (at,) = [at for at, ack in enumerate(acks) if ack.after_timeout]
    assert acks[at].cwnd_segments >= acks[at - 1].cwnd_segments
    assert (outcome.dropped, outcome.first_loss_us, outcome.acks_in_slow_start) == (0, -1, len(acks))
    assert outcome.resent == 3  # After about 0.25, 0.75 and 1.75 s
    assert flow_of(setup, outcome).replay("hystart++").table.reason[0] == "a needless timeout switched it off"


# Properties


def any_run(seed):
    pick = random.Random(seed).choice
    drawn = {
        "seed": seed,
        "segments": pick([1, 2, 11, 60, 400]),
        "mbps": pick([0.2, 2.0, 20.0, 500.0]),
        "rtt_ms": pick([0.3, 20, 600]),
        "queue_bytes": pick([MSS, 3 * MSS, 30 * MSS, NEVER]),
        "random_loss": pick([0.0, 0.0, 0.02, 0.2]),
        "paced": pick([False, False, True]),
        "codel": pick([False, False, True]),
        "ack_every": pick([1, 2, 12]),
        "window": pick([1, 20, *[UNLIMITED] * 4]),
        "send_buffer": pick([2, 40, *[UNLIMITED] * 4]),
        "controller": pick(["cubic", "cubic", "reno", "bbr"]),
    }
    if pick([True, False, False, False]):
        drawn |= {"token_mbps": drawn["mbps"] / 3, "bucket_bytes": pick([1500.0, 30_000.0])}
    names = ["bbr"] if drawn["controller"] == "bbr" else ["none", "hystart", "hystart++", "search-4.1", "best"]
    return simulate(pick(names), **drawn)


@pytest.mark.parametrize("seed", range(150))
def test_any_run_finishes_conserves_its_bytes_and_does_not_beat_the_link(seed):
    setup, outcome = any_run(seed)
    (size,), (took_us,), acks = setup.flow.milestones, outcome.milestones_us, outcome.acks
    assert took_us >= setup.link.rtt_us + (size - 1) * 8 * MSS / setup.link.rates_mbps[0] - 1
    if setup.link.token_mbps:
        assert took_us >= 8 * (size * MSS - setup.link.bucket_bytes) / setup.link.token_mbps
    assert outcome.dropped <= outcome.resent == len(outcome.resent_us)
    assert acks[-1].acked_bytes == acks[-1].sent_bytes == acks[-1].delivered_segments * MSS == size * MSS
    assert acks[-1].transmitted_bytes == (size + outcome.resent) * MSS
    for before, ack in pairwise(acks):
        assert before.time_us <= ack.time_us
        assert before.acked_bytes <= ack.acked_bytes <= ack.delivered_segments * MSS <= ack.sent_bytes
        assert 0 <= ack.in_flight_segments * MSS <= ack.sent_bytes - before.acked_bytes
        assert ack.sent_bytes - ack.acked_bytes <= min(setup.flow.receiver.window, setup.flow.sender.send_buffer) * MSS
    flow = flow_of(setup, outcome)
    if flow.warnings[0].code != "too-little-data":
        exit_s = flow.replay(setup.flow.rule).table.exit_s.fillna(-1e-6)[0]
        assert round(1e6 * exit_s) == outcome.exit_us


@pytest.mark.parametrize("sender", ["cubic", "reno", "bbr"])
@pytest.mark.parametrize(
    "hopeless",
    [{"random_loss": 1.0}, {"token_mbps": 1.0, "bucket_bytes": 100.0}, {"mbps": 1e-9}, {"until_us": 50_000}],
)
def test_a_hopeless_transfer_is_given_up(sender, hopeless):
    setup, outcome = simulate(controller=sender, **hopeless)
    assert outcome.milestones_us == []
    assert "did not finish" in flow_of(setup, outcome).warnings[-1].message


@pytest.mark.parametrize(("mbps", "rtt_ms", "queue"), [(5.0, 100, 60), (20.0, 30, 200), (2.0, 600, 150)])
def test_fitting_a_run_gives_its_path_back(mbps, rtt_ms, queue):
    path = flow_of(*simulate(None, 2500, mbps, rtt_ms, queue_bytes=queue * MSS)).path
    assert (path.kind, path.loss_kind) == ("steady", "overflow")
    assert (path.mbps, path.rtt_ms) == pytest.approx((mbps, rtt_ms), rel=0.01)
    assert path.queue_bytes == pytest.approx(queue * MSS, rel=0.05)


# Rules that drive it


@dataclass
class Sets(st.ExitRule):
    window: object = 30
    exit_frame: int = 200

    def on_ack(self, ack):
        self.set_window(self.window)
        return st.Exit("done") if ack.frame == self.exit_frame else None


def test_a_rule_sees_each_field_under_its_own_name():
    seen = []

    class Looks(st.ExitRule):
        def on_ack(self, ack):
            seen.append(ack)

    simulate(Looks, 100, paced=True)
    # Ten segments leave at once, and one crosses the link each millisecond. The first ACK releases two more.
    expected = {
        "frame": 2, "time_us": 41_000, "clock_us": 41_000, "rtt_us": 41_000, "srtt_us": 40_125,
        "min_rtt_us": 40_000, "acked_bytes": 2 * MSS, "sent_bytes": 12 * MSS, "transmitted_bytes": 12 * MSS,
        "segments": 1, "cwnd_segments": 11, "mss_bytes": MSS, "pacing_rate": 2 * 11 * MSS * 25, "paced": True,
        "app_limited": False, "cwnd_growth": 1, "idle_restart": False, "after_timeout": False, "round": 1,
        "delivered_segments": 2, "in_flight_segments": 11, "sample_segments": 2, "sample_interval_us": 41_000,
        "sample_app_limited": True, "in_recovery": False, "lost_segments": 0, "lost_ranges": 0,
    }  # fmt: skip
    assert seen[1]._asdict() == pytest.approx(expected, abs=1e-9, rel=1e-4)
    assert [type(value) for value in seen[1]] == [type(expected[name]) for name in st.Ack._fields]


def test_losses_reach_their_own_fields():
    last = first_flight_cut_to(7, 10).acks[-1]  # The probe resends the tenth, and two are then marked lost.
    assert (last.in_recovery, last.lost_segments, last.lost_ranges) == (True, 2, 1)
    assert (last.sent_bytes, last.transmitted_bytes) == (10 * MSS, 13 * MSS)


def test_a_simulation_obeys_set_window_and_a_replay_calls_the_rest_an_estimate():
    setup, outcome = simulate(Sets())
    assert {ack.cwnd_segments for ack in outcome.acks[1:200]} == {30}
    assert outcome.exit_window == 30
    assert flow_of(setup, outcome).replay(Sets()).table.exact[0]
    result = flow_of(*simulate()).replay(Sets())
    assert (result.table.exact[0], result.table.first_action_frame[0], result.table.exit_frame[0]) == (False, 1, 200)
    assert "would have set the window from 0.04" in repr(result)


def test_setting_the_usual_window_is_no_action():
    class Usual(st.ExitRule):
        def on_ack(self, ack):
            self.set_window(np.int64(ack.cwnd_segments + ack.cwnd_growth))
            return st.Exit() if ack.frame == 50 else None

    row = flow_of(*simulate()).replay(Usual).table.iloc[0]
    assert (row.exact, row.first_action_frame) == (True, 50)


@pytest.mark.parametrize("window", [0, -3, 2.5, 10**7 + 1, float("nan"), float("inf"), "12", None])
def test_an_absurd_window_is_refused(window):
    with pytest.raises(
        RuleError, match=r"Sets failed at frame 1: .*whole number of segments, from 1 to 10,000,000.*self.set_window"
    ):
        simulate(Sets(window))


@pytest.mark.parametrize("window", [0, 2**32 - 1])
def test_an_absurd_window_at_the_exit_is_refused_only_in_a_simulation(window):
    class Leaves(st.ExitRule):
        def on_ack(self, ack):
            return st.Exit("at once", window)

    with pytest.raises(RuleError, match=f"Leaves left slow start at frame 1 with a window of {window:,} segments"):
        simulate(Leaves)
    assert flow_of(*simulate()).replay(Leaves).table.exit_cwnd_segments[0] == window


@pytest.mark.parametrize("wake_us", [200_000, 199_999.5, np.int64(200_000)])
def test_a_rule_is_not_asked_before_it_wants_to_be(wake_us):
    class Sleeps(st.ExitRule):
        def on_ack(self, ack):
            self.skip_until(wake_us)
            return st.Exit() if ack.frame > 1 else None

    _, outcome = simulate(Sleeps)
    assert outcome.exit_us == min(ack.time_us for ack in outcome.acks if ack.time_us >= 200_000)


def test_none_is_a_rule_by_name_only():
    assert "none" not in [rule.name for rule in [*resolve("all"), *resolve(None)]]
    assert simulate("none", queue_bytes=50 * MSS)[1].acks == simulate(None, queue_bytes=50 * MSS)[1].acks


def test_hystart_plus_plus_grows_by_a_quarter_in_its_conservative_rounds():
    _, outcome = simulate("hystart++", 4000)
    done, acks = outcome.driver.finish(), outcome.acks
    slowly = acks[done.action_index + 1 : done.exit_index]
    assert outcome.exit_window == slowly[0].cwnd_segments + sum(ack.segments for ack in slowly) // 4
    assert 1.25**4 <= outcome.exit_window / slowly[0].cwnd_segments <= 1.25**5


@pytest.mark.parametrize(("paced", "most"), [(False, 8), (True, 12)])
def test_hystart_plus_plus_grows_by_at_most_l_unless_paced(paced, most):
    _, outcome = simulate("hystart++", 600, INSTANT, 400, ack_every=12, paced=paced)
    assert max(ack.cwnd_segments - before.cwnd_segments for before, ack in pairwise(outcome.acks)) == most


def test_search_4_1_drains_to_its_target_sending_one_for_three():
    _, outcome = simulate("search-4.1")
    done, acks = outcome.driver.finish(), outcome.acks
    first, last = acks[done.action_index + 1], acks[done.exit_index]
    assert outcome.exit_window == pytest.approx(1.25 * 42, abs=3)  # Three bins of 14 ms
    assert last.in_flight_segments == pytest.approx(outcome.exit_window, abs=3)
    assert last.sent_bytes - first.sent_bytes == pytest.approx((last.acked_bytes - first.acked_bytes) / 3, abs=2 * MSS)


@pytest.mark.parametrize("rule", ["search-2.0-module", "search-3.1:rollback=true"])
def test_a_rollback_really_happens(rule):
    _, outcome = simulate(rule)
    done = outcome.driver.finish()
    at_exit, after = outcome.acks[done.exit_index : done.exit_index + 2]
    assert after.cwnd_segments == done.exit.cwnd_segments < at_exit.cwnd_segments


@pytest.mark.parametrize("paced", [False, True])
@pytest.mark.parametrize("name", BUILT_IN)
def test_a_rule_acts_on_its_own_run_where_it_does_on_plain_slow_start(name, paced):
    setup, outcome = simulate(name, 2500, paced=paced)
    acted_s = outcome.acks[outcome.driver.finish().action_index].time_us / 1e6
    for flow in (flow_of(setup, outcome), flow_of(*simulate(None, 2500, paced=paced))):
        assert flow.replay(name).table.first_action_s[0] == acted_s


# A run as a flow


def test_a_run_shows_its_window_past_the_exit_and_the_loss():
    setup, outcome = simulate("hystart", 4000, queue_bytes=40 * MSS)
    flow = flow_of(setup, outcome)
    row = flow.replay("hystart").table.iloc[0]
    assert (row.sender_rule, row.sender_exit_s, row.resent_packets) == ("hystart", row.exit_s, outcome.resent)
    assert row.exit_s < row.first_loss_s < flow.acks.time_s.iloc[-1] == outcome.milestones_us[0] / 1e6
    assert flow.acks.cwnd_segments.tolist() == [ack.cwnd_segments for ack in outcome.acks]


def test_other_rules_are_replayed_only_until_the_window_is_first_set():
    table = flow_of(*simulate(Sets(), queue_bytes=100 * MSS)).replay(["search", Sets()]).table
    assert table.status.tolist() == ["censored", "exited"]
    assert table.valid_until_s.tolist() == [0.04, table.exit_s[1]]


@pytest.mark.parametrize("rule", ["search-4.1", "search:thresh=0.2"])
def test_a_run_is_marked_as_predicted_and_so_is_its_log(rule):
    simulated = flow_of(*simulate(rule))
    logged = st.read(io.BytesIO(simulated.kernel_log().to_csv(index=False).encode())).flow()
    for flow in (simulated, logged):
        result = flow.replay(rule)
        for text in (repr(flow), repr(result), result._repr_html_(), repr(result.explain(rule))):
            assert "predicted by simulation" in text
        assert "predicted" in result.table.warnings[0].split(";")
        assert flow.acks.predicted.all()


@pytest.mark.parametrize("kind", KINDS)
def test_each_figure_of_a_run_is_marked_as_predicted(kind):
    figure = blank_figure()
    flow_of(*simulate("search", 4000, queue_bytes=400 * MSS)).replay().plot(kind, ax=figure)
    assert figure.get_suptitle() == "Predicted by simulation"
