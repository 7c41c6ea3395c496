"""Rules that hold other rules, what a resumed start needs, and buffers that set a result."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import pytest
from kit.commands import FLOWS
from kit.network import INSTANT, MSS, flow_of, simulate

import searchtrace as st
from searchtrace.rules.catalog import resolve

LONG = "wired:mbps=100,rtt_ms=600"


@dataclass
class Wraps(st.ExitRule):
    inner: st.ExitRule = field(default_factory=st.HyStartPlusPlus)

    def start(self):
        self.inner.start()

    def on_ack(self, ack):
        return self.inner.on_ack(ack)


class MakesItLate(st.ExitRule):
    def start(self):
        self.inner = []

    def on_ack(self, ack):
        if not self.inner:
            self.inner.append(Wraps())
            self.inner[0].start()
        return self.inner[0].on_ack(ack)


class WrapsEveryMethod(Wraps):
    def on_handshake(self, handshake):
        self.inner.on_handshake(handshake)

    def window_in_recovery(self, recovery):
        return self.inner.window_in_recovery(recovery)


class Declines(st.ExitRule):
    def on_ack(self, ack):
        return None

    def window_in_recovery(self, recovery):
        return None


@pytest.fixture
def resume(tmp_path):
    guide = (Path(__file__).parents[2] / "docs/own-rule.md").read_text()
    (tmp_path / "resume.py").write_text(re.search(r"# resume.py\n(.*?)```", guide, re.DOTALL)[1])
    return f"{tmp_path}/resume.py:Resume"


def sends(rule):
    return simulate(rule, 3000, queue_bytes=200 * MSS)[1].sent_us


@pytest.mark.parametrize(
    ("outer", "inner"),
    [(Wraps, "hystart++"), (MakesItLate, "hystart++"), (WrapsEveryMethod(st.RapidStart()), "rapid-start")],
)
def test_a_rule_inside_another_steers_as_it_does_alone(outer, inner):
    assert sends(outer) == sends(inner) != sends(None)


def test_a_rule_that_was_driven_by_hand_still_steers_inside_another():
    inner = st.HyStartPlusPlus()
    inner.set_window(5)
    assert sends(Wraps(inner)) == sends("hystart++")


def test_a_replay_marks_the_estimate_of_a_rule_inside_another():
    table = flow_of(*simulate(segments=5000)).replay([Wraps, "hystart++"], predict=False).table
    assert table.first_action_s[0] == table.first_action_s[1] > 0
    assert list(table.exact) == [False, False]


@pytest.mark.parametrize(("inner", "exact"), [("search", True), ("search-3.1", False), ("search-freebsd", False)])
def test_a_rule_is_no_more_exact_than_the_one_inside_it(inner, exact):
    table = st.analyze(FLOWS / "wired.pcap.gz", [Wraps(resolve(inner)[0]), inner], predict=False).table
    assert table.exit_s[0] == table.exit_s[1]
    assert list(table.exact) == [exact, exact]


def test_a_rule_inside_another_cannot_make_it_miss_acks():
    class Counts(Wraps):
        def on_ack(self, ack):
            self.seen = getattr(self, "seen", 0) + 1
            self.inner.on_ack(ack)
            return st.Exit() if self.seen == 50 else None

    assert simulate(Counts(st.Search()))[1].exit_ack.frame == 50


def test_none_leaves_the_recovery_to_the_sender():
    assert sends(Declines) == sends(None)


@pytest.mark.parametrize("controller", ["cubic", "reno"])
def test_a_rule_can_leave_a_recovery_in_slow_start(controller):
    class Retreats(Declines):
        def window_in_recovery(self, recovery):
            self.set_ssthresh(35)
            return 10

    acks = simulate(Retreats, 3000, queue_bytes=40 * MSS, controller=controller)[1].acks
    began = next(at for at, ack in enumerate(acks) if ack.in_recovery)
    first, *later = [ack for ack in acks[began:] if not ack.in_recovery]
    assert first.cwnd_segments <= 12
    # Slow start adds the other 25 segments as 25 are acknowledged. Avoidance then takes many for each.
    after = next(ack for ack in later if ack.delivered_segments >= first.delivered_segments + 35)
    assert after.cwnd_segments in (35, 36)


def test_ssthresh_is_refused_outside_a_recovery():
    class Early(st.ExitRule):
        def on_ack(self, ack):
            self.set_ssthresh(50)

    with pytest.raises(st.RuleError, match="only in window_in_recovery"):
        simulate(Early)


def test_the_resumed_start_jumps_to_half_its_saved_window(resume):
    _, outcome = simulate(f"{resume}:saved_rtt_ms=100", mbps=INSTANT, rtt_ms=100, tunes_window=False)
    assert sum(100_000 <= time_us < 200_000 for time_us in outcome.sent_us) == pytest.approx(500, abs=20)


def test_a_saved_window_helps_near_the_pipe_and_harms_far_above_it(resume):
    # The pipe is 5 Mb/s times 600 ms, or 259 segments.
    path = "wired:mbps=5,rtt_ms=600,queue_pipes=0.5,first_receive_window_kb=30000"
    rules = ["hystart++", f"{resume}:saved_window=260", f"{resume}:saved_window=4000"]
    plain, fitting, too_large = st.what_if(path, rules, sizes_mb=4, runs=3).table.itertuples()
    assert fitting.predicted_s < plain.predicted_s
    assert too_large.predicted_resends > 1000 + fitting.predicted_resends
    assert too_large.predicted_s > 1.5 * plain.predicted_s


def test_an_ample_first_receive_window_lets_a_first_flight_carry_it_all():
    found = st.what_if(f"{LONG},first_receive_window_kb=2000", "none", sizes_mb=1, sender="cubic:initial_window=700")
    assert found.table.predicted_s[0] == pytest.approx(2 * 0.6 + 8 / 100, rel=0.02)  # Two RTTs, and 1 MB on the link
    assert "buffer-limited" not in str(found.warnings)


@pytest.mark.parametrize(
    ("path", "sender", "buffer"),
    [
        (LONG, "cubic:initial_window=700", "the client's first receive window"),
        (f"{LONG},receive_buffer_mb=0.1", "cubic", "the client's receive buffer"),
        (LONG, "cubic:send_buffer_mb=0.05", "the send buffer"),
    ],
)
def test_a_buffer_that_sets_the_time_is_named(path, sender, buffer):
    found = st.what_if(path, "none", sizes_mb=1, sender=sender, runs=1)
    assert [each.detail for each in found.warnings if each.code == "buffer-limited"] == [f"For none, that is {buffer}."]
