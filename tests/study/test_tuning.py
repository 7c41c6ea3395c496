from dataclasses import dataclass

import pandas as pd
import pytest
from kit.commands import ROOT, searchtrace

import searchtrace as st
from searchtrace.model.columns import TUNING
from searchtrace.present.tables import to_frame
from searchtrace.study.simulated_ranking import rank_simulated

# A pipe of 50 Mb/s x 40 ms = 250 kB, or 173 segments, and a queue as large
PATH = "wired:mbps=50,rtt_ms=40,queue_kb=250"
QUICK = {"size_mb": 2, "runs": 2, "jobs": 1}


@dataclass
class LeavesAt(st.ExitRule):
    window: int = 20

    def on_ack(self, ack):
        return st.Exit("reached") if ack.cwnd_segments >= self.window else None


def ranking_of(aim, limit=0.01):
    """Each setting has a time and a resent share on three typed paths, or else a status."""
    outcomes = {
        "default": [(2, 0), (8, 0), (1, 0)],
        "lossy": [(1, 0.1), (1, 0.1), (1, 0)],
        "clean": [(1.5, 0), (6, 0.01), "declined"],
        "beaten": [(1.8, 0.05), (7.2, 0.05), (1, 0)],
        "broken": ["error", (1, 0), (1, 0)],
    }
    shared = {"sender": "cubic", "aim": aim, "max_resent_rise": limit, "busy_spread_s": 0, "resent_spread": 0}
    rows = [
        shared
        | {"file": str(at), "path": str(at), "rule": rule, "is_default": rule == "default"}
        | (
            {"status": one}
            if isinstance(one, str)
            else {"status": "predicted", "mean_busy_s": one[0], "resent_share": one[1]}
        )
        for rule, own in outcomes.items()
        for at, one in enumerate(own)
    ]
    return rank_simulated(to_frame(TUNING, rows)).set_index("rule")


def test_the_front_and_the_goal_by_hand():
    ranking = ranking_of("download")
    assert list(ranking.index) == ["clean", "default", "beaten", "lossy", "broken"]
    assert list(ranking.time_change[:4]) == pytest.approx([-0.25, 0, -0.1, -(0.5 + 0.875) / 2])
    assert (list(ranking.trade_off), list(ranking.n_predicted)) == ([True, True, False, True, False], [2, 2, 2, 2, 0])
    assert (ranking_of("download", 0.2).index[0], ranking_of("resends").index[0]) == ("lossy", "default")


def test_a_longer_grid_gives_the_same_rows_and_winner_and_the_seed_counts():
    def swept(count, seed=0):
        grid, file = {"window": range(21, 21 + count)}, ROOT / "data/campaign/lte/hystart-off/run1.pcap.gz"
        return st.sweep(file, LeavesAt, grid, rank_by="download", size_mb=0.1, runs=2, seed=seed, jobs=1)

    fewer, more = swept(99), swept(101)
    pd.testing.assert_frame_equal(fewer.table, more.table[:100])
    assert fewer.winner == more.winner
    assert swept(1, seed=1).table.predicted_s[0] != fewer.table.predicted_s[0]


def test_a_search_finds_a_window_near_the_pipe_and_tests_it_elsewhere():
    done = st.sweep(PATH, LeavesAt, {"window": range(10, 2000)}, **QUICK)
    assert 160 <= done.winner.window <= 2 * 173 + 14  # It may lose 1% of the 1,381 segments.
    assert len(done.ranking) <= 301
    assert done.ranking.default.sum() == 1
    tested = done.predictions[done.predictions.role == "held-out"]
    assert len(tested) == 4
    assert not set(tested.file) & set(done.predictions[done.predictions.role == "tuning"].file)
    assert "no module can take this setting" in repr(done)


def test_it_says_where_the_winner_is_worse():
    narrow = "wired:mbps=2,queue_kb=20"  # A pipe of 7 segments, which a window of 150 floods
    done = st.sweep(PATH, LeavesAt(12), {"window": [150]}, test=narrow, **QUICK)
    assert f"worse on {narrow}" in repr(done)
    assert "Keep the default" in repr(done)
    assert "To deploy" not in repr(done)
    assert not done.is_clear


def test_paths_made_by_hand_can_be_held_out():
    paths = [st.PathModel(mbps=mbps, rtt_ms=50, queue_kb=500) for mbps in (20, 50)]
    done = st.sweep(paths, "hystart", {"sender.initial_window": [40]}, holdout=0.5, size_mb=0.05, runs=2, jobs=1)
    assert done.predictions.groupby("role").file.nunique().to_dict() == {"tuning": 1, "held-out": 1}


def test_settings_that_need_a_rebuild_can_be_kept_out():
    grid = {"bins": [10, 20], "thresh": [0.2, 0.205]}
    done = st.sweep(PATH, "search-3.1", grid, no_rebuild=True, **QUICK)
    assert set(done.ranking.rule) == {"search-3.1", "search-3.1:thresh=0.2"}
    assert "need a rebuild: bins=20, thresh=0.205." in repr(done)
    with pytest.raises(st.UsageError, match="No value of bins"):
        st.sweep(PATH, "search-3.1", {"bins": [20, 30]}, no_rebuild=True, **QUICK)
    with pytest.raises(st.UsageError, match="No value of bins"):
        st.sweep(ROOT / "data/web/page/cubic.pcap.gz", "search-3.1", {"bins": [20, 30]}, no_rebuild=True)


def test_a_grid_over_a_sender_ends_in_its_route():
    done = st.sweep("wired", "hystart", {"sender.initial_window": [10, 40]}, size_mb=0.05, runs=2, jobs=1)
    assert "initcwnd to 40" in repr(done)  # 35 segments take three rounds from 10, and one from 40.


def test_a_sweep_of_captures_keeps_the_predictions_that_whatif_gives():
    file = ROOT / "data/web/page/cubic.pcap.gz"
    done = st.sweep(file, "search", {"thresh": [0.2]}, rank_by="download", jobs=1)
    alone = st.what_if(file, ["search", "search:thresh=0.2"]).table
    assert done.predictions.predicted_s.tolist() == alone.predicted_s.tolist()


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ({}, "size"),
        ({"size_mb": 1, "rank_by": "window"}, "Rank by download"),
        ({"size_mb": 2000, "runs": 9}, "5,400 GB"),
    ],
)
def test_refusals(asked, words):
    with pytest.raises(st.UsageError, match=words):
        st.sweep("wired", LeavesAt, {"window": range(10, 999)}, **asked)


@pytest.mark.parametrize("suffix", ["csv", "json", "parquet"])
def test_the_rows_of_a_tuning_open_again(suffix):
    searchtrace("sweep", "--path", "wired", "--size-mb", 0.1, "--runs", 1, "--grid", "thresh=0.2", "-o", f"t.{suffix}")
    rows = st.load_results(f"t.{suffix}")
    assert rows[["rule", "role", "grid_thresh"]].to_numpy().tolist() == [
        ["search", "tuning", 0.35],
        ["search:thresh=0.2", "tuning", 0.2],
    ]
    assert "2 settings on 1 path" in st.report(f"t.{suffix}", "report.html").read_text()
