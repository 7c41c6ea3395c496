"""What capturing, TCP and applications do to a flow, and the warning that each deserves."""

import io
import struct
from dataclasses import replace

import pandas as pd
import pytest
from kit.files import (
    analyze,
    answers,
    by_time,
    capture,
    clean_answers,
    codes,
    ip_frames,
    later,
    pcap,
    plain,
    plain_ip,
    wrapped,
)
from kit.script import Seg, handshake, parse
from kit.simulate import connection, download

import searchtrace as st


def on_interface(frames, number):
    return wrapped(frames, lambda f: struct.pack("!HHIHBB8x", 0x800, 0, number, 1, 4 * f.out, 6))


def after_router(frame):
    return frame._replace(data=frame.data[:22] + b"\x3f" + frame.data[23:], us=frame.us + (50_000 if frame.out else 0))


COPIES = {
    "mirror port": lambda: pcap(by_time(plain(), later(plain(), 4))),
    "-i any over a bond": lambda: pcap(
        by_time(on_interface(plain_ip(), 2), later(on_interface(plain_ip(), 3), 4)), 276
    ),
    "IPv6, which has no ID": lambda: pcap(by_time(plain_ip(True), later(plain_ip(True), 4)), 101),
    "50 ms apart": lambda: pcap(by_time(plain(), [after_router(frame) for frame in plain() if frame.out])),
    "Wi-Fi retries": lambda: pcap(by_time(plain(), later(plain()[20::50], 300))),
}


@pytest.mark.parametrize("form", COPIES)
def test_a_copy_is_never_loss(form):
    result = analyze(COPIES[form]())
    assert (answers(result), codes(result)) == (clean_answers(), ["duplicates-dropped"])


def test_packets_that_the_capture_missed_are_no_loss_and_no_sample():
    missed = [frame for frame in plain() if frame.out][100:400:60]
    content = pcap([frame for frame in plain() if frame not in missed])
    result, clean = analyze(content), analyze(pcap(plain()))
    assert codes(result) == ["capture-gaps"]
    assert list(result.table.first_loss_s) == list(clean.table.first_loss_s)
    assert result.table.goodput_mbps[0] == pytest.approx(8)
    assert not result.table.exact.any()
    counts = [len(st.read(io.BytesIO(data)).flow().acks) for data in (content, pcap(plain()))]
    assert counts[0] == counts[1] - len(missed)


def test_records_written_late_are_put_in_order():
    frames = plain()
    for at in range(300, 900, 100):
        frames.insert(at + 40, frames.pop(at))
    result = analyze(pcap(frames))
    assert codes(result) == []
    assert list(result.table.exit_s.dropna()) == list(analyze(pcap(plain())).table.exit_s.dropna())


@pytest.mark.parametrize("jump_us", [-2 * 10**6, 2 * 10**6])
def test_nothing_is_reported_after_the_clock_jumps(jump_us):
    frames = ip_frames(handshake(50_000, mss=1012) + download(), timestamps=True)
    result = analyze(pcap(frames[:300] + later(frames[300:], jump_us), 101))
    assert "clock-jump" in codes(result)
    assert result.table.valid_until_s[0] <= (frames[299].us - frames[3].us) / 1e6
    assert result.table.status[0] == "no-exit"
    assert pd.isna(result.table.first_loss_s[0])


