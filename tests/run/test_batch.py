"""Batches, with real worker processes."""

import os
import resource
import shutil
import signal
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest
from kit.commands import FLOWS, LABELS, PROGRAM, rows_of, searchtrace
from kit.files import pcap, plain

import searchtrace as st
from searchtrace.run.capacities import parse_capacity


def test_rows_are_the_same_at_any_j_and_from_the_cache(small_campaign):
    for name, options in (("a.csv", ["-j", 1, "--no-cache"]), ("b.csv", ["-j", 3]), ("c.csv", [])):
        done = searchtrace("batch", small_campaign, "--label", LABELS, "-o", name, *options)
    assert Path("a.csv").read_bytes() == Path("b.csv").read_bytes() == Path("c.csv").read_bytes()
    assert "6 from the cache" in done.stderr
    rows = rows_of(Path("a.csv").read_text())
    assert list(rows[0])[:5] == ["file", "link", "sender", "run", "src"]
    assert [(row["sender"], row["run"]) for row in rows[::4]] == [
        (s, r) for s in ("hystart-off", "hystart-on") for r in "123"
    ]
    assert "3 of 3, 3 predicted" in done.stdout  # The runs in which HyStart hid SEARCH's exit


def test_a_batch_gives_what_analyze_gives():
    st.read(FLOWS / "wired.pcap.gz").flow().kernel_log().to_csv("log.csv", index=False)
    files = [*map(str, sorted(FLOWS.glob("*.pcap.gz"))), "log.csv"]
    for _ in ("parsed", "cached"):
        pd.testing.assert_frame_equal(
            st.batch(files, "all", capacity_mbps=40, predict=False),
            st.analyze(files, "all", capacity_mbps=40, predict=False).table,
        )


def test_the_summary_counts_runs_without_an_exit():
    runs = pd.DataFrame(
        {
            "file": list("abcde"),
            "algorithm": "mine",
            "rule": "mine",
            "params": "",
            "status": ["exited", "exited", "loss-first", "censored", "unfit"],
            "verdict": ["early", "at-chokepoint", "late", "unknown", None],
            "exit_s": [1, 3, None, None, None],
            "goodput_mbps": [10, 30, None, None, None],
            "headroom_rtts": [None, 4, None, None, None],
        }
    )
    line = st.summarize(runs).iloc[0]
    assert (line.runs, line.n_exited, line.n_loss_first, line.n_censored, line.n_unfit) == (5, 2, 1, 1, 1)
    assert (line.early_share, line.exit_s_n, line.exit_s_q1, line.exit_s_median, line.headroom_rtts_n) == (
        0.25,
        2,
        1.5,
        2,
        1,
    )


def test_bad_files_give_error_rows_and_other_files_are_passed_over(small_campaign):
    Path("runs/notes.txt").write_text("notes")
    Path("runs/broken.pcap").write_text("not a capture")
    Path("runs/late.pcap").write_bytes(pcap(plain()[200:]))
    Path("runs/loop").symlink_to(".")
    os.mkfifo("runs/pipe")
    done = searchtrace("batch", "runs", "gone.pcap", "--label", LABELS, "-a", "search", "-o", "out.csv")
    rows = {row["file"]: row for row in rows_of(Path("out.csv").read_text())}
    assert len(rows) == 9
    assert [rows[name]["status"] for name in ("runs/broken.pcap", "runs/late.pcap", "gone.pcap")] == [
        "error",
        "unfit",
        "error",
    ]
    assert "not a pcap" in rows["runs/broken.pcap"]["error"]
    assert "3 of 9 files did not match the label pattern: runs/broken.pcap" in done.stderr


def test_globs_natural_order_and_labels_that_stay_text():
    for name in ("run10", "run2", "run-5", "run@x"):
        (folder := Path("=cmd()")).mkdir(exist_ok=True)
        shutil.copy(FLOWS / "wired-hystart-on.pcap.gz", folder / f"{name}.pcap.gz")
    searchtrace("batch", "*/run*.gz", "--label", "{link}/run{run}", "-a", "best", "-o", "out.csv")
    rows = rows_of(Path("out.csv").read_text())
    assert [row["run"] for row in rows] == ["2", "10", "-5", "'@x"]
    assert (rows[0]["file"], rows[0]["link"]) == ("'=cmd()/run2.pcap.gz", "'=cmd()")
    assert list(st.load_results("out.csv").run) == ["2", "10", "-5", "@x"]


