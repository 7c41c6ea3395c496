"""The window over several responses. Expected values are the kernel's record and settings, or the simulator's."""

import io
import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from kit.commands import ROOT, SHARED, needs_shared, searchtrace
from kit.files import capture
from kit.network import simulate
from kit.script import handshake
from kit.simulate import connection, download

import searchtrace as st
from searchtrace.evaluate.recorded_sender import RecordedSender
from searchtrace.model.changed import changed
from searchtrace.model.trace import CAPTURE, SenderExit
from searchtrace.network.interface import Response
from searchtrace.predict.as_captured import observations_of
from searchtrace.predict.self_check import stand_ins
from searchtrace.sender.assemble import assemble

WEB = SHARED / "captures/web"
SETTINGS = ["sender_initial_window_segments", "sender_restarts_after_idle"]


def settings_of(source):
    return [None if pd.isna(value) else value for value in st.analyze(source, "hystart").table.loc[0, SETTINGS]]


def test_a_kept_connection_shows_linuxs_defaults():
    assert settings_of(ROOT / "data/field/keep-alive-requests.pcap.gz") == [10, True]


@pytest.mark.parametrize(("receive_window", "initial"), [(7, None), (1000, 10)])
def test_only_a_first_flight_with_room_at_the_receiver_shows_the_initial_window(receive_window, initial):
    *opening, offer = handshake(50_000)
    segs = [*opening, replace(offer, win=receive_window * 1000 >> 7), *download(100, receive_window=receive_window)]
    assert settings_of(capture(segs)) == [initial, None]


@needs_shared
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("video/cubic-no-restart", [10, False]),
        ("browse/cubic-iw32", [32, True]),  # The first response is smaller, but the restarts stop there.
        ("page/cubic-iw100", [None, None]),  # The client's window cuts it.
        ("page-lte/bbr", [10, None]),
    ],
)
def test_the_settings_are_the_servers(name, settings):
    assert settings_of(WEB / f"{name}.pcap.gz") == settings


@needs_shared
def test_acks_gives_each_restart_past_the_senders_exit():
    acks = pd.read_csv(io.StringIO(searchtrace("acks", WEB / "video/cubic.pcap.gz", "--format", "csv").stdout))
    assert list(acks[acks.idle_restart].cwnd_segments) == [19, 10, 10, 10]  # The first flights in the capture


def test_a_short_flow_is_not_called_plain_slow_start():
    result = st.analyze(capture(connection(segments=40)), "hystart")
    assert pd.isna(result.table.sender_rule[0])
    assert "too short to show" in str(result)
    assert [each.name for each in stand_ins(RecordedSender(too_short=True))] == ["hystart"]


@needs_shared
@pytest.mark.parametrize(
    ("name", "ruled_out"),
    [("file-shallow/cubic-iw32", False), ("page-slow/cubic-iw32", False), ("file-shallow/reno", True)],
)
def test_a_loss_that_hides_hystarts_exit_does_not_rule_hystart_out(name, ruled_out):
    """By the kernel's counters HyStart fired in the first two. Reno has no exit rule."""
    result = st.analyze(WEB / f"{name}.pcap.gz", "hystart")
    assert result.table.sender_rule[0] == "none"
    assert ("ran plain slow start" in str(result)) == ruled_out


def test_a_flow_that_outgrows_hystarts_exit_is_plain_slow_start():
    assert st.analyze(capture(connection(segments=1000, queue=2000)), "hystart").table.sender_rule[0] == "none"


@needs_shared
@pytest.mark.parametrize(
    "name",
    [
        *("browse/cubic", "video/cubic-iw32", "page-geo/cubic-iw100", "file-wifi/cubic-iw100", "file-wifi/cubic"),
        pytest.param("browse/cubic-iw32", marks=pytest.mark.xfail(reason="No later flight depends on the exit.")),
        pytest.param("page-slow/cubic-iw32", marks=pytest.mark.xfail(reason="A loss follows the exit at once.")),
    ],
)
def test_an_exit_that_shows_only_later_is_the_kernels(name):
    path, sender = name.split("/")
    kernel = json.loads((WEB / path / "truth.json").read_text())["senders"][sender][0]
    row = st.analyze(WEB / f"{name}.pcap.gz", "hystart").table.iloc[0]
    assert str(row.sender_rule).startswith("hystart")
    assert row.sender_exit_cwnd_segments == pytest.approx(kernel["hystart_cwnd_sum"], abs=2)


@pytest.mark.parametrize("restarts", [True, False])
@pytest.mark.parametrize(
    ("rule", "changes"),
    [
        ("hystart", {}),
        (None, {"queue_bytes": 60_000}),
        (None, {"queue_bytes": 60_000, "controller": "reno"}),
        ("hystart", {"queue_bytes": 15_000}),  # A loss comes first, so it stays armed.
    ],
)
def test_the_window_is_followed_through_later_responses(rule, changes, restarts):
    responses = [Response(700, 0, -1), Response(500, 0, 600_000), Response(500, 0, 2_000_000)]
    setup, outcome = simulate(rule, responses=responses, restart_after_idle=restarts, **changes)
    seen = observations_of(setup.flow, outcome, -40_000)
    real = assemble(seen).acks
    hidden = changed(
        seen,
        flow=changed(seen.flow, origin=CAPTURE),
        stated={"in_recovery": seen.stated["in_recovery"]},
        stated_sender=SenderExit(),
    )
    trace = assemble(hidden)
    later = (real["acked_bytes"] > 700 * trace.mss_bytes) & ~real["in_recovery"]
    off = abs(trace.acks["cwnd_segments"] - real["cwnd_segments"]) > 2 + 0.1 * real["cwnd_segments"]
    assert trace.sender.restarts_after_idle is restarts
    assert np.array_equal(trace.acks["idle_restart"], real["idle_restart"])
    assert off[later].mean() < 0.05
