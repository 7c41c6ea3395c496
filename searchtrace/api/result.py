"""What `analyze` and `replay` return."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from searchtrace.api.originals import Originals
from searchtrace.api.port_check import PortCheck
from searchtrace.evaluate.analysis import Analysis, with_notes
from searchtrace.evaluate.rows import result_rows
from searchtrace.model.columns import RESULT
from searchtrace.model.errors import UnfitError, UsageError
from searchtrace.model.notices import Notice
from searchtrace.present.explanation import NotedTests, noted_tests
from searchtrace.present.flow_view import flow_view
from searchtrace.present.tables import to_frame
from searchtrace.present.terminal import view_as_text
from searchtrace.present.text import View
from searchtrace.rules.base import ExitRule, rule_name
from searchtrace.rules.catalog import RuleLike, resolve
from searchtrace.rules.parameters import title

if TYPE_CHECKING:
    import pandas as pd

    from searchtrace.api.page import Page


class Explanation:
    """Each test that a rule made. Shows those around its decisions, and why the rule did or did not exit."""

    def __init__(self, tests: NotedTests) -> None:
        self._tests = tests

    @property
    def table(self) -> "pd.DataFrame":
        """One row for each ACK on which the rule noted something, acted or exited."""
        return to_frame(self._tests.columns, self._tests.rows).infer_objects()

    def against(self, port: Any) -> PortCheck:
        """Compare these tests with a port's: a CSV file or a DataFrame with at least two of the columns of `table`."""
        return PortCheck(self._tests, port)

    def __repr__(self) -> str:
        return self._tests.text(".table has them all")


class Result:
    """Each rule's exit on one or more flows. Shows as a table, with its warnings."""

    def __init__(self, analyses: Sequence[Analysis], originals: Originals | None = None, predicts: bool = True) -> None:
        self._originals, self._predicts = originals or Originals(), predicts
        self._analyses, self._fit = list(analyses), [analysis for analysis in analyses if analysis.fit]
        if not self._fit:
            raise UnfitError(f"{analyses[0].name} cannot be replayed. {analyses[0].notices[0].message}")

    @property
    def table(self) -> "pd.DataFrame":
        """One row for each flow and rule, with the columns of docs/reference.md."""
        return to_frame(RESULT, (row for analysis in self._analyses for row in result_rows(analysis)))

    @property
    def warnings(self) -> list[Notice]:
        """Each has a `code` and a `message`."""
        return [notice for analysis in self._analyses for notice in analysis.all_notices()]

    def explain(self, rule: RuleLike, *, index: int | None = None) -> Explanation:
        """The tests of one of this result's rules, or of any other. With several flows, `index` picks one."""
        analysis = self._one(index)
        return Explanation(noted_tests(analysis, with_notes(analysis, _find(rule, analysis))))

    def plot(
        self,
        kind: str = "flow",
        *,
        rule: RuleLike | None = None,
        index: int | None = None,
        ax: Any = None,
        time_s: tuple[float | None, float | None] | None = None,
    ) -> Any:
        """Draw a figure of docs/python.md, and return its axes: a list where it has several panels.

        `kind` is flow, flight, transfer, path, hystart, hystart++, best, notes, spectrum, first-rtts or mean-rtts.
        `time_s` is the start and end of the time axis, as in (0, 10). Without `index`, the first three kinds
        draw up to six flows on one scale.
        """
        from searchtrace.api.figures import can_overlay, draw, draw_together

        if index is None and can_overlay(kind, self._fit):
            return draw_together(kind, self._fit, ax, time_s)
        analysis = self._fit[0] if kind == "mean-rtts" else self._one(index)
        return draw(kind, analysis, self._fit, None if rule is None else _find(rule, analysis), ax, time_s)

    def explore(
        self,
        *,
        index: int | None = None,
        time_s: tuple[float | None, float | None] | None = None,
        addresses: bool = False,
        sliders_s: float = 2,
    ) -> "Page":
        """Make the interactive page of docs/explore.md. It shows itself in a notebook, and its `save` writes a file.

        Args:
            index: Picks one of several flows. By default they are overlaid.
            time_s: The start and end of the part to include, as in (0, 10).
            addresses: Show whole addresses. By default the page shows only their networks.
            sliders_s: The processor time to spend on other values of the rules' constants.
        """
        from searchtrace.api.page import page_of_flows

        if not (isinstance(sliders_s, int | float) and sliders_s >= 0):
            raise UsageError(f"sliders_s is {sliders_s!r}. Give a number of seconds, such as 10.")
        shown = self._fit if index is None else [self._one(index)]
        return page_of_flows(shown, self._originals, self._predicts, time_s, addresses, sliders_s)

    def _one(self, index: int | None) -> Analysis:
        count = len(self._analyses)
        if index is None and len(self._fit) == 1:
            return self._fit[0]
        if not isinstance(index, int) or not -count <= index < count:
            raise UsageError(f"This result has {count} flows. Pick one with index=0 to {count - 1}.")
        return Result([self._analyses[index]])._fit[0]

    def _views(self) -> list[View]:
        return [
            flow_view(analysis)._replace(notices=[each for each in analysis.all_notices() if not each.is_ordinary])
            for analysis in self._analyses
        ]

    def __repr__(self) -> str:
        return "\n\n".join(map(view_as_text, self._views()))

    def _repr_html_(self) -> str:
        from searchtrace.present.typeset import template

        return template("views.html").render(views=self._views())


def meant_by(wanted: RuleLike, known: Sequence[ExitRule]) -> list[ExitRule]:
    """A name means the known rule of that name, with its parameters."""
    named = [rule for name_of in (title, rule_name) for rule in known if name_of(rule) == wanted]
    return named[:1] or resolve(wanted)


def _find(wanted: RuleLike, analysis: Analysis) -> ExitRule:
    if len(rules := meant_by(wanted, analysis.rules)) != 1:
        raise UsageError(f"'{wanted}' is {len(rules)} rules. Name one.")
    return rules[0]
