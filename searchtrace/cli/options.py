"""Options that several commands share."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import click

from searchtrace.model.checks import MOST_RESENT_RISE
from searchtrace.model.errors import UsageError

Command = TypeVar("Command", bound=Callable[..., Any])


def _checked_file(context: click.Context, parameter: click.Parameter, path: str | None) -> str | None:
    from searchtrace.system.atomic import check_writable

    if path is not None:
        check_writable(path)
    return path


def _checked_picture(context: click.Context, option: click.Parameter, path: str | None) -> str | None:
    if path is not None:
        from searchtrace.present.plots.canvas import check_picture

        check_picture(path)
    return path


def is_page(path: str | None) -> bool:
    """Tell whether --plot names the interactive page, and not a still figure."""
    return path is not None and path.lower().endswith((".html", ".htm"))


def _checked_picture_or_page(context: click.Context, option: click.Parameter, path: str | None) -> str | None:
    if path is not None and not path.lower().endswith((".png", ".pdf", ".svg")) and not is_page(path):
        raise UsageError(
            f"A figure cannot be written as '{path}'. End the name in .png, .pdf or .svg, or in .html for a page."
        )
    return _checked_file(context, option, path)


def _checked_rows(context: click.Context, option: click.Parameter, path: str | None) -> str | None:
    from searchtrace.present.result_files import check_output

    if path is None:
        return None
    if path == "-":
        raise UsageError("The rows go to a file, so that they appear whole or not at all. Name one with -o.")
    check_output(path)
    return path


def _capacities(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> object:
    from searchtrace.run.capacities import parse_capacity

    return parse_capacity(texts)


def _keep_column_map(context: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> None:
    if texts:
        from searchtrace.reading.sources.column_map import parse_map

        context.meta["column_map"] = parse_map(",".join(texts))


# A file that could not be written is refused before any work is done.
plot = partial(click.option, "--plot", metavar="OUT.png|pdf|svg", callback=_checked_picture)
plot_or_page = partial(plot, metavar="OUT.png|pdf|svg|html", callback=_checked_picture_or_page)
addresses = click.option("--addresses", is_flag=True, help="Show whole addresses on a page, not only their networks.")
rows_file = partial(click.option, metavar="OUT.csv", callback=_checked_rows)
output = partial(rows_file, "-o", "--output", help="The rows: .csv, .parquet or .json.")
script = click.option(
    "--script", metavar="OUT.sh", callback=_checked_file, help="Also write a shell script that applies and undoes it."
)
seed = partial(click.option, "--seed", type=int, default=0, show_default=True)
typed_paths = partial(click.option, "--path", "typed_paths", multiple=True, metavar="NAME[:key=value,...]")
sizes = partial(
    click.option,
    "--size-mb",
    "sizes_mb",
    multiple=True,
    metavar="A,B,...",
    callback=lambda context, option, texts: ",".join(texts) if texts else None,
)

paths = click.argument("paths", nargs=-1, required=True, metavar="PATH...")
files = click.argument("files", nargs=-1, required=True, metavar="FILE...")
rules = click.option(
    "-a",
    "--algorithm",
    "rules",
    multiple=True,
    metavar="RULE",
    help="NAME[:key=value,...], all, or file.py:Class[:key=value,...]. Repeat it for several; "
    "'searchtrace algorithms' lists them.",
)
_flow = click.option(
    "--flow",
    default="largest",
    metavar="WHICH",
    help="largest (the default), all, PORT, ADDR, ADDR:PORT or a prefix such as 192.0.2.0/24. It matches either end; "
    "a port names the sender if data goes both ways.",
)
paced = click.option(
    "--paced",
    is_flag=True,
    help="The recorded sender paces (fq), which doubles HyStart's train limit. Assumed for QUIC.",
)
capacity = click.option(
    "--capacity",
    "capacity_mbps",
    type=float,
    metavar="MBPS",
    help="The bottleneck's payload rate, in place of the estimate.",
)
jitter = click.option(
    "--jitter-us", type=int, default=0, metavar="N", help="Give each exit a range, under this much timing noise."
)
max_resent_rise = click.option(
    "--max-resent-rise",
    type=float,
    default=MOST_RESENT_RISE,
    show_default=True,
    metavar="SHARE",
    help="The share of the data that a change may add in resends.",
)
predict = click.option(
    "--predict/--no-predict",
    default=None,
    help="Simulate what a replay cannot tell. It is the default, except under --flow all.",
)
# A command finds its value with `console.chosen`.
columns = click.option(
    "--columns",
    multiple=True,
    metavar="A,B,C",
    is_eager=True,
    expose_value=False,
    callback=lambda context, option, texts: context.meta.update(columns=",".join(texts) if texts else None),
    help="Only these columns, in this order; short gives the main ones.",
)
force = click.option("--force", is_flag=True, help="Replay a flow that was judged unfit.")


def sender(*default: str) -> Callable[[Command], Command]:
    meaning = "cubic (the default) or reno, with settings such as initial_window=32. Repeat it for several."
    return click.option("--sender", multiple=True, default=default, metavar="NAME[:key=value,...]", help=meaning)


def form(*choices: str, **more: Any) -> Callable[[Command], Command]:
    kind = click.Choice(choices, case_sensitive=False)
    return click.option(
        "--format", "form", type=kind, default=choices[0], show_default=True, help="Of the output.", **more
    )


def table(*choices: str) -> Callable[[Command], Command]:
    """Add --format and --columns to a command that writes its rows with `console.write`.

    Chosen columns have no layout of their own, so with them the format `table` reaches the command as `aligned`.
    """

    def with_columns(context: click.Context, option: click.Parameter, chosen: str) -> str:
        if context.meta.get("columns") is None or chosen in ("csv", "json"):
            return chosen
        if chosen != "table":
            raise UsageError(f"The format {chosen} has a fixed layout. Leave --columns out, or give --format csv.")
        return "aligned"

    return together(form(*choices, callback=with_columns), columns)


def together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


# `messages.running` finds its value, so every command that chooses flows also reads a user's table.
column_map = click.option(
    "--map",
    multiple=True,
    metavar="OURS=YOURS,...",
    expose_value=False,
    callback=_keep_column_map,
    help="The columns of a table of ACKs, as in time_s=t,acked_bytes=acked,rtt_ms=rtt. Times may be in s, ms, us or "
    "ns. sent_bytes, cwnd_segments, mss_bytes and lost give more.",
)
flow = together(_flow, column_map)
labels = click.option("--label", "labels", metavar="PATTERN", help="Turn paths into columns, as in '{link}/run{run}'.")
workers = together(
    click.option("-j", "--jobs", type=int, metavar="N", help="Worker processes; by default up to one for each core."),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster instead."),
)
cache = click.option("--cache", is_flag=True, help="Read and write the trace cache, as batch does.")
no_cache = click.option(
    "--no-cache",
    "cache",
    is_flag=True,
    callback=lambda context, option, given: not given,
    help="Neither read nor write the cache.",
)
capacities = click.option(
    "--capacity",
    "capacity_mbps",
    multiple=True,
    callback=_capacities,
    metavar="MBPS",
    help="The bottleneck's payload rate, in place of the estimate; or one for each label, as in geo=150,lte=20.",
)
campaign = together(rules, labels, flow, paced, capacities, workers, no_cache)
by = click.option(
    "--by",
    multiple=True,
    metavar="LABEL",
    help="Group by this label or result column, or by the client's prefix, rtt or size. Repeat it for several.",
)
PATTERN = "--label '{link}/{setup}/run{run}'"


def examples(*lines: str) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  searchtrace {line}" for line in lines)
