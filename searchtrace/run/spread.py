"""The flows of one capture over several workers.

This process reads the file, as often as it would alone, and hands out bundles of flows. Their results are taken in
the order given, so the first error is the same with any number of workers.

Work takes a whole bundle, so that it can do each step for all of its flows in turn. The step's code then stays in the
processor's cache, which makes short flows a fifth faster.
"""

import os
import pickle
import sys
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, redirect_stdout
from functools import partial
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from searchtrace.model.errors import InputError, SearchtraceError, UsageError
from searchtrace.system.process import may_fork

if TYPE_CHECKING:
    from concurrent.futures import Future

    from searchtrace.run.local_pool import LocalPool

Flow = TypeVar("Flow")
Found = TypeVar("Found")

Bundle = list[tuple[int, Flow]]

WARM_UP_S = 0.05  # The first flows also pay for late imports.
REPAYING_S = 1.5  # Of work left. A worker takes about a third of this to start.
REPAYING_FORK_S = 0.3  # The same, for one that has no libraries to load
BUNDLE_FLOWS = 64  # Enough that sending them costs little beside the work
BUNDLES_A_WORKER = 4  # In what is left, so that the workers end together
BUNDLE_PACKETS = 250_000  # About 20 MB. A flow with more is not sent.
BUNDLES_AHEAD = 8  # For each worker: how far the others may get past a slow bundle
QUEUED_BUNDLES = 3  # At each worker, so that it has work while this process does a bundle of its own


def spread(
    name: str,
    flows: Iterable[tuple[int, Flow]],
    count: int,
    work: Callable[[list[Flow]], list[Found]],
    packets_of: Callable[[Flow], int],
    jobs: int | None,
    at_once: bool = False,
) -> Generator[tuple[int, Found], None, None]:
    """What `work` makes of each of `count` numbered flows. `jobs` is None for one process a core.

    With `at_once`, that many workers do it all. Otherwise this process is one of them, and the others start only if
    its pace shows that they will repay it.
    """
    bundles, spent_s, left = _bundles(flows, count, jobs or os.cpu_count() or 1, packets_of), 0.0, count
    while jobs != 1 and left > 1 and not at_once and (bundle := next(bundles, None)):
        began_s = time.thread_time()
        found = _do(work, bundle[0])
        spent_s, left = spent_s + time.thread_time() - began_s, left - len(found)
        del bundle
        yield from found
        del found
        if (spent_s - WARM_UP_S) / (count - left) * left > (REPAYING_FORK_S if may_fork() else REPAYING_S):
            break
    if jobs != 1 and left > 1:
        from searchtrace.run.local_pool import LocalPool  # Late, because most runs need no worker

        with closing(LocalPool(jobs, forks=True)) as pool:
            if pool.slots() > 1 and (at_once or _can_be_sent(work)):
                yield from _Workers(name, pool, work, helped=not at_once).run(bundles)
    for rest, _ in bundles:
        yield from _do(work, rest)


def _do(work: Callable[[list[Flow]], list[Found]], bundle: Bundle[Flow]) -> Bundle[Found]:
    """It empties the bundle, so that no flow outlives its turn."""
    numbers, flows = [number for number, _ in bundle], [flow for _, flow in bundle]
    bundle.clear()
    return list(zip(numbers, work(flows), strict=True))


def _can_be_sent(work: object) -> bool:
    try:
        pickle.dumps(work)
    except UsageError:  # A user's rule that cannot travel still works here.
        return False
    return True


def _bundles(
    flows: Iterable[tuple[int, Flow]], count: int, jobs: int, packets_of: Callable[[Flow], int]
) -> Iterator[tuple[Bundle[Flow], bool]]:
    """Each with whether it is small enough to send. The first are short, to show the pace, and so are the last."""
    bundle, packets = Bundle[Flow](), 0
    for taken, item in enumerate(flows):
        more = packets_of(item[1])
        if bundle and packets + more > BUNDLE_PACKETS:
            yield bundle, True
            bundle, packets = [], 0
        bundle.append(item)
        del item
        packets += more
        size = min(BUNDLE_FLOWS, taken // 2, (count - taken) // (BUNDLES_A_WORKER * jobs))
        if len(bundle) >= size or packets > BUNDLE_PACKETS:
            yield bundle, packets <= BUNDLE_PACKETS
            bundle, packets = [], 0
    if bundle:
        yield bundle, True


def _attempt(work: Callable[[list[Flow]], list[Found]], bundle: Bundle[Flow]) -> Bundle[Found] | SearchtraceError:
    try:
        return _do(work, bundle)
    except SearchtraceError as error:
        return error


def _run_bundle(packed: bytes) -> Bundle[Any] | SearchtraceError:
    with redirect_stdout(sys.stderr):  # What a user's rule prints must not end up among the results.
        try:
            return _attempt(*pickle.loads(packed))
        finally:
            sys.stderr.flush()


class _Workers(Generic[Flow, Found]):
    """If they are `helped`, this process stands in for one, and does a bundle whenever the others have enough."""

    def __init__(self, name: str, pool: "LocalPool", work: Callable[[list[Flow]], list[Found]], helped: bool) -> None:
        self._name, self._pool, self._work, self._helped = name, pool, work, helped
        self._count = pool.slots() - helped
        self._sent: deque[tuple[Future[Any], Callable[[], Any] | None]] = deque()

    def run(self, bundles: Iterator[tuple[Bundle[Flow], bool]]) -> Iterator[tuple[int, Found]]:
        from concurrent.futures import FIRST_COMPLETED, Future, wait

        for bundle, sendable in bundles:
            while self._sent and (self._sent[0][0].done() or len(self._sent) >= BUNDLES_AHEAD * self._pool.slots()):
                yield from self._take()
            running = self._running()
            if not sendable or (self._helped and len(running) >= QUEUED_BUNDLES * self._count):
                done: Future[Any] = Future()
                done.set_result(_attempt(self._work, bundle))
                self._sent.append((done, None))
                continue
            task = partial(_run_bundle, pickle.dumps((self._work, bundle)))
            if not self._helped and len(running) >= self._count:
                wait(running, return_when=FIRST_COMPLETED)
            self._sent.append((self._pool.submit(task, self._count), task))
        while self._sent:
            yield from self._take()

    def _running(self) -> "list[Future[Any]]":
        return [future for future, _ in self._sent if not future.done()]

    def _take(self) -> Bundle[Found]:
        from concurrent.futures import wait

        future, task = self._sent.popleft()
        if task and future.exception():  # A death may have been another bundle's doing, so it gets one more try, alone.
            wait(self._running())
            future = self._pool.submit(task)
        if cause := future.exception():
            from searchtrace.run.schedule import death

            raise InputError(f"{self._name}: {death(cause, 'Try again with -j 1.')}")
        found: list[tuple[int, Found]] | SearchtraceError = future.result()
        if isinstance(found, SearchtraceError):
            raise found
        return found
