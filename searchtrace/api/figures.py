"""The figures of one flow, by name: what each needs is computed here, and then drawn."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from searchtrace.evaluate.analysis import Analysis, with_notes
from searchtrace.model.errors import UsageError, suggest
from searchtrace.path.spectrum import rtt_spectrum
from searchtrace.present.plots import path, rtts, timeline, workings
from searchtrace.present.plots.canvas import mark_predicted
from searchtrace.present.plots.span import TimeRange
from searchtrace.rules.base import ExitRule
from searchtrace.rules.best import Best
from searchtrace.rules.catalog import BUILT_IN
from searchtrace.rules.hystart import HyStart
from searchtrace.rules.hystart_plus_plus import HyStartPlusPlus
from searchtrace.rules.parameters import title
from searchtrace.rules.search2 import Search
from searchtrace.rules.search_bins import BinnedRule


def _flow(analysis: Analysis, target: Any, wanted: TimeRange) -> Any:
    search = next((rule for rule in analysis.rules if isinstance(rule, BinnedRule)), Search())
    # The recorded sender went on, so the curves can too, past the rule's exit.
    return timeline.flow(analysis, search, with_notes(analysis, replace(search, thresh=1.0)).replay, target, wanted)


def _path(analysis: Analysis, target: Any) -> Any:
    return path.fitted_path(analysis.path, analysis.trace.transfer, analysis.trace.min_rtt_us, target)


def _spectrum(analysis: Analysis, target: Any) -> Any:
    return rtts.spectrum(rtt_spectrum(analysis.trace, analysis.options.capacity_mbps), target)


TIMELINES: dict[str, Callable[[Analysis, Any, TimeRange], Any]] = {
    "flow": _flow,
    "flight": timeline.flight,
    "transfer": timeline.transfer,
}
OF_THE_FLOW: dict[str, Callable[[Analysis, Any], Any]] = {
    "path": _path,
    "spectrum": _spectrum,
    "first-rtts": rtts.first_rtts,
}
OF_A_FAMILY: dict[str, tuple[Any, type[ExitRule]]] = {
    "hystart": (workings.hystart, HyStart),
    "hystart++": (workings.hystart_plus_plus, HyStartPlusPlus),
    "best": (workings.best, Best),
}
KINDS = (*TIMELINES, *OF_THE_FLOW, *OF_A_FAMILY, "notes", "mean-rtts")
AGAINST_TIME = (*TIMELINES, "path", "hystart++", "notes")


def checked_range(kind: str, time_s: Any = None) -> TimeRange:
    """Also refuses a kind that there is not."""
    if kind not in KINDS:
        raise UsageError(f"There is no figure '{kind}'. {suggest(str(kind), KINDS)}")
    if time_s is not None and kind not in AGAINST_TIME:
        raise UsageError(f"The figure '{kind}' has no time axis. A time range is for {', '.join(AGAINST_TIME)}.")
    return TimeRange.of(time_s)


def draw(
    kind: str, analysis: Analysis, every: Sequence[Analysis], rule: ExitRule | None, target: Any, time_s: Any = None
) -> Any:
    """Without `rule`, the first of the analysis's rules that the figure is about."""
    wanted = checked_range(kind, time_s)
    if kind in TIMELINES:
        drawn = TIMELINES[kind](analysis, target, wanted)
    else:
        drawn = _draw(kind, analysis, every, rule, target)
        for ax in np.ravel(drawn) if time_s is not None else ():
            span = wanted.span(analysis, round(1e6 * ax.get_xlim()[1]))
            ax.set_xlim(span.from_us / 1e6, span.until_us / 1e6)
    if any(shown.trace.predicted for shown in (every if kind == "mean-rtts" else [analysis])):
        mark_predicted(drawn)
    return drawn


def _draw(kind: str, analysis: Analysis, every: Sequence[Analysis], rule: ExitRule | None, target: Any) -> Any:
    if kind in OF_THE_FLOW:
        return OF_THE_FLOW[kind](analysis, target)
    if kind == "mean-rtts":
        return rtts.mean_rtts(every, target)
    if kind == "notes":
        own = (other for other in analysis.rules if type(other) not in BUILT_IN.values())
        return workings.notes_of(analysis, with_notes(analysis, rule or next(own, analysis.rules[0])), target)
    figure, family = OF_A_FAMILY[kind]
    if rule and not isinstance(rule, family):
        raise UsageError(f"The figure '{kind}' cannot show {title(rule)}. Draw that rule with 'notes'.")
    rule = rule or next((r for r in analysis.rules if isinstance(r, family)), family())
    return figure(analysis, with_notes(analysis, rule), target)
