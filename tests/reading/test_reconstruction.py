"""The ACK stream as Linux sees it. Each expectation is worked out by hand from the script."""

import pandas as pd
import pytest
from kit.files import capture
from kit.script import Seg, handshake, parse

import searchtrace as st


def flow_of(script, shake=None, **how):
    return st.read(capture((shake or handshake()) + parse(script), **how)).flow()


def samples(flow):
    return list(zip(flow.acks.acked_bytes, flow.acks.rtt_us / 1000, strict=True))


def row_of(flow):
    return flow.replay("search", force=True).table.iloc[0]


def codes(flow):
    return [warning.code for warning in flow.replay("search", force=True).warnings]


@pytest.mark.parametrize("isn", [0, 2**32 - 1500], ids=["plain", "wraps"])
def test_ack_of_a_retransmission_gives_no_sample(isn):
    flow = flow_of(
        """
        0.000 > 1:1001
        0.001 > 1001:2001
        0.100 < ack 1001
        0.400 > 1001:2001
        0.500 < ack 2001    # Neither 100 nor 499 ms
    """,
        isn=isn,
    )
    assert samples(flow) == [(1000, 100)]


@pytest.mark.parametrize("tick_origin", [10**6, 2**32 - 200], ids=["plain", "wraps"])
def test_a_timestamp_says_which_copy_was_acknowledged(tick_origin):
    flow = flow_of(
        """
        0.000 > 1:989
        0.001 > 989:1977
        0.100 < ack 989 ecr 0
        0.400 > 989:1977
        0.507 < ack 1977 ecr 400
    """,
        timestamps=True,
        tick_origin=tick_origin,
    )
    assert samples(flow) == [(988, 100), (1976, 107)]


def test_a_delayed_ack_is_timed_from_its_newest_segment_and_smoothed_from_its_oldest():
    flow = flow_of("""
        0.000 > 1:1001
        0.040 > 1001:2001
        0.180 < ack 2001
    """)
    assert samples(flow) == [(2000, 140)]
    assert flow.acks.srtt_us[0] == 100_000 + (180_000 - 100_000) // 8
    assert flow.acks.segments[0] == 2


def test_a_sack_gives_a_sample_and_no_growth():
    flow = flow_of("""
        0.000 > 1:10001
        0.100 < ack 1001
        0.110 < ack 1001 sack 2001:4001
        0.111 < ack 1001 sack 2001:4001    # Nothing new
        0.120 < ack 4001                   # Reordered, not lost
    """)
    assert samples(flow) == [(1000, 100), (1000, 110), (4000, 120)]
    assert list(flow.acks.segments) == [1, 2, 1]
    assert list(flow.acks.cwnd_segments) == [10, 11, 11]
    assert pd.isna(row_of(flow).first_loss_s)


def test_an_ack_inside_an_offload_burst_gives_a_sample():
    flow = flow_of("""
        0.000 > 1:10001
        0.100 < ack 2001
        0.101 > 10001:14001
        0.103 < ack 10001
    """)
    assert samples(flow) == [(2000, 100), (10000, 103)]
    assert list(flow.acks.sent_bytes) == [10000, 14000]
    assert list(flow.acks.cwnd_growth) == [2, 8]


def test_the_window_grows_only_while_it_is_half_used():
    flow = flow_of("""
        0.000 > 1:10001
        0.100 < ack 10001
        0.101 > 10001:12001
        0.201 < ack 12001
        0.202 > 12001:14001
        0.302 < ack 14001
    """)
    assert list(flow.acks.cwnd_segments) == [10, 20, 20]


def test_pacing_rate_is_twice_the_window_in_each_smoothed_rtt():
    flow = flow_of("""
        0.000 > 1:10001
        0.100 < ack 1001
        0.100 < ack 2001
    """)
    assert list(flow.acks.pacing_rate) == [2 * 10 * 1000 * 10, 2 * 11 * 1000 * 10]


def test_an_idle_restart_halves_the_window_for_each_timeout():
    flow = flow_of("""
        0.000 > 1:10001
        0.100 < ack 10001
        0.100 > 10001:30001
        0.200 < ack 30001      # The window is now 40.
        0.500 > 30001:50001    # One RTO of 300 ms since the last send
        0.600 < ack 50001
    """)
    assert list(flow.acks.cwnd_segments) == [10, 20, 20]


