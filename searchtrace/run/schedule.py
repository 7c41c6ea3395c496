"""The one scheduler. Its tasks are whole files, or shares of one file's flows."""

import os
import re
import time
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from searchtrace.model.errors import InputError, UsageError
from searchtrace.rules.base import ExitRule, is_built_in
from searchtrace.system.process import may_fork

if TYPE_CHECKING:  # What only workers need is imported late, because most runs have none.
    from concurrent.futures import Future

    from searchtrace.run.shipping import Courier

WARM_UP_S = 0.05  # The first tasks also pay for late imports.
REPAYING_S = 1.5  # Of work left. A worker takes about a third of this to start.
REPAYING_FORK_S = 0.3  # The same, for one that has no libraries to load
QUEUED_TASKS = 3  # At each worker, so that it has work while this process does a task of its own
CHECK_POOL_EVERY_S = 5
PATIENCE_S = 15.0  # Longer than a capture of a few gigabytes takes
NAMED_FILES = 3


class Task(NamedTuple):
    key: Any
    name: str  # Of its file
    work: Callable[[], Any]
    size: int = 1  # In flows, to tell the pace
    can_travel: bool = True


class Pool(Protocol):
    def slots(self) -> int:
        """Return how many tasks the pool takes at once."""

    def has_workers(self) -> bool:
        """Say whether any worker is left. If the pool itself has gone, raise an error."""

    def submit(self, work: Callable[[], Any]) -> "Future[Any]": ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class Workers:
    """This says which processes do the tasks."""

    count: int | None = 1  # Processes on this machine. None is one for each core.
    at_once: bool = False  # They do it all. Otherwise this process is one, and the others start if they will repay it.
    scheduler: Any = None  # Dask's, whose workers then do it all
    on_wait: Callable[[str], None] | None = None

    def processes(self) -> int:
        if self.count:
            return self.count
        import loky

        return int(loky.cpu_count())

    def at_most(self) -> int:
        """Count as `processes` does, but ignore a container's limit, which takes a slow import to find."""
        return self.count or os.cpu_count() or 1


def open_pool(workers: Workers) -> Pool:
    from searchtrace.run.cluster_pool import ClusterPool
    from searchtrace.run.local_pool import LocalPool

    if workers.scheduler is not None:
        return ClusterPool(workers.scheduler)
    return LocalPool(workers.processes()) if workers.at_once else LocalPool(workers.processes() - 1, QUEUED_TASKS)


def run_tasks(
    tasks: Iterable[Task], workers: Workers, rules: Sequence[ExitRule], size: int = 0
) -> Generator[tuple[Any, Any], None, None]:
    """Yield each task's key and result as it finishes. The tasks use `rules`, and their sizes add up to `size`."""
    waiting = iter(tasks)
    if not workers.at_once:
        yield from _here_until_workers_repay(waiting, size, workers)
    if (first := next(waiting, None)) is None:
        return
    from searchtrace.run.shipping import Courier

    courier = Courier(rules) if workers.at_once else None
    with suppress(UsageError):  # A user's rule that cannot travel still works here.
        courier = courier or Courier(rules)
    if courier is None:
        yield first.key, first.work()
        yield from ((task.key, task.work()) for task in waiting)
        return
    with closing(open_pool(workers)) as pool:
        schedule, first = _Schedule(pool, courier, rules, workers, first), None
        yield from schedule.run(waiting)


def _here_until_workers_repay(tasks: Iterator[Task], size: int, workers: Workers) -> Iterator[tuple[Any, Any]]:
    spent_s, done = -WARM_UP_S, 0
    for task in tasks:
        began_s = time.thread_time()
        found = task.work()
        spent_s, done = spent_s + time.thread_time() - began_s, done + task.size
        yield task.key, found
        del task, found  # They may hold a long flow.
        left_s = spent_s / done * (size - done)
        if size - done > 1 and left_s > (REPAYING_FORK_S if may_fork() else REPAYING_S) and workers.processes() > 1:
            return


