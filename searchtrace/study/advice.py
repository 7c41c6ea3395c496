"""Advice: a fixed list of candidates on a server's flows, with one choice for the host and one for each group."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from searchtrace.deploy.hosts import effort
from searchtrace.model import limits
from searchtrace.model.arrays import Array
from searchtrace.model.columns import ADVICE, VISIT_KINDS, Column, Row, rounded
from searchtrace.model.errors import UsageError
from searchtrace.predict.prediction import MODEL_ERROR, UNCHECKED_ERROR
from searchtrace.predict.senders import TRAITS, Candidate, Sender
from searchtrace.reading.sources.discover import natural_key
from searchtrace.rules.base import ExitRule
from searchtrace.rules.bbr_startup import Bbr
from searchtrace.rules.catalog import NoExit
from searchtrace.rules.hystart import HyStart
from searchtrace.rules.parameters import title
from searchtrace.rules.search3 import Search31
from searchtrace.stats.grouping import ALL, NO_LABEL, prefix_of, rtt_band, size_band
from searchtrace.stats.intervals import LEAST_PAIRS, TAIL, Change
from searchtrace.study.flow_costs import FlowCosts
from searchtrace.study.goals import Goal, Judged, simplest
from searchtrace.study.server_traffic import Traffic, client_time, recorded_resent_share, traffic_of, visit_count
from searchtrace.study.trials import Trials

CLEAR_GAIN = 0.05  # Of the time. Less is within the predictions' mean error, and not worth a change.
BY_VISIT = "visit"  # The grouping by kind of visit

# What a stock kernel can be set to, alone and in the pairs that go together; and the SEARCH whose module fits it
DEFAULTS = (
    Candidate(sender=Sender(restart_after_idle=False)),
    Candidate(sender=Sender(initial_window=20)),
    Candidate(sender=Sender(initial_window=32)),
    Candidate(sender=Sender(initial_window=32, paced=True)),
    Candidate(sender=Sender(initial_window=32, restart_after_idle=False)),
    Candidate(sender=Sender(send_buffer_mb=32)),
    Candidate(sender=Sender(saved_ssthresh=False)),
    Candidate(HyStart()),
    Candidate(NoExit()),
    Candidate(Bbr()),
    Candidate(Search31()),
)


def candidates_of(rules: Sequence[ExitRule], senders: Sequence[Sender]) -> list[Candidate]:
    """The recorded sender comes first."""
    if not rules and not senders:
        return [Candidate(), *DEFAULTS]
    if (count := max(len(rules), 1) * max(len(senders), 1)) > limits.SIMULATED_RULES:
        raise UsageError(f"{count:,} candidates are past the limit of {limits.SIMULATED_RULES}. Give fewer at once.")
    if traits := [key for key in TRAITS for sender in senders if getattr(sender, key) is not None]:
        raise UsageError(f"A sender's {traits[0]} is the host's own, and no setting to advise. Try it with whatif.")
    if (exits := [rule for rule in rules if type(rule) is not NoExit]) and any(s.control == "reno" for s in senders):
        raise UsageError(
            f"Linux's Reno has no exit rule, so it cannot run {title(exits[0])}. Leave out the rule or the sender reno."
        )
    every: Sequence[ExitRule | None] = rules or [None]
    named = [Candidate(*pair) for pair in product(every, senders or [Sender()])]
    return [Candidate(), *(each for each in named if each.rule is not None or each.sender != Sender())]


class Group(NamedTuple):
    key: dict[str, str]
    flows: Sequence[FlowCosts]  # Those that were predicted
    chosen: int  # Its place among the candidates
    rows: list[Row]


class Advice(NamedTuple):
    candidates: Sequence[Candidate]
    traffic: Traffic
    groups: list[Group]  # The whole host comes first.
    by: Sequence[str]  # The grouping that was asked for
    # A group for each kind of visit that was predicted, the one with most waiting first. Its key is {"visit": kind}.
    kinds: Sequence[Group] = ()

    def columns(self) -> tuple[Column, ...]:
        return (*map(Column, self.groups[0].key), *ADVICE)

    def rows(self) -> list[Row]:
        return [row for group in self.groups for row in group.rows]


def advice_on(
    flows: Sequence[FlowCosts], candidates: Sequence[Candidate], by: Sequence[str], most_resent_rise: float
) -> Advice:
    """With no `by`, the groups are those networks that clearly need another setting than the host's."""
    names, members = by or ["prefix"], defaultdict(list)
    for flow in flows:
        members[tuple(_value(flow, name) or NO_LABEL for name in names)].append(flow)
    adviser = _Adviser(candidates, Goal(most_resent_rise, CLEAR_GAIN), flows)
    groups = [host := adviser.group(dict.fromkeys(names, ALL), flows)]
    large = {key for key, own in members.items() if len(set(adviser.units(_predicted(own)))) >= LEAST_PAIRS}
    for key in sorted(members, key=lambda key: list(map(natural_key, key))):
        if by or (key in large and NO_LABEL not in key and adviser.is_over_clients and len(members) > 1):
            group = adviser.group(dict(zip(names, key, strict=True)), members[key], host, len(large))
            if by or group.chosen != host.chosen:
                groups.append(group)
    of_kinds = {kind: [flow for flow in flows if flow.visit_kind == kind] for kind in VISIT_KINDS}
    of_kinds = {kind: own for kind, own in of_kinds.items() if _predicted(own)}
    kinds = [adviser.group({BY_VISIT: kind}, own, host, len(of_kinds)) for kind, own in of_kinds.items()]
    kinds.sort(key=lambda group: -group.rows[0]["recorded_busy_s"])
    return Advice(candidates, traffic_of(flows), groups, by, kinds)


