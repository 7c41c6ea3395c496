"""Advice in words: what is, what to change and for whom, and the settings that do so."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from searchtrace.deploy.hosts import deploy, deploy_for_network
from searchtrace.deploy.script import why_no_script
from searchtrace.deploy.steps import Deployment, as_lines, comment, joined, note
from searchtrace.model.notices import Notice
from searchtrace.predict.candidates import Candidate
from searchtrace.predict.flow_costs import LEFT_OUT
from searchtrace.predict.scenario import AMPLE_MB
from searchtrace.predict.senders import Sender
from searchtrace.present.terminal import Screen
from searchtrace.present.text import TextTable, counted, number, size
from searchtrace.stats.advice import Advice, Group
from searchtrace.stats.bands import prefix_of
from searchtrace.stats.gains import Gains
from searchtrace.stats.traffic import Traffic

RULES = {"none": "HyStart off", "hystart": "HyStart", "bbr": "BBR", "search": "SEARCH", "search-3.1": "SEARCH 3.1"}
SWITCHES = {
    "restart_after_idle": ("no restart after idle", "restart after idle"),
    "paced": ("no pacing", "pacing"),
    "saved_ssthresh": ("no saved ssthresh", "saved ssthresh"),
}
FIGURES = ["time (95% interval)", "p95", "resent", "queue"]
MANY_UNEXPLAINED = 0.25  # Of the flows. Fewer can be HyStart's exits, moved by microseconds of timing.
MOST_GROUPS = 20  # On a screen; the rows have them all.
MUCH_LEFT_OUT = 0.25  # Of the bytes. Past this, the rest may well differ from what the advice rests on.


class AdviceView(NamedTuple):
    facts: list[str]  # Measured
    tables: list[TextTable]  # Predicted
    finding: list[str]
    applying: list[str]  # The settings in words. Each line is a shell comment.


def advice_view(advice: Advice, has_script: bool = False) -> AdviceView:
    host, *others = advice.groups
    tables = [_candidates_table(host.gains, host, advice.candidates)] if host.gains else []
    shown = sorted(others, key=lambda group: -(group.gains.total_s[0] if group.gains else 0))[:MOST_GROUPS]
    shown = [group for group in others if any(group is one for one in shown)]
    if shown:
        tables.append(_groups_table(shown, len(others), advice.candidates))
    departing = [group for group in others if group.departs]
    deployment, applying = settings_of(advice)
    if not has_script and not why_no_script(deployment):
        applying.append(comment("'searchtrace advise' with --script tune.sh writes a script to apply and undo this."))
    finding = list(_finding(host, advice))
    finding += [f"Another setting suits {counted(len(departing), 'group')} better."] * bool(departing)
    return AdviceView(list(_facts(advice.traffic)), tables, finding, applying)


def show(screen: Screen, view: AdviceView) -> None:
    for line in (*view.facts, ""):
        screen.line(line)
    for table in view.tables:
        screen.captioned(table)
    for at, line in enumerate(view.finding):
        screen.line(line, "" if at else "bold")
    if view.applying:
        screen.line()
    for line in view.applying:
        screen.verbatim(line)


def in_words(candidate: Candidate) -> str:
    rule = [RULES.get(candidate.rule_title, candidate.rule_title)] if candidate.rule else []
    return ", ".join([*rule, *_settings(candidate.sender)]) or "change nothing"


def _settings(sender: Sender) -> Iterator[str]:
    if sender.control != "cubic":
        yield sender.control.title()
    if sender.initial_window:
        yield f"initial window {sender.initial_window}"
    if sender.growth == "acks":
        yield "growth by ACKs"
    if sender.beta:
        yield f"a cut to {sender.beta:g} at a loss"
    if sender.send_buffer_mb:
        yield "ample send buffer" if sender.send_buffer_mb == AMPLE_MB else f"send buffer {sender.send_buffer_mb:g} MB"
    yield from (words[on] for key, words in SWITCHES.items() if (on := getattr(sender, key)) is not None)


def _rules_now(traffic: Traffic) -> list[str]:
    if len(traffic.rules) > 1:
        return [f"{RULES.get(rule, rule)} on {counted(hosts, 'host')}" for rule, hosts in traffic.rules.items()]
    names = [RULES.get(rule, rule) for rule in traffic.rules]
    return names if traffic.showing_rule else [f"no flow shows its rule ({name} is assumed)" for name in names]


def _facts(traffic: Traffic) -> Iterator[str]:
    clients = counted(traffic.clients, "client")
    if traffic.networks:
        clients += f" in {counted(traffic.networks, 'network')}"
    if traffic.rtts_ms:
        clients += ". RTT {1}, and {0} to {2} for 8 in 10".format(*(number(ms, "ms") for ms in traffic.rtts_ms))
    yield f"measured: {counted(traffic.flows, 'flow')}, {size(traffic.size_bytes)}, to {clients}"
    if now := [*_rules_now(traffic), *_settings(traffic.sender)]:
        yield f"sender now: {', '.join(now)}"
    if len(traffic.rules) > 1:
        yield "These hosts run different rules, and each is simulated with its own. Run advise on each host by itself."
    if traffic.against_rule:
        yield (
            f"Of {counted(traffic.showing_rule, 'flow')} showing a rule, {traffic.against_rule:,} would fit another, "
            "but all are simulated with their host's. If they are of several hosts, advise on each by itself."
        )
    if traffic.unexplained_share >= MANY_UNEXPLAINED:
        yield (
            f"{traffic.unexplained_share:.0%} of the flows left slow start where no known rule would, so no rule is "
            "credited with changing that. A saved ssthresh can do it: see 'ip tcp_metrics', and the sysctl "
            "net.ipv4.tcp_no_ssthresh_metrics_save."
        )
    if traffic.limits:
        limits = ", ".join(f"{limit} {share:.0%}" for limit, share in traffic.limits.items() if share >= 0.005)
        responses = counted(traffic.responses, "response") + " in the sample" * (traffic.drawn < traffic.flows)
        yield f"{responses}; their time, by what limited each: {limits}"
    if traffic.drawn < traffic.flows:
        yield f"sample: {counted(traffic.drawn, 'flow')}, drawn by size and time and weighted to stand for all"
    for code, flow_share, byte_share, detail in traffic.left_out:
        why = LEFT_OUT.get(code) or Notice(code).message.partition(". ")[0]
        yield f"left out: {flow_share:.1%} of flows, {byte_share:.1%} of bytes: {why}" + f" ({detail})" * bool(detail)
    if traffic.self_check_90 is not None:
        yield f"self-check: the recorded sender, simulated, is within {traffic.self_check_90:.1%} for 9 flows in 10"


def _change(gains: Gains, at: int) -> str:
    low, high = (end[at] for end in gains.interval)
    return f"{gains.change[at]:+z.0%} ({100 * low:+z.0f} to {100 * high:+z.0f})" if gains.differs[at] else "the same"


def _figures(gains: Gains, at: int) -> list[str]:
    costs = [f"{gains.resent_share[at]:.1%}", f"{gains.peak_queue_ms[at]:,.0f} ms"]
    if not at:
        return [number(gains.total_s[0], "s"), number(gains.p95_s[0], "s"), *costs]
    return [_change(gains, at), f"{gains.p95_change[at]:+z.0%}", *costs]


def _candidates_table(gains: Gains, host: Group, candidates: Sequence[Candidate]) -> TextTable:
    faster, slower = gains.share_of_flows(slower=False), gains.share_of_flows(slower=True)
    rows = [["as recorded", *_figures(gains, 0), "", "", ""]]
    for at in sorted(range(1, len(candidates)), key=lambda at: gains.change[at]):
        rows.append([in_words(candidates[at]), *_figures(gains, at), f"{faster[at]:.0%}", f"{slower[at]:.0%}"])
        rows[-1].append("recommended" if at == host.choice.candidate else host.objections[at])
    caption = f"predicted for {counted(len(gains.flows), 'flow')}: total response time, against the recorded sender"
    return TextTable(caption, ["change", *FIGURES, "faster", "slower", ""], rows, 1, 1)


def _groups_table(groups: Sequence[Group], count: int, candidates: Sequence[Candidate]) -> TextTable:
    rows = []
    for group in groups:
        gains, at = group.gains, group.choice.candidate
        figures = _figures(gains, at) if gains and at else [""] * len(FIGURES)
        words = in_words(candidates[at]) if gains else "nothing was predicted"
        flows = f"{len(gains.flows) if gains else 0:,}"
        rows.append([*group.key.values(), words, flows, *figures, "weak" if group.choice.is_weak else "tested"])
    caption = "predicted by group" + f": the {len(groups)} of {count:,} with the most time" * (len(groups) < count)
    names = list(groups[0].key)
    return TextTable(caption, [*names, "best change", "flows", *FIGURES, "evidence"], rows, len(names) + 1, 1)


def _finding(host: Group, advice: Advice) -> Iterator[str]:
    (at, reason, tested, _), gains = host.choice, host.gains
    if not gains:
        yield "No advice: no flow could be predicted."
        return
    yield f"For the whole host: {in_words(advice.candidates[at])}."
    yield f"{reason[0].upper()}{reason[1:]}." + (f" Expect {_change(tested, at)} in time." if tested else "")
    if (unseen := sum(part.byte_share for part in advice.traffic.left_out)) > MUCH_LEFT_OUT:
        yield f"That says nothing of the {unseen:.0%} of bytes that were left out."


def settings_of(advice: Advice) -> tuple[Deployment, list[str]]:
    """All that a script would set, and the comments that name it."""
    host, *others = advice.groups
    whole = deploy(*advice.candidates[host.choice.candidate])
    parts, lines = [whole], as_lines(whole)
    if lines and (why := why_no_script(whole)):  # The networks' settings rest on the host's.
        return whole, [*lines, comment(why)]
    for group in others:
        if group.departs:
            parts.append(_for_group(group, advice))
            words = in_words(advice.candidates[group.choice.candidate])
            lines += [comment(f"For {' / '.join(group.key.values())}: {words}."), *as_lines(parts[-1])]
    if lines and host.gains and any(is_quic := [flow.is_quic for flow in host.gains.flows]):
        warning = comment("The kernel's settings do not reach QUIC flows. Make the change in the QUIC stack.")
        if all(is_quic):
            return Deployment(), [warning]
        lines.insert(0, warning)
    return joined(parts), lines


def _for_group(group: Group, advice: Advice) -> Deployment:
    if list(advice.by) != ["prefix"]:
        return note("The script leaves this out. It gives networks their own routes only under --by prefix alone.")
    clients = group.gains.flows if group.gains else ()
    networks = {prefix_of(flow.client) for flow in clients}
    if networks != {group.key["prefix"]}:  # The clients have no addresses, or a label is named prefix.
        return note("These clients are not one network, so no route can tell them from the others.")
    wanted, host = (advice.candidates[each.choice.candidate] for each in (group, advice.groups[0]))
    return deploy_for_network(wanted, host, advice.traffic.as_candidate(), group.key["prefix"])
