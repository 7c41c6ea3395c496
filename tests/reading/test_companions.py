"""The other flows to a flow's receiver: which they are, and that every way to the flow gives the same ones."""

import io
import pickle
import random
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from kit.files import analyze, by_time, ip_frames, later, pcap
from kit.script import CLIENT, Seg, handshake
from kit.simulate import MSS, connection

import searchtrace as st
from searchtrace.model import limits
from searchtrace.reading.inputs import companions, gathered
from searchtrace.reading.inputs.selection import Selection
from searchtrace.reading.sources.given import source_for
from searchtrace.run.job import Job
from searchtrace.run.one_file import File, Plan, run_file
from searchtrace.run.schedule import Workers


def traces(content, flow="all", past_loss=False):
    recording = st.read(io.BytesIO(content))._recording
    found = [gathered.finished(each) for _, each in recording.chosen(Selection.parse(flow), past_loss)[1]]
    return {trace.endpoints.dport: trace for trace in found}


def ports(trace):
    return [other.endpoints.dport for other in trace.companions]


def one_client(count, **path):
    """The higher the port, the larger the flow."""
    flows = (ip_frames(connection(segments=40 + n, **path), client=(CLIENT[0], 100 + n)) for n in range(count))
    return pcap(by_time(*flows), 101)


def contents(trace):
    facts = vars(trace) | vars(trace.transfer)
    del facts["transfer"]
    for name in ("min_rtt_us", "acks_before_timeout"):  # Kept once they have been asked for
        facts.pop(name, None)
    return {name: value.tolist() if isinstance(value, np.ndarray) else value for name, value in facts.items()}


@pytest.mark.parametrize("held_packets", [companions.HELD_PACKETS, 1000])
def test_they_are_those_that_comparing_every_pair_finds(held_packets, monkeypatch):
    monkeypatch.setattr(companions, "HELD_PACKETS", held_packets)
    generator, flows, lists = random.Random(1), {}, []
    for port, size in enumerate(generator.sample(range(10_000, 30_000), 90), 1):
        start, host = generator.randrange(0, 400_000, 5000), generator.randrange(2)
        flows[port] = start, start + generator.randrange(5000, 150_000, 5000), host, 2 * size
        segs = [Seg(start, True, 1, size), Seg(flows[port][1], True, 1 + size, size)]
        lists.append(ip_frames(segs, client=(f"198.51.100.{host}", port)))
    found = traces(pcap(by_time(*lists), 101))
    transfers = sorted(flows, key=lambda port: -flows[port][3])
    for port in (port for port in transfers if flows[port][3] >= 30_000):
        start, until, host, _ = flows[port]
        wanted = [n for n in transfers if flows[n][0] <= until and flows[n][1] >= start and flows[n][2] == host]
        assert ports(found[port]) == [n for n in wanted if n != port][:8]


@pytest.mark.parametrize(("count", "is_said"), [(9, False), (10, True)])
def test_the_warning_says_when_some_are_left_out(count, is_said):
    (warning,) = [each for each in analyze(one_client(count), "search").warnings if each.code == "shared-path"]
    assert ("only the 8 largest" in warning.message) == is_said


def test_they_are_the_same_however_the_flow_is_reached():
    Path("x.pcap").write_bytes(content := one_client(3, drop=(35,)))
    wanted = traces(content)[100].companions
    assert [(other.endpoints.dport, other.companions) for other in wanted] == [(102, ()), (101, ())]
    found = [traces(content, 100)[100].companions, traces(content, 100, past_loss=True)[100].companions]
    found.append(pickle.loads(pickle.dumps(wanted)))
    plan = Plan([Job(lambda flow: flow.trace.companions)], Selection(every=True), use_cache=True)
    file = File("x.pcap", (partial(source_for, "x.pcap"),))
    for from_cache, workers in ((False, Workers(2, at_once=True)), (True, Workers())):
        done = run_file(plan._replace(workers=workers), file)
        assert done.from_cache == from_cache
        found.append(done.by_job[0][0])
    assert done.by_job[0][0][0] is done.by_job[0][1][0]  # Stored once
    for others in found:
        assert list(map(contents, others)) == list(map(contents, wanted))


def test_a_flow_is_rebuilt_as_itself_and_at_most_once_as_a_companion(monkeypatch):
    rebuilt, assemble = Counter(), gathered.assemble

    def counted(seen, past_loss):
        rebuilt[seen.flow.endpoints.dport] += 1
        return assemble(seen, past_loss)

    monkeypatch.setattr(gathered, "assemble", counted)
    monkeypatch.setattr(companions, "HELD_PACKETS", 1)
    traces(one_client(12))
    assert rebuilt == {port: 2 if port >= 103 else 1 for port in range(100, 112)}


def test_a_long_one_keeps_its_first_acks_and_all_its_deliveries(monkeypatch):
    monkeypatch.setattr(limits, "COMPANION_ACKS", 20)
    (other,) = traces(one_client(2))[100].companions
    assert (len(other.acks), other.end.acks, len(other.transfer.deliveries)) == (20, 20, 41)


def behind_one_bucket(starts_us, segments=1500, window=30, rtt_us=50_000, bytes_per_us=0.375, bucket_bytes=200_000):
    """Senders that keep a fixed window in flight, and resend each lost segment an RTT and a half later."""
    flows = [handshake(rtt_us) for _ in starts_us]
    due = [(start + 100 * n, at, None) for at, start in enumerate(starts_us) for n in range(window)]
    tokens, filled_us, sent, arrived = bucket_bytes, 0, [0] * len(flows), [set() for _ in flows]
    while due:
        due.remove(event := min(due, key=lambda event: event[0]))
        now_us, at, number = event
        if number is None:
            if sent[at] == segments:
                continue
            number, sent[at] = sent[at], sent[at] + 1
        tokens, filled_us = min(bucket_bytes, tokens + (now_us - filled_us) * bytes_per_us), now_us
        us = now_us - starts_us[at]
        flows[at].append(Seg(us, True, 1 + number * MSS, MSS))
        if tokens < MSS:
            due.append((now_us + rtt_us * 3 // 2 + number % 7 * 1000, at, number))
            continue
        tokens -= MSS
        arrived[at].add(number)
        acked = next(n for n in range(segments + 1) if n not in arrived[at])
        sack = ((1 + number * MSS, 1 + (number + 1) * MSS),) if number > acked else ()
        flows[at].append(Seg(us + rtt_us, False, ack=1 + acked * MSS, sack=sack, ecr_ms=us // 1000))
        due.append((now_us + rtt_us, at, None))
    frames = (ip_frames(segs, client=(CLIENT[0], 100 + at)) for at, segs in enumerate(flows))
    return pcap(by_time(*map(later, frames, starts_us)), 101)


def test_two_flows_of_a_capture_show_the_bucket_that_they_share():
    capture = st.read(io.BytesIO(behind_one_bucket([0, 700_000])))
    for port in (100, 101):
        path = capture.flow(port).path
        assert (path.kind, (path.mbps, path.policer_bytes)) == ("policed", pytest.approx((3, 200_000), rel=0.05))
