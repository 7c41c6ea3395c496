"""Simulated sequels of a recorded slow start: what would have followed where its replay has to stop.

The rule first gets the recorded ACKs, for as long as they hold for it, and then those of a simulated sender that has
come equally far. So it keeps what it had really learnt, such as the minimum RTT or an estimate of the pipe, and a
prediction cannot contradict the replay. A run in which the simulated sender does not get that far as the recorded one
did, without a loss and in about the same time, says nothing of this flow and is left out.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from searchtrace.model import limits
from searchtrace.model.changed import changed
from searchtrace.model.trace import Trace
from searchtrace.network.interface import UNLIMITED, Bottleneck, EarlyStop, Flow, Outcome, Takeover
from searchtrace.network.simulate import simulate
from searchtrace.path.model import PathFacts
from searchtrace.predict.draws import Draw, likely_queue_bytes, make_draws, path_of
from searchtrace.predict.ranges import possible
from searchtrace.predict.runs import LONGEST_US, Download, world_of
from searchtrace.predict.scenario import scenario_of
from searchtrace.predict.self_check import FAR_OFF
from searchtrace.predict.writes import Write
from searchtrace.rules.base import ExitRule
from searchtrace.rules.catalog import NoExit
from searchtrace.rules.driver import RuleDriver
from searchtrace.sender.replay import AckStream

RUNS = 9  # As in a what-if
DRAWS = 3 * RUNS  # So many are tried for them. A model that fits the record less often than that is not of this flow.
# A run gives up on an exit after so many times the largest flight that the path and the buffers allow. The slowest
# rule, HyStart++, needs two to get there and five more for its conservative rounds.
MOST_FLIGHTS = 12


class TooLongError(Exception):
    """A run would go past the limit on segments before its slow start ends."""


class World(NamedTuple):
    """What one run draws."""

    draw: Draw
    pipe_bytes: float
    link: Bottleneck  # Where the queue's size is unknown, it is the deepest that is likely.
    shallowest_link: Bottleneck  # The same with the queue that was seen, which brings the earliest possible loss
    rivals: list[Flow]


class Sequel(NamedTuple):
    """How one simulated slow start ended. Times are on the recording's clock."""

    world: World
    end_reason: str  # exit, loss, ecn or end
    end_us: int
    lost_sent_us: int | None  # When the first lost segment was sent
    reason: str  # The rule's own, for its exit or for having none
    has_steered: bool  # The rule changed the window or the pace before its exit.
    # At the exit, if there was one
    exit_us: int = 0
    exit_window: int = 0
    exit_rtt_us: int = 0
    flight_bytes: int = 0
    goodput_mbps: float = 0.0
    peak_flight_bytes: int = 0  # The most that the path had to hold, in a run that stops at the exit

    @property
    def first(self) -> str:
        """What came first: the exit, a loss, an ECN mark or the end."""
        return "exit" if self.exit_window else self.end_reason


class Start(NamedTuple):
    """Where a rule's sequels begin."""

    flows: list[Flow]
    takeover: Takeover | None  # None if the simulation starts with the first response
    time_us: int


