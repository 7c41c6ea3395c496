"""Speed and memory against their targets.

    run.py [one] [reading] [flows] [long] [scale] [large] [campaign] [qlog] [simulate] [archives] [page]

With no part named, all run. `large` needs 3 GB of temporary space.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median

import qlog_speed
from archives import archives
from measure import ROOT, SEARCHTRACE, against, run, side_by_side, table
from page_speed import page_rows

FULL_GEO = ROOT.parent / "shared/captures/lab/geo.pcap.gz"  # 14 MB, too large for the repository
DEMO = ROOT / "searchtrace/samples/geo-busy.pcap.gz"
GEO = FULL_GEO if FULL_GEO.exists() else DEMO
WIRED = ROOT / "data/flows/wired.pcap.gz"
SHORT = Path(__file__).with_name("wired-short.pcap.gz")
PEER = shutil.which("tcptrace")
LABELS = ("--label", "{link}/{sender}/run{run}")
Rows = Iterator[tuple[object, ...]]


def make(shape: str, source: Path, count: int, out: Path) -> Path:
    run(sys.executable, Path(__file__).with_name("make_inputs.py"), shape, source, count, out)
    return out


def one(scratch: Path) -> Rows:
    analyze = (SEARCHTRACE, "analyze", GEO)
    usage, plain, jitter, plot = side_by_side(
        (SEARCHTRACE, "--help"), analyze, (*analyze, "--jitter-us", 20), (*analyze, "--plot", scratch / "flow.pdf")
    )
    run(sys.executable, "-P", "-c", ESTIMATE, GEO, scratch / "estimate")
    yield "`--help` (s)", against(usage.wall_s, 0.3)
    yield f"`analyze {GEO.name}` (s)", against(plain.wall_s, 3)
    yield "Its peak memory (MB)", against(plain.peak_mb, 400)
    yield "Of that, the capacity estimate (s)", against(float((scratch / "estimate").read_text()), 0.3)
    yield "`--jitter-us 20` adds (s)", against(jitter.wall_s - plain.wall_s, 5)
    yield "`--plot flow.pdf` adds (s)", against(plot.wall_s - plain.wall_s, 3)
    yield "That PDF (MB)", against((scratch / "flow.pdf").stat().st_size / 1e6, 1)


# As `analyze` makes it: from the ACKs until the first loss, and with no model of the noise.
# The least of a few, because the first pays for imports.
ESTIMATE = """
import pathlib, sys, timeit
from searchtrace.api.captures import recordings_of
from searchtrace.reading.inputs.gathered import finished
from searchtrace.reading.inputs.selection import Selection
from searchtrace.path.estimate import estimate_path
_, trace = next(recordings_of(sys.argv[1])[0].chosen(Selection(), past_loss=False)[1])
trace = finished(trace)
pathlib.Path(sys.argv[2]).write_text(str(min(timeit.repeat(lambda: estimate_path(trace, False), number=1, repeat=3))))
"""


def compare(
    name: str, file: Path, target: float | None = None, repeats: int = 3, options: Sequence[object] = ()
) -> tuple[object, ...]:
    commands = [(SEARCHTRACE, "analyze", file, *options)]
    commands += [(PEER, "-n", "-l", "-r", file)] * bool(PEER and repeats > 1)
    ours, *peer = side_by_side(*commands, repeats=repeats)
    size_mb, ratio = file.stat().st_size / 1e6, "-"
    file.unlink()
    if peer:
        ratio = against(ours.wall_s / peer[0].wall_s, target) if target else f"{ours.wall_s / peer[0].wall_s:.3g}"
    peer_s = f"{peer[0].wall_s:.2f}" if peer else "-"
    return name, f"{size_mb:,.0f}", f"{ours.wall_s:.2f}", peer_s, ratio, against(ours.peak_mb, 400)


def reading(scratch: Path) -> Rows:
    file = scratch / "input"
    yield (single := compare("geo x1", make("repeated", GEO, 1, file), 0.6, repeats=11))
    yield (tenfold := compare("geo x10", make("repeated", GEO, 10, file)))
    growth = float(str(tenfold[2])) / float(str(single[2]))
    yield "geo x10 over x1", "", against(growth, 11), "", "", ""
    yield compare("wired x250", make("repeated", WIRED, 250, file), 1)
    yield compare("wired x250, pcapng", make("pcapng", WIRED, 250, file))
    yield compare("wired x250, gzip", make("repeated", WIRED, 250, scratch / "input.gz"))
    yield compare("wired x100, whole payloads", make("whole_payloads", WIRED, 100, file))
    logs = [make("loss_free_log", WIRED, rows, scratch / f"{rows}.csv") for rows in (100_000, 1_000_000)]
    short, long = side_by_side(*((SEARCHTRACE, "analyze", log) for log in logs))
    for rows, log, cost in zip(("100,000", "1 M"), logs, (short, long), strict=True):
        size_mb = f"{log.stat().st_size / 1e6:,.0f}"
        yield f"Loss-free log of {rows} rows", size_mb, f"{cost.wall_s:.2f}", "-", "-", against(cost.peak_mb, 400)
    yield "1 M rows over 100,000", "", against(long.wall_s / short.wall_s, 11), "", "", ""
    servers = [make("busy_server", WIRED, count, scratch / f"server{count}") for count in (1000, 10_000)]
    few, many = side_by_side(*((SEARCHTRACE, "flows", server, "--format", "csv") for server in servers))
    for name, server, cost in zip(("1,000", "10,000"), servers, (few, many), strict=True):
        size_mb = f"{server.stat().st_size / 1e6:,.0f}"
        yield f"`flows`, {name} overlapping flows", size_mb, f"{cost.wall_s:.2f}", "-", "-", against(cost.peak_mb, 400)
    yield "10,000 flows over 1,000", "", against(many.wall_s / few.wall_s, 11), "", "", ""


ALL_FLOWS = ("--flow", "all", "--format", "csv")


def flows(scratch: Path) -> Rows:
    """A server's capture. The peer analyzes every connection too."""
    server = make("staggered", SHORT, 2000, scratch / "server")
    alone, listing = side_by_side(
        (SEARCHTRACE, "analyze", server, *ALL_FLOWS, "-j", 1),
        (SEARCHTRACE, "flows", server, "--format", "csv"),
        repeats=1,
    )
    yield compare("2,000 flows, `--flow all`", server, 4, repeats=11, options=ALL_FLOWS)
    for name, cost in (("The same with `-j 1`", alone), ("The same, listed by `flows`", listing)):
        yield name, "", f"{cost.wall_s:.2f}", "-", "-", against(cost.peak_mb, 400)


