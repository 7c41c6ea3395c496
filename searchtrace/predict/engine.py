"""Which copy of the core runs: the compiled one if it was built from this very source, and else plain Python."""

import functools
import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any

from searchtrace import native

if TYPE_CHECKING:
    from searchtrace.network import setup

SLOWLY = "The simulator is running as plain Python, which gives the same results up to 30 times more slowly"


@dataclass(frozen=True)
class Engine:
    """An engine runs only its own Setup, and the compiled one refuses a value that is not of the declared type."""

    Setup: "type[setup.Setup]"
    run: "Callable[[setup.Setup], setup.Outcome]"
    notice: str  # Why it is slow, for the user; empty if it is compiled

    @property
    def compiled(self) -> bool:
        return not self.notice


@functools.cache
def load() -> Engine:
    if why := native.why_plain("simulator"):
        return plain(SLOWLY + why)
    return _engine(functools.partial(native.twin, "simulator"), "")


def tell_if_slow() -> None:
    native.tell_if_plain("simulator", SLOWLY)


def plain(notice: str = f"{SLOWLY}.") -> Engine:
    return _engine(import_module, notice)


def _engine(find: Callable[[str], Any], notice: str) -> Engine:
    run = _without_collector()(find("searchtrace.network.run").run)
    return Engine(find("searchtrace.network.setup").Setup, run, notice)


@contextmanager
def _without_collector() -> Iterator[None]:
    """A run frees its packets as it goes. Searching them for cycles only makes a large window a third slower."""
    if was_on := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