class _Schedule:
    """A schedule keeps a pool busy. A task may hold data, so only one is drawn ahead.

    A death may have been another task's doing, so each task that fails gets one more try, alone. That stalls the pool,
    so they wait until as many have failed as it has slots, or until nothing else is left.
    """

    def __init__(
        self, pool: Pool, courier: "Courier", rules: Sequence[ExitRule], workers: Workers, first: Task
    ) -> None:
        self._pool, self._courier, self._helps = pool, courier, not workers.at_once
        self._standstill = _Standstill(workers.on_wait, rules)
        self._upcoming: Task | None = first
        self._running: dict[Future[bytes], Task] = {}
        self._failed: list[Task] = []

    def run(self, waiting: Iterator[Task]) -> Iterator[tuple[Any, Any]]:
        while task := self._upcoming:
            slots = self._pool.slots()
            if len(self._failed) >= slots:
                yield from self._settle()
            if task.can_travel and len(self._running) < slots:
                self._send(task)
            elif self._helps or not task.can_travel:
                yield task.key, task.work()
                yield from self._finished(patience_s=0)
            else:
                yield from self._finished(CHECK_POOL_EVERY_S)
                continue
            self._upcoming = task = None
            self._upcoming = next(waiting, None)
        yield from self._settle()

    def _send(self, task: Task) -> None:
        self._running[self._pool.submit(self._courier.wrap(task.work))] = task

    def _settle(self) -> Iterator[tuple[Any, Any]]:
        """Yield results until nothing runs and each failed task has had its second try."""
        while self._running:
            yield from self._finished(CHECK_POOL_EVERY_S)
        while self._failed:
            self._send(self._failed.pop(0))
            while self._running:
                yield from self._finished(CHECK_POOL_EVERY_S, is_last_try=True)

    def _finished(self, patience_s: float, is_last_try: bool = False) -> Iterator[tuple[Any, Any]]:
        from concurrent.futures import FIRST_COMPLETED, wait

        if ready := wait(self._running, timeout=patience_s, return_when=FIRST_COMPLETED).done:
            self._standstill.restart()
        elif patience_s:
            self._standstill.check([task.name for task in self._running.values()], self._pool.has_workers())
        for future in ready:
            task = self._running.pop(future)
            cause = "it was cancelled" if future.cancelled() else future.exception()
            if cause is None:
                yield task.key, self._courier.unwrap(future.result())
            elif is_last_try:
                yield task.key, InputError(f"{task.name}: {_why_lost(cause)} Try 'searchtrace analyze -j 1' on it.")
            else:
                self._failed.append(task)


def _why_lost(cause: BaseException | str) -> str:
    if type(cause).__name__ not in ("TerminatedWorkerError", "KilledWorker", "WorkerLostError"):
        return f"The worker failed twice on this file: {cause!r}."
    code = re.search(r"exit codes of the workers are \{(.*?)\}", str(cause))
    return (
        f"The worker died twice on this file{f' ({code[1]})' if code else ''}. "
        "It may have run out of memory, or a rule crashed it."
    )


class _Standstill:
    """This says what a run waits for while no task finishes: when the cause changes, and else ever more rarely."""

    def __init__(self, tell: Callable[[str], None] | None, rules: Sequence[ExitRule]) -> None:
        self._tell = tell
        # With the built-in rules alone, a long wait is only long work.
        self._may_hang = not all(map(is_built_in, rules))
        self.restart()

    def restart(self) -> None:
        self._since_s, self._next_s, self._had_workers = time.monotonic(), PATIENCE_S, True

    def check(self, names: list[str], has_workers: bool) -> None:
        waited_s, lost_workers = time.monotonic() - self._since_s, self._had_workers and not has_workers
        self._had_workers = has_workers
        if self._tell is None or (waited_s < self._next_s and not lost_workers):
            return
        self._next_s = max(PATIENCE_S, 4 * waited_s)
        files = ", ".join(names[:NAMED_FILES])
        if len(names) > NAMED_FILES:
            files += f" and {len(names) - NAMED_FILES:,} more"
        if has_workers and self._may_hang:
            self._tell(
                f"Still waiting for {files} after {waited_s:.0f} s. If that is too long for its size, your rule may "
                "hang: press Ctrl-C and try 'searchtrace analyze' on it."
            )
        elif not has_workers:
            self._tell(
                f"The Dask scheduler has no workers left to run {files}. "
                "Start some with 'dask worker', or press Ctrl-C."
            )
