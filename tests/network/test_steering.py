"""Rules that set the first flight, the pace and the recovery; Rapid Start against its draft; endless loops."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from kit.network import INSTANT, MSS, flow_of, simulate

import searchtrace as st
from searchtrace.model import limits
from searchtrace.rules import watchdog
from searchtrace.rules.catalog import resolve


class Passive(st.ExitRule):
    def on_ack(self, ack):
        return None


class Opens(Passive):
    def start(self):
        self.set_window(33)


class Paces(st.ExitRule):
    def start(self):
        self.set_pacing_rate(MSS * 100)

    def on_ack(self, ack):
        return st.Exit() if ack.delivered_segments >= 20 else None


class Greets(Passive):
    def on_handshake(self, handshake):
        self.set_window(handshake.cwnd_segments + handshake.rtt_us // 1000)


class Recovers(Passive):
    def window_in_recovery(self, recovery):
        return 17


@pytest.mark.parametrize(("rule", "segments"), [(Passive, 10), (Opens, 33), (Greets, 50), ("rapid-start", 20)])
def test_a_rule_sets_the_first_flight(rule, segments):
    _, outcome = simulate(rule, mbps=INSTANT, tunes_window=False)
    assert sum(time_us < 40_000 for time_us in outcome.sent_us) == outcome.acks[0].cwnd_segments == segments


@pytest.mark.parametrize("paced", [False, True])
def test_a_rules_pace_holds_from_the_first_segment_until_its_exit(paced):
    _, outcome = simulate(Paces, 100, paced=paced)
    assert outcome.sent_us[:20] == [20_000 * (at // 2) for at in range(20)]  # 100 a second, in pairs
    assert outcome.sent_us[-1] < 500_000  # At that pace it would be 980 ms.


def after_recovery(outcome):
    began = next(at for at, ack in enumerate(outcome.acks) if ack.in_recovery)
    return began, next(at for at, ack in enumerate(outcome.acks) if at > began and not ack.in_recovery)


@pytest.mark.parametrize("link", [{"queue_bytes": 40 * MSS}, {"marks": True, "mark_bytes": 20 * MSS}])
def test_a_rule_has_the_window_through_the_first_recovery_and_no_longer(link):
    _, outcome = simulate(Recovers, 5000, **link)
    began, ended = after_recovery(outcome)
    assert {ack.cwnd_segments for ack in outcome.acks[began : ended + 1]} == {17}
    assert min(ack.cwnd_segments for ack in outcome.acks[-500:]) > 30


@pytest.mark.parametrize("rule", [Opens, Paces, Greets, Recovers, "rapid-start"])
def test_a_replay_cannot_obey_and_says_so(rule):
    recorded = flow_of(*simulate(queue_bytes=40 * MSS))
    assert list(recorded.replay([Passive, rule]).table.exact) == [True, False]


@pytest.mark.parametrize("rule", [Opens, Paces])
def test_a_run_with_another_opening_shows_nothing_of_other_rules(rule):
    assert flow_of(*simulate(rule)).replay("hystart").table.status[0] == "censored"


@pytest.mark.parametrize("rate", [0, -1, float("nan"), float("inf"), "fast"])
def test_a_senseless_pace_is_an_error(rate):
    class Bad(st.ExitRule):
        def on_ack(self, ack):
            self.set_pacing_rate(rate)

    with pytest.raises(st.RuleError, match="a pacing rate is None, or from 1"):
        simulate(Bad)


@pytest.mark.parametrize("window", ["17", 0, 2.5])
def test_a_senseless_window_in_recovery_is_an_error(window):
    class Bad(Passive):
        def window_in_recovery(self, recovery):
            return window

    with pytest.raises(st.RuleError, match=r"Bad failed in window_in_recovery: .*whole number"):
        simulate(Bad, queue_bytes=10 * MSS)


def test_bbr_refuses_a_rule_that_replaces_prr():
    with pytest.raises(st.RuleError, match="BBR does not use"):
        simulate("rapid-start", controller="bbr")


# Rapid Start


def test_rapid_start_runs_only_when_named():
    assert resolve("rapid-start") == [st.RapidStart()]
    assert st.RapidStart() not in resolve("all")


def test_rapid_start_spreads_its_first_flight_over_an_rtt_and_triples_it():
    _, outcome = simulate("rapid-start", mbps=INSTANT, rtt_ms=100, tunes_window=False)
    assert outcome.sent_us[:20] == [10_000 * (at // 2) for at in range(20)]
    rounds = [sum(time_us // 100_000 == each for time_us in outcome.sent_us) for each in range(4)]
    assert rounds == [20, 60, 180, 540]


@pytest.mark.parametrize(("min_us", "threshold_us"), [(20_000, 22_000), (100_000, 104_000)])
def test_rapid_start_triples_until_a_whole_rtt_of_samples_is_over_the_threshold(min_us, threshold_us):
    rule, first = st.RapidStart(), simulate()[1].acks[0]._replace(min_rtt_us=min_us, cwnd_segments=50, cwnd_growth=2)
    rule.start()
    # The sender's own growth, to 52, is None.
    for rtts, over_us, window in [(5, 0, 54), (6, 1, 54), (6.01, 1, None), (7, 0, 54)]:
        rule._host.window = None
        rule.on_ack(first._replace(time_us=int(rtts * min_us), rtt_us=threshold_us + over_us))
        assert rule._host.window == window


@pytest.mark.parametrize(
    ("beta", "before", "delivered", "lost", "window"),
    [
        (0.7, 300, 0, 0, 270),  # 9/10
        (0.7, 300, 50, 0, 260),  # 1/5 for each delivered
        (0.7, 300, 0, 50, 225),  # 9/10 for each lost
        (0.5, 300, 30, 60, 190),  # 5/6, 1/3 and 5/6
        (0.7, 300, 100, 200, 70),  # It ends at beta times what the path held, whatever was lost.
        (0.7, 300, 150, 150, 105),
        (0.7, 300, 300, 0, 210),  # After a mark
        (0.7, 300, 10, 290, 70),  # Not below beta/3
        (0.5, 4, 0, 4, 2),
    ],
)
def test_rapid_starts_recovery_has_the_drafts_factors(beta, before, delivered, lost, window):
    assert st.RapidStart().window_in_recovery(st.Recovery(0, before, delivered, lost, beta)) == window


@pytest.mark.parametrize(("controller", "beta"), [("cubic", 0.7), ("reno", 0.5)])
@pytest.mark.parametrize("queue", [50, 200, 400])
def test_rapid_start_leaves_recovery_at_beta_times_the_pipe_and_the_queue(controller, beta, queue):
    _, outcome = simulate(
        "rapid-start", 4000, rtt_ms=200, queue_bytes=queue * MSS, controller=controller, tunes_window=False
    )
    assert outcome.acks[after_recovery(outcome)[1]].cwnd_segments == pytest.approx(beta * (200 + queue), rel=0.03)


# Rules that loop for ever

LOOPS = """import searchtrace as st
class Loops(st.ExitRule):
    def on_ack(self, ack):
        return None
    def {}(self, *given):
        while True: pass
