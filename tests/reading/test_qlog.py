import copy
import csv
import gzip
import io
import json
import random
import shutil
from functools import partial

import pandas as pd
import pytest
from kit import fuzz_targets
from kit.commands import FLOWS, ROOT, SHARED, needs_shared, rows_of, searchtrace
from kit.qlogs import FORMS, ack, arrays, document, download, event, given_up, packet, records, sent, state, window

import searchtrace as st
from searchtrace.model import limits
from searchtrace.reading.qlog import framing
from searchtrace.reading.qlog.connection import Stream

QUIC = ROOT / "data/quic"
EXIT_OFF, SHALLOW = QUIC / "aioquic-1.2-exit-off.qlog.gz", QUIC / "quicgo-shallow.sqlog.gz"
FIRST_FLIGHT = download()[:12]
CHALLENGE = packet(201, "packet_received", 1000, {"frame_type": "path_challenge"})


def flow(content):
    return st.read(io.BytesIO(content if isinstance(content, bytes) else records(content))).flow()


def row(content, rule="search", **options):
    return flow(content).replay(rule, **options).table.iloc[0]


def with_event(events, new):
    """Placed after the ACK of that time and its metrics."""
    at = next(at for at, item in enumerate(events) if item["time"] == new["time"] and "received" in item["name"])
    return [*events[: at + 2], new, *events[at + 2 :]]


@pytest.mark.parametrize("effects_first", [False, True])
def test_acks_by_hand(effects_first):
    acks = flow(download(effects_first=effects_first)).acks
    assert list(acks.time_s[:6]) == [0.1, 0.1005, 0.101, 0.1015, 0.102, 0.2]
    assert list(acks.rtt_us[:7]) == [100_000, 100_500, 101_000, 101_500, 102_000, 100_000, 100_500]
    assert list(acks.acked_bytes) == list(range(2000, 70_001, 2000))
    assert list(acks.sent_bytes[:3]) == [10_000, 14_000, 18_000]
    assert list(acks.cwnd_segments) == list(range(10, 80, 2))
    assert set(acks.cwnd_growth) == set(acks.segments) == {2}
    assert list(acks.in_flight_segments[:3]) == [10, 12, 14]
    assert list(acks["round"]) == [1] * 5 + [2] * 10 + [3] * 20
    assert acks.frame[0] == 13 + effects_first


@pytest.mark.parametrize(
    "form",
    [
        document,
        arrays,
        partial(document, indent=2, sort_keys=True),
        partial(records, start=""),
        partial(records, indent=1),
        lambda events: b"\xef\xbb\xbf\r\n" + records(events).replace(b"\n", b"\r\n\r\n"),
        lambda events: gzip.compress(document(events)),
        lambda events: document({"title": 'a \\"events": [{\\', "events": events, "more": [[{"events": []}]]}, []),
    ],
)
@pytest.mark.parametrize("chunk_bytes", [101, 1 << 18])
def test_every_container_and_chunk_size_gives_the_same(form, chunk_bytes, monkeypatch):
    events = download(lost=[40])
    wanted = flow(events)
    monkeypatch.setattr(framing, "CHUNK_BYTES", chunk_bytes)
    found = flow(form(events))
    pd.testing.assert_frame_equal(found.acks, wanted.acks)
    assert found.warnings == []


def test_the_smoothed_rtt_takes_off_the_ack_delay_up_to_its_most():
    more = [sent(0, number) for number in range(10, 20)]
    acks = [ack(100, [0, 1]), ack(116, [0, 3], ack_delay=8), ack(206, [0, 5], ack_delay=50), ack(207, [6], ack_delay=0)]
    found = flow([*FIRST_FLIGHT, *more, *acks]).acks
    assert list(found.rtt_us[:3]) == [100_000, 116_000, 206_000]
    assert list(found.srtt_us[:3]) == [100_000, 101_000, 111_000]  # Towards 108 ms, then towards 181


