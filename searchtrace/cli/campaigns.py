"""The commands that take many captures at once."""

import sys
from typing import Any

import click

from searchtrace.cli import options
from searchtrace.cli.messages import account, running, tell


@click.command(
    epilog=options.examples(
        f"batch data/campaign {options.PATTERN} -o rows.csv", "batch 'logs/*.csv.gz' -a all -o rows.parquet"
    )
)
@options.together(options.paths, options.campaign, options.predict, options.jitter)
@options.together(options.output(required=True), options.columns, options.by)
def batch(paths: tuple[str, ...], rules: tuple[str, ...], output: str, by: tuple[str, ...], **how: Any) -> None:
    """One table of many captures, and a summary.

    PATH is a file, a glob, a tar or zip archive, a URL, or a folder, which is searched recursively.
    """
    from searchtrace.cli.console import chosen
    from searchtrace.model.columns import RESULT, with_labels
    from searchtrace.present.result_files import write_rows
    from searchtrace.rules.catalog import resolve
    from searchtrace.run.batch import Batch
    from searchtrace.run.row_jobs import replays
    from searchtrace.stats.grouping import BAND_SOURCES, check_grouping, with_bands

    names = [column.name for column in RESULT]
    with running("Replaying", **how) as settings:
        replayed, asked = resolve(rules), check_grouping(by, settings.pattern.names, names)
        written = chosen(with_labels(settings.pattern.names))
        done = Batch(paths, [replays(replayed, settings.predicts)], settings)
    write_rows(output, written, done.rows())

    from searchtrace.present.campaign_view import summary_notes, summary_tables
    from searchtrace.present.tables import to_frame
    from searchtrace.present.terminal import Screen
    from searchtrace.stats.answers import SOURCES
    from searchtrace.stats.summary import (
        NEEDED,
        default_grouping,
        has_result,
        pooling_remarks,
        summarize,
        summary_grouping,
    )

    kept = {*NEEDED, *SOURCES, "rule", "sender_rule", *asked, *done.label_names}
    kept |= {sources[0] for sources in BAND_SOURCES.values()}
    runs = with_bands(to_frame([c for c in done.columns() if c.name in kept], done.rows()), asked)
    groups = summary_grouping(asked, done.label_names, names) if asked else default_grouping(runs, done.label_names)
    summary = summarize(runs, groups)
    Screen(sys.stdout).tables(summary_tables(summary, groups), summary_notes(summary))
    if replayed[1:]:
        tell("Each rule's figures are over its own flows. 'searchtrace compare' sets rules on the same flows.")
    for remark in pooling_remarks(runs, groups):
        tell(f"warning: {remark}")
    account(done, output)
    if not has_result(runs).any():
        raise click.exceptions.Exit(1)


@click.command(epilog=options.examples("cache", "cache clear"))
@click.argument("action", type=click.Choice(["show", "clear"]), default="show")
def cache(action: str) -> None:
    """Show or clear the trace cache.

    SEARCHTRACE_CACHE_DIR moves it, and SEARCHTRACE_CACHE_MB sets its cap.
    """
    from searchtrace.model.errors import OutputError
    from searchtrace.present.text import counted, printable, size
    from searchtrace.run.cache import Cache

    store = Cache()
    if action == "clear":
        store.clear()
    entries = store.files()
    used = size(sum(size_bytes for _, size_bytes, _ in entries))
    print(f"{printable(store.folder)}: {counted(len(entries), 'capture')}, {used} of at most {size(store.cap_bytes)}")
    if action == "clear" and entries:
        raise OutputError("Some entries could not be removed. Check the folder's permissions.")