"""
STOPPED = r"Loops failed.*EndlessLoop: one call took over .*loops.py, line 6: while True"


@pytest.fixture
def looping(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "RULE_CALL_S", 0.03)
    monkeypatch.setattr(watchdog, "LOOK_EVERY_S", 0.01)

    def rule(method):
        (tmp_path / "loops.py").write_text(LOOPS.format(method))
        return f"{tmp_path}/loops.py:Loops"

    return rule


@pytest.mark.parametrize("method", ["start", "on_handshake", "on_ack", "window_in_recovery"])
def test_a_loop_in_a_simulation_is_stopped_at_its_line_in_any_thread(looping, method):
    with ThreadPoolExecutor(1) as pool, pytest.raises(st.RuleError, match=STOPPED):
        pool.submit(simulate, looping(method), queue_bytes=10 * MSS).result()


@pytest.mark.parametrize("method", ["start", "on_ack"])
@pytest.mark.filterwarnings("ignore:1 of 1 files gave error rows")
def test_a_loop_in_a_replay_is_an_error_row(looping, method):
    table = st.batch(Path(__file__).parents[2] / "data/flows/wired.pcap.gz", [looping(method), "search"], jobs=1)
    assert list(table.status) == ["error", "exited"]
    assert table.iloc[0].astype(str).str.contains(STOPPED).any()