def test_only_a_newly_acknowledged_largest_packet_gives_a_sample():
    acks = [
        ack(90, [0], kind="handshake"),
        ack(100, [2, 3]),
        ack(101, [0, 3]),
        ack(102, [4], [0, 3]),
        ack(103, [0, 2**61]),
    ]
    found = flow([*FIRST_FLIGHT, sent(0, 10), *acks]).acks
    assert list(zip(found.time_s, found.acked_bytes, strict=True)) == [(0.1, 2000), (0.102, 5000)]


def test_data_sent_twice_is_acknowledged_once():
    generator = random.Random(1)
    for _ in range(200):
        stream, seen = Stream(), set()
        for start in (generator.randrange(40) for _ in range(15)):
            new = set(range(start, end := start + generator.randrange(6))) - seen
            assert stream.acknowledge(start, end) == len(new)
            seen |= new


@pytest.mark.parametrize("effects_first", [False, True])
@pytest.mark.parametrize("logs_losses", [False, True])
def test_a_loss_ends_slow_start_with_the_ack_that_showed_it(effects_first, logs_losses):
    events = [e for e in download(lost=[40], effects_first=effects_first) if logs_losses or "lost" not in e["name"]]
    found = row(events)
    # Packet 40 left with the third ACK of the second round, and the sixth of the third passes over it.
    assert (found.valid_until_reason, found.valid_until_s) == ("loss", 0.3025)
    assert (found.first_loss_s, found.first_loss_sent_s) == (0.3025, 0.201)
    assert flow(events).acks.valid.sum() == 21


def test_with_no_window_or_loss_logged_the_resend_shows_the_loss():
    events = [e for e in download(lost=[40]) if "packet_sent" in e["name"] or "received" in e["name"]]
    events.append(sent(320, 70, piece=40))
    assert (row(events).first_loss_s, row(events).resent_packets) == (0.32, 1)
    assert list(flow(events).acks.cwnd_segments[:3]) == [10, 12, 14]


@pytest.mark.parametrize(
    ("new", "reason", "window_segments"),
    [
        (event(201, "congestion_state_updated", new="congestion_avoidance"), "sender-exit", 26),
        (window(201, 26, ssthresh=26 * 1200), "sender-exit", 26),
        (window(201, 20), "sender-exit", 24),
        *((state(201, name), "sender-exit", 26) for name in ("CongestionAvoidance", "recovery_start", "bbr_drain")),
        (window(201, 26, state="Steady"), "sender-exit", 26),
    ],
)
def test_the_logged_exit_is_used(new, reason, window_segments):
    found = row(with_event(download(), new))
    assert (found.valid_until_reason, found.valid_until_s) == (reason, 0.201)
    assert (None if pd.isna(found.sender_exit_cwnd_segments) else found.sender_exit_cwnd_segments) == window_segments


@pytest.mark.parametrize(
    "new",
    [
        event(201, "congestion_state_updated", new="application_limited"),
        *(window(201, 26, ssthresh=unset) for unset in (2**64 - 1, -1, "inf")),
        window(201, 26, state="Hystart"),
        CHALLENGE,
        event(201, "migration_state_updated", new="probing_successful"),
        given_up(201, 30),  # A probe timeout: the packet arrives, and the window is not cut.
    ],
)
def test_what_ends_nothing(new):
    found = row(with_event(download(), new))
    assert (found.valid_until_reason, found.valid_until_s, found.sender_rule) == ("end", 0.3095, "none")
    assert pd.isna(found.first_loss_s)


def after_201_ms(*new):
    events = download()
    at = next(at for at, item in enumerate(events) if item["time"] > CHALLENGE["time"])
    return [*events[:at], *new, *events[at:]]


def datagram(time_ms, host):
    return event(time_ms, "datagram_sent", addr_to={"ip_v4": host, "port_v4": 5000})


PROBE = packet(201, "packet_sent", 1000, {"frame_type": "path_challenge"})
HOME, AWAY = datagram(-50, "192.0.2.9"), datagram(201, "198.51.100.9")


