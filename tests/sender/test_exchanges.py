"""Requests and their responses. Times are those of each script, or those that curl and nginx logged."""

import pytest
from kit.commands import ROOT
from kit.files import capture
from kit.script import Seg, handshake

import searchtrace as st
from searchtrace.evaluate.causes import CAUSES

SITE = ROOT / "data/site"
RTT_MS = 100
PARTS = [cause.column for cause in CAUSES]
TLS = [(0, "asks", 517), (1, "sends", 3500), (101, "asks", 80), (101, "sends", 271), (101, "sends", 271)]


def flow_of(*events):
    """Each event has a time in ms, a kind and a size. All that the server sends is acknowledged an RTT later."""
    segs, sent, asked, acked = [], 1, 1, 1
    arrivals, total = [], 1
    for ms, kind, size in events:
        if kind in ("sends", "loses"):
            total += size
            if kind == "sends":
                arrivals.append((ms + RTT_MS, "acks", total))
    for at, (ms, kind, size) in enumerate(sorted([*arrivals, *events], key=lambda event: event[0])):
        time_us = 1000 * ms + at
        if kind in ("sends", "loses"):
            segs.append(Seg(time_us, True, sent, size, asked))
            sent += size
        elif kind == "acks":
            segs.append(Seg(time_us, False, asked, ack=(acked := size)))
        elif kind == "repeats":
            segs.append(Seg(time_us, False, asked - size, size, acked))
        else:
            segs.append(Seg(time_us, False, asked, size, acked, {"asks": "A", "closes": "FA", "resets": "RA"}[kind]))
            asked += size
    return st.read(capture(handshake() + segs)).flow()


def rows(*events, columns=("bytes", "total_s", "server_s")):
    return flow_of(*events).responses[list(columns)].astype(float).round(3).to_numpy().tolist()


def test_pauses_do_not_part_a_response():
    events = (0, "asks", 120), (300, "sends", 4500), (900, "sends", 4500)
    assert rows(*events, columns=["bytes", "total_s", "server_s", "busy_s"]) == [[9000, 1.0, 0.8, 0.2]]


def test_each_piece_knows_its_response():
    events = (0, "asks", 120), (1, "sends", 9500), (500, "sends", 9500), (900, "asks", 120), (901, "sends", 9500)
    trace = flow_of(*events)._trace
    assert trace.transfer.pieces["response"].tolist() == [0, 0, 1]
    assert trace.sender_accepted


def test_tls_is_no_response_but_a_short_reply_is():
    events = *TLS, (500, "asks", 110), (700, "sends", 300), (5000, "sends", 24)
    assert rows(*events) == [[300, 0.3, 0.2]]


def test_two_plain_requests_are_not_taken_for_tls():
    events = (0, "asks", 400), (1, "sends", 3500), (200, "asks", 380), (201, "sends", 700)
    assert rows(*events, columns=["bytes"]) == [[3500], [700]]


@pytest.mark.parametrize(("kind", "size"), [("asks", 31), ("asks", 35), ("repeats", 70)])
def test_a_control_frame_or_a_resend_is_no_request(kind, size):
    events = *TLS, (102, "asks", 70), (250, kind, size), (602, "sends", 4500), (702, kind, size), (802, "sends", 4500)
    assert rows(*events) == [[9000, 0.8, 0.6]]


def test_a_request_as_short_as_a_control_frame_counts_after_a_silence():
    events = *TLS, (102, "asks", 70), (103, "sends", 4500), (3000, "asks", 35), (3050, "sends", 4500)
    assert rows(*events) == [[4500, 0.101, 0.001], [4500, 0.15, 0.05]]


def test_replies_that_overlap_are_one():
    events = (0, "asks", 120), (1, "sends", 4500), (50, "asks", 120), (51, "sends", 4500)
    assert rows(*events) == [[9000, 0.151, 0.001]]


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ([(1001, "sends", 4500), (1200, "resets", 0)], [4500, 0.101, False]),
        ([(1001, "closes", 0), (1002, "sends", 4500)], [4500, 0.102, False]),  # It closed only its own direction.
        ([(1001, "sends", 4500), (1002, "loses", 4500), (1400, "resets", 0)], [4500, 0.4, True]),
        ([(4000, "closes", 0)], [0, 3.0, True]),  # The server never answered.
    ],
)
def test_aborts(ending, expected):
    events = (0, "asks", 120), (1, "sends", 4500), (1000, "asks", 120), *ending
    assert rows(*events, columns=["bytes", "total_s", "aborted"])[1] == expected


@pytest.mark.parametrize(
    ("name", "limits", "aborted"),
    [
        ("slow-backend", ["application"], False),  # Its last ACK is a reset.
        ("limit-rate", ["application"], False),
        ("api-stream", ["application"] * 2, False),
        ("policed", ["policer"], False),
        ("h2-flow-control", ["unknown"], False),
        ("abort", ["path"], True),
    ],
)
def test_known_causes_on_nginx(name, limits, aborted):
    table = st.read(SITE / f"{name}.pcap.gz").flow().responses
    assert table["limited_by"].tolist() == limits
    assert table["aborted"].any() == aborted
    assert (table[PARTS] >= 0).all(axis=None)
    assert table[PARTS].sum(axis=1).tolist() == pytest.approx(table["total_s"].tolist())
    assert (table["busy_s"] + table["server_s"]).tolist() == pytest.approx(table["total_s"].tolist())


def test_a_backend_that_thought_for_three_seconds():
    assert st.read(SITE / "slow-backend.pcap.gz").flow().responses["server_s"][0] == pytest.approx(3, abs=0.01)
