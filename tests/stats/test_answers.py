"""Replayed and predicted values together, on rows whose answers can be worked out by hand."""

import json
import re

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from kit.commands import CAMPAIGN, rows_of, searchtrace

import searchtrace as st
from searchtrace.model.columns import RESULT
from searchtrace.present.campaign_view import summary_tables
from searchtrace.present.finding import finding
from searchtrace.present.tables import to_frame
from searchtrace.study.replayed_ranking import rank

EARLY = {"status": "exited", "verdict": "early", "exact": True, "exit_s": 1, "goodput_mbps": 1, "exit_queue_ms": 0}
IN_TIME = EARLY | {"verdict": "at-chokepoint", "exit_s": 2, "avoids_loss": True, "exit_queue_ms": 100}
TOO_LATE = IN_TIME | {"avoids_loss": False}
PREDICTED = {
    "status": "censored",
    "verdict": "unknown",
    "predicted_status": "exited",
    "predicted_verdict": "at-chokepoint",
    "predicted_exit_s": 8,
    "predicted_goodput_mbps": 10,
    "predicted_exit_queue_ms": 300,
    "predicted_headroom_rtts": 4,
    "predicted_avoids_loss": True,
}
ESTIMATE = {"status": "exited", "verdict": "early", "exact": False, "first_action_s": 1, "exit_s": 3, "goodput_mbps": 2}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def rows(**outcomes):
    """Each rule has a flow for each place in its list."""
    flow = {"params": "", "min_rtt_ms": 500, "valid_until_reason": "loss"}
    return to_frame(
        RESULT,
        [
            flow | {"file": f"run{at}", "algorithm": rule, "rule": rule} | outcome
            for rule, own in outcomes.items()
            for at, outcome in enumerate(own)
        ],
    )


def summary(*outcomes):
    (line,) = st.summarize(rows(a=outcomes)).itertuples()
    return line


def said(runs):
    return finding(runs, list(runs.rule.unique()), is_sweep=False)[1]


def test_a_summary_takes_a_prediction_where_the_replay_cannot_tell_and_counts_it():
    line = summary(EARLY, PREDICTED, PREDICTED | ESTIMATE)
    assert (line.n_exited, line.n_censored, line.n_predicted) == (3, 0, 2)
    assert (line.exit_s_median, line.exit_s_n, line.exit_s_n_predicted) == (8, 3, 2)
    assert (line.exit_queue_ms_median, line.in_time_of_judged) == (300, 2 / 3)


def test_a_predicted_loss_supersedes_an_estimated_exit():
    line = summary(ESTIMATE | {"headroom_rtts": 9, "predicted_status": "loss-first", "predicted_verdict": "late"})
    assert (line.n_loss_first, line.exit_s_n, line.headroom_rtts_n, line.late_share) == (1, 0, 0, 1)


def test_a_replayed_exit_takes_a_predicted_headroom_but_never_a_bound():
    line = summary(EARLY | {"predicted_headroom_rtts": 6}, EARLY | {"predicted_headroom_at_least_s": 50})
    assert (line.n_predicted, line.headroom_rtts_n, line.headroom_rtts_n_predicted) == (0, 1, 1)
    assert line.headroom_rtts_median == 6


def test_only_figures_that_rest_on_predictions_are_marked():
    _, exits, _ = summary_tables(st.summarize(rows(a=[EARLY], b=[PREDICTED])), [])
    assert [row[1:3] for row in exits.rows] == [
        ["1 of 1", "1.00 (1.00-1.00)"],
        ["1 of 1, 1 predicted", "[8.00 (8.00-8.00)]"],
    ]


def test_a_stock_senders_exit_no_longer_hides_a_later_rule_from_a_comparison():
    runs = rows(a=[EARLY | {"predicted_headroom_rtts": 18}] * 3, b=[EARLY, PREDICTED, PREDICTED])
    lines = st.compare(runs).set_index("value")
    goodput = lines.loc["goodput_mbps"]
    assert list(goodput[["pairs", "median_difference", "kind"]]) == [3, 9, "mixed"]
    assert list(goodput[["predicted_pairs", "rule_n_predicted", "baseline_n_predicted"]]) == [2, 2, 0]
    assert lines.median_difference["headroom_s"] == (4 - 18) * 0.5
    (replayed,) = st.compare(runs, values="goodput_mbps", predict=False).itertuples()
    assert (replayed.pairs, replayed.predicted_pairs, replayed.kind) == (1, 0, "replayed")


