"""The command that predicts, and its part of the demo."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import click

from searchtrace.cli import options
from searchtrace.cli.messages import account, apart, complain, running, tell, warn

if TYPE_CHECKING:
    from searchtrace.api.predicted import Predicted
    from searchtrace.run.settings import Settings

ONE_FLOW = "A page shows the runs on one flow or path. Give one, with no --label, or end the name in .png."
SLOW_DEMO = {"sizes_mb": 10, "runs": 1}  # A few seconds as plain Python


@click.command(
    epilog=options.examples(
        "whatif capture.pcap --plot runs.html",
        "whatif capture.pcap -a search -a hystart --size-mb 1,5,20 --queue-kb 500",
        "whatif capture.pcap -a hystart --sender cubic --sender cubic:initial_window=32 --responses",
        "whatif --path wired:mbps=20,rtt_ms=50,rival=cubic --size-mb 5",
        "whatif --path wired --grid path.mbps=5,50 --grid path.rtt_ms=20,600 --size-mb 5",
        f"whatif data/campaign {options.PATTERN} -o whatif.csv",
    )
)
@click.argument("paths", nargs=-1, metavar="PATH...")
@options.campaign
@click.option("--queue-kb", type=float, metavar="KB", help="The bottleneck's queue, in place of the estimate.")
@options.sizes(help="By default the recorded size.")
@click.option("--runs", type=int, metavar="N", help="Simulated runs of each rule; more give steadier ranges.")
@options.seed(help="Decides what each run draws.")
@options.sender("cubic")
@options.typed_paths(help="In place of a capture, as in wired:mbps=20. 'searchtrace algorithms' lists the keys.")
@click.option(
    "--grid",
    multiple=True,
    metavar="KEY=VALUES",
    help="A rule's parameter, sender.KEY or path.KEY, with START:STOP:STEP or A,B,C. Two make a map of winners.",
)
@click.option("--responses", is_flag=True, help="A row for each of the recorded responses.")
@click.option("--force", is_flag=True, help="Predict for a flow that was judged unfit.")
@options.together(options.table("table", "csv", "json"), options.by)
@options.plot_or_page(help="Also draw time against size, or the map. With .html it is a page of the runs themselves.")
@click.option("--plot-time", metavar="FROM:TO", help="The page's time range in seconds.")
@options.addresses
@options.output(help="Also write the rows: .csv, .parquet or .json.")
def whatif(
    paths: tuple[str, ...], form: str, by: tuple[str, ...], plot: str | None, output: str | None, **given: Any
) -> None:
    """Predict each rule's download time and resends.

    Simulates a Linux sender over the flow's path, with each rule driving the window. PATH is a capture or an ACK
    log; several, a glob or a folder give a summary. The default rules are none (slow start until loss), hystart,
    hystart++, search, best and bbr (the whole BBR sender).
    """
    from searchtrace.api.what_if import WhatIf, run
    from searchtrace.cli.console import chosen, save, write
    from searchtrace.model.columns import WHATIF, with_labels
    from searchtrace.path.typed import typed_path
    from searchtrace.predict.what_if_request import checked_request
    from searchtrace.present.terminal import Screen
    from searchtrace.stats.grouping import check_grouping
    from searchtrace.study.grid import parse_axes

    typed, grid = given.pop("typed_paths"), given.pop("grid")
    if bool(paths) == bool(typed):
        raise click.UsageError("Give either captures or --path.")
    given["cache"] &= bool(paths)  # Nothing of a typed path is kept.
    time_s, addresses = given.pop("plot_time"), given.pop("addresses")
    source: Any = paths or list(map(typed_path, typed))
    if time_s is not None and not options.is_page(plot):
        raise click.UsageError("--plot-time is the time range of a page. Name its file, as in --plot runs.html.")
    how, asked = apart(given)
    with running("Simulating", **how) as settings:
        if options.is_page(plot):
            source = _for_a_page(source, bool(paths), settings, time_s)
        rules, request = checked_request(options=settings.options, **asked)
        check_grouping(by, settings.pattern.names, [column.name for column in WHATIF])
        if not grid:  # A grid adds columns of its own.
            chosen(with_labels(settings.pattern.names, WHATIF))
        done = run(source, rules, request, settings, parse_axes(grid) or None)
    if output is not None:
        save(output, done.columns(), done.rows())
    if form != "table":
        write(form, done.columns(), done.rows())
    elif not done.unread:
        Screen(sys.stdout).show(done.views(by))
    _account(done, form, output)
    statuses = {row["status"] for row in done.rows()}
    if plot and options.is_page(plot) and "predicted" in statuses:
        if done.forecasts[1:]:
            raise click.UsageError(ONE_FLOW)
        tell(f"Wrote {WhatIf(done).explore(time_s=time_s, addresses=addresses).save(plot)}.")
    elif plot is not None:
        _draw(done, by, plot, "predicted" in statuses)
    if statuses <= {"unfit", "error"}:
        raise click.exceptions.Exit(1)


def _for_a_page(sources: Sequence[Any], are_files: bool, settings: "Settings", time_s: str | None) -> Any:
    """Refuse before any work what a page cannot show. A file is opened here, since a pipe can be read only once."""
    from searchtrace.api.captures import read
    from searchtrace.present.plots.span import TimeRange
    from searchtrace.reading.sources.discover import is_one_file

    TimeRange.of(time_s)
    if sources[1:] or settings.labels or (are_files and not is_one_file(sources[0])):
        raise click.UsageError(ONE_FLOW)
    return read(sources[0], column_map=settings.column_map) if are_files else sources


def _account(done: "Predicted", form: str, output: str | None) -> None:
    from searchtrace.present.what_if_view import ASSUMED

    if form != "table" and any(row["status"] == "predicted" for row in done.rows()):
        tell(" ".join(ASSUMED))
    if done.batch:
        account(done.batch, output)
        return
    for error in dict.fromkeys(row.get("error") for row in (done.unread if form == "table" else done.rows())):
        if error:
            complain(error)
    if done.grid and done.grid.paths:
        warn([("the grid", done.warnings)])
    else:
        several = bool(done.forecasts[1:])
        warn(
            (f"{found.name} {found.trace.endpoints}" if found.trace and several else found.name, found.notices)
            for found in done.forecasts
        )
    if output:
        tell(f"Wrote {output}.")


def _draw(done: "Predicted", by: Sequence[str], path: str, any_predicted: bool) -> None:
    import warnings

    from searchtrace.present.plots import canvas

    if not any_predicted:
        tell("No figure: nothing was predicted.")
        return
    with warnings.catch_warnings(record=True) as remarks:
        axes = done.plot(by=by, ax=canvas.blank_figure())
    canvas.save(axes, path)
    tell(" ".join([f"Wrote {path}.", *(str(remark.message) for remark in remarks)]))


def show_demo(file: str, rules: Sequence[str]) -> None:
    from searchtrace import native
    from searchtrace.api.what_if import run
    from searchtrace.predict.what_if_request import checked_request
    from searchtrace.present.terminal import Screen

    print()
    tell("What each rule would have cost, as 'searchtrace whatif' predicts it:")
    with running("Simulating", cache=False) as settings:
        asked: dict[str, Any] = {} if native.COMPILED else SLOW_DEMO
        done = run(file, *checked_request(rules, settings.options, **asked), settings)
    Screen(sys.stdout).show(done.views())
