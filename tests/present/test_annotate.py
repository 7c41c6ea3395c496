"""An annotated copy, as Wireshark's own programs read it."""

import gzip
import io
import lzma
import shutil
import struct
import subprocess
from pathlib import Path

import pytest
from kit import files
from kit.commands import FLOWS, ROOT, searchtrace
from kit.simulate import connection

import searchtrace as st
from searchtrace.api import annotating

needs_tshark = pytest.mark.skipif(not shutil.which("tshark"), reason="tshark is not installed")
OUT = "marked.pcapng"
OURS = 'frame.comment contains "searchtrace"'
FRAME = ("frame.number", "frame.time_epoch", "frame.len", "frame.cap_len", "frame.encap_type", "frame.md5_hash")


def tshark(file, *fields, where="frame"):
    command = ["tshark", "-n", "-r", file, "-o", "frame.generate_md5_hash:TRUE", "-Y", where, "-T", "fields"]
    done = subprocess.run([*command, *(f"-e{name}" for name in fields)], capture_output=True, text=True, check=True)
    return [line.split("\t") for line in done.stdout.splitlines()]


def comments(file=OUT):
    return {int(frame): text for frame, text in tshark(file, "frame.number", "frame.comment", where=OURS)}


def small(**how):
    """The hundred and first segment is dropped."""
    return files.wrapped(files.ip_frames(connection(drop=[100]), **how))


def mixed_pcapng(frames):
    """It has two sections of either byte order, three interfaces, a comment on every frame and a block of names."""
    theirs = files.option(1, b"theirs") + bytes(4)
    blocks = [files.section(), files.interface(), files.interface(options=files.option(9, b"\x09"))]
    for frame in frames[:60]:
        on, ticks = (1, 1000 * frame.us + 7) if frame.out else (0, frame.us)
        blocks.append(files.packet_block(frame, on=on, ticks=ticks, options=theirs))
    later = files.later(frames[60:], 1)
    blocks += [files.block(4, bytes(4)), files.section(">"), files.interface(order=">")]
    blocks += [files.packet_block(frame, ">", options=files.option(1, b"theirs", ">")) for frame in later]
    return b"".join(blocks)


FORMS = {
    "big-endian": lambda frames: files.pcap(frames, order=">"),
    "nanoseconds": lambda frames: gzip.compress(files.pcap([frame.cut(97) for frame in frames], nano=True)),
    "pcapng": mixed_pcapng,
}


@needs_tshark
@pytest.mark.parametrize("form", FORMS)
def test_frames_stay_the_same_and_the_loss_is_marked_at_both_ends(form):
    Path("in").write_bytes(FORMS[form](small()))
    st.annotate("in", OUT, "search", predict=False)
    before, after = (tshark(file, *FRAME, "tcp.seq", "frame.comment") for file in ("in", OUT))
    assert [row[:-1] for row in before] == [row[:-1] for row in after]
    assert all(new[-1].startswith(old[-1]) for old, new in zip(before, after, strict=True))
    lost, resent = (row for row in after if row[-2] == "100001")
    assert f"searchtrace: lost segment: frame {resent[0]} resends" in lost[-1]
    assert f"searchtrace: first loss: this frame resends data of frame {lost[0]} " in resent[-1]


@needs_tshark
def test_standard_input_is_marked_where_the_rows_say():
    capture = FLOWS / "wired.pcap.gz"
    done = searchtrace("analyze", "-", "--annotate", OUT, "--no-predict", stdin=capture.read_bytes())
    found, rows = comments(), st.analyze(capture, predict=False).table
    assert f"comments on {len(found)} frames" in done.stderr
    for row in rows.dropna(subset="exit_frame").itertuples():
        assert f"{row.rule} exits here: {row.reason} (replayed" in found[row.exit_frame]
    assert "hystart++ first acts here: conservative phase: RTT" in found[rows.first_action_frame[2]]
    acks = st.read(capture).flow().acks
    (choked,) = (frame for frame, text in found.items() if "searchtrace: chokepoint" in text)
    assert acks[acks.frame == choked].time_s.item() == rows.chokepoint_s[0]


