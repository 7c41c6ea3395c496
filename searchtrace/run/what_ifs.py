"""The jobs of `whatif`: each flow's forecast, or only its rows."""

from collections.abc import Sequence

from searchtrace.model.columns import WHATIF, Row
from searchtrace.predict.what_if import Request
from searchtrace.predict.what_if_rows import Forecast, can_be_predicted, error_rows, forecast
from searchtrace.rules.base import ExitRule
from searchtrace.run.job import ChosenFlow, Job


def forecasts(rules: Sequence[ExitRule], request: Request) -> Job[Forecast]:
    def work(flow: ChosenFlow) -> Forecast:
        path = flow.path if can_be_predicted(flow.trace) else None
        return forecast(flow.name, flow.trace, rules, flow.at_its_capacity(request), path)

    return Job(work, rules, simulates=True, packs=False)


def what_ifs(rules: Sequence[ExitRule], request: Request) -> Job[list[Row]]:
    work = forecasts(rules, request).work
    return Job(lambda flow: work(flow).rows(), rules, WHATIF, error_rows("", rules, request, ""), simulates=True)
