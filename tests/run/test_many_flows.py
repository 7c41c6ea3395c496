"""One capture's flows over several workers, and the listing of many flows."""

import io
import os
import re
from pathlib import Path

import loky
import pytest
from kit.commands import FLOWS, rows_of
from kit.commands import searchtrace as run
from kit.files import by_time, ip_frames, pcap
from kit.script import CLIENT
from kit.simulate import connection

import searchtrace as st
from searchtrace.reading.capture import reader, survey
from searchtrace.reading.inputs import capture_recording
from searchtrace.reading.inputs.recording import SenderRecord
from searchtrace.reading.inputs.selection import Selection
from searchtrace.reading.sources.discover import discover
from searchtrace.rules.catalog import resolve
from searchtrace.run import schedule, shares
from searchtrace.run.job import Job
from searchtrace.run.one_file import File, Plan, run_file
from searchtrace.run.packing import unpack
from searchtrace.run.pipeline import on_each_flow
from searchtrace.run.row_jobs import replays
from searchtrace.run.schedule import Task, Workers, run_tasks
from searchtrace.run.settings import Settings

COUNT = 12
RULE = """
import os
import searchtrace as st

class Mine(st.ExitRule):
    def on_ack(self, ack):
        print("seen")
        {}
"""


def server(count=COUNT):
    flows = (ip_frames(connection(segments=40 + n), client=(CLIENT[0], 100 + n)) for n in range(count))
    return pcap(by_time(*flows), 101)


@pytest.fixture
def busy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "busy.pcap").write_bytes(server())
    return ("analyze", "busy.pcap", "--flow", "all", "--format", "csv")


def with_rule(line):
    with open("mine.py", "w") as file:
        file.write(RULE.format(line))
    return "-a", "mine.py:Mine"


def test_workers_give_the_same_rows_in_the_same_order(busy):
    rules = (*with_rule("return st.Exit('third') if ack.acked_bytes > 3000 else None"), "-a", "hystart")
    alone, shared = (run(*busy, *rules, "-j", jobs).stdout for jobs in (1, 2))
    assert alone.count("\n") == 1 + 2 * COUNT
    assert shared == alone


def test_a_rule_fails_in_a_worker_as_it_does_alone(busy):
    rule = with_rule("return 1 / 0")
    alone, shared = (run(*busy, *rule, "-j", jobs, status=1) for jobs in (1, 2))
    assert "ZeroDivisionError" in shared.stderr
    assert (shared.stdout, shared.stderr.splitlines()[-1]) == ("", alone.stderr.splitlines()[-1])


def test_a_dead_worker_is_named(busy):
    done = run(*busy, *with_rule("os._exit(3)"), "-j", 2, status=1)
    assert (done.stdout, "busy.pcap: The worker died twice" in done.stderr) == ("", True)


@pytest.mark.parametrize(
    "command",
    [
        ["whatif", "-a", "none", "--runs", 1],
        ["analyze", "other.pcap"],
        ["analyze", "--format", "json"],
        ["path", "--format", "csv"],
        ["spectrum"],
        ["explain"],
        ["acks"],
    ],
    ids=lambda words: " ".join(map(str, words[:2])),
)
def test_neither_j_nor_the_cache_changes_what_is_printed(command):
    for name in ("busy.pcap", "other.pcap"):
        Path(name).write_bytes(server(3))
    cache = ["--cache"] * (command[0] not in ("whatif", "acks"))
    ways = ([], ["-j", 2, *cache], ["-j", 1, *cache])
    first, *others = (run(*command, "busy.pcap", "--flow", "all", *way) for way in ways)
    assert first.stdout.count("\n") >= 3
    assert [(done.stdout, done.stderr) for done in others] == [(first.stdout, first.stderr)] * 2
    assert os.path.isdir(".cache") == (command[0] != "acks")


@pytest.mark.parametrize("command", ["analyze", "path", "spectrum"])
def test_commands_that_give_rows_take_labels(command):
    Path("run7.pcap").write_bytes(server(1))
    row = rows_of(run(command, "run7.pcap", "--label", "run{run}", "--format", "csv").stdout)[0]
    assert list(row.items())[:2] == [("file", "run7.pcap"), ("run", "7")]


