"""`explain --against`, and the guide with its C program."""

import copy
import io
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from kit.commands import FLOWS, ROOT, rows_of, searchtrace

import searchtrace as st
from searchtrace.model.columns import Column
from searchtrace.present.explanation import NotedTests

GUIDE = (ROOT / "docs/check-a-port.md").read_text()
LTE = FLOWS / "lte.pcap.gz"
needs_compiler = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler called cc")

NAMES = ("frame", "time_s", "bin", "signal", "not_tested", "event")
ROWS = [
    (5, 0.1, 0, None, "too short", None),
    (10, 0.200001, 1, -0.0133306, None, None),
    (20, 0.3, 2, 0.25, None, None),
    (30, 0.4, 3, 0.352198, None, "exit"),
]


def explanation(rows=ROWS):
    named = [dict(zip(NAMES, row, strict=True)) for row in rows]
    return st.Explanation(NotedTests("a rule", [Column(name, object) for name in NAMES], named, []))


def against(text):
    return explanation().against(io.BytesIO(text.encode()))


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("frame,signal\n10,-0.0133306\n20,0.25\n30,0.352198\n", 3),
        ("frame,signal\n5,nan\n10,-0.01333058812\n20,0.25\n30,0.35219849\n", 4),
        ("frame,signal\n10,-0.013\n20,0.250\n30,0.352\n", 3),
        ("frame,signal\n10,-0.01333\n20,0.25\n30,0.3522\n", 3),
        ("frame,bin\n5,0\n10,1\n20,2\n30,3\n", 4),
        ("bin,not_tested,event\n0,my own words\n1\n2\n3,,EXIT\n", 4),
        ("\ufeffMy port\r\n\r\nSignal;Frame\r\n-0,013331;10\r\n0,25;20\r\n0,352198;30\r\n", 3),
    ],
)
def test_the_same_tests_agree_however_they_are_written(text, count):
    check = against(text)
    assert (bool(check), check.agreed, check.frame) == (True, count, None)


@pytest.mark.parametrize(
    ("text", "frame", "columns", "words"),
    [
        ("frame,bin\n", 10, [], "has no tests"),
        ("frame,bin\n10,1\n20,2\n", 30, [], "has no more tests"),
        ("frame,bin\n10,1\n30,3\n", 20, ["frame", "bin"], "different ACKs"),
        ("frame,bin\n10,1\n10,1\n20,2\n30,3\n", 20, ["frame", "bin"], "different ACKs"),
        ("frame,bin\n5,0\n10,1\n20,2\n30,3\n40,4\n", None, [], "goes on at line 6"),
        ("frame,bin\n5,1\n10,1\n20,2\n30,3\n", 5, ["bin"], "Test 1 "),
        ("frame,bin\n10,1\n20,2.4\n30,3\n", 20, ["bin"], "Test 2 "),
        ("frame,event\n10,\n20,\n30,\n", 30, ["event"], "Line 4 "),
        ("frame,not_tested\n10,\n20,empty\n30,\n", 20, ["not_tested"], "empty"),
        ("frame,time_s\n10,0.200\n20,0.300\n30,0.400\n", 10, ["time_s"], "0.200001"),
        ("frame,signal\n10,0\n20,0\n30,0\n", 10, ["signal"], "-0.0133306"),
        ("frame,signal\n10,-0.013331\n20,\n30,0.352198\n", 20, ["signal"], "0.25"),
        ("frame,signal\n10,-0.013331\n20,0.250000\n30,0.352", 30, ["signal"], "0.352198"),
        ("frame,signal\n10,-0.013331\n20,0.250000\n30,0.352200\n", 30, ["signal"], "0.352200"),
    ],
)
def test_the_first_difference_is_named(text, frame, columns, words):
    check = against(text)
    assert (bool(check), check.frame, check.columns) == (False, frame, columns)
    assert words in repr(check)
    assert "agree" not in repr(check)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "is empty"),
        ("a,b\n1,2\n", "at least two of frame, time_s"),
        ("flow,rule\na,b\n", "no column to compare"),
        ("frame,bin,singal\n10,1,9\n", "looks like our 'signal'"),
        ("frame,bin,bin\n10,1,9\n", "two columns are called bin"),
        ("frame,signal\n10,-0,013\n", "line 2 has 3 cells"),
    ],
)
def test_a_file_that_cannot_be_compared_is_refused(text, words):
    with pytest.raises(st.InputError, match=words):
        against(text)


