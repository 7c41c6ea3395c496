"""The jobs of `whatif`: each flow's forecast, or only its rows."""

from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

from searchtrace.model.columns import WHATIF, Row
from searchtrace.model.errors import SearchtraceError
from searchtrace.path.model import SimulatedPath
from searchtrace.predict.forecasts import Forecast, can_be_predicted, error_rows, forecast, forecast_on
from searchtrace.predict.prediction import Request
from searchtrace.predict.what_if_request import check_paths
from searchtrace.rules.base import ExitRule
from searchtrace.run.job import ChosenFlow, Job
from searchtrace.run.schedule import Task, Workers, run_tasks
from searchtrace.run.settings import Settings


def forecasts(rules: Sequence[ExitRule], request: Request) -> Job[Forecast]:
    def work(flow: ChosenFlow) -> Forecast:
        path = flow.path if can_be_predicted(flow.trace, request.force) else None
        asked = replace(request, capacity_mbps=flow.whence.options.capacity_mbps)  # It may be that of a label.
        return forecast(flow.name, flow.trace, rules, asked, path)

    return Job(work, rules, simulates=True)


def what_ifs(rules: Sequence[ExitRule], request: Request) -> Job[list[Row]]:
    work = forecasts(rules, request).work
    return Job(lambda flow: work(flow).rows(), rules, WHATIF, error_rows("", rules, request, ""), simulates=True)


def forecasts_on(
    paths: Sequence[SimulatedPath], rules: Sequence[ExitRule], request: Request, settings: Settings
) -> list[Forecast]:
    """In the paths' order. Each is a task, whose draws depend on the seed alone."""
    check_paths(paths, rules, request)
    at_once = settings.scheduler is not None or min(len(paths), settings.jobs or 1) > 1
    work = [(path.spelled, partial(forecast_on, path, rules, request)) for path in paths]
    return in_order(work, rules, settings, at_once)


def in_order(
    work: Sequence[tuple[str, Callable[[], Any]]], rules: Sequence[ExitRule], settings: Settings, at_once: bool
) -> list[Any]:
    """Run named simulations, with progress, and return their results in order. `at_once` starts the workers now."""
    workers, done = Workers(settings.jobs, at_once, settings.scheduler, settings.on_wait), {}
    tasks = (Task(at, name, simulate) for at, (name, simulate) in enumerate(work))
    with closing(run_tasks(tasks, workers, rules, len(work))) as results:
        for at, found in results:
            if isinstance(found, SearchtraceError):
                raise found
            done[at] = found
            if settings.progress and work[1:]:
                settings.progress(len(done), len(work))
    return [done[at] for at in range(len(work))]