@pytest.mark.parametrize(
    "events",
    [
        after_201_ms(event(201, "migration_state_updated", new="migration_complete")),
        after_201_ms(CHALLENGE, window(201, 10), window(201, 11)),
        after_201_ms(window(201, 10), PROBE, window(201, 11)),
        [HOME, *after_201_ms(AWAY)],
    ],
)
def test_a_move_ends_the_replay_and_says_so(events):
    found = row(events)
    assert (found.valid_until_reason, found.valid_until_s, found.warnings) == ("end", 0.201, "path-changed")
    assert pd.isna(found.sender_exit_s)


@pytest.mark.parametrize(
    "events",
    [
        after_201_ms(PROBE),
        after_201_ms(CHALLENGE, window(201, 10), PROBE),  # quiche logs the window of the probed path too.
        [HOME, *after_201_ms(datagram(201, "192.0.2.9"), PROBE, AWAY, datagram(201, "192.0.2.9"))],
    ],
)
def test_a_probe_is_no_move(events):
    found = flow(events)
    assert (found.warnings, list(found.acks.cwnd_segments), found.acks.valid.all()) == (
        [],
        list(range(10, 80, 2)),
        True,
    )


@pytest.mark.parametrize(("last", "name"), [("bbr_probe_bw", "bbr"), ("ProbeBw", "bbr"), ("bbr_probe_bw_down", None)])
def test_a_bbr_sender_leaves_startup_when_its_state_says_so(last, name):
    events = with_event(with_event(download(), window(101, 12)), state(201, "bbr_drain"))
    found = row([state(-50, "bbr_startup"), *events, state(400, last)])
    assert (found.sender_exit_s, None if pd.isna(found.sender_rule) else found.sender_rule) == (0.201, name)
    assert row([state(-50, "bbr_startup"), *download()]).sender_rule == "bbr"


def test_a_round_trip_of_being_application_limited_is_a_warning():
    events = [item for item in download(packets=170) if item["time"] < 1305 or "metrics" not in item["name"]]
    assert "application-limited" not in "".join(notice.message for notice in flow(events).warnings)
    (warning,) = flow(with_event(events, state(305, "application_limited"))).warnings
    assert (warning.code, "application-limited from 0.305 s" in warning.message) == ("sender-limited", True)


def test_the_least_rtt_counts_the_handshake():
    events = download()
    assert row([*events[:2], ack(-10, [0], kind="handshake"), *events[2:]]).min_rtt_ms == 40
    assert row(events).min_rtt_ms == 100


@pytest.mark.parametrize("name", ["delta", "relative_to_previous_event", "relative", "absolute"])
def test_an_event_may_have_its_own_time_format(name):
    events = download(lost=[40])
    mixed = copy.deepcopy(events)
    for at in range(1, len(events), 3):
        origin = {"relative": 700, "absolute": -300}.get(name, events[at - 1]["time"])
        mixed[at] |= {"time": events[at]["time"] - origin, "time_format": name, "reference_time": 700 + 300}
    trace = {"common_fields": {"time_format": "relative", "reference_time": 300}, "events": mixed}
    pd.testing.assert_frame_equal(flow(document(trace)).acks, flow(events).acks)


@pytest.mark.parametrize(
    "spell",
    [
        lambda host, port: {"ip_v4": host, "port_v4": port},
        lambda host, port: {"ip_v4": "hashed", "ip_v6": host, "port_v6": str(port)},
        lambda host, port: {"address_v4": {"ip": host, "port": port}, "connection_ids": 7},
    ],
)
def test_addresses_under_local_and_remote(spell):
    ends = {"local": spell("192.0.2.1", 443), "remote": spell("192.0.2.9", 5000)}
    found = row([event(-50, "connection_started", **ends), *download()])
    assert (found.src, found.sport, found.dst, found.dport) == ("192.0.2.1", 443, "192.0.2.9", 5000)
    assert row([event(-50, "connection_started", remote=ends["remote"]), *download()]).dst == "192.0.2.9"


