"""What the recorded sender ran. Expected values are the kernel's record, or follow from the simulated sender."""

import io
import json

import pandas as pd
import pytest
from kit.commands import FLOWS, SHARED, needs_shared
from kit.files import capture
from kit.simulate import connection

import searchtrace as st

COLUMNS = ["sender_rule", "sender_exit_s", "sender_exit_cwnd_segments", "sender_exit_bdp_ratio", "sender_verdict"]
HYSTART = FLOWS / "wired-hystart-on.pcap.gz"


def row_of(source, rule="search", **options):
    return st.analyze(source, rule, **options).table.iloc[0]


def families(row):
    return {name if name == "hystart++" else name.split("-")[0] for name in row.sender_rule.split(";")}


def test_hystart_is_named_and_placed_on_the_kernels_ack():
    kernel = json.loads((FLOWS / "wired-hystart-on.truth.json").read_text())["flows"][0]["slow_start_end"]
    row = row_of(HYSTART)
    assert families(row) == {"hystart"}
    assert "hystart-6.1" not in row.sender_rule  # It would have left with about half the window.
    assert row.sender_exit_s == pytest.approx(kernel["time_s"], abs=1e-4)
    assert row.sender_exit_cwnd_segments == kernel["cwnd_segments"]


def test_the_senders_exit_is_judged_as_its_rule_is_whatever_rules_are_named():
    own = row_of(HYSTART, "hystart")
    assert (own.sender_exit_s, own.sender_verdict) == (own.exit_s, own.verdict)
    assert own.sender_exit_bdp_ratio == own.exit_bdp_ratio
    assert list(own[COLUMNS]) == list(row_of(HYSTART, "best", paced=True)[COLUMNS])


def test_plain_slow_start_has_no_exit():
    row = row_of(FLOWS / "wired.pcap.gz")
    assert row.sender_rule == "none"
    assert row[COLUMNS[1:]].isna().all()


def test_a_sender_that_is_held_back_is_not_named():
    assert row_of(FLOWS / "wired-small-rwnd.pcap.gz")[COLUMNS].isna().all()


@pytest.mark.parametrize("rule", ["search", "hystart", "best"])
def test_a_sender_that_leaves_where_a_rule_does_is_named_for_it(rule):
    window = row_of(capture(connection(queue=2000)), rule).exit_cwnd_segments
    assert rule in row_of(capture(connection(queue=2000, ssthresh=window))).sender_rule.split(";")


def test_a_receive_window_at_a_rules_exit_is_no_exit():
    window = int(row_of(capture(connection(queue=2000))).exit_cwnd_segments)
    row = row_of(capture(connection(queue=2000, receive_window=window)))
    assert row.valid_until_reason == "end"
    assert pd.isna(row.sender_rule)


def test_a_cached_ssthresh_is_no_rule_but_is_judged():
    result = st.analyze(capture(connection(ssthresh=14, segments=600)), "search", capacity_mbps=8)
    row, sender = result.table.iloc[0], result._analyses[0].sender
    assert pd.isna(row.sender_rule)
    assert row.sender_verdict == "early"
    assert row.sender_exit_bdp_ratio == pytest.approx(14 / 50, abs=0.06)
    assert (sender.kind, sender.rules) == ("unknown", [])
    assert "no known rule" in str(result)


def test_the_analysis_gives_the_rules_themselves():
    sender = st.analyze(HYSTART, "search")._analyses[0].sender
    assert (sender.kind, sender.rules[0]) == ("rule", st.HyStart())


def test_every_command_ends_slow_start_at_the_same_ack():
    row, acks = row_of(HYSTART), st.read(HYSTART).flow().acks
    assert acks.time_s[acks.valid].max() == row.valid_until_s == pytest.approx(row.sender_exit_s, abs=1e-3)
    for _ in ("parsed", "cached"):
        assert list(st.batch(HYSTART, "search", jobs=1).iloc[0][COLUMNS]) == list(row[COLUMNS])


def test_the_view_begins_with_the_sender():
    lines = str(st.analyze(HYSTART)).splitlines()
    assert lines[2].startswith("The sender ran hystart. It left slow start at 0.223 s, with ")


def read_back(file):
    return row_of(io.BytesIO(st.read(file).flow().kernel_log().to_csv(index=False).encode()))


@pytest.mark.parametrize("name", ["wired", "wired-hystart-on"])
def test_an_exported_log_gives_the_same_sender(name):
    file = FLOWS / f"{name}.pcap.gz"
    pd.testing.assert_series_equal(read_back(file)[COLUMNS], row_of(file)[COLUMNS])


