"""A flow whose packets have been fetched and not yet rebuilt. It is small, and any process can finish it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from searchtrace.model.arrays import Array
from searchtrace.model.notices import Notice
from searchtrace.model.observations import Observations
from searchtrace.model.trace import Trace
from searchtrace.reading.capture.flow_packets import FlowPackets
from searchtrace.reading.tcp.observer import FlowObserver
from searchtrace.sender.assemble import assemble

GATHERED_PACKETS = 250_000  # About 20 MB. A longer flow is rebuilt as it streams past.


class Setting(NamedTuple):
    """What the rest of the capture adds to a flow's Trace."""

    notices: tuple[Notice, ...]
    dropped_packets: bool
    past_loss: bool
    companions: tuple[Trace, ...] = ()

    def pending(self, flow: "GatheredFlow | FlowObserver") -> "Pending":
        return self.trace(flow.finish()) if isinstance(flow, FlowObserver) else flow

    def trace(self, seen: Observations) -> Trace:
        trace = assemble(seen, self.past_loss)
        if self.companions:
            trace = replace(trace, companions=self.companions)
        if not self.notices:
            return trace
        more = [notice for notice in self.notices if not trace.has(notice.code)]
        # The file's counter does not say which packets were dropped, so any flow may have lost some.
        return replace(trace, notices=(*trace.notices, *more), exact=trace.exact and not self.dropped_packets)


class GatheredFlow:
    def __init__(self, connection: Array, sender: int, setting: Setting) -> None:
        self._connection, self._sender, self.setting = connection, sender, setting
        self.packet_count, self._filled = sum(connection["packets"].tolist()), 0
        self._packets: FlowPackets | None = None

    def add(self, packets: FlowPackets) -> None:
        """A piece is copied, or it would keep its whole batch in memory while the flow is open."""
        if len(packets) == self.packet_count:
            self._packets = packets
            return
        if self._packets is None:
            self._packets = FlowPackets.zeros(self.packet_count)
        self._packets.put(self._filled, packets.rows(slice(self.packet_count - self._filled)))
        self._filled = min(self.packet_count, self._filled + len(packets))

    def is_unbroken(self) -> bool:
        """Whether each data packet begins where the last one ended, so that none was resent, copied or missed."""
        assert self._packets, "A connection has at least one packet."
        data = (self._packets["payload"] > 0) & (self._packets["forward"] == bool(self._sender))
        seq, payload = self._packets["seq"][data], self._packets["payload"][data]
        return bool((seq[1:] - seq[:-1] == payload[:-1]).all())

    def observe(self) -> Observations:
        assert self._packets, "A connection has at least one packet."
        observer = FlowObserver(self._connection, self._sender)
        observer.add(self._packets.rows(slice(self._filled)) if self._filled else self._packets)
        return observer.finish()


Pending = Trace | GatheredFlow


def finished(flow: Pending) -> Trace:
    return each_finished([flow])[0]


def each_finished(flows: Sequence[Pending]) -> list[Trace]:
    """Step by step, which is quicker for short flows."""
    seen = [flow.observe() for flow in flows if not isinstance(flow, Trace)][::-1]
    return [flow if isinstance(flow, Trace) else flow.setting.trace(seen.pop()) for flow in flows]


def packet_count(flow: Pending) -> int:
    """Roughly, as a measure of its room in memory."""
    return 2 * len(flow.acks) if isinstance(flow, Trace) else flow.packet_count


def companions_of(flow: Pending) -> tuple[Trace, ...]:
    return flow.companions if isinstance(flow, Trace) else flow.setting.companions
