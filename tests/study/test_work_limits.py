"""The limits on work count every flow that is simulated."""

import pytest

import searchtrace as st
from searchtrace.model import limits
from searchtrace.predict.scenario import Scenario
from searchtrace.predict.work import work_of
from searchtrace.predict.writes import Write

LONG_LEAD = "wired:mbps=1000,rival=cubic,rival_lead_s=600"


def test_a_rivals_lead_and_the_flows_pauses_count_at_the_links_rate():
    path = st.PathModel(80, 1, rival="cubic", rival_lead_s=100)._path  # 10 MB a second
    assert work_of(Scenario(path), 1000).total_bytes == pytest.approx(1e9, rel=0.001)
    paused = Scenario(path, writes=(Write(1), Write(1, after_us=50_000_000)))
    assert work_of(paused, 1000).total_bytes == pytest.approx(1.5e9, rel=0.001)


def test_a_clients_other_flows_count():
    other = Scenario(path := st.PathModel(80, 1)._path, mss_bytes=1000, writes=(Write(30), Write(20, after_us=0)))
    assert work_of(Scenario(path, companions=((0, other),)), 1000) == (1000, 50_000)


@pytest.mark.parametrize(
    "ask",
    [
        lambda: st.what_if(LONG_LEAD, sizes_mb=1),
        lambda: st.what_if("wired:rival=cubic,rival_lead_s=60", sizes_mb=1, capacity_mbps=10_000),
        lambda: st.what_if("wired:rival=cubic,rival_lead_s=300", sizes_mb=1, grid={"path.rtt_ms": range(10, 40)}),
        lambda: st.sweep(LONG_LEAD, "search", grid={"thresh": [0.2, 0.3, 0.4, 0.5]}, size_mb=1),
        lambda: st.sweep("wired", "search", grid={"thresh": [0.2, 0.3]}, size_mb=1, test=LONG_LEAD),
    ],
    ids=["what-if", "capacity", "map", "tuning", "test-of-a-tuning"],
)
def test_too_much_is_refused_before_anything_is_simulated(ask, monkeypatch):
    monkeypatch.setattr("searchtrace.predict.runs.Download.runs", lambda *_: pytest.fail("It was simulated."))
    with pytest.raises(st.UsageError, match=r"past the limit.*lead"):
        ask()


def test_advice_leaves_out_a_flow_that_is_too_much(monkeypatch):
    monkeypatch.setattr(limits, "SIMULATED_TOTAL_BYTES", 1)
    rows = st.advise(st.sample("server"), jobs=1)
    assert "past the limit" in rows.attrs["text"]
