"""Tuning in closed loop: settings are simulated on some paths, and the winner is tested on others."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from searchtrace.model import limits
from searchtrace.model.arrays import Array
from searchtrace.model.errors import SearchtraceError, UnfitError, UsageError
from searchtrace.predict.candidates import Candidate
from searchtrace.predict.trials import Case, trials
from searchtrace.predict.what_if import MODEL_ERROR
from searchtrace.predict.work import Work, work_of
from searchtrace.run.schedule import Task, Workers, run_tasks
from searchtrace.run.settings import Settings
from searchtrace.run.space import Space
from searchtrace.stats.front import Goal, against_default

MOST_LISTED = 300  # Settings. Past that a search tries about as many.
POPULATION = 25  # Of the search. That leaves it a dozen generations.
SETTINGS_A_TASK = 8
WORST = 1e9  # The cost of a setting that fails or is ruled out; the optimiser needs a number.
TUNING, FRESH_SEEDS, HELD_OUT = "tuning", "fresh-seeds", "held-out"


class Tried(NamedTuple):
    role: str
    cases: Sequence[Case]
    settings: Sequence[Candidate]  # The default first
    found: Array  # By case, setting, and then time or resent share


class Tuner:
    def __init__(self, space: Space, goal: Goal, runs: int, seed: int, settings: Settings) -> None:
        self.space, self.goal, self._runs, self._seed, self._how = space, goal, runs, seed, settings
        self.count = math.prod(space.shape)

    def check_work(self, works: Iterable[Work]) -> None:
        """`works` has that of one run on each path."""
        work_bytes = sum(work.total_bytes for work in works) * self._runs * min(self.count, MOST_LISTED)
        if work_bytes > limits.TUNED_BYTES:
            raise UsageError(
                f"It is {work_bytes / 1e9:,.0f} GB to simulate, past the limit of {limits.TUNED_BYTES / 1e9:,.0f} GB. "
                "Give a smaller size, or fewer paths, settings or runs. Rivals and their lead count too."
            )

    def tune(self, cases: Sequence[Case], held_out: Sequence[Case]) -> tuple[list[Tried], int]:
        """What was tried, in each role; and the winner's place among the first's settings."""
        self.check_work(work_of(case.scenario, case.size_bytes) for case in cases)
        tuning = self._explore(cases)
        costs = self.goal.cost(*against_default(tuning.found))
        best = int(costs.argmin())
        best *= bool(costs[best] < (0 if self.goal.fewest_resends else -MODEL_ERROR))
        pair = [self.space.default, tuning.settings[best]]
        tests = [(role, each) for role, each in ((FRESH_SEEDS, cases), (HELD_OUT, held_out)) if each and best]
        return [tuning, *(Tried(role, each, pair, self._run(each, pair, self._seed + 1)) for role, each in tests)], best

    def holds(self, test: Tried) -> bool:
        """Whether the winner still meets the goal, and beats the default, in one of its tests."""
        return bool(np.isfinite(test.found).all() and self.goal.cost(*against_default(test.found))[1] < 0)

    def _explore(self, cases: Sequence[Case]) -> Tried:
        settings, places, found = list[Candidate](), dict[tuple[str, str], int](), np.zeros((len(cases), 0, 2))

        def costs(asked: Iterable[Candidate | None]) -> Array:
            nonlocal found
            at, known = [], len(settings)
            for each in asked:
                if each and places.setdefault(_key(each), len(settings)) == len(settings):
                    settings.append(each)
                at.append(places[_key(each)] if each else -1)
            found = np.concatenate([found, self._run(cases, settings[known:], self._seed, known)], axis=1)
            if not np.isfinite(found[:, 0]).all():
                raise UnfitError("The default setting fails on one of the paths. 'searchtrace whatif' says why.")
            return np.append(np.minimum(self.goal.cost(*against_default(found)), WORST), WORST)[at]

        costs([self.space.default])
        if self.count <= MOST_LISTED:
            costs(map(self.space.at, np.ndindex(self.space.shape)))
        else:
            from scipy.optimize import differential_evolution
            from scipy.stats import qmc

            shape, luck = np.array(self.space.shape), np.random.default_rng(self._seed)
            differential_evolution(
                lambda points: costs(self.space.at(tuple(point)) for point in points.T.round().astype(int).tolist()),
                [(0, length - 1) for length in shape],
                init=np.floor(qmc.LatinHypercube(len(shape), rng=luck).random(POPULATION) * shape),
                maxiter=MOST_LISTED // POPULATION - 1,
                integrality=[True] * len(shape),
                vectorized=True,
                updating="deferred",
                polish=False,
                tol=0,
                rng=luck,
            )
        return Tried(TUNING, cases, settings, found)

    def _run(self, cases: Sequence[Case], settings: Sequence[Candidate], seed: int, before: int | None = None) -> Array:
        """`before` settings have been tried already, for the progress."""
        how, found = self._how, np.zeros((len(cases), len(settings), 2))
        tasks = [
            Task((at, first), case.name, partial(trials, case, settings[first:][:SETTINGS_A_TASK], self._runs, seed))
            for first in range(0, len(settings), SETTINGS_A_TASK)
            for at, case in enumerate(cases)
        ]
        workers = Workers(how.jobs, how.scheduler is not None, how.scheduler, how.on_wait)
        for (at, first), done in run_tasks(tasks, workers, [each.rule for each in settings if each.rule], len(tasks)):
            if isinstance(done, SearchtraceError):
                raise done
            found[at, first : first + len(done)] = done
            if how.progress and before is not None:
                how.progress(before + first, min(self.count, MOST_LISTED) + 1)
        return found


def _key(setting: Candidate) -> tuple[str, str]:
    return setting.rule_title, str(setting.sender)
