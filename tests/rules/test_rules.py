"""The rules on ACK streams made by hand. Expected values are the papers' and the RFC's, or arithmetic."""

import itertools
from dataclasses import dataclass

import numpy as np
import pytest

import searchtrace as st
from searchtrace.model.ack import ACK_ROW
from searchtrace.rules.catalog import resolve
from searchtrace.sender.replay import AckStream, replay


def run(rule, paced=False, **columns):
    acks = np.zeros(len(columns["time_us"]), ACK_ROW)
    for name, values in (
        {"rtt_us": 100_000, "cwnd_segments": 1000, "frame": range(1, len(acks) + 1)} | columns
    ).items():
        acks[name] = values
    return replay(rule, AckStream(acks, 1000, paced), with_notes=True)


def noted(done, name):
    return [values[name] for _, values in done.notes if name in values]


def per_bin(rule, bin_bytes, bin_us=100_000, **columns):
    """One ACK opens the clock, and one closes each bin."""
    time_us = [0, *(bin_us * n + 1 for n in range(1, len(bin_bytes) + 1))]
    return run(rule, time_us=time_us, acked_bytes=np.cumsum([0, *bin_bytes]), **columns)


WORKED = [1, 2, 4, 8, 16, 16, 16, 16, 16]


def test_search_on_the_papers_worked_example():
    # The paper's first test is on the 5th bin; with `j >= bins` as printed, ours is on the 6th.
    done = per_bin(st.Search(thresh=1.0, window_factor=4.0, bins=4), WORKED)
    assert noted(done, "current_bytes") == [44, 56, 64, 64]
    assert noted(done, "signal") == pytest.approx([16 / 60, 32 / 88, 48 / 112, 64 / 128])
    assert per_bin(st.Search(window_factor=4.0, bins=4), WORKED).exit_index == 7


def test_search_exits_at_the_threshold_itself():
    assert per_bin(st.Search(thresh=0.5, window_factor=4.0, bins=4), WORKED).exit_index == 9


def test_search_interpolates_backwards_in_time():
    done = per_bin(
        st.Search(window_factor=4.0, bins=4), [1000 * size for size in WORKED[:6]], rtt_us=[100_000] * 6 + [125_000]
    )
    assert noted(done, "expected_bytes") == [2000 * (0.25 * 1 + 2 + 4 + 8 + 0.75 * 16)]


def test_search_says_why_it_could_not_test():
    assert "too short to compare" in per_bin(st.Search(), [1] * 5, 35_000).why_not
    assert "longer than the look-back" in per_bin(st.Search(), [1] * 40, rtt_us=[100_000] + [900_000] * 40).why_not


def test_the_module_rolls_back_five_bins():
    # A steady 10 segments a bin has signal 0.5. The first test is at j = 9, so k = 11: the 12th bin.
    done = per_bin(st.Search2Module(interpolate=False), [10_000] * 20, 35_000)
    assert (done.exit_index, done.exit.cwnd_segments) == (12, 1000 - 5 * 10)
    assert (
        per_bin(st.Search2Module(interpolate=False, rollback=False), [10_000] * 20, 35_000).exit.cwnd_segments is None
    )


def test_the_module_skips_a_test_between_equal_windows():
    rising_then_flat = [1000 * 2 ** min(n, 3) for n in range(40)]
    done = per_bin(st.Search2Module(thresh=0.499), rising_then_flat, 35_000)
    assert done.exit is None
    assert "equal" in done.why_not


def steady(rule, gap_after=None, gap_bins=3, count=40, **columns):
    time_us = 35_000 * (np.arange(count) + (gap_bins - 1) * (np.arange(count) > (gap_after or count)))
    acked = 1000 * np.arange(1, count + 1)
    return run(rule, time_us=time_us, acked_bytes=acked, **{"transmitted_bytes": acked, "srtt_us": 100_000} | columns)


def test_search_3_restarts_after_a_gap_and_later_versions_do_not():
    assert steady(st.Search30()).exit_index == 12  # j = k - 2 reaches 10
    assert steady(st.Search30(), gap_after=5).exit_index == 6 + 12
    assert steady(st.Search31(), gap_after=5).exit_index == 10
    assert steady(st.SearchFreeBSD(), gap_after=5).exit_index == 10


