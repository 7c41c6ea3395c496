"""Which flows a capture has, which share a path, and which files are one capture."""

import io
import os
import random
import re
from dataclasses import replace
from pathlib import Path

import pytest
from kit.files import analyze, answers, by_time, clean_answers, codes, ip_frames, later, pcap, plain, plain_ip, wrapped
from kit.script import CLIENT, SERVER, Seg, handshake
from kit.simulate import connection

import searchtrace as st
from searchtrace.reading.inputs import capture_recording

SECOND_US = 10**6


def both_ways(upload_packets, packet_bytes=1000):
    """A download of 100 kB, then an upload that the capturing end acknowledges at once."""
    upload = []
    for n in range(upload_packets):
        sent_us, start = SECOND_US + n * 1000, 1 + n * packet_bytes
        upload.append(Seg(sent_us, False, start, packet_bytes, ack=100_001))
        upload.append(Seg(sent_us + 10, True, 100_001, ack=start + packet_bytes))
    return pcap(ip_frames(connection(segments=100) + upload), 101)


@pytest.mark.parametrize("upload_packets", [50, 200])
def test_each_direction_with_a_transfer_is_a_flow(upload_packets):
    Path("run.pcap").write_bytes(both_ways(upload_packets))
    flows = st.read("run.pcap").flows.set_index("sport")
    assert flows.payload_bytes.to_dict() == {5201: 100_000, 40000: upload_packets * 1000}
    assert flows.unfit.fillna("").to_dict() == {5201: "", 40000: "not-sender-side"}
    for _ in ("parsed", "from the cache"):
        rows = st.batch("run.pcap", "search", flow="all", jobs=1)
        assert sorted(rows.sport) == [5201, 40000]
        assert "shared-path" not in ";".join(rows.warnings.dropna())


@pytest.mark.parametrize("flow", [5201, "192.0.2.1:5201"])
def test_the_sender_that_sent_less_can_be_named(flow):
    result = analyze(both_ways(200), "search", flow=flow)
    assert (list(result.table.sport), list(result.table.transfer_bytes), codes(result)) == ([5201], [100_000], [])


def test_a_direction_captured_at_its_receiver_gives_way_to_the_other():
    for result in (analyze(both_ways(200), "search"), analyze(both_ways(50), "search", flow=40000)):
        assert (list(result.table.sport), codes(result)) == ([5201], ["other-direction"])
    assert list(analyze(both_ways(200), "search", force=True).table.sport) == [40000]
    with pytest.raises(st.UnfitError, match=r"with --flow 192\.0\.2\.1:5201"):
        analyze(both_ways(200), flow=40000)


def test_many_small_replies_are_no_transfer():
    content = both_ways(400, packet_bytes=100)
    assert list(st.read(io.BytesIO(content)).flows.sport) == [5201]
    assert codes(analyze(content, flow=40000)) == []


def test_flows_past_the_largest_are_judged_like_them(monkeypatch):
    short = [connection(segments=20)] * 3 + [connection(segments=4), connection(segments=3)[3:], handshake()[:1]]
    short.append([seg for seg in connection(segments=2) if seg.out])
    content = pcap(by_time(*(ip_frames(segs, client=(CLIENT[0], 100 + n)) for n, segs in enumerate(short))), 101)
    wanted = ["", "", "", "too-little-data", "no-handshake", "one-direction"]
    rebuilt = list(st.read(io.BytesIO(content)).flows.unfit.fillna(""))
    monkeypatch.setattr(capture_recording, "ALWAYS_REBUILT", 1)
    assert list(st.read(io.BytesIO(content)).flows.unfit.fillna("")) == rebuilt
    assert rebuilt[:6] == wanted


def shared(*lists):
    table = analyze(pcap(by_time(*lists), 101), "search", flow="all").table
    return ["shared-path" in warnings for warnings in table.warnings.fillna("")]


def test_a_servers_flows_to_different_clients_share_no_path():
    segs = connection(segments=40)
    clients = [CLIENT, ("198.51.100.8", 40000), (CLIENT[0], 40001)]
    assert shared(*(later(ip_frames(segs, client=end), n) for n, end in enumerate(clients))) == [True, False, True]


def test_a_clients_uploads_to_different_servers_do():
    syn, syn_ack, last = handshake(50_000)
    opening = [replace(syn, out=True), replace(syn_ack, us=-1001, out=False), replace(last, out=True)]
    segs = opening + connection(segments=40)[3:]
    assert shared(ip_frames(segs), later(ip_frames(segs, client=("198.51.100.8", 80)), 1)) == [True, True]


