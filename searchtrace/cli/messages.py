"""Warnings, errors and progress, on standard error."""

import signal
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, redirect_stdout, suppress
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import click

from searchtrace.model.notices import Notice
from searchtrace.model.url_secrets import without_secrets
from searchtrace.present.text import counted, printable

if TYPE_CHECKING:
    from searchtrace.run.batch import Batch
    from searchtrace.run.settings import Settings

REDRAW_S = 0.2
QUIET_S = 0.5  # Shorter work shows no progress bar.


def tell(text: object) -> None:
    sys.stdout.flush()  # Keeps the order when both go to one place
    print(printable(without_secrets(str(text))), file=sys.stderr)


def complain(error: object) -> None:
    print(printable(without_secrets(f"error: {error}")), file=sys.stderr)


def warn(found: Iterable[tuple[str, Iterable[Notice]]], of_what: str = "flow") -> None:
    """Each flow's name and notices. A warning is said once, with a count and its first case."""
    counts, firsts = Counter[tuple[str, bool]](), dict[tuple[str, bool], tuple[str, Notice]]()
    for about, notices in found:
        for kind, notice in {(notice.code, notice.of_qlog): notice for notice in notices}.items():
            counts[kind] += 1
            firsts.setdefault(kind, (about, notice))
    for kind, (about, notice) in firsts.items():
        among = f"{counted(counts[kind], of_what)}, such as " if counts[kind] > 1 else ""
        tell(f"warning: {among}{about}: {notice.code}: {notice.message}")


def account(done: "Batch", output: str | None) -> None:
    for remark in done.remarks():
        tell(f"warning: {remark}")
    for notice, count in done.notices():
        if not notice.is_ordinary:
            tell(f"warning: {counted(count, 'flow')}: {notice.code}: {notice.message}")
    if not done.left_out_much and (note := done.left_out_note()):  # Or else it is among the remarks.
        tell(note)
    passed_over = f"; {counted(done.passed_over_count, 'other file')} passed over" if done.passed_over_count else ""
    wrote = f"Wrote {output}: " if output else ""
    tell(f"{wrote}{counted(done.run_count, 'capture')}, {done.cached_count:,} from the cache{passed_over}.")


@contextmanager
def progress(what: str, counts: bool = False) -> Iterator[Callable[[int, int], None] | None]:
    """A function to call with the work done and the work in all; None unless someone is watching."""
    if not sys.stderr.isatty() or sys.platform == "win32":  # Windows has no interval timer.
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = TextColumn(what), BarColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
    bar = Progress(*columns, console=Console(stderr=True), auto_refresh=False, transient=True, redirect_stdout=False)
    bar.add_task("", total=None)
    (task,) = bar.tasks

    def update(done: int, total: int) -> None:
        """Before and after the work that is counted, the bar only pulses."""
        share = f"{done:,}/{total:,}" if counts else f"{done / max(1, total):.0%}"
        task.completed, task.total, task.description = (done, total, share) if done < total else (0, None, "")

    def redraw(*_: object) -> None:
        with suppress(OSError, RuntimeError):  # The terminal has gone, or a write to it was interrupted.
            bar.start()
            bar.refresh()
        signal.setitimer(signal.ITIMER_REAL, REDRAW_S)

    # A timer redraws it, so that it moves within one long task too. A process with a thread could not fork its workers.
    signal.signal(signal.SIGALRM, redraw)
    signal.setitimer(signal.ITIMER_REAL, QUIET_S)
    try:
        yield update
    finally:
        signal.signal(signal.SIGALRM, signal.SIG_IGN)
        signal.setitimer(signal.ITIMER_REAL, 0)
        if bar.live.is_started:
            with suppress(OSError):
                bar.stop()


def users_rules() -> AbstractContextManager[object]:
    """What a user's rule prints must not end up among the results."""
    return redirect_stdout(sys.stderr)


def apart(given: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """A command's options: those of the pipeline, and its own."""
    from searchtrace.run.settings import Settings

    how = {field.name: given[field.name] for field in fields(Settings) if field.name in given}
    return how, {name: value for name, value in given.items() if name not in how}


@contextmanager
def running(doing: str, counts: bool = True, **how: Any) -> Iterator["Settings"]:
    """The pipeline's settings from a command's options, with a progress bar."""
    from searchtrace.run.settings import Settings

    if how.get("scheduler"):
        import logging

        logging.disable(logging.CRITICAL)  # Dask logs tracebacks for what we report in a sentence.
    try:
        with users_rules(), progress(doing, counts) as update:
            context = click.get_current_context(silent=True)
            column_map = context.meta.get("column_map") if context else None
            yield Settings(**how, progress=update, on_wait=tell, column_map=column_map)
    except KeyboardInterrupt:
        if how["cache"]:
            tell("The same command will pick up from the cache.")
        raise
