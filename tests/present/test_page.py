"""The interactive page shows the table's numbers, and does what a reader asks of it."""

import gzip
import json
import os
import pickle
import secrets
import shutil
import socket
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import dpkt
import nbformat
import pytest
from kit.browser import BROWSER, Explorer, needs_browser, printed_rows
from kit.commands import CAMPAIGN, FLOWS, ROOT, searchtrace

import searchtrace as st
from searchtrace.model import limits

WIRED, LOSSY = FLOWS / "wired.pcap.gz", FLOWS / "wired-random-loss.pcap.gz"
STOCK, QUIC = ROOT / "data/paths/geo/hystart.pcap.gz", ROOT / "data/quic/quicgo-shallow.sqlog.gz"


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=BROWSER)


@pytest.fixture
def opened(browser):
    """Opens a file on a laptop's screen. The page must fit, raise nothing and fetch nothing."""
    page, problems, requests = browser.new_page(viewport={"width": 1280, "height": 640}, offline=True), [], []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda problem: problems.append(str(problem)))
    page.on("request", lambda request: requests.append(request.url))

    def open_file(name, fragment=""):
        page.goto("about:blank")
        page.goto(Path(name).resolve().as_uri() + fragment)
        return Explorer(page)

    yield open_file
    assert page.evaluate("[document.documentElement.scrollWidth, document.documentElement.scrollHeight]") == [1280, 640]
    page.close()
    assert (problems, [url for url in requests if ".html" not in url and not url.startswith("data:")]) == ([], [])


@needs_browser
def test_zooming_stepping_back_and_sending_the_view(opened):
    result = st.analyze(STOCK, "hystart", predict=False)
    shown = opened(result.explore(sliders_s=0).save("flow.html"))
    page, whole_s = shown.page, shown.view_s()
    assert whole_s[0] == 0
    assert whole_s[1] > result.table["transfer_s"][0] - 1
    page.mouse.move(*shown.pixel("rtt", 1))
    page.mouse.down()
    page.mouse.move(*shown.pixel("rtt", 2.2), steps=2)
    page.mouse.up()
    zoomed_s = shown.view_s()
    assert zoomed_s == pytest.approx((1, 2.2), abs=0.05)
    low_us, high_us = shown.axis("rtt")
    assert 580_000 < low_us < 596_804 < 623_369 < high_us < 700_000  # The step that fired HyStart fills the panel.
    page.mouse.wheel(0, -300)
    page.wait_for_function("document.getElementById('view').textContent.includes(' ms)')")
    page.keyboard.press("Backspace")
    assert shown.view_s() == zoomed_s
    page.wait_for_url(f"**#t={zoomed_s[0]}:{zoomed_s[1]}*")
    sent = opened("flow.html", "#" + page.url.partition("#")[2])
    assert sent.view_s() == zoomed_s
    page.keyboard.press("0")
    assert sent.view_s() == whole_s


@needs_browser
def test_the_command_shows_the_table_and_a_row_leads_to_what_the_rule_compared(opened):
    printed = searchtrace("analyze", WIRED, "-a", "search", "--plot", "flow.html").stdout
    result = st.analyze(WIRED, "search")
    row, test = result.table.iloc[0], result.explain("search").table.iloc[-1]
    shown = opened("flow.html")
    assert shown.rows() == printed_rows(printed, "search")
    shown.page.click("aside tr")
    from_s, until_s = shown.view_s()
    assert 0 < from_s < row["exit_s"] < until_s
    shown.page.mouse.move(*shown.pixel("goodput", row["exit_s"]))
    heading, values = shown.readout()
    assert heading == f"frame {row['exit_frame']} at {row['exit_s']:.6f} s"
    assert float(values["goodput"].split()[0]) == pytest.approx(row["goodput_mbps"], abs=0.001)
    assert (values["RTT"], values["exits here"]) == (f"{row['exit_rtt_ms']:.3f} ms", row["reason"])
    assert (float(values["signal"]), values["thresh"]) == (pytest.approx(test["signal"], abs=1e-5), "0.35")


