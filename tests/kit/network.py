"""Runs of the simulator with round numbers."""

from typing import NamedTuple

from searchtrace.api.captures import Flow
from searchtrace.network import interface
from searchtrace.network import simulate as network
from searchtrace.predict.as_captured import observations_of
from searchtrace.rules.catalog import resolve
from searchtrace.sender.assemble import assemble

MSS = 1448
ONE_SEGMENT_A_MS = 8 * MSS / 1000  # Mb/s
INSTANT = 1e9


class Setup(NamedTuple):
    link: interface.Bottleneck
    flow: interface.Flow


def simulate(rule=None, segments=1500, mbps=ONE_SEGMENT_A_MS, rtt_ms=40, seed=1, until_us=interface.NEVER, **changes):
    """By default the path holds 40 segments, and its queue has no end. A change goes to the part with that setting."""
    link = interface.Bottleneck(1e3 * rtt_ms, [float(mbps)])
    flow = interface.Flow([interface.Response(segments)], rule=rule and resolve(rule)[0], record=True)
    for name, value in changes.items():
        (part,) = [part for part in (link, flow, flow.sender, flow.receiver) if hasattr(part, name)]
        setattr(part, name, value)
    flow.milestones = [sum(response.segments for response in flow.responses)]
    return Setup(link, flow), network.simulate(link, [flow], seed, until_us)[0]


def flow_of(setup, outcome):
    return Flow("run", assemble(observations_of(setup.flow, outcome, -int(setup.link.rtt_us))))
