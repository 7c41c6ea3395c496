"""The model of the path. Expected values are the settings of the simulated or emulated link."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from kit.commands import CAMPAIGN, FLOWS, ROOT, SHARED, needs_shared, rows_of, searchtrace
from kit.files import capture, codes, pcap, plain
from kit.script import handshake
from kit.simulate import connection, download

import searchtrace as st

PATHS = ROOT / "data/paths"


def path_of(source):
    return st.read(source).flow().path


def exit_at(time_s, window=None):
    class ExitAt(st.ExitRule):
        def on_ack(self, ack):
            return st.Exit("chosen", window) if ack.time_us >= time_s * 1e6 else None

    return ExitAt()


def slowing(**more):
    """8 Mb/s for half a second, then 4 Mb/s, and from 1.5 s on 32 Mb/s."""
    service_us = lambda us: 1000 if us < 500_000 else 2000 if us < 1_500_000 else 250  # noqa: E731
    return capture(connection(service_us=service_us, queue=10**6, segments=3000, **more))


def test_a_steady_path_has_its_rate_delay_and_queue():
    path = path_of(io.BytesIO(pcap(plain())))
    assert (path.kind, path.loss_kind) == ("steady", "overflow")
    assert (path.mbps, path.rtt_ms, path.queue_bytes) == pytest.approx((8, 50, 300_000), rel=0.01)
    assert list(path.series.seen) == [False, True]
    assert path.series.time_s[1] == pytest.approx(0.15, abs=0.01)  # The fourth flight, of 80, is the first over 50.


def test_a_sender_that_left_early_shows_the_link_later_and_no_queue_size():
    path = path_of(CAMPAIGN / "leo/hystart-on/run1.pcap.gz")
    (flow,) = json.loads((CAMPAIGN / "leo/hystart-on/run1.truth.json").read_text())["flows"]
    assert (path.kind, path.loss_kind, path.queue_bytes) == ("steady", "none", None)
    assert (path.mbps, path.rtt_ms) == pytest.approx((flow["capacity_mbps"], flow["unloaded_rtt_ms"]), rel=0.02)


def test_a_rate_that_moves_is_followed_where_a_queue_stood():
    path = path_of(slowing())
    series = path.series.set_index("time_s")
    assert (path.kind, path.rtt_ms) == ("varying", pytest.approx(50, abs=1))
    for time_s, mbps in ((0.3, 8), (1.0, 4), (1.7, 32)):
        row = series.iloc[series.index.searchsorted(time_s) - 1]
        assert (row.rate_mbps, row.seen) == (pytest.approx(mbps, rel=0.03), True)
    assert (series.seen.iloc[0], series.rate_mbps.iloc[0]) == (False, pytest.approx(8, rel=0.15))


def test_verdicts_on_a_varying_path():
    early, full = (st.analyze(slowing(), exit_at(time_s)).table.iloc[0] for time_s in (0.1, 1.0))
    assert (early.verdict, full.verdict, full.capacity_source) == ("early", "at-chokepoint", "varying")
    # It was first full at 8 Mb/s, far below the mean of 24 Mb in about 2 s.
    assert (full.capacity_mbps, full.utilization) == (pytest.approx(12, rel=0.03), pytest.approx(1, rel=0.25))
    assert "the rate later rose from 4 to 32 Mb/s" in full.verdict_reason


def test_an_exit_is_early_again_once_the_link_outgrows_a_held_flight():
    table = st.analyze(slowing(receive_window=100), exit_at(1.0)).table
    later = st.analyze(slowing(receive_window=100), exit_at(1.9)).table
    assert (table.verdict[0], later.verdict[0]) == ("at-chokepoint", "early")  # The pipe grew from 25 to 200.


def test_an_exit_on_a_path_that_has_gone_idle_is_early():
    first = download(segments=400)
    second = download(segments=400, start_us=first[-1].us + 150_000, first_byte=400_001)
    resumed_s = next(seg.us for seg in second if not seg.out) / 1e6
    row = st.analyze(capture(handshake(50_000) + first + second), exit_at(resumed_s)).table.iloc[0]
    assert (row.chokepoint_s < 0.2, row.verdict, "gone idle" in row.verdict_reason) == (True, "early", True)


@pytest.mark.parametrize(("window", "fit"), [(2, "under"), (37, "under"), (38, "fits"), (149, "fits"), (151, "over")])
def test_the_window_is_judged_against_the_pipe_of_50(window, fit):
    row = st.analyze(io.BytesIO(pcap(plain())), exit_at(0.3, window)).table.iloc[0]
    assert (row.verdict, row.window_fit) == ("at-chokepoint", fit)


def test_the_rtt_at_the_exit():
    # ACK 20 is for the tenth segment of a flight that left at twice the link's rate, so it waited 5 ms.
    assert st.analyze(io.BytesIO(pcap(plain())), exit_at(0.109)).table.exit_rtt_ms[0] == 55


def test_a_goodput_inside_a_bunch_of_acks_is_flagged():
    segs = connection(extra_delay_us=lambda us: -us % 50_000, segments=200)
    result = st.analyze(capture(segs), exit_at(0.25))
    row = result.table.iloc[0]
    assert ("fragile-goodput" in codes(result), row.goodput_high_mbps > 1.5 * row.goodput_low_mbps) == (True, True)
    assert "fragile-goodput" not in codes(st.analyze(io.BytesIO(pcap(plain())), exit_at(0.25)))


def test_a_given_capacity_never_turns_the_queue_into_the_paths_rtt():
    for given, warned in ((144, True), (2, True), (8.5, False)):
        result = st.analyze(io.BytesIO(pcap(plain())), "search", capacity_mbps=given)
        assert result.table.unloaded_rtt_ms[0] == pytest.approx(50, abs=0.5)
        assert ("capacity-contradicted" in codes(result)) == warned


def test_a_queue_too_short_for_a_burst_gives_no_rule_a_chance():
    result = st.analyze(capture(connection(queue=15)))
    assert "loss-before-chokepoint" in codes(result)


@pytest.mark.parametrize(
    ("file", "kind", "loss_kind", "mbps"),
    [
        (PATHS / "policed/none.pcap.gz", "policed", "policer", 12),
        (PATHS / "codel/none.pcap.gz", "steady", "early", 40),
        pytest.param(
            *(FLOWS / "wired-random-loss.pcap.gz", "steady", "random", 80),
            marks=pytest.mark.xfail(reason="known miss: its one loss fell at the top of a burst, and is `unknown`"),
        ),
    ],
    ids=["policer", "codel", "random"],
)
def test_the_kind_of_loss_on_emulated_links(file, kind, loss_kind, mbps):
    path = path_of(file)
    assert (path.kind, path.loss_kind, path.queue_bytes) == (kind, loss_kind, None)
    assert path.mbps == pytest.approx(mbps * 1448 / 1514, rel=0.03)


def test_a_batch_and_its_cache_keep_the_whole_path():
    Path("x.pcap").write_bytes(slowing().getvalue())
    wanted = st.analyze("x.pcap").table
    for _ in range(2):
        pd.testing.assert_frame_equal(st.batch("x.pcap"), wanted)


def test_an_exported_log_keeps_the_verdicts_on_a_varying_path():
    flow, columns = st.read(slowing()).flow(), ["verdict", "capacity_mbps", "chokepoint_s", "exit_bdp_ratio"]
    read_back = st.read(io.BytesIO(flow.kernel_log().to_csv(index=False).encode())).flow()
    pd.testing.assert_frame_equal(read_back.replay().table[columns], flow.replay().table[columns])


def test_a_mahimahi_trace_has_a_line_for_each_packet():
    st.PathModel(mbps=1448 * 8 / 1000, rtt_ms=20).to_mahimahi("link")  # One packet a millisecond, for a second
    assert Path("link").read_text().split() == [str(ms) for ms in range(1, 1001)]
    Path("link").write_text("\ufeff" + "".join(f"{ms}\r\n" for ms in [*range(1, 101), *range(102, 201, 2)]) + "\n")
    path = st.PathModel.from_mahimahi("link", rtt_ms=20, queue_bytes=1e6)
    assert (path.kind, path.mbps) == ("varying", pytest.approx(0.75 * 11.584))
    assert list(path.series.rate_mbps.round(3).unique()) == [11.584, 5.792]


def trace_of(times_ms):
    np.savetxt("link", times_ms, "%d")
    return st.PathModel.from_mahimahi("link", rtt_ms=20, queue_bytes=1e9)


def download_s(path, segments):
    return st.what_if(path, "none", sizes_mb=[segments * 1448 / 1e6], runs=1).table.predicted_s[0]


def test_a_gap_in_a_mahimahi_trace_is_an_outage():
    path = trace_of(times_ms := [*range(1, 11), *[500] * 20, 1000])
    assert list(path.series.time_s) == [0, 0.01, 0.499, 0.5, 0.999]
    assert list(path.series.rate_mbps) == pytest.approx([11.584, 0, 20 * 11.584, 0, 11.584])
    path.to_mahimahi("again")
    assert list(np.loadtxt("again")) == times_ms


def test_a_mahimahi_trace_is_followed_however_long_the_download():
    # A packet every 20 ms for 300 s, which is 30,000 rows, and then none until 400 s
    path = trace_of([*range(20, 300_001, 20), 400_000])
    assert download_s(path, 15_001 + 5_000) == pytest.approx(400 + 100, abs=0.2)


@pytest.mark.parametrize("seed", range(20))
def test_no_download_ends_before_the_trace_has_offered_its_packets(seed):
    draw = np.random.default_rng(seed)
    times_ms = 1 + draw.choice([0, 1, 4, 30, 700], draw.integers(1, 200), p=[0.4, 0.4, 0.1, 0.07, 0.03]).cumsum()
    laps, last = divmod((segments := int(draw.integers(2, 600))) - 1, len(times_ms))
    assert download_s(trace_of(times_ms), segments) >= (laps * times_ms[-1] + times_ms[last]) / 1000


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no times"),
        ("# downlink\n\n  # 12 Mb/s\n", "no times"),
        ("1700000000000\n1700000000001\n", "epoch"),
        ("1\n1700000000001\n", "offers under 0.001 Mb/s"),
        ("1 2\n3 4\n", "one column"),
        ("1\nfast\n", "cannot be read"),
        ("5\n3\n", "entry 2 goes back"),
    ],
)
def test_a_bad_mahimahi_trace_names_the_cause(text, cause):
    Path("link").write_text(text)
    with pytest.raises(st.InputError, match=cause):
        st.PathModel.from_mahimahi("link", rtt_ms=20)


@pytest.mark.parametrize("wrong", [{"mbps": 0}, {"mbps": "fast"}, {"rtt_ms": None}, {"queue_bytes": -1}])
def test_a_path_made_by_hand_is_checked(wrong):
    with pytest.raises(st.UsageError, match=next(iter(wrong))):
        st.PathModel(**{"mbps": 10, "rtt_ms": 20} | wrong)


def test_the_command():
    Path("x.pcap").write_bytes(slowing().getvalue())
    assert "varying" in searchtrace("path", "x.pcap", "--plot", "path.png").stdout
    assert Path("path.png").stat().st_size > 10_000
    series = rows_of(searchtrace("path", "x.pcap", "--series", "--format", "csv").stdout)
    assert list(series[0]) == ["time_s", "rate_mbps", "seen"]
    times_ms = np.array(searchtrace("path", "x.pcap", "--format", "mahimahi").stdout.split(), int)
    assert np.count_nonzero((times_ms > 600) & (times_ms <= 1400)) == pytest.approx(0.8 * 4e6 / 8 / 1448, rel=0.02)


@needs_shared
@pytest.mark.parametrize("name", ["geo-3.csv.gz", "geo-4.csv.gz", "geo-10.csv.gz"])
def test_an_exit_before_any_loss_on_a_real_geo_link_is_judged_and_is_not_late(name):
    """Nobody recorded these links' rates, so nothing says whether the exit was early."""
    reference = pd.read_csv(SHARED / "acklogs/expected.csv", index_col="file", na_values="censored").loc[name]
    assert pd.isna(reference.first_loss_row) or reference.search < reference.first_loss_row
    row = st.analyze(SHARED / "acklogs" / name, "search").table.iloc[0]
    assert row.exit_frame == reference.search
    assert row.verdict in ("early", "at-chokepoint")
