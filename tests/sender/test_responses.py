"""Responses, found from the transport alone. Times and sizes are those that each script was written with."""

import io
import json

import pytest
from kit import qlogs
from kit.commands import FLOWS, ROOT, SHARED, rows_of, searchtrace
from kit.files import capture
from kit.script import Seg, handshake

import searchtrace as st
from searchtrace.model import limits
from searchtrace.reading.tcp import observer

RTT_US, MSS = 100_003, 1000
KEPT = ROOT / "data/field/keep-alive-requests.pcap.gz"


def replies(*starts_and_sizes, asks=False, ack_gap_us=1000):
    """Each leaves at once, and each segment is acknowledged. With `asks`, the last ACK carries a request."""
    segs, byte = [], 1
    for start_us, size in starts_and_sizes:
        for i, first in enumerate(range(byte, byte + size, MSS)):
            end = min(first + MSS, byte + size)
            request = 50 * (asks and end == byte + size)
            segs += [Seg(start_us + i, True, first, end - first)]
            segs += [Seg(start_us + RTT_US + i * ack_gap_us, False, size=request, ack=end)]
        byte += size
    return segs


def flow_of(segs):
    return st.read(capture(handshake() + sorted(segs, key=lambda seg: seg.us))).flow()


def found(segs):
    return flow_of(segs)._trace.transfer.pieces


BUSY_US = RTT_US + 19_000  # Of 20 segments


@pytest.mark.parametrize(
    ("second_us", "size", "asks", "sizes"),
    [
        (1_000_000, 19_500, False, [19_500] * 2),
        (1_000_000, 20_000, False, [20_000] * 2),  # No short segment shows the end.
        (BUSY_US + 30_000, 20_000, False, [40_000]),  # Pacing
        (BUSY_US + 100, 19_500, True, [19_500] * 2),  # A browser's next request
        (BUSY_US + 100, 19_500, False, [39_000]),  # A writer that waited for its buffer
        (BUSY_US - 3500, 19_500, False, [19_500] * 2),  # In the first one's tail
        (RTT_US + 10, 19_500, False, [39_000]),  # Released by the first ACK
    ],
)
def test_where_a_response_begins(second_us, size, asks, sizes):
    rows = found(replies((0, size), (second_us, size), asks=asks))
    assert rows["size_bytes"].tolist() == sizes
    assert rows["end_us"].tolist() == [BUSY_US, second_us + BUSY_US][-len(sizes) :]


def test_a_closed_window_is_no_pause():
    segs = [*replies((0, 19_500), (1_000_100, 19_500)), Seg(BUSY_US + 5, False, ack=19_501, win=0)]
    assert found([*segs, Seg(1_000_000, False, ack=19_501)])["size_bytes"].tolist() == [39_000]


def test_a_message_from_a_client_with_a_closed_window_is_no_new_request():
    asks = [Seg(-500, False, 1, 120), Seg(BUSY_US + 5, False, 121, 47, ack=19_501, win=0)]
    table = flow_of([*replies((0, 19_500), (1_000_100, 19_500)), *asks, Seg(10**6, False, 168, ack=19_501)]).responses
    assert table["bytes"].tolist() == [39_000]


def test_a_timeout_is_no_pause_and_its_resend_counts():
    first = [seg for seg in replies((0, 19_500)) if seg.ack != 19_501]
    repair = [Seg(500_000, True, 19_001, 500), Seg(600_000, False, ack=19_501)]
    table = flow_of(first + repair + replies((0, 19_500), (2_000_000, 19_500))[40:]).responses
    assert table[["busy_s", "resends"]].to_numpy().tolist() == [[0.6, 1], [BUSY_US / 1e6, 0]]
    assert table["limited_by"].tolist() == ["loss", "path"]


def test_the_handshake_and_the_closing_alert_are_no_responses():
    rows = found(replies((0, 1400), (200_000, 19_500), (1_000_000, 24)))
    assert rows[["start_us", "size_bytes"]].tolist() == [(200_000, 19_500)]


def test_short_segments_count_whole():
    (row,) = found(replies((0, 300), (10, 300), (20, 19_500), ack_gap_us=0))
    assert (row["size_bytes"], row["segments"]) == (20_100, 22)


@pytest.mark.parametrize("waits", [False, True])
def test_a_timer_is_told_from_a_client_that_waits(waits):
    script, start_us = [], 0
    for segments in (20, 60, 30, 90, 45):
        script.append((start_us, segments * MSS - 500))
        start_us += RTT_US + (segments - 1) * 1000 + 500_000 if waits else 1_000_000
    assert found(replies(*script))["after_us"].tolist() == [-1, *[500_000 if waits else -1] * 4]


