"""The commands that take captures one by one."""

import sys
from contextlib import redirect_stdout
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import click

from searchtrace.cli import options
from searchtrace.cli.messages import tell, warn
from searchtrace.cli.what_if import show_demo
from searchtrace.model.errors import UsageError
from searchtrace.model.notices import Notice

if TYPE_CHECKING:
    from searchtrace.reading.inputs.flows import ChosenFlow

LISTED_FLOWS = 40
plot_options = options.together(
    click.option("--plot", metavar="OUT.png|pdf|svg", help="Also draw the flow."),
    click.option(
        "--plot-kind",
        default="flow",
        metavar="KIND",
        help="flow (the default), flight, transfer, path, hystart, hystart++, best, notes, spectrum or first-rtts.",
    ),
    click.option("--plot-time", metavar="FROM:TO", help="The figure's time range in seconds. 0: is the whole flow."),
)


@click.command(
    epilog=options.examples(
        "analyze capture.pcap",
        "analyze capture.pcap -a search:thresh=0.26 -a hystart-4.19 --jitter-us 20",
        "analyze capture.pcap -a all --flow all --format csv",
    )
)
@options.together(options.files, options.rules, options.flow, options.paced, options.capacity, options.jitter)
@click.option(
    "-j", "--jobs", type=int, metavar="N", help="Worker processes for many flows; by default the cores, if that pays."
)
@options.together(options.force, options.form("table", "csv", "json"), plot_options)
def analyze(
    files: tuple[str, ...],
    rules: tuple[str, ...],
    flow: str,
    jobs: int | None,
    form: str,
    plot: str | None,
    plot_kind: str,
    plot_time: str | None,
    **replay: Any,
) -> None:
    """Each rule's exit, goodput and headroom.

    FILE is a pcap, a pcapng or a per-ACK kernel log, compressed or not; - is standard input.
    The default rules are search, hystart, hystart++ and best.
    """
    from searchtrace.cli.analyzing import Analyzer
    from searchtrace.cli.console import ExitStatus, opened, write_lines
    from searchtrace.cli.pictures import Pictures
    from searchtrace.evaluate.options import Options
    from searchtrace.model.columns import RESULT
    from searchtrace.reading.inputs.selection import Selection
    from searchtrace.rules.catalog import resolve
    from searchtrace.run.jobs import checked_jobs

    with redirect_stdout(sys.stderr):  # What a user's rule prints must not end up among the results.
        status, selection, settings = ExitStatus(), Selection.parse(flow, replay["force"]), Options(**replay)
        chosen, pictures, jobs = resolve(rules), Pictures(plot, plot_kind, plot_time), checked_jobs(jobs)
        analyzer = Analyzer(chosen, settings, selection, form, pictures)
        found = list(analyzer.each(opened(files, status), jobs, status.refuse))
    if found and form != "table":
        write_lines(form, RESULT, (line for one in found for line in one.shown.open()))
    for at, one in enumerate(found):
        if form == "table":
            from searchtrace.present.terminal import Screen

            print(end="\n" * bool(at))
            Screen(sys.stdout).flow(one.shown.open())
        warn(one.title, one.notices)
    with redirect_stdout(sys.stderr):
        pictures.save()
    status.finish(any(one.fit for one in found))


@click.command(epilog=options.examples("demo", "demo --plot flow.png"))
@options.together(options.rules, options.form("table", "csv", "json"), plot_options)
def demo(**arguments: Any) -> None:
    """Analyze a capture that ships with searchtrace, and predict from it.

    It is a download from a real Linux sender, with HyStart off, over an emulated GEO satellite link.
    """
    from contextlib import chdir
    from os.path import abspath

    from searchtrace.api.captures import sample

    arguments["plot"] = arguments["plot"] and abspath(arguments["plot"])
    arguments["rules"] = [abspath(rule) if ".py" in rule else rule for rule in arguments["rules"]]
    tell("A download from a Linux sender with HyStart off, over an emulated GEO satellite link:")
    with chdir(sample().parent):
        click.get_current_context().invoke(analyze, files=(sample().name,), **arguments)
        if arguments["form"] == "table":
            show_demo(sample().name, arguments["rules"])


