"""The sweep that tunes in closed loop, and the choice between it and the one that replays."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from searchtrace.api.sweeps import Rows, Sweep, ranked
from searchtrace.deploy.hosts import deploy_lines
from searchtrace.model import limits
from searchtrace.model.arrays import Array
from searchtrace.model.checks import check_resent_rise
from searchtrace.model.columns import GRID_PREFIX, TUNING, Row, plain_text, rounded
from searchtrace.model.errors import UnfitError, UsageError
from searchtrace.path.model import SimulatedPath
from searchtrace.predict.candidates import Candidate
from searchtrace.predict.senders import resolve_senders
from searchtrace.predict.what_if_request import check_paths, work_on
from searchtrace.present import tuning_view
from searchtrace.present.text import counted
from searchtrace.rules.base import ExitRule
from searchtrace.run.batch import Batch
from searchtrace.run.cases import cases_of, neighbours
from searchtrace.run.grid import PATH, Grid, axes_of, column_of, paths_on
from searchtrace.run.settings import Settings
from searchtrace.run.space import Space
from searchtrace.run.sweep import Asked, SweepRun
from searchtrace.run.tuning import Tried, Tuner
from searchtrace.stats.aims import aim_named
from searchtrace.stats.front import Goal, against_default, on_front
from searchtrace.stats.holdout import held_files

if TYPE_CHECKING:
    from matplotlib.axes import Axes

HELD_OUT_SHARE = 0.3  # Of captures, unless the user says


def swept(
    sources: Sequence[str | SimulatedPath],
    rules: Sequence[ExitRule],
    grid: Mapping[str, Any],
    settings: Settings,
    asked: Asked,
) -> tuple[Sweep, Batch | None]:
    """Captures are replayed too, unless more is asked than a list of a rule's settings under one sender."""
    axes, files = axes_of(grid), [each for each in sources if isinstance(each, str)]
    is_typed = len(files) < len(sources)
    is_wider = bool(asked.test or resolve_senders(asked.sender)[1:]) or any("." in name for name in axes)
    is_long = len(rules) * (math.prod(map(len, axes.values())) + 1) > limits.SIMULATED_RULES
    if is_typed and asked.rank_by == Asked.rank_by:  # Nothing can be replayed on a typed path.
        asked = replace(asked, rank_by="download")
    if aim_named(asked.rank_by).predicted and (is_typed or is_wider or is_long):
        return _tuned(sources, rules, axes, settings, asked), None
    if is_typed or is_wider:
        raise UsageError("Paths, senders and tests are only for predictions. Rank by download or resends.")
    run = SweepRun(files, rules, grid, settings, asked)
    return ranked(run, asked), run.batch


class Tuning(Sweep):
    """A sweep in which every number is predicted. `table` and `predictions` are then the same rows."""

    def plot(self, value: str = "front", *, ax: "Axes | None" = None) -> "Axes":
        """Time against resends, with the front, the default and the winner marked."""
        from searchtrace.present.plots.front import front

        if value != "front":
            raise UsageError(f"A tuning has no figure of '{value}'. It draws its front.")
        return front(self.ranking, ax)


def _tuned(
    sources: Sequence[str | SimulatedPath], rules: Sequence[ExitRule], axes: Grid, settings: Settings, asked: Asked
) -> Tuning:
    check_resent_rise(asked.max_resent_rise)
    _, request = asked.request(rules, settings, asked.seed)
    typed = [each for each in sources if isinstance(each, SimulatedPath)]
    files = [each for each in sources if isinstance(each, str)]
    if not typed and any(name.startswith(PATH) for name in axes):
        raise UsageError("A grid over a path's keys needs a typed path. Give one, as in --path wired.")
    if not request.sizes_bytes and any(isinstance(each, SimulatedPath) for each in (*sources, *asked.test)):
        raise UsageError("A typed path has no recorded size. Give one, as in --size-mb 5.")
    space, paths = Space(rules, request.senders, axes, asked.no_rebuild), paths_on(typed, axes)
    goal = Goal(asked.rank_by == "resends", asked.max_resent_rise)
    tuner, left_out = Tuner(space, goal, request.runs, asked.seed, settings), Counter[str]()
    tuner.check_work(work_on(path, request) for path in paths)
    check_paths([each for each in asked.test if isinstance(each, SimulatedPath)], rules[:1], request)

    once = rules[0], replace(request, senders=request.senders[:1]), settings, left_out
    cases = cases_of([*paths, *files], *once)
    if asked.holdout or (files and not asked.test):
        held = held_files(sorted({case.name for case in cases}), asked.holdout or HELD_OUT_SHARE, asked.seed)
        held_out = [case for case in cases if case.name in held] + cases_of(asked.test, *once)
        cases = [case for case in cases if case.name not in held]
    else:
        held_out = cases_of(asked.test or [near for path in paths for near in neighbours(path)], *once)
    if not cases:
        raise UnfitError(f"There is no path to tune on: {'; '.join(left_out)}.")

    tried, best = tuner.tune(cases, held_out)
    won = best * all(map(tuner.holds, tried[1:]))  # Or else the default stays.
    winner, keys = tried[0].settings[won], [name for name in axes if not name.startswith(PATH)]
    named = [_named(setting, keys) for setting in tried[0].settings]
    ranking = _ranking(pd.DataFrame(named), tried[0].found, goal, won)
    columns = [*TUNING, *(column_of(key, [row[GRID_PREFIX + key] for row in named]) for key in keys)]
    rows = Rows(columns, partial(_rows, tried, keys))
    remarks = list(tuning_view.findings(tuner, tried, best))
    remarks += [f"Left out, {counted(count, 'flow')}: {why}" for why, count in left_out.most_common()]
    remarks += deploy_lines(winner) if won else []
    assert winner.rule
    return Tuning(ranking, None, winner.rule, rows, rows, [tuning_view.front_table(ranking, len(cases))], remarks)


def _named(setting: Candidate, keys: Sequence[str]) -> Row:
    values = {
        GRID_PREFIX + key: getattr(setting.sender if "." in key else setting.rule, key.rpartition(".")[2])
        for key in keys
    }
    return {"rule": setting.rule_title, "sender": str(setting.sender), **values}


def _ranking(settings: pd.DataFrame, found: Array, goal: Goal, won: int) -> pd.DataFrame:
    (change, rise), places = against_default(found), np.arange(len(settings))
    table = settings.assign(
        time_change=np.where(np.isfinite(change), change, np.nan),
        resent_share=np.where(np.isfinite(change), found[..., 1].mean(axis=0), np.nan),
        trade_off=on_front(change, rise),
        default=places == 0,
        winner=places == won,
    )
    table = table.iloc[np.lexsort((goal.cost(change, rise), places != won))]
    return table.assign(rank=places + 1).reset_index(drop=True)


def _rows(tried: Sequence[Tried], keys: Sequence[str]) -> Iterator[Row]:
    for role, cases, settings, found in tried:
        for case, of_case in zip(cases, found.tolist(), strict=True):
            for setting, figures in zip(settings, of_case, strict=True):
                busy_s, share = (rounded(each) if np.isfinite(each) else None for each in figures)
                where = {"file": plain_text(case.name), "role": role, "size_mb": case.size_bytes / 1e6}
                yield where | _named(setting, keys) | {"predicted_busy_s": busy_s, "resent_share": share}
