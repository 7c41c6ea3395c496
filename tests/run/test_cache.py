import gc
import os
import shutil
import subprocess
from dataclasses import fields, is_dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from kit.commands import FLOWS, PROGRAM, ROOT, searchtrace
from kit.files import later, pcap, plain

import searchtrace as st
from searchtrace.path.estimate import estimate_path
from searchtrace.run.packing import pack, unpack
from searchtrace.run.shares import Held, Waiting


def entries():
    return sorted(Path(".cache").glob("*.zst"))


def test_a_changed_file_is_never_answered_from_the_cache():
    Path("x.pcap").write_bytes(pcap(plain()))
    before, first = os.stat("x.pcap"), st.batch("x.pcap").start_utc[0]
    Path("x.pcap").write_bytes(pcap(later(plain(), 86_400 * 10**6)))
    os.utime("x.pcap", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (first[:10], st.batch("x.pcap").start_utc[0][:10], len(entries())) == ("2023-11-14", "2023-11-15", 1)


def test_changed_reconstruction_code_does_not_meet_its_old_traces():
    shutil.copytree(ROOT / "searchtrace", "searchtrace", ignore=shutil.ignore_patterns("samples", "__pycache__"))
    command = ("batch", FLOWS / "wired.pcap.gz", "-o", "out.csv")  # python -m finds the copy first.
    assert "0 from the cache" in searchtrace(*command).stderr
    assert "1 from the cache" in searchtrace(*command).stderr
    with open("searchtrace/reading/tcp/loss.py", "a") as source:
        source.write("# Edited\n")
    assert "0 from the cache" in searchtrace(*command).stderr


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9], lambda data: data[:999] + b"!" + data[1000:], lambda data: b""]
)
def test_a_damaged_entry_is_rebuilt(damage):
    wanted, (entry,) = st.batch(FLOWS / "wired.pcap.gz"), entries()
    size = entry.stat().st_size
    entry.write_bytes(damage(entry.read_bytes()))
    pd.testing.assert_frame_equal(st.batch(FLOWS / "wired.pcap.gz"), wanted)
    assert entry.stat().st_size == pytest.approx(size, abs=50)


def test_the_cap_holds_and_clear_removes_only_our_files(small_campaign, monkeypatch):
    monkeypatch.setenv("SEARCHTRACE_CACHE_MB", "0.06")
    st.batch(small_campaign)
    assert 0 < sum(entry.stat().st_size for entry in entries()) <= 60_000
    assert len(entries()) < 6
    Path(".cache/mine.txt").touch()
    assert "of at most 60.0 kB" in searchtrace("cache").stdout
    assert "0 captures" in searchtrace("cache", "clear").stdout
    assert os.listdir(".cache") == ["mine.txt"]


def test_no_cache_and_an_unusable_cache_still_give_rows(small_campaign):
    wanted = st.batch(small_campaign, cache=False)
    assert not Path(".cache").exists()
    Path(".cache").write_text("a file in the folder's place")
    pd.testing.assert_frame_equal(st.batch(small_campaign), wanted)


def test_two_runs_at_once(small_campaign):
    both = [
        subprocess.Popen([*PROGRAM, "batch", small_campaign, "-o", name], stdout=subprocess.DEVNULL)
        for name in ("a.csv", "b.csv")
    ]
    assert [process.wait(120) for process in both] == [0, 0]
    assert Path("a.csv").read_bytes() == Path("b.csv").read_bytes()
    assert "6 from the cache" in searchtrace("batch", small_campaign, "-o", "c.csv").stderr


def same(one, other):
    """In type too, all the way down."""
    if isinstance(one, np.ndarray):
        return one.dtype == other.dtype and one.tobytes() == other.tobytes()
    if is_dataclass(one):
        return type(one) is type(other) and all(same(getattr(one, f.name), getattr(other, f.name)) for f in fields(one))
    if isinstance(one, tuple | list):
        return type(one) is type(other) and len(one) == len(other) and all(map(same, one, other))
    return one == other


@pytest.mark.parametrize(
    "file",
    ["flows/lte.pcap.gz", "paths/policed/none.pcap.gz", "quic/quicgo-shallow.sqlog.gz"],
)
def test_an_entry_comes_back_as_it_was_stored(file):
    trace = st.read(ROOT / "data" / file).flow()._trace
    held = Held([Waiting(0, trace, estimate_path(trace))])
    assert same(unpack(pack(held)), held)


def test_writing_an_entry_leaves_no_array_for_the_collector_of_cycles():
    """A worker seldom runs that collector, so its memory would grow with each capture."""
    held = Held([Waiting(0, st.read(FLOWS / "wired.pcap.gz").flow()._trace)])
    found = []
    for _ in range(3):  # Late imports leave cycles too, and so may a thread of an earlier test.
        gc.collect()
        pack(held)
        found.append(gc.collect())
    assert min(found) == 0
