"""The places where a new source of bytes, or a new kind of campaign, plugs in."""

import io
from contextlib import nullcontext
from pathlib import Path

import pytest
from kit.files import pcap, plain

import searchtrace as st
from searchtrace.api import campaigns
from searchtrace.model.columns import FILE, Column
from searchtrace.reading.inputs.selection import Selection
from searchtrace.reading.sources.stream import Stream
from searchtrace.run import batch
from searchtrace.run.settings import Settings
from searchtrace.run.task import Job, Task, run_task


class InMemory:
    name = identity = "memory://x.pcap"

    def __init__(self):
        self.data = pcap(plain())
        self.size_bytes = len(self.data)

    def open(self):
        return nullcontext(Stream(io.BytesIO(self.data)))

    def has_changed(self):
        return False


class SegmentSizes:
    columns = (FILE, Column("mss_bytes", int))

    def rows(self, name, trace, estimate):
        return [{"file": name, "mss_bytes": trace.mss_bytes}]

    def error_rows(self, name, cause):
        return [{"file": name}]


@pytest.fixture
def good_and_bad(monkeypatch):
    """Two files, and tasks that run in this process, where a test can watch them."""

    def run_here(pool, job, tasks, on_wait):
        return ((key, run_task(job, task)) for key, task in tasks)

    monkeypatch.setattr(batch, "run_tasks", run_here)
    Path("run1.pcap").write_bytes(pcap(plain()))
    Path("run2.pcap").write_bytes(b"")
    return ["run1.pcap", "run2.pcap"]


def test_a_source_needs_no_path_to_be_read_and_cached():
    job, task = Job((SegmentSizes(),), Selection(), use_cache=True), Task(InMemory.name, (InMemory,))
    first, second = run_task(job, task), run_task(job, task)
    assert list(first.tables[0]) == list(second.tables[0]) == [{"file": "memory://x.pcap", "mss_bytes": 1000}]
    assert (first.from_cache, second.from_cache) == (False, True)


def test_a_batch_gives_the_rows_and_columns_of_its_work(good_and_bad):
    done = batch.Batch(good_and_bad, [SegmentSizes()], Settings(labels="run{run}"))
    assert [column.name for column in done.columns()] == ["file", "run", "mss_bytes"]
    assert list(done.rows()) == [
        {"file": "run1.pcap", "run": "1", "mss_bytes": 1000},
        {"file": "run2.pcap", "run": "2"},
    ]


def test_download_times_makes_no_rule_and_still_warns_of_a_bad_file(good_and_bad, monkeypatch):
    monkeypatch.setattr(campaigns, "resolve", lambda rules: pytest.fail(f"It asked for {rules}."))
    with pytest.warns(UserWarning, match="1 of 2 files .* run2.pcap is empty"):
        times = st.download_times(good_and_bad, [0.01])
    assert (list(times.file), list(times.download_s)) == (["run1.pcap"], [0.11])
