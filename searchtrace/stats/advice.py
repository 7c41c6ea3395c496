"""Flows in groups, each with its gains and its recommendation."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from searchtrace.model.columns import Row, rounded
from searchtrace.predict.candidates import Candidate
from searchtrace.predict.flow_costs import FlowCosts
from searchtrace.reading.sources.discover import natural_key
from searchtrace.stats.bands import ALL, NO_LABEL, prefix_of, rtt_band, size_band
from searchtrace.stats.choice import LEAST_CLIENTS, Choice, Chooser
from searchtrace.stats.gains import Gains
from searchtrace.stats.traffic import Traffic, traffic_of


class Group(NamedTuple):
    key: dict[str, str]
    left_out: int
    gains: Gains | None  # None if no flow of it was predicted
    choice: Choice
    objections: Sequence[str] = ()
    departs: bool = False  # It needs another setting than the host's.


class Advice(NamedTuple):
    candidates: Sequence[Candidate]
    traffic: Traffic
    groups: list[Group]
    by: Sequence[str] = ()  # The grouping that was asked for


def advice_on(
    flows: Sequence[FlowCosts], candidates: Sequence[Candidate], by: Sequence[str], chooser: Chooser
) -> Advice:
    return Advice(candidates, traffic_of(flows), _grouped(flows, by, chooser), by)


def _grouped(flows: Sequence[FlowCosts], by: Sequence[str], chooser: Chooser) -> list[Group]:
    """The whole host comes first. With no `by`, the others are those networks that really differ from it."""
    names, members = by or ["prefix"], defaultdict(list)
    groups = [host := _group(dict.fromkeys(names, ALL), flows, chooser, 0)]
    for flow in flows:
        members[tuple(_value(flow, name) or NO_LABEL for name in names)].append(flow)
    for key in sorted(members, key=lambda key: list(map(natural_key, key))):
        if by or (NO_LABEL not in key and len({flow.client for flow in members[key]}) >= LEAST_CLIENTS):
            group = _group(dict(zip(names, key, strict=True)), members[key], chooser, host.choice.candidate)
            groups += [group] * bool(by or (group.departs and not group.choice.is_weak and len(members) > 1))
    return groups


def _value(flow: FlowCosts, name: str) -> str | None:
    if name in flow.labels:
        return flow.labels[name]
    bands = {"prefix": prefix_of(flow.client), "rtt": rtt_band(flow.rtt_ms), "size": size_band(flow.size_bytes)}
    return bands.get(name)


def _group(key: dict[str, str], flows: Sequence[FlowCosts], chooser: Chooser, hosts: int) -> Group:
    predicted, left_out = [f for f in flows if f.busy_s is not None], sum(bool(f.left_out) for f in flows)
    if not predicted:
        return Group(key, left_out, None, Choice(0, "no flow could be predicted", is_weak=True))
    choice = chooser.choose(gains := Gains(predicted), hosts)
    departs = choice.candidate != hosts and bool(choice.candidate or chooser.harms(gains, hosts))
    return Group(key, left_out, gains, choice, chooser.objections(gains), departs)


def advice_rows(group: Group, candidates: Sequence[Candidate]) -> Iterator[Row]:
    """One for each candidate."""
    gains, choice = group.gains, group.choice
    shared: Row = {**group.key, "flows": 0, "left_out": group.left_out, "weak_evidence": choice.is_weak}
    predicted = {}
    if gains:
        shared |= {"flows": len(gains.flows), "responses": sum(flow.responses for flow in gains.flows)}
        shared |= {"clients": gains.client_count, "recorded_resent_share": rounded(gains.recorded_resent_share)}
        predicted = {
            "busy_change": gains.change,
            "busy_change_low": gains.interval[0],
            "busy_change_high": gains.interval[1],
            "p95_change": gains.p95_change,
            "faster_share": gains.share_of_flows(slower=False),
            "slower_share": gains.share_of_flows(slower=True),
            "resent_share": gains.resent_share,
            "resent_rise_high": gains.resent_rise_high,
            "peak_queue_ms": gains.peak_queue_ms,
            "predicted_busy_s": gains.total_s,
            "predicted_p50_s": gains.response_times_s([0.5])[0],
            "predicted_p95_s": gains.p95_s,
        }
    for at, candidate in enumerate(candidates if gains else candidates[:1]):
        row = shared | {name: rounded(float(values[at])) for name, values in predicted.items()}
        row |= {"rule": candidate.rule_title, "sender": candidate.sender_title, "recommended": at == choice.candidate}
        row["reason"] = choice.reason if at == choice.candidate else group.objections[at]
        if at == choice.candidate and (tested := choice.tested):
            names = ("held_out_change", "held_out_change_low", "held_out_change_high")
            row |= {n: rounded(float(v[at])) for n, v in zip(names, (tested.change, *tested.interval), strict=True)}
        yield row
