"""Senders that are not today's Linux: how they are simulated, what a capture shows of them, and who keeps that."""

from dataclasses import replace

import numpy as np
import pytest
from kit.commands import CAMPAIGN, SHARED, needs_shared
from kit.network import flow_of, simulate

import searchtrace as st
from searchtrace.model.ack import ACK_FIELDS
from searchtrace.model.errors import UsageError
from searchtrace.model.notices import Notice
from searchtrace.model.trace import Avoidance
from searchtrace.predict.ranges import EachRun
from searchtrace.predict.self_check import check_of, why_far_off
from searchtrace.sender.avoidance import avoidance_of
from searchtrace.study.advice import candidates_of

NDT = SHARED / "captures/others/ndt"
RUN = CAMPAIGN / "lte/hystart-on/run1.pcap.gz"


def column(outcome, name):
    return np.array(outcome.acks, np.int64)[:, list(ACK_FIELDS).index(name)]


@pytest.mark.parametrize(("counts_acks", "step"), [(False, 2), (True, 1)])
def test_an_ack_of_two_segments_adds_two_or_one(counts_acks, step):
    _, outcome = simulate(segments=200, counts_acks=counts_acks, quick_acks=0, tunes_window=False)
    assert column(outcome, "cwnd_segments")[:5].tolist() == [10 + step * ack for ack in range(5)]


def test_a_receiver_can_acknowledge_a_fractional_number_of_segments():
    _, outcome = simulate(segments=900, ack_every=1.5, quick_acks=0, tunes_window=False)
    assert len(outcome.acks) == pytest.approx(600, abs=10)


def test_a_receiver_holds_its_window_until_so_much_has_arrived():
    _, outcome = simulate(segments=600, holds=[(200, 20)], first_window=20, tunes_window=False)
    acked, flight = column(outcome, "delivered_segments"), column(outcome, "in_flight_segments")
    assert flight[acked < 200].max() == 20
    assert flight.max() > 100


@pytest.mark.parametrize("prr", [True, False])
@pytest.mark.parametrize(("controller", "beta", "kept"), [("cubic", 0.0, 0.7), ("cubic", 0.5, 0.5), ("reno", 0.8, 0.8)])
def test_a_loss_leaves_beta_of_the_window(controller, beta, kept, prr):
    """The path and its queue hold 80 segments, so avoidance meets its first loss near there."""
    changes = {"controller": controller, "beta": beta, "prr": prr, "ssthresh": 70, "queue_bytes": 40 * 1448}
    _, outcome = simulate(segments=5000, **changes)
    windows, recovering = column(outcome, "cwnd_segments"), column(outcome, "in_recovery")
    start = recovering.argmax()
    end = start + recovering[start:].argmin()
    assert windows[end + 5] == pytest.approx(kept * windows[start - 1], abs=3)


@pytest.mark.parametrize(("controller", "shown"), [("reno", Avoidance(True, 0.5)), ("cubic", Avoidance())])
def test_a_flow_shows_its_avoidance(controller, shown):
    run = simulate(segments=8000, controller=controller, ssthresh=70, queue_bytes=40 * 1448)
    assert avoidance_of(flow_of(*run)._trace) == shown


@pytest.mark.parametrize("trait", [{"growth": "acks"}, {"beta": 0.5}, {"prr": False}, {"ssthresh": 20}])
def test_a_trait_is_no_candidate_for_advice(trait):
    with pytest.raises(UsageError, match="the host's own"):
        candidates_of([], [st.Sender(**trait)])


@pytest.mark.parametrize(("ratios", "code"), [((0.9, 2, 3), None), ((1.8, 2, 3), "misfit")])
def test_a_flow_whose_time_lies_among_the_runs_is_not_declined(ratios, code):
    trace = st.read(RUN).flow()._trace
    runs = EachRun(np.array(ratios)[:, None] * trace.busy_us / 1e6, np.zeros((3, 1)), np.zeros(3))
    check = check_of("none", runs, trace)
    doubt = why_far_off(trace, st.PathModel(8, 20, 1e5)._path, check)
    assert (doubt and doubt.code) == code
    assert check.error == pytest.approx(1)


@needs_shared
def test_an_old_linux_is_checked_as_itself_and_the_text_says_what_is_kept():
    """Its own log has it leave slow start at a preset ssthresh, and lose nothing."""
    guess = st.what_if(NDT / "027.pcap.xz", "hystart", runs=3)
    assert abs(guess.table.self_check_error[0]) < 0.1
    for words in ("growth by ACKs", "ran Reno", "preset ssthresh"):
        assert words in " ".join(repr(guess).split())
    again = st.what_if(NDT / "027.pcap.xz", "hystart", runs=3)
    assert again.table.equals(guess.table)  # From the cache, which has no deliveries


@needs_shared
@pytest.mark.parametrize("name", ["007", "257"])
def test_a_bulk_download_is_not_blamed_on_its_application(name):
    trace = st.read(NDT / f"{name}.pcap.xz").flow()._trace
    runs = EachRun(np.full((1, 1), 0.8 * trace.busy_us / 1e6), np.zeros((1, 1)), np.zeros(1))
    trace = replace(trace, notices=(Notice("sender-limited"),))
    assert why_far_off(trace, st.PathModel(8, 20, 1e5)._path, check_of("none", runs, trace)) is None


@needs_shared
def test_force_takes_a_capture_without_a_handshake():
    file = SHARED / "field/others/no-handshake.pcap.xz"
    assert st.what_if(file, "hystart", runs=3).table.status[0] == "unfit"
    assert st.what_if(file, "hystart", runs=3, force=True).table.status[0] in ("predicted", "declined")
    assert "start is missing" in st.advise(file, "none").attrs["text"]
    assert "start is missing" not in st.advise(file, "none", force=True).attrs["text"]
