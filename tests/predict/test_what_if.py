"""The what-if as users meet it: its rows, views, figure, campaigns and refusals."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from kit.commands import CAMPAIGN, SHARED, needs_shared, rows_of, searchtrace
from kit.files import capture
from kit.simulate import connection

import searchtrace as st
from searchtrace.evaluate.analysis import Options
from searchtrace.predict.what_if_request import checked_request

RUN = CAMPAIGN / "lte/hystart-on/run1.pcap.gz"
# 1 MB a second, and a queue that nothing here fills
PATH = st.PathModel(mbps=8, rtt_ms=20, queue_bytes=1e8)


@dataclass
class Sets(st.ExitRule):
    window: float = 1

    def on_ack(self, ack):
        self.set_window(self.window)


class Raises(st.ExitRule):
    def on_ack(self, ack):
        raise KeyError("oops")


@pytest.fixture(scope="module")
def guess():
    return st.what_if(RUN, ["none", "hystart", "search:thresh=0.3"], sizes_mb=[1, 0.5], runs=3)


def test_a_row_for_each_rule_and_size_beside_what_was_measured(guess):
    table = guess.table
    assert list(table.rule) == ["none", "none", "hystart", "hystart", "search:thresh=0.3", "search:thresh=0.3"]
    assert list(table.size_mb) == [0.5, 1] * 3
    assert set(table.status) == {"predicted"}
    assert ((table.predicted_low_s < table.predicted_s) & (table.predicted_s < table.predicted_high_s)).all()
    assert list(table.recorded_s[:2]) == list(st.download_times(RUN, [0.5, 1], jobs=1).download_s)


def test_the_default_size_is_the_recorded_one():
    row, measured = st.what_if(RUN, "hystart", runs=1).table.iloc[0], st.analyze(RUN).table.iloc[0]
    assert (row.size_mb, row.recorded_s) == (measured.transfer_bytes / 1e6, measured.transfer_s)
    assert row.recorded_resends == measured.resent_segments


def test_a_path_by_itself_gives_the_time_of_hand_arithmetic():
    """2 MB take 2 s. The handshake and the last ACK add an RTT each, and slow start wastes under two more."""
    row = st.what_if(PATH, "none", sizes_mb=2, runs=1).table.iloc[0]
    assert 2.04 <= row.predicted_s <= 2.08
    assert row.predicted_resends == 0
    assert pd.isna(row.recorded_s)
    assert pd.isna(row.self_check_error)
    with pytest.raises(st.UsageError, match="sizes_mb"):
        st.what_if(PATH)


def test_capacity_and_queue_change_the_path():
    changed = st.what_if(PATH, "none", sizes_mb=2, runs=1, capacity_mbps=4, queue_kb=30)
    assert (changed.path.mbps, changed.path.queue_bytes) == (4, 30_000)
    assert changed.table.predicted_s[0] > 4
    assert changed.table.predicted_resends[0] > 0


def test_a_file_a_capture_and_a_flow_give_the_same_rows(guess):
    for source in (st.read(RUN), st.read(RUN).flow()):
        again = st.what_if(source, ["none", "hystart", "search:thresh=0.3"], sizes_mb=[0.5, 1], runs=3)
        pd.testing.assert_frame_equal(again.table, guess.table)


def test_a_flow_needs_no_choosing():
    assert st.what_if(st.read(RUN).flow(), "none", runs=1, flow=None).table.status.tolist() == ["predicted"]


def test_a_simulated_run_is_the_median_one_and_is_marked(guess):
    flow = guess.flow("search")
    assert "predicted" in [warning.code for warning in flow.warnings]
    assert flow.replay("search").table.transfer_s[0] == pytest.approx(guess.table.predicted_s.iloc[-1], rel=1e-4)
    with pytest.raises(st.UsageError, match="not simulated"):
        guess.flow("best")
    with pytest.raises(st.UsageError, match="itself a prediction"):
        st.what_if(flow)


def test_the_view_has_the_self_check_first_and_the_assumptions_and_no_advice_for_replays(guess):
    for text in (repr(guess), guess._repr_html_()):
        assert text.index("self-check") < text.index("Predicted for 1.00 MB")
        assert "does not depend on the sender" in text
        assert "only simulated rivals react" in text
        assert "parameters/hystart" not in text
    assert "sender-left-slow-start" in [warning.code for warning in st.analyze(RUN).warnings]


def test_a_name_stays_text_in_a_notebook():
    shutil.copy(RUN, "<b>.pcap.gz")
    assert "&lt;b&gt;.pcap.gz" in st.what_if("<b>.pcap.gz", "none", sizes_mb=0.1, runs=1)._repr_html_()


def test_one_size_still_gives_a_curve_that_ends_at_its_row():
    one = st.what_if(RUN, "hystart", runs=1)
    times, resends = one.plot()
    curve, row = times.lines[0].get_xydata(), one.table.iloc[0]
    assert len(curve) > 20
    assert curve[-1] == pytest.approx([row.size_mb, row.predicted_s], rel=1e-5)
    assert times.lines[-1].get_xydata()[-1] == pytest.approx([row.size_mb, row.recorded_s])
    assert [label.get_text() for label in resends.get_yticklabels()] == ["hystart", "measured"]
    plt.close("all")


def test_resends_of_another_size_are_not_drawn_as_measured(guess):
    assert "measured" not in [label.get_text() for label in guess.plot()[1].get_yticklabels()]
    plt.close("all")


@pytest.mark.parametrize(
    ("rule", "cause"),
    [(Raises, "KeyError"), (Sets(0), "not 0"), (Sets(1e12), "to 10,000,000"), (Sets(float("nan")), "not nan")],
)
def test_a_bad_rule_gives_an_error_row_and_the_others_go_on(rule, cause):
    done = st.what_if(PATH, [rule, "none"], sizes_mb=0.1, runs=1)
    assert list(done.table.status) == ["error", "predicted"]
    assert cause in done.table.error[0]
    assert cause in repr(done)
    with pytest.raises(st.RuleError, match=cause):
        done.flow(rule)


def test_a_transfer_that_cannot_finish_gives_an_error_row():
    """100 MB at 1 kb/s take nine days."""
    table = st.what_if(st.PathModel(mbps=0.001, rtt_ms=50, queue_bytes=1e4), "none", sizes_mb=100).table
    assert table.status[0] == "error"
    assert "cannot finish" in table.error[0]


@pytest.mark.parametrize("typed", ["1,5", "1, 5", " 5 1 ", "1;5", "1 MB, 5MB", "1.0,5e0,", "5,1,5"])
def test_sizes_as_people_type_them(typed):
    assert checked_request(None, Options(), typed)[1].sizes_bytes == (10**6, 5 * 10**6)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        *(({"sizes_mb": text}, "ambiguous") for text in ("0,5", "1,000", "1,5;2,5")),
        *(({"sizes_mb": size}, "0.001 to 2000") for size in (0, -1, 2001, float("nan"), [True], "5 kB", "big")),
        ({"sizes_mb": []}, "empty"),
        ({"sizes_mb": range(1, 1002)}, "limit of 1,000"),
        *(({"runs": runs}, "1 to 1000") for runs in (0, 1001, 2.5, "9")),
        ({"sizes_mb": 2000, "runs": 100}, "200 GB"),
        ({"rules": [st.Search(thresh=n / 200) for n in range(1, 102)]}, "limit of 100"),
        ({"seed": -1}, "seed"),
        ({"sender": "bbr"}, "the rule bbr"),
        ({"queue_kb": 0}, "in kB"),
        ({"capacity_mbps": -3}, "in Mb/s"),
    ],
)
def test_a_bad_request_is_refused_before_anything_is_read(given, message):
    with pytest.raises(st.UsageError, match=message):
        st.what_if("absent.pcap", **given)


def test_a_recorded_size_that_passes_the_limit_on_the_product_is_declined():
    table = st.what_if(st.sample(), runs=1000).table  # 60 MB x 1,000 x 6 is 360 GB.
    assert set(table.status) == {"declined"}
    assert "200 GB" in table.reason[0]


def test_a_campaign_has_the_same_rows_at_any_jobs_and_from_the_cache(small_campaign):
    Path("runs/lte/hystart-on/run4.pcap").write_text("no capture")
    asked = {"rules": ["none", Sets(20)], "sizes_mb": [0.2, 0.5], "runs": 1}
    with pytest.warns(UserWarning, match="1 of 7 files gave error rows"):
        one, two = (st.what_if(small_campaign, **asked, labels="{setup}/run{run}", jobs=jobs) for jobs in (1, 2))
    pd.testing.assert_frame_equal(one.table, two.table)
    alone = st.what_if("runs/lte/hystart-off/run1.pcap.gz", **asked).table
    pd.testing.assert_frame_equal(one.table[:4].drop(columns=["setup", "run"]), alone)
    summary = st.summarize(one.table, by="setup")
    assert list(summary.runs) == [3] * 4 + [4] * 4
    assert list(summary.n_error) == [0] * 4 + [1] * 4
    assert summary.predicted_s_median[0] == sorted(one.table.predicted_s[0:12:4])[1]
    assert "hystart-off" in repr(one)
    assert len(one.plot()) == 4
    plt.close("all")
    with pytest.raises(st.UsageError, match="one flow"):
        one.flow("none")


@pytest.mark.parametrize("suffix", ["csv", "json", "parquet"])
def test_a_result_file_opens_again(suffix):
    asked = ("-a", "none", "--size-mb", "0.2, 0.5", "--runs", 1, "--label", "{setup}/run{run}", "-j", 1)
    done = searchtrace("whatif", RUN, *asked, "-o", f"out.{suffix}")
    expected = st.what_if(RUN, "none", sizes_mb=[0.2, 0.5], runs=1, labels="{setup}/run{run}", jobs=1).table
    pd.testing.assert_frame_equal(st.load_results(f"out.{suffix}"), expected.replace({"params": {"": pd.NA}}))
    assert "against recorded" in done.stdout
    assert "predicted" in st.report(f"out.{suffix}", "report.html").read_text()


def test_a_bad_file_and_an_unfit_flow_give_rows():
    Path("bad.pcap").write_text("no capture")
    done = searchtrace("whatif", "bad.pcap", "-a", "none", "--size-mb", "1,2", "--format", "csv", status=1)
    assert [(row["size_mb"], row["status"]) for row in rows_of(done.stdout)] == [("1.0", "error"), ("2.0", "error")]
    with pytest.warns(UserWarning, match="bad.pcap"), pytest.raises(st.InputError):
        st.what_if("bad.pcap").flow("none")
    Path("middle.pcap").write_bytes(capture(connection()[20:]).read())
    middle = st.what_if("middle.pcap", "none")
    assert list(middle.table.status) == ["unfit"]
    assert "no-handshake" in repr(middle)
    with pytest.raises(st.UnfitError):
        middle.plot()


def test_a_response_within_the_first_flight_takes_one_round():
    (row,) = st.what_if(capture(connection(segments=5)), "none").table.itertuples()
    assert (row.status, row.recorded_busy_s) == ("predicted", 0.054)  # An RTT, and four more segments at 1 ms each
    assert 0.05 <= row.predicted_busy_s < 0.06


def test_the_command_draws_and_says_once_that_the_core_is_not_compiled(monkeypatch):
    monkeypatch.setenv("SEARCHTRACE_COMPILED", "0")
    done = searchtrace("whatif", RUN, "--size-mb", 0.1, "--runs", 1, "--format", "json", "--plot", "x.png")
    assert [row["rule"] for row in json.loads(done.stdout)] == ["none", "hystart", "hystart++", "search", "best", "bbr"]
    assert done.stderr.count("plain Python") == 1
    assert "only simulated rivals react" in done.stderr
    assert Path("x.png").read_bytes().startswith(b"\x89PNG")


def test_the_demos_rows_are_analyzes():
    shown = searchtrace("demo", "--format", "csv").stdout
    assert shown == searchtrace("analyze", st.sample().name, "--format", "csv", cwd=st.sample().parent).stdout


@needs_shared
def test_a_flow_whose_slow_start_ended_before_its_data_is_unfit_and_says_why():
    (row,) = st.what_if(SHARED / "field/qlog/aioquic-1.2-geo.qlog.gz", "hystart").table.itertuples()
    assert (row.status, row.warnings.split(";")[0]) == ("unfit", "sender-left-slow-start")
