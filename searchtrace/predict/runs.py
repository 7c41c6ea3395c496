"""One rule and sender over one scenario, once for each draw."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from searchtrace.model import limits
from searchtrace.model.observations import Observations
from searchtrace.network.interface import (
    UNLIMITED,
    Bottleneck,
    Flow,
    Outcome,
    ReceiverSettings,
    Response,
    SenderSettings,
)
from searchtrace.network.simulate import SEED_STRIDE, simulate
from searchtrace.path.model import SimulatedPath
from searchtrace.predict.as_captured import observations_of
from searchtrace.predict.draws import Draw, bottleneck_of, path_of, short_segments
from searchtrace.predict.scenario import Scenario
from searchtrace.predict.senders import LINUX, Sender, over
from searchtrace.predict.writes import Write
from searchtrace.rules.base import ExitRule
from searchtrace.rules.bbr_startup import Bbr
from searchtrace.rules.catalog import NoExit
from searchtrace.rules.hystart import HyStart

BUFFER_PAYLOAD = 0.987  # The share of a send buffer that holds data, with offload
LONGEST_US = limits.SIMULATED_S * 10**6

RULES: dict[str, ExitRule | None] = {"cubic": HyStart(), "reno": None, "bbr": Bbr()}  # As Linux has them
# A real rival's cycle drifts from a simulated one's, so the lead is drawn from this share of it to either side.
LEAD_SPREAD = 0.5


class Run(NamedTuple):
    outcome: Outcome
    rival_share: float | None = None
    others: Sequence[Outcome] = ()  # Of the client's other flows, if the whole visit is timed

    @property
    def finished(self) -> bool:
        return self.outcome.finished and all(other.finished for other in self.others)


class Stage:
    """A scenario with its draws. Every rule and sender meets the same links and rivals, which are made once."""

    def __init__(self, scenario: Scenario, draws: Sequence[Draw]) -> None:
        self.scenario, self.draws = scenario, draws
        self.checked: list[tuple[Download, list[Run]]] = []  # The self-check's, which a rule often repeats

    @cached_property
    def worlds(self) -> list[tuple[Draw, Bottleneck, list[Flow]]]:
        return [(draw, *world_of(self.scenario, draw)) for draw in self.draws]


def world_of(scenario: Scenario, draw: Draw) -> tuple[Bottleneck, list[Flow]]:
    return bottleneck_of(scenario, draw), rivals_on(path_of(scenario, draw), draw, scenario.mss_bytes)


@dataclass(frozen=True)
class Download:
    """All that one run needs besides its draw."""

    scenario: Scenario
    rule: ExitRule
    sizes_bytes: Sequence[int]  # Rising. They are timed, and the last is sent if the scenario has no writes.
    sender: Sender = field(default_factory=Sender)
    is_visit: bool = False  # The client's other flows are timed too. Otherwise they only take their share of the link.

    def run(self, draw: Draw) -> Outcome:
        link, rivals = world_of(self.scenario, draw)
        return simulate(link, [*self.flows(draw), *rivals], draw.seed, LONGEST_US)[0]

    def runs(self, stage: Stage, with_rivals_share: bool = False) -> list[Run]:
        """It stops after one that cannot finish."""
        if not (with_rivals_share and any(rivals for _, _, rivals in stage.worlds)):
            for other, known in stage.checked:
                if other._settings == self._settings:
                    return known
        runs = []
        for draw, link, rivals in stage.worlds:
            ours, *others = simulate(link, [*self.flows(draw), *rivals], draw.seed, LONGEST_US)
            wanted = with_rivals_share and rivals and ours.finished
            share = share_kept(link, rivals, others[-len(rivals) :], ours, draw) if wanted else None
            runs.append(Run(ours, share, others[: len(self.scenario.companions)] if self.is_visit else ()))
            if not runs[-1].finished:
                break
        return runs

    def observe(self, draw: Draw) -> Observations:
        """The same run, as a capture of it would show it."""
        (link, rivals), (flow, *others) = world_of(self.scenario, draw), self.flows(draw)
        flow = replace(flow, record=True)
        outcome = simulate(link, [flow, *others, *rivals], draw.seed, LONGEST_US)[0]
        return observations_of(flow, outcome, -self.scenario.opening_us)

    @property
    def _settings(self) -> tuple[object, ...]:
        return type(self.rule), vars(self.rule), tuple(self.sizes_bytes), self.sender

    def flows(self, draw: Draw | None = None) -> list[Flow]:
        """The flow itself and then the client's others, each with the draw's short segments."""
        scenarios = [self.scenario, *(other for _, other in self.scenario.companions)]
        return [_with_short_segments(flow, each, draw) for flow, each in zip(self._flows, scenarios, strict=True)]

    @cached_property
    def _flows(self) -> list[Flow]:
        """They come from one server, so all have the same rule and settings."""
        flows = [self._own_flow()]
        for later_us, other in self.scenario.companions:
            flows.append(self._flow(other, other.writes))
            flows[-1].start_us, flows[-1].background = later_us, not self.is_visit
        return flows

    def _own_flow(self) -> Flow:
        scenario = self.scenario
        milestones = [max(1, -((scenario.opening_bytes - size) // scenario.mss_bytes)) for size in self.sizes_bytes]
        flow = self._flow(scenario, scenario.writes or [Write(milestones[-1])])
        total = sum(response.segments for response in flow.responses)  # With their short segments
        flow.milestones = [*(min(each, total) for each in milestones[:-1]), total]
        return flow

    def _flow(self, scenario: Scenario, writes: Sequence[Write]) -> Flow:
        mss_bytes, recorded = scenario.mss_bytes, over(scenario.recorded, LINUX)
        sender = over(self.sender, recorded)
        is_as_recorded = self.sender.initial_window in (None, scenario.recorded.initial_window)
        is_bbr = self.rule.for_bbr and self.rule.exact
        settings = SenderSettings(
            controller="bbr" if is_bbr else sender.control,
            mss_bytes=mss_bytes,
            initial_window=scenario.first_window if is_as_recorded else sender.initial_window or 1,
            paced=bool(sender.paced),
            send_buffer=max(1, int(BUFFER_PAYLOAD * 1e6 * (sender.send_buffer_mb or 0)) // mss_bytes),
            restart_after_idle=bool(sender.restart_after_idle),
            ssthresh=sender.ssthresh if sender.ssthresh and not is_bbr else UNLIMITED,
            counts_acks=sender.growth == "acks",
            beta=sender.beta or 0.0,
            prr=bool(sender.prr),
        )
        window, first_window = (
            UNLIMITED if limit_bytes is None else max(1, limit_bytes // mss_bytes)
            for limit_bytes in (scenario.receive_window_bytes, scenario.first_receive_window_bytes)
        )
        holds = [(until // mss_bytes, max(1, held // mss_bytes)) for until, held in scenario.window_holds]
        receiver = ReceiverSettings(
            window, first_window, scenario.tunes_window, scenario.ack_every, scenario.quick_acks, holds
        )
        rule = None if type(self.rule) is NoExit else self.rule
        return Flow([write.simulated() for write in writes], settings, receiver, rule)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_flows"}


def _with_short_segments(flow: Flow, scenario: Scenario, draw: Draw | None) -> Flow:
    first, *later = flow.responses
    flight = min(flow.sender.initial_window, flow.receiver.first_window, first.segments)
    if not (short := short_segments(scenario, flight, draw)):
        return flow
    # The recorded responses count the short segments that they had. The receiver's window counts only bytes.
    more = max(1 - first.segments, short - round(scenario.short_places) if scenario.writes else short)
    milestones = flow.milestones
    if milestones:
        total = max(1, milestones[-1] + more)
        milestones = [*(min(each + short, total) for each in milestones[:-1]), total]
    return replace(
        flow,
        responses=[replace(first, segments=first.segments + more), *later],
        receiver=replace(flow.receiver, first_window=min(UNLIMITED, flow.receiver.first_window + short)),
        milestones=milestones,
        short_segments=short,
    )


def rivals_on(path: SimulatedPath, draw: Draw, mss_bytes: int) -> list[Flow]:
    """Return the long flows of other senders on the same bottleneck."""
    if path.rival is None:
        return []
    lead_us = 1e6 * path.rival_lead_s * (1 + LEAD_SPREAD * (2 * draw.lead - 1))
    apart_us = 1e3 * (path.rtt_ms or 0) / path.rivals  # Flows that began together would stay in step.
    sender, rule = SenderSettings(path.rival, mss_bytes), RULES[path.rival]
    return [
        Flow([Response(UNLIMITED)], sender, rule=rule, start_us=-round(lead_us + at * apart_us), background=True)
        for at in range(path.rivals)
    ]


def share_kept(link: Bottleneck, rivals: list[Flow], beside: list[Outcome], ours: Outcome, draw: Draw) -> float | None:
    """Return what the rivals delivered from our first byte to our last, over what they would have alone."""
    alone = simulate(link, rivals, draw.seed + SEED_STRIDE, ours.ended_us[-1])  # The same luck as in second place
    delivered, could = (sum(int(outcome.delivered) for outcome in outcomes) for outcomes in (beside, alone))
    return delivered / could if could else None
