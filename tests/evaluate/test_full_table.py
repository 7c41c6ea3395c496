"""What `analyze` predicts where a replay cannot tell, against hand arithmetic and senders that really ran."""

import json
import re
from dataclasses import dataclass

import pandas as pd
import pytest
from kit.commands import FLOWS, ROOT, SHARED, needs_shared, rows_of, searchtrace
from kit.files import capture
from kit.simulate import connection

import searchtrace as st
from searchtrace.model.columns import RESULT
from searchtrace.present.chosen_columns import chosen_columns

PATHS = ROOT / "data/paths"
GEO = PATHS / "geo/hystart.pcap.gz"


@dataclass
class LeavesAt(st.ExitRule):
    segments: int

    def on_ack(self, ack):
        return st.Exit("reached") if ack.cwnd_segments >= self.segments else None


def by_hand(rules, **path):
    """The kit's link passes a segment in a millisecond, and its pipe holds 50."""
    return [row for _, row in st.analyze(capture(connection(**path)), rules).table.iterrows()]


def test_an_exit_after_the_data_ended_is_predicted_as_if_it_had_gone_on():
    """The link is busy from the fourth round, at 150 ms and a window of 80, and each ACK adds a segment from then."""
    (row,) = by_hand([LeavesAt(400)], segments=200, queue=10**6)
    assert (row.status, row.predicted_status, row.predicted_verdict) == ("no-exit", "exited", "at-chokepoint")
    assert pd.isna(row.exit_s)
    assert row.predicted_exit_low_s < 0.200 + (400 - 80) / 1000 < row.predicted_exit_high_s
    assert row.predicted_exit_s == pytest.approx(0.520, abs=0.015)
    assert row.predicted_goodput_mbps == pytest.approx(8, rel=0.05)
    assert row.predicted_exit_queue_ms == pytest.approx(400 - 50, abs=10)


def test_a_queue_that_never_overflowed_gives_a_bound_and_no_headroom():
    """At most about 100 segments waited. That many are queued at a window of 150, and the loss shows 150 ms later."""
    early, late = by_hand([LeavesAt(40), LeavesAt(600)], segments=300, queue=10**6)
    assert pd.isna([early.predicted_headroom_rtts, late.predicted_headroom_rtts, late.predicted_avoids_loss]).all()
    assert early.predicted_headroom_at_least_s == pytest.approx(0.270 + 0.150 - early.exit_s, abs=0.03)
    assert late.predicted_headroom_at_least_s == 0


def test_the_loss_comes_first_in_a_queue_of_known_size():
    """The sender left at 60 segments and crept up until a queue of 45 overflowed. Slow start does that sooner."""
    (row,) = by_hand([LeavesAt(400)], segments=3000, queue=45, ssthresh=60)
    assert (row.status, row.predicted_status, row.predicted_verdict) == ("censored", "loss-first", "late")
    assert pd.isna(row.predicted_exit_s)


def test_avoids_loss_and_the_queue_of_a_replayed_exit():
    """The queue of 300 first drops at a window of 350, and the loss shows only when the window has doubled."""
    idle, in_time, too_late = by_hand([LeavesAt(30), LeavesAt(200), LeavesAt(500)])
    assert [row.avoids_loss for row in (idle, in_time, too_late)] == [True, True, False]
    assert (too_late.verdict, too_late.headroom_s > 0) == ("at-chokepoint", True)
    assert [row.exit_queue_ms for row in (idle, in_time, too_late)] == pytest.approx([0, 150, 450], abs=3)
    assert pd.isna([too_late.predicted_status, too_late.predicted_headroom_rtts]).all()


def test_a_rule_keeps_what_it_learnt_from_the_recorded_acks():
    @dataclass
    class CountsAcks(st.ExitRule):
        def start(self):
            self.first_rtt_us, self.last = None, None

        def on_ack(self, ack):
            self.first_rtt_us = self.first_rtt_us or ack.rtt_us
            if self.last:
                assert ack.time_us >= self.last.time_us
                assert 0 <= ack.acked_bytes - self.last.acked_bytes <= 10 * ack.mss_bytes
                assert ack.sent_bytes >= self.last.sent_bytes
            self.last = ack
            return st.Exit(f"first RTT {self.first_rtt_us}") if ack.cwnd_segments >= 500 else None

    row = st.analyze(GEO, CountsAcks).table.iloc[0]
    assert row.predicted_reason == f"first RTT {round(1e3 * row.initial_rtt_ms)}"


def test_a_rule_that_fails_in_the_simulation_keeps_its_replay():
    @dataclass
    class FailsLater(st.ExitRule):
        def on_ack(self, ack):
            return st.Exit() if 1 / (ack.cwnd_segments < 100) < 0 else None

    row = st.analyze(GEO, FailsLater).table.iloc[0]
    assert (row.status, pd.isna(row.predicted_status)) == ("censored", True)
    assert "ZeroDivisionError" in row.predicted_reason


MISSES = pytest.mark.xfail(strict=True, reason="On this link, bunched ACKs move the exit by more than a round.")


@pytest.mark.parametrize(
    ("path", "rule"),
    [
        ("geo", "search"),
        ("leo", "search"),
        ("lte", "best"),
        pytest.param("lte", "search", marks=MISSES),
        pytest.param("lte", "hystart++", marks=MISSES),
    ],
)
def test_against_the_sender_that_really_ran_the_rule(path, rule):
    truth = json.loads((PATHS / path / "truth.json").read_text())
    real_s = sorted(run["slow_start_end"]["time_s"] for run in truth["senders"][rule]["runs"])
    row = st.analyze(PATHS / path / "hystart.pcap.gz", rule).table.iloc[0]
    slack_s = max(1.5 * truth["unloaded_rtt_ms"] / 1e3, 0.15 * real_s[0])
    assert real_s[0] - slack_s <= row.predicted_exit_s <= real_s[-1] + slack_s
    assert row.valid_until_s <= row.predicted_exit_low_s <= real_s[-1]
    assert row.predicted_exit_high_s >= real_s[0]