def test_they_are_followed_past_the_rebuilt_part(monkeypatch):
    monkeypatch.setattr(limits, "REPLAY_PACKETS", 100)
    monkeypatch.setattr(observer, "LATER_PART_PACKETS", 37)
    rows = found(replies(*((i * 1_000_000, 19_500) for i in range(10))))
    assert rows[["end_us", "size_bytes"]].tolist() == [(i * 1_000_000 + BUSY_US, 19_500) for i in range(10)]


def test_a_kernel_log():
    lines = ["now_us,bytes_acked,mss,rtt_us,tp_delivered,lost_pkt,snd_nxt,snd_una"]
    for reply in range(3):
        for i in range(10):
            acked, rtt_us = reply * 9500 + min(1000 * (i + 1), 9500), 100_000 + 1000 * i
            numbers = reply * 10**6 + rtt_us, acked, MSS, rtt_us, 10 * reply + i + 2, 0, 9500 * (reply + 1)
            lines.append(",".join(map(str, [*numbers, acked])))
    rows = st.read(io.BytesIO("\n".join(lines).encode())).flow()._trace.transfer.pieces
    assert rows[["start_us", "end_us", "segments"]].tolist() == [(i * 10**6, i * 10**6 + 109_000, 10) for i in range(3)]


def test_a_qlog():
    later = [*(qlogs.sent(1000, number) for number in range(70, 80)), qlogs.ack(1100, [0, 79])]
    table = st.read(io.BytesIO(qlogs.document(qlogs.download() + later))).flow().responses
    assert table[["start_s", "bytes", "busy_s"]].to_numpy().tolist() == [[0, 70_000, 0.3095], [1, 10_000, 0.1]]


def test_a_real_sender_that_restarts():
    """Its TCP_INFO showed 10 segments after each pause of 2 s."""
    rows = rows_of(searchtrace("flows", KEPT, "--responses", "--format", "csv").stdout)
    assert [row["first_flight_segments"] for row in rows] == ["10"] * 3
    assert [row["restarted"].lower() for row in rows] == ["false", "true", "true"]
    assert [float(row["idle_before_s"]) for row in rows[1:]] == pytest.approx([2, 2], abs=0.01)
    assert st.analyze(KEPT, "hystart").table["responses"].tolist() == [3]


def test_the_figure_shows_them():
    ax = st.analyze(KEPT, "search").plot()[0]
    (strip,) = ax.child_axes
    assert len(strip.collections[0].get_paths()) == 3


@pytest.mark.parametrize(
    ("file", "limit"),
    [
        (FLOWS / "wired.pcap.gz", "path"),
        (FLOWS / "wired-small-rwnd.pcap.gz", "receive-window"),
        (FLOWS / "wired-random-loss.pcap.gz", "loss"),
        (SHARED / "captures/lab/wired-short.pcap.gz", "slow-start"),
        (SHARED / "captures/lab/wired-app-limited.pcap.gz", "application"),
        (SHARED / "captures/public/bulk-mlab-ndt-ipv6-zero-window.pcap.gz", "receive-window"),
    ],
)
def test_one_download_and_its_limit(file, limit):
    if not file.exists():
        pytest.skip("needs ../shared")
    assert st.read(file).flow().responses["limited_by"].tolist() == [limit]


@pytest.mark.parametrize(("path", "sender"), [("browse", "cubic"), ("browse", "bbr"), ("file-long-fat", "cubic")])
def test_a_web_server(path, sender):
    if not (folder := SHARED / "captures/web" / path).exists():
        pytest.skip("needs ../shared")
    _, sizes, times_s = zip(
        *json.loads((folder / "truth.json").read_text())["senders"][sender][0]["responses"], strict=True
    )
    table = st.read(folder / f"{sender}.pcap.gz").flow().responses
    assert table["bytes"].tolist() == [sizes[0] - 2 * 271, *sizes[1:]]  # The record counts TLS's two tickets.
    assert table["busy_s"].tolist() == pytest.approx(times_s, abs=0.001)


@pytest.mark.parametrize(("sender", "is_held"), [("cubic", True), ("cubic-big-buffer", False)])
def test_a_stock_send_buffer_is_seen(sender, is_held):
    """The path holds 4.5 MB. A larger buffer really saved over a second."""
    if not (file := SHARED / f"captures/web/file-long-fat/{sender}.pcap.gz").exists():
        pytest.skip("needs ../shared")
    (row,) = st.read(file).flow()._trace.transfer.pieces
    assert (row["send_buffer_us"] > 1_000_000) == is_held
