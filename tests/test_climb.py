"""Links whose rate climbs as the sender pushes. Expected values are the link's settings, or the log's own sums."""

import pandas as pd
import pytest
from kit.commands import SHARED, needs_shared, searchtrace
from kit.files import capture
from kit.network import MSS, ONE_SEGMENT_A_MS
from kit.simulate import connection

import searchtrace as st
from searchtrace.network.stages import DemandLine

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
    ("before", "every_us", "on_demand", "apart_us"),
    [(10, 500, True, 100), (5, 4000, True, 1000), (10, 4000, True, 100), (5, 4000, False, 100)],
)
def test_a_later_rate_comes_once_the_link_was_kept_busy(before, every_us, on_demand, apart_us):
    """A segment a millisecond for 10 ms, so for ten segments; then ten times that. A pair shows the rate."""
    line = DemandLine([0.0, 10_000.0], [ONE_SEGMENT_A_MS, 10 * ONE_SEGMENT_A_MS], 0, 0.0, [on_demand, False])
    left_us = []
    for sent in (*range(before), before, before):
        left_us.append(line.leaves_us(MSS, 1000 + sent * every_us))
        line.take(MSS, left_us[-1])
    assert left_us[-1] - left_us[-2] == pytest.approx(apart_us, abs=2)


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
