"""Keeping a pool's workers busy, and trying again when one dies."""

import re
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from functools import partial
from typing import Any, Protocol

from searchtrace.run.cluster_pool import ClusterPool
from searchtrace.run.local_pool import LocalPool
from searchtrace.run.task import Bundle, Job, Place, Task, TaskResult, failed, run_task

CHECK_POOL_EVERY_S = 5
PATIENCE_S = 15.0  # Longer than a capture of a few gigabytes takes
NAMED_FILES = 3
SET_ASIDE_A_SLOT = 8  # So many tasks that await a second try take up a slot, which bounds the data that they hold.


class Pool(Protocol):
    def slots(self) -> int:
        """How many tasks it takes at once."""

    def has_workers(self) -> bool:
        """Raises if the pool itself has gone."""

    def submit(self, work: Callable[[], Any]) -> Future[Any]: ...

    def close(self) -> None: ...


def open_pool(jobs: int | None, scheduler: Any) -> Pool:
    return LocalPool(jobs) if scheduler is None else ClusterPool(scheduler)


class _Standstill:
    """Says what the batch waits for while no task finishes: when the cause changes, and else ever more rarely."""

    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell, self._since_s, self._next_s, self._had_workers = tell, time.monotonic(), PATIENCE_S, True

    def check(self, names: list[str], has_workers: bool) -> None:
        waited_s, lost_workers = time.monotonic() - self._since_s, self._had_workers and not has_workers
        self._had_workers = has_workers
        if waited_s < self._next_s and not lost_workers:
            return
        self._next_s = max(PATIENCE_S, 4 * waited_s)
        files = ", ".join(names[:NAMED_FILES]) + f" and {len(names) - NAMED_FILES:,} more" * (len(names) > NAMED_FILES)
        if has_workers:
            self._tell(
                f"Still waiting for {files} after {waited_s:.0f} s. A file may be very large, or a rule may hang on "
                "it. To find out, press Ctrl-C and try 'searchtrace analyze' on it."
            )
        else:
            self._tell(
                f"The Dask scheduler has no workers left. Waiting for one to run {files}. "
                "Start some with 'dask worker', or press Ctrl-C."
            )


def run_tasks(
    pool: Pool, job: Job, tasks: Iterable[tuple[Place, Task | Bundle]], on_wait: Callable[[str], None]
) -> Iterator[tuple[Place, TaskResult]]:
    """Each task's place and result, once, as they finish. A task may hold data, so only one is drawn ahead."""
    waiting = iter(tasks)
    upcoming = next(waiting, None)
    running: dict[Future[TaskResult], tuple[Place, Task | Bundle]] = {}
    later: list[tuple[Place, Task | Bundle]] = []
    standstill, is_retry = _Standstill(on_wait), False
    while upcoming or running or later:
        is_retry = is_retry and bool(running)
        while upcoming and not is_retry and len(running) + len(later) // SET_ASIDE_A_SLOT < pool.slots():
            running[pool.submit(partial(run_task, job, upcoming[1]))] = upcoming
            upcoming = next(waiting, None)
        if not running:  # A death may have been another task's doing, so each gets one more try, alone.
            retried, is_retry = later.pop(), True
            running[pool.submit(partial(run_task, job, retried[1]))] = retried
        ready = wait(running, timeout=CHECK_POOL_EVERY_S, return_when=FIRST_COMPLETED).done
        if ready:
            standstill = _Standstill(on_wait)
        else:
            standstill.check([task.name for _, task in running.values()], pool.has_workers())
        for future in ready:
            place, task = running.pop(future)
            cause = "it was cancelled" if future.cancelled() else future.exception()
            if cause is None:
                yield place, future.result()
            elif is_retry:
                yield place, failed(death(cause, "Try 'searchtrace analyze' on it."))
            else:
                later.append((place, task))


def death(cause: BaseException | str, remedy: str) -> str:
    if type(cause).__name__ not in ("TerminatedWorkerError", "KilledWorker", "WorkerLostError"):
        return f"The worker failed twice on this file: {cause!r}. {remedy}"
    code = re.search(r"exit codes of the workers are \{(.*?)\}", str(cause))
    return (
        f"The worker died twice on this file{f' ({code[1]})' if code else ''}. "
        f"It may have run out of memory, or a rule crashed it. {remedy}"
    )
