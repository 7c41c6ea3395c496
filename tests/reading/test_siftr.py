"""FreeBSD's siftr log. The download has an RTT of 50 ms, and one segment of 1000 bytes passes each millisecond."""

import csv
import gzip
import io
import lzma

import pandas as pd
import pytest
from kit import files
from kit.commands import SHARED, needs_shared
from kit.siftr_logs import FIRST_LINE, line, lines, log
from kit.simulate import connection

import searchtrace as st

SCRIPT = connection()
LOG = log(SCRIPT)


def read(content):
    return st.read(io.BytesIO(content.encode() if isinstance(content, str) else content))


def rows(content, rules="hystart"):
    return read(content).flow().replay(rules, predict=False).table


def row(content):
    return rows(content).iloc[0]


def codes(content):
    return [notice.code for notice in read(content).flow().warnings]


@pytest.mark.parametrize("is_old", [False, True])
def test_each_rule_exits_as_on_the_capture_and_is_marked_as_an_estimate(is_old):
    captured = rows(files.pcap(files.ip_frames(SCRIPT), 101), "all").set_index("rule").drop("search-freebsd")
    logged = rows(log(SCRIPT, is_old=is_old), "all").set_index("rule").drop("search-freebsd")
    assert captured.exit_s.count() > 8
    columns = ["exit_s", "exit_cwnd_segments", "verdict", "first_loss_s", "valid_until_s", "min_rtt_ms", "mss_bytes"]
    pd.testing.assert_frame_equal(logged[columns], captured[columns])
    assert not logged.exact.any()
    assert logged.resent_packets.isna().all()


@pytest.mark.parametrize(("is_old", "units_per_ms"), [(False, 1000), (True, 32)])
def test_the_smoothed_rtt_is_the_kernels_after_each_ack(is_old, units_per_ms):
    acks = read(log(SCRIPT, is_old=is_old, srtt=lambda acks: (70 + acks) * units_per_ms)).flow().acks
    assert list(acks.srtt_us[:3]) == [71_000, 72_000, 73_000]
    assert list(acks.rtt_us[:3]) == [50_000, 51_000, 52_000]


def test_search_freebsd_follows_the_kernels_smoothed_rtt():
    """Its window is 3.5 RTTs, so one of 10 s never fills."""
    assert rows(LOG, "search-freebsd").exit_s.notna().all()
    assert rows(log(SCRIPT, srtt=lambda acks: 10**7), "search-freebsd").exit_s.isna().all()


def test_a_preset_ssthresh_below_the_first_window_leaves_no_slow_start():
    found = row(log(connection(segments=100, ssthresh=8), ssthresh=8000))
    assert (found.valid_until_s, found.status) == (0, "censored")
    assert "no-slow-start" in found.warnings
    assert "preset ssthresh" in found.verdict_reason


def test_the_replay_ends_where_the_window_reaches_ssthresh():
    found = row(log(connection(segments=100, ssthresh=15), ssthresh=15_000))
    assert (found.valid_until_s, found.valid_until_reason) == (0.054, "sender-exit")  # The fifth ACK
    assert found.sender_exit_cwnd_segments == 15


def test_an_ecn_echo_ends_the_replay_and_is_no_loss():
    found = row(log(connection(segments=100), mark_at=7))
    assert (found.valid_until_s, found.valid_until_reason, found.first_ecn_s) == (0.056, "ecn", 0.056)
    assert pd.isna(found.first_loss_s)


def after_two_acks(*more):
    opening = [
        line("o", 0, window=12_000, flight=0, buffered=90_000),
        line("i", 50_000, window=12_000, flight=12_000, buffered=90_000),
        line("i", 51_000, window=13_000, flight=11_000, buffered=89_000),
    ]
    return "".join([*opening, *more])


@pytest.mark.parametrize(("window", "ssthresh", "reason"), [(2000, 7000, "loss"), (14_000, 1 << 30, "end")])
def test_a_timeout_is_a_loss_unless_the_kernel_takes_it_back(window, ssthresh, reason):
    timed_out = {"window": 1000, "flight": 10_000, "buffered": 88_000, "ssthresh": 7000, "rto": 600_000}
    found = row(
        after_two_acks(
            line("o", 51_001, window=14_000, flight=10_000, buffered=88_000),
            line("o", 351_000, **timed_out),
            line("i", 360_000, **timed_out),
            line("o", 360_010, window=window, flight=9000, buffered=87_000, ssthresh=ssthresh),
        )
    )
    assert (found.valid_until_s, found.valid_until_reason) == (0.351, reason)
    assert pd.isna(found.first_loss_s) == (reason == "end")


def test_a_window_of_one_segment_after_an_ecn_echo_is_no_loss():
    found = row(after_two_acks(line("o", 51_010, window=1000, flight=10_000, buffered=88_000, flags=0x2000_0000)))
    assert found.valid_until_reason == "ecn"
    assert pd.isna(found.first_loss_s)