def test_search_3_restarts_after_idle_and_3_1_while_application_limited():
    assert steady(st.Search30(), idle_restart=np.arange(40) == 7).exit_index == 7 + 12
    assert steady(st.Search31(), app_limited=np.arange(40) <= 7).exit_index == 7 + 12


def test_the_freebsd_variant_reads_the_smoothed_rtt():
    assert steady(st.SearchFreeBSD(), rtt_us=7).exit_index == 12


def test_search_4_compares_with_what_was_sent_and_names_a_target():
    assert steady(st.Search41()).exit is None
    done = steady(st.Search41(), transmitted_bytes=2000 * np.arange(1, 41))
    assert (done.exit_index, done.exit.cwnd_segments) == (12, 10)  # 3 bins of 1 segment, times 1.25, is below 10.
    limited = steady(st.Search41(), transmitted_bytes=2000 * np.arange(1, 41), app_limited=np.arange(40) == 8)
    assert limited.exit_index == 18


def ideal(rule, rtt_us=lambda number: 100_000, count=150, gap_us=3000, **options):
    """An initial window of 10, one ACK for each segment, and two segments released by each."""
    number = np.arange(1, count + 1)
    return run(
        rule,
        time_us=100_000 + gap_us * number,
        rtt_us=[rtt_us(n) for n in number],
        acked_bytes=1000 * number,
        sent_bytes=1000 * (8 + 2 * number),
        cwnd_segments=9 + number,
        cwnd_growth=1,
        **options,
    )


@pytest.mark.parametrize(
    ("rule", "first_samples", "windows"),
    [
        ("hystart-4.19", [12, 32, 72], [29, 49, 89]),
        ("hystart-4.19:rtt_update=true", [12, 32, 72], [29, 49, 89]),
        ("hystart-4.19:round_start=true", [11, 29, 65], [28, 46, 82]),
        ("hystart-4.19:rtt_update=true,round_start=true", [11, 29, 65], [28, 46, 82]),
        ("hystart-5.10", [12, 32, 72], [29, 49, 89]),
        ("hystart-6.1", [23, 55, 119], [24, 40, 72]),
        ("hystart", [11, 31, 71], [28, 48, 88]),
    ],
)
def test_where_each_hystart_turns_its_rounds(rule, first_samples, windows):
    notes = [(index + 1, values) for index, values in ideal(resolve(rule)[0]).notes if "sampling" in values]
    rounds = [list(group) for _, group in itertools.groupby(notes, lambda note: note[1]["round"])]
    assert [group[0][0] for group in rounds[1:4]] == first_samples
    assert [9 + group[8][0] for group in rounds if len(group) > 8][:3] == windows


def test_hystart_fires_on_the_ninth_sample_above_the_margin():
    done = ideal(st.HyStart(), lambda n: 100_000 if n < 31 else 112_501)
    assert (done.exit_index + 1, done.exit.trigger) == (39, "rtt-rose")
    assert ideal(st.HyStart(), lambda n: 100_000 if n < 31 else 112_500).exit is None
    assert ideal(st.HyStart(delay=False), lambda n: 100_000 if n < 31 else 200_000).exit is None


def test_bruhns_exit_at_40_when_the_minimum_falls_and_his_patch_for_it():
    def rtt_us(number):
        return 20_000 if number == 31 else 30_000

    done = ideal(st.HyStart419(), rtt_us, count=31)
    assert (9 + done.exit_index + 1, done.exit.trigger) == (40, "min-rtt-fell")
    assert ideal(st.HyStart419(rtt_update=True), rtt_us, count=31).exit is None


def test_the_ack_train_limit_is_half_the_rtt_unless_paced():
    # Round 3 opens on ACK 31 and round 4 on ACK 71; ACKs are 2 ms apart.
    assert ideal(st.HyStart(), gap_us=2000).exit_index + 1 == 31 + 26
    assert ideal(st.HyStart(), gap_us=2000, paced=True).exit_index + 1 == 71 + 51
    assert ideal(st.HyStart(), gap_us=2000).exit.trigger == "train"
    assert ideal(st.HyStart(), gap_us=2001).exit is None
    assert ideal(st.HyStart(train=False), gap_us=2000).exit is None


