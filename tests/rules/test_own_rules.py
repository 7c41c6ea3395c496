"""Users' own rules: from files, from the main script, in workers and on a cluster."""

import math
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import pandas as pd
import pytest
from kit.commands import FLOWS, rows_of, searchtrace

import searchtrace as st

WIRED = FLOWS / "wired.pcap.gz"
SOURCE = """from __future__ import annotations
from dataclasses import dataclass
import searchtrace as st

@dataclass
class Mine(st.ExitRule):
    segments: int = 20

    def on_ack(self, ack):
        print("debugging")
        self.note(room=100 // (self.segments - 13))
        return st.Exit("=enough") if ack.cwnd_segments >= self.segments else None
"""


@pytest.fixture
def mine():
    Path("my rule.py").write_text(SOURCE)
    return "my rule.py:Mine"


def test_a_rule_from_a_file_works_in_every_command(mine):
    (row,) = rows_of(searchtrace("analyze", WIRED, "-a", f"{mine}:segments=15", "--format", "csv").stdout)
    assert (row["algorithm"], row["params"], row["exit_cwnd_segments"], row["reason"]) == (
        "Mine",
        "segments=15",
        "15",
        "'=enough",
    )
    assert "room" in searchtrace("explain", WIRED, "-a", mine).stdout
    assert "segments" in searchtrace("algorithms", mine).stdout
    assert "Mine" in searchtrace("demo", "-a", mine, "--plot", "x.png", "--plot-kind", "notes").stdout
    searchtrace("sweep", WIRED, "-a", mine, "--grid", "segments=14:16:1", "-o", "out.csv")
    assert list(st.load_results("out.csv").exit_cwnd_segments) == [14, 15, 16]


def test_an_error_shows_the_users_line_and_the_frame(mine):
    frame = st.read(WIRED).flow().acks.frame[0]
    wanted = f"Mine failed at frame {frame}: ZeroDivisionError"
    done = searchtrace("analyze", WIRED, "-a", f"{mine}:segments=13", status=1)
    assert wanted in done.stderr
    assert "my rule.py, line 11: self.note(room=100" in done.stderr
    with pytest.warns(UserWarning, match="error rows"):
        runs = st.batch(WIRED, [f"{mine}:segments=13", "search"])
    assert list(runs.status) == ["error", "exited"]
    assert runs.error[0].startswith(wanted)
    assert "line 11: self.note" in runs.error[0]


@pytest.mark.parametrize(
    ("source", "rule", "status", "message"),
    [
        (SOURCE, "x.py:Mien", 2, "Did you mean 'Mine'"),
        (SOURCE, "y.py:Mine", 2, "cannot be read"),
        ("class Mine: pass", "x.py:Mine", 2, "Subclass searchtrace.ExitRule"),
        ("def (", "x.py:Mine", 1, "SyntaxError"),
        (SOURCE.replace('st.Exit("=enough")', "True"), "x.py:Mine", 1, "must return searchtrace.Exit"),
        (SOURCE.replace('st.Exit("=enough")', 'self.skip_until("1")'), "x.py:Mine", 1, "a time in microseconds"),
        (SOURCE.replace("@dataclass", ""), "x.py:Mine:segments=3", 2, "@dataclass"),
    ],
    ids=range(7),
)
def test_mistakes_in_a_rule_file(source, rule, status, message):
    Path("x.py").write_text(source)
    assert message in searchtrace("analyze", WIRED, "-a", rule, status=status).stderr


def test_code_beside_the_captures_is_never_run(small_campaign):
    for name in ("search.py", "conftest.py", "sitecustomize.py", "numpy.py"):
        Path(small_campaign, name).write_text("open('ran', 'w')")
    program = Path(sys.executable).with_name("searchtrace")
    subprocess.run(
        [program, "batch", ".", "-a", "search", "-o", "out.csv"], cwd=small_campaign, check=True, capture_output=True
    )
    assert not list(Path().rglob("ran"))


def test_a_class_in_a_script_needs_no_main_guard():
    Path("script.py").write_text(
        SOURCE + f"\nprint('window', st.batch({str(WIRED)!r}, Mine(17)).exit_cwnd_segments[0])"
    )
    assert subprocess.run([sys.executable, "script.py"], capture_output=True, text=True).stdout.count("window 17") == 1


@dataclass
class KillsOneWorker(st.ExitRule):
    marker: str

    def on_ack(self, ack):
        time.sleep(0.1)
        try:
            os.close(os.open(self.marker, os.O_CREAT | os.O_EXCL))
        except FileExistsError:
            return st.Exit("first ACK")
        return os.kill(os.getpid(), 9)


def test_a_cluster_that_loses_a_worker_gives_the_local_rows(small_campaign, mine, tmp_path):
    from distributed import Client, LocalCluster

    rules = ["search", mine, KillsOneWorker(str(tmp_path / "killed"))]
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster:
        with Client(cluster) as client:
            remote = st.batch(small_campaign, rules, scheduler=client)
        assert Path("killed").exists()
        searchtrace("batch", small_campaign, "-a", mine, "--scheduler", cluster.scheduler_address, "-o", "remote.csv")
        address = cluster.scheduler_address
    pd.testing.assert_frame_equal(remote, st.batch(small_campaign, rules, cache=False))
    pd.testing.assert_frame_equal(st.load_results("remote.csv"), st.batch(small_campaign, mine))
    assert address.startswith("tcp://127.0.0.1:")


def test_a_scheduler_address_that_is_no_address(small_campaign):
    assert (
        "dask scheduler"
        in searchtrace("batch", small_campaign, "--scheduler", "nonsense://x", "-o", "o.csv", status=1).stderr
    )


@dataclass
class Unusual(st.ExitRule):
    segments: int = 20
    mode: Literal["on", "off"] = "on"
    cap: float = math.inf
    steps: list = field(default_factory=lambda: [0])
    shape: Callable = lambda window: window

    def on_ack(self, ack):
        enough = self.mode == "on" and self.shape(ack.cwnd_segments) >= min(self.segments + self.steps[0], self.cap)
        return st.Exit() if enough else None


def test_fields_of_any_type_keep_their_values_and_tell_settings_apart():
    assert list(st.sweep(WIRED, Unusual, {"segments": "15,16"}).table.exit_cwnd_segments) == [15, 16]
    assert list(st.sweep(WIRED, Unusual, {"mode": "on,off"}).table.status) == ["exited", "loss-first"]
    done = st.sweep(WIRED, Unusual, {"steps": [[1, 2, 4], [2, 1, 4], [2, 4, 1]]})
    assert list(done.table.exit_cwnd_segments) == [21, 22, 22]
    titles = [title.removeprefix("Unusual:steps=") for title in st.summarize(done.table).rule]
    assert titles == ["[1;2;4]", "[2;1;4]", "[2;4;1]"]


def test_rules_that_would_look_alike_in_the_rows_are_refused():
    with pytest.raises(st.UsageError, match="Two different rules"):
        st.analyze(WIRED, [Unusual(shape=lambda window: 1), Unusual(shape=lambda window: 2)])
