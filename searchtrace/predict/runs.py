"""One rule over one scenario, once for each draw."""

import gc
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

from searchtrace.model import limits
from searchtrace.network.run import run
from searchtrace.network.setup import Setup
from searchtrace.predict.draws import Draw, fill_setup
from searchtrace.predict.scenario import Scenario
from searchtrace.predict.steering import Steering
from searchtrace.rules.base import ExitRule
from searchtrace.rules.catalog import NoExit


@dataclass(frozen=True)
class Download:
    """All that one run needs besides its draw."""

    scenario: Scenario
    rule: ExitRule
    sizes_bytes: Sequence[int]  # Rising
    sender: Literal["cubic", "reno"] = "cubic"
    paced: bool = False

    def run(self, draw: Draw, record: bool = False) -> tuple[Any, Any]:
        """The core's Setup and Outcome."""
        setup, scenario = Setup(), self.scenario
        fill_setup(setup, scenario, draw, self.sizes_bytes[-1])
        setup.milestones = [
            max(1, -((scenario.opening_bytes - size) // scenario.mss_bytes)) for size in self.sizes_bytes
        ]
        setup.controller = "bbr" if self.rule.for_bbr and self.rule.exact else self.sender
        setup.paced, setup.record, setup.longest_us = self.paced, record, limits.SIMULATED_S * 10**6
        setup.rule = None if type(self.rule) is NoExit else Steering(self.rule)
        with _without_collector():
            return setup, run(setup)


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
