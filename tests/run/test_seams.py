"""The places where a new source of bytes, or a new job, plugs in."""

import io
from contextlib import nullcontext
from pathlib import Path

import pytest
from kit.archives import ThisProcess
from kit.files import pcap, plain

import searchtrace as st
from searchtrace.api import batches
from searchtrace.model.columns import FILE, Column
from searchtrace.reading.inputs.selection import Selection
from searchtrace.reading.sources.source import Stream
from searchtrace.run import one_file, schedule
from searchtrace.run.batch import Batch
from searchtrace.run.job import Job
from searchtrace.run.one_file import File, Plan, run_file
from searchtrace.run.packing import unpack
from searchtrace.run.pipeline import Run
from searchtrace.run.settings import Settings
from searchtrace.run.shipping import Courier


class InMemory:
    name = identity = "memory://x.pcap"

    def __init__(self):
        self.data = pcap(plain())
        self.size_bytes = len(self.data)

    def open(self):
        return nullcontext(Stream(io.BytesIO(self.data)))

    def has_changed(self):
        return False


SEGMENT_SIZES = Job(
    lambda flow: [{"file": flow.name, "mss_bytes": flow.trace.mss_bytes}],
    columns=(FILE, Column("mss_bytes", int)),
    error_rows=[{}],
)


@pytest.fixture
def good_and_bad(monkeypatch):
    """Two files, and tasks that run in this process, where a test can watch them."""
    monkeypatch.setattr(schedule, "open_pool", ThisProcess)
    Path("run1.pcap").write_bytes(pcap(plain()))
    Path("run2.pcap").write_bytes(b"")
    return ["run1.pcap", "run2.pcap"]


def test_a_source_needs_no_path_to_be_read_and_cached():
    plan, file = Plan([SEGMENT_SIZES], Selection(), use_cache=True), File(InMemory.name, (InMemory,))
    first, second = run_file(plan, file), run_file(plan, file)
    assert first.by_job == second.by_job
    assert list(map(unpack, first.by_job[0])) == [[{"file": "memory://x.pcap", "mss_bytes": 1000}]]
    assert (first.from_cache, second.from_cache) == (False, True)


@pytest.mark.parametrize("kind", [Run, Batch])
def test_the_pipeline_gives_the_rows_and_columns_of_its_job(good_and_bad, kind):
    done = kind(good_and_bad, [SEGMENT_SIZES], Settings(labels="run{run}"))
    assert [column.name for column in done.columns(SEGMENT_SIZES)] == ["file", "run", "mss_bytes"]
    good, bad = done.rows(SEGMENT_SIZES)
    assert good == {"file": "run1.pcap", "run": "1", "mss_bytes": 1000}
    assert (bad["file"], bad["run"], "is empty" in bad["error"]) == ("run2.pcap", "2", True)


@pytest.mark.parametrize("call", [st.Flow.replay, st.what_if])
def test_a_flow_in_memory_takes_the_same_loop_as_a_file(call, monkeypatch):
    flow, names, run_share = st.read(io.BytesIO(pcap(plain()))).flow(), [], one_file._run_share
    monkeypatch.setattr(one_file, "_run_share", lambda *given: names.append(given[1].name) or run_share(*given))
    call(flow, "hystart")
    assert (names, Path(".cache").exists()) == (["<file>"], False)


def test_download_times_makes_no_rule_and_still_warns_of_a_bad_file(good_and_bad, monkeypatch):
    monkeypatch.setattr(batches, "resolve", lambda rules: pytest.fail(f"It asked for {rules}."))
    with pytest.warns(UserWarning, match="1 of 2 files .* run2.pcap is empty"):
        times = st.download_times(good_and_bad, [0.01])
    assert (list(times.file), list(times.download_s)) == (["run1.pcap"], [0.11])


def test_an_error_comes_back_from_a_worker_without_its_cause():
    from tblib import pickling_support

    pickling_support.install(st.InputError)  # As Dask does, so that a pickle holds the cause

    def work():
        error = st.InputError("denied")
        error.__cause__ = OSError("made-up-s3cr3t")
        return error

    result = Courier([]).wrap(work)()
    assert b"s3cr3t" not in result
    assert repr(Courier([]).unwrap(result)) == "InputError('denied')"
