"""The cases of a simulated sweep, which are flows or typed paths, and the rows of each candidate's trials on them."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from searchtrace.evaluate.rows import identity
from searchtrace.model.columns import Row, plain_text, rounded
from searchtrace.model.errors import SearchtraceError
from searchtrace.path.model import SimulatedPath
from searchtrace.path.typed import with_keys
from searchtrace.predict.draws import make_draws
from searchtrace.predict.forecasts import Forecast, error_rows, forecast_on, whole_transfer_columns
from searchtrace.predict.prediction import Request
from searchtrace.predict.ranges import EachRun, Margin, predict_one
from searchtrace.predict.runs import Download, Stage
from searchtrace.predict.scenario import Scenario
from searchtrace.predict.senders import Candidate
from searchtrace.predict.what_if_request import check_paths
from searchtrace.rules.base import ExitRule
from searchtrace.rules.catalog import NoExit
from searchtrace.run.batch import Batch
from searchtrace.run.job import Job
from searchtrace.run.settings import Settings
from searchtrace.run.what_ifs import forecasts, in_order
from searchtrace.study.trials import figures_of

# Of a typed path's rate and RTT. The pipe changes by a third, so a setting that sits on a cliff falls off.
NEIGHBOURS = ((0.5, 1.4), (2, 0.7))
CANDIDATES_A_TASK = 8  # So few that the workers can share even a single case
FIGURES = ["mean_busy_s", "busy_spread_s", "resent_share", "resent_spread"]  # The columns that hold `figures_of`


class Case(NamedTuple):
    """What a what-if of the default setting leaves behind, so that other settings need no new fit or self-check."""

    about: Row  # The default's row, without its predictions
    scenario: Scenario
    size_bytes: int
    default_runs: EachRun
    margin: Margin


class Cases(NamedTuple):
    cases: list[Case]
    left_out: list[Row]  # For each flow or path without a prediction, the default's row, which says why
    batch: Batch | None


def cases_of(sources: Sequence[str | SimulatedPath], default: ExitRule, request: Request, settings: Settings) -> Cases:
    paths = [source for source in sources if isinstance(source, SimulatedPath)]
    check_paths(paths, [default], request)
    found, batch = [(Row(), _case_of(forecast_on(path, [default], request))) for path in paths], None
    if files := [source for source in sources if isinstance(source, str)]:
        forecast = forecasts([default], request).work
        job = Job(lambda flow: _case_of(forecast(flow)), [default], simulates=True)
        batch = Batch(files, [job], settings)
        for name, labels, made in batch.files(job):
            if isinstance(made, SearchtraceError):
                found.append((labels, error_rows(name, [default], request, plain_text(str(made)))[0]))
            else:
                found += [(labels, each) for each in made]
    cases = [each._replace(about=each.about | labels) for labels, each in found if isinstance(each, Case)]
    return Cases(cases, [each | labels for labels, each in found if not isinstance(each, Case)], batch)


def _case_of(found: Forecast) -> Case | Row:
    row, default = found.rows()[0], found.prediction.rules[0] if found.prediction else None
    if not (default and default.download and default.runs):
        return row
    about = {name: value for name, value in row.items() if not name.startswith(("predicted_", "curve"))}
    return Case(about, default.download.scenario, default.download.sizes_bytes[-1], default.runs, default.margin)


def neighbours(path: SimulatedPath) -> list[SimulatedPath]:
    if not (path.mbps and path.rtt_ms) or path.rates:  # A trace has no rate to change.
        return []
    keys = [{"mbps": f"{path.mbps * rate:.3g}", "rtt_ms": f"{path.rtt_ms * rtt:.3g}"} for rate, rtt in NEIGHBOURS]
    return [with_keys(path, each) for each in keys]


def trial_rows(cases: Sequence[Case], candidates: Sequence[Candidate], request: Request, how: Settings) -> list[Row]:
    """A row for each case and candidate, with the numbers that `whatif` gives for the same request."""
    shares = [candidates[first:][:CANDIDATES_A_TASK] for first in range(0, len(candidates), CANDIDATES_A_TASK)]
    work = [(case.about["file"], partial(_rows, case, share, request)) for case in cases for share in shares]
    rules = [each.rule for each in candidates if each.rule]
    return [row for rows in in_order(work, rules, how, at_once=how.scheduler is not None) for row in rows]


def _rows(case: Case, candidates: Sequence[Candidate], request: Request) -> list[Row]:
    scenario, size_bytes = case.scenario, case.size_bytes
    stage, rows = Stage(scenario, make_draws(request.runs, request.seed)), []
    # Nothing of a typed path is unknown. Its runs differ by luck, which their mean evens out.
    of_spread = 1 / math.sqrt(request.runs) if case.about["path"] else 1
    scales = [1, of_spread, scenario.mss_bytes / size_bytes, scenario.mss_bytes / size_bytes]
    for candidate in candidates:
        rule = candidate.rule or NoExit()
        found = predict_one(Download(scenario, rule, [size_bytes], candidate.sender), stage, case.margin)
        row = case.about | identity(case.about["file"], rule) | {"sender": str(candidate.sender)}
        if found.runs:
            figures = figures_of([case.default_runs, found.runs])[1] * scales
            row |= zip(FIGURES, map(rounded, figures.tolist()), strict=True)
        rows.append(row | whole_transfer_columns(found))
    return rows
