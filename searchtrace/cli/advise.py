"""The command that tells an operator what to change."""

import sys
from typing import Any

import click

from searchtrace.cli import options
from searchtrace.cli.messages import apart, running, tell


@click.command(
    epilog=options.examples(
        "advise server.pcap --script tune.sh",
        "advise captures/ --by rtt --sample 2000 -o advice.csv",
        "advise server.pcap --sender cubic:initial_window=20 --sender cubic:initial_window=40",
    )
)
@options.paths
@click.option("--by", multiple=True, metavar="GROUP", help="prefix, rtt, size, visit or a label. Repeat for several.")
@options.together(options.rules, options.sender())
@options.max_resent_rise
@click.option("--sample", type=int, metavar="N", help="Simulate about so many flows, drawn by size and time.")
@click.option("--runs", type=int, metavar="N", help="Simulated runs of each candidate, as in whatif.")
@options.seed(show_default=False, help="Decides the sample, and what the runs draw.")
@click.option("--flow", default="all", metavar="WHICH", help="Only the flows of this port, address or prefix.")
@click.option("--force", is_flag=True, help="Also take flows that were judged unfit.")
@options.together(options.labels, options.table("table", "csv", "json"))
@options.output(help="Also write the rows: .csv, .parquet or .json.")
@options.plot(help="Also draw gain against cost, and the gain by kind of visit.")
@options.script
@options.together(options.workers, options.no_cache)
@options.column_map
def advise(
    paths: tuple[str, ...], form: str, output: str | None, plot: str | None, script: str | None, **given: Any
) -> None:
    """Which settings a server should use, and for which clients.

    Takes every flow of its captures, and predicts their responses under each candidate: each rule with each sender,
    or by default what a stock Linux can be set to, and SEARCH. It changes nothing itself.
    """
    from searchtrace.api.advising import run
    from searchtrace.cli.console import chosen, save, write
    from searchtrace.model.columns import ADVICE, Column
    from searchtrace.present.advice_view import advice_view
    from searchtrace.present.terminal import Screen

    how, asked = apart(given)
    chosen([*(Column(name.strip()) for text in asked["by"] for name in text.split(",")), *ADVICE])
    with running("Simulating", **how) as settings:
        done = run(paths, settings, **asked)
    columns, rows, host = done.advice.columns(), done.rows, done.advice.groups[0]
    if output is not None:
        save(output, columns, rows)
    if form == "table":
        done.show(Screen(sys.stdout), has_script=script is not None)
    else:
        write(form, columns, rows)
        view = advice_view(rows)
        for line in (*view.measured, *view.self_check):
            tell(line)
    for remark in done.remarks:
        tell(f"warning: {remark}")
    if output is not None:
        tell(f"Wrote {output}.")
    if script is not None:
        tell(done.write_script(script))
    if not host.flows:
        raise click.exceptions.Exit(1)
    if plot is not None:
        from searchtrace.present.plots import advice_figures, canvas
        from searchtrace.present.tables import to_frame

        canvas.save(advice_figures.both(to_frame(columns, rows)), plot)
        tell(f"Wrote {plot}.")