ODD = [None, True, -1, 0.5, 2**70, "", "c3000001", "nan", [], [[-1]], ["x"], {}, {"length": "x", "total": [], "ip": 1}]
ODD += [float("nan"), float("-inf"), 'a \\" NaN', "\ud800"]
OF_STREAM, OF_ACK = ["stream_id", "offset", "length"], ["acked_ranges", "ack_delay", "ce", "ecn_ce"]


def unneeded(item):
    """Each object in an event, with the fields of it that have no bearing on the replay."""
    name, data = item["name"][5:], item["data"]
    yield item, ["type", "trace", "reference_time", "other", *["time", "data"] * (name in ("note", "datagram_sent"))]
    if "header" not in data:
        yield (
            data,
            ["cwnd", "current_cwnd", "state", "owner", "max_ack_delay", "src_ip", "src_port", "local", "addr_to"],
        )
        return
    more = {"packet_sent": [], "packet_received": ["raw"], "packet_lost": ["raw", "frames"]}[name]
    yield data, ["packet_type", "type", "packet_number", "largest_lost_packet_num", "trigger", *more]
    yield data["header"], ["packet_size", "length", "dcid", *["packet_number"] * (name == "packet_received")]
    if name == "packet_sent":
        yield data["raw"], ["payload_length", "data"]
    for frame in data.get("frames", ()):
        others = {"stream": OF_ACK, "ack": OF_STREAM}.get(frame["frame_type"], OF_STREAM + OF_ACK)
        yield frame, ["raw", "id", *others]


@pytest.mark.parametrize("form", FORMS)
def test_no_value_in_a_field_that_is_not_needed_changes_anything(form):
    generator, plain = random.Random(3), download(packets=30, lost=[20])
    plain[2:2] = [event(-50, name) for name in ("note", "datagram_sent", "connection_started", "parameters_set")]
    wanted = flow(form(plain))
    for _ in range(15):
        events = copy.deepcopy(plain)
        for part, keys in [place for item in events[1:] for place in unneeded(item)]:
            part |= {
                key: generator.choice(ODD)
                for key in keys
                if generator.random() < 0.3 and not (key == "time" and form is arrays)
            }
        found = flow(form(events))
        pd.testing.assert_frame_equal(found.acks, wanted.acks)
        assert found.warnings == wanted.warnings


@pytest.mark.parametrize("odd", ODD, ids=ascii)
def test_no_value_in_an_unneeded_part_of_the_header_changes_anything(odd):
    parts = {"vantage_point": {"name": odd}, "common_fields": {"reference_time": odd}}
    for header in (dict.fromkeys(("title", "vantage_point", "configuration", "common_fields"), odd), parts):
        assert len(flow(document(header | {"events": download()})).acks) == 35


def test_a_packet_with_its_bytes_for_raw_is_read():
    events = download(lost=[40])
    for item in events:
        item["data"]["raw"] = "c3000001"
    assert row(events).first_loss_s == 0.3025


def test_a_needless_loss_that_cuts_the_window_ends_slow_start():
    found = row(with_event(with_event(download(), window(201, 13)), given_up(201, 30)))
    assert (found.valid_until_reason, found.valid_until_s, found.first_loss_s) == ("loss", 0.201, 0.201)
    assert "needless-resend" in found.warnings


def test_an_older_export_that_ends_at_a_needless_loss_gives_that_loss():
    log = flow(with_event(with_event(download(), window(201, 13)), given_up(201, 30))).kernel_log()
    older = log.assign(first_loss_us=-1, first_loss_sent_us=-1, lost_from_bytes=-1)
    assert flow(older.to_csv(index=False).encode()).replay("search").table.first_loss_s[0] == 0.201


def test_a_mark_ends_slow_start():
    found = row([*download()[:24], ack(101, [0, 5], ce=1), window(101, 7)])
    assert (found.valid_until_reason, found.valid_until_s, found.first_ecn_s) == ("ecn", 0.101, 0.101)