def long(scratch: Path) -> Rows:
    yield compare("One flow of 5 M packets", make("one_flow", WIRED, 5_000_000, scratch / "input"), 2, repeats=5)


def scale(scratch: Path) -> Rows:
    """Once each, without the peer."""
    times_s = []
    for count in (2000, 20_000):
        server = make("staggered", SHORT, count, scratch / "server")
        yield (row := compare(f"{count:,} flows, `--flow all`", server, repeats=1, options=ALL_FLOWS))
        times_s.append(float(str(row[2])))
    yield "20,000 flows over 2,000", "", against(times_s[1] / times_s[0], 11), "", "", ""


def large(scratch: Path) -> Rows:
    """Once each, without the peer. Each shape of `reading` comes at another size, to show how time grows."""
    for name, shape, source, count, suffix in (
        ("geo x30", "repeated", GEO, 30, ""),
        ("geo x100", "repeated", GEO, 100, ""),
        ("wired x500, pcapng", "pcapng", WIRED, 500, ""),
        ("wired x500, gzip", "repeated", WIRED, 500, ".gz"),
        ("wired x200, whole payloads", "whole_payloads", WIRED, 200, ""),
        ("One flow of 10 M packets", "one_flow", WIRED, 10_000_000, ""),
        ("1 M stray SYNs around one download", "stray_syns", WIRED, 1_000_000, ""),
    ):
        yield compare(name, make(shape, source, count, scratch / f"input{suffix}"), repeats=1)