@click.command(epilog=options.examples("flows capture.pcap", "flows capture.pcap --format csv"))
@options.together(options.files, options.form("table", "csv", "json"))
@click.option("--rebuild-all", is_flag=True, help="With over 500 flows too, give each one's resends and warnings.")
def flows(files: tuple[str, ...], form: str, rebuild_all: bool) -> None:
    """The connections, and why one cannot be replayed.

    Also counts the packets that were skipped, by reason.
    """
    from searchtrace.cli.console import ExitStatus, opened, write
    from searchtrace.model.columns import FLOWS
    from searchtrace.present.listings import flows_table
    from searchtrace.present.terminal import Screen
    from searchtrace.reading.inputs.flows import rebuilt_flow_rows
    from searchtrace.reading.inputs.listing import describe_skipped

    status = ExitStatus()
    recordings = list(opened(files, status))
    if recordings and form != "table":
        tables = (rebuilt_flow_rows(recording) if rebuild_all else recording.flow_rows() for recording in recordings)
        write(form, FLOWS, chain.from_iterable(tables))
    for recording in recordings:
        rows = list(islice(recording.flow_rows(), LISTED_FLOWS)) if form == "table" else []
        if rows:
            Screen(sys.stdout).captioned(flows_table(recording.name, recording.connection_count, rows))
        unfit = dict.fromkeys(row["unfit"] for row in rows if row["unfit"] not in (None, "too-little-data"))
        of_qlog = any(row["protocol"] == "quic" for row in rows)
        warn(recording.name, chain(recording.notices(), (Notice(code, of_qlog=of_qlog) for code in unfit)))
        if recording.skipped:
            tell(f"{recording.name}: packets skipped: {describe_skipped(recording.skipped)}.")
    status.finish(bool(recordings))


@click.command(
    epilog=options.examples("acks capture.pcap > acks.csv", "acks capture.pcap --format kernel-log > log.csv")
)
@options.together(options.files, options.flow, options.force, options.form("csv", "json", "kernel-log"))
def acks(files: tuple[str, ...], flow: str, force: bool, form: str) -> None:
    """The rebuilt ACK stream, as CSV.

    kernel-log gives slow start in the layout of the SEARCH authors' per-ACK logs.
    """
    from searchtrace.cli.console import ExitStatus, if_fit, opened, write
    from searchtrace.evaluate.recorded_sender import with_sender_judged
    from searchtrace.model.columns import ACKS, ENDS, FILE, Column, plain_text
    from searchtrace.path.estimate import path_to_state
    from searchtrace.present.ack_table import ack_rows, as_rows
    from searchtrace.reading.acklog.write import log_columns
    from searchtrace.reading.inputs.flows import each_flow
    from searchtrace.reading.inputs.selection import Selection

    status, selection = ExitStatus(), Selection.parse(flow, force)
    work = if_fit(lambda one: (plain_text(one.name), one.trace), force)
    found = list(filter(None, each_flow(opened(files, status), selection, work, on_error=status.refuse)))
    if form == "kernel-log" and len(found) > 1:
        raise UsageError(f"A kernel log holds one flow, and {len(found)} were chosen. Give one file, and --flow PORT.")
    if found and form == "kernel-log":
        columns = log_columns(with_sender_judged(found[0][1]), path_to_state(found[0][1]))
        write("csv", [Column(name, int) for name in columns], as_rows(columns))
    elif found:
        rows = (row | trace.endpoints._asdict() | {"file": name} for name, trace in found for row in ack_rows(trace))
        write(form, (*ACKS, *ENDS, FILE) if len(files) > 1 or selection.every else ACKS, rows)
    status.finish(bool(found))


@click.command(epilog=options.examples("spectrum capture.pcap --plot spectrum.png"))
@options.together(options.files, options.flow, options.capacity, options.force, options.form("table", "csv", "json"))
@click.option("--plot", metavar="OUT.png|pdf|svg", help="Also draw the spectrum.")
def spectrum(files: tuple[str, ...], flow: str, form: str, plot: str | None, **replay: Any) -> None:
    """The main oscillation of the RTT.

    The flow's own queue is taken out first. The Linux paper sets SEARCH's window_factor to the period
    in RTTs.
    """
    from searchtrace.cli.console import ExitStatus, if_fit, opened, write
    from searchtrace.cli.pictures import Pictures
    from searchtrace.evaluate.analysis import analyze_flow
    from searchtrace.evaluate.options import Options
    from searchtrace.model.columns import SPECTRUM
    from searchtrace.path.spectrum import rtt_spectrum
    from searchtrace.present.listings import spectrum_line, spectrum_row
    from searchtrace.reading.inputs.flows import each_flow
    from searchtrace.reading.inputs.selection import Selection

    def work(one: "ChosenFlow") -> Any:
        if plot:
            pictures.offer(analyze_flow(one.name, one.trace, settings))
        row = spectrum_row(one.name, one.trace, rtt_spectrum(one.trace, settings.capacity_mbps))
        return row, spectrum_line(one.title, row)

    status, selection = ExitStatus(), Selection.parse(flow, replay["force"])
    settings, pictures = Options(**replay), Pictures(plot, "spectrum")
    each = each_flow(
        opened(files, status), selection, if_fit(work, settings.force), past_loss=False, on_error=status.refuse
    )
    found = list(filter(None, each))
    if form == "table":
        print(*(line + "\n" for _, line in found), sep="", end="")
    elif found:
        write(form, SPECTRUM, (row for row, _ in found))
    pictures.save()
    status.finish(bool(found))


COMMANDS = (analyze, demo, flows, acks, spectrum)
