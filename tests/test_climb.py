"""Links whose rate climbs as the sender pushes. Expected values are the link's settings, or the log's own sums."""

import pandas as pd
import pytest
from kit.commands import SHARED, needs_shared, searchtrace
from kit.files import capture, pcap
from kit.network import MSS, ONE_SEGMENT_A_MS
from kit.simulate import connection

import searchtrace as st
from searchtrace.network.stages import DemandLine

REAL_LOGS = sorted([*SHARED.glob("acklogs/*.csv.gz"), *SHARED.glob("field/4g-*")])
JUDGED = ["verdict", "verdict_reason", "window_fit", "chokepoint_s", "capacity_mbps", "capacity_source"]


class ExitWith(st.ExitRule):
    segments: int = 30

    def on_ack(self, ack):
        return st.Exit("chosen") if ack.cwnd_segments >= self.segments else None


def rising(to_mbps):
    """2 Mb/s, a pipe of 12.5 segments, for the first 0.6 s."""
    return connection(service_us=lambda us: 4000 if us < 600_000 else 8000 // to_mbps, queue=10**6, segments=6000)


def test_an_exit_is_judged_against_the_rate_that_the_link_climbed_to():
    flow = capture(rising(32))
    early, full = (st.analyze(flow, ExitWith(segments=size)).table.iloc[0] for size in (60, 600))
    assert (early.verdict, early.window_fit, full.verdict) == ("early", "under", "at-chokepoint")
    assert (early.capacity_mbps, st.read(flow).flow().path.mbps) == pytest.approx((32, 32), rel=0.03)
    assert early.exit_bdp_ratio == pytest.approx(60 / 200, rel=0.1)
    assert "a queue stood earlier, at 2 Mb/s" in early.verdict_reason


def test_a_rate_that_only_doubles_is_no_climb():
    row = st.analyze(capture(rising(4)), ExitWith()).table.iloc[0]
    assert (row.verdict, row.window_fit) == ("at-chokepoint", "fits")


def test_an_exported_log_and_the_cache_keep_a_climb(tmp_path):
    source, log = tmp_path / "x.pcap", tmp_path / "x.csv"
    source.write_bytes(pcap(rising(32)))
    log.write_text(searchtrace("acks", source, "--format", "kernel-log").stdout)
    wanted = st.analyze(source).table[JUDGED]
    assert "climbed" in "".join(wanted.verdict_reason)
    for table in (st.analyze(log).table, *(st.batch(str(source), jobs=1).table for _ in range(2))):
        pd.testing.assert_frame_equal(table[JUDGED], wanted, check_dtype=False, check_categorical=False)


@pytest.mark.parametrize(("every_us", "on_demand", "slow"), [(500, True, 10), (4000, True, 10), (4000, False, 3)])
def test_a_later_rate_comes_once_the_link_was_kept_busy(every_us, on_demand, slow):
    """A segment a millisecond for 10 ms, so for ten segments; then ten times that."""
    line = DemandLine([0.0, 10_000.0], [ONE_SEGMENT_A_MS, 10 * ONE_SEGMENT_A_MS], 0, 0.0, [on_demand, False])
    for sent in range(slow - 1):
        line.take(MSS, line.leaves_us(MSS, 1000 + sent * every_us))
    now_us, burst_us = 1000 + (slow - 1) * every_us, []
    for _ in range(3):
        burst_us.append(line.leaves_us(MSS, now_us))
        line.take(MSS, burst_us[-1])
    assert burst_us[0] == pytest.approx(max(now_us, 1000 * slow), abs=2)
    assert burst_us[2] - burst_us[0] == pytest.approx(200, abs=2)


@needs_shared
@pytest.mark.parametrize("log", REAL_LOGS, ids=lambda log: log.name)
def test_a_capacity_is_never_far_below_the_flows_mean_rate(log):
    rows = pd.read_csv(log, usecols=["now_us", "bytes_acked"], index_col=False).dropna()
    mean_mbps = 8 * rows.bytes_acked.max() / (rows.now_us.diff() % 2**32).sum()
    for mbps in (st.analyze(log, "hystart").table.capacity_mbps[0], st.read(log).flow().path.mbps):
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
