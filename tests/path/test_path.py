"""Capacity, chokepoint, verdicts, exit ranges and the RTT spectrum."""

import math
import random
from dataclasses import replace

import pandas as pd
import pytest
from kit.commands import CAMPAIGN, FLOWS
from kit.files import analyze, capture, codes, pcap, plain
from kit.simulate import connection

import searchtrace as st


def exit_on(frame):
    class ExitOn(st.ExitRule):
        def on_ack(self, ack):
            return st.Exit("chosen") if ack.acked_bytes >= 1000 * frame else None

    return ExitOn()


def test_capacity_chokepoint_and_the_figures_at_an_exit():
    row = analyze(pcap(plain()), exit_on(200)).table.iloc[0]
    assert (row.capacity_mbps, row.unloaded_rtt_ms) == pytest.approx((8, 50), rel=0.01)
    # In flight after the nth ACK: 8 + n. Round 3 opens with ACK 31 at 0.150 s, so ACK 42 comes at 0.161 s.
    assert row.chokepoint_s == pytest.approx(0.161, abs=0.002)
    assert (row.exit_cwnd_segments, row.goodput_mbps, row.verdict) == (209, 8, "at-chokepoint")
    assert (row.utilization, row.exit_bdp_ratio) == pytest.approx((1, 209 / 50), rel=0.02)
    assert row.headroom_s == pytest.approx(row.first_loss_s - row.exit_s)
    assert row.headroom_rtts == pytest.approx(row.headroom_s / 0.05)


def test_goodput_interpolates_between_acks():
    # Ten segments leave at 0 s and are acknowledged 4 ms apart from 50 ms; each ACK releases two more.
    # Segments 11 and 12 are held back 1 ms, so the 11th leaves at 51 ms and is acknowledged at 100.
    # At 51 ms the count stood a quarter of the way from the first ACK's 1,000 bytes to the second's 2,000.
    segs = [replace(s, us=51_000) if s.us == 50_000 and s.size else s for s in connection(service_us=4000)]
    row = st.analyze(capture(segs), exit_on(11)).table.iloc[0]
    assert (row.exit_s, row.goodput_mbps) == (0.1, pytest.approx((11_000 - 1250) * 8 / 49_000, abs=1e-5))


def test_an_exit_before_the_path_is_full_is_early():
    # ACK 11 comes at 0.100 s with a sample of 50 ms. At 0.050 s, one segment had been acknowledged.
    row = analyze(pcap(plain()), exit_on(11)).table.iloc[0]
    assert (row.exit_s, row.goodput_mbps, row.verdict) == (0.1, 10 * 8000 / 50_000, "early")
    assert "before the chokepoint" in row.verdict_reason


def test_no_exit_before_the_loss_is_late_unless_the_rule_had_slowed_the_sender():
    table = analyze(pcap(plain()), exit_on(10**6), "hystart++").table
    assert (list(table.status), list(table.verdict)) == (["loss-first"] * 2, ["late", "unknown"])
    assert list(table.exact) == [True, False]


def test_a_given_capacity_overrides_and_says_so():
    result = analyze(pcap(plain()), exit_on(200), capacity_mbps=80)
    assert (result.table.capacity_source[0], result.table.verdict[0]) == ("given", "early")
    assert "80.0 Mb/s (as given)" in repr(result)
    with pytest.raises(st.UsageError, match="capacity"):
        analyze(pcap(plain()), capacity_mbps=float("nan"))


def test_a_stray_loss_on_a_path_that_was_not_full_warns():
    assert codes(st.analyze(capture(connection(rtt_us=400_000, drop=[100])))) == ["loss-before-chokepoint"]
    assert codes(st.analyze(FLOWS / "wired-random-loss.pcap.gz")) == ["loss-before-chokepoint"]


def test_a_plateau_with_no_queue_is_not_capacity():
    noise = random.Random(1)
    path = {"service_us": 1, "receive_window": 32, "segments": 600, "extra_delay_us": lambda us: noise.uniform(0, 3000)}
    result = st.analyze(capture(connection(**path)), "search")
    row = result.table.iloc[0]
    assert pd.isna(row.capacity_mbps)
    assert pd.isna(row.utilization)
    assert (row.status, row.verdict) == ("exited", "unknown")
    assert row.capacity_unknown in repr(result)


def test_with_no_capacity_an_exit_is_early_if_the_flow_later_got_much_more():
    noise = random.Random(1)
    segs = connection(service_us=1, segments=900, extra_delay_us=lambda us: noise.uniform(0, 3000))
    row = st.analyze(capture(segs), exit_on(20)).table.iloc[0]
    assert pd.isna(row.capacity_mbps)
    assert (row.verdict, "later got" in row.verdict_reason) == ("early", True)


def test_a_range_holds_the_plain_exit_and_the_kernels_and_is_repeatable():
    run = CAMPAIGN / "lte/hystart-off/run3.pcap.gz"  # The kernel's SEARCH exited at 0.243929 s.
    result = st.analyze(run, ["search", "hystart"], jitter_us=20)
    search, hystart = result.table.itertuples()
    assert search.exit_low_s <= search.exit_s <= search.exit_high_s
    assert search.exit_low_s - 1e-4 <= 0.243929 <= search.exit_high_s + 1e-4
    assert (search.warnings, "fragile-exit" in hystart.warnings) == ("fragile-exit", False)
    assert "search is fragile" in repr(result)
    pd.testing.assert_frame_equal(result.table, st.analyze(run, ["search", "hystart"], jitter_us=20).table)


def test_replays_that_do_not_exit_are_counted():
    class Narrow(st.ExitRule):
        def on_ack(self, ack):
            return st.Exit() if ack.acked_bytes == 1000 and ack.rtt_us >= 50_000 else None

    result = analyze(pcap(plain()), Narrow, jitter_us=20)
    assert "(steady)!" not in repr(result)
    assert 0.2 < result.table.exit_share[0] < 0.8
    assert "exits in only" in repr(result)


@pytest.mark.parametrize(
    ("file", "hz"),
    [
        (st.sample(), 0.5),
        (FLOWS / "geo.pcap.xz", 0.5),
        (CAMPAIGN / "leo/hystart-off/run1.pcap.gz", 10),
        (FLOWS / "wired.pcap.gz", None),
    ],
)
def test_the_spectrum_finds_the_emulated_links_wave(file, hz):
    found = st.read(file).flow().spectrum()
    assert (found.status, found.frequency_hz) == (
        ("oscillation", pytest.approx(hz, rel=0.03)) if hz else ("none", None)
    )


def test_the_spectrum_of_built_traces():
    def spectrum(**path):
        return st.read(capture(connection(queue=900, **path))).flow().spectrum()

    wave = spectrum(extra_delay_us=lambda us: 4000 + 4000 * math.sin(2 * math.pi * 6 * us / 1e6))
    assert (wave.frequency_hz, wave.amplitude_ms, wave.period_rtts) == pytest.approx((6, 4, 1 / 6 / 0.05), rel=0.05)
    noise = random.Random(2)
    assert spectrum(extra_delay_us=lambda us: noise.uniform(0, 4000)).status == "none"
    assert spectrum(segments=100).status == "too-short"


def test_a_coarse_clock_proves_no_rate():
    segs = [replace(seg, us=seg.us // 10_000 * 10_000) for seg in connection(service_us=1, segments=900)]
    row = st.analyze(capture(segs), exit_on(20)).table.iloc[0]
    assert (row.warnings, row.verdict) == ("coarse-clock;fragile-goodput", "unknown")
