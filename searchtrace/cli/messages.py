"""Warnings, errors and progress, on standard error."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from searchtrace.model.notices import Notice
from searchtrace.present.text import printable

if TYPE_CHECKING:
    from searchtrace.run.settings import Settings

REDRAW_S = 0.1
QUIET_S = 0.5  # Shorter work shows no progress bar.


def tell(text: object) -> None:
    sys.stdout.flush()  # Keeps the order when both go to one place
    print(printable(text), file=sys.stderr)


def complain(error: object) -> None:
    print(printable(f"error: {error}"), file=sys.stderr)


def warn(about: str, notices: Iterable[Notice]) -> None:
    for notice in notices:
        tell(f"warning: {about}: {notice.code}: {notice.message}")


@contextmanager
def progress(what: str, counts: bool = False) -> Iterator[Callable[[int, int], None] | None]:
    """A function to call with the work done and the work in all; None unless someone is watching."""
    if not sys.stderr.isatty():
        yield None
        return
    next_s, bars = time.monotonic() + QUIET_S, list[Any]()

    def update(done: int, total: int) -> None:
        nonlocal next_s
        if time.monotonic() < next_s:
            return
        next_s = time.monotonic() + REDRAW_S
        if not bars:
            from rich.console import Console
            from rich.progress import MofNCompleteColumn, Progress

            columns = [*Progress.get_default_columns(), *[MofNCompleteColumn()] * counts]
            # It would redraw itself from a thread, and a process with threads cannot fork its workers.
            console = Console(stderr=True)
            bars.append(Progress(*columns, console=console, auto_refresh=False, transient=True, redirect_stdout=False))
            bars[0].add_task(what)
            bars[0].start()
        bars[0].update(0, completed=done, total=total, refresh=True)

    try:
        yield update
    finally:
        for bar in bars:
            bar.stop()


@contextmanager
def running(doing: str = "Replaying", counts: bool = True, **how: Any) -> Iterator["Settings"]:
    """The pipeline's settings from a command's options, with a progress bar."""
    from searchtrace.run.settings import Settings

    if how.get("scheduler"):
        import logging

        logging.disable(logging.CRITICAL)  # Dask logs tracebacks for what we report in a sentence.
    try:
        with progress(doing, counts) as update:
            yield Settings(**how, progress=update, on_wait=tell)
    except KeyboardInterrupt:
        if how["cache"]:
            tell("The same command will pick up from the cache.")
        raise
