"""What follows from a self-check that fails, and from a log that is too sparse to check."""

from dataclasses import replace

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from kit.commands import CAMPAIGN, SHARED, needs_shared

import searchtrace as st
from searchtrace.predict import prediction
from searchtrace.predict.prediction import Request
from searchtrace.predict.ranges import Range
from searchtrace.predict.self_check import SelfCheck, why_far_off
from searchtrace.present.terminal import view_as_text
from searchtrace.present.what_if_view import summary_view

RUN = CAMPAIGN / "lte/hystart-on/run1.pcap.gz"
NO_RESENDS = Range(0, 0, 0), None


def checked_to(error, monkeypatch):
    time_s = 1 + error
    monkeypatch.setattr(
        prediction, "self_check", lambda name, *_: SelfCheck(name, time_s, 1, time_s, time_s, *NO_RESENDS)
    )
    return st.what_if(RUN, "none", runs=1, jobs=1)


@pytest.mark.parametrize(("error", "shown"), [(0.09, True), (0.11, False), (-0.11, False)])
def test_nothing_is_set_against_the_record_beside_a_failed_self_check(error, shown, monkeypatch):
    guess = checked_to(error, monkeypatch)
    summary = st.summarize(guess.table)
    for text in (repr(guess), guess._repr_html_(), view_as_text(summary_view(summary, Request(), [], False))):
        assert ("against recorded" in text.replace("&#39;", "")) == shown
    assert summary.predicted_change_median.notna().all() == shown
    times, resends = guess.plot()
    assert any(line.get_zorder() == 4 for line in times.lines) == shown
    assert ("measured" in [label.get_text() for label in resends.get_yticklabels()]) == shown
    assert guess.table.recorded_s.notna().all()
    plt.close("all")


def test_a_summary_compares_only_the_flows_whose_self_check_held(monkeypatch):
    rows = pd.concat([checked_to(0, monkeypatch).table] * 3, ignore_index=True)
    rows = rows.assign(file=list("abc"), recorded_s=1.0, predicted_s=[0.5, 1.1, 1.3], self_check_error=[-0.3, 0, 0])
    assert st.summarize(rows).predicted_change_median[0] == pytest.approx(0.2)
    assert pd.isna(st.summarize(rows.assign(self_check_error=[-0.3, 0.2, 0])).predicted_change_median[0])


@pytest.mark.parametrize(
    ("unlogged", "random_loss", "times_s", "code"),
    [
        (0.6, 0, (0.75, 0.8, 0.85), "rows-missing"),
        (0.6, 0.002, (0.5, 1, 2), "rows-missing"),
        (0.6, 0, (0.95, 1, 1.05), None),
        (0.1, 0, (0.75, 0.8, 0.85), None),
        (0, 0.002, (0.2, 0.5, 0.9), "chance-losses"),
        (0, 0.002, (0.4, 0.5, 0.6), "misfit"),
    ],
)
def test_a_refusal_names_its_cause(unlogged, random_loss, times_s, code):
    trace, (low_s, median_s, high_s) = st.read(RUN).flow()._trace, times_s
    trace = replace(trace, transfer=replace(trace.transfer, unlogged_bytes=unlogged * trace.download.size_bytes))
    path = replace(st.PathModel(8, 20, 1e5), random_loss=random_loss)._path
    doubt = why_far_off(trace, path, SelfCheck("none", median_s, 1, low_s, high_s, *NO_RESENDS))
    assert (doubt and doubt.code) == code


@needs_shared
@pytest.mark.parametrize("name", ["acklogs/4g-2", "acklogs/4g-4", "field/4g-blank-column-1"])
def test_a_loss_that_ends_a_hole_counts_and_is_not_blamed_on_the_hole(name):
    """In these logs the kernel resent each lost segment once, so its count of resends is that of the losses."""
    file = SHARED / f"{name}.csv.gz"
    guess = st.what_if(file, "none")
    assert st.read(file).flow()._trace.transfer.drops["segments"].sum() == guess.table.recorded_resends[0]
    assert guess.path.loss_kind == "random"
    assert guess.table.reason[0].startswith("the log leaves out much of the transfer")


@needs_shared
def test_a_log_with_every_row_has_nothing_unlogged():
    assert st.read(SHARED / "acklogs/geo-10.csv.gz").flow()._trace.transfer.unlogged_bytes == 0
