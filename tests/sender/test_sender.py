"""Pauses, needless timeouts, senders other than Linux, and stated windows. Expected values are worked by hand."""

import io
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from kit.files import capture
from kit.script import Seg, handshake, parse
from kit.simulate import connection, download

import searchtrace as st

FIELD = Path(__file__).parents[2] / "data/field"
MSS = 1000


def flow_of(segs, **how):
    return st.read(capture(segs, **how)).flow()


def acks_of(flow):
    """With the fields that only rules see."""
    return pd.DataFrame(flow._trace.acks)


def row_of(flow, rule="search"):
    return flow.replay(rule, force=True).table.iloc[0]


def flights(sizes, rtt_us=100_000, start_us=0, first_byte=1):
    """One flight a round, with an ACK for each segment. The next flight is released evenly by those ACKs."""
    segs, sent, acked = [], 0, 0

    def send(until, us):
        nonlocal sent
        segs.extend(Seg(us, True, first_byte + number * MSS, MSS) for number in range(sent, until))
        sent = until

    send(sizes[0], start_us)
    for turn, (size, following) in enumerate(zip(sizes, [*sizes[1:], 0], strict=True), 1):
        base = sent
        for number in range(1, size + 1):
            us, acked = start_us + turn * rtt_us + 10 * number, acked + 1
            segs.append(Seg(us, False, ack=first_byte + acked * MSS))
            send(base + following * number // size, us)
    return segs


# After two samples of 100 ms the window is 40. The variance term has decayed to its floor, so the RTO is 300 ms.
TWO_ROUNDS = """
    0.000 > 1:10001
    0.100 < ack 10001
    0.100 > 10001:30001
    0.200 < ack 30001
"""


def after_two_rounds(script):
    acks = acks_of(flow_of(handshake() + parse(TWO_ROUNDS + script)))[2:]
    return list(zip(acks.cwnd_segments, acks.idle_restart, strict=True))


def test_a_request_just_before_the_data_does_not_hide_an_idle_restart():
    assert after_two_rounds("1.9999 < 1:101 ack 30001 \n 2.000 > 30001:40001 \n 2.100 < ack 40001") == [(10, True)]


def test_data_that_waited_for_the_receive_window_restarts_nothing():
    script = TWO_ROUNDS.rstrip() + " win 0 \n 2.000 < ack 30001 \n 2.000 > 30001:35001 \n 2.100 < ack 35001"
    assert not acks_of(flow_of(handshake() + parse(script))).idle_restart.any()


@pytest.mark.parametrize(("resumes_s", "restarts"), [(1.6, False), (1.8, True)])
def test_the_timeout_starts_at_three_rtts(resumes_s, restarts):
    # The handshake makes the variance term 1200 ms, and one steady round leaves it there or up to 75 ms lower.
    script = f"0.0 > 1:10001 \n 0.6 < ack 10001 \n {resumes_s + 0.05} > 10001:15001 \n {resumes_s + 0.65} < ack 15001"
    acks = acks_of(flow_of(handshake(600_000) + parse(script)))
    assert (acks.cwnd_segments.iloc[1], acks.idle_restart.iloc[1]) == ((10, True) if restarts else (20, False))


def test_one_full_flight_after_a_pause_shows_that_the_sender_never_restarts():
    script = "2.0 > 30001:32501 \n 2.1 < ack 32501 \n 4.0 > 32501:72501 \n 4.1 < ack 72501"
    assert after_two_rounds(script) == [(40, False), (40, False)]


def test_a_flight_of_half_the_window_shows_one_halving_where_two_were_just_due():
    assert after_two_rounds("0.701 > 30001:50001 \n 0.801 < ack 50001") == [(20, True)]


def test_keep_alive_requests_restart_where_the_kernel_did():
    flow = st.read(FIELD / "keep-alive-requests.pcap.gz").flow()
    assert list(acks_of(flow).query("idle_restart").cwnd_segments) == [10, 10]
    assert 5.52 <= row_of(flow, "search-3.1").exit_s <= 5.62


def test_a_needless_timeout_makes_hystart_forget_so_the_delayed_acks_do_not_fire_it():
    flow = st.read(FIELD / "stall.pcap.gz").flow()
    assert list(acks_of(flow).query("after_timeout").acked_bytes) == [44888]
    assert not 1.507 <= row_of(flow, "hystart").exit_s <= 1.707
    assert not any(row_of(flow, rule).exact for rule in ("hystart", "search", "best"))
    assert row_of(flow, "hystart++").reason == "a needless timeout switched it off"


def test_an_exported_log_keeps_the_timeout(tmp_path):
    stall, log = FIELD / "stall.pcap.gz", tmp_path / "log.csv"
    command = [sys.executable, "-m", "searchtrace", "acks", stall, "--format", "kernel-log"]
    log.write_bytes(subprocess.run(command, capture_output=True, check=True).stdout)
    direct, read_back = (row_of(st.read(file).flow(), "hystart") for file in (stall, log))
    assert (read_back.exit_s, read_back.exact) == (direct.exit_s, False)


@pytest.mark.parametrize(
    ("resend", "timed_out"),
    [("0.500 > 10001:11001", True), ("0.500 > 29001:30001", False), ("0.150 > 10001:11001", False)],
    ids=["timeout", "probe", "too-soon"],
)
def test_only_the_lowest_segment_after_a_silence_is_a_timeout(resend, timed_out):
    script = f"0 > 1:10001 \n 0.1 < ack 10001 \n 0.1 > 10001:30001 \n {resend} \n"
    script += f"{float(resend[:5]) + 0.01} < ack 30001 \n 0.6 > 30001:31001 \n 0.7 < ack 31001"
    assert acks_of(flow_of(handshake() + parse(script))).after_timeout.any() == timed_out


@pytest.mark.parametrize(
    ("rule", "restarts"), [("search", False), ("search-2.0-module", True), ("search-3.1", True), ("search-4.1", True)]
)
def test_the_search_modules_restart_after_a_timeout_and_the_printed_rule_does_not(rule, restarts):
    script = "0 > 1:10001 \n 0.1 < ack 10001 \n 0.1 > 10001:30001 \n 0.41 > 10001:11001 \n 0.42 < ack 11001"
    script += "\n 0.421 < ack 30001"
    assert ("after a timeout" in row_of(flow_of(handshake() + parse(script)), rule).reason) == restarts


EVERY_OTHER = [10, 20, 20, 40, 40, 80, 80, 160, 160, 320]


@pytest.mark.parametrize("rounds", [8, 9, 10])
def test_doubling_every_second_round_is_slow_start(rounds):
    row = row_of(flow_of(handshake() + flights(EVERY_OTHER[:rounds])))
    assert row.valid_until_reason == "end"
    assert "slow-growth" in row.warnings


def test_such_a_sender_leaves_slow_start_when_its_flight_grows_as_in_avoidance():
    row = row_of(flow_of(handshake() + flights([*EVERY_OTHER[:9], *range(161, 167)])))
    assert row.valid_until_reason == "sender-exit"
    assert 0.75 <= row.valid_until_s <= 1.05  # The flight is first 160 in round 8.


@pytest.mark.parametrize(
    ("sizes", "rtt_us"),
    [
        ([10, 20, 40, 50, 62, 78, 97, 122, 152, 190], 100_000),
        ([10, 20, 40, 42, 44, 46, 48, 51, 53, 56], 100_000),
        ([10, 20, 26, 39, 58, 87, 130, 195, 292], 1_300_000),
        ([10, 20, 40, 80, 120, 150, 150, 50, 50, 50, 50], 100_000),
    ],
    ids=["conservative-phase", "cubic", "cubic-on-a-long-path", "bbr"],
)
def test_growth_after_an_exit_is_not_slow_start(sizes, rtt_us):
    assert row_of(flow_of(handshake(rtt_us) + flights(sizes, rtt_us))).valid_until_reason == "sender-exit"


@pytest.mark.parametrize("initial", [2, 4, 10, 32])
def test_the_initial_window_shows_after_a_small_opening_exchange(initial):
    opening = handshake() + parse("0.0 > 1:301 \n 0.1 < ack 301")
    flow = flow_of(opening + flights([initial << turn for turn in range(5)], start_us=150_000, first_byte=301))
    assert list(flow.acks.cwnd_segments[:3]) == [initial, initial, initial + 1]
    assert row_of(flow).valid_until_reason == "end"


class AtByte(st.ExitRule):
    def __init__(self, byte):
        self.byte = byte

    def on_ack(self, ack):
        return st.Exit() if ack.acked_bytes >= self.byte else None


@pytest.mark.parametrize(("byte", "warned"), [(300, True), (301, False)])
def test_a_rule_that_fires_in_the_opening_exchange_gets_a_warning(byte, warned):
    segs = handshake(50_000) + parse("0.0 > 1:301 \n 0.05 < ack 301") + download(start_us=100_000, first_byte=301)
    result = flow_of(segs).replay([AtByte(byte), "hystart"])
    assert ["exit-before-bulk" in str(cell) for cell in result.table.warnings] == [warned, False]
    assert ("exit-before-bulk" in [warning.code for warning in result.warnings]) == warned


def log_of(ssthresh=10**9, missing=range(0), flight_share=1.0):
    acks = acks_of(flow_of(connection(segments=1500, queue=2000, ssthresh=ssthresh)))
    lines, window = ["now_us,bytes_acked,mss,rtt_us,tp_delivered,lost_pkt,snd_nxt,snd_cwnd"], 10.0
    for row, ack in enumerate(acks[:700].itertuples()):
        sent = ack.acked_bytes + int(flight_share * (ack.sent_bytes - ack.acked_bytes))
        if row not in missing:
            lines.append(f"{ack.time_us},{ack.acked_bytes},{MSS},{ack.rtt_us},{row + 2},0,{sent},{int(window)}")
        window += 1 if window < ssthresh else 1 / window
    return st.read(io.BytesIO("\n".join([*lines, ""]).encode())).flow()


@pytest.mark.parametrize("flaw", [{"missing": range(100, 400)}, {"flight_share": 0.6}], ids=["rows", "flight"])
def test_a_stated_window_that_keeps_growing_rules_out_an_exit(flaw):
    assert row_of(log_of(**flaw)).valid_until_reason != "sender-exit"


def test_a_stated_window_that_stops_growing_is_an_exit():
    row = row_of(log_of(ssthresh=100))
    assert row.valid_until_reason == "sender-exit"
    assert 98 <= row.sender_exit_cwnd_segments <= 104
