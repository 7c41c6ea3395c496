"""Predictions and advice that must not mislead, against runs that were really made and hand arithmetic."""

import json
from statistics import mean

import pytest
from kit.commands import ROOT, SHARED, needs_shared

import searchtrace as st

SLOW = ROOT / "data/web/page-slow"
IW32 = "cubic:initial_window=32"


@pytest.mark.parametrize("recorded", ["cubic", "cubic-iw32"])
def test_a_larger_window_on_a_slow_link_resends_more(recorded):
    """It really takes resends from 28 to 61, because HyStart misses a round by about a millisecond."""
    row = st.what_if(SLOW / f"{recorded}.pcap.gz", "hystart", sender=IW32).table.iloc[0]
    assert row.predicted_resends == pytest.approx(61, rel=0.15)
    assert row.predicted_resends_low < 28 < 61 < row.predicted_resends_high


def test_that_window_is_not_advised():
    rows = st.advise(SLOW / "cubic.pcap.gz", sender=IW32, cache=False, jobs=1)
    assert rows[rows.recommended].sender.tolist() == ["recorded"]


def test_a_self_check_that_misses_the_resends_says_so_and_widens_their_range(monkeypatch):
    monkeypatch.setattr("searchtrace.predict.runs.short_segments", lambda *_: 0)  # HyStart then always fires in time.
    guess = st.what_if(SLOW / "cubic-iw32.pcap.gz", "hystart")
    row = guess.table.iloc[0]
    assert (row.status, row.self_check_resends < 30) == ("predicted", True)
    assert row.predicted_resends_high >= row.recorded_resends
    assert "That is a miss" in str(guess)


def test_the_sample_servers_predictions_meet_its_real_runs():
    clients = json.loads((ROOT / "data/web/server-sample.truth.json").read_text()).values()
    before_s, after_s = (
        sum(mean(run["waiting_s"] for run in client["senders"][sender]) for client in clients)
        for sender in ("cubic", "cubic-iw32")
    )
    row = st.advise(st.sample("server"), sender=IW32, cache=False, jobs=1).iloc[1]
    assert row.busy_change_low < after_s / before_s - 1 < row.busy_change_high


def test_no_range_undercuts_a_typed_rate():
    row = st.what_if("wired:mbps=1", "hystart", sizes_mb=10, runs=3).table.iloc[0]
    assert min(row.predicted_low_s, row.predicted_busy_low_s) >= 80


def test_reno_has_no_exit_rule():
    """HyStart cost the recorded sender 24.5 s, and CUBIC without a rule really took 18.9 s. The queue is unknown."""
    capture = ROOT / "data/paths/geo/hystart.pcap.gz"
    assert st.advise(capture, sender="reno", cache=False, jobs=1).busy_change[1] == pytest.approx(-0.23, abs=0.1)
    with pytest.raises(st.UsageError, match="Reno has no exit rule"):
        st.advise(capture, "search", sender="reno")


def test_a_preset_ssthresh_ends_slow_start():
    row = st.what_if("wired", "none", sizes_mb=1, runs=1, sender="cubic:ssthresh=14").table.iloc[0]
    assert row.predicted_exit_cwnd_segments == 14


@needs_shared
def test_no_rule_is_credited_with_removing_a_saved_ssthresh():
    """The sysctl really took these downloads from 26.5 s to 6.4 s."""
    rows = st.advise(SHARED / "field/site/cached-ssthresh.pcap.gz", cache=False, jobs=1)
    assert rows[rows.rule != "recorded"].busy_change.abs().max() < 0.01
    assert rows.set_index("sender").busy_change["cubic:saved_ssthresh=false"] == pytest.approx(-0.76, abs=0.05)
    assert "tcp_no_ssthresh_metrics_save" in rows.attrs["text"]


@needs_shared
def test_a_simulation_raises_the_application_limited_flag():
    capture = SHARED / "field/site/small-then-large.pcap.gz"
    assert st.what_if(capture, "search-3.1", runs=3).table.predicted_busy_s[0] == pytest.approx(1.87, rel=0.1)
