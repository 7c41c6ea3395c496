"""A user may subclass a built-in rule, or drive one by hand."""

from dataclasses import dataclass

import pytest

import searchtrace as st
from searchtrace.rules.catalog import BUILT_IN


@pytest.mark.parametrize("built_in", BUILT_IN.values())
def test_a_users_subclass_of_a_built_in_rule(built_in):
    @dataclass
    class Mine(built_in):
        most_segments: int = 10**9

        def on_ack(self, ack):
            return st.Exit("capped") if ack.cwnd_segments >= self.most_segments else super().on_ack(ack)

    table = st.analyze(st.sample(), [built_in, Mine, Mine(most_segments=1)]).table
    assert list(table.algorithm) == [built_in.name, "Mine", "Mine"]
    theirs, same, capped = (row[["status", "exit_s", "reason"]].fillna(-1).tolist() for _, row in table.iterrows())
    assert (same, capped[0], capped[2]) == (theirs, "exited", "capped")


def ack(number):
    """Rounds have ten ACKs. The RTT is 100 ms in the first round and 120 ms after it."""
    blank = st.Ack(**dict.fromkeys(st.Ack._fields, 0))._replace(segments=1, cwnd_segments=10, mss_bytes=1000)
    return blank._replace(
        time_us=10_000 * number,
        rtt_us=100_000 if number <= 10 else 120_000,
        acked_bytes=1000 * number,
        sent_bytes=1000 * (number + 9),
    )


def test_a_rule_can_be_driven_by_hand():
    # The rise of 20 ms passes 100 / 8, so round 2 turns conservative. Five such rounds end as round 7 begins.
    rule = st.HyStartPlusPlus()
    rule.start()
    assert next(number for number in range(1, 100) if rule.on_ack(ack(number))) == 61
    for kind in BUILT_IN.values():
        rule = kind()
        rule.start()
        assert rule.on_ack(ack(1)) is None