@pytest.mark.parametrize("suffix", ["csv", "parquet", "json"])
def test_each_format_reads_back_whole(small_campaign, suffix):
    searchtrace("batch", small_campaign, "--label", LABELS, "-o", f"out.{suffix}")
    pd.testing.assert_frame_equal(st.load_results(f"out.{suffix}"), st.batch(small_campaign, labels=LABELS))


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        (["--label", "{status}/run{run}"], 2, "collides"),
        (["--label", "{link/run"], 2, "stray brace"),
        (["--label", LABELS, "--by", "lnik"], 2, "Did you mean 'link'"),
        (["-j", "0"], 2, "jobs"),
        (["-o", "nowhere/out.csv"], 1, "cannot be written"),
        (["-o", "out.xlsx"], 2, ".parquet"),
    ],
)
def test_mistakes_are_found_before_the_work_starts(small_campaign, options, status, message):
    assert message in searchtrace("batch", small_campaign, "-o", "out.csv", *options, status=status).stderr
    assert os.listdir() == ["runs"]


def test_an_input_is_never_overwritten():
    st.read(FLOWS / "wired.pcap.gz").flow().kernel_log().to_csv("log.csv", index=False)
    assert "would be overwritten" in searchtrace("batch", FLOWS, "-o", "log.csv", status=2).stderr


def test_nothing_to_read_is_an_error():
    Path("empty").mkdir()
    assert "no file in empty" in searchtrace("batch", "empty", "-o", "out.csv", status=1).stderr


@pytest.mark.parametrize("room_bytes", [3000, 30_000], ids=["for the rows in waiting", "for the output"])
def test_an_earlier_output_survives_a_full_disk(small_campaign, room_bytes):
    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room_bytes, room_bytes))

    Path("out.json").write_text("earlier")
    assert (
        "cannot be written"
        in searchtrace("batch", small_campaign, "-o", "out.json", status=1, preexec_fn=fill_disk).stderr
    )
    assert Path("out.json").read_text() == "earlier"
    assert not list(Path().rglob("*.part"))


RULES = """
import os, pathlib, time
import searchtrace as st
from searchtrace.run.capacities import parse_capacity

class Dies(st.ExitRule):
    def on_ack(self, ack):
        if ack.cwnd_segments > 500:
            os.kill(os.getpid(), 9)

class DiesOnce(st.ExitRule):
    def start(self):
        if not os.path.exists("died"):
            pathlib.Path("died").touch()
            os._exit(3)

    def on_ack(self, ack):
        return st.Exit()

class Stalls(st.ExitRule):
    def on_ack(self, ack):
        if len(os.listdir(".cache")) == 3 and not os.path.exists("stalled"):
            pathlib.Path("pid").write_text(str(os.getpid()))
            os.rename("pid", "stalled")
            time.sleep(100)
        return st.Exit()
"""


def test_a_worker_that_dies_gives_error_rows_for_that_file_alone(small_campaign):
    Path("rules.py").write_text(RULES)
    with pytest.warns(UserWarning, match="3 of 6 files gave error rows"):
        runs = st.batch(small_campaign, "rules.py:Dies", jobs=2, predict=False)
    assert list(runs.status) == ["error"] * 3 + ["censored"] * 3
    assert "SIGKILL" in runs.error[0]
    assert set(st.batch(small_campaign, "rules.py:DiesOnce", jobs=1).status) == {"exited"}


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout.strip()
    return bool(state) and not state.startswith("Z")


