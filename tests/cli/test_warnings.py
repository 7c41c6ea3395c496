"""A warning is short, is said once, and spares a healthy flow. Long work shows progress."""

import os
import pty
import re
import select
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from kit.commands import PROGRAM, searchtrace

import searchtrace as st
from searchtrace import cli
from searchtrace.model.notices import CODES, FOR_A_QLOG, Notice

DATA = Path(__file__).parents[2] / "data"
MOST_CHARACTERS = 360  # Three lines of a wide terminal
LONG_DETAIL = "By 0.123 s, with about 1,234 segments in flight. " + "So " * 30 + "long."
SLOW = """
import os, time
from dataclasses import dataclass
from pathlib import Path

import searchtrace as st

@dataclass
class Slow(st.ExitRule):
    def on_ack(self, ack):
        while not os.path.exists("seen"):
            time.sleep(0.02)
"""


def is_short(message):
    return len(re.findall(r"[.?!](?: |$)", message)) <= 2 and len(message) <= MOST_CHARACTERS


@pytest.mark.parametrize("code", CODES)
def test_a_warning_is_two_short_sentences_with_its_detail(code):
    for of_qlog in {False, code in FOR_A_QLOG}:
        assert is_short(message := Notice(code, LONG_DETAIL, of_qlog).message), message
        assert "1,234 segments" in message


def test_so_are_those_of_real_flows():
    files = [*DATA.glob("flows/wired-*.pcap.gz"), *DATA.glob("field/*.pcap.gz"), *DATA.glob("quic/*log.gz")]
    messages = [warning.message for file in files for warning in st.analyze(file, "search").warnings]
    assert len(messages) > 5
    assert [message for message in messages if not is_short(message)] == []


def test_a_warning_is_said_once_with_a_count():
    said = searchtrace(
        "analyze", *DATA.glob("campaign/lte/hystart-on/*.pcap.gz"), "--capacity", 1, "--no-predict"
    ).stderr
    (line,) = [line for line in said.splitlines() if "capacity-contradicted" in line]
    assert line.startswith("warning: 3 flows, such as ")


def test_pauses_between_responses_are_no_warning():
    paused = DATA / "web/browse/cubic.pcap.gz"
    commands = [["analyze"], ["flows"], ["path", "--format", "csv"], ["whatif", "--size-mb", 1]]
    # The second batch reads the cache.
    commands += [["batch", "-o", "rows.csv", "-j", 1]] * 2 + [["compare", "-a", "hystart", "-a", "best", "-j", 1]]
    said = [(done := searchtrace(command, paused, *options)).stdout + done.stderr for command, *options in commands]
    st.report("rows.csv", "report.html")
    said += [Path(name).read_text() for name in ("rows.csv", "report.html")] + [repr(st.analyze(paused))]
    assert [text for text in said if "sender-limited" in text] == []
    assert "sender-left-slow-start" in said[-2]


def test_help_lists_every_command_once():
    assert sorted(name for names in cli.TASKS.values() for name in names) == sorted(cli.searchtrace.commands)


def test_one_long_simulation_shows_progress():
    Path("slow.py").write_text(SLOW)
    ours, theirs = pty.openpty()
    command = [*PROGRAM, "whatif", "--path", "wired", "--size-mb", "0.1", "--runs", "1", "-a", "slow.py:Slow"]
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, env=os.environ | {"TERM": "xterm"}) as process:
        os.close(theirs)
        shown = b""
        while b"Simulating" not in shown and select.select([ours], [], [], 30)[0]:
            shown += os.read(ours, 10_000)
        Path("seen").touch()
        with suppress(OSError):  # Linux's end of file
            while os.read(ours, 10_000):
                pass
    os.close(ours)
    assert (process.returncode, b"Simulating" in shown) == (0, True)
