"""The job of `analyze`. It makes each flow's text too, so that workers share that work as well."""

from collections.abc import Sequence
from typing import Any

from searchtrace.cli.console import Checked
from searchtrace.cli.pictures import Pictures
from searchtrace.evaluate.rows import identity, result_rows
from searchtrace.model.columns import RESULT
from searchtrace.present.flow_view import flow_view
from searchtrace.present.tables import lines_of
from searchtrace.present.text import counted
from searchtrace.rules.base import ExitRule
from searchtrace.run.job import ChosenFlow, Job


def analyzing(rules: Sequence[ExitRule], form: str, pictures: Pictures, predict: bool) -> Job[Checked]:
    """`form` is table for a view, csv or json for lines, or rows."""
    identities = [identity("", rule) for rule in rules]

    def work(flow: ChosenFlow) -> Checked:
        pictures.offer(analysis := flow.analysis(rules, predict=predict))
        shown: Any = flow_view(analysis, _among(flow)) if form == "table" else result_rows(analysis, identities)
        if form in ("csv", "json"):
            shown = list(lines_of(form, RESULT, shown))
        return Checked(flow.title, analysis.all_notices(), analysis.fit, shown)

    return Job(work, rules, simulates=predict)


def _among(flow: ChosenFlow) -> str:
    """Such as "(2 parts, largest of 7 flows)"."""
    files, flows = flow.whence.part_count, flow.whence.connection_count
    parts = [f"{files} parts"] * (files > 1)
    if flows > 1:
        is_largest = not (flow.whence.selection.every or flow.trace.has("other-direction"))
        parts.append(f"{'largest' if is_largest else 'one'} of {counted(flows, 'flow')}")
    return f"({', '.join(parts)})" if parts else ""