@needs_tshark
def test_a_predicted_exit_is_on_the_file_and_on_no_frame():
    rows = st.annotate(FLOWS / "wired-hystart-on.pcap.gz", OUT, ["search", "hystart"]).table
    found = comments()
    assert rows.predicted_exit_s[0] > 0
    assert not any("predicted" in text or "search exits" in text for text in found.values())
    assert "the sender's own exit is here" in found[rows.exit_frame[1]]
    about = subprocess.run(["capinfos", "-k", OUT], capture_output=True, text=True, check=True).stdout
    assert "search: exit predicted at" in about


@needs_tshark
def test_rotated_parts_are_joined_and_each_flow_is_marked():
    frames = files.by_time(small(), files.later(small(ipv6=True), 500))
    frames = [
        frame._replace(data=bytes(12) + b"\x86\xdd" + frame.data[14:]) if frame.data[14] >> 4 == 6 else frame
        for frame in frames
    ]
    Path("whole").write_bytes(files.pcap(frames))
    Path("part0").write_bytes(files.pcap(frames[:200]))
    Path("part2").write_bytes(files.pcap(frames[200:300]))
    Path("part1").write_bytes(lzma.compress(files.pcapng(frames[300:])))
    searchtrace("analyze", "part1", "part0", "part2", "--flow", "all", "--annotate", OUT, "-j", 2)
    assert tshark(OUT, *FRAME) == tshark("whole", *FRAME)
    assert tshark(OUT, "tcp.stream", "tcp.seq", where='frame.comment contains "lost segment"') == [
        ["0", "100001"],
        ["1", "100001"],
    ]


@needs_tshark
def test_the_first_ecn_mark_is_on_the_first_ack_that_echoes_it():
    st.annotate(FLOWS / "wired-ecn.pcap.gz", OUT, "search", predict=False)
    first, *_ = tshark(OUT, "frame.comment", where="tcp.flags.ece == 1 && tcp.flags.syn == 0")
    assert first[0].startswith("searchtrace: first ECN mark")


class Chatty(st.ExitRule):
    def on_ack(self, ack):
        self.note(limit_us=7)
        return st.Exit("\x1b" + "é" * 40_000) if ack.acked_bytes == 5000 else None


class Fifth(st.ExitRule):
    def on_ack(self, ack):
        self.note(limit_bytes=5000)
        return st.Exit("enough") if ack.acked_bytes >= 5000 else None


@needs_tshark
def test_a_second_copy_replaces_the_comments_of_the_first():
    st.annotate(io.BytesIO(files.pcap(small())[:-5]), "first.pcapng", Chatty, predict=False)
    assert any(r"x1bé" in text for text in comments("first.pcapng").values())
    st.annotate("first.pcapng", OUT, Fifth, predict=False)
    ((text,),) = tshark(OUT, "frame.comment", where="tcp.ack == 5001")
    assert "Fifth exits here: enough" in text
    assert "limit_bytes=5000" in text
    assert b"Chatty" not in Path(OUT).read_bytes()


def test_a_section_no_longer_states_its_length():
    content = files.pcapng(small())
    st.annotate(io.BytesIO(content[:16] + struct.pack("<q", len(content) - 28) + content[24:]), OUT, predict=False)
    assert struct.unpack_from("<q", Path(OUT).read_bytes(), 16) == (-1,)


@pytest.mark.parametrize(
    ("source", "output", "words"),
    [
        ("in.pcapng", "in.pcapng", "would be overwritten"),
        ("in.pcapng", "out.pcap", "End its name in .pcapng"),
        (["in.pcapng", FLOWS / "wired.pcap.gz"], OUT, "holds one capture"),
        (ROOT / "data/quic/quicgo-shallow.sqlog.gz", OUT, "no frames to annotate"),
    ],
)
def test_what_cannot_be_annotated_is_refused(source, output, words):
    Path("in.pcapng").write_bytes(content := files.pcapng(small()))
    with pytest.raises(st.UsageError, match=words):
        st.annotate(source, output)
    assert {file.name: file.read_bytes() for file in Path().iterdir()} == {"in.pcapng": content}


def test_a_capture_that_changes_leaves_no_copy(monkeypatch):
    Path("in").write_bytes(files.pcap(small()))

    def after_a_change(flows):
        Path("in").write_bytes(files.pcap(small()[:50]))
        return ""

    monkeypatch.setattr(annotating, "file_comment", after_a_change)
    with pytest.raises(st.InputError, match="changed after"):
        st.annotate("in", OUT, predict=False)
    assert [file.name for file in Path().iterdir()] == ["in"]