def campaign(scratch: Path) -> Rows:
    os.environ["SEARCHTRACE_CACHE_DIR"] = str(scratch / "cache")
    few, many = (make("campaign", ROOT / "data/campaign", count, scratch / str(count)) for count in (200, 2000))
    rows = (*LABELS, "-o", scratch / "rows.csv")
    serial, parallel, small = (
        run(SEARCHTRACE, "batch", folder, *rows, "-j", jobs, "--no-cache")
        for folder, jobs in ((many, 1), (many, 2), (few, 2))
    )
    yield "2,000 runs, `-j 1 --no-cache` (s)", f"{serial.wall_s:.1f}"
    yield "2,000 runs, `-j 2 --no-cache` (s)", f"{parallel.wall_s:.1f}"
    yield "Speed-up of `-j 2`", against(serial.wall_s / parallel.wall_s, 1.6, at_least=True)
    yield "2,000 runs over 200", against(parallel.wall_s / small.wall_s, 11)
    first, second = (run(SEARCHTRACE, "batch", many, *rows, "-j", 2) for _ in range(2))
    yield "Filling the cache, then from it (s)", f"{first.wall_s:.1f}, {second.wall_s:.1f}"
    yield "Speed-up from the cache", against(first.wall_s / second.wall_s, 2, at_least=True)
    yield "The cache (MB)", f"{sum(entry.stat().st_size for entry in (scratch / 'cache').iterdir()) / 1e6:.0f}"
    grid = ("--grid", "thresh=0.2:0.44:0.01", "--grid", "bins=5,10,20,40")
    sweep = run(SEARCHTRACE, "sweep", many, *rows, *grid, "-j", 2, "--no-cache")
    yield "100-point sweep of `search`, uncached, in uncached batches", against(sweep.wall_s / parallel.wall_s, 10)
    report = run(SEARCHTRACE, "report", many, *LABELS, "--by", "link", "-o", scratch / "report.html", "-j", 2)
    yield "Report of 2,000 cached runs (s)", against(report.wall_s, 120)
    yield "That report (MB)", against((scratch / "report.html").stat().st_size / 1e6, 10)
    for name, costs in (("batch", (serial, parallel, first, second)), ("sweep", (sweep,)), ("report", (report,))):
        yield f"Largest process of a {name} (MB)", against(max(cost.peak_mb for cost in costs), 400)


DOWNLOADS = {  # Megabytes, Mb/s, the RTT in ms, a queue of one pipe in packets, and the flows
    "plain": (60, 50, 40, 170, 1),
    "Ten times the size": (600, 50, 40, 170, 1),
    "Ten times the window": (60, 500, 40, 1700, 1),
    "Ten times both": (600, 500, 40, 1700, 1),
}
TWO_FLOWS = (30, 50, 40, 170, 2)
SMALL = """
import pathlib, sys, timeit
import searchtrace as st
flow = st.read(sys.argv[1]).flow()
pathlib.Path(sys.argv[2]).write_text(str(min(timeit.repeat(lambda: st.what_if(flow), number=1, repeat=20))))
"""
NS3_MODULES = ("core", "network", "internet", "applications", "point-to-point", "traffic-control")


def build_ns3(program: Path) -> bool:
    source, libraries = Path(__file__).with_name("ns3_download.cc"), [f"-lns3-{name}" for name in NS3_MODULES]
    command = ["c++", "-std=c++17", "-O2", source, "-o", program, *libraries]
    return bool(shutil.which("c++")) and subprocess.run(command, capture_output=True).returncode == 0


