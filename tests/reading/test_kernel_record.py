"""Real captures against what the kernel itself recorded."""

import csv
import json

import pandas as pd
import pytest
from kit.commands import CAMPAIGN, FLOWS, SHARED, needs_shared

import searchtrace as st

ENDINGS = {"recovery": "loss", "ecn": "ecn", "own_exit": "sender-exit", None: "end"}
NAMES = [file.name.removesuffix(".truth.json") for file in sorted(FLOWS.glob("*.truth.json"))]


def capture(name):
    return st.sample() if name == "geo-busy" else next(FLOWS.glob(f"{name}.pcap.*"))


def truth(file):
    return json.loads(file.read_text())["flows"][0]


@pytest.mark.parametrize("name", ["wired", "wired-tso", "lte", "wired-hystart-on", "wired-random-loss"])
def test_each_ack_is_the_kernels(name):
    kernel = pd.read_csv(FLOWS / f"{name}.acks.csv.gz").set_index("frame")
    ours = st.read(capture(name)).flow().acks.set_index("frame").loc[kernel.index]
    assert list(ours.acked_bytes) == list(kernel.acked_bytes)
    assert list(ours.cwnd_segments) == list(kernel.cwnd_segments)
    assert (ours.rtt_us - kernel.rtt_us).abs().max() < 300
    assert (ours.srtt_us - kernel.srtt_us).abs().max() < 300


@pytest.mark.parametrize("name", NAMES)
def test_exits_events_and_path_are_the_kernels(name):
    kernel, table = (
        truth(FLOWS / f"{name}.truth.json"),
        st.analyze(capture(name), "all", predict=False).table.set_index("algorithm"),
    )
    rtt_s, end, row = kernel["unloaded_rtt_ms"] / 1e3, kernel["slow_start_end"] or {}, table.loc["search"]
    for rule, events in kernel["algorithms"].items():
        if kernel["app_limited"] and rule in ("search-3.1", "search-4.1"):
            assert not table.exact[rule]  # They read a flag that is not on the wire.
            continue
        for event in {"first_action"} if rule == "hystart++" else set(events) & {"exit", "first_action"}:
            if events[event]:
                assert table.loc[rule, f"{event}_s"] == pytest.approx(events[event]["time_s"], abs=rtt_s / 2), rule
            elif end.get("cause") != "own_exit":
                assert pd.isna(table.loc[rule, f"{event}_s"]), rule
    assert row.valid_until_reason == ENDINGS[end.get("cause")]
    if end.get("cause") == "recovery":
        assert row.first_loss_s == pytest.approx(end["time_s"], abs=0.001)
        assert row.first_loss_sent_s == pytest.approx(kernel["first_drop"]["sent_s"], abs=0.005)
    assert row.capacity_mbps == pytest.approx(kernel["capacity_mbps"], rel=0.03)
    assert row.chokepoint_s == pytest.approx(kernel["chokepoint_s"] or float("nan"), abs=rtt_s, nan_ok=True)


def test_the_campaigns_exits_are_on_the_kernels_own_ack(runs):
    same = []
    for row in runs[runs.algorithm != "hystart++"].itertuples():
        kernel = truth(CAMPAIGN / row.link / row.sender / f"run{row.run}.truth.json")
        assert row.valid_until_reason == ENDINGS[kernel["slow_start_end"]["cause"]]
        if wanted := kernel["algorithms"][row.algorithm]["exit"]:
            same.append(row.exit_frame == wanted["frame"])
            assert not same[-1] or row.goodput_mbps == pytest.approx(wanted["goodput_mbps"], rel=0.05)
    assert sum(same) >= 0.95 * len(same) > 70


@needs_shared
def test_real_logs_give_the_reference_codes_rows():
    for wanted in csv.DictReader((SHARED / "acklogs/expected.csv").read_text().splitlines()):
        rules = list(wanted)[4:]
        for row in st.analyze(SHARED / "acklogs" / wanted["file"], rules, predict=False).table.itertuples():
            frame = row.first_action_frame
            assert ("" if pd.isna(frame) else str(frame)) == wanted[row.algorithm].replace("censored", "")


@needs_shared
def test_public_captures_have_tsharks_payload_and_resends():
    folder = SHARED / "captures/public"
    for wanted in csv.DictReader((folder / "manifest.csv").read_text().splitlines()):
        if wanted["file"].startswith(("bulk-mlab", "bulk-satellite", "bulk-iperf3")):
            flow = st.read(folder / wanted["file"]).flows.iloc[0]
            assert (flow.payload_bytes, flow.resent_packets) == (
                int(wanted["payload_bytes"]),
                int(wanted["resent_segments"]),
            )


def test_dpkt_counts_the_same_packets_and_payload():
    import gzip

    import dpkt

    with gzip.open(FLOWS / "wired-tso.pcap.gz") as file:
        packets = [dpkt.ethernet.Ethernet(frame).data for _, frame in dpkt.pcap.Reader(file)]
    tcp = [ip for ip in packets if isinstance(ip, dpkt.ip.IP) and ip.p == 6]
    flow = st.read(FLOWS / "wired-tso.pcap.gz").flows.iloc[0]
    assert flow.packets == len(tcp)
    assert flow.payload_bytes == sum(ip.len - 4 * (ip.hl + ip.data.off) for ip in tcp if ip.data.sport == flow.sport)
