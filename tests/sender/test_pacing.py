"""Telling a sender that paces from one that does not."""

import pytest
from kit.files import capture
from kit.script import handshake, parse

import searchtrace as st


@pytest.mark.parametrize(("gap_s", "paces"), [(0.00001, False), (0.1 / 64, True)])
def test_the_first_flight_shows_pacing(gap_s, paces):
    """Linux paces a window of 32 at 64 segments for each RTT of 100 ms, after the first ten."""
    lines = [f"{max(0, at - 9) * gap_s:.6f} > {1000 * at + 1}:{1000 * at + 1001}" for at in range(32)]
    lines += ["0.100 < ack 2001", "0.100 > 32001:34001", "0.140 < ack 32001", "0.200 < ack 34001"]
    trace = st.read(capture(handshake() + parse("\n".join(lines)))).flow()._trace
    assert (trace.sender.initial_window, trace.sender_paces) == (32, paces)