def test_workers_start_only_if_they_repay_it(monkeypatch):
    def places():
        found = dict(run_tasks([Task(key, "x", os.getpid) for key in "abcd"], Workers(2), [], size=4))
        return [found[key] == os.getpid() for key in "abcd"]

    assert places() == [True] * 4
    monkeypatch.setattr(schedule, "REPAYING_S", -10)
    assert places() == [True, False, False, False]


def test_the_first_error_wins_even_if_this_process_meets_a_later_one_sooner(busy, monkeypatch):
    def refusing(flow):
        if flow.trace.endpoints.dport > 100:
            raise st.RuleError(f"port {flow.trace.endpoints.dport}")

    monkeypatch.setattr(schedule, "REPAYING_S", -10)
    with pytest.raises(st.RuleError, match="port 101"):
        on_each_flow(["busy.pcap"], Job(refusing), Settings(flow="all", cache=False))


def test_a_command_that_finds_enough_work_shares_it_and_gives_the_same_rows(busy):
    Path("busy.pcap").write_bytes(server(40))
    slow = "import sys; sum(range(4_000_000)); print('in', os.getpid(), file=sys.stderr); return st.Exit()"
    shared, alone = (run(*busy, *with_rule(slow), *jobs) for jobs in ([], ["-j", "1"]))
    assert (shared.stdout, alone.stdout.count("\n")) == (alone.stdout, 1 + 40)
    assert len(set(re.findall(r"in \d+", shared.stderr))) >= min(2, loky.cpu_count())


def test_a_batch_shares_one_capture_and_caches_it(busy, monkeypatch):
    monkeypatch.setenv("SEARCHTRACE_CACHE_DIR", "cache")
    monkeypatch.setattr(schedule, "REPAYING_S", -10)
    monkeypatch.setattr(reader, "CHUNK_BYTES", 4096)  # So that each flow comes in pieces
    monkeypatch.setattr(survey, "KEPT_FILE_BYTES", 0)
    monkeypatch.setattr(shares, "SHARE_PACKETS", 80)  # The longer flows stay in this process.
    jobs, file = [replays(resolve("search"))], File("busy.pcap", (discover(["busy.pcap"])[0].resolve(),))
    alone, shared, cached = (
        run_file(Plan(jobs, Selection(every=True), cache, workers=Workers(count)), file)
        for cache, count in ((False, 1), (True, 2), (True, 2))
    )
    assert [row["dport"] for (row,) in map(unpack, alone.by_job[0])] == list(range(100, 100 + COUNT))
    assert alone.by_job == shared.by_job == cached.by_job
    assert (shared.from_cache, cached.from_cache) == (False, True)


def test_a_senders_smaller_flows_are_listed_without_rebuilding(monkeypatch):
    whole = st.read(io.BytesIO(server())).flows
    monkeypatch.setattr(capture_recording, "ALWAYS_REBUILT", 2)
    capture = st.read(io.BytesIO(server()))
    quick, unseen = capture.flows, ["warnings"]
    assert quick.drop(columns=unseen).equals(whole.drop(columns=unseen))
    assert list(quick.warnings.fillna("").str.contains("not-rebuilt")) == [False] * 2 + [True] * (COUNT - 2)
    assert capture.rebuilt_flows().equals(whole)


def test_a_flow_with_a_resend_is_always_rebuilt(monkeypatch):
    monkeypatch.setattr(capture_recording, "ALWAYS_REBUILT", 0)
    monkeypatch.setattr(SenderRecord, "vouches_for", lambda self, host: True)
    assert st.read(FLOWS / "wired.pcap.gz").flows.resent_packets[0] > 0


def test_a_what_if_on_workers_keeps_its_flows_and_the_users_own_rule():
    class Mine(st.ExitRule):
        def on_ack(self, ack):
            return st.Exit()

    rule, on_ack = Mine(), Mine.on_ack
    alone, shared = (st.what_if(io.BytesIO(server(3)), rule, flow="all", runs=1, jobs=jobs) for jobs in (1, 2))
    assert list(alone.table.dport) == [100, 101, 102]
    assert (shared.table.equals(alone.table), repr(shared)) == (True, repr(alone))
    assert [found.rules[0] is rule for found in shared._done.forecasts] == [True] * 3
    assert Mine.on_ack is on_ack
