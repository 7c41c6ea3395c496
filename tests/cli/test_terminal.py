"""The command line on a real terminal: what reaches it, and what happens when it closes."""

import os
import pty
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
from kit.commands import FLOWS, PROGRAM, rows_of, searchtrace

HOSTILE = "a\x1b]0;title\x07\x9b31m\u2067"
FILE = f"{HOSTILE}/x.pcap.gz"
LABEL = ("--label", "{link}/x")
WAITS = """
import os, pathlib, time
import searchtrace as st

class Waits(st.ExitRule):
    def on_ack(self, ack):
        pathlib.Path(f"waiting-{os.getpid()}").touch()
        while not os.path.exists("go"):
            time.sleep(0.02)
"""


@pytest.fixture
def hostile_file():
    Path(HOSTILE).mkdir()
    shutil.copy(FLOWS / "wired-random-loss.pcap.gz", FILE)


def shown_by(*arguments):
    ours, theirs = pty.openpty()
    shown = b""
    with subprocess.Popen([*PROGRAM, *arguments], stdout=theirs, stderr=theirs) as process, suppress(OSError):
        os.close(theirs)
        while piece := os.read(ours, 1 << 16):
            shown += piece
    os.close(ours)
    assert process.returncode == 0, shown
    return shown.decode()


@pytest.mark.parametrize(
    "command",
    [
        ("analyze", *LABEL, "--format", "csv"),
        ("analyze", "--format", "csv"),
        ("analyze", *LABEL, "--format", "json"),
        ("flows", "--format", "csv"),
        ("path", *LABEL, "--format", "csv"),
        ("explain",),
    ],
)
def test_a_name_cannot_drive_the_terminal(hostile_file, command):
    shown = shown_by(*command, FILE)
    assert "]0;title" in shown
    assert not any(raw in shown for raw in ("\x1b]", "\x07", "\x9b", "\u2067"))


def test_csv_in_a_pipe_keeps_every_character(hostile_file):
    row = rows_of(searchtrace("analyze", FILE, *LABEL, "--format", "csv").stdout)[0]
    assert (row["file"], row["link"]) == (FILE, HOSTILE)


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux shows semaphores as files")
@pytest.mark.parametrize("nohup", [False, True])
def test_closing_the_terminal_cleans_up_unless_under_nohup(nohup):
    Path("rules.py").write_text(WAITS)
    files = [FLOWS / "wired.pcap.gz", FLOWS / "lte.pcap.gz"]
    command = [*["nohup"] * nohup, *PROGRAM, "batch", *files, "-a", "rules.py:Waits", "-j", "2", "-o", "out.csv"]
    ours, theirs = pty.openpty()
    with subprocess.Popen(command, stdout=theirs, stderr=theirs, start_new_session=True) as process:
        try:
            while len(waiting := list(Path().glob("waiting-*"))) < 2:
                assert process.poll() is None
                time.sleep(0.02)
            os.close(theirs)
            os.close(ours)
            os.killpg(process.pid, signal.SIGHUP)
            if not nohup:
                process.wait(60)
        finally:
            Path("go").touch()
    assert (process.returncode, Path("out.csv").exists()) == ((0, True) if nohup else (130, False))
    assert not list(Path("/dev/shm").glob(f"sem.loky-{process.pid}-*"))
    assert not any(Path("/proc", file.name.removeprefix("waiting-")).exists() for file in waiting)