class Sequels:
    """The sequels of one flow. Every rule meets the same draws."""

    def __init__(self, trace: Trace, path: PathFacts, paced: bool, before_work: Callable[[], None]) -> None:
        self._trace, self._paced, self._before_work = trace, paced, before_work
        scenario = scenario_of(trace, changed(path, rtt_ms=path.rtt_ms or trace.min_rtt_us / 1e3))
        *earlier, last = scenario.writes or (Write(0),)
        self._scenario = replace(
            scenario,
            writes=(*earlier, last._replace(segments=UNLIMITED)),  # The last response goes on.
            recorded=replace(scenario.recorded, paced=paced or scenario.recorded.paced),
        )
        self._last_response_from = sum(write.segments for write in earlier)
        self._unlost_segments = self._segments_in(_unlost_bytes(trace))
        self._draws = (draw for seed in range(DRAWS // RUNS) for draw in make_draws(RUNS, seed))
        self._worlds: list[World] = []
        # Whether the flow showed what drops its packets. If not, the time of a loss has only a lower bound.
        self.knows_loss = all(each.queue_bytes or each.policer or each.has_codel for each in possible(path))

    def start_of(self, rule: ExitRule, count: int) -> Start:
        """After the rule has had the first `count` recorded ACKs."""
        self._before_work()
        if not count or not (segments := self._segments_in(self._trace.acks["acked_bytes"][count - 1])):
            return Start(Download(self._scenario, rule, [1]).flows(), None, self._scenario.start_us)
        stream = AckStream(self._trace.acks[:count], self._trace.mss_bytes, self._paced, self._trace.clock_origin_us)
        driver = None if type(rule) is NoExit else RuleDriver(rule, simulated=True)
        while driver and driver.next_index < count - 1 and not driver.exit:
            driver.run(stream.stretch(driver.next_index, count - 1), stream.time_us)
        last_ack = stream.stretch(count - 1).ack(count - 1)
        if driver and driver.next_index == count - 1 and not driver.exit:
            driver.window = None  # The sender never obeyed an earlier one.
            driver.step(count - 1, last_ack)
        own, *others = Download(self._scenario, rule, [1]).flows()
        return Start([replace(own, rule=None), *others], Takeover(segments, last_ack, driver), last_ack.time_us)

    def runs(self, start: Start, stops_at_exit: bool) -> list[Sequel]:
        """RUNS runs that fit the record, or none if there are not so many among the draws."""
        runs = (self.run(start, world, stops_at_exit) for world in self._each_world())
        found = list(islice(filter(None, runs), RUNS))
        return found if len(found) == RUNS else []

    def run(self, start: Start, world: World, stops_at_exit: bool) -> Sequel | None:
        """None if the run does not fit the record.

        A run that stops at the exit shows when that comes. One that ignores it shows how soon a loss could follow.
        """
        self._before_work()
        link = world.link if stops_at_exit or self.knows_loss else world.shallowest_link
        (own, *others), takeover = start.flows, start.takeover
        if takeover and takeover.driver:
            takeover = replace(takeover, driver=takeover.driver.fork())
        held_segments = round((world.pipe_bytes + int(link.queue_bytes)) / self._trace.mss_bytes) + 1
        flight_segments = min(held_segments, own.sender.send_buffer, own.receiver.window)
        from_segments = max(self._last_response_from, takeover.segments if takeover else 0)
        most_segments = min(from_segments + MOST_FLIGHTS * flight_segments, limits.PREDICTED_SEGMENTS)
        if takeover and takeover.segments >= limits.PREDICTED_SEGMENTS:
            raise TooLongError
        own = replace(own, early_stop=EarlyStop(most_segments, stops_at_exit), takeover=takeover)
        outcome = simulate(link, [own, *others, *world.rivals], world.draw.seed, LONGEST_US)[0]
        if outcome.delivered >= limits.PREDICTED_SEGMENTS:
            raise TooLongError
        if outcome.stopped_us < 0 or (takeover and not self._fits_record(outcome, start)):
            return None
        return _sequel(world, own, outcome, start.time_us - (outcome.taken_over_us if takeover else 0))

    def _each_world(self) -> Iterator[World]:
        yield from list(self._worlds)
        for draw in self._draws:
            self._worlds.append(self._world(draw))
            yield self._worlds[-1]

    def _world(self, draw: Draw) -> World:
        (link, rivals), path = world_of(self._scenario, draw), path_of(self._scenario, draw)
        if link.random_loss:
            link.first_chance_loss += self._unlost_segments
        pipe_bytes = (path.mbps or link.token_mbps or link.rates_mbps[0]) * link.rtt_us / 8
        if path.queue_bytes:
            return World(draw, pipe_bytes, link, link, rivals)
        shallow = replace(link, queue_bytes=round(max(path.queue_at_least_bytes or 0, self._trace.mss_bytes)))
        if not path.hidden_queue:  # Losses show that such a queue is short, so it keeps the size that was drawn.
            link = replace(link, queue_bytes=round(likely_queue_bytes(path, pipe_bytes)[1]))
        return World(draw, pipe_bytes, link, shallow, rivals)

    def _segments_in(self, first_bytes: int) -> int:
        """The responses' segments in so many of the flow's first bytes. A response's last one is usually short."""
        size_bytes = max(0, int(first_bytes) - self._scenario.opening_bytes)
        responses = self._trace.transfer.pieces
        earlier = responses[:-1][responses["size_bytes"][:-1].cumsum() <= size_bytes]
        rest_bytes = size_bytes - int(earlier["size_bytes"].sum())
        short_places = self._scenario.short_places if size_bytes and not len(earlier) else 0
        return int(earlier["segments"].sum() + np.rint(rest_bytes / self._trace.mss_bytes + short_places))

    def _fits_record(self, outcome: Outcome, start: Start) -> bool:
        if outcome.taken_over_us < 0:
            return False
        sooner_us, later_us = sorted([int(outcome.taken_over_us), start.time_us - self._scenario.start_us])
        return later_us <= (1 + FAR_OFF) * sooner_us + self._trace.min_rtt_us


def _unlost_bytes(trace: Trace) -> int:
    """The data of the recorded slow start that is known to have arrived. A sequel has the same luck with it."""
    last = trace.valid[-1]
    if trace.loss and trace.loss.start_bytes is not None:
        return min(int(last["sent_bytes"]), trace.loss.start_bytes)
    return int(last["acked_bytes"] if trace.end.reason == "loss" else last["sent_bytes"])


def _sequel(world: World, own: Flow, outcome: Outcome, shift_us: int) -> Sequel:
    end_reason, end_us, lost_sent_us = "end", outcome.stopped_us, None
    if outcome.first_loss_us >= 0:
        end_reason, end_us, lost_sent_us = "loss", outcome.first_loss_us, outcome.first_lost_sent_us + shift_us
    elif outcome.first_mark_us >= 0:
        end_reason = "ecn"
    elif outcome.exit_us == outcome.stopped_us:
        end_reason = "exit"
    reason, has_steered = "", False
    if driver := outcome.driver:
        run = driver.finish()
        reason, has_steered = run.exit.reason if run.exit else run.why_not, driver.departed_index is not None
    sequel = Sequel(world, end_reason, end_us + shift_us, lost_sent_us, reason, has_steered)
    if (ack := outcome.exit_ack) is None or outcome.exit_us > end_us:
        return sequel
    # A rule may have drained a longer queue before its exit, and the hosts' buffers may keep its window from use.
    drained_segments = ack.sample_segments * outcome.peak_rtt_us // ack.rtt_us
    usable_segments = min(outcome.exit_window, own.sender.send_buffer, own.receiver.window)
    return sequel._replace(
        peak_flight_bytes=max(ack.in_flight_segments, drained_segments, usable_segments) * ack.mss_bytes,
        exit_us=outcome.exit_us + shift_us,
        exit_window=outcome.exit_window,
        exit_rtt_us=ack.rtt_us,
        flight_bytes=ack.in_flight_segments * ack.mss_bytes,
        goodput_mbps=8 * ack.sample_segments * ack.mss_bytes / ack.rtt_us,  # What arrived within this ACK's RTT
    )
