"""A server's many clients: choosing them by address, grouping them in bands, and comparing totals."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from kit.commands import ROOT, searchtrace
from kit.files import by_time, ip_frames, later, pcap
from kit.script import Seg, handshake
from kit.simulate import connection, download

import searchtrace as st
from searchtrace.reading.inputs.selection import Selection
from searchtrace.run.batch import Batch
from searchtrace.run.row_jobs import response_times
from searchtrace.run.settings import Settings
from searchtrace.stats.matched_responses import before_and_after
from searchtrace.stats.shared_waiting import with_own_shares

# Address, segments of 1,000 bytes, and RTT
CLIENTS = [("198.51.100.7", 100, 30), ("198.51.100.200", 400, 30), ("203.0.113.9", 480, 120), ("203.0.113.10", 20, 120)]
STORED = ROOT / "tests/stored"


def server(name="server.pcap"):
    flows = [
        later(ip_frames(connection(rtt_ms * 1000, segments=segments), client=(address, 40000)), at * 10**7)
        for at, (address, segments, rtt_ms) in enumerate(CLIENTS)
    ]
    Path(name).write_bytes(pcap(by_time(*flows), 101))
    return name


@pytest.mark.parametrize(
    ("flow", "sizes_kb"),
    [
        ("198.51.100.7", [100]),
        (" 198.51.100.0/24 ", [100, 400]),
        ("198.51.100.129/25", [400]),
        ("198.51.100.0/255.255.255.0", [100, 400]),
        ("::ffff:198.51.100.7", [100]),
        ("192.0.2.1", [100, 400, 480]),
        ("203.0.113.10", [20]),
    ],
)
def test_an_address_or_a_prefix_takes_every_match(flow, sizes_kb):
    assert list(st.analyze(server(), "search", flow=flow).table.transfer_bytes / 1000) == sizes_kb


@pytest.mark.parametrize(
    ("flow", "host", "port", "matches"),
    [
        ("2001:DB8::/48", "2001:db8:0:5::1", 1, True),
        ("2001:db8::/48", "2001:db8:1::1", 1, False),
        ("2001:db8::1", "2001:db8::1", 1, True),
        ("[2001:db8::1:2]", "2001:db8::1:2", 1, True),
        ("2001:db8::1:2", "2001:db8::1", 2, True),
        ("::/0", "192.0.2.1", 1, False),
        ("0.0.0.0/0", "2001:db8::1", 1, False),
    ],
)
def test_ipv6(flow, host, port, matches):
    assert Selection.parse(flow).matches(host, port) == matches


@pytest.mark.parametrize(
    ("flow", "words"),
    [
        ("198.51.100.0/33", "not a prefix"),
        ("198.51.100/24", "not a prefix"),
        ("198.51.100.256", "does not name a flow"),
        ("70000", "does not name a flow"),
        ("[2001:db8::1]:70000", "does not name a flow"),
        ("10.0.0.0/8", "no flow that matches"),
    ],
)
def test_a_bad_prefix_or_no_match_is_named(flow, words):
    with pytest.raises(st.SearchtraceError, match=words):
        st.analyze(server(), "search", flow=flow)


def test_flows_with_no_row_are_counted():
    for _ in ("parsed", "from the cache"):
        done = searchtrace("batch", server(), "--flow", "all", "--by", "prefix", "-o", "runs.csv", "-j", 1)
        assert "with 2.0% of the bytes: 1 under 30 kB" in done.stderr
        assert "198.51.100.0/24" in done.stdout
    with pytest.warns(UserWarning, match="52.0% of the bytes: 2 not the largest.*; 1 under 30 kB"):
        st.batch(server(), "search", jobs=1)
    small = Batch([server()], [response_times()], Settings(flow=Selection(every=True, small=True), jobs=1))
    assert small.left_out[:4] == (0, 0, 0, 10**6)


def test_bands_group_rows_unless_a_label_has_the_name():
    runs = st.batch(server(), ["hystart", "search"], flow="all", jobs=1)
    for band, expected in {
        "prefix": {"198.51.100.0/24": 2, "203.0.113.0/24": 1},
        "rtt": {"20-50 ms": 2, "100-300 ms": 1},
        "size": {"30-300 kB": 1, "300-3000 kB": 2},
    }.items():
        assert dict(st.summarize(runs, by=band)[[band, "runs"]].to_numpy()) == expected
        paired = st.compare(runs, values="at_chokepoint", by=band)
        assert dict(zip(paired[band], paired.pairs + paired.left_out, strict=True)) == expected
        assert set(st.summarize(runs.assign(**{band: "mine"}), by=band)[band]) == {"mine"}


@pytest.mark.filterwarnings("ignore:Different senders", "ignore:The label")
def test_stored_rows_are_banded_where_their_columns_allow():
    for name in ("0.1.0.csv", "0.2.0-batch.csv", "0.2.0-whatif.csv"):
        assert st.summarize(st.load_results(STORED / name), by="prefix").prefix.str.endswith("/24").any()
    with pytest.raises(st.SearchtraceError, match="hold no RTT"):
        st.summarize(st.load_results(STORED / "0.2.0-whatif.csv"), by="rtt")


def paired(base, own):
    rows = [
        {"file": f"run{at}", "algorithm": rule, "rule": rule, "params": "", "status": "predicted", "size_mb": 1.0}
        | {"predicted_s": time_s, "predicted_resends": resends}
        for rule, times, resends in (("a", base, 1), ("b", own, 30))
        for at, time_s in enumerate(times)
    ]
    return st.compare(pd.DataFrame(rows), values="predicted_s").iloc[0]


def test_ties_do_not_hide_46_wins_to_2():
    line = paired([4.0] * 46 + [1.0] * 114, [2.0] * 46 + [2.0] * 2 + [1.0] * 112)
    assert (line.median_difference, line.wins, line.losses, line.ties, line.conclusion) == (0, 46, 2, 112, "better")
    assert (line.baseline_total, line.rule_total, line.baseline_p95, line.rule_p95) == (298, 208, 4, 2)
    assert line.total_change_low < line.total_change == pytest.approx(-90 / 298, abs=1e-4)
    assert line.total_change < line.total_change_high < 0
    assert (line.baseline_resends, line.rule_resends) == (160, 4800)


@pytest.mark.parametrize(
    ("own", "conclusion"),
    [
        ([1.0] * 50, "same"),
        ([0.5] * 4 + [1.0] * 46, "unclear"),
        ([0.99] * 40 + [9.0] * 10, "mixed"),
        ([2.0] * 50, "worse"),
        ([0.998] * 50, "within-error"),
        ([1.002] * 50, "within-error"),
        ([0.97] * 50, "better"),
    ],
)
def test_conclusions(own, conclusion):
    assert paired([1.0] * 50, own).conclusion == conclusion


def responses(*kinds):
    """For each kind, so many clients with one response of a size, an RTT and a time."""
    return pd.DataFrame(
        {"file": "a", "dst": f"10.0.{at}.{client}", "transfer_bytes": size, "bytes": size, "response": 1, "resends": 0}
        | {"min_rtt_ms": rtt_ms, "busy_s": busy_s, "own_share": 1.0, "segments": 1000}
        for at, (count, size, rtt_ms, busy_s) in enumerate(kinds)
        for client in range(count)
    )


@pytest.mark.parametrize("slow", [(2_000_000, 30, 5.0), (400_000, 45, 5.0), (400_000, 30, 5.0)])
def test_a_changed_mix_is_no_gain(slow):
    """The slow ones differ in size within a band, in RTT within a band, or only in their network."""
    quick = (400_000, 30, 1.0)
    line = before_and_after(responses((10, *quick), (30, *slow)), responses((30, *quick), (10, *slow)), [], 0).iloc[0]
    assert (line.before_busy_s, line.after_busy_s, line.measured_busy_change, line.measured_p95_change) == (
        160,
        160,
        0,
        0,
    )


def test_a_moment_is_split_among_one_clients_responses_in_one_file():
    """The first is alone for 40 us and shares 20; the second shares those 20, and is alone for 20 after a pause."""
    spans_us = [[0, 60], [40, 60, 80, 100], [0, 100], [0, 100], None]
    rows = pd.DataFrame({"file": list("aaaba"), "dst": list("xxyxx"), "spans_us": spans_us})
    assert list(with_own_shares(rows).own_share) == pytest.approx([50 / 60, 30 / 40, 1, 1, 1])


def against_itself(*flows):
    for name in ("a.pcap", "b.pcap"):
        Path(name).write_bytes(pcap(by_time(*flows), 101))
    return st.compare("a.pcap", after="b.pcap", jobs=1).iloc[0]


def test_a_clients_parallel_connections_count_once():
    waits_s = []
    for count in (1, 3):
        flows = [ip_frames(connection(segments=100), client=("198.51.100.7", 40000 + at)) for at in range(count)]
        line = against_itself(*flows)
        assert (line.before_responses, line.before_clients) == (count, 1)
        waits_s.append(line.before_busy_s)
    assert waits_s[1] == pytest.approx(waits_s[0])


def test_more_parallel_connections_are_no_gain():
    """Each response takes 1 s. A third of them are in pairs before, and two thirds after."""
    before, after = responses((12, 1000, 30, 1.0)), responses((12, 1000, 30, 1.0))
    before.loc[:3, "own_share"], after.loc[:7, "own_share"] = 0.5, 0.5
    line = before_and_after(before, after, [], 0).iloc[0]
    assert (line.before_busy_s, line.measured_busy_change) == (10, 0)


def test_a_sender_that_opened_its_connection_is_still_compared():
    """In a test with iperf, the end that accepts the connection only receives."""
    syn, syn_ack, _ = handshake(50_000)
    opening = [replace(syn, out=True), replace(syn_ack, us=-1000, out=False), Seg(-1000, True)]
    assert against_itself(ip_frames(opening + download(segments=100))).before_matched_share == 1


def test_a_proxy_is_not_its_own_client():
    backend = ip_frames(connection(segments=3), server=("10.0.0.2", 8080), client=("192.0.2.1", 50000))
    line = against_itself(ip_frames(connection(segments=100)), backend)
    assert (line.before_clients, line.before_responses) == (1, 1)


def test_responses_with_no_like_are_left_out_and_counted():
    before, after = responses((8, 1000, 30, 2.0), (2, 6000, 30, 9.0)), responses((7, 1000, 30, 1.0), (1, 9, 30, None))
    line = before_and_after(before, after, [], 0).iloc[0]
    assert (line.measured_busy_change, line.measured_busy_change_high, line.interval_over) == (-0.5, -0.5, "clients")
    assert (line.unmatched_responses, line.untimed_flows, line.before_matched_share) == (2, 1, 0.4)


@pytest.mark.parametrize(
    ("after_s", "predicted", "came"),
    [(0.7, -0.3, "yes"), (0.4, -0.3, "more"), (0.85, -0.4, "less"), (1.0, -0.3, "no"), (1.0, -0.06, "unclear")],
)
def test_whether_the_gain_came(after_s, predicted, came):
    before, after = responses((40, 1000, 30, 1.0)), responses((40, 1000, 30, after_s))
    after["busy_s"] *= np.linspace(0.8, 1.2, 40)
    advice = {"busy_change": predicted, "busy_change_low": predicted - 0.05, "busy_change_high": predicted + 0.05}
    table = before_and_after(before, after, ["rtt"], 0, [({"prefix": "all"}, advice)])
    assert list(table.gain_came.fillna("")) == [came, ""]  # The host's prediction is not one for a group.


@pytest.mark.parametrize(
    ("resends", "limit", "rise", "within", "came"),
    [
        ([25] * 8, 0.01, 0.005, "yes", "yes"),
        ([50] * 8, 0.01, 0.03, "no", "costly"),
        ([50] * 8, 0.05, 0.03, "yes", "yes"),
        ([20] * 7 + [180], 0.01, 0.02, "unclear", "costly"),
        ([20] * 7 + [60], 0.01, 0.005, "unclear", "yes"),
    ],
)
def test_a_gain_is_judged_by_its_resends_too(resends, limit, rise, within, came):
    """Each response has 1,000 segments, of which 20 were resent before."""
    before, after = responses((8, 1000, 30, 1.0)).assign(resends=20), responses((8, 1000, 30, 0.7))
    advice = [({}, {"busy_change": -0.3, "busy_change_low": -0.4, "busy_change_high": -0.2})]
    line = before_and_after(before, after.assign(resends=resends), [], 0, advice, limit).iloc[0]
    assert (line.measured_resent_rise, line.resends_within_limit, line.gain_came) == (rise, within, came)
    assert line.measured_resent_rise_low <= rise <= line.measured_resent_rise_high


def test_pacing_that_was_advised_and_not_applied_is_seen():
    Path("after.pcap.gz").write_bytes((before := ROOT / "data/web/page/cubic.pcap.gz").read_bytes())
    advice = pd.DataFrame(
        [{"rule": "recorded", "sender": "cubic:paced=true", "busy_change": -0.3, "recommended": True}]
    )
    line = st.compare(before, after="after.pcap.gz", advice=advice).iloc[0]
    assert line.not_as_advised.startswith("pacing is off, and not on")


@pytest.mark.parametrize(
    ("rule", "sender", "after", "said"),
    [
        ("recorded", "cubic:initial_window=32", {"initial_window": 32}, ""),
        ("recorded", "cubic:initial_window=32", {}, "the initial window is 10, and not 32, in 8 of the 8 flows"),
        ("recorded", "cubic:initial_window=32", {"initial_window": [None] * 7 + [20]}, "20, and not 32, in the one"),
        ("recorded", "cubic:initial_window=32", {"initial_window": [32] * 6 + [10] * 2}, ""),
        ("recorded", "cubic:initial_window=32", {"initial_window": None}, ""),
        ("recorded", "cubic:initial_window=32", {"initial_window": 32, "rule": "bbr"}, "rule is bbr, and not hystart"),
        ("recorded", "cubic:restart_after_idle=false", {}, "restart after idle is on, and not off"),
        ("recorded", "cubic:initial_window=32,paced=true", {"initial_window": 32}, "pacing is off, and not on"),
        ("recorded", "cubic:initial_window=32,paced=true", {"initial_window": 32, "paced": True}, ""),
        ("recorded", "reno", {"rule": "none"}, ""),
        ("recorded", "my own words", {"initial_window": 32}, ""),
        ("search:thresh=0.3", "recorded", {"rule": "hystart;search-3.1"}, ""),
        ("search", "recorded", {}, "the rule is hystart, and not search"),
        ("search", "recorded", {"rule": "none"}, ""),  # A loss may have come first.
        ("hystart", "recorded", {"rule": "none;hystart"}, ""),
        ("hystart", "recorded", {"rule": "none"}, "the rule is none, and not hystart"),
        ("bbr", "recorded", {"rule": "none"}, "the rule is none, and not bbr"),
        ("none", "recorded", {}, "the rule is hystart, and not none"),
    ],
)
def test_advice_is_scored_only_if_it_was_followed(rule, sender, after, said):
    stock = {"initial_window": 10, "restart_after_idle": True, "paced": False, "rule": "hystart;best"}
    sides = [
        responses((8, 1000, 30, busy_s)).assign(**{f"sender_{key}": value for key, value in own.items()})
        for busy_s, own in ((1.0, stock), (0.7, stock | after))
    ]
    sides = [side.astype({"sender_initial_window": "Int64"}) for side in sides]
    advice = {"rule": rule, "sender": sender, "busy_change": -0.3, "busy_change_low": -0.4, "busy_change_high": -0.2}
    line = before_and_after(*sides, [], 0, [({}, advice)])[["gain_came", "not_as_advised"]].fillna("").iloc[0]
    assert (line.gain_came, said in line.not_as_advised) == ("" if said else "yes", True)


def test_captures_of_an_unchanged_sender_do_not_score_the_advice():
    Path("after.pcap.gz").write_bytes((before := ROOT / "data/web/browse/cubic.pcap.gz").read_bytes())
    Path("advice.csv").write_text(
        'rule,sender,busy_change,recommended\nrecorded,"cubic:initial_window=32,restart_after_idle=false",-0.4,true\n'
    )
    said = searchtrace("compare", before, "--after", "after.pcap.gz", "--advice", "advice.csv", "-j", 1).stdout
    assert "not as advised: the initial window is 10, and not 32" in said
    assert "restart after idle is on, and not off" in said


@pytest.mark.parametrize("advice", ["advice.csv", "advice.json", "saved.csv", None])
def test_captures_from_before_and_after_with_stored_advice(advice):
    rows = pd.DataFrame(
        {"prefix": ["all", "all", "198.51.100.0/24"], "rule": "search", "busy_change": [-0.9, -0.25, -0.5]}
        | {"recommended": [False, True, True]}
    )
    rows.to_csv("advice.csv", index=False)
    rows.to_csv("saved.csv", index=False, sep=";", decimal=",")
    rows.to_json("advice.json", orient="records")
    with warnings.catch_warnings(action="error"):
        table = st.compare(server("a.pcap"), after=server("b.pcap"), by="prefix", advice=advice or rows, jobs=1)
    assert list(table.prefix) == ["all", "198.51.100.0/24", "203.0.113.0/24"]
    assert list(table.measured_busy_change) == [0, 0, 0]
    assert list(table.predicted_busy_change.fillna(0)) == [-0.25, -0.5, 0]


def test_a_comparison_in_time_refuses_what_it_cannot_use():
    for options, words in [
        ({"advice": "advice.csv"}, "with --after"),
        ({"after": "server.pcap"}, "both before and after"),
        ({"after": "b.pcap", "rules": "search"}, "takes no rule"),
        ({"after": STORED / "0.1.0.csv"}, "no response times"),
        ({"after": "b.pcap", "advice": STORED / "0.2.0-batch.csv"}, "advise -o"),
    ]:
        with pytest.raises(st.SearchtraceError, match=words):
            st.compare(server(), jobs=1, **options)


def test_a_glob_that_the_shell_expanded_does_not_pass_for_before():
    done = searchtrace("compare", "before", "--after", "after/1.pcap", "after/2.pcap", status=2)
    assert "Is after/2.pcap from before or after?" in done.stderr
