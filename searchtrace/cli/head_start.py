"""A worker that loads its libraries while this process loads its own and reads the capture."""

import atexit
import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from searchtrace.system.process import leave_quickly

if TYPE_CHECKING:
    from searchtrace.campaign.local_pool import LocalPool

LEAST_BYTES = 20_000_000  # Of headers, about a thousand short flows: the least that a worker repays


@contextmanager
def head_start(files: Sequence[str], may_have_many_flows: bool) -> Iterator["LocalPool | None"]:
    if not may_have_many_flows or sum(os.path.getsize(file) for file in files if os.path.isfile(file)) < LEAST_BYTES:
        yield None
        return
    from searchtrace.campaign.local_pool import LocalPool

    with closing(LocalPool(None)) as pool:
        if pool.slots() > 1:
            pool.submit(_load)
        yield pool


def _load() -> None:
    atexit.register(leave_quickly, [0])  # The command waits for it.
    import searchtrace.campaign.shipping
    import searchtrace.cli.analyzing  # noqa: F401
