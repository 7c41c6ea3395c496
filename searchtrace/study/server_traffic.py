"""What a server's traffic is, before any change: its clients, its sender, and where response time goes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from searchtrace.predict.senders import KEYS, Candidate, Sender
from searchtrace.rules.catalog import NAMED
from searchtrace.stats.grouping import prefix_of
from searchtrace.study.flow_costs import FlowCosts
from searchtrace.study.host_rule import contradicts, host_rules
from searchtrace.study.visits import ClientTime

Key = TypeVar("Key")


class LeftOut(NamedTuple):
    code: str
    flow_share: float
    byte_share: float
    detail: str  # Of the first such flow


def client_time(flows: Sequence[FlowCosts]) -> ClientTime:
    return ClientTime(*(sum(flow.weight * getattr(flow, part) for flow in flows) for part in ClientTime._fields))


def visit_count(flows: Sequence[FlowCosts]) -> int:
    return len({flow.visit or at for at, flow in enumerate(flows)})


class Traffic(NamedTuple):
    flows: int
    size_bytes: int
    clients: int
    networks: int
    rtts_ms: list[float]  # The 10th, 50th and 90th percentile over flows
    drawn: int  # The flows that were tried. What follows is scaled up from them.
    left_out: list[LeftOut]
    responses: int
    rules: dict[str, int]  # How many hosts run each, the commonest first
    showing_rule: int  # The flows that show their rule. If none does, the rule is assumed.
    against_rule: int  # Those of them that do not fit their host's
    sender: Sender  # Each setting as most of the flows that show it have it
    limits: dict[str, float]  # Shares of response time
    self_check_90: float | None  # The size of error that nine flows in ten stay within
    unexplained_share: float  # Of the flows: those that left slow start where no known rule would
    visits: int
    time: ClientTime

    def as_candidate(self) -> Candidate:
        return Candidate(next((NAMED[name]() for name in self.rules if name in NAMED), None), self.sender)


def traffic_of(flows: Sequence[FlowCosts]) -> Traffic:
    drawn, rtts_ms = [flow for flow in flows if flow.weight], [flow.rtt_ms for flow in flows if flow.rtt_ms]
    by_flows = _shares((flow.left_out, flow.weight) for flow in drawn)
    by_bytes = _shares((flow.left_out, flow.weight * flow.size_bytes) for flow in drawn)
    details = {flow.left_out: flow.detail for flow in reversed(drawn)}
    settings = {key: _shares((getattr(flow.sender, key), flow.weight) for flow in drawn) for key in KEYS}
    of_hosts = host_rules(flows)
    errors = [abs(flow.self_check_error) for flow in drawn if flow.self_check_error is not None]
    return Traffic(
        len(flows),
        sum(flow.size_bytes for flow in flows),
        len(clients := {flow.client for flow in flows}),
        len(set(map(prefix_of, clients)) - {None}),
        np.percentile(rtts_ms, [10, 50, 90]).tolist() if rtts_ms else [],
        len(drawn),
        [LeftOut(code, share, by_bytes.get(code, 0), details[code]) for code, share in by_flows.items() if code],
        sum(flow.responses for flow in drawn),
        dict(Counter(of_hosts.values()).most_common()) if any(flow.responses for flow in drawn) else {},
        sum(bool(flow.possible_rules) for flow in flows),
        sum(contradicts(flow, of_hosts[flow.host]) for flow in flows),
        Sender(**{key: next(iter(found)) for key, found in settings.items() if found}),
        _shares((limit, flow.weight * time_s) for flow in drawn for limit, time_s in flow.time_by_limit_s.items()),
        float(np.percentile(errors, 90)) if errors else None,
        _shares((flow.has_unexplained_exit, flow.weight) for flow in drawn).get(True, 0.0),
        visit_count(flows),
        client_time(drawn),
    )


def _shares(amounts: Iterable[tuple[Key | None, float]]) -> dict[Key, float]:
    """The largest first. What is unknown takes no part."""
    totals = Counter[Key]()
    for key, amount in amounts:
        if key is not None and amount:
            totals[key] += amount  # type: ignore[assignment]
    return {key: amount / totals.total() for key, amount in totals.most_common()}


def recorded_resent_share(flows: Sequence[FlowCosts]) -> float | None:
    """The measured resends as a share of the data, in the flows that show them."""
    known = [flow for flow in flows if flow.recorded_resends is not None]
    segments = sum(flow.weight * flow.segments for flow in known)
    return sum(flow.weight * (flow.recorded_resends or 0) for flow in known) / segments if segments else None