def _value(flow: FlowCosts, name: str) -> str | None:
    if name in flow.labels:
        return flow.labels[name]
    if name == BY_VISIT:
        return flow.visit_kind
    bands = {"prefix": prefix_of(flow.client), "rtt": rtt_band(flow.rtt_ms), "size": size_band(flow.size_bytes)}
    return bands.get(name)


def _predicted(flows: Sequence[FlowCosts]) -> list[FlowCosts]:
    return [flow for flow in flows if flow.figures is not None]


def response_times_s(flows: Sequence[FlowCosts], shares: Sequence[float] | Array) -> Array:
    """For each share and each candidate, the time within which that share of the responses is done."""
    times_s = np.hstack([np.asarray(flow.busy_s) for flow in flows])
    weights = np.repeat([flow.weight for flow in flows], [flow.responses for flow in flows])
    return np.asarray(np.quantile(times_s, shares, axis=1, weights=weights, method="inverted_cdf"), float)


def _by_kind_of_visit(flows: Sequence[FlowCosts]) -> dict[str, Array]:
    """Return the columns of each kind that these predicted flows have, with a value for each candidate."""
    columns, waiting_s = {}, client_time(flows).waiting_s
    for kind in VISIT_KINDS:
        if own := [flow for flow in flows if flow.visit_kind == kind]:
            times_s = np.array([flow.weight for flow in own]) @ np.array([flow.figures for flow in own])[:, :, 0]
            columns[f"{kind}_busy_share"] = np.full(len(times_s), client_time(own).waiting_s / (waiting_s or 1))
            columns[f"{kind}_busy_change"] = times_s / times_s[0] - 1
    return columns


