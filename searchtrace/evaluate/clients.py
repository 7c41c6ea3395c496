"""What each client waited for, over all its connections. All of it is measured."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from searchtrace.evaluate.causes import OF_PAUSE, PATH, Split, least_rtt_us, part_columns, split_time
from searchtrace.evaluate.waiting import busy_spans, covered_us, joined, pause_spans
from searchtrace.model.arrays import Array
from searchtrace.model.columns import Row, plain_text, rounded, seconds, utc
from searchtrace.model.trace import Endpoints, Trace
from searchtrace.path.estimate import PathEstimate


class Connection(NamedTuple):
    """This is the little that a client's account needs of one flow. Spans are on the capture's clock."""

    endpoints: Endpoints
    clock_origin_us: int
    responses: Array
    split: Split
    busy: Array
    paused: dict[int, Array]  # The spans of the pauses, by their cause
    min_rtt_us: int
    capacity_mbps: float | None
    peak_queue_ms: float | None


class Response(NamedTuple):
    """This is one of a client's responses, on the capture's clock."""

    connection: Connection
    requested_us: int
    end_us: int
    size_bytes: int
    aborted: bool
    parts_us: list[int]
    number: int  # Its row in the connection's tables

    @property
    def total_us(self) -> int:
        return self.end_us - self.requested_us


def connection_of(trace: Trace, estimate: PathEstimate) -> Connection:
    peak_bytes, mbps = estimate.model.peak_queue_bytes, estimate.model.mbps
    occurring = set(trace.transfer.pauses["waited_for"].tolist())
    return Connection(
        trace.endpoints,
        trace.clock_origin_us,
        trace.transfer.responses,
        split_time(trace, estimate),
        busy_spans(trace),
        {OF_PAUSE[waited_for]: pause_spans(trace, waited_for) for waited_for in occurring},
        least_rtt_us(trace),
        estimate.capacity_mbps,
        8 * peak_bytes / mbps / 1e3 if mbps and peak_bytes is not None else None,
    )


@dataclass(frozen=True)
class Client:
    """This is one address, or all those of one network. A network's times are the sums of its addresses' times."""

    name: str
    connections: Sequence[Connection]

    def responses(self) -> list[Response]:
        """List them in the order of their requests."""
        found = []
        for each in self.connections:
            zero_us, parts_us = each.clock_origin_us, each.split.parts_us.tolist()
            rows = each.responses[["requested_us", "end_us", "size_bytes", "aborted"]].tolist()
            for at, (from_us, until_us, size, aborted) in enumerate(rows):
                found.append(Response(each, zero_us + from_us, zero_us + until_us, size, aborted > 0, parts_us[at], at))
        return sorted(found, key=lambda response: response.requested_us)

    @cached_property
    def _splits(self) -> list[Split]:
        return list(map(_together, _grouped(self.connections, str).values()))

    @cached_property
    def parts_us(self) -> list[int]:
        """Give the time in which it waited for anything, by cause."""
        parts_us: list[int] = sum((split.parts_us for split in self._splits[1:]), self._splits[0].parts_us).tolist()
        return parts_us

    def row(self, file: str) -> Row:
        answered = [each for each in self.connections if len(each.responses)]
        totals = {
            name: sum(sum(each.responses[name].tolist()) for each in answered)
            for name in ("size_bytes", "aborted", "segments", "resends")
        }
        # The longest download shows the rate best.
        by_size = sorted(answered, key=lambda each: -sum(each.responses["size_bytes"].tolist()))
        queues_ms = [each.peak_queue_ms for each in answered if each.peak_queue_ms is not None]
        row = part_columns(self.parts_us) | {
            "file": plain_text(file),
            "client": self.name,
            "addresses": len(self._splits),
            "connections": len(self.connections),
            "responses": sum(len(each.responses) for each in answered),
            "bytes": totals["size_bytes"],
            "aborts": totals["aborted"],
            "waiting_s": seconds(sum(split.busy_us.sum() for split in self._splits)),
            "min_rtt_ms": min((each.min_rtt_us / 1e3 for each in self.connections if each.min_rtt_us), default=None),
            "peak_queue_ms": rounded(max(queues_ms, default=None)),
            "capacity_mbps": rounded(next((each.capacity_mbps for each in by_size if each.capacity_mbps), None)),
            "resent_share": rounded(totals["resends"] / totals["segments"]) if totals["segments"] else None,
        }
        if not answered:
            return row | {"limited_by": None}
        first_us = min(each.clock_origin_us + int(each.responses["requested_us"][0]) for each in answered)
        return row | {"start_utc": utc(first_us)}


def clients_of(connections: Iterable[Connection], name_of: Callable[[str], str | None] = str) -> list[Client]:
    """Group the connections by their client's address, or by another name for it. The longest wait comes first."""
    clients = [Client(name, own) for name, own in _grouped(connections, name_of).items()]
    return sorted(clients, key=lambda client: -sum(client.parts_us))


def _grouped(connections: Iterable[Connection], name_of: Callable[[str], str | None]) -> dict[str, list[Connection]]:
    groups = defaultdict(list)
    for each in connections:
        groups[str(name_of(str(each.endpoints.dst)))].append(each)
    return groups


def _together(connections: Sequence[Connection]) -> Split:
    """Split one address's time, as a single row in which parallel connections count once.

    Time with data in flight is shared out as its responses' was. A pause counts only while nothing was in flight.
    """
    busy_us = np.concatenate([each.split.busy_us for each in connections]).sum(axis=0)
    paused_us = np.zeros_like(busy_us)
    spans = joined(each.busy for each in connections)
    waiting_us = counted_us = round(covered_us(spans))
    for cause in OF_PAUSE.values():
        if pauses := [each.paused[cause] for each in connections if cause in each.paused]:
            spans = joined([spans, *pauses])
            paused_us[cause] = round(covered_us(spans)) - counted_us
            counted_us += paused_us[cause]
    busy_us = (busy_us * (waiting_us / max(1, busy_us.sum()))).astype(np.int64)
    busy_us[PATH] += waiting_us - busy_us.sum()  # What the rounding left
    return Split(paused_us, busy_us)