def test_nothing_is_exact_after_the_conservative_phase_begins():
    found = row(with_event(download(), event(201, "congestion_state_updated", new="conservative_slow_start")))
    assert (found.valid_until_reason, found.sender_rule, found.exact) == ("end", "hystart++", False)
    assert row(download()).exact


def test_missing_packets_are_a_gap():
    found = row([item for item in download() if item["data"].get("header", {}).get("packet_number") != 20])
    assert (found.warnings, found.exact) == ("capture-gaps", False)


def test_a_quic_sender_paces():
    class Asks(st.ExitRule):
        def on_ack(self, ack):
            return st.Exit(str(ack.paced))

    assert row(download(), Asks()).reason == "True"


@pytest.mark.parametrize("form", [document, records])
def test_a_cut_at_any_byte_keeps_the_whole_events(form):
    events = [*download()[:24], ack(101, [0, 5], ack_delay=1.5e-07, flag=True, text='é\\"'), window(101, 16)]
    content = form(events)
    last = content.index(json.dumps(events[-2]).encode())
    for size in range(last + 1, last + len(json.dumps(events[-2]))):
        found = flow(content[:size])
        assert (len(found.acks), [notice.code for notice in found.warnings]) == (2, ["truncated-file"]), size


def test_both_ends_and_several_connections():
    turned = {"quic:packet_sent": "quic:packet_received", "quic:packet_received": "quic:packet_sent"}
    receiver = [item | {"name": turned.get(item["name"], "other")} for item in download(packets=400)]
    with pytest.raises(st.UnfitError, match="receiver's qlog"):
        flow(receiver).replay(force=True)
    assert row(document(receiver, download())).transfer_bytes == 70_000

    ends = event(-50, "connection_started", src_ip="192.0.2.1", src_port=443, dst_ip="192.0.2.9", dst_port=5000)
    groups = {"a": download(200), "b": [ends, *download(300)]}
    mixed = sorted((item | {"group_id": name} for name in groups for item in groups[name]), key=lambda e: e["time"])
    for chosen, wanted in {"all": ["connection 1", "192.0.2.1"], "192.0.2.9:5000": ["192.0.2.1"]}.items():
        assert list(st.analyze(io.BytesIO(records(mixed)), "search", flow=chosen).table.src) == wanted