def test_hystart_plus_plus_enters_on_the_eighth_sample_and_exits_five_rounds_on():
    done = ideal(st.HyStartPlusPlus(), lambda n: 100_000 if n < 11 else 112_500, count=700)
    assert (done.action_index + 1, done.slows_sender) == (18, True)
    assert done.exit_index + 1 == 631  # Rounds open on ACKs 11, 31, 71, 151, 311 and 631.
    assert done.exit.cwnd_segments == 10 + 18 + (630 - 18) // 4
    assert ideal(st.HyStartPlusPlus(), lambda n: 100_000 if n < 11 else 112_499).action_index is None


def test_hystart_plus_plus_resumes_and_can_enter_again_on_the_next_ack():
    done = ideal(st.HyStartPlusPlus(), lambda n: 100_000 if n < 11 else 119_000 if n == 20 else 120_000, count=30)
    assert [(index + 1, values["conservative"]) for index, values in done.notes] == [
        (18, True),
        (20, False),
        (21, True),
    ]
    assert "1 resume" in done.why_not


def test_best_estimates_after_the_fourth_round_and_exits_when_the_window_gets_there():
    done = ideal(st.Best(), count=500, gap_us=200)  # 40 Mb/s for 100 ms is 500 segments.
    assert (done.action_index + 1, done.slows_sender) == (152, False)
    assert (done.exit_index + 1, done.exit.cwnd_segments) == (490, 500)


def test_best_on_the_slides_decides_after_the_first_round():
    assert ideal(st.BestSlides(), gap_us=200).action_index + 1 == 12


def test_best_wraps_as_the_module_does_and_says_so():
    done = ideal(st.Best(), lambda n: 600_000, count=200, gap_us=1)
    assert f"{8000 * 600_000 % 2**32 // 8000 % 2**16} segments" in done.action
    assert "wrapped from 600000" in done.action


def test_best_never_acts_below_one_megabit():
    assert "below 1 Mb/s" in ideal(st.Best(), count=2000, gap_us=8001).why_not


def test_the_users_instance_is_never_changed():
    @dataclass(frozen=True)
    class Collects(st.ExitRule):
        seen: list

        def on_ack(self, ack):
            self.seen.append(ack)
            return st.Exit("third") if len(self.seen) == 3 else None

    rule = Collects([])
    assert [ideal(rule).exit_index, ideal(rule).exit_index, rule.seen] == [2, 2, []]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("serach", "Did you mean 'search'"),
        ("search:tresh=0.3", "Did you mean 'thresh'"),
        ("search:thresh=35", "from 0 to 1"),
        ("search:thresh=nan", "Give a number"),
        ("search:thresh=0,3", "not key=value"),
        ("search:bins=2.5", "whole number"),
        ("search:bins=0", "from 1 to"),
        ("hystart:train=maybe", "true or false"),
        ("search:bins=5,bins=6", "twice"),
    ],
)
def test_a_wrong_rule_names_the_remedy(text, message):
    with pytest.raises(st.UsageError, match=message):
        resolve(text)


def test_parameters_are_checked_in_python_too():
    with pytest.raises(st.UsageError, match="from 0 to 1"):
        st.Search(thresh=-1)
    assert resolve([" Search : thresh = .3 ", st.Search(thresh=0.3)]) == [st.Search(thresh=0.3)]
    assert st.Search(thresh=np.float64(0.3), bins=np.int64(5)) == st.Search(thresh=0.3, bins=5)


def test_a_users_rule_is_copied_as_its_class_says():
    @dataclass
    class Restored(st.ExitRule):
        frame: int = 1

        def __setstate__(self, state):
            self.frame = state["frame"] + 2

        def on_ack(self, ack):
            return st.Exit() if ack.frame == self.frame else None

    assert run(Restored(), time_us=[10, 20, 30, 40]).exit_index == 2


def test_a_rule_wakes_at_the_time_that_it_named_however_many_acks_pass():
    class Sleeper(st.ExitRule):
        def on_ack(self, ack):
            self.note(time_us=ack.time_us)
            self.skip_until(ack.time_us + 1000 if ack.time_us < 3000 else 0)

    assert noted(run(Sleeper(), time_us=range(3003)), "time_us") == [0, 1000, 2000, 3000, 3001, 3002]
