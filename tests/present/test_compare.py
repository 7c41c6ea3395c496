"""Paired comparisons, on rows whose answers can be worked out by hand."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest
from kit.commands import CAMPAIGN, ROOT, rows_of, searchtrace

import searchtrace as st

LTE = CAMPAIGN / "lte"


def replays(**goodputs):
    """A flow for each place in the lists. A word in place of a goodput is the status of a run with no exit."""
    return pd.DataFrame(
        {
            "file": f"run{at}",
            "algorithm": rule,
            "rule": rule,
            "params": "",
            "status": value if isinstance(value, str) else "exited",
            "verdict": {"loss-first": "late", "censored": "unknown", "unfit": None}.get(value, "at-chokepoint"),
            **dict.fromkeys(("goodput_mbps", "exit_s", "headroom_s"), None if isinstance(value, str) else value),
        }
        for rule, values in goodputs.items()
        for at, value in enumerate(values)
    )


def only(runs, value="goodput_mbps", **options):
    (line,) = st.compare(runs, values=value, **options).itertuples()
    return line


def test_rules_are_paired_by_flow_whatever_the_order_of_the_rows():
    runs = replays(a=[1, 2, 30, 100, 100, "unfit"], b=[3, 2, 29, "censored", "censored", "unfit"])
    line = only(runs.sample(frac=1, random_state=0), rules=["a", "b"])
    assert (line.pairs, line.left_out, line.median_difference) == (3, 3, 0)  # Unpaired, it would be 3 - 30.
    assert (line.wins, line.losses, line.ties, line.kind) == (1, 1, 1, "replayed")
    assert line.left_out_why == "2 where b did not exit before the sender did; 1 where both met an unfit flow"


def test_five_pairs_give_no_interval_and_six_their_whole_range():
    few = only(replays(a=[0] * 5, b=[1, 2, 3, 4, 5]))
    assert np.isnan([few.difference_low, few.difference_high, few.p_value]).all()
    assert "too few" in few.note
    six = only(replays(a=[0] * 6, b=[1, 2, 3, 4, 5, 9]))
    assert (six.difference_low, six.median_difference, six.difference_high, six.p_value) == (1, 3.5, 9, 2 / 2**6)


def test_seven_pairs_that_the_sign_test_cannot_tell_apart_include_zero():
    line = only(replays(a=[10] * 7, b=[9, 11, 12, 13, 14, 15, 16]))
    assert (line.difference_low, line.p_value) == (-1, 16 / 2**7)


def test_a_seed_gives_one_interval_whatever_the_order():
    runs = replays(a=[0] * 40, b=np.random.default_rng(1).normal(size=40))
    pd.testing.assert_frame_equal(st.compare(runs, ["a", "b"], seed=3), st.compare(runs[::-1], ["a", "b"], seed=3))


def test_a_value_with_no_better_direction_has_no_winner():
    line = only(replays(a=[1, 1, 5], b=[2, 3, 4]), "exit_s")
    assert (line.higher, line.lower) == (2, 1)
    assert pd.isna([line.wins, line.losses, line.better]).all()


def test_a_late_rule_loses_at_the_chokepoint_and_a_censored_one_is_left_out():
    line = only(replays(a=[1, 1, 1], b=[1, "loss-first", "censored"]), "at_chokepoint")
    assert (line.pairs, line.losses, line.ties, line.baseline_mean, line.rule_mean) == (2, 1, 1, 1, 0.5)


def test_repeated_rows_count_once_and_those_that_disagree_not_at_all():
    runs = replays(a=[1, 1], b=[2, 2])
    assert only(pd.concat([runs, runs])).pairs == 2
    other = replays(a=[1, 1], b=[2, 7])
    assert only(pd.concat([runs, other])).left_out_why == "1 where b had rows that disagree"
    twice = st.compare(pd.concat([runs.assign(kind="x"), other.assign(kind="y")]), values="exit_s", by="kind")
    assert (list(twice.by_kind), list(twice.median_difference)) == (["x", "y"], [1, 3.5])


def test_a_column_that_differs_by_rule_neither_parts_a_pair_nor_its_group():
    runs = replays(a=[1, 1], b=[2, "loss-first"]).assign(remark=list("wxyz"))
    line = only(runs, "at_chokepoint", by="verdict")
    assert (line.verdict, line.pairs) == ("at-chokepoint", 2)


def test_predictions_are_paired_at_each_size_and_resends_once():
    runs = pd.DataFrame(
        {"file": "f", "algorithm": rule, "rule": rule, "status": "predicted", "size_mb": size, "predicted_s": time_s}
        for rule, size, time_s in [("a", 1, 2), ("a", 5, 10), ("b", 1, 3), ("b", 5, 6)]
    ).assign(predicted_resends=[0, 0, 9, 9])
    found = st.compare(runs, values=["predicted_s", "predicted_resends"])
    assert found[["size_mb", "median_difference", "wins"]].to_numpy().tolist() == [[1, 1, 0], [5, -4, 1], [5, 9, 0]]
    assert list(found.median_change[:2]) == [0.5, -0.4]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rules": ["a"]}, "two different rules"),
        ({"rules": ["a", "c"]}, "no rule 'c'"),
        ({"values": "exit"}, "Did you mean 'exit_s'"),
        ({"values": "transfer_s"}, "cannot be compared on transfer_s"),
        ({"values": "predicted_s"}, "these rows are replayed"),
        ({"by": "link"}, "no label 'link'"),
        ({"by": "algorithm"}, "no need to group"),
        ({"seed": -1}, "seed"),
        ({"capacity_mbps": 5}, "give the captures"),
    ],
)
def test_what_cannot_be_compared_is_refused(options, message):
    with pytest.raises(st.UsageError, match=message):
        st.compare(replays(a=[1], b=[2]), **options)


def test_pooled_senders_are_warned_of():
    runs = replays(a=[1, 1], b=[2, "censored"]).assign(sender_rule=["none", "hystart"] * 2, headroom_rtts=1.0)
    for call in (st.compare, st.summarize):
        with pytest.warns(UserWarning, match=r"pooled in these flows \(hystart, none\)"):
            call(runs)
        with warnings.catch_warnings(action="error"):
            call(runs, by="sender_rule")
            call(runs.assign(sender_rule=["hystart;hystart-6.1", "hystart"] * 2))
            call(runs.assign(sender_rule=[None, "hystart"] * 2))


def test_captures_and_their_saved_rows_give_the_same_table():
    rules, runs = ["hystart", "search:thresh=0.35", st.Search(thresh=0.3)], LTE / "hystart-off"
    st.batch(runs, rules, jobs=1).to_csv("runs.csv")
    direct = st.compare(runs, rules, by="dst", jobs=1)
    assert list(direct.rule[:2]) == ["search", "search:thresh=0.3"]
    assert set(direct.pairs) == {6}
    pd.testing.assert_frame_equal(direct, st.compare("runs.csv", rules, by="dst"))


def test_rows_of_the_first_release_are_compared():
    assert st.compare(ROOT / "tests/stored/0.1.0.csv", by="sender_rule").pairs.any()


def test_predicted_values_are_compared_from_the_rows_of_whatif_alone():
    with pytest.raises(st.UsageError, match=r"whatif -o rows\.csv"):
        st.compare(LTE / "hystart-on/run1.pcap.gz", values="predicted_s")
    with pytest.warns(UserWarning, match="my_sender"), pytest.raises(st.UsageError, match="one kind at a time"):
        st.compare([ROOT / f"tests/stored/0.2.0-{kind}.csv" for kind in ("batch", "whatif")])


def test_users_text_stays_text_in_each_format():
    label = r"=[a]_b|<i>&50%\x"
    replays(a=[1, 3], b=[2, 1]).assign(link=label).to_csv("runs.csv", index=False)
    shown = {
        form: searchtrace("compare", "runs.csv", "--by", "link", "--value", "exit_s", "--format", form).stdout
        for form in ("table", "csv", "json", "latex", "markdown")
    }
    assert "-0.500 (too few pairs)" in shown["table"]
    assert "Neither higher nor lower is better" in shown["table"]
    assert rows_of(shown["csv"])[0]["link"] == f"'{label}"
    (line,) = json.loads(shown["json"])
    assert (line["link"], line["pairs"], line["difference_low"], line["wins"]) == (label, 2, None, None)
    assert r"={[}a{]}\_b\textbar{}\textless{}i\textgreater{}\&50\%\textbackslash{}x &" in shown["latex"]
    assert r"| =\[a\]\_b\|\<i\>\&50%\\x |" in shown["markdown"]


def test_one_sender_is_one_group_whatever_else_explains_it():
    runs = replays(a=[1, 1, 1], b=[2, 2, 2]).assign(sender_rule=["search;search-3.1", "search", None] * 2)
    found = st.compare(runs, values="exit_s", by="sender_rule")
    assert found[["sender_rule", "pairs"]].to_numpy().tolist() == [["search", 2], ["unknown", 1]]


def test_a_report_groups_by_a_column_of_the_flow_but_not_of_a_rule():
    file = LTE / "search/run1.pcap.gz"
    page = st.report(file, "a.html", ["hystart", "search"], by="dst,sender_rule", jobs=1, addresses=True).read_text()
    assert "dst 192.0.2.2" in page
    with pytest.raises(st.UsageError, match="exit_s differs from rule to rule"):
        st.report(file, "b.html", ["hystart", "search"], by="exit_s", jobs=1)


def test_the_manual_shows_real_output():
    options = ["-a", "hystart", "-a", "search", "--value", "at_chokepoint,goodput_mbps", "-j", 1]
    table, _ = searchtrace("compare", CAMPAIGN / "geo/hystart-off", *options).stdout.split("\n\n")
    assert table in (ROOT / "docs/campaigns.md").read_text()


def test_predictions_of_several_responses_are_compared_without_their_pauses():
    video = ROOT / "data/web/video/cubic.pcap.gz"
    searchtrace("whatif", video, "-a", "hystart", "-a", "search", "--runs", 1, "-j", 1, "-o", "rows.csv")
    shown = searchtrace("compare", "rows.csv").stdout
    assert "time in responses (s)" in shown
    assert "resends (segments)" in shown
    assert "download (s)" not in shown
    assert "download (s)" in searchtrace("compare", "rows.csv", "--value", "predicted_s").stdout
    assert list(st.compare("rows.csv")["value"][:2]) == ["predicted_busy_s", "predicted_s"]
