"""The same tasks on a Dask cluster."""

import uuid
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from searchtrace.model.errors import SearchtraceError, UsageError

CONNECT_S = 10
FIRST_WORKER_S = 60
TASKS_PER_THREAD = 4  # Enough in the queue to hide the network's delay
RECOUNT_EVERY = 200  # Workers may join and leave.


class WorkerLostError(Exception):
    """The worker that began a task never finished it."""


def _at_most_once(work: Callable[[], Any], name: str) -> Any:
    """Dask hands a dead worker's task to the next, and so would let one deadly file kill worker after worker.

    That is a setting of the scheduler, which is not ours. So a task raises a flag there for as long as it runs.
    """
    import distributed

    begun = distributed.Event(name)
    try:
        if begun.is_set():
            raise WorkerLostError
        begun.set()
        return work()
    finally:
        begun.clear()


class ClusterPool:
    def __init__(self, scheduler: Any) -> None:
        try:
            import distributed
        except ImportError:
            raise SearchtraceError("A scheduler needs Dask. Install it: pip install 'dask[distributed]'.") from None
        self._own = not isinstance(scheduler, distributed.Client)
        if self._own and not (isinstance(scheduler, str) or hasattr(scheduler, "scheduler_address")):
            raise UsageError(f"{scheduler!r} is not a scheduler. Give its address, or a distributed.Client.")
        try:
            self._client = (
                distributed.Client(scheduler, timeout=CONNECT_S, set_as_default=False) if self._own else scheduler
            )
        except (OSError, ValueError, OverflowError) as error:
            raise SearchtraceError(
                f"No Dask scheduler answers at {scheduler} ({error}). Start one with 'dask scheduler', "
                "and give the address that it prints."
            ) from None
        try:
            self._client.wait_for_workers(1, timeout=FIRST_WORKER_S)
        except TimeoutError:
            self.close()
            raise SearchtraceError("The Dask scheduler has no workers. Start some with 'dask worker'.") from None
        self._executor = self._client.get_executor(pure=False)
        self._asked = self._threads = 0

    def slots(self) -> int:
        self._require_scheduler()
        if self._asked % RECOUNT_EVERY == 0:
            self._threads = sum(self._client.nthreads().values())
        self._asked += 1
        return TASKS_PER_THREAD * max(1, self._threads)

    def has_workers(self) -> bool:
        self._require_scheduler()
        return bool(self._client.nthreads())

    def _require_scheduler(self) -> None:
        if self._client.status != "running":
            raise SearchtraceError("The Dask scheduler went away. Start it again and repeat the command.")

    def submit(self, work: Callable[[], Any]) -> Future[Any]:
        self._require_scheduler()
        future: Future[Any] = self._executor.submit(_at_most_once, work, f"searchtrace-{uuid.uuid4()}")
        return future

    def close(self) -> None:
        if hasattr(self, "_executor") and self._client.status == "running":
            self._executor.shutdown(wait=False)
        if self._own:
            self._client.close()