@needs_shared
@pytest.mark.parametrize("case", ["lte/hystart++", "paced/hystart", "wifi/search", "lte/best", "deep/bbr"])
def test_real_senders_are_named_without_being_told_of_pacing(case):
    path, sender = case.split("/")
    truth = json.loads((SHARED / f"captures/paths/{path}/truth.json").read_text())
    row = row_of(file := SHARED / f"captures/paths/{case}.pcap.gz")
    assert families(row) == {sender}
    assert row.sender_exit_s == pytest.approx(truth["senders"][sender]["runs"][0]["slow_start_end"]["time_s"], abs=1e-3)
    pd.testing.assert_series_equal(read_back(file)[COLUMNS], row[COLUMNS])


@needs_shared
def test_the_final_exit_of_a_sender_that_ran_hystart_plus_plus_is_measured():
    table = st.analyze(SHARED / "captures/paths/deep/hystart++.pcap.gz", ["hystart++", "hystart++:css_rounds=4"]).table
    assert (table.exit_s[0], table.exit_cwnd_segments[0]) == (pytest.approx(0.981381, abs=1e-4), 499)  # The kernel's
    assert (table.exact[0], table.valid_until_s[0], table.status[1]) == (True, table.exit_s[0], "censored")
    assert table.verdict[0] == table.sender_verdict[0] == "at-chokepoint"


@needs_shared
def test_a_hole_after_the_senders_exit_spoils_only_what_follows_it():
    table = st.analyze(SHARED / "acklogs/geo-no-snd-una-4.csv.gz", ["search", "search-2.0-module", "best"]).table
    assert list(table.exit_frame[:2]) == [1528, 1529]  # By the authors' code. The rows between these are missing.
    assert (list(table.exact[:2]), table.status[2]) == ([True, False], "censored")
    assert "capture-gaps" not in table.warnings[0]


@needs_shared
@pytest.mark.parametrize("name", ["satellite-560ms-bigendian.pcap.gz", "mptcp-iperf-ppp.pcap"])
def test_a_plateau_that_a_rule_meets_by_chance_is_not_named(name):
    assert pd.isna(row_of(SHARED / f"captures/public/bulk-{name}").sender_rule)


def test_a_preset_ssthresh_at_a_small_window_is_no_research_rule():
    slow = {"queue": 2000, "service_us": 4000, "segments": 600}
    window = int(row_of(capture(connection(**slow)), "best-slides").exit_cwnd_segments)
    assert window < 50
    row = row_of(capture(connection(**slow, ssthresh=window)))
    assert "best" not in str(row.sender_rule)
    assert row.valid_until_reason == "sender-exit"


def test_growth_by_segments_shows_and_survives_the_cache_and_a_log():
    file = FLOWS / "wired.pcap.gz"
    assert [st.batch(file, "search", jobs=1).sender_growth[0] for _ in ("parsed", "cached")] == ["segments"] * 2
    assert read_back(file).sender_growth == "segments"
    assert pd.isna(row_of(capture(connection())).sender_growth)  # With an ACK for each segment, the two are the same.


@needs_shared
@pytest.mark.parametrize(("name", "exit_s"), [("027", 2.107), ("245", None), ("254", None), ("257", None)])
def test_a_sender_that_counts_acks_is_judged_by_its_own_growth(name, exit_s):
    """The exits are those of the servers' web100 logs, and an RTT is 0.3 s."""
    result = st.analyze(file := SHARED / f"captures/others/ndt/{name}.pcap.xz", "hystart", predict=False)
    row = result.table.iloc[0]
    assert row.sender_growth == read_back(file).sender_growth == "acks"
    assert "for each ACK" in str(result)
    assert row.sender_exit_s == pytest.approx(exit_s, abs=0.3) if exit_s else pd.isna(row.sender_exit_s)


@needs_shared
@pytest.mark.parametrize(
    "name",
    ["site/stock-called-search.pcap.gz", "others/macos-in-pieces.pcap.xz", "others/freebsd-preset-ssthresh.pcap.xz"],
)
def test_stock_senders_run_no_research_rule(name):
    rules = st.analyze(SHARED / "field" / name, "hystart", flow="all").table.sender_rule
    assert not rules.dropna().astype(str).str.contains(r"search|best|\+\+").any()


@needs_shared
def test_a_sender_that_never_fills_its_window_shows_no_exit():
    assert pd.isna(row_of(SHARED / "field/others/reports-only.pcap.xz", predict=False).sender_exit_s)
