"""Results that wait on disk, and the plain data that they are packed as."""

import os
import pickle
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import zstandard
from kit.commands import FLOWS, searchtrace

import searchtrace as st
from searchtrace.run.batch import Batch
from searchtrace.run.cache import STORE_NAME
from searchtrace.run.job import Job
from searchtrace.run.packing import pack, unpack
from searchtrace.run.settings import Settings
from searchtrace.run.store import KeptResults

FILE = Path(".cache", STORE_NAME)


def test_a_finished_run_removes_only_what_it_wrote():
    killed, finished = KeptResults("asked", []), KeptResults("asked", [])
    killed.recall("a", lambda: 1)
    assert [finished.recall(flow, lambda: 2) for flow in "ab"] == [1, 2]
    finished.finish()
    assert [KeptResults("asked", []).recall(flow, lambda: 3) for flow in "ab"] == [1, 3]


def test_results_go_after_a_week_or_when_the_cache_is_cleared(monkeypatch):
    KeptResults("asked", []).recall("a", lambda: 1)
    later_s = time.time() + 8 * 86_400
    monkeypatch.setattr(time, "time", lambda: later_s)
    KeptResults("other", []).finish()
    assert KeptResults("asked", []).recall("a", lambda: 2) == 2
    searchtrace("cache", "clear")
    assert os.listdir(".cache") == []


def test_an_edited_trace_or_rule_does_not_get_its_old_result():
    class Mine(st.HyStart):
        pass

    trace = st.read(FLOWS / "wired.pcap.gz").flow()._trace
    acks = trace.acks.copy()
    acks["rtt_us"][50] += 1
    for rule in (st.HyStart(), Mine()):
        KeptResults("asked", [rule]).recall(trace, lambda: "old")
    assert KeptResults("asked", [st.HyStart()]).recall(trace, lambda: "new") == "old"
    assert KeptResults("asked", [st.HyStart()]).recall(replace(trace, acks=acks), lambda: "new") == "new"
    for rule in (st.HyStart(low_window=20), Mine()):
        assert KeptResults("asked", [rule]).recall(trace, lambda: "new") == "new"


@pytest.mark.parametrize("exists", [False, True])
def test_the_store_and_its_folder_are_private(exists):
    if exists:
        Path(".cache").mkdir(0o755)
    KeptResults("asked", []).recall("a", lambda: 1)
    assert [path.stat().st_mode & 0o777 for path in (FILE.parent, FILE)] == [0o700, 0o600]


def test_a_damaged_store_is_started_again():
    kept = KeptResults("asked", [])
    FILE.write_bytes(b"damaged" * 999)
    assert [kept.recall("a", lambda: 1), kept.recall("a", lambda: 2)] == [1, 1]


def test_plain_data_comes_back_as_it_was():
    plain = ["\udcff", {"@": 1}, {(1, 2): [None, np.inf]}, st.Sender(initial_window=20)]
    *found, times, none = unpack(pack([*plain, np.array([[0.5, np.inf]], np.float32), np.zeros((0, 3))]))
    assert (found, times.tolist(), times.dtype, none.shape) == (plain, [[0.5, np.inf]], np.float32, (0, 3))


@pytest.mark.parametrize("data", [pickle.dumps([1]), b'{"@": "os:mkdir", "path": "ran"}\n'])
def test_nothing_but_plain_data_is_unpacked(data):
    with pytest.raises((TypeError, ValueError)):
        unpack(zstandard.compress(data))
    assert not Path("ran").exists()


def test_a_batchs_rows_wait_in_the_store_and_other_results_in_memory():
    rows, other = Job(lambda flow: [{"exit_s": 0.5}], columns=("file",)), Job(lambda flow: {1j})
    done = Batch([str(FLOWS / "wired.pcap.gz")], [rows, other], Settings(jobs=1, cache=False))
    assert [result.by_job for result in done._results.values()] == [[range(1), [{1j}]]]
    assert list(done.rows()) == [{"exit_s": 0.5}]
