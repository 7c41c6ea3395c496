"""Advice on visits: a client's connections together, and a server that writes at its own pace."""

from pathlib import Path

import pytest
from kit.commands import SHARED, needs_shared
from kit.files import by_time, ip_frames, later, pcap
from kit.script import CLIENT, SERVER, Seg, handshake

import searchtrace as st
from searchtrace.model import limits

RTT_US, IW32 = 100_000, st.Sender(initial_window=32)


def reply(*writes, asked_us=0):
    """A request, and a reply whose writes are each a time and a size. Each leaves at once, and takes one RTT."""
    segs, sent = [*handshake(RTT_US), Seg(asked_us, False, 1, 100)], 1
    for at_us, size in writes:
        for start in range(sent, sent + size, 1000):
            end = min(start + 1000, sent + size)
            segs += [Seg(at_us, True, start, end - start, 101), Seg(at_us + RTT_US, False, 101, ack=end)]
        sent += size
    return sorted(segs, key=lambda seg: seg.us)


def write_capture(*connections):
    """Each connection has its start and its segments. All are of one client."""
    frames = (
        later(ip_frames(segs, client=(CLIENT[0], 100 + at)), start_us)
        for at, (start_us, segs) in enumerate(connections)
    )
    Path("site.pcap").write_bytes(pcap(by_time(*frames), 101))
    return "site.pcap"


def advise(*connections, **asked):
    return st.advise(write_capture(*connections), sender=IW32, jobs=1, **asked)


def test_parallel_connections_count_once():
    """They start 10 ms apart and take 100 ms each."""
    row = advise(*((10_000 * at, reply((100, 8500))) for at in range(6))).iloc[0]
    assert (row.flows, row.visits, row.left_out, row.recorded_busy_s, row.burst_busy_share) == (6, 1, 0, 0.15, 1)
    assert row.predicted_busy_s == pytest.approx(0.15, rel=0.2)


def test_the_handshake_and_a_slow_backend_are_out_of_a_settings_reach():
    row = advise((0, reply((799_000, 8500)))).iloc[0]
    assert row.untouched_share == pytest.approx((0.101 + 0.799) / 1.0)


def test_a_rate_limit_is_predicted_and_no_setting_helps():
    """Forty writes 30 ms apart keep data in flight for 39 gaps and one RTT."""
    limited = reply(*((100 + 30_000 * at, 1500) for at in range(40)))
    rows = advise((0, limited), by="visit")
    assert (set(rows.visit), rows.left_out[0]) == ({"all", "stream"}, 0)
    assert rows.predicted_busy_s.tolist() == pytest.approx([1.27] * 4, rel=0.05)
    row = st.what_if("site.pcap", "hystart").table.iloc[0]
    assert (row.status, row.responses, row.recorded_busy_s) == ("predicted", 1, 1.27)
    assert row.predicted_busy_s == pytest.approx(1.27, rel=0.05)


def test_a_visit_ends_at_the_limit_on_its_connections(monkeypatch):
    monkeypatch.setattr(limits, "VISIT_CONNECTIONS", 2)
    assert advise(*((10_000 * at, reply((100, 8500))) for at in range(5))).visits[0] == 3


def test_the_server_is_no_client():
    """A spare connection carries only the client's greeting."""
    spare = [*handshake(RTT_US), Seg(0, False, 1, 517), Seg(100, True, 1, 0, 518)]
    rows = advise((0, reply((100, 8500))), (5000, spare), by="prefix")
    assert (rows.measured_clients[0], any(SERVER[0][:-1] in prefix for prefix in rows.prefix)) == (1, False)


@needs_shared
def test_a_write_that_waited_for_the_clients_http2_window_waits_for_the_same_data():
    row = st.what_if(SHARED / "field/site/h2-flow-control.pcap.gz", "hystart", runs=1).table.iloc[0]
    assert row.predicted_busy_s == pytest.approx(row.recorded_busy_s, rel=0.1)
