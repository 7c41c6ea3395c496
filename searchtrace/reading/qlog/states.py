"""What the stacks' names for a congestion state mean."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

Phase = Literal["slow-start", "conservative", "limited", "left", "unknown"]
# By the name in lower case, with only its letters and digits
PHASES: dict[Phase, str] = {
    "slow-start": r"slowstart|hystart|startup",
    "conservative": r"conservativeslowstart|(hystart)?css",
    "limited": r"app(lication)?limited",
    "left": r"(congestion)?avoidance|steady|(fast|loss)?recovery(start)?|persistentcongestion"
    r"|drain|probe(bw|rtt).*",
}
CONTROLLER = re.compile(r"^(bbr(v?\d)?|cubic|(new)?reno)")
OF_BBR = re.compile(r"bbr|startup|drain|probe(bw|rtt)")
OF_LATER_BBR = re.compile(r"bbrv?[2-9]|.*probebw.")  # Only they divide ProbeBW into named phases.


class Meaning(NamedTuple):
    phase: Phase
    bbr_version: int  # 0 for another controller, and 2 for any version after the first


@lru_cache(maxsize=256)
def meaning_of(state: str) -> Meaning:
    name = re.sub(r"[\W_]", "", state.lower())
    bare = CONTROLLER.sub("", name)
    phase: Phase = next((phase for phase, names in PHASES.items() if re.fullmatch(names, bare)), "unknown")
    return Meaning(phase, 2 if OF_LATER_BBR.match(name) else 1 if OF_BBR.match(name) else 0)
