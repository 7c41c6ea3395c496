"""Each container, compression and way of giving a file leads to the clean capture's answers."""

import bz2
import gzip
import io
import lzma
import struct
import tarfile
from pathlib import Path

import pytest
import zstandard
from kit.commands import rows_of, searchtrace
from kit.files import (
    analyze,
    answers,
    block,
    by_time,
    clean_answers,
    codes,
    interface,
    ip_frames,
    later,
    option,
    packet_block,
    pcap,
    pcapng,
    plain,
    plain_ip,
    section,
    wrapped,
)
from kit.script import Seg, to_scapy
from kit.simulate import connection

import searchtrace as st


def two_interfaces():
    """Raw IP in nanoseconds, and Ethernet in units of 2^-20 s with an offset, described after its use began."""
    second = interface(1, options=option(9, b"\x9e") + option(14, struct.pack("<q", 1_699_999_000)))
    out = [section(minor=2), interface(101, options=option(9, b"\x09")), block(0xBAD, b"unknown")]
    for number, frame in enumerate(plain_ip()):
        if frame.out:
            out += [second] * (number == 1)
            ticks = -(-(frame.us - 1_699_999_000 * 10**6) * 2**30 // 10**6)
            out.append(packet_block(wrapped([frame])[0], on=1, ticks=ticks))
        else:
            out.append(packet_block(frame, ticks=frame.us * 1000, options=option(1, b"a comment")))
    return b"".join(out)


def obsolete_blocks():
    heads = ((struct.pack("<HH4I", 0, 0, *divmod(f.us, 2**32), len(f.data), len(f.data)), f.data) for f in plain())
    return section() + interface() + b"".join(block(2, head + data) for head, data in heads)


FORMS = {
    "big-endian": lambda: pcap(plain(), order=">"),
    "nanosecond": lambda: pcap(plain(), nano=True),
    "big-endian nanosecond": lambda: pcap(plain(), order=">", nano=True),
    "clock from zero": lambda: pcap(later(plain(), -plain()[0].us)),
    "FCS bits in the link type": lambda: pcap(plain(), link=0x24000001),
    "pcapng": lambda: pcapng(plain()),
    "big-endian pcapng": lambda: pcapng(plain(), ">"),
    "two sections": lambda: pcapng(plain()[:300]) + pcapng(plain()[300:], ">"),
    "two interfaces": two_interfaces,
    "obsolete packet blocks": obsolete_blocks,
    "gzip": lambda: gzip.compress(pcap(plain())),
    "gzip in two members": lambda: gzip.compress(pcap(plain())[:5000]) + gzip.compress(pcap(plain())[5000:]),
    "bzip2": lambda: bz2.compress(pcap(plain())),
    "xz": lambda: lzma.compress(pcapng(plain())),
    "zstd": lambda: zstandard.compress(pcap(plain())),
}


def test_the_clean_capture_itself():
    row = analyze(pcap(plain())).table.iloc[0]
    assert (row.status, row.verdict, row.goodput_mbps, row.min_rtt_ms) == ("exited", "at-chokepoint", 8, 50)
    assert codes(analyze(pcap(plain()))) == []


@pytest.mark.parametrize("form", FORMS)
def test_same_answers(form):
    result = analyze(FORMS[form]())
    assert (answers(result), codes(result)) == (clean_answers(), [])


def test_content_decides_and_the_name_does_not():
    Path("run 1 é.csv").write_bytes(pcapng(plain()))
    with open("run 1 é.csv", "rb") as file:
        for source in ("run 1 é.csv", Path("run 1 é.csv"), file):
            assert answers(st.analyze(source)) == clean_answers()


def test_a_scapy_packet_list():
    from scapy.plist import PacketList

    packets = to_scapy(connection())
    assert answers(st.analyze(packets)) == answers(st.analyze(PacketList(packets))) == clean_answers()


def test_standard_input():
    rows = rows_of(searchtrace("analyze", "-", "--format", "csv", stdin=gzip.compress(pcap(plain()))).stdout)
    assert [row["exit_s"] for row in rows] == [row["exit_s"] for row in rows_of(clean_answers())]


def as_tar():
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        archive.addfile(tarfile.TarInfo("x.pcap"))
    return packed.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"\x04\x22\x4d\x18" + bytes(40), "lz4 -d"),
        (b"snoop\0\0\0" + bytes(40), "editcap -F pcap"),
        (b"GMBU" + bytes(40), "Network Monitor"),
        (bytes(range(256)), "etl2pcapng"),
        (b"PK\x03\x04" + bytes(40), "zip"),
        (as_tar(), "tar archive"),
        (b"12:00:01.000001 IP 192.0.2.2.40000 > 192.0.2.1.443: Flags [S], length 0\n", "tcpdump -w"),
        (pcap([])[:10], "file header"),
        (pcap([]), "holds no packets"),
        (section() + interface() + block(3, struct.pack("<I", 4) + bytes(4)), "no times"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_refused_by_name(content, message):
    with pytest.raises(st.InputError, match=message):
        analyze(content)


@pytest.mark.parametrize(
    "cut",
    [
        lambda: pcap(plain() + plain()[-1:])[:-7],
        lambda: pcap(plain()) + bytes([1] * 9),
        lambda: pcapng(plain() + plain()[-1:])[:-30],
        lambda: gzip.compress(pcap(plain()))[:-4],
        lambda: lzma.compress(pcap(plain()))[:-4],
    ],
    ids=["in a record", "in a record's header", "in a block", "gzip", "xz"],
)
def test_a_file_cut_short_uses_its_whole_records(cut):
    result = analyze(cut())
    assert (answers(result), codes(result)) == (clean_answers(), ["truncated-file"])


def test_pcapng_drop_counters_warn():
    statistics = block(5, bytes(12) + option(5, struct.pack("<Q", 7)))
    assert "reports 7 dropped" in analyze(pcapng(plain()) + statistics).warnings[0].message
    last = packet_block(plain()[-1], options=option(4, struct.pack("<Q", 3)))
    assert codes(analyze(pcapng(plain()[:-1]) + last)) == ["capture-gaps"]
    assert not analyze(pcapng(plain()) + statistics).table.exact.any()


@pytest.fixture
def parts():
    Path("ring").mkdir()
    names = [f"ring/x.pcap{number or ''}" for number in range(12)]
    size = len(plain()) // 12 + 1
    for number, name in enumerate(names):
        Path(name).write_bytes(pcap(plain()[number * size : (number + 1) * size]))
    return names


def test_rotated_parts_are_joined_in_order_of_time(parts):
    joined = st.analyze(sorted(parts, reverse=True))
    assert answers(joined) == clean_answers()
    assert list(joined.table.exit_frame.dropna()) == list(analyze(pcap(plain())).table.exit_frame.dropna())
    assert list(st.batch("ring").exit_s.dropna()) == list(joined.table.exit_s.dropna())


def test_a_later_part_alone_has_no_handshake(parts):
    with pytest.raises(st.UnfitError, match="parts of a rotated capture"):
        st.analyze(parts[5])


def test_a_missing_part_ends_the_replay(parts):
    result = st.analyze(parts[:2] + parts[4:])
    assert "capture-gaps" in codes(result)
    assert result.table.status[0] == "no-exit"


def test_two_runs_stay_apart_although_both_caught_one_ssh_session():
    ssh = wrapped(ip_frames([Seg(0, True, 1, 50), Seg(9, False, ack=51)], server=("192.0.2.1", 22)))
    for name, shift_us in (("a.pcap", 0), ("b.pcap", 5 * 10**6)):
        Path(name).write_bytes(pcap(later(by_time(plain(), ssh), shift_us)))
    assert list(st.analyze(["a.pcap", "b.pcap"], "search").table.file) == ["a.pcap", "b.pcap"]
    with pytest.raises(st.UsageError, match="does not continue"):
        st.read(["a.pcap", "b.pcap"])


@pytest.mark.parametrize("plot", [[], ["--plot", "x.png"]])
def test_parts_with_different_labels_are_not_joined(plot):
    for name, packets in (("a", plain()[:40]), ("b", plain()[40:])):
        Path(name).mkdir()
        Path(name, "x.pcap").write_bytes(pcap(packets))
    command = ["analyze", "a/x.pcap", "b/x.pcap", "-a", "search", "--format", "csv", *plot]
    assert [row["file"] for row in rows_of(searchtrace(*command).stdout)] == ["a/x.pcap"]
    assert [row["run"] for row in rows_of(searchtrace(*command, "--label", "{run}/x").stdout)] == ["a", "b"]
