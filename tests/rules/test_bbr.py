"""Rate samples and BBR's exit. Expected values are hand arithmetic, or the kernel's record of a real BBR sender."""

import gzip
import json
from dataclasses import dataclass

import pandas as pd
import pytest
from kit.commands import CAMPAIGN, SHARED, needs_shared
from kit.files import capture
from kit.script import handshake, parse

import searchtrace as st

DATA = CAMPAIGN.parent
CODEL = DATA / "field/bbr-codel.pcap.gz"
KERNEL_EXIT_FRAME = 1377
NEW_COLUMNS = ["round", "delivered_segments", "in_flight_segments", "sample_segments", "sample_interval_us"]


def flow_of(script):
    return st.read(capture(handshake() + parse(script))).flow()


def rows(table, *names):
    return list(table[list(names)].itertuples(index=False, name=None))


def test_a_sample_spans_the_longer_of_its_sends_and_its_acks():
    acks = flow_of(
        """
        0.000 > 1:1001
        0.010 > 1001:2001
        0.100 < ack 1001
        0.101 > 2001:3001
        0.110 < ack 2001
        0.150 > 3001:4001
        0.220 < ack 3001    # Its ACKs took 120 ms, from 0.100; its sends 101 ms, from 0
        0.250 < ack 4001    # 140 ms either way, from 0.110 and from 0.010
    """
    ).acks
    assert rows(acks, *NEW_COLUMNS) == [
        (1, 1, 2, 1, 100_000),
        (1, 2, 2, 2, 110_000),
        (2, 3, 2, 2, 120_000),
        (2, 4, 1, 2, 140_000),
    ]


def test_a_lost_segment_leaves_the_flight_and_its_resend_joins_it():
    acks = flow_of(
        """
        0.000 > 1:6001
        0.100 < ack 1 sack 2001:3001
        0.101 < ack 1 sack 2001:4001
        0.102 > 1:1001
        0.103 < ack 1 sack 2001:5001    # Out: the last two and the resend. The second is lost and not yet resent.
        0.104 > 1001:2001
        0.105 < ack 1 sack 2001:6001    # Out: the last and both resends
    """
    ).acks
    assert rows(acks, "delivered_segments", "in_flight_segments") == [(1, 6), (2, 5), (3, 3), (4, 3)]


def test_samples_are_the_kernels_through_two_recoveries():
    kernel = pd.read_csv(DATA / "field/bbr-codel.samples.csv.gz").set_index("frame")
    ours = st.read(CODEL).flow().acks.set_index("frame").loc[kernel.index]
    assert list(ours.sample_segments) == list(kernel.delivered_segments)
    assert list(ours.sample_interval_us) == pytest.approx(list(kernel.interval_us), rel=0.002)


def test_on_a_bbr_sender_the_exit_is_the_kernels_even_past_a_loss():
    bbr, draft, search = (row for _, row in st.analyze(CODEL, ["bbr", "bbr-3", "search"]).table.iterrows())
    assert (bbr.exit_frame, bbr.exact, bbr.verdict, draft.exact) == (KERNEL_EXIT_FRAME, True, "late", False)
    assert bbr.first_loss_s < bbr.exit_s == bbr.valid_until_s
    assert bbr[["headroom_s", "headroom_at_least_s", "goodput_mbps", "cwnd_before_exit_segments"]].isna().all()
    assert (search.status, search.valid_until_s) == ("loss-first", search.first_loss_s)


def test_nothing_is_replayed_past_the_senders_own_test():
    assert st.analyze(CODEL, "bbr:rounds=4").table.status[0] == "censored"


def test_batches_the_cache_and_ranges_reach_that_exit():
    assert [st.batch(CODEL, "bbr").exit_frame[0] for _ in range(2)] == [KERNEL_EXIT_FRAME] * 2
    row = st.analyze(CODEL, ["search", "bbr"], jitter_us=2).table.iloc[1]
    assert row.exit_low_s <= row.exit_s <= row.exit_high_s
    assert row.exit_share == 1


@pytest.mark.parametrize("kind", ["flow", "flight", "transfer", "notes"])
def test_figures_reach_that_exit(kind):
    axes = st.analyze(CODEL, "bbr").plot(kind)
    assert (axes[0] if isinstance(axes, list) else axes).get_xlim()[1] >= 0.7349