def test_slower_growth_ends_the_replay():
    found = row(after_two_acks(line("o", 51_010, window=13_250, flight=10_000, buffered=88_000)))
    assert (found.valid_until_s, found.valid_until_reason) == (0.051, "sender-exit")


def test_a_full_receive_window_is_reported():
    assert "receive-window-limited" in codes(log(connection(segments=400, receive_window=32), peer_window=32_000))


def test_what_the_log_cannot_show_is_left_out():
    flow = read(log(connection(segments=100, ssthresh=15), ssthresh=15_000)).flow()
    assert flow.replay("search", capacity_mbps=8).table.predicted_exit_s.isna().all()
    with pytest.raises(st.UnfitError, match="cannot be timed"):
        _ = flow.responses


@pytest.mark.parametrize(
    "saved",
    [
        gzip.compress(LOG.encode()),
        lzma.compress(LOG.encode(), preset=0),
        LOG.replace("\n", "\r\n"),
        LOG.encode("utf-16"),
        LOG.replace(",", ";"),
        "Run 3, on the test bed\n\n" + LOG,
        "".join(lines(SCRIPT)),
    ],
    ids=["gzip", "xz", "crlf", "utf-16", "semicolons", "title", "grep"],
)
def test_the_way_it_was_saved_changes_nothing(saved):
    found, expected = (read(content).flow().acks for content in (saved, LOG))
    with_line_numbers = ["frame", "flow_facts"]
    pd.testing.assert_frame_equal(found.drop(columns=with_line_numbers), expected.drop(columns=with_line_numbers))


@pytest.mark.parametrize("extra", [1, 30, 100])
def test_a_log_that_is_cut_short_is_used_up_to_its_last_whole_line(extra):
    found = row(LOG[: LOG.index("\n", len(LOG) // 2) + 1 + extra])
    assert found.exit_s == row(LOG).exit_s
    assert found.valid_until_reason == "end"
    assert "truncated-file" in found.warnings


def test_connections_are_told_apart_and_chosen():
    both = [*lines(SCRIPT), *lines(connection(segments=100, rtt_us=20_000), client=("198.51.100.7", 40001))]
    capture = read("".join(sorted(both, key=lambda text: text.split(",")[1])))
    assert list(capture.flows.dport) == [40000, 40001]
    assert (capture.flow().acks.rtt_us[0], capture.flow(40001).acks.rtt_us[0]) == (50_000, 20_000)
    assert "shared-path" in [notice.code for notice in capture.flow().warnings]
    with pytest.raises(st.InputError, match="no flow that matches"):
        capture.flow(1)


def test_ports_that_are_used_again_make_another_flow():
    closing = line("i", 10**7, window=1000, flight=0, buffered=0, state=9)
    assert len(read(LOG + LOG).flows) == 2
    assert len(read("".join([*lines(SCRIPT), closing, *lines(SCRIPT)])).flows) == 2


@pytest.mark.parametrize("every", [2, 3, 10])
def test_a_log_that_skips_packets_is_not_replayed(every):
    assert read("".join(list(lines(SCRIPT))[::every])).flows.unfit[0] == "siftr-gaps"


def test_a_log_that_began_late_is_not_replayed():
    assert codes("".join(list(lines(SCRIPT))[50:]))[0] == "siftr-late"


def test_an_exported_log_keeps_its_exits_and_their_mark():
    found = row(read(LOG).flow().kernel_log().to_csv(index=False))
    assert (found.exit_s, found.exact) == (row(LOG).exit_s, False)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (FIRST_LINE.format("1.3.0"), "no packets"),
        ("".join(lines(SCRIPT, is_old=True)), "RTTs in ticks"),
        (LOG.replace(".050000,", ".05,"), "six decimals"),
        (LOG.replace(",10000,", ",1e4,"), "line 2 has '1e4'"),
        (LOG.replace(",63\ni", "\ni"), "cells"),
        (LOG.replace("\ni", "\nx"), "not one of siftr's"),
    ],
    ids=["empty", "no unit", "rounded", "no count", "short line", "strange line"],
)
def test_a_bad_log_is_refused_with_the_cause(content, message):
    with pytest.raises(st.InputError, match=message):
        read(content)


@needs_shared
def test_real_logs_give_the_kernels_end_of_slow_start():
    folder = SHARED / "captures/others"
    truths = [one for one in csv.DictReader((folder / "truth.csv").read_text().splitlines()) if "bsd" in one["file"]]
    found = [row((folder / one["file"].replace("pcap", "siftr")).read_bytes()) for one in truths]
    expected = [float(one["slow_start_end_s"]) for one in truths]
    assert [one.valid_until_s for one in found] == pytest.approx(expected, abs=0.002)
    assert not any("siftr-gaps" in one.warnings for one in found)
