"""Tries other values of each rule's constants on one flow, one constant at a time, for the page's sliders.

Every value that is kept has the result that `analyze` gives for it. Only how many are tried depends on the machine.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import Field, dataclass, replace
from time import process_time
from typing import Any

from searchtrace.evaluate.analysis import Analysis, Outcome, with_notes
from searchtrace.model.errors import RuleError, UsageError
from searchtrace.predict.exits import Predictor
from searchtrace.rules.base import ExitRule
from searchtrace.rules.parameters import build, declared, values_of

THRESHOLDS = ("thresh", "delay_max_us", "max_rtt_thresh_us")  # These decide most exits, so they are tried first.
# Both lists run from coarse to fine, so that a slider that is cut short still has some reach.
FACTORS = (2, 0.5, 4, 0.25, 1.5, 0.75, 3, 1.25, 8, 0.125, 1.1, 0.9)
SHARES = (0.2, 0.5, 0.1, 0.3, 0.4, 0.25, 0.35, 0.15, 0.45, 0.6, 0.05, 0.7, 0.55, 0.8, 0.9)  # For a constant from 0 to 1
REPLAY_SHARE = 0.8  # Of the time, at most, if there are predictions to make as well


@dataclass
class Trial:
    constant: str
    outcome: Outcome  # With its notes
    lacks_prediction: bool = False  # `analyze` would add one, and no time was left for it.


class _OutOfTimeError(Exception):
    """The next simulation would begin after the deadline."""


def constants_of(rule: ExitRule) -> list[str]:
    """Name the parameters that hold a number or a truth value: the thresholds first, and the switches last."""
    values = values_of(rule)
    names = [name for name, value in values.items() if isinstance(value, int | float) and math.isfinite(value)]
    return sorted(names, key=lambda name: (name not in THRESHOLDS, isinstance(values[name], bool)))


def try_constants(analysis: Analysis, predicts: bool, most_s: float) -> list[list[Trial]]:
    """Return the trials of each of the analysis's rules, made in about so much processor time."""
    began_s = process_time()
    if not predicts or analysis.trace.predicted:
        return _replays(analysis, began_s + most_s)
    trials = _replays(analysis, began_s + REPLAY_SHARE * most_s)
    _add_predictions(analysis, trials, began_s + most_s)
    # Without its prediction, a value for which the replay has no exit says nothing.
    return [[one for one in own if one.outcome.replay.exit or not _is_unanswered(one)] for own in trials]


def _is_unanswered(trial: Trial) -> bool:
    return trial.lacks_prediction and trial.outcome.is_open


def _other_values(given: Any, field: Field[Any]) -> list[Any]:
    values: Sequence[Any]
    if isinstance(given, bool):
        values = [not given]
    elif isinstance(given, int):
        values = [round((given or 4) * factor) for factor in FACTORS]
    elif field.metadata.get("range") == (0, 1):
        values = SHARES
    else:
        values = [float(f"{(given or 1) * factor:.3g}") for factor in FACTORS]
    return [value for value in dict.fromkeys(values) if value != given]


def _each_replay(analysis: Analysis, rule: ExitRule) -> Iterator[Trial]:
    """A value that the rule refuses, or fails with, is passed over."""
    given = values_of(rule)
    for name in constants_of(rule):
        for value in _other_values(given[name], declared(rule)[name]):
            with suppress(UsageError, RuleError):
                yield Trial(name, with_notes(analysis, build(type(rule), {name: value}, given)))


def _replays(analysis: Analysis, until_s: float) -> list[list[Trial]]:
    """The rule that has had the least time goes next, so that a slow one leaves the others their share."""
    replays = [_each_replay(analysis, outcome.rule) for outcome in analysis.outcomes]
    trials: list[list[Trial]] = [[] for _ in replays]
    spent_s = dict.fromkeys(range(len(replays)), 0.0)
    while spent_s and (now_s := process_time()) < until_s:
        at = min(spent_s, key=spent_s.__getitem__)
        if trial := next(replays[at], None):
            trials[at].append(trial)
            spent_s[at] += process_time() - now_s
        else:
            del spent_s[at]
    return trials


def _add_predictions(analysis: Analysis, trials: Sequence[Sequence[Trial]], until_s: float) -> None:
    """Each rule's first constant is finished before any rule's second, since a few whole sliders are of most use."""

    def check_time() -> None:
        if process_time() > until_s:
            raise _OutOfTimeError

    def turn(trial: Trial) -> tuple[bool, int]:
        """Replayed exits come first. They lack only a headroom, and one set of runs gives that for all of them."""
        return trial.outcome.is_open, constants_of(trial.outcome.rule).index(trial.constant)

    predictor = Predictor(analysis, check_time)
    for trial in sorted((trial for own in trials for trial in own), key=turn):
        try:
            trial.outcome = replace(trial.outcome, predicted=predictor.of(trial.outcome))
        except _OutOfTimeError:
            trial.lacks_prediction = True