@needs_browser
def test_packets_read_as_another_parser_reads_them(opened):
    with gzip.open(LOSSY) as file:
        packets = [dpkt.ethernet.Ethernet(data).data.data for _, data in dpkt.pcap.Reader(file)]
    result = st.analyze(LOSSY, "none", predict=False)
    row = result.table.iloc[0]
    first = next(tcp.seq for tcp in packets if tcp.flags & dpkt.tcp.TH_SYN and tcp.dport == row["dport"])
    options = {n: dict(dpkt.tcp.parse_opts(tcp.opts)) for n, tcp in enumerate(packets, 1) if tcp.sport == row["dport"]}
    scale = next(iter(options.values()))[dpkt.tcp.TCP_OPT_WSCALE][0]
    sack_frame = next(frame for frame, each in options.items() if dpkt.tcp.TCP_OPT_SACK in each)
    shown = opened(result.explore().save("flow.html"))

    def read(frame):
        shown.page.fill("#frame", str(frame))
        shown.page.press("#frame", "Enter")
        return shown.readout()

    heading, values = read(row["first_loss_frame"])
    assert heading == f"frame {row['first_loss_frame']} at {row['first_loss_s']:.6f} s, resent"
    assert values["seq"].startswith(f"{(packets[row['first_loss_frame'] - 1].seq - first) % 2**32:,} to")
    values, ack, block = read(sack_frame)[1], packets[sack_frame - 1], options[sack_frame][dpkt.tcp.TCP_OPT_SACK]
    left, right = ((int.from_bytes(edge) - first) % 2**32 for edge in (block[:4], block[4:8]))
    assert (values["ack"], values["SACK"]) == (f"{(ack.ack - first) % 2**32:,}", f"{left:,} to {right:,}")
    assert values["receive window"] == f"{ack.win << scale:,} bytes"


@dataclass
class AtWindow(st.ExitRule):
    segments: int = 30

    def on_ack(self, ack):
        self.note(window_segments=ack.cwnd_segments, limit_segments=self.segments)
        return st.Exit("large enough") if ack.cwnd_segments >= self.segments else None


@needs_browser
def test_dragging_a_constant_of_a_users_rule_gives_what_analyze_gives(opened):
    flow = st.read(STOCK).flow()
    shown = opened(flow.replay(AtWindow).explore(sliders_s=100).save("flow.html"))
    box = shown.page.locator("input[name=segments]").bounding_box()
    shown.page.mouse.move(box["x"] + box["width"] / 2, y := box["y"] + box["height"] / 2)
    shown.page.mouse.down()
    for x, segments, basis in ((box["x"], 4, "replayed"), (box["x"] + box["width"], 240, "predicted")):
        shown.page.mouse.move(x, y)
        (row,) = printed_rows(repr(flow.replay(AtWindow(segments))), f"AtWindow:segments={segments}")
        assert (shown.rows(), row[1]) == ([row], basis)
        (mark,) = [mark for mark in shown.marks() if mark.startswith(row[0])]
        assert (mark.split()[1], mark.endswith("predicted")) == (row[2].split()[0], basis == "predicted")


@needs_browser
def test_a_capture_a_log_and_a_qlog_share_one_scale_and_names_stay_text(opened):
    awkward = shutil.copy(CAMPAIGN / "lte/search/run1.pcap.gz", "<!--<script><img src=x onerror=alert(1)> 198.51.100.7")
    st.read(WIRED).flow().kernel_log().to_csv("log.csv", index=False)
    result = st.analyze([awkward, "log.csv", QUIC], "search", predict=False)
    shown = opened(result.explore(sliders_s=0).save("all.html"))
    assert shown.rows() == printed_rows(repr(result), "search")
    assert "<!--<script><img src=x onerror=alert(1)> 198.51.100.0/24 host 1" in shown.page.inner_text("#flows")
    assert not any(address in Path("all.html").read_text() for address in ("198.51.100.7", result.table["dst"][0]))
    assert "198.51.100.7" in result.explore(index=0, addresses=True, sliders_s=0).save("own.html").read_text()
    sizes_bytes = [st.read(awkward).flow().acks["sent_bytes"].max(), result.table["transfer_bytes"][2]]
    assert shown.axis("sequence")[1] > max(sizes_bytes)
    for at in (0, 1):
        shown.page.locator("#flows input").nth(at).uncheck()
    assert shown.axis("sequence")[1] == pytest.approx(sizes_bytes[1], rel=0.1)
    shown.page.focus("#plots")
    shown.page.keyboard.press(".")
    assert shown.readout()[0].startswith("event ")