def test_the_count_of_other_flows_is_that_of_comparing_every_pair():
    generator = random.Random(1)
    starts = sorted(generator.sample(range(0, 400_000, 1000), 40))
    flows = [(start, start + generator.randrange(1000, 90_000, 1000), generator.randrange(3)) for start in starts]
    lists = []
    for n, (from_us, until_us, host) in enumerate(flows):
        segs = [Seg(from_us, True, 1, 20_000), Seg(until_us, True, 20_001, 20_000)]
        lists.append(ip_frames(segs, client=(f"198.51.100.{host}", n + 1)))
    result = analyze(pcap(by_time(*lists), 101) + pcap(later(plain_ip(), 9 * SECOND_US), 101)[24:], flow="all")
    counts = [sum(a < until and b > start and at == host for a, b, at in flows) - 1 for start, until, host in flows]
    said = [warning.message for warning in result.warnings if warning.code == "shared-path"]
    assert [int(re.search(r"other flows: (\d+)", text)[1]) for text in said] == [count for count in counts if count]


def ssh(run, packet_bytes, opens=False):
    """Three packets over the time of one run."""
    segs = handshake(100_000) * opens
    for n in range(3):
        start = 1 + (3 * run + n) * packet_bytes
        segs += [Seg(n * 300_000, True, start, packet_bytes), Seg(n * 300_000 + 9, False, ack=start + packet_bytes)]
    return wrapped(ip_frames(segs, server=(SERVER[0], 22)))


@pytest.mark.parametrize(("packet_bytes", "apart_s"), [(36, 30), (36, 2), (8000, 30)])
def test_a_trickle_does_not_join_separate_runs(packet_bytes, apart_s):
    names = [f"run{run}.pcap" for run in range(3)]
    for run, name in enumerate(names):
        download = wrapped(ip_frames(connection(), client=(CLIENT[0], 40000 + run)))
        frames = by_time(download, ssh(run, packet_bytes, opens=run == 0))
        Path(name).write_bytes(pcap(later(frames, run * apart_s * SECOND_US)))
    table = st.analyze(names, "search").table
    assert (list(table.file), list(table.dport)) == (names, [40000, 40001, 40002])


def test_a_run_that_failed_keeps_its_own_row():
    Path("a.pcap").write_bytes(pcap(by_time(plain(), ssh(0, 36, opens=True))))
    Path("b.pcap").write_bytes(pcap(later(ssh(1, 36), 30 * SECOND_US)))
    assert list(st.analyze(["a.pcap", "b.pcap"], "search").table.status) == ["exited", "unfit"]


def test_parts_join_although_some_hold_next_to_nothing_of_the_transfer():
    frames = by_time(later(ssh(0, 36, opens=True), -SECOND_US), plain(), later(ssh(1, 36), SECOND_US))
    edges = [0, 5, 11, 14, 30, 500, len(frames) - 2, len(frames)]
    names = [f"ring.pcap{n}" for n in range(len(edges) - 1)]
    for n, name in enumerate(names):
        Path(name).write_bytes(pcap(frames[edges[n] : edges[n + 1]]))
    assert answers(st.analyze(names)) == clean_answers()


def test_a_transfer_carries_on_across_a_part_in_which_it_stalls():
    stalled = plain()[:500] + later(plain()[500:], 3 * SECOND_US)
    chatter = [frame for run in range(5) for frame in later(ssh(run, 36), run * SECOND_US)]
    frames = by_time(stalled, chatter)
    first, last = frames.index(stalled[499]) + 5, frames.index(stalled[500]) - 4
    for name, part in zip("abc", (frames[:first], frames[first:last], frames[last:]), strict=True):
        Path(name).write_bytes(pcap(part))
    assert answers(st.analyze(list("abc"))) == answers(analyze(pcap(frames)))


def test_files_with_different_labels_are_never_joined():
    Path("run1.pcap").write_bytes(pcap(plain()[:500]))
    Path("run1.pcap1").write_bytes(pcap(plain()[500:1000]))
    Path("run2.pcap").write_bytes(pcap(plain()[1000:]))
    rows = st.batch("run*", "search", labels="run{run}", jobs=1)
    assert (list(rows.file), list(rows.run)) == (["run1.pcap", "run2.pcap"], ["1", "2"])


def test_a_file_may_grow_between_the_passes_but_not_be_overwritten():
    Path("run.pcap").write_bytes(pcap(plain()))
    capture = st.read("run.pcap")
    capture._recording.release()
    count = len(capture.flow().acks)
    with open("run.pcap", "ab") as file:
        file.write(pcap(later(ssh(0, 36), 9 * SECOND_US))[24:])
    assert len(capture.flow().acks) == count
    size_bytes = os.path.getsize("run.pcap")
    for client in (CLIENT, (CLIENT[0], 40001)):
        Path("run.pcap").write_bytes(pcap(later(wrapped(ip_frames(connection(queue=400), client=client)), SECOND_US)))
        assert os.path.getsize("run.pcap") > size_bytes
        with pytest.raises(st.InputError, match="changed after it was first read"):
            capture.flow()