def test_half_the_senders_turnaround_is_added_to_each_sample():
    flow = flow_of("""
        0.000000 > 1:10001
        0.100000 < ack 1001
        0.100020 > 10001:12001
        0.101000 < ack 2001
    """)
    assert list(flow.acks.rtt_us) == [100_010, 101_010]


def test_window_updates_old_acks_and_the_peers_data_are_no_samples_or_duplicates():
    flow = flow_of("""
        0.000 > 1:4001
        0.100 < ack 2001
        0.101 < ack 1001
        0.102 < ack 2001 win 61000
        0.103 < 1:101 ack 2001
        0.104 < 101:201 ack 4001
    """)
    assert samples(flow) == [(2000, 100), (4000, 104)]


LOSS = """
    0.000 > 1:1001
    0.002 > 1001:2001
    0.003 > 2001:12001
    0.100 < ack 1001
    0.103 < ack 1001 sack 2001:5001
    0.104 > 1001:2001
"""


def test_first_loss_is_the_retransmission_however_soon_it_comes():
    row = row_of(flow_of(LOSS + "0.204 < ack 12001"))
    assert (row.first_loss_s, row.first_loss_frame, row.first_loss_sent_s) == (0.104, 9, 0.002)
    assert (row.valid_until_s, row.valid_until_reason) == (0.104, "loss")


@pytest.mark.parametrize(
    "proof",
    [
        "0.204 < ack 12001 ecr 104 \n 0.205 < ack 12001 sack 1001:2001",
        "0.105 < ack 12001 ecr 104",
        "0.190 < ack 12001 ecr 2",
    ],
    ids=["d-sack", "acknowledged too soon", "echoes the original"],
)
def test_a_needless_resend_is_no_loss(proof):
    flow = flow_of(LOSS + proof, handshake(mss=1012), timestamps=True)
    assert pd.isna(row_of(flow).first_loss_s)
    assert "needless-resend" in codes(flow)
    assert row_of(flow).transfer_bytes == 12000


def test_an_echo_that_was_never_ours_proves_nothing():
    flow = flow_of(LOSS + "0.204 < ack 12001 ecr -900000", handshake(mss=1012), timestamps=True)
    assert row_of(flow).first_loss_s == 0.104


PROBE = """
    0.000 > 1:11001
    0.001 > 11001:12001
    0.100 < ack 11001
    0.300 > 11001:12001
"""


def test_a_tail_loss_probe_that_a_d_sack_answers_is_no_loss():
    row = row_of(flow_of(PROBE + "0.380 < ack 12001 \n 0.400 < ack 12001 sack 11001:12001"))
    assert pd.isna(row.first_loss_s)
    assert pd.isna(row.headroom_s)


def test_a_tail_loss_probe_with_no_d_sack_repaired_a_loss():
    assert row_of(flow_of(PROBE + "0.400 < ack 12001")).first_loss_s == 0.3


def test_the_loss_that_a_probe_reveals_is_the_next_retransmission():
    row = row_of(
        flow_of("""
        0.000 > 1:11001
        0.001 > 11001:12001
        0.100 < ack 9001
        0.300 > 11001:12001
        0.400 < ack 9001 sack 11001:12001
        0.401 > 9001:10001
    """)
    )
    assert row.first_loss_s == 0.401


@pytest.mark.parametrize(
    "probe",
    [
        "0.100 < ack 12001 \n 9.000 > 12000:12001 \n 9.100 < ack 12001",
        "0.100 < ack 12001 \n 9.000 > seq 12000 \n 9.100 < ack 12001",
        "0.100 < ack 12001 win 0 \n 0.4 > 12001:12002 \n 0.5 < ack 12001 win 0 \n 1.0 > 12001:12002",
        "0.100 < ack 12001 win 0 \n 0.4 > seq 12000 \n 0.5 < ack 12001 win 0",
    ],
    ids=["keep-alive", "empty keep-alive", "zero-window probe", "empty zero-window probe"],
)
def test_keep_alives_and_window_probes_are_neither_loss_nor_samples(probe):
    flow = flow_of(f"0.000 > 1:12001 \n {probe} \n 10.000 > 12001:13001 \n 10.100 < ack 13001")
    assert samples(flow) == [(12000, 100), (13000, 100)]
    assert row_of(flow).resent_packets == 0