def test_a_coarse_clock_warns_and_divides_nothing_by_zero():
    result = analyze(pcap([frame._replace(us=frame.us // 10_000 * 10_000) for frame in plain()]), "all")
    assert "coarse-clock" in codes(result)
    still = analyze(pcap([frame._replace(us=0) for frame in plain()]), "all", force=True)
    assert still.table.min_rtt_ms[0] == 0.001


def seen_from(share):
    """The capture point lies this share of the way to the receiver."""
    shift_us = round(share * 24_999)
    return by_time([frame._replace(us=frame.us + (shift_us if frame.out else -shift_us)) for frame in plain()])


def test_a_capture_from_the_receiver_is_unfit_unless_forced():
    content = pcap(
        wrapped(
            ip_frames(
                sorted(
                    [
                        replace(seg, us=seg.us + (24_990 if seg.out else -24_990))
                        for seg in connection(service_us=1, segments=300)
                    ],
                    key=lambda seg: seg.us,
                )
            )
        )
    )
    with pytest.raises(st.UnfitError, match="taken at the receiver"):
        analyze(content)
    forced = analyze(content, force=True)
    assert codes(forced)[0] == "not-sender-side"
    assert not forced.table.exact.any()


def test_a_capture_from_mid_path_warns():
    assert "mid-path" in codes(analyze(pcap(seen_from(0.5))))


def test_the_outgoing_mark_overrules_timing():
    frames = [frame._replace(data=frame.data[14:]) for frame in seen_from(0.98)]
    assert "mid-path" in codes(analyze(pcap(on_interface(frames, 2), 276)))


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        (lambda: [frame for frame in plain() if frame.out], "no ACK"),
        (lambda: [frame for frame in plain() if not frame.out], "no data"),
        (lambda: plain()[200:], "Start tcpdump before"),
        (lambda: plain()[:3], "too little data"),
        (lambda: wrapped(ip_frames(connection(segments=4))), "4,000 bytes"),
    ],
)
def test_flows_that_cannot_be_replayed(frames, message):
    with pytest.raises(st.UnfitError, match=message):
        analyze(pcap(frames()))


def test_a_reused_port_makes_a_new_flow():
    earlier = [
        replace(seg, seq=seg.seq + 99_000 * (not seg.out), ack=seg.ack + 99_000 * seg.out)
        for seg in connection(segments=40)
    ]
    content = pcap(later(wrapped(ip_frames(earlier, isn=777_777)), -(10**7)) + plain())
    assert answers(analyze(content)) == clean_answers()
    assert analyze(content, "search", flow="all").table.transfer_bytes[0] == 40_000


def test_sequence_numbers_wrap_again_after_4_gib():
    step = 10**9
    more = [
        seg
        for n in range(1, 7)
        for seg in (Seg(n * 10**6, True, n * step, 1000), Seg(n * 10**6 + 9, False, ack=n * step + 1000))
    ]
    assert st.analyze(capture(connection(segments=40) + more), predict=False).table.transfer_bytes[0] == 6 * step + 999


def test_iperf3s_data_connection_is_chosen_and_its_cookie_is_time_zero():
    control = ip_frames(handshake(50_000) + parse("0.000 > 1:38 \n 0.050 < ack 38"), client=("198.51.100.7", 39999))
    data = handshake(50_000) + parse("0.000 > 1:38 \n 0.050 < ack 38") + download(start_us=200_000, first_byte=38)
    result = analyze(pcap(by_time(later(control, -(10**5)), ip_frames(data)), 101))
    assert (result.table.dport[0], result.table.bulk_start_s[0], codes(result)) == (40000, 0.2, [])
    assert analyze(pcap(by_time(control, ip_frames(data)), 101), flow=5201).table.dport.tolist() == [40000] * 4


def test_a_pause_after_tls_is_not_a_full_path():
    tls = parse("0.000 > 1:2501 \n 0.050 < 1:100 ack 2501 \n 0.051 > 2501:2801 \n 0.101 < 100:200 ack 2801")
    result = st.analyze(capture(handshake(50_000) + tls + download(start_us=150_000, first_byte=2801)))
    assert (result.table.bulk_start_s[0], result.table.valid_until_reason[0], codes(result)) == (0.15, "loss", [])
    assert result.table.chokepoint_s[0] > 0.25


def test_parallel_flows_each_get_rows_and_a_warning():
    other = ip_frames(connection(segments=300), client=("198.51.100.7", 40001))
    content = pcap(by_time(plain_ip(), later(other, 7)), 101)
    table = analyze(content, "search", flow="all").table
    assert (list(table.dport), set(table.warnings)) == ([40000, 40001], {"shared-path"})
    assert table.capacity_source[0] == "flow-share"
    assert list(analyze(content, "search", flow="198.51.100.7:40001").table.dport) == [40001]
    with pytest.raises(st.InputError, match=r"Its largest is 192\.0\.2\.1:5201"):
        analyze(content, flow=80)


def test_a_receive_window_plateau_warns_and_the_replay_goes_on():
    result = st.analyze(capture(connection(receive_window=32, segments=600)))
    row = result.table.iloc[0]
    assert (codes(result), row.valid_until_reason, row.status, row.verdict) == (
        ["receive-window-limited"],
        "end",
        "exited",
        "early",
    )
    assert pd.isna(row.chokepoint_s)
    assert pd.isna(row.headroom_s)
    assert row.headroom_at_least_s == pytest.approx(row.valid_until_s - row.exit_s)


def test_brushing_against_the_receive_window_is_no_warning():
    assert codes(st.analyze(capture(connection(receive_window=64, segments=190)))) == []


def test_an_application_that_writes_in_chunks_warns():
    chunks = []
    for n in range(12):
        first, sent_us = 1 + n * 14_500, n * 60_000
        chunks += [Seg(sent_us, True, first, 14_500), Seg(sent_us + 50_000, False, ack=first + 14_500)]
    result = st.analyze(capture(handshake(50_000) + chunks), ["search", "search-3.1"])
    assert (codes(result), result.table.valid_until_reason[0]) == (["sender-limited"], "end")
    assert list(result.table.exact) == [True, False]


def test_nothing_is_reported_after_the_sender_left_slow_start():
    result = st.analyze(capture(connection(ssthresh=30, segments=600)), "search")
    row = result.table.iloc[0]
    assert (codes(result), row.status, row.verdict) == (["sender-left-slow-start"], "censored", "unknown")
    assert 0.109 <= row.valid_until_s <= 0.109 + 0.05  # The 20th ACK
    assert row.sender_exit_cwnd_segments == pytest.approx(30, abs=3)
    assert "That is normal" in result.warnings[0].message


def test_mptcp_warns():
    assert codes(st.analyze(capture(handshake(50_000, extra=[(30, b"\1\x81")]) + download()))) == ["mptcp"]


def test_a_split_path_shows_its_rtt():
    assert "and 2.00 ms." in repr(st.analyze(capture(connection(rtt_us=2000, queue=30))))
