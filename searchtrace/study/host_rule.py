"""The exit rule of each host. A host has one kernel, so all its flows tell of the same rule."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from searchtrace.model.trace import BBR, NO_RULE, SENDER_RULES, Trace
from searchtrace.rules.base import RuleRun
from searchtrace.rules.catalog import family_of
from searchtrace.rules.hystart import HyStart
from searchtrace.sender.fitting_rules import candidates, is_hystart
from searchtrace.sender.replay import replay_trace
from searchtrace.study.flow_costs import FlowCosts

# Of rules that equally many flows fit, the first is taken, so the commoner come first.
LIKELIEST_FIRST = tuple(dict.fromkeys((HyStart.name, NO_RULE, BBR, *SENDER_RULES)))


def possible_rules(trace: Trace) -> list[str]:
    """The rules that this flow leaves possible; none if it shows nothing of its rule."""
    if trace.unfit or trace.sender.too_short:
        return []
    rules = [name for name in trace.sender.rules if name in LIKELIEST_FIRST]
    if rules != [NO_RULE]:
        return rules
    # Plain slow start says nothing against a research rule that would not yet have acted.
    research = [rule for rule in candidates() if not is_hystart(rule.name)]
    for rule, run in zip(research, replay_trace(trace, research, paced=False), strict=True):
        if isinstance(run, RuleRun) and run.exit is None and run.action_index is None:
            rules.append(rule.name)
    return rules


def host_rules(flows: Sequence[FlowCosts]) -> dict[str, str]:
    """By host. One whose flows show nothing, as a server's second address may, gets the rule of all the flows."""
    by_host = defaultdict[str, list[FlowCosts]](list)
    for flow in flows:
        by_host[flow.host].append(flow)
    assumed = Counter(flow.rule for flow in flows if flow.rule)
    of_all = _best_fit(flows) or max(sorted(assumed), key=assumed.__getitem__, default=HyStart.name)
    return {host: _best_fit(own) or of_all for host, own in by_host.items()}


def _best_fit(flows: Sequence[FlowCosts]) -> str | None:
    fitting = Counter(rule for flow in flows for rule in flow.possible_rules)
    return max(LIKELIEST_FIRST, key=fitting.__getitem__) if fitting else None


def contradicts(flow: FlowCosts, rule: str) -> bool:
    """Microseconds of timing can make one version of a rule pass for another, so versions count as one."""
    return bool(flow.possible_rules) and family_of(rule) not in map(family_of, flow.possible_rules)
