import json
import os
import pty
import subprocess
from pathlib import Path

import pytest
from kit.commands import FLOWS, PROGRAM, rows_of, searchtrace
from kit.files import pcap, plain

import searchtrace as st
from searchtrace.cli import searchtrace as group

WIRED = FLOWS / "wired.pcap.gz"
PROMISED = """
file src sport dst dport start_utc algorithm params status verdict exact reason exit_s exit_frame exit_low_s
exit_high_s first_action_s first_action_frame exit_cwnd_segments exit_bdp_ratio goodput_mbps utilization
headroom_s headroom_rtts headroom_exit_rtts headroom_at_least_s first_loss_s first_loss_frame
first_loss_sent_s goodput_at_loss_mbps valid_until_s valid_until_reason bulk_start_s mss_bytes initial_rtt_ms
min_rtt_ms capacity_mbps chokepoint_s warnings error version
"""


def test_csv_json_and_python_agree():
    rows = rows_of(searchtrace("analyze", WIRED, "--format", "csv").stdout)
    objects = json.loads(searchtrace("analyze", WIRED, "--format", "json").stdout)
    table = st.analyze(WIRED).table
    assert list(rows[0]) == list(objects[0]) == list(table)
    assert list(table)[:41] == PROMISED.split()
    assert [row["algorithm"] for row in rows] == ["search", "hystart", "hystart++", "best"]
    assert float(rows[1]["exit_s"]) == objects[1]["exit_s"] == table.exit_s[1] == pytest.approx(0.222585, abs=1e-5)
    assert (rows[2]["exit_s"], objects[2]["exit_s"], rows[2]["exact"]) == ("", None, "false")


def test_each_command_has_help_with_examples():
    for command in group.commands.values():
        assert f"searchtrace {command.name}" in command.epilog
    assert "Examples:" in searchtrace("--help").stdout
    assert st.__version__ in searchtrace("--version").stdout


def test_flows_acks_algorithms_and_spectrum():
    Path("x.pcap").write_bytes(pcap(plain()))
    (flow,) = rows_of(searchtrace("flows", "x.pcap", "--format", "csv").stdout)
    data = [frame for frame in plain() if len(frame.data) > 1000]
    assert (flow["src"], flow["payload_bytes"], flow["resent_packets"]) == ("192.0.2.1", str(1000 * len(data)), "1")
    acks = rows_of(searchtrace("acks", "x.pcap").stdout)
    assert [acks[0][name] for name in ("frame", "time_s", "acked_bytes", "rtt_us", "cwnd_segments")] == [
        "14",
        "0.05",
        "1000",
        "50000",
        "10",
    ]
    assert "search-freebsd" in searchtrace("algorithms").stdout
    assert "Bruhn" in searchtrace("algorithms", "hystart-4.19").stdout
    assert "no oscillation" in searchtrace("spectrum", "x.pcap").stdout


def test_explain_shows_each_test_and_the_outcome():
    text = searchtrace("explain", WIRED, "-a", "hystart", "-a", "hystart++").stdout
    assert "frame 714: ACK train" in text  # The kernel's frame and trigger
    assert "No exit: in conservative round" in text
    tests = st.analyze(WIRED, "search:thresh=0.3").explain("search").table
    assert tests.signal.iloc[-1] >= 0.3 > tests.signal.iloc[:-1].max()
    assert rows_of(searchtrace("explain", WIRED, "--format", "csv").stdout)[-1]["event"] == "exit"


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["analyze", "missing.pcap"], 1, "no such file"),
        (["analyze", "."], 1, "is a folder"),
        (["analyze", "-"], 1, "is empty"),
        (["analyze", WIRED, "-a", "hystrat"], 2, "Did you mean 'hystart'"),
        (["analyze", WIRED, "--flow", "biggest"], 2, "does not name a flow"),
        (["analyze", WIRED, "--flow", "1"], 1, "searchtrace flows"),
        (["analyze", WIRED, "--capacity", "0"], 2, "capacity"),
        (["analyze", WIRED, "--jitter-us", "-1"], 2, "jitter"),
        (["analyze", WIRED, "--plot", "x.gif"], 2, ".png"),
        (["analyze", WIRED, "--plot", "nowhere/x.png"], 1, "cannot be written"),
        (["analyse", WIRED], 2, "analyze"),
        (["analyze"], 2, "FILE"),
    ],
)
def test_bad_input_gets_one_message_and_its_status(arguments, status, message):
    done = searchtrace(*arguments, status=status)
    assert message in done.stderr
    assert not done.stdout


def test_an_unfit_flow_gets_its_rows_and_status_1():
    done = searchtrace("analyze", "-", "--format", "csv", stdin=pcap(plain()[200:]), status=1)
    assert [(row["status"], row["verdict"], row["warnings"]) for row in rows_of(done.stdout)] == [
        ("unfit", "", "no-handshake")
    ] * 4
    assert "Start tcpdump before" in done.stderr
    assert "no: no-handshake" in searchtrace("flows", "-", stdin=pcap(plain()[200:])).stdout


def test_one_bad_file_does_not_stop_the_others():
    assert len(rows_of(searchtrace("analyze", "missing", WIRED, "--format", "csv", status=1).stdout)) == 4


@pytest.mark.parametrize("command", ["acks", "analyze", "algorithms"])
def test_a_closed_pipe_ends_quietly(command):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [*PROGRAM, command, *[WIRED] * (command != "algorithms")], stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


AWKWARD = "=1+1 [red]\x1b[2J\udcff.pcap"


def test_a_file_name_stays_text():
    Path(AWKWARD).write_bytes(pcap(plain()))
    assert rows_of(searchtrace("analyze", AWKWARD, "--format", "csv").stdout)[0]["file"].startswith("'=1+1")
    assert "[red]\\x1b[2J" in searchtrace("analyze", AWKWARD).stdout


def test_a_terminal_gets_the_table_within_its_width():
    Path(AWKWARD).write_bytes(pcap(plain()))
    ours, theirs = pty.openpty()
    subprocess.run(
        [*PROGRAM, "analyze", AWKWARD], stdout=theirs, env=os.environ | {"COLUMNS": "80", "TERM": "dumb"}, check=True
    )
    shown = os.read(ours, 10_000).decode()
    os.close(ours)
    os.close(theirs)
    assert "[red]\\x1b[2J" in shown
    assert "at chokepoint" in shown
    assert max(map(len, shown.splitlines())) <= 80


def test_the_notebook_view_escapes_names_and_shows_warnings():
    Path("<b>.pcap").write_bytes(pcap(plain())[:-5])
    html = st.analyze("<b>.pcap")._repr_html_()
    assert "&lt;b&gt;.pcap" in html
    assert "truncated-file" in html
