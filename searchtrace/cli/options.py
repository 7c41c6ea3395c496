"""Options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from searchtrace.model.checks import MOST_RESENT_RISE

Command = TypeVar("Command", bound=Callable[..., Any])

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
flow = click.option(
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
force = click.option("--force", is_flag=True, help="Replay a flow that was judged unfit.")


def sender(*default: str) -> Callable[[Command], Command]:
    meaning = "cubic (the default) or reno, with settings such as initial_window=32. Repeat it for several."
    return click.option("--sender", multiple=True, default=default, metavar="NAME[:key=value,...]", help=meaning)


def form(*choices: str) -> Callable[[Command], Command]:
    kind = click.Choice(choices, case_sensitive=False)
    return click.option("--format", "form", type=kind, default=choices[0], show_default=True, help="Of the output.")


def together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


labels = click.option("--label", "labels", metavar="PATTERN", help="Turn paths into columns, as in '{link}/run{run}'.")
workers = together(
    click.option("-j", "--jobs", type=int, metavar="N", help="Worker processes; by default up to one for each core."),
    click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster instead."),
)
cache = click.option("--cache", is_flag=True, help="Read and write the trace cache, as batch does.")


def examples(*lines: str) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  searchtrace {line}" for line in lines)
