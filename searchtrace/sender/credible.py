"""Which of the rules that fit a sender may be named.

HyStart is Linux's default, so a fit is enough. Nearly no real sender runs any other, and with several tried on every
flow, one often fits by chance. Such a research rule needs evidence that nothing commoner could give.
"""

import numpy as np

from searchtrace.rules.catalog import BUILT_IN
from searchtrace.rules.hystart import HyStart
from searchtrace.sender.candidates import JUDGED_ROUNDS, Evidence, Fit, slack
from searchtrace.sender.flight import rounds

# A preset ssthresh stops the window as a rule does, so only the match of the two windows speaks for the rule. That
# counts where the windows that would match span at most this share of the rule's, which is from 50 segments.
MATCH_SHARE = 0.08


def is_hystart(name: str) -> bool:
    """Whether this names one of Linux's versions of HyStart."""
    return name in BUILT_IN and isinstance(BUILT_IN[name](), HyStart)


def credible(evidence: Evidence, fits: list[Fit]) -> list[Fit]:
    if of_linux := [fit for fit in fits if is_hystart(fit.rule)]:
        return of_linux
    if evidence.kind == "acks":  # No stack that has a research rule counts ACKs.
        return []
    return [fit for fit in fits if _is_no_preset(evidence, fit) and _window_held_it(evidence, fit)]


def _is_no_preset(evidence: Evidence, fit: Fit) -> bool:
    """Whether the flight came down to the rule's window, or stopped at it too exactly for chance."""
    window = fit.window_segments or int(evidence.shown.max())
    allowed = 2 * slack(window)
    if evidence.shown[: fit.departs_at + 1].max() > window + allowed:
        return True
    is_cut_unseen = evidence.plain[fit.departs_at] > window + allowed
    return bool(allowed <= MATCH_SHARE * window and not is_cut_unseen)


def _window_held_it(evidence: Evidence, fit: Fit) -> bool:
    """Whether data was waiting as the flight reached the rule's window, so that no application set that flight."""
    flight = evidence.flight
    edges = rounds(flight, fit.departs_at, evidence.stop)
    if len(edges) < 2:
        return False
    span, starts = slice(0, edges[-1]), edges[:-1]
    ran_out = evidence.ran_dry | (flight.acked_bytes >= flight.sent_bytes)
    waiting = ~np.logical_or.reduceat(ran_out[span], starts)
    least = min(fit.window_segments or evidence.plain[fit.departs_at], evidence.plain[fit.departs_at])
    reached = np.maximum.reduceat(evidence.shown[span], starts) >= least - 2 * slack(least)
    # One such round is enough for a bulk transfer, since a write may end in a short segment while more is waiting.
    return bool((waiting & reached)[: np.flatnonzero(reached)[:JUDGED_ROUNDS].max(initial=0) + 1].any())