def test_resends_are_counted_in_segments():
    """One offloaded packet resends three segments. Another resends one and a half, and goes on with new data."""
    flow = flow_of(
        """
        0.000 > 1:12501
        0.100 < ack 8001
        0.500 > 8001:11001
        0.600 < ack 11001
        0.600 > 11001:14501
        0.700 < ack 14501
    """
    )
    assert (row_of(flow).resent_packets, row_of(flow).resent_segments) == (2, 5)
    assert flow.responses.resends.sum() == 5


def test_classic_ecn_ends_slow_start_apart_from_loss():
    script = "0.000 > 1:12001 \n 0.100 < ack 1001 \n 0.110 < ack 2001 flags E \n 0.120 < ack 12001"
    row = row_of(flow_of(script, handshake(syn="SEC", syn_ack="SAE")))
    assert (row.valid_until_reason, row.valid_until_s, row.first_ecn_s) == ("ecn", 0.11, 0.11)
    assert (row.status, row.verdict) == ("loss-first", "late")
    assert pd.isna(row.first_loss_s)


def test_accurate_ecn_is_a_counter_that_starts_at_five():
    script = "0.000 > 1:12001 \n 0.100 < ack 1001 flags NE \n 0.110 < ack 2001 flags NE \n 0.120 < ack 12001 flags NC"
    assert row_of(flow_of(script, handshake(syn="SECN", syn_ack="SAC"))).first_ecn_s == 0.12


def test_a_resent_syn_is_no_loss_and_gives_no_smoothed_rtt():
    shake = handshake()
    shake[:0] = [Seg(seg.us - 10**6, *list(vars(seg).values())[1:]) for seg in shake[:2]]
    flow = flow_of("0.000 > 1:12001 \n 0.120 < ack 12001", shake)
    assert (flow.acks.srtt_us[0], row_of(flow).initial_rtt_ms) == (120_000, 120)
    assert pd.isna(row_of(flow).first_loss_s)


def client_opens(syn_size=0, accepted=0):
    options = (("MSS", 1000), ("WScale", 7), *[("TFO", (1, 2))] * bool(syn_size))
    return [
        Seg(-100_000, True, 0, syn_size, flags="S", options=options),
        Seg(0, False, 0, ack=1 + accepted, flags="SA", options=options[:2]),
    ]


def test_the_sender_may_be_the_client():
    flow = flow_of("0.000 > 1:12001 \n 0.100 < ack 12001", client_opens())
    assert (row_of(flow).sport, samples(flow), flow.warnings) == (5201, [(12000, 100)], [])


def test_fast_open_data_starts_after_the_syn_and_is_time_zero():
    flow = flow_of("0.000 > 501:12501 \n 0.100 < ack 12501", client_opens(500, accepted=500))
    assert (list(flow.acks.time_s), samples(flow)) == ([0.2], [(12500, 100)])


def test_refused_fast_open_data_is_resent_without_loss():
    flow = flow_of("0.000 > 1:12001 \n 0.100 < ack 12001", client_opens(500))
    assert (row_of(flow).resent_packets, samples(flow)) == (0, [(12000, 100)])


@pytest.mark.parametrize(
    ("sizes", "flags", "mss_bytes"),
    [([900] * 4, "", 900), ([1800, 1800, 2700, 2700], "P", 900), ([900] * 4, "P", 1000), ([14_500] * 4, "P", 1000)],
    ids=["a small MTU", "the same, with offload", "short writes", "long writes"],
)
def test_the_mss_is_below_the_offer_only_where_the_path_holds_it_there(sizes, flags, mss_bytes):
    data = [Seg(at, True, 1 + sum(sizes[:at]), size, flags="A" + flags) for at, size in enumerate(sizes)]
    flow = st.read(capture([*handshake(), *data, Seg(100_000, False, ack=1 + sum(sizes))])).flow()
    assert row_of(flow).mss_bytes == mss_bytes


def test_a_sender_that_fills_the_offered_mss_despite_its_options():
    flow = flow_of("0.000 > 1:1001 \n 0.000 > 1001:2001 \n 0.100 < ack 2001", timestamps=True)
    assert row_of(flow).mss_bytes == 1000
