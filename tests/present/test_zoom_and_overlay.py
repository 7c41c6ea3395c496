"""What a figure of flows has in view: its axes, its rounds, its legend, and other flows."""

import functools
import io
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from kit import files
from kit.commands import FLOWS, ROOT, searchtrace
from kit.simulate import connection

import searchtrace as st

LTE = [ROOT / "data/paths/lte/none.pcap.gz", ROOT / "data/paths/lte/hystart.pcap.gz"]


@pytest.fixture(autouse=True)
def closed():
    yield
    plt.close("all")


@functools.cache
def replayed(source):
    return st.analyze(source, predict=False)


def key(ax):
    return [text.get_text() for text in (ax.figure.legends or [ax.get_legend()])[0].get_texts()]


def test_the_step_that_fired_hystart_fills_its_panel():
    """The RTT rose from 597 ms to 623 ms."""
    low_ms, high_ms = replayed(ROOT / "data/paths/geo/hystart.pcap.gz").plot(time_s=(1.1, 1.85))[2].get_ylim()
    assert 580 < low_ms < 597
    assert 623 < high_ms < 650


@pytest.mark.parametrize("kind", ["flow", "flight", "transfer", "path", "hystart++"])
def test_a_y_axis_follows_the_range_and_clips_nothing(kind):
    axes = np.ravel(replayed(FLOWS / "wired.pcap.gz").plot(kind, time_s=(0.2, 0.25)))
    assert any(ax.get_ylim()[0] > 0 for ax in axes)
    for ax in axes:
        for line in (line for line in ax.lines if len(line.get_xdata()) > 2):
            time_s, values = line.get_xydata().T
            shown = values[(time_s >= 0.2) & (time_s <= 0.25)]
            assert ((shown >= ax.get_ylim()[0]) & (shown <= ax.get_ylim()[1])).all()


def test_rounds_begin_an_rtt_apart_until_the_path_is_full():
    ax = st.analyze(io.BytesIO(files.pcap(files.plain())), predict=False).plot("flight", time_s=(0, 0.19))
    assert [line[0, 0] for line in ax.collections[0].get_segments()] == pytest.approx([0.05, 0.1, 0.15], abs=1e-3)
    assert [text.get_text() for text in ax.texts] == ["1", "2", "3"]


def test_the_legend_has_only_what_is_drawn():
    result = replayed(FLOWS / "wired-random-loss.pcap.gz")
    ax = result.plot("flight", time_s=(1, 1.2))
    assert key(ax) == ["unacknowledged", "round begins"]
    assert "search: loss first" in ax.figure.legends[0].get_title().get_text()
    assert result.plot()[0].get_legend() is None  # No rule has a mark.


def test_a_part_of_a_download_comes_with_a_sign_of_the_rest():
    result = replayed(FLOWS / "wired-random-loss.pcap.gz")
    first = result.plot()[0]
    (strip,) = first.child_axes
    assert strip.get_xlim()[1] > 4 * first.get_xlim()[1]
    assert strip.patches[0].get_width() == first.get_xlim()[1]
    assert not result.plot(time_s=(0, None))[0].child_axes
    assert result.plot("flight", ax=plt.subplots()[1]).get_xlabel().endswith("s recorded")


@pytest.mark.parametrize("kind", ["flow", "flight", "transfer"])
def test_an_overlay_tells_its_flows_apart(kind):
    ax = np.ravel(st.analyze(LTE, predict=False).plot(kind))[0]
    first, second = ax.figure.legends[0].legend_handles[:2]
    assert key(ax)[:2] == ["none.pcap.gz", "hystart.pcap.gz"]
    assert first.get_color() != second.get_color()
    assert first.get_marker() != second.get_marker()


@pytest.mark.parametrize("windows", [(200, 20), (20, 200)])
def test_a_second_flow_on_the_same_axes_shares_their_scale(windows):
    """The receive windows hold the flights to 0.2 MB and 0.02 MB."""
    ax = plt.subplots()[1]
    theirs = ax.axhline(0.01)
    for window in windows:
        st.analyze(files.capture(connection(receive_window=window)), predict=False).plot("flight", ax=ax)
    curves = [line for line in ax.lines if len(line.get_xdata()) > 2]
    assert [max(line.get_ydata()) for line in curves] == pytest.approx([size / 1000 for size in windows], abs=0.003)
    assert len({line.get_color() for line in curves}) == 2
    assert ax.get_ylim()[1] > 0.2
    assert theirs in ax.lines
    ax.clear()
    assert "unacknowledged" in key(replayed(LTE[0]).plot("flight", ax=ax))


def test_a_simulated_run_is_dashed_and_named_so():
    ax = replayed(LTE[0]).plot("flight")
    st.what_if(LTE[0], "search", runs=1).flow("search").replay(predict=False).plot("flight", ax=ax)
    (legend,) = ax.figure.legends
    assert [handle.get_linestyle() for handle in legend.legend_handles[:2]] == ["-", "--"]
    assert key(ax)[1].endswith("predicted")


def test_the_command_overlays_captures_but_numbers_other_figures():
    searchtrace("analyze", *LTE, "--no-predict", "--plot", "both.svg")
    searchtrace("analyze", *LTE, "--no-predict", "--plot", "each.svg", "--plot-kind", "first-rtts")
    assert {file.name for file in Path().glob("*.svg")} == {"both.svg", "each-1.svg", "each-2.svg"}
