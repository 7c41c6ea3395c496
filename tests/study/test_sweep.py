from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from kit.commands import CAMPAIGN, SHARED, needs_shared, rows_of, searchtrace

import searchtrace as st
from searchtrace.present.sweep_view import ranking_table, sweep_remarks
from searchtrace.study.grid import Grid
from searchtrace.study.replayed_ranking import rank

OFF = str(CAMPAIGN / "l*/hystart-off")


@dataclass
class AtWindow(st.ExitRule):
    segments: int = 20

    def on_ack(self, ack):
        return st.Exit() if ack.cwnd_segments >= self.segments else None


def expand(rules, axes):
    return Grid(axes, rules, [], []).rules()


def test_a_range_includes_its_stop_without_rounding_errors():
    points = expand([st.Search()], {"thresh": "0.2:0.44:0.01", "bins": "5,10,20,40"})
    assert (len(points), points[-1].thresh, st.Search() in points) == (100, 0.44, True)
    assert [rule.train for rule in expand([st.HyStart()], {"train": "true,false"})] == [True, False]
    assert [rule.bins for rule in expand([st.Search()], {"bins": np.arange(5, 7)})] == [5, 6]


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ("thresh=0:1:0.000000001", "past the limit of 10,000"),
        ("thresh=0:1:0", "STEP"),
        ("thresh=0.4:0.2:0.1", "STEP"),
        ("thresh", "not key=value. Write NAME=START"),
        ("tresh=0.3", "Did you mean 'thresh'"),
        ("bins=1:2:0.5", "whole number"),
    ],
)
def test_a_wrong_grid_is_refused_at_once(grid, message):
    assert message in searchtrace("sweep", CAMPAIGN, "--grid", grid, "-o", "out.csv", status=2).stderr


def test_a_sweeps_rows_are_those_of_a_batch(small_campaign):
    searchtrace("sweep", small_campaign, "-a", "search:bins=20", "--grid", "thresh=0.2,0.3", "-o", "out.csv")
    assert [row["grid_thresh"] for row in rows_of(Path("out.csv").read_text())] == ["0.2", "0.3"] * 6
    wanted = st.batch(small_campaign, ["search:bins=20,thresh=0.2", "search:bins=20,thresh=0.3"], predict=False)
    pd.testing.assert_frame_equal(st.load_results("out.csv").drop(columns="grid_thresh"), wanted)


def test_ranking_and_holdout():
    # The pipes hold 100 to 250 segments, and loss comes above 1,500.
    done = st.sweep(OFF, AtWindow, {"segments": [30, 1000, 10**6]}, holdout=0.5)
    ranking = done.ranking.set_index("grid_segments")
    assert (ranking["rank"][1000], ranking.at_chokepoint_share[1000], ranking.late_share[10**6]) == (1, 1, 1)
    assert (ranking.default[20], ranking.early_share[20], set(done.table.grid_segments)) == (True, 1, {30, 1000, 10**6})
    held = done.holdout
    assert (len(held.held_out_files), set(held.held_out_files) & set(held.tuning_files), set(ranking.runs)) == (
        6,
        set(),
        {6},
    )
    assert (held.gain, list(held.table.at_chokepoint_share)) == (1, [1, 0])
    assert "a clear gain" in repr(done)
    assert "To deploy AtWindow:segments=1000" in repr(done)
    assert st.sweep(OFF, AtWindow, {"segments": [30]}, holdout=0.5).holdout.held_out_files == held.held_out_files
    assert (
        st.sweep(OFF, AtWindow, {"segments": [30]}, holdout=0.5, seed=1).holdout.held_out_files != held.held_out_files
    )


def runs_of(**settings):
    """For each setting, its runs: a verdict, the window in pipes and the goodput."""
    return pd.DataFrame(
        {"algorithm": name, "params": "", "valid_until_reason": "loss", "rule": name}
        | {"status": "loss-first" if verdict == "late" else "exited", "verdict": verdict}
        | {"exit_bdp_ratio": pipes, "goodput_mbps": mbps}
        for name, runs in settings.items()
        for verdict, pipes, mbps in runs
    )


LATE, GOOD = ("late", np.nan, np.nan), ("at-chokepoint", 1.5, 10)


def test_ties_go_to_fewer_late_runs_and_then_to_the_window():
    runs = runs_of(
        survivor=[("at-chokepoint", 1.5, 99), LATE],
        bloated=[("at-chokepoint", 20, 50), ("early", 20, 50)],
        over=[("at-chokepoint", 4, 20), ("early", 4, 20)],
        fitting=[GOOD, ("early", 0.9, 5)],
    )
    ranking = rank(runs)
    assert list(ranking.algorithm) == ["fitting", "over", "bloated", "survivor"]
    assert not ranking.trade_off.any()
    assert list(rank(runs, rank_by="window").algorithm) == ["fitting", "survivor", "over", "bloated"]


