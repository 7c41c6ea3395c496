"""The command that pairs rules on the same flows."""

import sys
from typing import TYPE_CHECKING, Any

import click

from searchtrace.cli import options
from searchtrace.cli.messages import account, apart, running, tell

if TYPE_CHECKING:
    import pandas as pd

    from searchtrace.present.text import TextTable


class _Compare(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """The shell expands --after later/*, and all but the first of those files would count as before."""
        for at, word in enumerate(args):
            following = args[at + 1 + (word == "--after") :][:1]
            if word.partition("=")[0] == "--after" and following and not following[0].startswith("-"):
                raise click.UsageError(
                    f"Is {following[0]} from before or after? Put the earlier captures first, and give --after a "
                    "folder or a glob in quotes, or repeat it."
                )
        return super().parse_args(ctx, args)


@click.command(
    cls=_Compare,
    epilog=options.examples(
        "compare data/campaign/geo/hystart-off -a hystart -a search",
        "compare rows.csv -a hystart -a search --value exit_s --by link,setup --format latex",
        "compare whatif.csv -a hystart -a search",
        "compare before/ --after after/ --by prefix --advice advice.csv",
    ),
)
@options.together(options.paths, options.campaign, options.predict)
@click.option(
    "--value",
    "values",
    multiple=True,
    metavar="COLUMN",
    help="What to compare; repeat it for several. By default at_chokepoint, in_time, exit_s, goodput_mbps, "
    "exit_queue_ms and headroom_s; or, for the rows of whatif, time, resends and peak RTT.",
)
@options.by
@click.option(
    "--after",
    multiple=True,
    metavar="PATH",
    help="Captures from after a change: compare their measured response times with those of PATH, on every flow.",
)
@click.option("--advice", metavar="FILE", help="With --after: what advise -o wrote, to see whether its gain came.")
@options.max_resent_rise
@options.seed(help="Decides the resampling.")
@options.columns
@options.form("table", "csv", "json", "latex", "markdown")
def compare(paths: tuple[str, ...], after: tuple[str, ...], form: str, **given: Any) -> None:
    """Compare rules on the same flows, or after against before.

    The first rule is the baseline. PATH is what batch takes, or a file that batch, sweep or whatif wrote.
    """
    from searchtrace.api.comparing import run
    from searchtrace.present.before_after_view import change_notes, change_tables
    from searchtrace.present.compare_view import compare_notes, compare_table, plain_table, totals_table

    how, asked = apart(given)
    with running("Comparing", **how) as settings:
        done = run(paths, settings, after=after or None, **asked)
    shown, notes = done.table, change_notes(done.table, asked["max_resent_rise"]) if after else list(done.caveats)
    if (columns := click.get_current_context().meta["columns"]) is not None:
        shown = _chosen(shown, columns, len(done.by))
    if form in ("csv", "json"):
        _write(shown, notes, form)
    elif columns is not None:
        _show([plain_table(shown)], notes, done.warnings, form)
    elif after:
        _show(change_tables(shown, done.by), notes, done.warnings, form)
    else:
        if not asked["values"] and shown["value"].eq("predicted_busy_s").any():
            shown = shown[shown["value"] != "predicted_s"]  # It is mostly pauses. Programs still get its rows.
        tables = list(filter(None, [compare_table(shown, done.by), totals_table(shown, done.by)]))
        _show(tables, compare_notes(shown, done.by) + notes, done.warnings, form)
    if done.censored:
        tell("Some exits come after the recorded sender's and have no prediction, so the pairs favour early exits.")
    for remark in done.warnings:
        tell(f"warning: {remark}")
    if done.batch:
        account(done.batch, None)
    if not done.table["before_responses" if after else "pairs"].any():
        raise click.exceptions.Exit(1)


def _chosen(table: "pd.DataFrame", text: str, groups: int) -> "pd.DataFrame":
    """A short comparison keeps the groups' columns, which come first, and says how much of it is predicted."""
    from searchtrace.model.columns import Column
    from searchtrace.present.chosen_columns import chosen_columns
    from searchtrace.present.compare_view import SHORT

    if text.strip().lower() == "short" and set(SHORT) <= set(table):
        return table[[*table.columns[:groups], *SHORT]]
    return table[[column.name for column in chosen_columns(text, [Column(name) for name in table.columns])]]


def _write(table: "pd.DataFrame", caveats: list[str], form: str) -> None:
    from searchtrace.model.columns import Column
    from searchtrace.present.tables import lines_of, to_rows, write_lines

    columns = [Column(name) for name in table.columns]
    write_lines(sys.stdout, form, columns, lines_of(form, columns, to_rows(table)))
    for caveat in caveats:
        tell(caveat)


def _show(tables: "list[TextTable]", notes: list[str], warnings: list[str], form: str) -> None:
    from searchtrace.present.terminal import Screen
    from searchtrace.present.typeset import as_latex, as_markdown

    if form != "table":  # The table will be read far from this terminal, so its warnings go with it.
        typeset = as_latex if form == "latex" else as_markdown
        *first, last = tables
        print("\n\n".join([*(typeset(table, []) for table in first), typeset(last, notes + warnings)]))
        return
    Screen(sys.stdout).tables(tables, notes)