def test_columns_that_were_not_compared_are_named():
    shown = repr(against("frame,bin,mine\x1b\n10,1,7\n20,2,7\n30,3,7\n"))
    assert "file has no such column: time_s, signal and event." in shown
    assert "we have no such column here: mine\\x1b." in shown


def test_a_flow_without_a_test_proves_nothing():
    with pytest.raises(st.UnfitError, match="no test"):
        explanation(ROWS[:1]).against(io.BytesIO(b"frame,bin\n"))


@pytest.mark.parametrize("rule", ["search-4.1", "hystart", "hystart++", "best"])
def test_our_own_table_agrees_as_a_data_frame(rule):
    ours = st.read(LTE).flow().replay(rule, predict=False).explain(rule)
    check = ours.against(ours.table)
    assert (check.agrees, check.agreed) == (True, len(ours.table))
    assert not ours.against(ours.table[:-1])


def test_the_command_takes_its_own_csv_for_one_rule_and_one_flow():
    own = searchtrace("explain", LTE, "--format", "csv").stdout.encode()
    assert "tests agree" in searchtrace("explain", LTE, "--against", "-", stdin=own).stdout
    assert "one rule" in searchtrace("explain", LTE, "-a", "all", "--against", "-", status=2).stderr
    assert "one flow" in searchtrace("explain", LTE, FLOWS / "wired.pcap.gz", "--against", "-", status=2).stderr


def run_port(capture, old="", new=""):
    Path("port.c").write_text((ROOT / "docs/port/search.c").read_text().replace(old, new))
    subprocess.run(["cc", "-o", "port", "port.c", "-lm"], check=True)
    acks = searchtrace("acks", capture).stdout.encode()
    Path("port.csv").write_bytes(subprocess.run(["./port"], input=acks, capture_output=True, check=True).stdout)


def assert_the_guide_shows(block, printed):
    shown = re.findall(r"```text\n(.*?)```", GUIDE, re.DOTALL)[block]
    assert set(shown.splitlines()) - {"..."} <= set(printed.splitlines())


@needs_compiler
def test_a_changed_threshold_is_found_at_the_first_signal_that_reaches_it():
    run_port(LTE)
    first = next(row for row in rows_of(Path("port.csv").read_text()) if float(row["signal"]) >= 0.30)
    run_port(LTE, "THRESH_PERCENT 35", "THRESH_PERCENT 30")
    printed = searchtrace("explain", LTE, "--against", "port.csv", status=1).stdout
    assert f"differs, at frame {first['frame']} " in printed
    assert_the_guide_shows(1, printed)


@needs_compiler
def test_the_guide_runs_as_it_is_written():
    for folder in ("data", "docs"):
        Path(folder).symlink_to(ROOT / folder)
    example, rule = re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL)
    Path("c_search.py").write_text(rule)
    commands = "".join(re.findall(r"```sh\n(.*?)```", GUIDE, re.DOTALL))
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    done = subprocess.run(["sh", "-ec", commands], capture_output=True, text=True, env=os.environ | {"PATH": path})
    assert done.returncode == 0, done.stderr
    assert_the_guide_shows(0, done.stdout)
    exec(example, {})

    # The C rule gives what ours does. Where HyStart left first, a simulation goes on with copies of the running rule.
    both = ("-a", "c_search.py:CSearch", "-a", "search", "-j", 2, "--format", "csv")
    replayed = rows_of(searchtrace("analyze", LTE, FLOWS / "wired-hystart-on.pcap.gz", *both).stdout)
    simulated = rows_of(searchtrace("whatif", "--path", "wired:mbps=20,rtt_ms=40", "--size-mb", "0.1,2", *both).stdout)
    for rows, column, count in (
        (replayed, "exit_s", 1),
        (replayed, "predicted_exit_s", 1),
        (simulated, "predicted_exit_s", 2),
        (simulated, "predicted_s", 2),
    ):
        in_c, ours = ([row[column] for row in rows if row["rule"] == name] for name in ("CSearch", "search"))
        assert in_c == ours
        assert sum(map(bool, ours)) == count

    started = runpy.run_path("c_search.py")["CSearch"]()
    started.start()
    copied = copy.deepcopy(started)
    copied.search_ack(copied.state, 1000, 1448, 1000)
    assert any(copied.state.raw)
    assert not any(started.state.raw)
