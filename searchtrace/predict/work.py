"""How much data one simulated run moves, which is what its time goes by, and whether that is past the limit."""

import math
from typing import NamedTuple

from searchtrace.model import limits
from searchtrace.path.model import PathFacts
from searchtrace.predict.scenario import Scenario
from searchtrace.predict.senders import LINUX


class Work(NamedTuple):
    """An estimate for one run, made before anything is simulated."""

    own_bytes: int
    others_bytes: int = 0  # Of rivals, and of the client's other flows

    @property
    def total_bytes(self) -> int:
        return self.own_bytes + self.others_bytes


def work_of(scenario: Scenario, size_bytes: int) -> Work:
    """Where several paths explain a flow, the costliest counts."""
    client_bytes = sum(write.segments * other.mss_bytes for _, other in scenario.companions for write in other.writes)
    paths = [scenario.path, *(tie.path for tie in scenario.path.ties)]
    rivals_bytes = max(_rivals_bytes(path, scenario, size_bytes + client_bytes) for path in paths)
    return Work(size_bytes, client_bytes + round(rivals_bytes))


def _rivals_bytes(path: PathFacts, scenario: Scenario, size_bytes: int) -> float:
    """Rivals fill the link during their lead, and for as long as the flow lasts, its pauses included."""
    if path.rival is None:
        return 0.0
    bytes_per_s = 1e6 / 8 * min(path.mbps or path.mbps_at_least or 0, scenario.path.policer_mbps or math.inf)
    window_bytes = scenario.receive_window_bytes or 1e6 * (LINUX.send_buffer_mb or math.inf)
    # Slow start doubles the window each round, and after it a round carries one window at most.
    rounds = math.log2(1 + size_bytes / scenario.mss_bytes / scenario.first_window) + size_bytes / window_bytes
    ends_us = 0.0
    for write in scenario.writes:
        if write.gap_us >= 0:
            ends_us += write.gap_us
        else:
            ends_us = max(ends_us + max(write.after_us, 0), write.at_us) + 1e3 * (path.rtt_ms or 0)
    lasts_s = ends_us / 1e6 + rounds * (path.rtt_ms or 0) / 1e3
    # While the flow sends, each rival gets about as much as it does.
    return bytes_per_s * (path.rival_lead_s + lasts_s) + path.rivals * size_bytes


def why_too_much(work: Work, runs: int, rules: int) -> str:
    """The cause and the remedy, or nothing if one flow may take this much."""
    if work.total_bytes * runs * rules <= limits.SIMULATED_TOTAL_BYTES:
        return ""
    size, remedy = f"{work.own_bytes / 1e6:,g} MB", "Give a smaller size, or fewer runs or rules"
    if work.others_bytes:
        size += f" and {work.others_bytes / 1e6:,.0f} MB of other flows,"
        remedy += "; on a typed path, give fewer rivals or a shorter rival_lead_s"
    return (
        f"size, runs and rules ({size} x {runs:,} x {rules}) are past the limit of "
        f"{limits.SIMULATED_TOTAL_BYTES / 1e9:,.0f} GB for one flow. {remedy}"
    )