def simulate(scratch: Path) -> Rows:
    """Our runs are timed inside their process, because a what-if makes dozens for one start of Python."""
    ns3, out = scratch / "ns3", scratch / "out"
    has_peer, peer_s = build_ns3(ns3), []
    times_s, peaks_mb, downloads_s = {name: [] for name in DOWNLOADS}, {}, {}
    for _ in range(3):
        if has_peer:
            peer_s.append(run("sh", "-c", '"$@" >"$0"', scratch / "peer", ns3, *DOWNLOADS["plain"]).wall_s)
        for name, shape in DOWNLOADS.items():
            peaks_mb[name] = run(sys.executable, Path(__file__).with_name("simulate_once.py"), *shape, out).peak_mb
            run_s, downloads_s[name] = map(float, out.read_text().split())
            times_s[name].append(run_s)
    plain_s = median(times_s.pop("plain"))
    yield "60 MB over 50 Mb/s and 40 ms, with `hystart` (s)", f"{plain_s:.3g}"
    if has_peer:
        yield "ns-3 (s)", f"{median(peer_s):.3g}"
        yield "Times as fast as ns-3", against(median(peer_s) / plain_s, 100, at_least=True)
        peers_download_s = float((scratch / "peer").read_text())
        yield "The download's time, ours and ns-3's (s)", f"{downloads_s['plain']:.2f}, {peers_download_s:.2f}"
        two_s = run(ns3, *TWO_FLOWS).wall_s
        run(sys.executable, Path(__file__).with_name("simulate_once.py"), *TWO_FLOWS, out)
        yield "Two flows: times as fast as ns-3", against(two_s / float(out.read_text().split()[0]), 50, at_least=True)
    else:
        yield "ns-3 (s)", "its scenario did not build (Debian: apt install g++ libns3-dev)"
    for name, runs_s in times_s.items():
        yield f"{name}, over the first", against(median(runs_s) / plain_s, 11)
    run(sys.executable, "-P", "-c", SMALL, ROOT / "data/web/page/cubic.pcap.gz", out)
    yield "A 300 kB flow, six rules and nine runs (ms)", against(1e3 * float(out.read_text()), 20)
    yield "Peak memory of any of these (MB)", against(max(peaks_mb.values()), 400)
    analyze, what_if = side_by_side((SEARCHTRACE, "analyze", DEMO), (SEARCHTRACE, "whatif", DEMO, "--runs", 9))
    yield f"`analyze` and `whatif` on {DEMO.name} (s)", f"{analyze.wall_s:.2f}, {what_if.wall_s:.2f}"
    yield "`whatif` over `analyze`", against(what_if.wall_s / analyze.wall_s, 12)


def page(scratch: Path) -> Rows:
    yield from page_rows(GEO.name, GEO, scratch / "geo.html", 5, 100, is_timed=True)
    million = make("one_flow", WIRED, 1_000_000, scratch / "input")
    yield from page_rows("1 M packets", million, scratch / "million.html", 20, 200, is_timed=False)


READING = ("Input", "MB", "searchtrace (s)", "tcptrace (s)", "Ratio", "Peak memory (MB)")
PARTS = {"one": (one, ("One capture", "")), "reading": (reading, READING), "large": (large, READING)}
PARTS |= {"flows": (flows, READING), "long": (long, READING), "scale": (scale, READING)}
PARTS["campaign"] = (campaign, ("Campaign", ""))
PARTS["qlog"] = (qlog_speed.part, qlog_speed.HEADINGS)
PARTS["simulate"] = (simulate, ("Simulation", ""))
PARTS["archives"] = (archives, ("Archives", ""))
PARTS["page"] = (page, ("Interactive page", ""))


def main(names: list[str]) -> None:
    if not set(names) <= set(PARTS):
        sys.exit(__doc__)
    if GEO != FULL_GEO:
        print(f"The full geo capture is absent, so the smaller {GEO.name} stands in; start-up weighs more on it.")
    if not PEER:
        print("tcptrace is not installed (Debian: apt install tcptrace), so there is no peer to compare with.")
    for name in names or PARTS:
        with tempfile.TemporaryDirectory(prefix="searchtrace-bench-") as scratch:
            part, headings = PARTS[name]
            table(headings, part(Path(scratch)))


if __name__ == "__main__":
    main(sys.argv[1:])
