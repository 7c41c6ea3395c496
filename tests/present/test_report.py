import html
import re
import shutil
import zipfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
from kit.browser import BROWSER, needs_browser
from kit.commands import LABELS, ROOT, rows_of, searchtrace
from kit.files import pcap, plain

import searchtrace as st
from searchtrace.model.columns import ADVICE, RESULT, WHATIF, Column
from searchtrace.present.finding import finding, predicted_finding, rules_in_order
from searchtrace.present.plots import replayed
from searchtrace.present.report_figures import Gallery
from searchtrace.present.report_flows import shared_folder, single_flows
from searchtrace.present.tables import to_frame

AWKWARD = """<script>alert(1)<x> "$a$' &amp;"""
SECTIONS = ("finding", "paired", "flows", "replayed", "measured", "warnings", "runs", "method")
STORED = ROOT / "tests/stored/0.1.0.csv"


@contextmanager
def on_a_phone(name):
    """The page must fit, show its images, raise nothing and fetch nothing."""
    from playwright.sync_api import sync_playwright

    problems, requests, address = [], [], Path(name).resolve().as_uri()
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=BROWSER).new_page(
            viewport={"width": 380, "height": 700}, offline=True
        )
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda problem: problems.append(problem))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 380
        yield page
    assert (problems, [url for url in requests if not url.startswith("data:")]) == ([], [address])


def test_candidates_with_one_result_share_a_point_and_its_label():
    table = advice_table()
    table.loc[1, ["busy_change", "resent_share"]] = 0, 0.001
    ax = st.plot.gain_against_cost(table)
    labels = [text.get_text() for text in (ax.get_legend() or ax.figure.legends[0]).get_texts()]
    assert " ".join(labels[0].split()).endswith("= HyStart off")
    assert sum(line.get_xydata().tolist() == [[0.001, 0]] for line in ax.lines) == 1


@needs_browser
def test_a_servers_reports_give_its_advice_and_say_which_flows_were_replayed():
    Path(AWKWARD).mkdir()
    server = shutil.copy(ROOT / "data/web/three-networks.pcap.xz", f"{AWKWARD}/server.pcap.xz")
    asked = ("--label", "{site}/server", "--by", "site", "-a", "search", "-j", "1")
    text = searchtrace("advise", server, *asked, "-o", "advice.csv", "--plot", "advice.png").stdout
    assert Path("advice.png").stat().st_size
    searchtrace("report", server, *asked, "-o", "report.html")
    with on_a_phone("report.html") as page:
        assert f"{len(st.read(server).flows.query('payload_bytes >= 30e3')) - 1} not the largest" in (
            page.locator("#left-out").text_content()
        )
    searchtrace("report", "advice.csv", "-o", "stored.html")
    with on_a_phone("stored.html") as page:
        assert page.locator(".statement b").text_content() in " ".join(text.split())
        assert AWKWARD in page.locator("#advice td").all_text_contents()


def advice_table():
    shared = {"prefix": "all", "flows": 9, "left_out": 1, "rule": "recorded", "recommended": False}
    rows = [
        {"sender": "recorded", "busy_change": 0, "resent_share": 0.001},
        {"sender": "recorded", "rule": "none", "busy_change": -0.4, "resent_share": 0.05},
        {"sender": "cubic:initial_window=32", "busy_change": -0.3, "resent_share": 0.002, "recommended": True}
        | {"busy_change_low": -0.35, "busy_change_high": -0.25},
    ]
    return to_frame([Column("prefix"), *ADVICE], [shared | row for row in rows])


@pytest.mark.parametrize("form", ["csv", "json", "parquet"])
def test_stored_advice_opens_whole(form):
    table = advice_table()
    getattr(table, f"to_{form}")(name := f"a.{form}", **({"orient": "records"} if form == "json" else {"index": False}))
    pd.testing.assert_frame_equal(st.load_results(name), table)
    page = st.report(name, "report.html").read_text()
    for text in ("the whole host is to run with initial window 32.", "-30% (-35% to -25%)", "HyStart off"):
        assert text in page
    with pytest.raises(st.UsageError, match="no flows to pair"):
        st.compare(name)


