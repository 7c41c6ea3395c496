"""One rule over one scenario, once for each draw."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from searchtrace.model import limits
from searchtrace.model.observations import Observations
from searchtrace.network.outcome import Outcome
from searchtrace.network.settings import UNLIMITED, Flow, ReceiverSettings, Response, SenderSettings
from searchtrace.network.simulate import simulate
from searchtrace.predict.draws import Draw, bottleneck_of
from searchtrace.predict.observe import observations_of
from searchtrace.predict.scenario import Scenario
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

    def run(self, draw: Draw) -> Outcome:
        return self._simulate(self._flow(), draw)

    def observe(self, draw: Draw) -> Observations:
        """The same run, as a capture of it would show it."""
        flow = self._flow(record=True)
        return observations_of(flow, self._simulate(flow, draw), -self.scenario.opening_us)

    def _simulate(self, flow: Flow, draw: Draw) -> Outcome:
        bottleneck = bottleneck_of(self.scenario, draw)
        return simulate(bottleneck, [flow], draw.seed, limits.SIMULATED_S * 10**6)[0]

    def _flow(self, record: bool = False) -> Flow:
        scenario, mss_bytes = self.scenario, self.scenario.mss_bytes
        milestones = [max(1, -((scenario.opening_bytes - size) // mss_bytes)) for size in self.sizes_bytes]
        receive_window, send_buffer = (
            UNLIMITED if limit is None else max(1, limit // mss_bytes)
            for limit in (scenario.receive_window_bytes, scenario.send_buffer_bytes)
        )
        controller = "bbr" if self.rule.for_bbr and self.rule.exact else self.sender
        return Flow(
            [Response(milestones[-1])],
            SenderSettings(controller, mss_bytes, scenario.initial_window, self.paced, send_buffer),
            ReceiverSettings(receive_window, scenario.tunes_window, scenario.ack_every),
            None if type(self.rule) is NoExit else self.rule,
            milestones=milestones,
            record=record,
        )
