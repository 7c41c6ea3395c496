"""The command that tells an operator what to change."""

import sys
from contextlib import redirect_stdout
from typing import Any

import click

from searchtrace.cli import campaigns, options
from searchtrace.cli.messages import running, tell

ASKED = ("rules", "sender", "by", "max_resent_rise", "sample", "seed")


@click.command(
    epilog=options.examples(
        "advise server.pcap",
        "advise captures/ --by rtt --sample 2000 -o advice.csv",
        "advise server.pcap --sender cubic:initial_window=20 --sender cubic:initial_window=40",
    )
)
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@click.option("--by", multiple=True, metavar="GROUP", help="prefix, rtt, size or a label. Repeat it for several.")
@options.together(options.rules, options.sender())
@options.max_resent_rise
@click.option("--sample", type=int, metavar="N", help="Simulate about so many flows, drawn by size and time.")
@click.option("--seed", type=int, default=0, help="Decides the draws, and which clients test the choice.")
@click.option("--flow", default="all", metavar="WHICH", help="Only the flows of this port, address or prefix.")
@options.together(options.labels, options.form("table", "csv", "json"))
@click.option("-o", "--output", metavar="OUT.csv", help="Also write the rows: .csv, .parquet or .json.")
@click.option("--plot", metavar="OUT.png|pdf|svg", help="Also draw gain against cost, and the response times.")
@options.together(options.workers, campaigns.no_cache)
def advise(paths: tuple[str, ...], form: str, output: str | None, plot: str | None, **given: Any) -> None:
    """Which settings a server should use, and for which clients.

    Takes every flow of its captures, and predicts their responses under each candidate: each rule with each sender,
    or by default what a stock Linux can be set to, and SEARCH. It prints the commands, and never runs them.
    """
    from searchtrace.api.advising import run
    from searchtrace.cli.console import write
    from searchtrace.present.advice_view import advice_view, show
    from searchtrace.present.result_files import write_rows
    from searchtrace.present.terminal import Screen

    if output is not None:
        campaigns.check_rows_output(output)
    if plot is not None:
        from searchtrace.present.plots.canvas import check_picture

        check_picture(plot)
    asked = {name: given.pop(name) for name in ASKED}
    with redirect_stdout(sys.stderr), running(doing="Simulating", **given) as settings:
        done = run(paths, settings, **asked)
    view = advice_view(done.advice)
    if output is not None:
        write_rows(output, done.columns(), done.rows())
    if form == "table":
        show(Screen(sys.stdout), view)
    else:
        write(form, done.columns(), done.rows())
        for line in view.facts:
            tell(line)
    for remark in done.batch.remarks():
        tell(f"warning: {remark}")
    if output is not None:
        tell(f"Wrote {output}.")
    if not (gains := done.advice.groups[0].gains):
        raise click.exceptions.Exit(1)
    if plot is not None:
        from searchtrace.present.plots import advice, canvas
        from searchtrace.present.tables import to_frame

        canvas.save(advice.both(to_frame(done.columns(), done.rows()), gains), plot)
        tell(f"Wrote {plot}.")
