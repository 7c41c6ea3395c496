"""Other senders, typed paths and single responses: against real runs, and kept apart wherever rows are grouped."""

import json
from functools import cache

import pytest
from kit.commands import ROOT, searchtrace

import searchtrace as st
from searchtrace.model.errors import UsageError
from searchtrace.present.plots.canvas import blank_figure

WEB = ROOT / "data/web"
VIDEO, PAGE = WEB / "video/cubic.pcap.gz", WEB / "page/cubic.pcap.gz"
REAL = {
    "cubic": ("hystart", "cubic"),
    "cubic-iw32": ("hystart", "cubic:initial_window=32"),
    "cubic-iw100": ("hystart", "cubic:initial_window=100"),
    "cubic-no-restart": ("hystart", "cubic:restart_after_idle=false"),
    "reno": ("none", "reno"),
    "bbr": ("bbr", "cubic"),
}
TWO = ["cubic", "cubic:restart_after_idle=false"]
RUNS = {path.parent.name: json.loads(path.read_text())["senders"] for path in sorted(WEB.glob("*/truth.json"))}
MISSES = {("page", "cubic-iw32"): "predicted 7% too short", ("page", "cubic-iw100"): "predicted 7% too short"}


@pytest.mark.parametrize(("path", "sender"), [(path, sender) for path in RUNS for sender in RUNS[path]])
def test_the_stock_capture_predicts_each_real_sender(path, sender, request):
    if why := MISSES.get((path, sender)):
        request.applymarker(pytest.mark.xfail(reason=why, strict=True))
    rule, settings = REAL[sender]
    row = st.what_if(WEB / path / "cubic.pcap.gz", rule, sender=settings).table.iloc[0]
    real_s = [run["transfer_s"] for run in RUNS[path][sender]]
    assert 0.95 * min(real_s) <= row.predicted_busy_s <= 1.05 * max(real_s)


@cache
def of_two(**more):
    return st.what_if(VIDEO, ["hystart", "bbr"], sender=TWO, runs=1, **more)


def test_each_response_is_predicted():
    rows = of_two(responses=True).table.query("rule == 'hystart' and sender != 'cubic'")
    real_s = [seconds for *_, seconds in RUNS["video"]["cubic-no-restart"][0]["responses"]]
    assert list(rows.predicted_busy_s) == pytest.approx(real_s, rel=0.1)


def test_the_table_and_figure_show_time_in_responses():
    guess = of_two()
    for text in (repr(guess), guess._repr_html_()):
        assert all(part in text for part in ("5 responses", "time in responses", TWO[1], "40% faster"))
    assert [ax.get_xlabel() for ax in guess.plot(ax=blank_figure())[::2]] == ["Time in responses (s)"] * 2
    assert of_two(responses=True).plot(ax=blank_figure())[0].get_xlabel() == "Response"


def test_one_download_is_not_set_against_a_record_with_pauses():
    assert list(st.what_if(VIDEO, "hystart", sizes_mb=[0.5, 3], runs=1).table.recorded_s.notna()) == [True, False]


def test_a_run_is_picked_by_its_sender():
    with pytest.raises(UsageError, match="Name one of the senders"):
        of_two().flow("hystart")
    stock, kept = (of_two().flow("hystart", sender).acks for sender in TWO)
    assert not stock.equals(kept)


def test_a_summary_keeps_senders_and_responses_apart_and_leaves_out_pauses():
    summary = st.summarize(of_two().table).set_index(["sender", "rule"])
    assert list(summary.runs) == [1] * 4
    assert summary.predicted_change_median[TWO[1], "hystart"] == pytest.approx(1.76 / 2.93 - 1, abs=0.03)
    assert list(st.summarize(of_two(responses=True).table).runs) == [1] * 20


def test_typed_paths_are_kept_apart_and_show_their_rivals():
    guess = st.what_if(["wired:mbps=5,rival=bbr", "wired:ecn=true"], "hystart", sizes_mb=0.2, runs=1)
    assert all(part in repr(guess) for part in ("1 BBR rival", "rivals keep", "ECN"))
    assert list(st.summarize(guess.table).path) == ["wired:ecn=true", "wired:mbps=5,rival=bbr"]
    by_hand = st.what_if([st.PathModel(5, 20), st.PathModel(9, 20)], "hystart", sizes_mb=0.2, runs=1)
    assert list(st.summarize(by_hand.table).runs) == [1, 1]


def test_saved_rows_are_compared_by_sender_and_older_ones_as_before():
    of_two().table.to_csv("new.csv", index=False)
    with pytest.raises(UsageError, match="--by sender"):
        st.compare("new.csv")
    assert set(st.compare("new.csv", by="sender").sender) == set(TWO)
    with pytest.raises(UsageError, match="without --responses"):
        st.compare(of_two(responses=True).table, by="sender")
    older = of_two().table.query("sender == 'cubic'").loc[:, :"protocol"]
    older.to_csv("old.csv", index=False)
    for rows in (older, st.load_results("old.csv")):
        assert list(st.summarize(rows).runs) == [1, 1]
        assert set(st.compare(rows).pairs) == {1}


def test_a_label_cannot_take_the_senders_place():
    with pytest.raises(UsageError, match="my_sender"):
        st.what_if(PAGE, "hystart", labels="{sender}/cubic", runs=1, jobs=1)
    with pytest.raises(UsageError, match="my_sender"):
        st.compare(of_two().table, labels="{sender}/cubic", by="sender")


def test_a_sweep_keeps_its_senders_apart():
    ranking = st.sweep(PAGE, "search", {"thresh": [0.35]}, rank_by="download", sender=TWO, runs=1, jobs=1).ranking
    assert sorted(ranking.sender) == sorted(map(str, TWO))


@pytest.mark.parametrize(
    ("path", "sender", "remedy"),
    [
        ("wired:rival=cubic,rivals=33", "cubic", "from 1 to 32"),
        ("wired:rivals=2", "cubic", "rival=cubic"),
        ("wired:rtt=5", "cubic", "rtt_ms"),
        ("wired:queue_kb=true", "cubic", "in kB"),
        ("wired", "cubic initial_window=32", "like cubic:initial_window=32"),
        ("wired", "cubic:initcwnd=32", "initial_window"),
        ("wired", "bbr", "the rule bbr"),
    ],
)
def test_a_bad_path_or_sender_gets_its_remedy(path, sender, remedy):
    with pytest.raises(UsageError, match=remedy):
        st.what_if(path, sizes_mb=1, sender=sender)


def test_the_keys_are_listed():
    assert all(key in searchtrace("algorithms").stdout for key in ("restart_after_idle", "rival_lead_s"))
