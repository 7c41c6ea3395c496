"""Links whose rate climbs as the sender pushes. Expected values are the link's settings, or the log's own sums."""

import json
from statistics import median

import pandas as pd
import pytest
from kit.commands import ROOT, SHARED, needs_shared, rows_of, searchtrace
from kit.files import capture
from kit.network import MSS, ONE_SEGMENT_A_MS
from kit.simulate import connection

import searchtrace as st
from searchtrace.network.stages import DemandLine

VIASAT = ROOT / "data/viasat"
CAPTURE = VIASAT / "hystart.pcap.xz"
REAL_LOGS = sorted([*SHARED.glob("acklogs/*.csv.gz"), *SHARED.glob("field/4g-*")])
JUDGED = ["verdict", "verdict_reason", "window_fit", "chokepoint_s", "capacity_mbps", "capacity_source"]


def exit_with(segments):
    class ExitWith(st.ExitRule):
        def on_ack(self, ack):
            return st.Exit("chosen") if ack.cwnd_segments >= segments else None

    return ExitWith()


def rising(to_mbps):
    """2 Mb/s, a pipe of 12.5 segments, for the first 0.6 s."""
    return connection(service_us=lambda us: 4000 if us < 600_000 else 8000 // to_mbps, queue=10**6, segments=6000)


def test_an_exit_is_judged_against_the_rate_that_the_link_climbed_to():
    early, full = (st.analyze(capture(rising(32)), exit_with(size)).table.iloc[0] for size in (60, 600))
    assert (early.verdict, early.window_fit, full.verdict) == ("early", "under", "at-chokepoint")
    assert (early.capacity_mbps, st.read(capture(rising(32))).flow().path.mbps) == pytest.approx((32, 32), rel=0.03)
    assert early.exit_bdp_ratio == pytest.approx(60 / 200, rel=0.1)
    assert "a queue stood earlier, at 2 Mb/s" in early.verdict_reason


def test_a_rate_that_only_doubles_is_no_climb():
    row = st.analyze(capture(rising(4)), exit_with(30)).table.iloc[0]
    assert (row.verdict, row.window_fit) == ("at-chokepoint", "fits")


def test_an_exported_log_and_the_cache_keep_a_climb(tmp_path):
    source, log = tmp_path / "x.pcap", tmp_path / "x.csv"
    source.write_bytes(capture(rising(32)).getvalue())
    log.write_text(searchtrace("acks", source, "--format", "kernel-log").stdout)
    wanted = st.analyze(source, predict=False).table[JUDGED]
    assert "climbed" in "".join(wanted.verdict_reason)
    for table in (st.analyze(log).table, *(st.batch(str(source), jobs=1, predict=False) for _ in range(2))):
        pd.testing.assert_frame_equal(table[JUDGED], wanted, check_dtype=False, check_categorical=False)


@pytest.mark.parametrize(
    ("before", "every_us", "apart_us"),
    [(17, 500, 100), (12, 500, 1000), (100, 4000, 1000)],
    ids=["pushed for long enough", "not yet", "often idle"],
)
def test_a_later_rate_comes_once_a_queue_has_stood(before, every_us, apart_us):
    """A segment a millisecond, until a queue has stood for a lag of 5 ms and 10 ms more. A pair shows the rate."""
    line = DemandLine([0.0, 10_000.0], [ONE_SEGMENT_A_MS, 10 * ONE_SEGMENT_A_MS], 0, 0.0, 1, 5000.0)
    left_us = []
    for sent in (*range(before), before, before):
        left_us.append(line.leaves_us(MSS, 1000 + sent * every_us))
        line.take(MSS, left_us[-1])
    assert left_us[-1] - left_us[-2] == pytest.approx(apart_us, abs=2)


def test_a_typed_climb_takes_the_time_that_its_doubling_gives():
    """A queue stands from the start. After a lag of 0.1 s, a rate of 2^t Mb/s passes 80 Mb in 5.82 s."""
    path = "wired:mbps=1000,rtt_ms=100,start_mbps=1,doubling_s=1,queue_pipes=100"
    row = st.what_if(path, "none", sizes_mb=10, runs=1, sender="cubic:initial_window=40").table.iloc[0]
    assert row.predicted_busy_s == pytest.approx(0.1 + 5.82 + 0.1, rel=0.02)


@pytest.mark.parametrize(("keys", "remedy"), [("start_mbps=1", "doubling_s"), ("doubling_s=1", "start_mbps")])
def test_a_climb_needs_both_of_its_keys(keys, remedy):
    with pytest.raises(st.UsageError, match=f"Give {remedy} too"):
        st.what_if(f"wired:{keys}", "none", sizes_mb=1)


@pytest.mark.parametrize(("window", "size_mb"), [(3, "0.5"), (10, "10"), (40, "2")])
def test_the_real_viasat_link_with_hystart_off(window, size_mb):
    """From a capture with HyStart on, and on the named path. The real times count from the first data byte."""
    real_s = median(json.loads((VIASAT / "hystart-off.json").read_text())[str(window)][size_mb])
    asked = {"sizes_mb": size_mb, "sender": f"cubic:initial_window={window},send_buffer_mb=60"}
    fitted, named = (st.what_if(source, "none", **asked).table.iloc[0] for source in (CAPTURE, "viasat"))
    assert fitted.predicted_busy_low_s < real_s < fitted.predicted_busy_high_s < 2.5 * fitted.predicted_busy_low_s
    assert [fitted.predicted_busy_s, named.predicted_busy_s] == pytest.approx([real_s] * 2, rel=0.15)


def test_the_named_path_gives_hystarts_real_time():
    row = st.what_if("viasat", "hystart", sizes_mb=10).table.iloc[0]
    assert row.predicted_busy_s == pytest.approx(17.2, rel=0.1)


def test_a_slow_sender_gives_only_a_bound_and_advice_keeps_the_doubt():
    """Without HyStart the real link doubled every 1.1 s."""
    (row,) = rows_of(searchtrace("path", CAPTURE, "--format", "csv").stdout)
    assert 1.1 < float(row["doubling_at_most_s"]) < 2.2
    off = st.advise(CAPTURE, "none", cache=False, jobs=1).iloc[1]
    assert off.busy_change_high < -0.1
    assert off.busy_change_high - off.busy_change_low > 0.25


@needs_shared
@pytest.mark.parametrize("log", REAL_LOGS, ids=lambda log: log.name)
def test_a_capacity_is_never_far_below_the_flows_mean_rate(log):
    rows = pd.read_csv(log, usecols=["now_us", "bytes_acked"], index_col=False).dropna()
    mean_mbps = 8 * rows.bytes_acked.max() / (rows.now_us.diff() % 2**32).sum()
    for mbps in (st.analyze(log, "hystart", predict=False).table.capacity_mbps[0], st.read(log).flow().path.mbps):
        assert pd.isna(mbps) or mbps > 0.75 * mean_mbps


@needs_shared
def test_hystart_leaves_a_real_geo_link_early():
    """With 48 segments, and the same slow start goes on to 73 Mb/s over two RTTs."""
    hystart, search = st.analyze(SHARED / "acklogs/geo-10.csv.gz", ["hystart", "search"]).table.itertuples()
    assert (hystart.verdict, hystart.window_fit, search.verdict) == ("early", "under", "at-chokepoint")
    assert 35 < hystart.capacity_mbps < 90


@needs_shared
def test_a_sender_that_waits_for_its_last_ack_leaves_the_path_idle():
    row = st.analyze(SHARED / "field/exit-on-idle-path-2.pcap.gz", "search").table.iloc[0]
    assert (row.verdict, "gone idle" in row.verdict_reason) == ("early", True)
