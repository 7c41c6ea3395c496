"""Long flows of other senders on the same bottleneck, and what a prediction costs them."""

from searchtrace.network.outcome import Outcome
from searchtrace.network.settings import UNLIMITED, Bottleneck, Flow, Response, SenderSettings
from searchtrace.network.simulate import SEED_STRIDE, simulate
from searchtrace.path.model import SimulatedPath
from searchtrace.predict.draws import Draw
from searchtrace.rules.base import ExitRule
from searchtrace.rules.bbr import Bbr
from searchtrace.rules.hystart import HyStart

RULES: dict[str, ExitRule | None] = {"cubic": HyStart(), "reno": None, "bbr": Bbr()}  # As Linux has them
# A real rival's cycle drifts from a simulated one's, so the lead is drawn from this share of it to either side.
LEAD_SPREAD = 0.5


def rivals_on(path: SimulatedPath, draw: Draw, mss_bytes: int) -> list[Flow]:
    if path.rival is None:
        return []
    lead_us = 1e6 * path.rival_lead_s * (1 + LEAD_SPREAD * (2 * draw.lead - 1))
    apart_us = 1e3 * (path.rtt_ms or 0) / path.rivals  # Flows that began together would stay in step.
    sender, rule = SenderSettings(path.rival, mss_bytes), RULES[path.rival]
    return [
        Flow([Response(UNLIMITED)], sender, rule=rule, start_us=-round(lead_us + at * apart_us), background=True)
        for at in range(path.rivals)
    ]


def share_kept(link: Bottleneck, rivals: list[Flow], beside: list[Outcome], ours: Outcome, draw: Draw) -> float | None:
    """What they delivered from our first byte to our last, over what they would have alone."""
    alone = simulate(link, rivals, draw.seed + SEED_STRIDE, ours.ended_us[-1])  # The same luck as in second place
    delivered, could = (sum(int(outcome.delivered) for outcome in outcomes) for outcomes in (beside, alone))
    return delivered / could if could else None
