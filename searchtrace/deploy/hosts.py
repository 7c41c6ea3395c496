"""A rule and a sender's settings, for the whole host or for the route to one network."""

import ipaddress

from searchtrace.deploy.rules import CONTROL, deploy_rule
from searchtrace.deploy.steps import NEEDS, Deployment, as_lines, command, joined, note, sysctl
from searchtrace.predict.candidates import Candidate
from searchtrace.predict.senders import Sender
from searchtrace.rules.base import ExitRule

ANY_NETWORK = "NETWORK"
PLACEHOLDERS = "Take GATEWAY and DEVICE from 'ip route', and repeat any other options that the route has."


def deploy(rule: ExitRule | None, sender: Sender, network: str | None = None, versions: str = "4") -> Deployment:
    """`network` is a prefix or ANY_NETWORK; without one, the default route of each IP version in `versions` is set."""
    parts, options = [deploy_rule(rule)] if rule else [], []
    if sender.control == "reno":
        parts += [sysctl(CONTROL, "reno", "cubic")]
    if sender.restart_after_idle is not None:
        value = int(sender.restart_after_idle)
        parts += [sysctl("net.ipv4.tcp_slow_start_after_idle", value, 1 - value)]
    if sender.send_buffer_mb is not None:
        sizes = (f"'4096 16384 {size}'" for size in (round(sender.send_buffer_mb * 1e6), 4_194_304))
        parts += [sysctl("net.ipv4.tcp_wmem", *sizes)]
    if sender.paced is not None:
        fq, plain = "tc qdisc replace dev DEVICE root fq", "tc qdisc replace dev DEVICE root fq_codel"
        parts += [command(fq, "tc qdisc del dev DEVICE root") if sender.paced else command(plain, fq)]
    whole = joined(parts)
    if network:  # Of all these, a route can choose only the controller.
        chosen = [step for step in whole.steps if CONTROL in step.do]
        options += [f"congctl {step.do.rpartition('=')[2]}" for step in chosen[-1:]]
        rest = [f"  {step.do}" for step in whole.steps if step not in chosen]  # As comments: they would reach everyone.
        why = ["It also takes what no route can set. This would change every client, so it is left to you:"]
        whole = whole._replace(steps=(), notes=(*whole.notes, *why * bool(rest), *rest))
    options += [f"initcwnd {sender.initial_window}"] * (sender.initial_window is not None)
    if options:
        whole = joined([whole, *_routes(" ".join(options), network, versions)])
    needs_names = any(word in line for line in as_lines(whole) for word in ("GATEWAY", "DEVICE"))
    return joined([whole, *[note(PLACEHOLDERS)] * needs_names])


def _routes(options: str, network: str | None, versions: str) -> list[Deployment]:
    if network and network != ANY_NETWORK:  # Parsed, so that nothing but a prefix can reach a shell
        network, versions = str(parsed := ipaddress.ip_network(network)), str(parsed.version)
    tools = ["ip -6 route" if version == "6" else "ip route" for version in versions]
    if network:
        return [command(f"{ip} replace {network} via GATEWAY {options}", f"{ip} del {network}") for ip in tools]
    return [command(f"{ip} change default via GATEWAY {options}", f"{ip} change default via GATEWAY") for ip in tools]


def deploy_lines(winner: Candidate) -> list[str]:
    """Those with which a sweep ends."""
    found = deploy(*winner)
    return ["", f"# To deploy {winner.rule_title}: {NEEDS[found.need]}.", *as_lines(found)]


def effort(rule: ExitRule | None, sender: Sender) -> tuple[int, ...]:
    """Sorts the simplest first: by what must be built, then a new controller, then the number of commands."""
    found = deploy(rule, sender)
    changes = [step for step in found.steps if step.do != step.undo]
    return found.need, any(CONTROL in step.do for step in changes), len(changes)