@pytest.mark.parametrize("how", ["Ctrl-C", "SIGTERM", "SIGKILL"])
def test_after_an_interruption_the_same_command_picks_up_from_the_cache(small_campaign, how):
    Path("rules.py").write_text(RULES)
    Path("out.csv").write_text("earlier")
    command = ["batch", small_campaign, "-a", "rules.py:Stalls", "-j", "1", "-o", "out.csv"]
    with subprocess.Popen([*PROGRAM, *command], stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        wait_until(Path("stalled").exists)
        if how == "Ctrl-C":
            os.killpg(process.pid, signal.SIGINT)
        else:
            process.send_signal(getattr(signal, how))
        errors = process.communicate(timeout=60)[1]
    assert process.returncode == (-9 if how == "SIGKILL" else 130)
    assert "Traceback" not in errors
    assert Path("out.csv").read_text() == "earlier"
    wait_until(lambda: not is_running(Path("stalled").read_text()))
    assert "3 from the cache" in searchtrace(*command).stderr


def test_download_times_are_measured_from_the_first_packet():
    Path("x.pcap").write_bytes(pcap(plain()))
    # The SYN comes 51 ms before time zero; ACKs 10 and 30 come 59 and 119 ms after it.
    times = st.download_times("x.pcap", [0.01, 0.03, 500])
    assert (list(times.size_mb), list(times.download_s)) == ([0.01, 0.03], [0.11, 0.17])


def test_shares_of_the_judged_are_empty_where_none_can_be():
    runs = pd.DataFrame({"file": list("abcd"), "algorithm": "mine", "rule": "mine", "params": "", "dst": list("xxxy")})
    runs["status"] = ["exited", "loss-first", "censored", "censored"]
    runs["verdict"] = ["at-chokepoint", "late", "unknown", "unknown"]
    x, y = st.summarize(runs.assign(exit_s=None, goodput_mbps=None, headroom_rtts=None), by="dst").itertuples()
    assert (x.n_judged, x.at_chokepoint_of_judged, x.at_chokepoint_share) == (2, 1 / 2, 1 / 3)
    assert (y.n_judged, pd.isna(y.at_chokepoint_of_judged), y.at_chokepoint_share) == (0, True, 0)


def test_a_rule_has_one_name_in_rows_and_summaries():
    @dataclass
    class Mine(st.ExitRule):
        limit: int = 5

        def on_ack(self, ack):
            return None

    runs = st.analyze(st.sample(), [Mine(limit=7), "search", "search:thresh=0.3"]).table
    assert [name.lower() for name in runs.rule] == ["mine:limit=7", "search", "search:thresh=0.3"]
    assert list(st.summarize(runs).rule) == list(runs.rule)


def test_jitter_capacity_by_label_and_grouping_by_a_column(small_campaign):
    options = ["--jitter-us", 20, "--capacity", "Hystart-On=7.5", "--capacity", "*=30", "--by", "capacity_mbps"]
    done = searchtrace("batch", small_campaign, "--label", LABELS, "-a", "hystart", "-o", "a.csv", "-j", 1, *options)
    runs = st.load_results("a.csv")
    assert set(zip(runs.sender, runs.capacity_mbps, strict=True)) == {("hystart-off", 30), ("hystart-on", 7.5)}
    assert runs.exit_s.between(runs.exit_low_s, runs.exit_high_s).all()
    assert "\n7.5 " in done.stdout


def test_an_archives_members_get_their_labels_capacity(small_campaign):
    archive = shutil.make_archive("packed", "tar", small_campaign)
    with pytest.warns(UserWarning, match="3 of 6 files have no label with a given capacity"):
        runs = st.batch(archive, "hystart", labels=LABELS, capacity_mbps={"sender:hystart-on": 7.5}, jobs=1)
    assert list(runs.capacity_mbps == 7.5) == [False] * 3 + [True] * 3


@pytest.mark.parametrize(
    ("capacity", "message"),
    [({"hystart-onn": 5}, "Did you mean 'hystart-on'"), ({"hystart-on": 5, 1: 6}, "two capacities"), ({1: 0}, "is 0")],
)
def test_a_capacity_that_fits_no_label_or_two_is_refused(small_campaign, capacity, message):
    with pytest.raises(st.UsageError, match=message):
        st.batch(small_campaign, labels=LABELS, capacity_mbps=capacity)


def test_capacities_as_people_type_them():
    assert parse_capacity(["150"]) == parse_capacity([" 150 Mb/s"]) == 150
    for texts in (["geo=150,4g=2.5"], ["geo = 150 Mbps; 4g=2.5,"], ["geo=150", "4g=2.5Mbit/s"]):
        assert parse_capacity(texts) == {"geo": 150, "4g": 2.5}
    for text in ("geo=1,5", "1,000", "geo=150,20", "geo", "geo=", "=5", "", "geo=1 lte=2", "5 MB/s", "a=1,a=2"):
        with pytest.raises(st.UsageError):
            parse_capacity([text])