class _Adviser:
    def __init__(self, candidates: Sequence[Candidate], goal: Goal, flows: Sequence[FlowCosts]) -> None:
        self._candidates, self._goal = candidates, goal
        self._effort = [effort(*candidate) for candidate in candidates]
        self._names = [{"rule": each.rule_title, "sender": each.sender_title} for each in candidates]
        # A test bed has few clients, whose visits are then all that can vary.
        self.is_over_clients = len({flow.client for flow in _predicted(flows)}) >= LEAST_PAIRS
        self._connections = Counter(flow.client for flow in flows)

    def units(self, flows: Sequence[FlowCosts]) -> Array:
        """A client is one unit, unless it has more connections than a visit may, as a proxy or a NAT does."""
        units = []
        for at, flow in enumerate(flows):
            is_one = self.is_over_clients and self._connections[flow.client] <= limits.VISIT_CONNECTIONS
            units.append(flow.client if is_one else flow.visit or str(at))
        return np.array(units)

    def group(
        self, key: dict[str, str], members: Sequence[FlowCosts], host: Group | None = None, group_count: int = 1
    ) -> Group:
        """`host` is the whole host, once it has its choice. `group_count` groups may depart from it."""
        flows = _predicted(members)
        clients = len({flow.client for flow in flows})
        shared: Row = {**key, "flows": len(flows), "left_out": sum(bool(flow.left_out) for flow in members)}
        shared["weak_evidence"] = clients < LEAST_PAIRS
        if not flows:
            only = shared | self._names[0] | {"recommended": True, "reason": "no flow could be predicted"}
            return Group(key, flows, host.chosen if host else 0, [only])
        figures, weights = np.array([flow.figures for flow in flows]), np.array([flow.weight for flow in flows])
        segments, recorded = np.array([flow.segments for flow in flows]), recorded_resent_share(flows)
        trials = Trials(figures, segments, self.units(flows), weights, recorded)
        (p50_s, p95_s), choices = response_times_s(flows, [0.5, TAIL]), trials.choices * max(group_count, 1)
        # One unit shows nothing of how others differ.
        model_error = MODEL_ERROR if trials.unit_count > 1 else MODEL_ERROR + UNCHECKED_ERROR
        judged = self._goal.judge(trials, choices, p95_s / p95_s[0] - 1, model_error)
        if host is None:
            chosen, reason = self._for_host(judged, clients)
        elif trials.unit_count < LEAST_PAIRS:
            chosen, reason = host.chosen, "it is the host's setting, and the group is too small to show a better one"
        elif self._is_harmed(trials, judged, host, choices):
            chosen = simplest(judged.time.value, judged.is_good, self._effort)
            reason = "the host's setting is not worth its resends for this group"
        else:
            from_hosts = figures.copy()
            from_hosts[:, :, 1] = [
                (runs - runs[host.chosen]).std(axis=1) for runs in (np.asarray(f.runs_s) for f in flows)
            ]
            from_hosts[:, :, 1] /= np.sqrt([[flow.visit_share] for flow in flows])  # As the spreads in `figures` are
            change = Trials(from_hosts, segments, self.units(flows), weights).time_change(choices, host.chosen)
            chosen, reason = self._for_group(change, judged, host.chosen)
        ratios = figures[:, :, 0] / figures[:, :1, 0]
        columns = {
            "busy_change": judged.time.value,
            "busy_change_low": judged.time.low,
            "busy_change_high": judged.time.high,
            "p95_change": p95_s / p95_s[0] - 1,
            "faster_share": np.average(ratios < 1 - MODEL_ERROR, 0, weights),
            "slower_share": np.average(ratios > 1 + MODEL_ERROR, 0, weights),
            "resent_share": trials.resent_share,
            "resent_rise_high": judged.rise.high,
            "peak_queue_ms": np.average(np.array([flow.queue_ms for flow in flows]), 0, weights),
            "predicted_busy_s": weights @ np.array([np.median(np.asarray(flow.runs_s), axis=1) for flow in flows]),
            "predicted_p50_s": p50_s,
            "predicted_p95_s": p95_s,
            **_by_kind_of_visit(flows),
        }
        shared |= {"responses": sum(flow.responses for flow in flows), "clients": clients}
        shared["recorded_resent_share"] = rounded(recorded)
        time = client_time(flows)
        shared |= {"visits": visit_count(flows), "recorded_busy_s": rounded(time.waiting_s)}
        shared["untouched_share"] = rounded(time.untouched_share)
        rows = [
            shared
            | names
            | {name: rounded(float(values[at])) for name, values in columns.items()}
            | {"recommended": at == chosen, "reason": str(judged.objections[at]) or "good, but not chosen"}
            for at, names in enumerate(self._names)
        ]
        rows[chosen]["reason"] = reason
        return Group(key, flows, chosen, rows)

    def _for_host(self, judged: Judged, clients: int) -> tuple[int, str]:
        if chosen := simplest(judged.time.value, judged.is_good, self._effort):
            reason = "the gain is clear, even after allowing for luck in picking one of several candidates"
        elif not (judged.time.value <= -CLEAR_GAIN).any():
            reason = f"no change cuts the waiting by {CLEAR_GAIN:.0%} or more"
        elif "not clearly faster" in judged.objections:
            reason = "some changes look faster, but chance could explain that"
        else:
            limit = f"{100 * self._goal.most_resent_rise:g}%"
            reason = f"the faster changes may resend an extra {limit} of the data, or delay the slowest responses"
        if clients < LEAST_PAIRS:
            reason += f". With fewer than {LEAST_PAIRS} clients the evidence is weak, and holds for these clients only"
        return chosen, reason

    def _is_harmed(self, trials: Trials, judged: Judged, host: Group, choices: int) -> bool:
        """Whether the host's setting clearly resends too much in a group, or risks that for next to nothing.

        Predicted resends are least sure where queues overflow. Such a group is spared a setting that saves it little,
        and clearly less than it saves the host.
        """
        at, limit = host.chosen, self._goal.most_resent_rise
        saves_little = judged.time.value[at] > -CLEAR_GAIN and judged.time.low[at] > host.rows[at]["busy_change"]
        return bool(trials.resent_rise(choices).low[at] > limit or (saves_little and trials.resent_share[at] > limit))

    def _for_group(self, change: Change, judged: Judged, hosts: int) -> tuple[int, str]:
        """A group keeps the host's setting, which `change` is from, unless another is clearly faster."""
        may_be_taken = judged.is_good
        may_be_taken[0] = True
        is_better = may_be_taken & (change.value <= -CLEAR_GAIN) & (change.high < 0)
        if not is_better.any():
            return hosts, "it is the host's setting, and no other is clearly better for this group"
        return simplest(change.value, is_better, self._effort), "it is clearly faster here than the host's setting"
