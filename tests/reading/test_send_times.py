"""Captures taken behind a delay or a queue on the sender's own interface, and paths with a smaller MTU."""

import gzip
import json
import random
import struct
from dataclasses import replace

import pandas as pd
import pytest
from kit.commands import FLOWS
from kit.files import Frame, analyze, by_time, capture, codes, ip_frames, pcap
from kit.script import Seg, handshake, parse
from kit.simulate import connection, download

import searchtrace as st


def lab_frames(name):
    data, at, frames = gzip.decompress((FLOWS / f"{name}.pcap.gz").read_bytes()), 24, []
    while at < len(data):
        seconds, us, kept, length = struct.unpack_from("<4I", data, at)
        body = data[at + 16 : at + 16 + kept]
        frames.append(Frame(seconds * 10**6 + us, body, body[29] == 1, length))
        at += 16 + kept
    return frames


def behind(frames, delay_us=0, jitter_us=0, link=None):
    """As tcpdump would have seen it, had the sender's interface been that delay and that bottleneck."""
    seq = slice(38, 42) if frames[0].data[12:14] == b"\x08\x00" else slice(24, 28)
    last_copy = {frame.data[seq]: frame for frame in frames if frame.out and link and frame.length > 500}
    seen, free_us, noise = [], 0, random.Random(1)
    for frame in frames:
        if frame.out and link:
            if frame.length > 500 and last_copy[frame.data[seq]] is not frame:  # It was lost, and so sent again.
                continue
            free_us = max(free_us, frame.us) + 8 * frame.length / link["mbps"]
            frame = frame._replace(us=round(free_us))
        seen.append(frame._replace(us=frame.us + frame.out * (delay_us + noise.randint(-jitter_us, jitter_us))))
    return by_time(seen)


TRUTH = json.loads((FLOWS / "wired.truth.json").read_text())
SET_UPS = {
    "delay": {"delay_us": 20_000},
    "short delay": {"delay_us": 3000},
    "jitter": {"delay_us": 15_000, "jitter_us": 3000},
    "queue": {"link": TRUTH["link"]},
    "both": {"delay_us": 20_000, "link": TRUTH["link"]},
}


@pytest.mark.parametrize("name", SET_UPS)
def test_the_kernels_exits_rtt_and_loss_are_recovered(name):
    (kernel,) = TRUTH["flows"]
    result = analyze(pcap(behind(lab_frames("wired"), **SET_UPS[name])), "search", "hystart")
    for row in result.table.itertuples():
        assert row.exit_s == pytest.approx(kernel["algorithms"][row.algorithm]["exit"]["time_s"], abs=0.005)
        assert (row.valid_until_reason, row.exact) == ("loss", False)
        assert row.min_rtt_ms == pytest.approx(kernel["min_rtt_ms"], abs=1)
        assert row.first_loss_s == pytest.approx(kernel["slow_start_end"]["time_s"], abs=0.005)
        assert row.first_loss_sent_s == pytest.approx(kernel["first_drop"]["sent_s"], abs=0.005)
        assert row.capacity_mbps == pytest.approx(kernel["capacity_mbps"], rel=0.03)
    assert set(codes(result)) - {"mid-path"} == {"send-times-recovered"}


def test_with_the_whole_delay_at_the_sender_the_checksum_tells_it_from_the_receiver():
    def offloaded(frame):  # Only the pseudo-header is summed.
        total = sum(struct.unpack("!4H", frame.data[12:20])) + 6 + len(frame.data) - 20
        return frame._replace(data=frame.data[:36] + struct.pack("!H", total % 0xFFFF) + frame.data[38:])

    frames = behind(ip_frames(connection(), timestamps=True), delay_us=49_800)
    with pytest.raises(st.UnfitError, match="all the delay on its own interface"):
        analyze(pcap(frames, 101))
    at_sender = analyze(pcap([offloaded(f) if f.out else f for f in frames], 101))
    for result in (at_sender, analyze(pcap(frames, 101), force=True)):
        assert result.table.min_rtt_ms[0] == pytest.approx(50, abs=0.1)


def test_without_timestamps_a_delay_is_taken_out_and_a_queue_is_named():
    frames = [frame._replace(length=1000) for frame in ip_frames(connection())]
    delayed = analyze(pcap(behind(frames, delay_us=20_000), 101))
    assert delayed.table.min_rtt_ms[0] == pytest.approx(50, abs=0.1)
    assert "any queue there stays hidden" in delayed.warnings[-1].message
    frames = [frame._replace(length=1000 * (len(frame.data) > 1000)) for frame in frames]
    queued = analyze(pcap(behind(frames, link={"mbps": 8}), 101))
    assert ("send-times-unknown" in codes(queued), "capture-gaps" in codes(queued)) == (True, False)
    assert not queued.table.exact.any()


