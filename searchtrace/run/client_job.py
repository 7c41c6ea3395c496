"""The job behind `flows --clients`, which measures every connection from the end that accepted it."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from searchtrace.evaluate.clients import Client, Connection, clients_of, connection_of
from searchtrace.model.errors import InputError, UsageError
from searchtrace.model.notices import Notice
from searchtrace.path.estimate import PathEstimate
from searchtrace.reading.inputs.selection import Selection
from searchtrace.run.job import ChosenFlow, Job

# These bear on measured times, or on how much of the traffic they cover. Other warnings are about a replay.
ABOUT_TIMES = {
    *("not-tcp", "truncated-file", "packets-skipped", "connections-forgotten", "capture-gaps"),
    *("mid-path", "send-times-unknown", "coarse-clock", "clock-jump"),
}


class Measured(NamedTuple):
    connection: Connection | None  # None if it is left out. The first notice then says why.
    payload_bytes: int
    notices: list[Notice]


def _measure(flow: ChosenFlow) -> Measured:
    trace = flow.trace
    if not trace.origin.has_addresses:
        raise InputError(f"{flow.name} is no capture, so it does not show clients. Use 'flows --responses' on it.")
    notices = [notice for notice in trace.notices if notice.code in ABOUT_TIMES]
    if why := trace.why_untimed:
        return Measured(None, trace.transfer.payload_bytes, [why, *notices])
    path = flow.path if flow.is_fit else PathEstimate()
    return Measured(connection_of(trace, path), trace.transfer.payload_bytes, notices)


MEASURING = Job(_measure)


def served(flow: str | int) -> Selection:
    """Choose every connection that matches, whatever its size."""
    return replace(Selection.parse(flow), every=True, small=True, served=True)


def check_by(by: str | None) -> None:
    if by not in (None, "prefix"):
        raise UsageError(f"Clients cannot be grouped by '{by}'. Give prefix for networks, or nothing for addresses.")


def clients_among(flows: Iterable[Measured], by: str | None = None) -> list[Client]:
    connections = (flow.connection for flow in flows if flow.connection)
    if by is None:
        return clients_of(connections)
    from searchtrace.stats.grouping import prefix_of

    return clients_of(connections, prefix_of)


def left_out_note(flows: list[Measured]) -> str | None:
    """Return a sentence about the connections whose times could not be measured, if there are any."""
    if not (left_out := [flow for flow in flows if flow.connection is None]):
        return None
    share = sum(flow.payload_bytes for flow in left_out) / max(1, sum(flow.payload_bytes for flow in flows))
    codes = ", ".join(sorted({flow.notices[0].code for flow in left_out}))
    return f"Connections left out: {len(left_out):,} of {len(flows):,}, with {share:.1%} of the bytes ({codes})."
