"""The figures of a flow, by name: what each needs is computed here, and then drawn."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from searchtrace.evaluate.analysis import Analysis, with_notes
from searchtrace.model.errors import UsageError, suggest
from searchtrace.path.spectrum import rtt_spectrum
from searchtrace.present.plots import overlay, path, redrawing, rtts, timeline, workings
from searchtrace.present.plots.canvas import mark_predicted
from searchtrace.present.plots.span import Span, TimeRange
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


def _spectrum(analysis: Analysis, target: Any) -> Any:
    return rtts.spectrum(rtt_spectrum(analysis.trace, analysis.options.capacity_mbps), target)


TIMELINES: dict[str, Callable[[Analysis, Any, TimeRange], Any]] = {
    "flow": _flow,
    "flight": timeline.flight,
    "transfer": timeline.transfer,
}
OF_THE_FLOW: dict[str, Callable[[Analysis, Any], Any]] = {
    "spectrum": _spectrum,
    "first-rtts": rtts.first_rtts,
}
OF_A_FAMILY: dict[str, tuple[Any, type[ExitRule]]] = {
    "hystart": (workings.hystart, HyStart),
    "hystart++": (workings.hystart_plus_plus, HyStartPlusPlus),
    "best": (workings.best, Best),
}
KINDS = (*TIMELINES, "path", *OF_THE_FLOW, *OF_A_FAMILY, "notes", "mean-rtts")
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
    if kind in TIMELINES:
        return draw_together(kind, [analysis], target, time_s)
    wanted = checked_range(kind, time_s)
    span = wanted.span(analysis, 0) if wanted.is_given else None
    return _marked(_draw(kind, analysis, every, rule, target, span), every if kind == "mean-rtts" else [analysis])


def can_overlay(kind: str, analyses: Sequence[Analysis]) -> bool:
    return kind in TIMELINES and 1 < len(analyses) <= overlay.MOST_FLOWS


def draw_together(kind: str, analyses: Sequence[Analysis], target: Any, time_s: Any = None) -> Any:
    """Draw these flows against time, on one scale with any that the caller's axes show already."""
    wanted = checked_range(kind, time_s)
    earlier = [other for other in redrawing.flows_on(target, kind) if all(other is not new for new in analyses)]
    flows = [*earlier, *analyses]
    if len(flows) > overlay.MOST_FLOWS:
        raise UsageError(f"One figure can tell {overlay.MOST_FLOWS} flows apart. Draw the others on new axes.")

    def figure() -> Any:
        if len(flows) > 1:
            return overlay.overlay(kind, flows, target, wanted)
        return _marked(TIMELINES[kind](flows[0], target, wanted), flows)

    return redrawing.redraw(target, kind, flows, figure)


def _marked(drawn: Any, shown: Sequence[Analysis]) -> Any:
    if any(analysis.trace.predicted for analysis in shown):
        mark_predicted(drawn)
    return drawn


def _draw(
    kind: str, analysis: Analysis, every: Sequence[Analysis], rule: ExitRule | None, target: Any, span: Span | None
) -> Any:
    if kind == "path":
        return path.fitted_path(analysis.path, analysis.trace.transfer, analysis.trace.min_rtt_us, target, span)
    if kind in OF_THE_FLOW:
        return OF_THE_FLOW[kind](analysis, target)
    if kind == "mean-rtts":
        return rtts.mean_rtts(every, target)
    if kind == "notes":
        own = (other for other in analysis.rules if type(other) not in BUILT_IN.values())
        return workings.notes_of(analysis, with_notes(analysis, rule or next(own, analysis.rules[0])), target, span)
    figure, family = OF_A_FAMILY[kind]
    if rule and not isinstance(rule, family):
        raise UsageError(f"The figure '{kind}' cannot show {title(rule)}. Draw that rule with 'notes'.")
    rule = rule or next((r for r in analysis.rules if isinstance(r, family)), family())
    outcome = with_notes(analysis, rule)
    return figure(analysis, outcome, target, span) if kind in AGAINST_TIME else figure(analysis, outcome, target)