def test_a_first_setting_with_a_tenth_of_the_pipe_is_said_to_have_it():
    runs = runs_of(
        tiny=[("at-chokepoint", 0.1, 10)] * 3,
        beaten=[GOOD, LATE, LATE],
        between=[GOOD, ("at-chokepoint", 5, 10), ("early", 0.5, 5)],
        roomy=[GOOD, ("early", 0.9, 5), ("early", 0.9, 5)],
    )
    ranking = rank(runs)
    assert list(ranking.algorithm[ranking.trade_off]) == ["tiny", "between", "roomy"]
    said = " ".join(sweep_remarks(ranking, None))
    assert "too small a window on 3 (down to 0.1 of the pipe)" in said
    assert "no other beats on both are ranks 1, 2, 3." in said


def test_no_share_is_shown_where_nothing_was_judged():
    ranking = rank(runs_of(blind=[("unknown", np.nan, 10)]))
    assert ranking_table(ranking).rows[0][2:7] == ["-", "-", "-", "-", "0"]
    assert "No setting is known to be good" in sweep_remarks(ranking, None)[0]


def test_a_sweep_by_download_gives_the_numbers_of_a_what_if():
    files = sorted((CAMPAIGN / "lte/hystart-off").glob("*.pcap*"))[:2]
    done = st.sweep(files, AtWindow, {"segments": [400]}, rank_by="download", size_mb=1, holdout=0.5, seed=4, jobs=1)
    assert list(done.ranking.grid_segments) == [400, 20]  # The pipe holds over 100 segments.
    alone = st.what_if(done.holdout.tuning_files[0], [AtWindow(400), AtWindow()], sizes_mb=[1], seed=4).table
    assert list(done.ranking.predicted_s_mean) == pytest.approx(list(alone.predicted_s))
    assert done.holdout.gain == 1
    assert "Predicted" in done.plot("predicted_s_mean").get_title("left")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"rank_by": "downlaod"}, "Did you mean 'download'"),
        ({"size_mb": 5}, "only for predictions"),
    ],
)
def test_a_wrong_aim_is_refused_at_once(arguments, message):
    with pytest.raises(st.UsageError, match=message):
        st.sweep("no such folder", AtWindow, {"segments": range(1, 200)}, **arguments)


@needs_shared
def test_on_real_4g_logs_the_setting_that_is_never_late_wins_its_tie():
    done = st.sweep(str(SHARED / "acklogs/4g-*"), "search", {"window_factor": [1, 2, 3.5], "thresh": [0.1, 0.35]})
    tied = done.ranking[done.ranking.at_chokepoint_share == done.ranking.at_chokepoint_share[0]]
    assert list(tied.late_share == 0) == [True] + [False] * (len(tied) - 1) != [True]


def test_a_winner_that_does_not_hold_on_the_held_out_flows_gets_no_commands():
    # 400 segments fill the pipe on LTE. On GEO it holds 490 (10 Mb/s for 570 ms), so they are as early as the default.
    files = [CAMPAIGN / f"{link}/hystart-off/run1.pcap.gz" for link in ("geo", "lte")]
    both = [st.sweep(files, AtWindow, {"segments": [400]}, holdout=0.5, seed=seed, jobs=1) for seed in (0, 3)]
    (done,) = [each for each in both if each.holdout.held_out_files == [str(files[0])]]
    assert (done.winner.segments, done.holdout.gain) == (400, 0)
    assert "Keep the default" in repr(done)
    assert "To deploy" not in repr(done)


def test_a_winner_with_no_clear_gain_gets_no_commands():
    few, many = (st.sweep(files, AtWindow, {"segments": [1000]}, jobs=1) for files in (OFF + "/run1.pcap.gz", OFF))
    assert (few.winner.segments, few.is_clear, "To deploy" in repr(few)) == (1000, False, False)
    assert (many.is_clear, "To deploy" in repr(many)) == (True, True)


def test_a_holdout_does_not_depend_on_the_order_in_which_files_are_named():
    files = sorted(map(str, CAMPAIGN.glob("*/hystart-off/*.pcap.gz")))
    one, other = (st.sweep(named, AtWindow, {"segments": [100]}, holdout=0.5) for named in (files, files[::-1]))
    assert one.holdout.held_out_files == other.holdout.held_out_files
    pd.testing.assert_frame_equal(one.holdout.table, other.holdout.table)
    pd.testing.assert_frame_equal(one.ranking, other.ranking)
