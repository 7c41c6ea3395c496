"""Settings tried on one path, all on the same draws."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from searchtrace.model.arrays import Array
from searchtrace.model.errors import RuleError
from searchtrace.predict.candidates import Candidate
from searchtrace.predict.draws import make_draws
from searchtrace.predict.ranges import each_run
from searchtrace.predict.runs import Download, Stage
from searchtrace.predict.scenario import Scenario
from searchtrace.predict.self_check import has_failed
from searchtrace.predict.what_if_rows import Forecast
from searchtrace.rules.catalog import NoExit


class Case(NamedTuple):
    """A path, and what is sent over it."""

    name: str
    scenario: Scenario
    size_bytes: int


def case_of(name: str, found: Forecast) -> Case | str:
    """From a forecast of the default setting; or why nothing can be learnt from it."""
    if not found.prediction:
        return found.notices[0].message
    if not (download := (default := found.prediction.rules[0]).download):
        return default.reason
    checks = [check for check in (found.prediction.self_check, found.prediction.same_exit) if check]
    if checks and all(has_failed(check.error) for check in checks):
        return "its self-check failed"
    return Case(name, download.scenario, download.sizes_bytes[-1])


def trials(case: Case, settings: Sequence[Candidate], runs: int, seed: int) -> Array:
    """For each setting, its mean time in responses and resent share; both infinite if it fails.

    Means, because a median would hide a cliff that some of the runs fall from.
    """
    stage, found = Stage(case.scenario, make_draws(runs, seed)), np.full((len(settings), 2), np.inf)
    for at, (rule, sender) in enumerate(settings):
        try:
            done = Download(case.scenario, rule or NoExit(), [case.size_bytes], sender).runs(stage)
        except RuleError:
            continue
        if done[-1].outcome.finished:
            each = each_run(done)
            found[at] = each.busy_s.sum() / runs, each.resends.sum() / runs * case.scenario.mss_bytes / case.size_bytes
    return found
