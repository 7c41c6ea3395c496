"""A what-if over a grid, and its map of winners."""

import numpy as np
import pytest
from kit.commands import FLOWS, rows_of, searchtrace

import searchtrace as st
from searchtrace.model.errors import UsageError
from searchtrace.predict.ranges import EachRun, RulePrediction
from searchtrace.present.plots.canvas import blank_figure
from searchtrace.study.grid import axes_of
from searchtrace.study.maps import Entry, winner_map, winners

QUICK = {"sizes_mb": 0.3, "runs": 3, "jobs": 1}
RATE_BY_RTT = ["--path", "wired", "--grid", "path.mbps=8,2", "--grid", "path.rtt_ms=10,100", "--size-mb", 0.3]


def entry(name, times_s, **point):
    runs = EachRun(np.array(times_s, float)[:, None], None, None) if times_s else None
    return Entry(name, point, RulePrediction(None, None, "predicted", runs=runs), np.median(times_s or np.nan))


@pytest.mark.parametrize(
    ("other_s", "expected"),
    [
        ([1.1, 2.2, 3.3, 4.4, 5.5], "a"),  # The ranges overlap, but it loses every pair.
        ([1.01, 2.02, 3.03, 4.04, 5.05], "ab"),  # Within the model's error
        ([0.7, 2.4, 3.6, 4.8, 4.0], "ab"),  # A fifth slower in the median, but ahead in two draws of five
        ([1.0, 2.0, 6.0, 8.0, 9.0], "a"),  # Sometimes the same, and never ahead
        ([0.5, 1.0, 1.5, 2.0, 2.5], "b"),
        ([], "a"),  # It failed.
    ],
)
def test_ties_are_judged_on_paired_draws(other_s, expected):
    assert "".join(one.name for one in winners([entry("a", [1, 2, 3, 4, 5]), entry("b", other_s)])) == expected


def test_a_rule_without_the_key_competes_at_each_value():
    entries = [entry("tuned", [3], k=2), entry("tuned", [1], k=1), entry("plain", [2])]
    [cells] = winner_map("", {"k": [2, 1]}, entries).cells
    assert [[one.name for one in cell] for cell in cells] == [["tuned"], ["plain"]]


def test_each_point_is_the_what_if_that_its_columns_name():
    grid = {"thresh": "0.2,0.35", "sender.initial_window": [10, 32], "path.mbps": np.array([5.0, 50.0])}
    table = st.what_if("wired", ["search", "none"], grid=grid, **QUICK).table
    assert len(table) == 2 * 2 * (2 + 1)
    assert table["grid_thresh"].isna().tolist() == (table["rule"] == "none").tolist()
    for row in table.dropna(subset="grid_thresh").to_dict("records"):
        sender = f"cubic:initial_window={row['grid_sender.initial_window']}"
        alone = st.what_if(
            f"wired:mbps={row['grid_path.mbps']}", f"search:thresh={row['grid_thresh']}", sender=sender, **QUICK
        )
        assert alone.table.loc[0, ["rule", "predicted_s"]].tolist() == [row["rule"], row["predicted_s"]]


def test_rows_are_the_same_for_any_number_of_jobs_and_load_again(tmp_path):
    one, two = (searchtrace("whatif", *RATE_BY_RTT, "-j", n, "--format", "csv").stdout for n in (1, 2))
    assert one == two
    assert len(rows_of(one)) == 4 * 6
    (saved := tmp_path / "grid.csv").write_text(one)
    assert set(st.load_results(saved)["grid_path.mbps"]) == {2, 8}


def test_the_terminal_shows_a_map_with_the_rate_across(tmp_path):
    shown = searchtrace("whatif", *RATE_BY_RTT, "-j", 1, "--plot", tmp_path / "map.svg").stdout
    assert shown.count("Predicted fastest") == 1
    heading, far, near = (line.split() for line in shown.partition("time (s)\n")[2].splitlines()[:3])
    assert (heading[-2:], far[0], near[0]) == (["2", "8"], "100", "10")
    assert [float(cell) for cell in near[1:]] == pytest.approx([2.4 / 2, 2.4 / 8], rel=0.25)  # 2.4 Mb over the rate
    assert "Predicted by simulation" in (tmp_path / "map.svg").read_text()


def test_other_keys_compete_or_get_a_map_each():
    grid = {"path.mbps": [5, 50], "path.rtt_ms": [100, 200], "sender.initial_window": [2, 40]}
    study = st.what_if("wired", "none", grid=grid, **QUICK)
    winner_ax, _ = study.plot(ax=blank_figure())
    assert [text.get_text() for text in winner_ax.figure.legends[0].texts] == ["none with cubic:initial_window=40"]
    axes = study.map("sender.initial_window", "path.mbps", ax=blank_figure())
    assert [ax.get_title("left").split()[-1] for ax in axes[::2]] == ["wired:rtt_ms=100", "wired:rtt_ms=200"]


def test_a_map_of_a_capture_keeps_its_self_check():
    grid = {"thresh": [0.2, 0.35], "sender.paced": [False, True]}
    shown = repr(st.what_if(FLOWS / "wired.pcap.gz", ["search", "hystart"], grid=grid, **QUICK))
    assert shown.index("self-check") < shown.index("Predicted fastest")


def test_a_campaign_gains_the_columns():
    files = [FLOWS / "wired.pcap.gz", FLOWS / "wired-ecn.pcap.gz"]
    table = st.what_if(files, "search", grid={"sender.initial_window": "10,32"}, cache=False, **QUICK).table
    assert table["grid_sender.initial_window"].tolist() == [10, 32, 10, 32]


@pytest.mark.parametrize("text", ["0.5,20", " 0.5 , 20, ", "0.5 20", "0.5;20", "0.5; 20", "0.5\N{NO-BREAK SPACE}20"])
def test_typed_values_and_keys(text):
    assert axes_of({"Path. MBPS ": text}) == {"path.mbps": ["0.5", "20"]}


@pytest.mark.parametrize(
    ("grid", "said"),
    [
        *(({"path.mbps": text}, "ambiguous") for text in ("1,000", "0,2,0,3", "1,5;2,5", "1,5 2,5", "1,5, 2,5")),
        ({"mbps": "5,20"}, "Write path.mbps"),
        ({"path.mbs": "5,20"}, "path.mbps"),
        ({"path.mbps": "5", "PATH.mbps": "20"}, "twice"),
        ({"path.mbps": "1:1000:1", "path.rtt_ms": "1:1000:1"}, "1,000,000 points"),
        ({"path.mbps": "1:100:1"}, "1,800 GB"),
    ],
)
def test_refusals_come_before_any_work(grid, said):
    with pytest.raises(UsageError, match=said):
        st.what_if("wired", "search", sizes_mb=2000, grid=grid)


def test_a_path_key_is_never_ignored():
    with pytest.raises(UsageError, match="varies a typed path"):
        st.what_if(FLOWS / "wired.pcap.gz", grid={"path.mbps": [5, 20]})
    with pytest.raises(UsageError, match="would replace"):
        st.what_if("wired", capacity_mbps=10, grid={"path.mbps": [5, 20]}, **QUICK)
