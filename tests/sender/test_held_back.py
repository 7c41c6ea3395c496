"""Senders whose flight stops growing for a reason other than an exit, and one that is not modelled."""

import heapq
import random

import pandas as pd
import pytest
from kit.files import capture
from kit.script import Seg, handshake
from kit.simulate import MSS, connection

import searchtrace as st


def paced(gap_us, window, rtt_us=60_000, segments=600, burst=1, jitter_us=0):
    """A sender on a 20 Mb/s link. Both limits are functions of what was delivered and the best rate, in segments/µs."""
    segs, arrivals, noise = handshake(rtt_us), [], random.Random(1)
    now_us = due_us = free_us = heard_us = sent = acked = 0
    best = 10 / rtt_us
    while acked < segments:
        may_send = sent < segments and sent - acked + burst <= window(acked, best)
        if may_send and (not arrivals or due_us < arrivals[0][0]):
            now_us = max(now_us, due_us)
            for _ in range(burst):
                segs.append(Seg(round(now_us), True, 1 + sent * MSS, MSS))
                free_us, sent = max(free_us, now_us) + 400, sent + 1
                since_us = heard_us if sent - acked > 1 else now_us
                heapq.heappush(arrivals, (free_us + rtt_us - 400 + noise.uniform(0, jitter_us), acked, since_us))
            due_us = now_us + burst * gap_us(sent, best)
        else:
            now_us, acked_then, since_us = heapq.heappop(arrivals)
            acked, heard_us = acked + 1, now_us
            best = max(best, (acked - acked_then) / (now_us - since_us))
            segs.append(Seg(round(now_us), False, ack=1 + acked * MSS))
    return segs


def result(segs):
    analysis = st.analyze(capture(segs))
    return analysis.table.iloc[0], " ".join(warning.message for warning in analysis.warnings)


def assert_held(row):
    assert row[["sender_rule", "sender_exit_s"]].isna().all()
    assert (row.valid_until_reason, "sender-limited" in row.warnings) == ("end", True)


def slow_start(acked, _):
    return 10 + acked


@pytest.mark.parametrize(
    "path",
    [{}, {"burst": 2}, {"jitter_us": 8000}, {"segments": 130}, {"rtt_us": 20_000}, {"rtt_us": 200_000}],
    ids=str,
)
def test_a_pacing_limit_is_no_exit(path):
    """As with SO_MAX_PACING_RATE: 4 Mb/s is a segment every 2 ms, and Linux does not pace its first ten."""
    row, said = result(paced(lambda sent, _: 2000 * (sent >= 10), slow_start, **path))
    assert_held(row)
    assert "a fixed 4 Mb/s" in said


def test_a_pacing_limit_above_the_links_rate_is_no_exit_though_the_flight_grows():
    assert_held(result(paced(lambda *_: 320, slow_start, segments=3000))[0])


@pytest.mark.parametrize(("buffer", "rounds"), [(16, 14), (40, 6), (200, 14)])
def test_a_full_send_buffer_is_no_exit(buffer, rounds):
    row, said = result(paced(lambda *_: 0, lambda acked, _: min(10 + acked, buffer), segments=rounds * buffer))
    assert_held(row)
    assert f"stayed at {buffer} segments" in said


@pytest.mark.parametrize("ssthresh", [14, 30, 100])
def test_a_window_that_goes_on_growing_slowly_is_an_exit(ssthresh):
    row, _ = result(connection(ssthresh=ssthresh))
    assert row.sender_exit_cwnd_segments == pytest.approx(ssthresh, abs=3)


@pytest.mark.parametrize("segments", [250, 1500], ids=["ends in startup", "ends later"])
@pytest.mark.parametrize(("gain", "window_gain", "is_bbr"), [(2.885, 2.885, True), (2.77, 2, False)])
def test_bbr_version_3_is_given_no_other_senders_name(gain, window_gain, is_bbr, segments):
    def window(acked, best):
        return min(10 + acked, max(20, window_gain * best * 60_000 + 6))

    row, _ = result(paced(lambda _, best: 1 / (0.99 * gain * best), window, segments=segments))
    assert row.sender_rule == "bbr" if is_bbr else pd.isna(row.sender_rule)
