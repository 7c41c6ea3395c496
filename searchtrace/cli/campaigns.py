"""The commands that take many captures at once."""

import os
import sys
from typing import TYPE_CHECKING, Any

import click

from searchtrace.cli import options
from searchtrace.cli.messages import running, tell
from searchtrace.model.errors import UsageError
from searchtrace.model.notices import Notice

if TYPE_CHECKING:
    from searchtrace.run.batch import Batch


def _capacity(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> object:
    from searchtrace.run.capacities import parse_capacity

    return parse_capacity(texts)


def _negated(context: click.Context, option: click.Parameter, given: bool) -> bool:
    return not given


PATTERN = "--label '{link}/{setup}/run{run}'"
no_cache = click.option(
    "--no-cache", "cache", is_flag=True, callback=_negated, help="Neither read nor write the cache."
)
common_options = options.together(
    options.rules,
    options.labels,
    options.flow,
    options.paced,
    click.option(
        "--capacity",
        "capacity_mbps",
        multiple=True,
        callback=_capacity,
        metavar="MBPS",
        help="The bottleneck's payload rate, in place of the estimate; or one for each label, as in geo=150,lte=20.",
    ),
    options.workers,
    no_cache,
)
common = options.together(click.argument("paths", nargs=-1, required=True, metavar="PATH..."), common_options)
rows_output = click.option(
    "-o", "--output", required=True, metavar="OUT.csv", help="The rows: .csv, .parquet or .json."
)
by_option = click.option(
    "--by",
    multiple=True,
    metavar="LABEL",
    help="Group by this label or result column, or by the client's prefix, rtt or size. Repeat it for several.",
)


def check_rows_output(output: str) -> None:
    from searchtrace.model.errors import InputError
    from searchtrace.present.result_files import check_output
    from searchtrace.reading.inputs.readers import reader_for
    from searchtrace.reading.sources.given import source_for

    if output == "-":
        raise UsageError("The rows go to a file, so that they appear whole or not at all. Name one with -o.")
    check_output(output)
    try:
        kind = reader_for(source_for(output)).kind if os.path.isfile(output) else None
    except InputError:
        kind = None
    if kind:  # As after a slip such as -o logs/*.csv
        raise UsageError(f"{output} is a {kind}, and would be overwritten. Name another file with -o.")


def account(done: "Batch", output: str | None) -> None:
    from searchtrace.present.text import counted

    for remark in done.remarks():
        tell(f"warning: {remark}")
    for code, count in done.warning_counts.most_common():
        notice = Notice(code, of_qlog=code not in done.tcp_codes)
        tell(f"warning: {counted(count, 'flow')}: {code}: {notice.message}")
    if not done.left_out_much and (note := done.left_out_note()):  # Or else it is among the remarks.
        tell(note)
    passed_over = f"; {counted(done.passed_over_count, 'other file')} passed over" * bool(done.passed_over_count)
    wrote = f"Wrote {output}: " * bool(output)
    tell(f"{wrote}{counted(done.run_count, 'capture')}, {done.cached_count:,} from the cache{passed_over}.")


@click.command(
    epilog=options.examples(
        f"batch data/campaign {PATTERN} -o rows.csv", "batch 'logs/*.csv.gz' -a all -o rows.parquet"
    )
)
@options.together(common, options.jitter, rows_output, by_option)
def batch(paths: tuple[str, ...], rules: tuple[str, ...], output: str, by: tuple[str, ...], **shared: Any) -> None:
    """One table of many captures, and a summary.

    PATH is a file, a glob, a tar or zip archive, a URL, or a folder, which is searched recursively.
    """
    from searchtrace.model.columns import RESULT
    from searchtrace.present.result_files import write_rows
    from searchtrace.rules.catalog import resolve
    from searchtrace.run.batch import Batch
    from searchtrace.run.labels import LabelPattern
    from searchtrace.run.replays import replays
    from searchtrace.stats.grouping import BAND_SOURCES, check_grouping, with_bands

    chosen, columns = resolve(rules), [column.name for column in RESULT]
    asked = check_grouping(by, LabelPattern(shared["labels"]).names, columns)
    check_rows_output(output)
    with running(**shared) as settings:
        done = Batch(paths, [job := replays(chosen, settings.options)], settings)
    write_rows(output, done.columns(job), done.rows(job))

    from searchtrace.present.campaign_view import summary_tables
    from searchtrace.present.tables import to_frame
    from searchtrace.present.terminal import Screen
    from searchtrace.stats.pooling import pooling_remarks
    from searchtrace.stats.summary import NEEDED, default_grouping, has_result, summarize, summary_grouping

    kept = (*NEEDED, "rule", "sender_rule", *asked, *done.label_names, *(names[0] for names in BAND_SOURCES.values()))
    runs = with_bands(to_frame([c for c in done.columns(job) if c.name in kept], done.rows(job)), asked)
    groups = summary_grouping(asked, done.label_names, columns) if asked else default_grouping(runs, done.label_names)
    for table in summary_tables(summarize(runs, groups), groups):
        Screen(sys.stdout).captioned(table)
    if chosen[1:]:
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
        store.trim(to_bytes=0)
    entries = store.files()
    used = size(sum(size_bytes for _, size_bytes, _ in entries))
    print(f"{printable(store.folder)}: {counted(len(entries), 'capture')}, {used} of at most {size(store.cap_bytes)}")
    if action == "clear" and entries:
        raise OutputError("Some entries could not be removed. Check the folder's permissions.")
