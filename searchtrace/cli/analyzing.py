"""The job of `analyze`. It makes each flow's text too, so that workers share that work as well."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, cast

from searchtrace.cli.console import Checked, Pictures
from searchtrace.evaluate.rows import identity, result_rows
from searchtrace.model.columns import RESULT, Row
from searchtrace.present.flow_view import flow_view
from searchtrace.present.tables import lines_of
from searchtrace.present.text import View, counted
from searchtrace.rules.base import ExitRule
from searchtrace.run.job import ChosenFlow, Job
from searchtrace.run.packing import pack, unpack

if TYPE_CHECKING:
    from searchtrace.present.capture_comments import FlowComments


class Analyzed(NamedTuple):
    """This is one flow in the forms that were asked for. Its view and rows wait packed, as there may be thousands."""

    lines: list[str]
    packed_view: bytes
    packed_rows: bytes
    comments: "FlowComments | None"

    @property
    def view(self) -> View:
        return cast(View, unpack(self.packed_view))

    @property
    def rows(self) -> list[Row]:
        return cast(list[Row], unpack(self.packed_rows))


def analyzing(
    rules: Sequence[ExitRule], form: str | None, keeps_rows: bool, pictures: Pictures, predict: bool, annotates: bool
) -> Job[Checked]:
    """Make the job. `form` is table for a view, csv or json for lines, or None for neither."""
    identities = [identity("", rule) for rule in rules]

    def work(flow: ChosenFlow) -> Checked:
        pictures.offer(analysis := flow.analysis(rules, predict=predict))
        view = flow_view(analysis, _among(flow)) if form == "table" else None
        rows = result_rows(analysis, identities) if keeps_rows or not view else []
        lines = list(lines_of(form, RESULT, rows)) if form in ("csv", "json") else []
        comments = None
        if annotates and analysis.fit:
            from searchtrace.api.annotating import comments_on  # Late, because start-up is half of a short run

            comments = comments_on(analysis)
        found = Analyzed(lines, pack(view) if view else b"", pack(rows) if keeps_rows else b"", comments)
        return Checked(flow.title, analysis.all_notices(), analysis.fit, found)

    return Job(work, rules, simulates=predict)


def _among(flow: ChosenFlow) -> str:
    """Say where the flow stands in its capture, as in "(2 parts, largest of 7 flows)"."""
    files, flows = flow.whence.part_count, flow.whence.connection_count
    parts = []
    if files > 1:
        parts.append(f"{files} parts")
    if flows > 1:
        is_largest = not (flow.whence.selection.every or flow.trace.has("other-direction"))
        parts.append(f"{'largest' if is_largest else 'one'} of {counted(flows, 'flow')}")
    return f"({', '.join(parts)})" if parts else ""
