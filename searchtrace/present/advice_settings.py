"""The settings that carry out the advice, for the whole host and for each group that needs its own."""

from searchtrace.deploy.hosts import deploy, deploy_for_network
from searchtrace.deploy.script import why_no_script
from searchtrace.deploy.steps import Deployment, as_lines, comment, joined, note
from searchtrace.present.candidate_words import row_in_words
from searchtrace.stats.grouping import prefix_of
from searchtrace.study.advice import Advice, Group


def settings_of(advice: Advice) -> tuple[Deployment, list[str]]:
    """Return all that a script would set, and the shell comments that name it."""
    deployment, by_group = settings_by_group(advice)
    return deployment, [line for lines in by_group.values() for line in lines]


def settings_by_group(advice: Advice) -> tuple[Deployment, dict[int, list[str]]]:
    """Return all that a script would set, and each group's comments by its place among the advice's groups."""
    host, *others = advice.groups
    whole = deploy(*advice.candidates[host.chosen])
    parts, lines = [whole], {0: as_lines(whole)}
    if lines[0] and (why := why_no_script(whole)):  # The networks' settings rest on the host's.
        return whole, {0: [*lines[0], comment(why)]}
    for at, group in enumerate(others, 1):
        if group.chosen != host.chosen:
            parts.append(_for_group(group, advice))
            words = row_in_words(group.rows[group.chosen])
            lines[at] = [comment(f"For {' / '.join(group.key.values())}: {words}."), *as_lines(parts[-1])]
    if any(lines.values()) and any(is_quic := [flow.is_quic for flow in host.flows]):
        warning = comment("The kernel's settings do not reach QUIC flows. Make the change in the QUIC stack.")
        if all(is_quic):
            return Deployment(), {0: [warning]}
        lines[0].insert(0, warning)
    return joined(parts), lines


def _for_group(group: Group, advice: Advice) -> Deployment:
    if list(advice.by) != ["prefix"]:
        return note("The script leaves this out. It gives networks their own routes only under --by prefix alone.")
    networks = {prefix_of(flow.client) for flow in group.flows}
    if networks != {group.key["prefix"]}:  # The clients have no addresses, or a label is named prefix.
        return note("These clients are not one network, so no route can tell them from the others.")
    wanted, host = (advice.candidates[each.chosen] for each in (group, advice.groups[0]))
    return deploy_for_network(wanted, host, advice.traffic.as_candidate(), group.key["prefix"])
