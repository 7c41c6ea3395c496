"""An archive gives the rows that its files would give in a folder."""

import gzip
import io
import struct
import tarfile
import tempfile
import tracemalloc
import zipfile
from pathlib import Path

import pytest
import zstandard
from kit.archives import FIRST, RUNS, SECOND, THIRD, Pipe, ThisProcess, batch, errors, same_but_for_names, tar, zipped
from kit.commands import CAMPAIGN, LABELS, rows_of, searchtrace

import searchtrace as st
from searchtrace.model import limits
from searchtrace.reading.sources import archive
from searchtrace.run import members, pipeline, schedule

BACKWARDS = dict(reversed(RUNS.items()))
PLAIN = gzip.decompress(RUNS[FIRST])


@pytest.fixture(scope="module", autouse=True)
def no_workers():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(schedule, "open_pool", ThisProcess)
        yield


@pytest.fixture(scope="module")
def in_folder():
    return batch([CAMPAIGN / name for name in RUNS], labels=LABELS, cache=False)


def saved(name, data):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(data)
    return name


FORMS = {
    "a.tar": lambda: tar(BACKWARDS),
    "a.tgz": lambda: tar({f"./{name}": data for name, data in RUNS.items()}, "gz"),
    "a.tar.bz2": lambda: tar(RUNS, "bz2"),
    "a.tar.xz": lambda: tar(RUNS, "xz"),
    "a.tar.zst": lambda: zstandard.compress(tar(RUNS)),
    "A.ZIP": lambda: zipped(BACKWARDS),
    "stored.zip": lambda: zipped(RUNS, zipfile.ZIP_STORED),
    "bzip2.zip": lambda: zipped(RUNS, zipfile.ZIP_BZIP2),
    "no-suffix": lambda: tar(RUNS, "gz"),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_form_gives_the_folders_rows(name, in_folder):
    rows = batch(saved(name, FORMS[name]()), labels=LABELS)
    assert list(rows["file"]) == [f"{name}/{member}" for member in RUNS]
    assert same_but_for_names(rows, in_folder)


def test_archives_are_found_in_a_folder_and_labels_see_their_names():
    saved("all/mon.tgz", tar({"run1.pcap.gz": RUNS[FIRST]}, "gz"))
    saved("all/tue.tgz", tar({"run2.pcap.gz": RUNS[SECOND]}, "gz"))
    saved("all/code.zip", zipped({"notes.txt": b"hello"}))
    rows = st.batch("all", "search", labels="{day}.tgz/run{run}")
    assert rows[["day", "run"]].values.tolist() == [["mon", "1"], ["tue", "2"]]


def test_an_archive_beside_its_unpacked_files_is_remarked_on():
    saved("all/a.tar", tar({FIRST: RUNS[FIRST]}))
    saved(f"all/{FIRST}", RUNS[FIRST])
    with pytest.warns(UserWarning, match="1 of 2 files repeat a capture"):
        st.batch("all", "search")


def test_nothing_is_unpacked_and_links_and_devices_are_passed_over(tmp_path):
    odd = {
        "../up.pcap.gz": RUNS[FIRST],
        f"{tmp_path}/absolute.pcap.gz": RUNS[SECOND],
        "soft.pcap": (tarfile.SYMTYPE, str(CAMPAIGN / FIRST)),
        "hard.pcap": (tarfile.LNKTYPE, "../up.pcap.gz"),
        "device.pcap": (tarfile.CHRTYPE, ""),
        "fifo.pcap": (tarfile.FIFOTYPE, ""),
        "._up.pcap.gz": b"what macOS adds",
    }
    link = zipfile.ZipInfo("soft.pcap")
    link.external_attr = 0o120777 << 16
    rows = batch(
        [saved("in/a.tar", tar(odd)), saved("in/b.zip", zipped({link: b"x", THIRD: RUNS[THIRD]}))], cache=False
    )
    names = ["in/a.tar/../up.pcap.gz", f"in/a.tar{tmp_path}/absolute.pcap.gz", f"in/b.zip/{THIRD}"]
    assert errors(rows) == dict.fromkeys(names, "")
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["a.tar", "b.zip", "in"]


def test_the_later_of_two_members_with_one_name_counts():
    assert errors(batch(saved("a.tar", tar([(FIRST, b"old"), (FIRST, RUNS[FIRST])])))) == {f"a.tar/{FIRST}": ""}


def test_a_bad_member_gives_an_error_row_and_the_rest_goes_on():
    data = bytearray(zipped({"bad.pcap": PLAIN, "in.tgz": b"", "junk.pcap": b"junk", **RUNS}, zipfile.ZIP_STORED))
    data[5000] ^= 1
    found = list(errors(batch(saved("a.zip", data))).values())
    assert "a.zip/bad.pcap is damaged (Bad CRC" in found[0]
    assert "archive in an archive" in found[1]
    assert "not a pcap" in found[2]
    assert found[3:] == [""] * 3


@pytest.mark.parametrize(
    "data",
    [tar(RUNS), tar(RUNS, "gz"), zipped(RUNS), zipped(RUNS, into=Pipe)],
    ids=["tar", "tgz", "zip", "streamed zip"],
)
def test_a_cut_archive_keeps_what_came_before(data, in_folder):
    rows = batch(saved("a", data[: -len(RUNS[THIRD]) // 2]), labels=LABELS)
    assert list(rows["file"][:2]) == [f"a/{FIRST}", f"a/{SECOND}"]
    assert list(rows["exit_s"][:2]) == list(in_folder["exit_s"][:2])
    assert ["is cut off" in error for error in errors(rows).values()] == [False, False, True]


@pytest.mark.parametrize(
    ("rest", "cause"),
    [(b"", "cut off"), (b"x" * 100, "cut off"), (b"x" * 1024, "does not decode"), (bytes(512) + b"x", "more after")],
    ids=["at a header", "in a header", "bad header", "zeroed header"],
)
def test_a_tar_that_fails_between_members_is_not_taken_as_whole(rest, cause):
    one = tar(RUNS)[: 512 + -(-len(RUNS[FIRST]) // 512) * 512]
    found = errors(batch(saved("a.tar", one + rest)))
    assert found.pop(f"a.tar/{FIRST}") == ""
    assert cause in found["a.tar"]


def test_a_wrong_checksum_at_the_very_end_is_reported():
    data = bytearray(gzip.compress(tar(RUNS) + bytes(1 << 20)))
    data[-6] ^= 1
    assert "earlier ones may be damaged" in errors(batch(saved("a.tgz", data)))["a.tgz"]


def test_an_archive_with_no_capture_says_so():
    assert "No file in a.zip is a capture" in errors(batch(saved("a.zip", zipped({"x.txt": b"x"}))))["a.zip"]


def test_the_cache_resumes_a_cut_run_and_sees_a_changed_member():
    def account():
        return searchtrace("batch", "a.tgz", "-a", "search", "-j", 1, "-o", "out.csv").stderr

    batch(saved("a.tgz", tar(RUNS, "gz")[: -len(RUNS[THIRD]) // 2]))
    saved("a.tgz", tar(RUNS | {SECOND: RUNS[THIRD]}, "gz"))
    assert "3 captures, 1 from the cache" in account()
    rows = rows_of(Path("out.csv").read_text())
    assert rows[0]["start_utc"] != rows[1]["start_utc"] == rows[2]["start_utc"]


def test_a_compressed_tar_is_read_once_and_few_members_are_held(monkeypatch):
    passes, ahead, every, run = [], [], archive.Archive._every_member, pipeline.run_file
    monkeypatch.setattr(archive.Archive, "_every_member", lambda self: passes.append(1) or every(self))
    monkeypatch.setattr(members, "File", lambda *a, real=members.File, **k: ahead.append(1) or real(*a, **k))
    drawn = []
    monkeypatch.setattr(pipeline, "run_file", lambda *a: drawn.append(len(ahead) - len(drawn)) or run(*a))
    assert len(batch(saved("a.tgz", tar({f"{n}.pcap": b"x" for n in range(50)}, "gz")))) == 50
    assert (passes, max(drawn)) == ([1], 2)  # One for each of the pool's slots


def test_rotated_parts_are_joined(in_folder):
    at = 24
    for _ in range(100):
        at += 16 + struct.unpack_from("<I", PLAIN, at + 8)[0]
    first, second = PLAIN[:at], PLAIN[:24] + PLAIN[at:]
    saved("a.tgz", tar({"x.pcap1": second, "x.pcap": first}, "gz"))
    saved("b.zip", zipped({"x.pcap": first}))
    for paths, name in ((["a.tgz"], "a.tgz/x.pcap"), (["b.zip", saved("x.pcap1", second)], "b.zip/x.pcap")):
        rows = batch(paths)
        assert errors(rows) == {name: ""}
        assert rows["transfer_bytes"][0] == in_folder["transfer_bytes"][0]


def test_a_large_member_goes_through_a_temporary_file_up_to_a_limit(monkeypatch, in_folder, tmp_path):
    monkeypatch.setattr(archive, "IN_MEMORY_BYTES", 20_000)
    (spools := tmp_path / "spools").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(spools))
    assert same_but_for_names(batch(saved("a.tgz", tar(RUNS, "gz")), labels=LABELS), in_folder)
    assert not list(spools.iterdir())
    monkeypatch.setattr(limits, "MEMBER_BYTES", len(PLAIN) - 1)
    big, small = errors(batch(saved("a.tgz", tar({"big.pcap": PLAIN, FIRST: RUNS[FIRST]}, "gz")))).values()
    assert ("past the limit" in big, small) == (True, "")


def test_bombs_take_little_memory():
    zeros = {"zeros.pcap": bytes(64 << 20)}
    saved("a.tar.zst", zstandard.compress(tar(zeros)))
    saved("b.zip", zipped(zeros, zipfile.ZIP_BZIP2))
    header = tarfile.TarInfo("name")
    header.type, header.size = tarfile.GNUTYPE_LONGNAME, 1 << 32
    saved("c.tar", header.tobuf(tarfile.GNU_FORMAT) + bytes(9999))
    tracemalloc.start()
    try:
        found = list(errors(batch(["a.tar.zst", "b.zip", "c.tar"])).values())
        assert tracemalloc.get_traced_memory()[1] < 50 << 20
    finally:
        tracemalloc.stop()
    assert ["not a pcap" in error for error in found] == [True, True, False]
    assert "header is past the limit" in found[2]


def test_every_campaign_call_takes_an_archive():
    name = saved("a.tar", tar({"rows.csv": b"file,algorithm,status,verdict\n", FIRST: RUNS[FIRST]}))
    member = {f"a.tar/{FIRST}"}
    assert set(st.sweep(name, "search", {"thresh": [0.2, 0.3]}).table["file"]) == member
    assert set(st.download_times(name, [0.1])["file"]) == member
    assert set(st.what_if(name, "search", sizes_mb=[0.1], runs=1).table["file"]) == member
    assert f"a.tar/{FIRST}" in st.report(name, "report.html", "search").read_text()


def test_analyze_says_to_use_batch():
    log = b"now_us,bytes_acked,mss,rtt_us,tp_delivered,lost_pkt,snd_nxt\n"
    for data in (tar(RUNS, "gz"), zipped(RUNS), tar({"log.csv": b"\n" + log})):
        with pytest.raises(st.InputError, match="searchtrace batch"):
            st.read(io.BytesIO(data))
