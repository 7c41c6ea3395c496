"""One rule over one scenario, once for each draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from searchtrace.model import limits
from searchtrace.predict import engine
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
        core, scenario = engine.load(), self.scenario
        setup = core.Setup()
        fill_setup(setup, scenario, draw, self.sizes_bytes[-1])
        setup.milestones = [
            max(1, -((scenario.opening_bytes - size) // scenario.mss_bytes)) for size in self.sizes_bytes
        ]
        setup.controller = "bbr" if self.rule.for_bbr and self.rule.exact else self.sender
        setup.paced, setup.record, setup.longest_us = self.paced, record, limits.SIMULATED_S * 10**6
        setup.rule = None if type(self.rule) is NoExit else Steering(self.rule)
        return setup, core.run(setup)
