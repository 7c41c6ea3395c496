"""The command that pairs rules on the same flows."""

import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Any

import click

from searchtrace.cli import options
from searchtrace.cli.campaigns import account, by_option, common
from searchtrace.cli.messages import running, tell

if TYPE_CHECKING:
    from searchtrace.api.comparing import Comparison


@click.command(
    epilog=options.examples(
        "compare data/campaign/geo/hystart-off -a hystart -a search",
        "compare runs.csv -a hystart -a search --value exit_s --by link,setup --format latex",
        "compare captures/ -a hystart -a search --value predicted_s --size-mb 1,20",
    )
)
@common
@click.option(
    "--value",
    "values",
    multiple=True,
    metavar="COLUMN",
    help="What to compare; repeat it for several. By default at_chokepoint, exit_s, goodput_mbps and headroom_s. "
    "A predicted one, such as predicted_s or predicted_resends, simulates each capture.",
)
@by_option
@click.option("--size-mb", "sizes_mb", multiple=True, metavar="A,B,...", help="To predict; by default as recorded.")
@click.option("--queue-kb", type=float, metavar="KB", help="The bottleneck's queue, for predicted values.")
@click.option("--seed", type=int, default=0, show_default=True, help="Decides the resampling and the simulations.")
@options.form("table", "csv", "json", "latex", "markdown")
def compare(
    paths: tuple[str, ...],
    rules: tuple[str, ...],
    values: tuple[str, ...],
    by: tuple[str, ...],
    sizes_mb: tuple[str, ...],
    queue_kb: float | None,
    seed: int,
    form: str,
    **shared: Any,
) -> None:
    """Set rules against each other on the same flows.

    The first rule is the baseline. PATH is what batch takes, or a file that batch, sweep or whatif wrote.
    """
    from searchtrace.api.comparing import run

    # What a user's rule prints must not end up among the results.
    with redirect_stdout(sys.stderr), running(doing="Comparing", **shared) as settings:
        what_if = {"sizes_mb": ",".join(sizes_mb) if sizes_mb else None, "queue_kb": queue_kb}
        done = run(paths, rules, values, by, seed, what_if, settings)
    (_write if form in ("csv", "json") else _show)(done, form)
    if done.censored:
        tell("A replay cannot see past the sender's own exit. --value predicted_s compares rules on such captures too.")
    for remark in done.warnings:
        tell(f"warning: {remark}")
    if done.batch:
        account(done.batch, None)
    if not done.table["pairs"].any():
        raise click.exceptions.Exit(1)


def _write(done: "Comparison", form: str) -> None:
    from searchtrace.cli.console import write
    from searchtrace.model.columns import Column

    cells = done.table.astype(object).where(done.table.notna(), None)
    write(form, [Column(name) for name in cells.columns], [dict(row) for _, row in cells.iterrows()])
    for caveat in done.caveats:
        tell(caveat)


def _show(done: "Comparison", form: str) -> None:
    from searchtrace.present.compare_view import compare_notes, compare_table, totals_table
    from searchtrace.present.terminal import Screen
    from searchtrace.present.typeset import as_latex, as_markdown

    tables = list(filter(None, [compare_table(done.table, done.by), totals_table(done.table, done.by)]))
    notes = compare_notes(done.table, done.by) + done.caveats
    if form != "table":  # The table will be read far from this terminal, so its warnings go with it.
        typeset = as_latex if form == "latex" else as_markdown
        print("\n\n".join(typeset(table, (notes + done.warnings) * (table is tables[-1])) for table in tables))
        return
    screen = Screen(sys.stdout)
    for table in tables:
        screen.captioned(table)
    for note in notes:
        screen.line(note)