BROKEN = records(download()).replace(b'"offset": 12000, "length": 1000}]}}', b'"offs')


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"name": "results", "runs": [1, 2]}', "JSON, but no qlog"),
        (b'[{"a": 1}]', "JSON, but no qlog"),
        (b'{"qlog_version": "0.3", "traces": []}', "no qlog"),
        (b'{"qlog_version": "0.3", "traces": [{"eve', "cut off before its first event"),
        (records([window(0, 10)]), "no packet_sent"),
        (
            records([event(0, "packet_sent", header={"packet_type": "1RTT", "packet_number": 0})]),
            "without their frames",
        ),
        (records([*FIRST_FLIGHT, sent(0, 10, piece=-1)]), r"event 13 .*>= 0 - at `\$.frames\[0\].offset`"),
        (document([*FIRST_FLIGHT, sent(0, 10) | {"time": "nan"}]), "event 13 has a bad value.*time"),
        (records([*FIRST_FLIGHT, sent(0, 10) | {"time": None}]), "event 13 .* no time"),
        (records([*FIRST_FLIGHT, ack(1e15, [0, 1])]), "event 13 .* from the connection's first"),
        (records([*FIRST_FLIGHT, ack(100, [0, "x"])]), r"event 13 .*\.acked_ranges"),
        (records([*FIRST_FLIGHT, window(0, -1)]), "event 13 .*congestion_window"),
        (records([*FIRST_FLIGHT, packet(0, "packet_sent", 10, {"frame_type": "stream", "raw": "c3"})]), r"\.raw"),
        (records([*FIRST_FLIGHT, sent(0, 10) | {"name": 7}]), "event 13 .*name"),
        (document({"configuration": {"time_units": 1}, "events": download()}), "header .*time_units"),
        (records([*FIRST_FLIGHT, sent(0, 9)]), "packet number 9 is used again"),
        (records([*FIRST_FLIGHT, ack(100, [5, 1])]), "runs backwards"),
        (records([*FIRST_FLIGHT, ack(100, *[[1]] * (limits.QLOG_ACK_RANGES + 1))]), "length <= 32768"),
        (records(FIRST_FLIGHT) + b'{"data": ' + b"[" * 100_000, "nested deeper than the limit"),
        (records(FIRST_FLIGHT) + b'{"data": ' + b"[" * 70 + b"]" * 70 + b"}", "nested deeper than the limit"),
        (BROKEN, "damaged"),
        (document([sent(float("nan"), 0)]), "event 1 has a bad value.*time"),
        (document([sent(0, 0)]).replace(b"1200", b"many"), "damaged after event 0, near .*many"),
        (document(download()) * 2, "more follows"),
        (records(download()) * 2, "second header"),
        (document([[0, "transport", "packet_sent", {}]]), "event_fields"),
        (records([window(-9, 10, ssthresh=1200), *download()]), "over before the first data"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_cause(content, cause):
    with pytest.raises(st.SearchtraceError, match=cause):
        row(content)


def test_limits(monkeypatch):
    monkeypatch.setattr(limits, "QLOG_ACKS", 10)
    found = row(download(lost=[40]))
    assert (found.valid_until_reason, found.valid_until_s, found.warnings) == ("end", 0.202, "replay-limit")
    assert (found.first_loss_s, found.transfer_bytes) == (0.3025, 69_000)
    monkeypatch.setattr(limits, "RECORD_BYTES", 1 << 20)
    with pytest.raises(st.InputError, match="longer than the limit of 1 MiB"):
        row([*FIRST_FLIGHT, event(0, "note", text="x" * (3 << 20))])


def test_changed_bytes_give_a_result_or_a_message():
    generator = random.Random(2)
    for form in FORMS:
        content = form(download(packets=16, lost=[12]))
        assert fuzz_targets.survive(content)
        digits = [at for at, byte in enumerate(content) if chr(byte).isdigit()]
        for _ in range(40):
            at = generator.choice(digits)
            fuzz_targets.survive(
                content[:at] + generator.choice([b"0", b"99999", b"1e9", b"-", b"]"]) + content[at + 1 :]
            )


@pytest.mark.parametrize("file", [EXIT_OFF, SHALLOW])
def test_real_logs_agree_with_the_stacks_own_record(file):
    truth = json.loads(file.with_name(file.name.rsplit(".", 2)[0] + ".truth.json").read_text())
    found = st.analyze(file, "search").table.iloc[0]
    assert found.valid_until_reason == truth["slow_start_end"]["cause"]
    assert found.valid_until_s == found.first_loss_s == pytest.approx(truth["first_loss_s"], abs=1e-4)
    assert (found.protocol, found.transfer_bytes) == ("quic", truth["payload_bytes"])


def test_quicly_and_mvfst():
    quicly, mvfst = (row((QUIC / f"{name}.qlog.gz").read_bytes()) for name in ("quicly-adapter", "mvfst-hystart-exit"))
    assert quicly.first_loss_s == 0.876  # Its first packet_lost, less its first stream data
    assert mvfst.sender_exit_s == mvfst.valid_until_s == pytest.approx(0.2226, abs=1e-4)  # The state becomes Steady.


def test_flows_does_not_call_a_qlog_an_ack_log():
    assert searchtrace("flows", EXIT_OFF).stdout.splitlines()[2].startswith("QUIC flow")


@needs_shared
def test_a_flow_whose_data_always_queued_has_the_least_rtt_that_its_stack_logged():
    found = st.analyze(SHARED / "field/qlog/public/picoquic-2023.qlog.gz", "search").table.min_rtt_ms[0]
    assert found == pytest.approx(38.096, abs=0.3)  # Its clock steps back by that much in the handshake.


def test_an_exported_log_keeps_the_exits_and_the_protocol():
    found = st.read(EXIT_OFF).flow()
    columns = ["exit_s", "exit_cwnd_segments", "verdict", "valid_until_s", "protocol"]
    again = flow(found.kernel_log().to_csv(index=False).encode())
    pd.testing.assert_frame_equal(again.replay("all").table[columns], found.replay("all").table[columns])


def test_an_exported_log_keeps_the_handshakes_rtt_and_an_older_one_still_opens():
    handshake = [packet(-80, "packet_sent", 0, {"frame_type": "crypto"}, kind="initial"), ack(0, [0], kind="initial")]
    log = flow([*handshake, *download(lost=[40])]).kernel_log()
    now, older = (row(each.to_csv(index=False).encode()) for each in (log, log.drop(columns="early_rtt_us")))
    assert (now.min_rtt_ms, older.min_rtt_ms) == (80, 100)
    assert now.first_loss_s == older.first_loss_s


@needs_shared
@pytest.mark.parametrize("name", ["public/quicgo-2020-cellular.qlog", "quicgo-shallow.sqlog", "aioquic-deep.qlog"])
def test_an_exported_log_keeps_the_first_loss_and_the_senders_verdict(name):
    """In the first, a needless loss ends slow start. In the last, the sender leaves just after an ACK."""
    found = st.read(SHARED / f"field/qlog/{name}.gz").flow()
    again = flow(found.kernel_log().to_csv(index=False).encode())
    columns = ["first_loss_s", "first_loss_sent_s", "sender_verdict", "warnings"]
    pd.testing.assert_frame_equal(again.replay("search").table[columns], found.replay("search").table[columns])


def test_a_prediction_says_that_it_is_for_tcp():
    found = st.what_if(EXIT_OFF, ["none"], sizes_mb=[0.1], runs=1)
    assert (found.table.status[0], found.table.protocol[0]) == ("predicted", "quic")
    assert "Linux TCP sender" in found.warnings[0].message


def test_a_batch_and_its_report_take_both_protocols(tmp_path):
    for name, file in {"h3": SHALLOW, "h2": FLOWS / "wired.pcap.gz"}.items():
        (tmp_path / "runs" / name).mkdir(parents=True)
        shutil.copy(file, tmp_path / "runs" / name / f"run1{''.join(file.suffixes)}")
    shutil.copy(QUIC / "quicgo-shallow.truth.json", tmp_path / "runs")
    first, cached = (st.batch(tmp_path / "runs", "search", labels="{web}/run{run}", jobs=1) for _ in range(2))
    assert list(zip(first.web, first.run, first.protocol, strict=True)) == [("h2", "1", "tcp"), ("h3", "1", "quic")]
    pd.testing.assert_frame_equal(first, cached)


@pytest.mark.parametrize("command", ["flows", "path"])
def test_listings_name_the_protocol(command):
    rows = rows_of(searchtrace(command, SHALLOW, FLOWS / "wired.pcap.gz", "--format", "csv").stdout)
    assert [found["protocol"] for found in rows[:2]] == ["quic", "tcp"]


@needs_shared
def test_public_logs_have_the_first_loss_that_their_stack_logged():
    folder = SHARED / "field/qlog/public"
    for listed in csv.DictReader((folder / "manifest.csv").read_text().splitlines()):
        if listed["first_loss_s"]:
            found = st.analyze(folder / listed["file"], "search").table.iloc[0]
            if listed["file"] == "quicgo-2020-cellular.qlog.gz":  # It cut its window sooner, for a packet that arrived.
                assert found.first_loss_s == found.valid_until_s < float(listed["first_loss_s"])
            else:
                assert found.first_loss_s == pytest.approx(float(listed["first_loss_s"]), abs=0.002), listed["file"]
