"""These commands take captures one by one, and show what is in their flows."""

import sys
from typing import TYPE_CHECKING, Any

import click

from searchtrace.cli import advise, options
from searchtrace.cli.messages import tell, users_rules
from searchtrace.cli.whatif import show_demo
from searchtrace.model.errors import UsageError

if TYPE_CHECKING:
    from collections.abc import Iterator

    from searchtrace.model.columns import Row
    from searchtrace.run.job import ChosenFlow

plot_options = options.together(
    options.plot_or_page(help="Also draw the flow. With .html it is a page to explore, down to single packets."),
    click.option(
        "--plot-kind",
        default="flow",
        metavar="KIND",
        help="flow (the default), flight, transfer, path, hystart, hystart++, best, notes, spectrum or first-rtts.",
    ),
    click.option("--plot-time", metavar="FROM:TO", help="The figure's time range in seconds. 0: is the whole flow."),
    options.addresses,
)


@click.command(
    epilog=options.examples(
        "analyze capture.pcap --plot flow.html",
        "analyze capture.pcap -a search:thresh=0.26 -a hystart-4.19 --jitter-us 20",
        "analyze capture.pcap -a all --flow all --columns short -o rows.csv",
    )
)
@options.together(options.files, options.rules, options.flow, options.paced, options.capacity, options.jitter)
@options.together(options.workers, options.cache, options.labels)
@options.together(options.force, options.predict, options.table("table", "csv", "json"), plot_options)
@options.output(help="Also write the rows: .csv, .parquet or .json.")
@click.option("--annotate", metavar="OUT", help="Also write a .pcapng copy for Wireshark, with comments on key frames.")
def analyze(
    files: tuple[str, ...],
    rules: tuple[str, ...],
    form: str,
    plot: str | None,
    plot_kind: str,
    plot_time: str | None,
    addresses: bool,
    output: str | None,
    annotate: str | None,
    **how: Any,
) -> None:
    """Each rule's exit, goodput and headroom on a flow.

    Each rule is replayed on the recorded ACKs, and what a replay cannot tell is predicted by simulation.

    FILE is a pcap, a pcapng, a qlog or a table of ACKs, compressed or not; - is standard input.
    The default rules are search, hystart, hystart++ and best.
    """
    from searchtrace.cli import console
    from searchtrace.cli.analyzing import analyzing
    from searchtrace.cli.console import Pictures
    from searchtrace.model.columns import RESULT, with_labels
    from searchtrace.present.tables import write_lines
    from searchtrace.rules.catalog import resolve
    from searchtrace.run.settings import Settings

    with users_rules():
        chosen = resolve(rules)
    settings = Settings(**how)
    pictures: Pictures
    if plot and options.is_page(plot):
        from searchtrace.cli.page import PageOfFlows

        pictures = PageOfFlows(plot, plot_kind, plot_time, addresses, settings.predicts)
    else:
        pictures = Pictures(plot, plot_kind, plot_time)
    columns = with_labels(settings.pattern.names)
    # Workers write the lines themselves, unless the rows are still needed here.
    as_lines = console.chosen(columns) == RESULT and form in ("csv", "json") and output is None
    keeps_rows = output is not None or not (as_lines or form == "table")
    copy = None
    if annotate is not None:
        from searchtrace.cli.annotating import AnnotatedCopy

        copy = AnnotatedCopy(annotate, files, settings.labels)
    text_form = form if as_lines or form == "table" else None
    job = analyzing(chosen, text_form, keeps_rows, pictures, settings.predicts, annotates=copy is not None)
    done = console.Flows([copy.capture] if copy else files, job, pictures, **how)

    def rows() -> "Iterator[Row]":
        return (row | labels for labels, one in done for row in one.found.rows)

    if output is not None and any(done):
        console.save(output, columns, rows())
    if form == "table":
        from searchtrace.present.terminal import Screen

        Screen(sys.stdout).show(one.found.view for _, one in done)
    elif any(done) and as_lines:
        write_lines(sys.stdout, form, RESULT, (line for _, one in done for line in one.found.lines))
    elif any(done):
        console.write(form, columns, rows())
    if output is not None and any(done):
        tell(f"Wrote {output}.")
    done.warn()
    if copy:
        copy.save(done)
    done.finish()


