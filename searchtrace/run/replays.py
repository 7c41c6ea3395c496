"""The job of `batch` and `sweep`: a result row for each flow and rule."""

from collections.abc import Sequence

from searchtrace.evaluate.rows import identity, result_rows
from searchtrace.model.columns import RESULT, Row
from searchtrace.rules.base import ExitRule
from searchtrace.run.job import ChosenFlow, Job


def replays(rules: Sequence[ExitRule], predict: bool = False) -> Job[list[Row]]:
    identities = [identity("", rule) for rule in rules]

    def rows(flow: ChosenFlow) -> list[Row]:
        return result_rows(flow.analysis(rules, keep_errors=True, predict=predict), identities)

    return Job(rows, rules, RESULT, [row | {"status": "error"} for row in identities], simulates=predict)
