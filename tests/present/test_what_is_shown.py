"""Figures and explanations show the part of a flow that matters, and the rest on request."""

import os
import pty
import subprocess
from dataclasses import dataclass
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from kit.commands import FLOWS, PROGRAM, SHARED, needs_shared, searchtrace

import searchtrace as st

WIRED = FLOWS / "wired.pcap.gz"
RULE = """
import searchtrace as st

class Counts(st.ExitRule):
    def on_ack(self, ack):
        self.count = getattr(self, "count", 0) + 1
        self.note(count=self.count)
        return st.Exit() if self.count == 100 else None
"""


@pytest.fixture(autouse=True)
def closed():
    yield
    plt.close("all")


def key(ax):
    return [text.get_text() for text in ax.figure.legends[0].get_texts()]


def simulated(rule, queue_bytes, size_mb):
    """On 10 Mb/s and 100 ms, so the pipe is 125 kB."""
    path = st.PathModel(mbps=10, rtt_ms=100, queue_bytes=queue_bytes)
    return st.what_if(path, [rule], sizes_mb=[size_mb], runs=1).flow(rule)


def test_search_keeps_a_third_of_the_width_in_a_long_slow_start():
    result = simulated("none", 1e8, 10).replay("search")  # 8 s, and no loss
    exit_s, axes = result.table.exit_s[0], result.plot()
    assert exit_s < axes[0].get_xlim()[1] < 3 * exit_s < 8
    assert result.plot(time_s=(0, None))[0].get_xlim()[1] > 8
    assert any(np.allclose(line.get_ydata(), 10, rtol=0.03) for line in axes[3].lines if len(line.get_xdata()) == 2)


@needs_shared
def test_a_late_exit_stays_in_the_legend_and_a_varying_rate_is_drawn():
    axes = st.analyze(SHARED / "acklogs/geo-3.csv.gz", predict=False).plot()
    assert axes[0].get_xlim()[1] < 22
    assert "link rate, seen" in key(axes[0])
    assert "best: 145 s →" in axes[0].figure.legends[0].get_title().get_text().replace("\n", " ")


@needs_shared
def test_the_ramp_after_an_early_exit_is_shown_in_every_panel_of_curves():
    axes = st.analyze(SHARED / "captures/public/bulk-mlab-ndt-43ms.pcap.gz").plot()
    assert all(max(line.get_xdata()[-1] for line in ax.lines if len(line.get_xdata()) > 20) > 2 for ax in axes[1:])
    assert axes[0].texts[0].get_text().startswith("search: ")


@pytest.mark.parametrize("kind", ["flow", "flight", "transfer", "path", "hystart++", "notes"])
def test_every_time_axis_takes_a_range(kind):
    assert {ax.get_xlim() for ax in np.ravel(st.analyze(WIRED).plot(kind, time_s=(0.1, 0.2)))} == {(0.1, 0.2)}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        *(({"time_s": wrong}, "a start and a later end") for wrong in (5, (2, 1), (-1, 1), (0, np.nan), "1-2", (0, 0))),
        ({"time_s": (900, None)}, "Start sooner"),
        ({"time_s": (0, 1), "kind": "spectrum"}, "no time axis"),
    ],
)
def test_a_wrong_range_is_refused(arguments, message):
    with pytest.raises(st.UsageError, match=message):
        st.analyze(WIRED).plot(**arguments)


def test_the_command_takes_a_range():
    searchtrace("analyze", WIRED, "--plot", "a.svg", "--plot-time", ":0.05")
    assert "→" in Path("a.svg").read_text()
    assert "--plot" in searchtrace("analyze", WIRED, "--plot-time", "0:1", status=2).stderr


def on_a_terminal(*arguments):
    ours, theirs = pty.openpty()
    with subprocess.Popen([*PROGRAM, *map(str, arguments)], stdout=theirs), open(ours) as screen:
        os.close(theirs)
        lines = []
        while not (line := screen.readline()).startswith("Verdict"):
            lines.append(line)
    return "".join(lines)


def test_explain_is_cut_down_only_on_a_terminal():
    Path("mine.py").write_text(RULE)
    command = ("explain", WIRED, "-a", "mine.py:Counts")
    short, whole = on_a_terminal(*command), on_a_terminal(*command, "--all")
    assert "80 tests left out; --all shows them" in short
    assert whole.count("\n") - short.count("\n") == 79
    assert searchtrace(*command).stdout.startswith(whole)


@dataclass
class ActsEarly(st.ExitRule):
    def on_ack(self, ack):
        self.count = getattr(self, "count", 0) + 1
        self.note(count=self.count)
        if self.count == 30:
            self.set_window(ack.cwnd_segments)
        return st.Exit() if self.count == 100 else None


def test_the_tests_around_a_first_action_are_kept():
    text = repr(st.analyze(WIRED, ActsEarly()).explain("ActsEarly"))
    assert [line.split()[1] for line in text.splitlines() if "left out" in line] == ["24", "45"]
    assert "first action\n" in text


def test_on_a_callers_axes_there_is_no_title():
    result = st.analyze(WIRED)
    for kind, count in (("flow", 4), ("path", 2), ("hystart", 1), ("best", 1)):
        figure, axes = plt.subplots(count)
        result.plot(kind, ax=axes)
        assert not any([figure.texts, figure.legends, *(ax.get_title("left") for ax in figure.axes)]), kind