@pytest.mark.parametrize("tick_ms", [4, 10])
def test_a_slower_timestamp_clock_is_no_queue(tick_ms):
    def slower(frame):
        (stamp,) = struct.unpack_from("!I", frame.data, at := frame.data.index(b"\x08\x0a", 40) + 2)
        return frame._replace(data=frame.data[:at] + struct.pack("!I", stamp // tick_ms) + frame.data[at + 4 :])

    frames = ip_frames([replace(seg, ecr_ms=None) for seg in connection()], timestamps=True)
    assert codes(analyze(pcap([slower(f) if f.out else f for f in frames], 101))) == []


@pytest.mark.parametrize(("rtt_us", "near_us"), [(300, 60), (800, 100), (150, 30)])
def test_a_capture_at_the_receiver_of_a_very_short_path_is_refused(rtt_us, near_us):
    frames = ip_frames(connection(rtt_us=rtt_us, service_us=near_us, receive_window=4, segments=300))
    assert "not-sender-side" not in codes(analyze(pcap(frames, 101)))
    with pytest.raises(st.UnfitError, match="at the receiver"):
        analyze(pcap(behind(frames, delay_us=rtt_us - near_us), 101))


@pytest.mark.parametrize(("rtt_us", "near_us"), [(1200, 200), (2000, 500), (20_000, 100)])
@pytest.mark.parametrize("held_us", [0, 8000, 300_000])
def test_a_slow_answer_to_the_syn_does_not_hide_that_a_capture_is_the_receivers(rtt_us, near_us, held_us):
    """The sender connects, and its peer must first ask for its address."""
    options = handshake()[0].options
    opening = [
        Seg(-rtt_us - held_us, True, 0, ack=0, flags="S", options=options),
        Seg(0, False, 0, flags="SA", options=options),
        Seg(1, True),
    ]
    data = download(rtt_us=rtt_us, service_us=near_us, receive_window=4, segments=300, start_us=2)
    frames = ip_frames(opening + data)
    assert "not-sender-side" not in codes(analyze(pcap(frames, 101)))
    with pytest.raises(st.UnfitError, match="at the receiver"):
        analyze(pcap(behind(frames, delay_us=rtt_us - near_us), 101))


@pytest.mark.parametrize("burst", [1, 5], ids=["single", "offload"])
def test_resends_for_a_smaller_mtu_are_no_loss(burst):
    """The first flight goes out in 1250-byte segments, and comes back as ICMP after 2 ms."""
    too_large = [Seg(0, True, 1 + at, 1250 * burst) for at in range(0, 6250, 1250 * burst)]
    too_large.append(Seg(0, True, 6251, 3750))
    row = st.analyze(capture(handshake(50_000, mss=1250) + too_large + download(start_us=2000))).table.iloc[0]
    clean = st.analyze(capture(connection())).table.iloc[0]
    assert (row.mss_bytes, row.warnings, row.exact) == (1000, "path-mtu", False)
    assert row.first_loss_s == pytest.approx(clean.first_loss_s + 0.002)
    assert (row.status, row.resent_packets) == ("exited", 11)


def too_large(size, count, us=0, first_byte=1):
    return [Seg(us, True, first_byte + size * number, size) for number in range(count)]


@pytest.mark.parametrize(
    "flights",
    [too_large(1250, 7), too_large(1250, 1), too_large(1250, 8) + too_large(1100, 9, us=1000)],
    ids=["a resend is filled up with new data", "one segment was out", "two hops"],
)
def test_however_the_smaller_segments_fall_they_are_no_loss(flights):
    row = st.analyze(capture(handshake(50_000, mss=1250) + flights + download(start_us=2000))).table.iloc[0]
    clean = st.analyze(capture(connection())).table.iloc[0]
    assert (row.mss_bytes, row.first_loss_s) == (1000, pytest.approx(clean.first_loss_s + 0.002))


@pytest.mark.parametrize("falls_before", [False, True])
def test_an_mtu_that_falls_after_data_has_arrived_leaves_the_earlier_segments_whole(falls_before):
    """Ten segments of 1250 bytes arrive, which makes the window 20. The next flight is too large."""
    segs = handshake(50_000, mss=1400 if falls_before else 1250) + too_large(1400, 8) * falls_before
    segs += too_large(1250, 10, us=1000) + [Seg(51_000, False, ack=1 + 1250 * n) for n in range(1, 11)]
    segs += too_large(1250, 7, 51_000, 12_501) + download(start_us=53_000, first_byte=12_501)
    flow = st.read(capture(segs)).flow()
    row, clean = flow.replay("search").table.iloc[0], st.analyze(capture(connection())).table.iloc[0]
    zero_s = 0 if falls_before else 0.001
    assert (row.mss_bytes, row.first_loss_s) == (1000, pytest.approx(clean.first_loss_s + 0.053 - zero_s))
    assert flow.acks.cwnd_segments[flow.acks.acked_bytes == 12_500].item() == 19


def test_a_smaller_mtu_keeps_the_window():
    too_large = [Seg(0, True, 1 + at, 1250) for at in range(0, 10_000, 1250)]
    acks = st.read(capture(handshake(50_000, mss=1250) + too_large + download(start_us=2000))).flow().acks
    assert acks.cwnd_segments[acks.acked_bytes == 31_000].item() == 40


def test_a_loss_that_only_a_timeout_mends_is_a_loss_whatever_size_follows():
    too_large = [Seg(0, True, 1 + at, 1250) for at in range(0, 10_000, 1250)]
    flow = st.read(capture(handshake(50_000, mss=1250) + too_large + download(start_us=260_000))).flow()
    assert flow.warnings[0].code == "too-little-data"


def test_sack_options_for_the_other_direction_do_not_shrink_the_mss():
    full = parse("0.000 > 1:1001 \n 0.000 > 1001:2001")
    beside_sack = [Seg(at, True, 2001 + 988 * at, 988, sack=((3001, 4001),)) for at in range(20)]
    segs = [*handshake(), *full, *beside_sack, Seg(100_000, False, ack=2001 + 988 * 20)]
    flow = st.read(capture(segs)).flow()
    row = flow.replay("search").table.iloc[0]
    assert (row.mss_bytes, flow.acks.segments[0], pd.isna(row.first_loss_s)) == (1000, 22, True)
