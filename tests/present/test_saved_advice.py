"""A nightly job keeps only the rows of advice, so they must hold all that the text says."""

import csv
import html
import io
import json
import re
from pathlib import Path

import pytest
from kit.commands import ROOT, searchtrace
from kit.files import by_time, ip_frames, later, pcap
from kit.simulate import connection

import searchtrace as st
from searchtrace.model.columns import ADVICE
from searchtrace.present.advice_view import advice_view, show
from searchtrace.present.plots import advice_figures
from searchtrace.present.tables import to_frame, to_rows
from searchtrace.present.terminal import Screen

ASKED = ("--sender", "cubic:initial_window=32", "--by", "prefix", "--runs", 1, "-j", 1)


def server():
    """Three clients in two networks get 100 kB each, over RTTs of 20, 40 and 60 ms."""
    flows = [
        later(ip_frames(connection(20_000 * at, segments=100), client=(address, 40000)), at * 10**7)
        for at, address in enumerate(["198.51.100.7", "198.51.100.8", "203.0.113.9"], 1)
    ]
    Path("server.pcap").write_bytes(pcap(by_time(*flows), 101))
    return "server.pcap"


@pytest.mark.parametrize("form", ["json", "csv", "parquet"])
def test_saved_rows_give_the_whole_text_again(form):
    printed = searchtrace("advise", server(), *ASKED, "-o", f"advice.{form}").stdout
    show(Screen(again := io.StringIO()), advice_view(to_rows(st.load_results(f"advice.{form}"))))
    assert again.getvalue().splitlines() == [line for line in printed.splitlines() if "Add --script" not in line]


def test_json_is_still_an_array_of_rows_and_holds_what_was_measured():
    rows = json.loads(searchtrace("advise", server(), *ASKED, "--format", "json").stdout)
    with (ROOT / "tests/stored/0.3.0-advise.csv").open() as file:
        released = [name for name in next(csv.reader(file))[1:] if not name.startswith("held_out")]
    assert list(rows[0])[1 : len(released) + 1] == released
    host = rows[0]
    assert [host[f"measured_{name}"] for name in ("flows", "bytes", "clients", "networks")] == [3, 300_000, 3, 2]
    assert host["rtt_p50_ms"] == pytest.approx(40, abs=2)
    assert {row["measured_flows"] for row in rows if row["prefix"] != "all"} == {None}


def test_the_page_from_saved_rows_has_the_summary_the_self_check_and_the_date():
    searchtrace("advise", server(), *ASKED, "-o", "advice.json")
    page = html.unescape(st.report("advice.json", "advice.html").read_text())
    day = st.batch("server.pcap", "search", flow="203.0.113.9", jobs=1).start_utc[0][:10]
    assert f"The traffic was captured on {day}, from " in page
    assert "The server sent 300 kB in 3 flows to 3 clients in 2 networks." in page
    assert re.search(r"the simulated time is within [\d.]+% of the measured time", page)
    assert re.search(r"made on <time>\d{4}-\d\d-\d\d</time>", page)


def test_the_advice_says_how_much_traffic_is_not_tcp():
    """The same packets come again as UDP, so half of the bytes are not TCP."""
    frames = ip_frames(connection(segments=100))
    as_udp = [frame._replace(data=frame.data[:9] + bytes([17]) + frame.data[10:]) for frame in frames]
    Path("mixed.pcap").write_bytes(pcap(by_time(frames, as_udp), 101))
    rows = st.advise("mixed.pcap", sender="cubic:initial_window=32", runs=1, jobs=1)
    assert rows.not_tcp_share[0] == 0.5
    assert "for TCP only, and 50% of the captured bytes" in rows.attrs["text"]


def test_the_page_of_older_advice_says_that_the_measured_part_is_missing():
    page = st.report(ROOT / "tests/stored/0.3.0-advise.csv", "advice.html").read_text()
    assert "These rows do not hold what was measured." in page


def test_the_legend_names_every_column_of_the_candidates():
    table, legend = advice_view(to_rows(st.load_results(ROOT / "tests/stored/0.3.0-advise.csv"))).tables[0]
    for heading in table.headings[1:]:
        assert f"'{heading.split()[0]}'" in " ".join(legend).lower()


def with_kinds():
    """Downloads are 75% of the waiting and gain 40%, and bursts gain nothing, so the whole gains 30%."""
    shared = {"flows": 9, "rule": "recorded", "resent_share": 0.0, "untouched_share": 0.5}
    shared |= {"download_busy_share": 0.75, "burst_busy_share": 0.25, "burst_busy_change": 0.0}
    rows = [
        {"sender": "recorded", "busy_change": 0.0, "download_busy_change": 0.0, "recommended": False},
        {"sender": "cubic:initial_window=32", "busy_change": -0.3, "download_busy_change": -0.4, "recommended": True},
    ]
    return to_frame(ADVICE, [shared | row for row in rows])


def test_a_gain_is_put_as_a_share_of_the_whole_time_and_by_kind_of_visit():
    view = advice_view(to_rows(with_kinds()))
    said = " ".join(view.finding)
    assert "wait 30% less" in said
    assert "take 50% of the clients' whole time" in said
    assert "the whole time falls by about 15%" in said
    assert "from 40% less for single downloads to about the same for bursts of many objects" in said
    assert view.tables[1].table.rows == [["initial window 32", "-40%", "+0%"]]


def test_the_figure_has_a_cell_for_each_kind_of_visit():
    _, grid = advice_figures.both(with_kinds()).axes
    assert [text.get_text() for text in grid.texts] == ["-30%", "-40%", "+0%"]
    assert grid.get_xticklabels()[1].get_text().split() == ["single", "downloads", "(75%)"]


def test_the_advice_blames_a_slow_backend_and_not_slow_start():
    """The application really took 3.0 of the response's 3.12 s."""
    rows = st.advise(ROOT / "data/site/slow-backend.pcap.gz", sender="cubic:initial_window=32", runs=1, jobs=1)
    assert rows.application_time_share[0] == pytest.approx(3.0 / 3.12, abs=0.02)
    assert "went to the server's application (9" in rows.attrs["text"]