def test_predictions_leave_the_replayed_columns_alone():
    full, replayed = (st.analyze(GEO, predict=choice).table for choice in (None, False))
    predicted = [name for name in full if name.startswith("predicted_")]
    assert full.predicted_status.notna().tolist() == [True, False, True, True]
    assert replayed[predicted].isna().all(axis=None)
    pd.testing.assert_frame_equal(full.drop(columns=predicted), replayed.drop(columns=predicted))


def test_all_flows_are_predicted_only_on_request():
    assert st.analyze(GEO, "search", flow="all").table.predicted_status.isna().all()
    assert st.analyze(GEO, "search", flow="all", predict=True).table.predicted_status.notna().all()
    assert st.analyze(GEO, "search", flow=8443).table.predicted_status.notna().all()


def test_a_batch_predicts_the_same_with_and_without_its_cache():
    alone = st.analyze(GEO).table.filter(like="predicted_")
    for _ in range(2):
        pd.testing.assert_frame_equal(st.batch(GEO, jobs=1).filter(like="predicted_"), alone)


def test_the_text_keeps_the_two_apart_and_warns_of_no_stock_sender():
    done = searchtrace("analyze", GEO, "-o", "rows.csv")
    bases = {line.split()[0]: line.split()[1] for line in done.stdout.splitlines()[5:9]}
    assert bases == {"search": "predicted", "hystart": "replayed", "hystart++": "predicted", "best": "predicted"}
    assert "3 of 4 rows are predicted" in done.stdout
    assert "censored" not in done.stdout
    assert done.stderr == "Wrote rows.csv.\n"
    assert set(st.load_results("rows.csv").warnings) == {"sender-left-slow-start"}


def test_a_slow_start_past_the_limit_is_not_simulated(monkeypatch):
    monkeypatch.setattr("searchtrace.model.limits.PREDICTED_SEGMENTS", 300)
    (row,) = by_hand([LeavesAt(400)], segments=200, queue=10**6)
    assert pd.isna(row.predicted_status)
    assert "past the limit of 300 segments" in row.predicted_reason


def test_an_unknown_rate_is_said_in_a_sentence():
    text = str(st.analyze(capture(connection(segments=25, service_us=1))))
    assert "The path's rate is unknown, because" in text
    assert "Nothing is predicted for search, hystart, hystart++ and best" in text


@needs_shared
def test_search_is_too_late_on_the_satellite_link():
    """Its lost segment left 0.9 s before the exit, and all five real SEARCH senders lost packets there."""
    result = st.analyze(SHARED / "captures/paths/geo/none.pcap.gz", "search")
    assert result.table.avoids_loss.tolist() == [False]
    assert "too late to avoid the loss" in str(result)


def test_columns_are_chosen_for_any_format_and_command():
    wired = FLOWS / "wired.pcap.gz"
    rows = rows_of(searchtrace("analyze", wired, "--columns", "Exit_S, rule", "--format", "csv").stdout)
    assert list(rows[0]) == ["exit_s", "rule"]
    heading = searchtrace("analyze", wired, "--columns", "short").stdout.splitlines()[0].split()
    assert heading[:5] == ["file", "rule", "exit_s", "goodput_mbps", "headroom_rtts"]
    assert searchtrace("path", wired, "--columns", "path_kind").stdout.split() == ["path_kind", "steady"]
    assert "Did you mean 'exit_s'" in searchtrace("analyze", wired, "--columns", "exits", status=2).stderr
    assert "fixed layout" in searchtrace("path", wired, "--columns", "file", "--format", "mahimahi", status=2).stderr


def test_an_exit_needs_the_queue_that_it_built_before_it_rolled_its_window_back():
    """A flight of 600 segments of 1,000 bytes leaves 550 kB outside the pipe, whatever window the rule leaves with."""

    class RollsBack(st.ExitRule):
        def on_ack(self, ack):
            return st.Exit("reached", 50) if ack.cwnd_segments >= 600 else None

    text = str(st.analyze(capture(connection(segments=300, queue=10**6)), RollsBack))
    assert int(text.partition("RollsBack needs ")[2].split()[0]) == pytest.approx(550, abs=20)


def test_a_replayed_exit_lacks_only_its_headroom_where_nothing_can_be_simulated():
    text = str(st.analyze(FLOWS / "wired-small-rwnd.pcap.gz", ["search", "hystart"]))
    assert "No headroom is predicted for search, because" in text
    assert "Nothing is predicted" not in text


def test_columns_may_be_a_pasted_list_or_a_pattern():
    def names(text):
        return [column.name for column in chosen_columns(text, RESULT)]

    assert names("""["rule", 'exit_s']""") == ["rule", "exit_s"]
    assert names("rule,predicted_exit_*_s") == ["rule", "predicted_exit_low_s", "predicted_exit_high_s"]
    assert names("all") == [column.name for column in RESULT]
    assert {"exact", "dst", "dport"} <= set(names("short"))  # They mark an estimate, and tell a file's flows apart.


def test_a_jittered_exit_is_printed_within_its_range():
    text = searchtrace("analyze", FLOWS / "wired-hystart-on.pcap.gz", "-a", "best", "--jitter-us", "20").stdout
    exit_s, low_s, high_s = map(float, re.search(r"([\d.]+) s \(([\d.]+)-([\d.]+)\)", text).groups())
    assert low_s <= exit_s <= high_s