def test_gain_against_cost_rings_the_recommended_point():
    ax = st.plot.gain_against_cost(advice_table())
    drawn = [(line.get_markerfacecolor(), line.get_xydata().tolist()) for line in ax.lines]
    assert [points for face, points in drawn if face == "none"] == [[[0.002, -0.3]]]
    assert [[0.002, -0.35], [0.002, -0.25]] in [points for _, points in drawn]
    assert ax.get_title("left") == "Predicted"
    with pytest.raises(st.UsageError, match="several sets"):
        st.plot.gain_against_cost(pd.concat([advice_table()] * 2))


@needs_browser
def test_the_report_in_a_browser(small_campaign):
    Path("runs/lte").rename(f"runs/{AWKWARD}")
    searchtrace(
        "report", small_campaign, "--label", LABELS, "--by", "link", "-o", "report.html", "--figures", "figures"
    )
    with on_a_phone("report.html") as page:
        assert page.locator("#verdicts tbody th").first.text_content() == f"link {AWKWARD}"
        assert page.evaluate("document.images.length") > 8
        for descending in (False, True):
            page.locator("#runs-table th", has_text="goodput").click()
            cells = page.locator("#runs-table td:nth-child(10)").all_text_contents()
            known = [float(cell.strip("[]")) for cell in cells if cell]
            assert len(known) > 8
            assert known == sorted(known, reverse=descending)
            assert not any(cells[len(known) :])
    pdfs, tables = (sorted(file.stem for file in Path("figures").glob(pattern)) for pattern in ("*.pdf", "*.csv"))
    assert [name for name in pdfs if not name.startswith("flow-")] == tables
    assert {"flow-timeline-typical", "flow-timeline-worst"} <= set(pdfs)
    assert all(re.fullmatch("[a-z0-9-]+", name) for name in pdfs)
    (exits,) = Path("figures").glob("replayed-exit-times*.csv")
    assert max(float(row["share_of_runs"]) for row in rows_of(exits.read_text()) if row["series"] == "search") == 1


def test_a_report_from_rows_says_how_it_was_made_and_leads_with_the_finding():
    searchtrace("report", STORED, "-o", "report.html")
    page = Path("report.html").read_text()
    order = [page.index(f'id="{name}"') for name in SECTIONS]
    assert order == sorted(order)
    for text in (f"searchtrace report {STORED}", st.__version__, "thresh=0.35", "sender-left-slow-start"):
        assert text in page


def test_a_report_of_a_sweep_ranks_the_settings(small_campaign):
    st.report(st.sweep(small_campaign, "search", {"thresh": "0.2:0.4:0.01"}).table, "report.html")
    assert "21 settings on 6 flows" in Path("report.html").read_text()


def test_an_empty_or_all_unfit_set_is_a_message(runs):
    Path("late.pcap").write_bytes(pcap(plain()[200:]))
    assert "No flow could be replayed" in searchtrace("report", "late.pcap", "-o", "report.html", status=1).stderr
    with pytest.raises(st.InputError, match="no flows"):
        st.report(runs[:0], "report.html")
    assert not Path("report.html").exists()


def test_a_result_file_of_the_first_release_opens_whole():
    rows, table = rows_of(STORED.read_text()), st.load_results(STORED)
    assert set(rows[0]) <= set(table)
    for row, loaded in zip(rows, table.to_dict("records"), strict=True):
        assert {name: "" if pd.isna(loaded[name]) else str(loaded[name]).lower() for name in row} == {
            n: c.lower() for n, c in row.items()
        }


