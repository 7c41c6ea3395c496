"""Predictions from one capture, against what six real senders did on the same emulated path."""

import itertools
import json
import statistics
from functools import cache

import pytest
from kit.commands import ROOT, SHARED, needs_shared

import searchtrace as st
from searchtrace.path.estimate import estimate_path
from searchtrace.predict.prediction import Request, predict
from searchtrace.rules.catalog import resolve

PATHS = ROOT / "data/paths"
RULES = ["none", "hystart", "hystart++", "search", "best", "bbr"]
CAPTURES = ["geo/hystart", "leo/hystart", "lte/none", "lte/hystart", "codel/none", "policed/none"]

# Known misses, by capture and rule. One that comes right fails its test, so that it is taken off the list.
TIME_MISSES = {
    ("lte/hystart", "hystart"): "predicted 18.5% too long",
    ("lte/none", "bbr"): "predicted 11.4% too short",
    ("lte/hystart", "bbr"): "predicted 12.0% too short",
    ("codel/none", "none"): "predicted 10.2% too short",
    ("codel/none", "hystart++"): "predicted 11.8% too short",
    ("codel/none", "search"): "predicted 10.2% too short",
}
RANGE_MISSES = {
    ("lte/none", "bbr"): "the range ends before the fastest real run",
    ("lte/hystart", "bbr"): "the range ends before the fastest real run",
    ("policed/none", "best"): "the range ends before the fastest real run",
}


AS_IN_THE_LAB = st.Sender(send_buffer_mb=1000)  # Its buffers were raised, which a small flight does not show.


@cache
def predicted(capture, rules=tuple(RULES), sender=AS_IN_THE_LAB):
    trace = st.read(capture).flow()._trace
    prediction = predict(trace, estimate_path(trace), resolve(rules), Request(senders=(sender,)))
    return prediction, dict(zip(rules, prediction.rules, strict=True))


def real_runs(path, rule):
    runs = json.loads((PATHS / path / "truth.json").read_text())["senders"][rule]["runs"]
    return [run["download_s"][-1] for run in runs], [run["resent_segments"] for run in runs]


def every_case(misses):
    for case in itertools.product(CAPTURES, RULES):
        known = [pytest.mark.xfail(reason=misses[case], raises=AssertionError, strict=True)] if case in misses else []
        yield pytest.param(*case, marks=known)


def predicted_and_real_s(capture, rule):
    file = PATHS / f"{capture}.pcap.gz"
    return predicted(file)[1][rule].times_s[-1], real_runs(file.parent.name, rule)[0]


@pytest.mark.parametrize(("capture", "rule"), list(every_case(TIME_MISSES)))
def test_a_prediction_is_within_a_tenth_of_the_real_runs(capture, rule):
    time_s, real_s = predicted_and_real_s(capture, rule)
    assert time_s.median == pytest.approx(statistics.median(real_s), rel=0.1)


@pytest.mark.parametrize(("capture", "rule"), list(every_case(RANGE_MISSES)))
def test_a_predicted_range_meets_the_real_runs(capture, rule):
    time_s, real_s = predicted_and_real_s(capture, rule)
    assert time_s.low <= max(real_s)
    assert time_s.high >= min(real_s)


def test_an_overflowed_queue_gives_the_resends():
    resends = predicted(PATHS / "lte/none.pcap.gz")[1]["none"].resends
    assert resends.median == pytest.approx(statistics.median(real_runs("lte", "none")[1]), rel=0.3)


def test_a_queue_that_never_overflowed_leaves_the_resends_open():
    prediction, rules = predicted(PATHS / "geo/hystart.pcap.gz")
    assert "queue-unknown" in [notice.code for notice in prediction.notices]
    assert rules["none"].resends.low < statistics.median(real_runs("geo", "none")[1]) < rules["none"].resends.high


def test_only_the_lte_link_is_slow_to_wake():
    def wake_ms(capture):
        return st.read(PATHS / capture).flow().path._path.noise.wake_us / 1e3

    # Its first flights come back 30 ms apart, and its mean unloaded RTT is 19 ms.
    assert 5 < wake_ms("lte/hystart.pcap.gz") < 12
    assert wake_ms("geo/hystart.pcap.gz") == 0


@needs_shared
@pytest.mark.xfail(reason="predicted 5.9% too long", raises=AssertionError, strict=True)
def test_the_recorded_exit_explains_a_real_download():
    capture = SHARED / "captures/public/bulk-mlab-ndt-43ms.pcap.gz"
    prediction, rules = predicted(capture, ("none",))
    assert abs(prediction.same_exit.error) < 0.05
    assert rules["none"].times_s[-1].median < prediction.same_exit.recorded_s


@needs_shared
def test_a_flow_that_a_closed_receive_window_stalled_is_declined():
    _, rules = predicted(SHARED / "captures/public/bulk-mlab-ndt-ipv6-zero-window.pcap.gz", ("none",))
    assert rules["none"].status == "declined"
    assert "does not fit" in rules["none"].reason
