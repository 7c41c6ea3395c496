"""Worker processes on this machine. Each has its own executor, so that a death is pinned on one file."""

import multiprocessing
import os
import secrets
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import loky

from searchtrace.reading.sources.spooled import Spooled
from searchtrace.system.process import ONE_THREAD, may_fork, prepare_process


def _follow_parent(parent: int, prefix: str) -> None:
    """A worker must not outlive a parent that was killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    prepare_process()
    Spooled.prefix = prefix
    sys.stdout = sys.stderr  # What a user's rule prints must not end up among the results.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # A fork has the command line's handler.
    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def _blocked(name: str) -> Iterator[None]:
    """Make a signal wait during this block. A process that is started in it inherits that, and never gets it."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.Signals[name]}) if os.name == "posix" else None
    try:
        yield
    finally:
        if before is not None:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


class LocalPool:
    def __init__(self, count: int, tasks_each: int = 1) -> None:
        self._count, self._tasks_each = count, tasks_each
        self._workers: list[tuple[Any, Future[Any]]] = []  # Each with its latest task
        self._prefix = f"{Spooled.prefix}{secrets.token_hex(8)}-"

    def slots(self) -> int:
        return self._count * self._tasks_each

    def has_workers(self) -> bool:
        """There always are some, because a worker that dies is replaced."""
        return True

    def submit(self, work: Callable[[], Any]) -> Future[Any]:
        """Give the work to an idle worker or a new one. If all are busy, queue it at the one asked longest ago."""
        at = next((at for at, (_, latest) in enumerate(self._workers) if latest.done()), None)
        if at is None and len(self._workers) >= self._count:
            at = 0
        if at is not None:
            executor, _ = self._workers.pop(at)
            try:
                future: Future[Any] = executor.submit(work)
            except loky.BrokenProcessPool:
                executor.shutdown()
            else:
                self._workers.append((executor, future))
                return future
        return self._start(work)

    def _start(self, work: Callable[[], Any]) -> Future[Any]:
        """Where that is safe, a worker is a copy of this process, and so has nothing to load."""
        how = {"context": multiprocessing.get_context("fork")} if may_fork() else {"env": ONE_THREAD}
        # A closed terminal and Ctrl-C are for the parent. loky's tracker of semaphores must outlive both as well.
        with _blocked("SIGHUP"):
            known = os.getpid(), self._prefix
            executor = loky.ProcessPoolExecutor(1, initializer=_follow_parent, initargs=known, **how)
            with _blocked("SIGINT"):  # Only now, because starting that tracker unblocks it.
                future: Future[Any] = executor.submit(work)
                self._workers.append((executor, future))
        return future

    def close(self) -> None:
        for executor, latest in self._workers:
            executor.shutdown(kill_workers=not latest.done())
        with suppress(OSError):  # A worker that was killed could not remove what it had downloaded.
            for left in Path(tempfile.gettempdir()).glob(f"{self._prefix}*"):
                left.unlink()
