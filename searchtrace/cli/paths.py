"""The commands about a flow's path."""

import sys
from typing import TYPE_CHECKING, Any

import click

from searchtrace.cli import options
from searchtrace.model.errors import UsageError

if TYPE_CHECKING:
    from searchtrace.run.job import ChosenFlow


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
    from searchtrace.cli.console import Flows, if_fit, write
    from searchtrace.cli.pictures import Pictures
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
            print(end="\n" * bool(at))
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
