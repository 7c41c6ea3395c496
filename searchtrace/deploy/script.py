"""The shell script that applies a deployment, and takes it back. Its text is in script.sh.jinja."""

import shlex
from collections.abc import Iterator, Sequence

import jinja2

from searchtrace.deploy.steps import CONTROL, NEEDS, Deployment, Kind, Need, Step
from searchtrace.system.atomic import replacing

EVERY_NETWORK = ("0.0.0.0/0", "::/0")


def why_no_script(deployment: Deployment) -> str | None:
    """None if a script can make the settings. It could not tell a rebuilt module or kernel from the stock one."""
    if deployment.need > Need.MODULE:
        return f"No script can set this: {NEEDS[deployment.need]}."
    if any(step.kind is Kind.FREEBSD_SYSCTL for step in deployment.steps):
        return "No script can set this: the settings are FreeBSD's."
    if not deployment.steps:
        return "There is nothing to change."
    return None


def script_text(deployment: Deployment, summary: Sequence[str]) -> str:
    """`summary` is the comments at its top."""
    steps = sorted(deployment.steps, key=lambda step: step.kind is Kind.FLUSH_METRICS)  # That cannot be taken back.
    calls = list(dict.fromkeys(call for step in steps for call in _calls(step)))
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("searchtrace.deploy", ""),
        line_statement_prefix="#%",
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    template = environment.get_template("script.sh.jinja")
    return template.render(summary=summary, calls=map(shlex.join, calls), used={call[0] for call in calls})


def write_script(path: str, deployment: Deployment, summary: Sequence[str]) -> str:
    """Writes it if there is something that it can set, and returns a sentence on what was done."""
    if why := why_no_script(deployment):
        return f"{why} No script was written."
    with replacing(path) as file:
        file.write(script_text(deployment, summary).encode())
    return f"Wrote {path}. Read it, then run it as root on the server, with apply or undo."


def _calls(step: Step) -> Iterator[tuple[str, ...]]:
    """The script's functions that make this setting, each with its arguments."""
    value = str(step.value)
    if step.name in (CONTROL, "congctl"):
        yield "need_control", value
    if step.kind is Kind.SYSCTL:
        yield "set_file", "/proc/sys/" + step.name.replace(".", "/"), value
    elif step.kind is Kind.PARAMETER:
        yield "set_file", step.name, value
    elif step.kind is Kind.SEND_BUFFER:
        yield "set_send_buffer", value
    elif step.kind is Kind.QUEUE:
        yield "set_queues", value
    elif step.kind is Kind.FLUSH_METRICS:
        yield ("flush_metrics",)
    else:
        for network in [step.network] if step.network else EVERY_NETWORK:
            family = "-6" if ":" in network else "-4"
            if step.network:
                yield "add_network", family, network
            yield "set_routes", family, network, step.name, value
