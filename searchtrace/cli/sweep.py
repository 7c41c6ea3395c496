"""The command that tries a grid of settings."""

from typing import Any

import click

from searchtrace.cli import options
from searchtrace.cli.campaigns import account, check_rows_output, common, rows_output
from searchtrace.cli.messages import running


@click.command(
    epilog=options.examples("sweep data/campaign -a search --grid thresh=0.2:0.44:0.01 --grid bins=5,10,20,40 \\")
    + "\n      --holdout 0.3 -o sweep.csv"
)
@options.together(common, rows_output)
@click.option(
    "--grid",
    multiple=True,
    required=True,
    metavar="NAME=VALUES",
    help="START:STOP:STEP, with STOP included, or A,B,C. Repeat it for several.",
)
@click.option(
    "--rank-by",
    type=click.Choice(["chokepoint", "window", "download", "resends"], case_sensitive=False),
    default="chokepoint",
    show_default=True,
    help="The last two are predicted by simulation, for at most 100 settings.",
)
@click.option("--size-mb", type=float, metavar="MB", help="Predict downloads of this size, and not each flow's own.")
@click.option("--sender", metavar="cubic|reno", help="What follows slow start in the predictions; cubic by default.")
@click.option("--queue-kb", type=float, metavar="KB", help="Predict with a bottleneck queue of this size.")
@click.option(
    "--holdout",
    type=float,
    metavar="SHARE",
    help="Keep this share of the files out of the ranking, and test its winner on them.",
)
@click.option("--seed", type=int, default=0, show_default=True, help="Decides which files are held out.")
@click.option("--plot", metavar="OUT.png|pdf|svg", help="Also draw the ranking.")
def sweep(
    paths: tuple[str, ...],
    rules: tuple[str, ...],
    output: str,
    grid: tuple[str, ...],
    rank_by: str,
    size_mb: float | None,
    sender: str | None,
    queue_kb: float | None,
    holdout: float | None,
    seed: int,
    plot: str | None,
    **shared: Any,
) -> None:
    """Try a grid of a rule's parameters, and rank the settings.

    The default rule is search.
    """
    from searchtrace.present.result_files import write_rows
    from searchtrace.rules.catalog import resolve
    from searchtrace.run.grid import parse_axes
    from searchtrace.run.sweep import SweepRun, check_holdout
    from searchtrace.stats.aims import AIMS

    check_holdout(holdout, seed)
    check_rows_output(output)
    if plot is not None:
        from searchtrace.present.plots import canvas, sweeps

        canvas.check_picture(plot)
    with running(doing="Simulating" if AIMS[rank_by].predicted else "Replaying", **shared) as settings:
        run = SweepRun(
            paths,
            resolve(rules or "search"),
            parse_axes(grid),
            settings,
            rank_by,
            size_mb=size_mb,
            sender=sender,
            queue_kb=queue_kb,
        )
    write_rows(output, run.columns, run.rows())
    account(run.batch, output)

    from searchtrace.api.sweeps import Sweep

    print(done := Sweep(run, holdout, seed))
    if plot is not None:
        canvas.save(sweeps.sweep(done.ranking, canvas.blank_figure(), AIMS[rank_by].column).ax, plot)