@click.command(epilog=options.examples("demo", "demo --plot flow.png"))
@options.together(options.rules, options.table("table", "csv", "json"), plot_options)
def demo(**arguments: Any) -> None:
    """Try analyze, whatif and advise on captures that are included.

    The first is a download from a real Linux sender, with HyStart off, over an emulated GEO satellite link.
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
            print()
            tell("What 'searchtrace advise' tells the operator of a web server, whose clients are on emulated links:")
            click.get_current_context().invoke(advise.advise, paths=(sample("server").name,), cache=False)


@click.command(
    epilog=options.examples("acks capture.pcap > acks.csv", "acks capture.pcap --format kernel-log > log.csv")
)
@options.together(
    options.files, options.flow, options.force, options.table("csv", "json", "kernel-log", "kernel-log-short")
)
@options.workers
def acks(files: tuple[str, ...], form: str, **how: Any) -> None:
    """The rebuilt ACK stream, as CSV.

    Every command reads that CSV as it is, and finds the same exits in it.
    kernel-log gives slow start in the layout of the SEARCH authors' per-ACK logs, with more columns after theirs.
    kernel-log-short gives theirs alone, which their harness can read.
    """
    from searchtrace.cli.console import Flows, if_fit, write
    from searchtrace.evaluate.recorded_sender import with_sender_judged
    from searchtrace.model.columns import ACKS, ENDS, FILE, Column, plain_text
    from searchtrace.path.estimate import path_to_state
    from searchtrace.present.listings import ack_rows
    from searchtrace.present.tables import as_rows
    from searchtrace.reading.acklog.write_log import AUTHORS, log_columns
    from searchtrace.reading.acktable.flow_facts import facts_text
    from searchtrace.reading.inputs.selection import Selection

    done = Flows(files, if_fit(lambda one: (plain_text(one.name), one.trace), past_loss=True), **how)
    found = [one for _, one in done.fit_ones()]
    is_log = form.startswith("kernel-log")
    if is_log and len(found) > 1:
        raise UsageError(f"A kernel log holds one flow, and {len(found)} were chosen. Give one file, and --flow PORT.")
    if found and is_log:
        columns = log_columns(with_sender_judged(found[0][1]), path_to_state(found[0][1]))
        if form == "kernel-log-short":
            columns = {name: columns[name] for name in AUTHORS}
            tell("This form holds no warnings, path or sender's exit. To read a log back, use --format kernel-log.")
        write("csv", [Column(name, int) for name in columns], as_rows(columns))
    elif found:
        rows = (
            row | trace.endpoints._asdict() | {"file": name}
            for name, trace in found
            for row in ack_rows(trace, facts_text(trace))
        )
        write(form, (*ACKS, *ENDS, FILE) if len(files) > 1 or Selection.parse(how["flow"]).every else ACKS, rows)
    done.finish()


@click.command(
    epilog=options.examples(
        "path capture.pcap --plot path.png",
        "path capture.pcap --series --format csv",
        "path capture.pcap --format mahimahi > downlink.trace",
    )
)
@options.together(options.files, options.flow, options.force, options.table("table", "csv", "json", "mahimahi"))
@click.option("--series", is_flag=True, help="Give the rate over time, in place of one row for the path.")
@options.plot(help="Also draw the path over the flow's own data.")
@options.together(options.workers, options.cache, options.labels)
def path(files: tuple[str, ...], form: str, series: bool, plot: str | None, **how: Any) -> None:
    """The path's rate, delay, queue and loss.

    They are fitted to the whole transfer. The format mahimahi gives the rate over time as a trace for mm-link.
    """
    from searchtrace.cli.console import Flows, Pictures, if_fit, write
    from searchtrace.model.columns import ENDS, FILE, PATH, RATES
    from searchtrace.path.mahimahi import mahimahi_text
    from searchtrace.present.path_view import path_facts, path_row, rate_rows
    from searchtrace.present.terminal import Screen
    from searchtrace.reading.inputs.selection import Selection

    def work(one: "ChosenFlow") -> Any:
        pictures.offer(analysis := one.analysis())
        return one.title, path_row(analysis), analysis.path

    pictures, screen = Pictures(plot, "path"), Screen(sys.stdout)
    done = Flows(files, if_fit(work), pictures, **how)
    found = [(title, row | labels, fitted) for labels, (title, row, fitted) in done.fit_ones()]
    if form == "mahimahi" and len(found) > 1:
        raise UsageError(f"A trace holds one path, and {len(found)} flows were chosen. Give one file, and --flow PORT.")
    if form == "mahimahi" and found:
        sys.stdout.writelines(mahimahi_text(found[0][2].model))
    elif form == "table":
        for at, (title, _, fitted) in enumerate(found):
            if at:
                print()
            screen.line(title, "bold")
            for name, fact in path_facts(fitted):
                screen.line(f"{name:14}{fact}")
            if series and fitted.model.mbps:
                rates = rate_rows(fitted.model)
                screen.line()
                cells = ([f"{r['time_s']:.3f}", r["rate_mbps"], "yes" if r["seen"] else "no"] for r in rates)
                screen.table([column.name for column in RATES], cells, (True, True, False))
    elif found and series:
        rows = (about | row for _, about, fitted in found for row in rate_rows(fitted.model))
        is_one = len(files) == 1 and not (how["labels"] or Selection.parse(how["flow"]).every)
        write(form, RATES if is_one else (*RATES, *ENDS, *done.with_labels((FILE,))), rows)
    elif found:
        write(form, done.with_labels(PATH), (row for _, row, _ in found))
    done.finish()


@click.command(epilog=options.examples("spectrum capture.pcap --plot spectrum.png"))
@options.together(options.files, options.flow, options.capacity, options.force, options.table("table", "csv", "json"))
@options.plot(help="Also draw the spectrum.")
@options.together(options.workers, options.cache, options.labels)
def spectrum(files: tuple[str, ...], form: str, plot: str | None, **how: Any) -> None:
    """The main oscillation of the RTT.

    The flow's own queue is taken out first. The Linux paper sets SEARCH's window_factor to the period
    in RTTs.
    """
    from searchtrace.cli.console import Flows, Pictures, if_fit, write
    from searchtrace.model.columns import SPECTRUM
    from searchtrace.path.spectrum import rtt_spectrum
    from searchtrace.present.listings import spectrum_line, spectrum_row

    def work(one: "ChosenFlow") -> Any:
        if plot:
            pictures.offer(one.analysis())
        row = spectrum_row(one.name, one.trace, rtt_spectrum(one.trace, one.whence.options.capacity_mbps))
        return row, spectrum_line(one.title, row)

    pictures = Pictures(plot, "spectrum")
    found = (done := Flows(files, if_fit(work), pictures, **how)).fit_ones()
    if form == "table":
        print(*(line + "\n" for _, (_, line) in found), sep="", end="")
    elif found:
        write(form, done.with_labels(SPECTRUM), (row | labels for labels, (row, _) in found))
    done.finish()