SAVED_AS = {
    "German Excel": lambda table: (
        "sep=;\r\n" + table.to_csv(index=False, sep=";", decimal=",", lineterminator="\r\n")
    ).encode("cp1252"),
    "Unicode text": lambda table: table.to_csv(index=False, sep="\t").encode("utf-16"),
    "title, index, upper case": lambda table: (
        "My runs\n\n" + table.rename(columns={"exit_s": "Exit S"}).to_csv()
    ).encode("utf-8-sig"),
    "moved columns, NA": lambda table: (
        table[[*table.columns[4:], *table.columns[:4]]].to_csv(index=False, na_rep="NA").encode()
    ),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_rows_that_a_spreadsheet_saved(form):
    Path("saved.csv").write_bytes(SAVED_AS[form](wanted := st.load_results(STORED)))
    pd.testing.assert_frame_equal(st.load_results("saved.csv"), wanted)


def test_a_few_columns_are_enough_and_a_bad_cell_is_named():
    table = st.load_results(STORED)[["file", "algorithm", "status", "exit_s"]]
    table.to_csv("few.csv", index=False)
    assert "Not drawn" in st.report("few.csv", "report.html").read_text()
    table.assign(exit_s="12-Mar").to_csv("bad.csv", index=False)
    with pytest.raises(st.InputError, match="line 2: exit_s '12-Mar' is not a number"):
        st.report("bad.csv", "report.html")


def test_a_run_that_two_files_hold_counts_once():
    page = st.report([STORED, STORED], "report.html").read_text()
    assert ("3 of 3" in page, "6 of 6" in page) == (True, False)


def test_figure_files_keep_labels_in_any_script_and_their_data_names_its_group():
    gallery = Gallery(".")
    rows = st.load_results(STORED)
    for label in ("衛星", "Спутник", "उपग्रह/../x", "星" * 200):
        gallery.add("replayed", "verdicts", f"link {label}", "", partial(replayed.verdicts, rows, about=""))
    stems = {file.stem.removeprefix("replayed-verdicts-link-") for file in Path().glob("*.pdf")}
    assert stems == {"衛星", "спутник", "उपग्रह-x", "星" * 59}
    assert {row["group"] for row in rows_of(Path("replayed-verdicts-link-衛星.csv").read_text())} == {"link 衛星"}


def replays(*verdicts, **measured):
    """A run for each pair of verdicts: SEARCH's and HyStart's. `measured` has a list for each column."""
    rows = [
        {"file": f"/data/run{at}", "algorithm": rule, "rule": rule, "status": "exited", "verdict": verdict}
        | {name: values[at] for name, values in measured.items()}
        for at, pair in enumerate(verdicts)
        for rule, verdict in zip(("search", "hystart"), pair, strict=True)
    ]
    return to_frame(RESULT, rows)


def said(runs):
    return dict(finding(runs, rules_in_order(runs), is_sweep=False))


WIN, LOSS, HIDDEN = ("at-chokepoint", "early"), ("late", "at-chokepoint"), ("unknown", "at-chokepoint")


@pytest.mark.parametrize(
    ("verdicts", "start", "detail"),
    [
        ([WIN] * 6, "SEARCH times its exit better than HyStart", "54% to 100%"),  # 0.025 ** (1 / 6) = 0.54
        ([WIN] * 6 + [HIDDEN] * 9, "SEARCH times its exit better", "in 6 of 15 flows"),
        ([LOSS] * 6, "HyStart times its exit better than SEARCH", "0% to 46%"),
        ([WIN] * 5, "These flows cannot tell", "(at most 5 here)"),
        ([WIN] * 7 + [LOSS], "These flows cannot tell", "47% to 100%"),
        ([HIDDEN] * 9, "These flows cannot tell", "no flow lets both"),
    ],
)
def test_a_winner_is_named_only_if_the_interval_supports_it(verdicts, start, detail):
    text = said(replays(*verdicts))["replayed"]
    assert text.startswith(start)
    assert detail in text


@pytest.mark.parametrize(
    ("search_s", "start", "detail"),
    [
        ([8] * 6, "SEARCH downloads faster than HyStart", "-20% (95% interval -20% to -20%)"),
        ([8] * 5, "It takes 6 flows", "Resends go from 0 to 45 segments, and rise in 5 flows"),
        ([8] * 4 + [11] * 4, "No rule is shown to download faster", "from 80.0 s to 76.0 s"),
        ([12] * 6, "HyStart downloads faster than SEARCH", "+2.0 s"),
        ([5] * 46 + [11] * 2 + [10] * 112, "SEARCH downloads faster", "in 46, the same in 112 and slower in 2"),
        ([9.99] * 46 + [10] * 9, "SEARCH is faster than HyStart in most", "less than the simulation's own error"),
        ([9.9] * 40 + [30] * 10, "SEARCH is faster than HyStart in most flows", "percentile from 10.0 s to 30.0 s"),
    ],
)
def test_so_is_a_predicted_winner(search_s, start, detail):
    text = predicted_finding(predictions(search_s), ["hystart", "search"])
    assert text.startswith(start)
    assert detail in text


def predictions(own_s, rule="search", **shared):
    """HyStart takes 10 s in each run."""
    rows = [
        {"file": f"run{at}", "algorithm": name, "rule": name, "status": "predicted", "size_mb": 1}
        | {"predicted_s": time_s, "predicted_busy_s": time_s, "predicted_resends": resends, **shared}
        for at, one_s in enumerate(own_s)
        for name, time_s, resends in ((rule, one_s, 9), ("hystart", 10, 0))
    ]
    return to_frame(WHATIF, rows)


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
def test_stored_predictions_of_several_responses_are_judged_without_their_pauses(name):
    rows = predictions([8] * 6, responses=3, predicted_s=100)
    rows.to_csv(name, index=False) if name.endswith("csv") else rows.to_parquet(name)
    page = st.report(name, "report.html", figures="f").read_text()
    assert "total time in responses from 60.0 s to 48.0 s" in page
    assert set(pd.read_csv("f/gains-times.csv").time_s) == {8, 10}
    points = pd.read_csv("f/gains-against-cost.csv")[["name", "change", "resends"]]
    assert points.to_numpy().tolist() == [["hystart", 0, 0], ["search", -0.2, 54]]


def test_stored_predictions_of_one_rule_give_its_totals():
    page = st.report(predictions([8] * 6).query("rule == 'search'"), "report.html").read_text()
    assert "total download time is 48.0 s, with a 95th percentile of 8.00 s and 54 segments resent" in page


def test_stored_predictions_of_two_senders_are_not_pooled():
    rows = pd.concat([predictions([8] * 6, sender="cubic"), predictions([12] * 6, sender="reno")])
    cubic, reno = st.report(rows, "report.html").read_text().split("<h2>sender ")[1:]
    assert "SEARCH downloads faster" in cubic
    assert "HyStart downloads faster" in reno


def test_the_senders_are_counted_and_their_usual_rule_is_the_baseline():
    runs = replays(
        *[WIN] * 4,
        sender_rule=["search", "search;search-3", "search", "none"],
        sender_exit_s=[1, 1, 1, None],
        sender_verdict=["early", "at-chokepoint", "unknown", None],
    )
    assert said(runs)["measured"] == (
        "Of 4 senders, 3 ran SEARCH and 1 ran plain slow start; 3 left slow start by themselves, "
        "and 1 of the 2 that can be judged did so early, before the path was full."
    )
    assert rules_in_order(runs) == ["search", "hystart"]


def test_the_worst_runs_are_furthest_from_one_pipe_either_way():
    _, chosen = single_flows(replays(*[WIN] * 5, sender_exit_bdp_ratio=[0.1, 1, 5, 0.5, 1.2]))
    roles = [(single.role, single.row["file"]) for single in chosen]
    assert roles == [("Typical", "/data/run3"), ("Worst", "/data/run0"), ("Second worst", "/data/run2")]


def test_only_whole_folders_are_cut_from_names():
    assert shared_folder(["/a/run1/x", "/a/run2/x"]) == "/a/"
    assert shared_folder(["a/x", "b/x"]) == ""


def test_counts_leave_out_what_cannot_be_judged_or_replayed():
    runs = replays(HIDDEN, HIDDEN, (None, None), status=["exited", "exited", "unfit"], exit_s=[1, None, None])
    table = st.report(runs, "report.html").read_text().split('id="verdicts"')[1].split("</table>")[0]
    assert re.findall('<td class="number">(.*?)</td>', table) == [
        "-",
        "-",
        "1 of 2",
        "0",
        "2 of 2",
        "2 of 2",
        "1 of 2",
        "0",
    ]


def test_a_flow_in_an_archive_is_drawn():
    with zipfile.ZipFile("runs.zip", "w") as archive:
        archive.write(ROOT / "data/campaign/lte/hystart-on/run1.pcap.gz", "run1.pcap.gz")
    page = html.unescape(st.report("runs.zip", "r.html", ["search", "hystart"], figures="f").read_text())
    assert re.findall('class="kind (.*?)"', page) == ["measured", "replayed and predicted"]
    assert Path("f/flow-timeline-the-flow.pdf").exists()
