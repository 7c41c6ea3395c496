"""Flows over one bottleneck. The network owns the clock and the link; a host only says when it next has work."""

import gc
import signal
from typing import Final

from mypy_extensions import i64

from searchtrace.network.application import Application
from searchtrace.network.delay import Delay, WayBack
from searchtrace.network.interface import NEVER, Bottleneck, Flow, Outcome
from searchtrace.network.link import Link, Route
from searchtrace.network.packets import Segment
from searchtrace.network.receiver import Receiver
from searchtrace.network.sender import Sender
from searchtrace.network.stages import Chance

SEED_STRIDE: Final = 1_000_003  # Between flows. Streams from neighbouring seeds would begin alike.
STEPS_BETWEEN_SIGNALS: Final = 1 << 15  # Some milliseconds


class Connection:
    """The two ends of one flow."""

    def __init__(
        self, place: i64, flows: list[Flow], outcomes: list[Outcome], path: Bottleneck, link: Link, seed: i64
    ) -> None:
        flow, delay, before_first = flows[place], Delay(path), Segment(-1)
        way_back = WayBack(delay, flow.start_us)
        self.outcome = outcomes[place]
        self.application: Final = Application(place, flows, outcomes)
        self.is_followed = False  # A response of another flow waits for one of this flow's.
        self._start_us: i64 = flow.start_us
        self._receiver: Final = Receiver(flow.receiver, flow.sender.mss_bytes, i64(path.rtt_us), before_first, way_back)
        route = Route(link, self._receiver, Chance(seed), flow.start_us)
        handshake_us, window = delay.rtt_us(flow.start_us) + link.wait_us(flow.start_us), self._receiver.window
        self.sender: Final = Sender(
            flow, self.application, handshake_us, window, before_first, route, way_back, Chance(seed + 1), self.outcome
        )
        self.due_us: i64 = NEVER
        self._set_due()

    def step(self) -> None:
        now_us = self.due_us - self._start_us
        if self._receiver.timer_us == now_us:
            self._receiver.acknowledge(now_us)
        else:
            self.sender.step(now_us)
        self._set_due()

    def step_and_tell(self, others: list["Connection"]) -> None:
        """Take a step. If that ends a response, those who wait for another flow look again."""
        now_us, ended = self.due_us, len(self.outcome.ended_us)
        self.step()
        if len(self.outcome.ended_us) > ended:
            for other in others:
                if other.application.waits_for_other:
                    other.application.plan(now_us - other._start_us)
                    other._set_due()

    def _set_due(self) -> None:
        next_us = min(self._receiver.timer_us, self.sender.due_us())
        self.due_us = NEVER if next_us == NEVER or self.sender.closed else next_us + self._start_us


def simulate(bottleneck: Bottleneck, flows: list[Flow], seed: i64, until_us: i64 = NEVER) -> list[Outcome]:
    """An outcome for each flow, when all but those in the background have finished or given up, or at `until_us`."""
    link, opened, before = Link(bottleneck), dict[int, Connection](), dict[int, int]()
    outcomes = [Outcome() for _ in flows]
    followed = {int(response.other_flow) for flow in flows for response in flow.responses if response.other_flow >= 0}
    collecting = gc.isenabled()
    gc.disable()  # A run frees its packets as it goes. Searching them for cycles only makes it a third slower.
    try:
        for start_us in sorted({0, *(flow.start_us for flow in flows)}):
            _run_clock(list(opened.values()), [], min(start_us, until_us))
            if start_us == 0:
                before = {at: connection.sender.delivered for at, connection in opened.items()}
            for at, flow in enumerate(flows):
                if flow.start_us == start_us:
                    opened[at] = Connection(at, flows, outcomes, bottleneck, link, seed + SEED_STRIDE * i64(at))
                    opened[at].is_followed = at in followed
        awaited = [opened[at] for at, flow in enumerate(flows) if not flow.background]
        _run_clock(list(opened.values()), awaited, until_us)
    finally:
        if collecting:
            gc.enable()
    for at, connection in opened.items():
        connection.outcome.delivered = connection.sender.delivered - before.get(at, 0)
    return outcomes


def _run_clock(connections: list[Connection], awaited: list[Connection], until_us: i64) -> None:
    steps: i64 = 0
    if _have_ended(awaited):
        return
    while connections:
        first = connections[0]
        for at in range(1, len(connections)):
            if connections[at].due_us < first.due_us:
                first = connections[at]
        if first.due_us >= until_us:
            return
        if first.is_followed:
            first.step_and_tell(connections)
            if first.sender.closed and not first.outcome.finished:  # Its followers would wait for ever.
                return
        else:
            first.step()
        if first.due_us == NEVER and _have_ended(awaited):
            return
        steps += 1
        if steps % STEPS_BETWEEN_SIGNALS == 0:
            signal.getsignal(signal.SIGINT)  # Compiled code notices Ctrl-C only when it calls plain Python.


def _have_ended(awaited: list[Connection]) -> bool:
    return len(awaited) > 0 and all(
        each.due_us == NEVER and (each.sender.closed or not each.application.waits_for_other) for each in awaited
    )
