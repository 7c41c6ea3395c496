"""The command that tries a grid of settings."""

from typing import Any

import click

from searchtrace.cli import options
from searchtrace.cli.messages import account, apart, running


@click.command(
    epilog=options.examples("sweep data/campaign -a search --grid thresh=0.2:0.44:0.01 --grid bins=5,10,20,40 \\")
    + "\n      --holdout 0.3 -o sweep.csv"
    + "\n  searchtrace sweep --path geo --path lte --size-mb 5 -a search-3.1 --grid thresh=0.2,0.3 --no-rebuild"
)
@click.argument("paths", nargs=-1, metavar="PATH...")
@options.campaign
@options.typed_paths(help="In place of a capture.")
@options.output()
@options.rows_file("--predictions", help="Also write the predictions that it ranked by.")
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
    help="The last two are predicted by simulation. Typed paths are ranked by download.",
)
@click.option("--size-mb", type=float, metavar="MB", help="Predict downloads of this size, and not each flow's own.")
@options.sender()
@click.option("--runs", type=int, metavar="N", help="Simulated runs of each setting on each path.")
@click.option("--test", multiple=True, metavar="PATH", help="Test the winner on these captures, or this typed path.")
@click.option("--no-rebuild", is_flag=True, help="Try only settings that the rule's module takes as parameters.")
@options.max_resent_rise
@click.option("--queue-kb", type=float, metavar="KB", help="Predict with a bottleneck queue of this size.")
@click.option(
    "--holdout",
    type=float,
    metavar="SHARE",
    help="Keep this share of the files out of the ranking, and test its winner on them.",
)
@options.seed(help="Decides which files are held out, and what the runs draw.")
@options.plot(help="Also draw the ranking.")
def sweep(
    paths: tuple[str, ...],
    typed_paths: tuple[str, ...],
    rules: tuple[str, ...],
    grid: tuple[str, ...],
    output: str | None,
    predictions: str | None,
    plot: str | None,
    **given: Any,
) -> None:
    """Find a rule's best constants, on captures or on typed paths.

    The default rule is search.
    """
    from searchtrace.api.path_model import files_and_paths
    from searchtrace.api.sweeps import Sweep
    from searchtrace.path.typed import typed_path
    from searchtrace.present.result_files import write_rows
    from searchtrace.rules.catalog import resolve
    from searchtrace.study.grid import parse_axes
    from searchtrace.study.replayed_ranking import AIMS
    from searchtrace.study.sweeping import Asked, run_sweep

    if not paths and not typed_paths:
        raise click.UsageError("Give captures, or --path.")
    how, own = apart(given)
    own |= {"test": files_and_paths(own["test"]), "sender": own["sender"] or None}
    asked = Asked(**own)
    predicts = bool(typed_paths) or asked.rank_by not in AIMS
    if predictions is not None and not predicts:
        raise click.UsageError("There are predictions only with --rank-by download or resends.")
    with running("Simulating" if predicts else "Replaying", **how) as settings:
        sources: list[Any] = [*paths, *map(typed_path, typed_paths)]
        done = run_sweep(sources, resolve(rules or "search"), parse_axes(grid), settings, asked)
    for path in filter(None, (output, predictions)):
        write_rows(path, done.columns, done.rows())
    if done.batch:
        account(done.batch, output)
    print(shown := Sweep(done))
    if plot is not None:
        from searchtrace.present.plots import canvas

        value = None if predicts else AIMS[asked.rank_by].column
        canvas.save(shown.plot(value, ax=canvas.blank_figure()), plot)  # type: ignore[arg-type]