@needs_browser
def test_predicted_runs_lie_over_the_recorded_one(opened):
    asked = ("-a", "hystart", "-a", "search", "--runs", 1, "--plot", "runs.html")
    printed = searchtrace("whatif", "-", *asked, stdin=WIRED.read_bytes()).stdout
    shown, rows = opened("runs.html"), printed_rows(printed, "hystart", "search")
    assert shown.rows() == [[rule, "predicted", *cells] for rule, *cells in rows]
    assert shown.page.locator("#flows .swatch.dashed").count() == 2
    assert {f"{row[0]} {row[-2]}, in one predicted run" for row in rows} <= set(shown.marks())
    shown.page.mouse.move(*shown.pixel("goodput", shown.view_s()[1] / 2))
    assert {"measured", "recorded"} & shown.readout()[1].keys()


@pytest.fixture
def jupyterlab(tmp_path):
    """Starts a server on loopback with folders of its own, and gives the address of explore.ipynb in it."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port, token = free.getsockname()[1], secrets.token_hex()
    kernel = {"argv": [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"], "display_name": "own"}
    (folder := tmp_path / "DATA/kernels/own").mkdir(parents=True)
    (folder / "kernel.json").write_text(json.dumps(kernel | {"language": "python"}))
    folders = {f"JUPYTER_{name}_DIR": str(tmp_path / name) for name in ("CONFIG", "DATA", "RUNTIME")}
    options = ["--no-browser", "--allow-root", "--core-mode", "--ip=127.0.0.1", f"--port={port}"]
    options += [f"--IdentityProvider.token={token}", "--expose-app-in-browser", "--LabApp.news_url=None"]
    options += ["--LabApp.extension_manager=readonly"]
    options += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    command = [sys.executable, "-m", "jupyterlab", *options]
    with subprocess.Popen(command, env=os.environ | folders | {"IPYTHONDIR": str(tmp_path)}) as server:
        try:
            while server.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            yield f"http://127.0.0.1:{port}/doc/tree/explore.ipynb?token={token}"
        finally:
            server.terminate()


@needs_browser
def test_two_pages_in_a_running_jupyterlab_do_not_interfere(browser, jupyterlab):
    code = f"""import searchtrace as st
result = st.analyze({str(WIRED)!r}, "search", predict=False)
display(result.explore(sliders_s=1), result.explore(sliders_s=0))"""
    kernel = {"kernelspec": {"name": "own", "display_name": "own"}}
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)], metadata=kernel), "explore.ipynb")
    page, problems = browser.new_page(viewport={"width": 1280, "height": 1800}), []
    page.set_default_timeout(90_000)
    page.on("console", lambda message: message.location["url"] == "about:srcdoc" and problems.append(message.text))
    page.on("pageerror", lambda error: "about:srcdoc" in (error.stack or "") and problems.append(error.stack))
    page.goto(jupyterlab)
    page.wait_for_function("window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'")
    page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")
    frames = page.locator("iframe[title=searchtrace]")
    first, second = (Explorer(frames.nth(at).element_handle().content_frame()) for at in (0, 1))
    result, whole_s = st.analyze(WIRED, ["search", "search:thresh=0.3"], predict=False), second.view_s()
    first.page.click("aside tr")
    assert first.readout()[0].startswith(f"frame {result.table['exit_frame'][0]} at")
    first.page.press("input[name=thresh]", "ArrowLeft")
    assert second.rows() + first.rows() == printed_rows(repr(result), "search", "search:thresh=0.3")
    assert first.view_s() != second.view_s() == whole_s
    page.close()
    assert problems == []


def test_past_the_limit_only_a_part_can_be_shown(monkeypatch):
    monkeypatch.setattr(limits, "PAGE_PACKETS", 1000)
    result = st.analyze(WIRED, "none", predict=False)
    with pytest.raises(st.InputError, match="--plot-time"):
        result.explore()
    assert "Permission is hereby granted" in result.explore(time_s=(0.1, 0.2)).save("part.html").read_text()
    with pytest.raises(st.UsageError, match="Start sooner"):
        result.explore(time_s=(1000, None))


def test_a_result_outlives_its_file_and_can_be_pickled():
    result = st.analyze(shutil.copy(LOSSY, "gone.pcap.gz"), "none", predict=False)
    os.unlink("gone.pcap.gz")
    assert "Single packets are not shown" in result.explore().save("flow.html").read_text()
    assert pickle.loads(pickle.dumps(result)).table.equals(result.table)


def test_no_notebook_stores_a_page():
    """A stored page would copy uPlot into the repository. Clear those cells' outputs before committing."""
    assert [file.name for file in (ROOT / "notebooks").glob("*.ipynb") if "srcdoc=" in file.read_text()] == []
