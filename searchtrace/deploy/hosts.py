"""A rule and a sender's settings, for the whole host or for the routes to one network."""

import ipaddress
import shlex

from searchtrace.deploy.rule_parameters import deploy_rule
from searchtrace.deploy.script import why_no_script
from searchtrace.deploy.steps import (
    CONTROL,
    NEEDS,
    Deployment,
    Kind,
    Need,
    Step,
    as_lines,
    comment,
    joined,
    note,
    only,
    sysctl,
)
from searchtrace.predict.senders import Candidate, Sender
from searchtrace.rules.base import ExitRule
from searchtrace.rules.catalog import NoExit
from searchtrace.rules.parameters import title

MOST_BUFFER_BYTES = 2**31 - 1  # tcp_wmem holds signed 32-bit numbers.


def deploy(rule: ExitRule | None, sender: Sender) -> Deployment:
    """For the whole host."""
    parts = []
    if sender.control == "reno":
        if rule and type(rule) is not NoExit:
            return note(f"Linux's Reno has no exit rule, and no module gives it {title(rule)}.", Need.NEW_CODE)
        parts.append(sysctl(CONTROL, "reno", "cubic"))
    elif rule:
        parts.append(deploy_rule(rule))
    if sender.restart_after_idle is not None:
        parts.append(sysctl("net.ipv4.tcp_slow_start_after_idle", int(sender.restart_after_idle), 1))
    if sender.send_buffer_mb is not None:
        size_bytes = round(sender.send_buffer_mb * 1e6)
        if size_bytes > MOST_BUFFER_BYTES:
            return note(f"tcp_wmem takes at most {MOST_BUFFER_BYTES:,} bytes.", Need.NEW_CODE)
        parts.append(only(Step(Kind.SEND_BUFFER, "the ceiling in net.ipv4.tcp_wmem", size_bytes)))
    if sender.paced is not None:
        parts.append(only(Step(Kind.QUEUE, "the queue discipline", "fq" if sender.paced else "fq_codel")))
    if sender.initial_window is not None:
        parts.append(only(Step(Kind.ROUTE, "initcwnd", sender.initial_window)))
    if sender.saved_ssthresh is not None:
        parts.append(only(Step(Kind.SYSCTL, "net.ipv4.tcp_no_ssthresh_metrics_save", int(not sender.saved_ssthresh))))
    if sender.saved_ssthresh is False:
        parts.append(only(Step(Kind.FLUSH_METRICS, "what the kernel has saved about clients (ip tcp_metrics)")))
    whole = joined(parts)
    return whole._replace(steps=()) if whole.need is Need.NEW_CODE else whole


def deploy_for_network(wanted: Candidate, host: Candidate, recorded: Candidate, network: str) -> Deployment:
    """What gives one network `wanted`, once the host has changed from `recorded` to `host`.

    A route sets only the controller and the initial window. If it takes more, the network gets nothing, because a part
    of the change was never predicted.
    """
    network = str(ipaddress.ip_network(network))
    found = deploy(*wanted.after(host, recorded))
    if host.sender.control == "reno" and wanted.sender.control == "cubic" and not wanted.rule:
        found = joined([found, sysctl(CONTROL, "cubic", "cubic")])
    if why := why_no_script(found):
        return note(why)
    has = {step.name: step.value for step in (*deploy(recorded.rule, Sender()).steps, *deploy(*host).steps)}
    steps = []
    for step in found.steps:
        if step.kind is Kind.ROUTE:
            steps.append(step._replace(network=network))
        elif step.name == CONTROL:
            steps.append(Step(Kind.ROUTE, "congctl", step.value, network=network))
        elif has.get(step.name, step.value if step.is_default else None) != step.value:
            return note(f"No route can set {step.name}, so these clients keep the host's settings.")
    return found._replace(steps=tuple(steps))


def deploy_lines(winner: Candidate) -> list[str]:
    """The lines with which a sweep ends."""
    found = deploy(*winner)
    lines = ["", comment(f"To deploy {winner.rule_title}: {NEEDS[found.need]}."), *as_lines(found)]
    if not why_no_script(found):
        words = ["searchtrace", "algorithms", winner.rule_title]
        if winner.sender != Sender():
            words += ["--sender", str(winner.sender)]
        lines.append(comment(f"For a script that does so: {shlex.join(words)} --deploy --script tune.sh"))
    return lines


def effort(rule: ExitRule | None, sender: Sender) -> tuple[int, ...]:
    """Sorts the simplest first: by what must be built, then a new controller, then the number of changes."""
    found = deploy(rule, sender)
    changes = [step for step in found.steps if not step.is_default and step.kind is not Kind.FLUSH_METRICS]
    return found.need, any(step.name == CONTROL for step in changes), len(changes)
