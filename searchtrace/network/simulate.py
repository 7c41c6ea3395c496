"""Flows over one bottleneck. The network owns the clock and the link; a host only says when it next has work."""

import gc
import signal
from typing import Final

from mypy_extensions import i64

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

    def __init__(self, flow: Flow, path: Bottleneck, link: Link, seed: i64) -> None:
        delay, before_first = Delay(path), Segment(-1)
        way_back = WayBack(delay, flow.start_us)
        self.outcome = Outcome()
        self._start_us: i64 = flow.start_us
        self._receiver: Final = Receiver(flow.receiver, flow.sender.mss_bytes, i64(path.rtt_us), before_first, way_back)
        route = Route(link, self._receiver, Chance(seed), flow.start_us)
        handshake_us, window = delay.rtt_us(flow.start_us) + link.wait_us(flow.start_us), self._receiver.window
        self.sender: Final = Sender(
            flow, handshake_us, window, before_first, route, way_back, Chance(seed + 1), self.outcome
        )
        self.due_us: i64 = flow.start_us + self.sender.due_us()

    def step(self) -> None:
        now_us = self.due_us - self._start_us
        if self._receiver.timer_us == now_us:
            self._receiver.acknowledge(now_us)
        else:
            self.sender.step(now_us)
        next_us = min(self._receiver.timer_us, self.sender.due_us())
        self.due_us = NEVER if next_us == NEVER or self.sender.closed else next_us + self._start_us


def simulate(bottleneck: Bottleneck, flows: list[Flow], seed: i64, until_us: i64 = NEVER) -> list[Outcome]:
    """An outcome for each flow, when all but those in the background have finished or given up, or at `until_us`."""
    link, opened, before = Link(bottleneck), dict[int, Connection](), dict[int, int]()
    collecting = gc.isenabled()
    gc.disable()  # A run frees its packets as it goes. Searching them for cycles only makes it a third slower.
    try:
        for start_us in sorted({0, *(flow.start_us for flow in flows)}):
            _run_clock(list(opened.values()), [], min(start_us, until_us))
            if start_us == 0:
                before = {at: connection.sender.delivered for at, connection in opened.items()}
            for at, flow in enumerate(flows):
                if flow.start_us == start_us:
                    opened[at] = Connection(flow, bottleneck, link, seed + SEED_STRIDE * i64(at))
        awaited = [opened[at] for at, flow in enumerate(flows) if not flow.background]
        _run_clock(list(opened.values()), awaited, until_us)
    finally:
        if collecting:
            gc.enable()
    for at, connection in opened.items():
        connection.outcome.delivered = connection.sender.delivered - before.get(at, 0)
    return [opened[at].outcome for at in range(len(flows))]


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
        first.step()
        if first.due_us == NEVER and _have_ended(awaited):
            return
        steps += 1
        if steps % STEPS_BETWEEN_SIGNALS == 0:
            signal.getsignal(signal.SIGINT)  # Compiled code notices Ctrl-C only when it calls plain Python.


def _have_ended(awaited: list[Connection]) -> bool:
    return len(awaited) > 0 and all(connection.due_us == NEVER for connection in awaited)