def test_on_cubic_it_is_an_estimate():
    assert not st.analyze(DATA / "flows/wired.pcap.gz", "bbr").table.exact[0]


@needs_shared
def test_only_bbr_senders_are_taken_for_bbr():
    paths = SHARED / "captures/paths"
    for name in ("paced", "rival", "wifi"):
        for sender in json.loads((paths / name / "truth.json").read_text())["senders"]:
            assert st.analyze(paths / name / f"{sender}.pcap.gz", "bbr").table.exact[0] == (sender == "bbr")


def test_a_prefix_gives_the_same_acks(tmp_path):
    seen = []

    @dataclass
    class Spy(st.Bbr):
        def on_ack(self, ack):
            seen[-1].append(ack)

    whole = gzip.decompress(CODEL.read_bytes())
    for size in (len(whole), len(whole) // 5):
        seen.append([])
        (tmp_path / "part.pcap").write_bytes(whole[:size])
        st.analyze(tmp_path / "part.pcap", Spy, predict=False)
    assert seen[1][-1].in_recovery
    assert seen[1] == seen[0][: len(seen[1])]


def test_an_exported_log_keeps_the_new_columns(tmp_path):
    flow = st.read(CODEL).flow()
    flow.kernel_log().to_csv(tmp_path / "log.csv", index=False)
    before, after = flow.acks, st.read(tmp_path / "log.csv").flow().acks
    assert rows(after[after.valid], *NEW_COLUMNS) == rows(before[before.valid], *NEW_COLUMNS)


def test_a_logs_sample_is_on_its_next_row(tmp_path):
    (tmp_path / "log.csv").write_text(
        "now_us,bytes_acked,mss,rtt_us,tp_deliver_rate,tp_interval,tp_delivered,lost_pkt,snd_nxt\n"
        "0,1000,1000,50000,0,0,2,0,10000\n"
        "1000,2000,1000,51000,1,50007,3,0,12000\n"
        "2000,3000,1000,52000,2,51009,4,0,14000\n"
    )
    acks = st.read(tmp_path / "log.csv").flow().acks
    # The last row has no next one, so its sample is worked out.
    assert rows(acks, "sample_segments", "sample_interval_us") == [(1, 50_007), (2, 51_009), (3, 52_000)]


def exit_of(rule, per_round, **fields):
    """Each round is one ACK that delivers so many segments in 2^17 us, which is also the RTT."""
    blank = st.Ack(**dict.fromkeys(st.Ack._fields, 0))._replace(mss_bytes=1000, min_rtt_us=1 << 17)
    rule.start()
    for at, count in enumerate(per_round):
        ack = blank._replace(round=at + 1, delivered_segments=sum(per_round[: at + 1]), sample_segments=count)
        ack = ack._replace(sample_interval_us=1 << 17, **{name: values[at] for name, values in fields.items()})
        if found := rule.on_ack(ack):
            return at + 1, found.trigger, found.cwnd_segments
    return None


@pytest.mark.parametrize("kind", [st.Bbr, st.Bbr3])
def test_three_rounds_below_a_quarter_more_end_startup(kind):
    assert exit_of(kind(), [50, 100, 124, 124, 124]) == (5, "plateau", 124)
    assert exit_of(kind(), [50, 100, 124, 124, 125, 125, 125, 125]) == (8, "plateau", 125)
    assert exit_of(kind(), [100] * 5, sample_app_limited=[0, 0, 1, 0, 0]) == (5, "plateau", 100)
    assert exit_of(kind(), [100] * 6, after_timeout=[0, 0, 1, 0, 0, 0]) == (6, "plateau", 100)


@pytest.mark.parametrize(
    ("lost", "ranges", "recovery", "exits"),
    [(9, 6, [0, 1, 1], True), (8, 6, [0, 1, 1], False), (9, 5, [0, 1, 1], False), (9, 6, [0, 0, 1], False)],
)
def test_version_3_also_ends_on_a_round_of_heavy_loss(lost, ranges, recovery, exits):
    """9 of 409 is over 2%, and 8 of 408 is not."""
    fields = {"lost_segments": [0, 0, lost], "lost_ranges": [0, 0, ranges], "in_recovery": recovery}
    assert exit_of(st.Bbr3(), [100, 200, 400], **fields) == ((3, "loss", 400) if exits else None)
    assert exit_of(st.Bbr(), [100, 200, 400], **fields) is None