def test_an_exit_too_late_for_the_loss_keeps_its_verdict_but_is_no_success():
    runs = rows(hystart=[EARLY] * 6, search=[TOO_LATE] * 6)
    assert list(st.compare(runs, values="at_chokepoint,in_time").wins) == [6, 0]
    assert "cannot tell" in said(runs).text
    assert "do not count: 6 of SEARCH" in said(runs).text
    line = summary(TOO_LATE, IN_TIME)
    assert (line.at_chokepoint_share, line.n_too_late, line.in_time_of_judged) == (1, 1, 0.5)


def test_older_rows_show_a_late_exit_by_when_the_lost_segment_was_sent():
    runs = rows(a=[IN_TIME | {"first_loss_sent_s": sent_s} for sent_s in (1.9, 2.1, 2.2)]).loc[:, :"rule"]
    runs.to_csv("old.csv", index=False)
    assert st.summarize(st.load_results("old.csv")).n_too_late[0] == 1
    with pytest.raises(st.UsageError, match="load_results"):
        st.summarize(runs)


def test_of_two_rules_in_time_the_finding_names_the_one_with_the_shorter_queue():
    runs = rows(hystart=[EARLY] * 6, best=[IN_TIME | {"exit_queue_ms": 9000}] * 6, search=[PREDICTED] * 6)
    kind, text = said(runs)
    assert (kind, text.split()[0]) == ("replayed and predicted", "SEARCH")
    assert "18 outcomes, a simulation gives 6" in text


def test_a_ranking_counts_no_late_exit_and_prefers_the_shorter_queue():
    longer = IN_TIME | {"exit_queue_ms": 200}
    runs = rows(late=[TOO_LATE], hidden=[PREDICTED], longer=[longer], shorter=[IN_TIME])
    assert list(rank(runs, [("longer", "")]).rule) == ["shorter", "longer", "hidden", "late"]
    runs = rows(shorter=[IN_TIME], default=[IN_TIME | {"exit_queue_ms": 105}])
    assert rank(runs, [("default", "")]).rule[0] == "default"


def test_the_poster_puts_no_estimate_on_a_curve_of_predictions():
    with pytest.warns(UserWarning, match="leaves out 1 exit"):
        axes = st.plot.poster(rows(a=[PREDICTED, ESTIMATE]))
    assert set(axes[0].lines[0].get_ydata()) == {0, 0.5}
    assert axes[0].figure.legends[0].get_texts()[0].get_text() == "a (1/2, 1 predicted)"
    assert not any(ax.texts for ax in axes)


def test_a_predicted_bound_is_drawn_as_a_bound():
    ax = st.plot.headroom(rows(a=[EARLY | {"headroom_at_least_s": 0.5, "predicted_headroom_at_least_s": 3}]))
    replayed, predicted, arrows = (line.get_xydata().tolist() for line in ax.lines)
    assert (replayed, predicted, arrows) == ([], [[6, 1]], [[6, 1]])


def test_the_commands_predict_on_a_stock_sender_and_do_not_warn_of_it():
    file, rules = CAMPAIGN / "geo/hystart-on/run1.pcap.gz", ["-a", "hystart", "-a", "search"]
    for command in (["batch", "-o", "rows.csv"], ["compare"], ["report", "-o", "r.html"]):
        done = searchtrace(*command, file, *rules)
        assert not re.search("censored|sender-left-slow-start|HyStart off", done.stdout + done.stderr)
    (line,) = json.loads(searchtrace("compare", "rows.csv", "--value", "exit_s", "--format", "json").stdout)
    assert (line["pairs"], line["rule_n_predicted"]) == (1, 1)
    chosen = searchtrace("compare", "rows.csv", "--value", "exit_s", "--columns", "rule,pairs", "--format", "csv")
    assert rows_of(chosen.stdout) == [{"rule": "search", "pairs": "1"}]
    searchtrace("batch", file, *rules, "--no-predict", "--columns", "rule,predicted_status", "-o", "few.csv")
    assert pd.read_csv("few.csv", keep_default_na=False).to_numpy().tolist() == [["hystart", ""], ["search", ""]]


def test_an_exit_that_rests_on_an_unknown_queue_is_neither_in_time_nor_too_late():
    """On this link BEST really is too late in every flow, and a stock sender never shows the queue's size."""
    runs = st.batch(CAMPAIGN / "lte/hystart-on", ["hystart", "best"], jobs=1)
    line = st.summarize(runs).iloc[1]
    assert (line.in_time_of_judged, line.in_time_at_most_of_judged) == (0, 1)
    paired = st.compare(runs, values="in_time").iloc[0]
    assert (paired.pairs, "needs more queue" in paired.left_out_why) == (0, True)
