"""The job of `batch` and `sweep`: a result row for each flow and rule."""

from collections.abc import Sequence

from searchtrace.evaluate.analysis import Analysis, analyze_flow
from searchtrace.evaluate.options import Options
from searchtrace.evaluate.rows import identity, result_rows
from searchtrace.model.columns import RESULT, Row
from searchtrace.rules.base import ExitRule
from searchtrace.run.job import ChosenFlow, Job


def analysis_of(
    flow: ChosenFlow, options: Options, rules: Sequence[ExitRule] = (), keep_errors: bool = False
) -> Analysis:
    path = flow.path if flow.trace.is_fit(options.force) else None
    return analyze_flow(flow.name, flow.trace, flow.at_its_capacity(options), rules, path, keep_errors)


def replays(rules: Sequence[ExitRule], options: Options) -> Job[list[Row]]:
    identities = [identity("", rule) for rule in rules]

    def rows(flow: ChosenFlow) -> list[Row]:
        return result_rows(analysis_of(flow, options, rules, keep_errors=True), identities)

    return Job(rows, rules, RESULT, [row | {"status": "error"} for row in identities])
