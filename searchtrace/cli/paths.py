"""The commands about a flow's path."""

import sys
from typing import TYPE_CHECKING, Any

import click

from searchtrace.cli import options
from searchtrace.model.errors import UsageError

if TYPE_CHECKING:
    from searchtrace.reading.inputs.flows import ChosenFlow


@click.command(
    epilog=options.examples(
        "path capture.pcap --plot path.png",
        "path capture.pcap --series --format csv",
        "path capture.pcap --format mahimahi > downlink.trace",
    )
)
@options.together(options.files, options.flow, options.force, options.form("table", "csv", "json", "mahimahi"))
@click.option("--series", is_flag=True, help="Give the rate over time, in place of one row for the path.")
@click.option("--plot", metavar="OUT.png|pdf|svg", help="Also draw the path over the flow's own data.")
def path(files: tuple[str, ...], flow: str, force: bool, form: str, series: bool, plot: str | None) -> None:
    """The path's rate, delay, queue and loss.

    They are fitted to the whole transfer. The format mahimahi gives the rate over time as a trace for mm-link.
    """
    from searchtrace.cli.console import ExitStatus, if_fit, opened, write
    from searchtrace.cli.pictures import Pictures
    from searchtrace.evaluate.analysis import analyze_flow
    from searchtrace.evaluate.options import Options
    from searchtrace.model.columns import ENDS, FILE, PATH, RATES
    from searchtrace.path.mahimahi import trace_text
    from searchtrace.present.path_view import path_facts, path_row, rate_rows
    from searchtrace.present.terminal import Screen
    from searchtrace.reading.inputs.flows import each_flow
    from searchtrace.reading.inputs.selection import Selection

    def work(one: "ChosenFlow") -> Any:
        analysis = analyze_flow(one.name, one.trace, Options(force=force))
        pictures.offer(analysis)
        return one.title, path_row(one.name, one.trace, analysis.path.model), analysis.path.model

    status, selection, pictures = ExitStatus(), Selection.parse(flow, force), Pictures(plot, "path")
    each = each_flow(opened(files, status), selection, if_fit(work, force), past_loss=False, on_error=status.refuse)
    found, screen = list(filter(None, each)), Screen(sys.stdout)
    if form == "mahimahi" and len(found) > 1:
        raise UsageError(f"A trace holds one path, and {len(found)} flows were chosen. Give one file, and --flow PORT.")
    if form == "mahimahi" and found:
        sys.stdout.writelines(trace_text(found[0][2]))
    elif form == "table":
        for at, (title, _, model) in enumerate(found):
            print(end="\n" * bool(at))
            screen.line(title, "bold")
            for name, fact in path_facts(model):
                screen.line(f"{name:14}{fact}")
            if series and model.mbps:
                screen.line()
                cells = ([f"{r['time_s']:.3f}", r["rate_mbps"], "yes" if r["seen"] else "no"] for r in rate_rows(model))
                screen.table([column.name for column in RATES], cells, ("time_s", "rate_mbps"))
    elif found and series:
        rows = (about | row for _, about, model in found for row in rate_rows(model))
        write(form, (*RATES, *ENDS, FILE) if len(files) > 1 or selection.every else RATES, rows)
    elif found:
        write(form, PATH, (row for _, row, _ in found))
    pictures.save()
    status.finish(bool(found))


COMMANDS = (path,)
