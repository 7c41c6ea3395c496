"""The trials of a study: what each candidate costs on each case, and so how it differs from the first candidate."""

from collections.abc import Sequence

import numpy as np

from searchtrace.model.arrays import Array
from searchtrace.predict.prediction import MODEL_ERROR
from searchtrace.predict.ranges import RESENDS_ERROR, EachRun
from searchtrace.stats.intervals import Change, change_of


def figures_of(each: Sequence[EachRun], draw_weights: Array | None = None) -> Array:
    """One case's trials. Each candidate's row has its time, that time's spread, its resends, and their spread.

    They are means over the runs, because a median would hide a cliff that some of the runs fall from. A spread is
    that of the difference from the first candidate, on the same draws. The draws are guesses at one unknown path, so
    more of them do not narrow the time's spread. The limit on resends is on their mean, whose error does narrow.
    `draw_weights` weigh only the mean time, so that they make nothing look surer or safer.
    """
    times_s = np.array([runs.waiting_s for runs in each])
    resends = np.array([runs.resends.sum(axis=1) for runs in each])
    time_spread_s = (times_s - times_s[0]).std(axis=1)
    resends_spread = (resends - resends[0]).std(axis=1) / np.sqrt(resends.shape[1])
    return np.column_stack([np.average(times_s, 1, draw_weights), time_spread_s, resends.mean(axis=1), resends_spread])


class Trials:
    """Every candidate on every case. The first candidate is the baseline."""

    def __init__(
        self, figures: Array, segments: Array, units: Array, weights: Array, recorded_resent_share: float | None = None
    ) -> None:
        """For each case: its `figures_of`, its size, the unit that it is part of, and how many cases it stands for.

        Cases of one unit, such as one client's flows, are alike, so an interval is over the units.
        """
        weighted = np.moveaxis(figures * weights[:, None, None], 2, 0)
        self._time_s, self._time_spread_s, self._resends, self._resends_spread = weighted
        self._segments, self._unit = segments * weights, np.unique(units, return_inverse=True)[1]
        self._recorded_resent_share = recorded_resent_share or 0.0
        self.unit_count = int(self._unit.max()) + 1
        self.resent_share: Array = self._resends.sum(axis=0) / self._segments.sum()
        self.differs: Array = (figures != figures[:, :1]).any(axis=(0, 2))
        # Candidates that give the very same times are one choice.
        self.choices = len({times_s.tobytes() for times_s in self._time_s.T}) - 1

    def time_change(self, choices: int = 1, against: int = 0, model_error: float = MODEL_ERROR) -> Change:
        """The change in total time from the candidate `against`, which the spreads must be from too."""
        time_s = self._by_unit(self._time_s)
        base_s = time_s[:, against]
        of_draws = np.sqrt((self._time_spread_s**2).sum(axis=0)) / base_s.sum()
        differences = time_s - base_s[:, None]
        value, low, high = change_of(differences, base_s, choices, of_draws, model_error * differences.any(axis=0))
        return Change(value, np.maximum(low, -1), high)

    def resent_rise(self, choices: int = 1) -> Change:
        """The rise in resends, as a share of the data.

        The model's own error is a share of the rise, and larger where the real sender resent more than the baseline.
        """
        resends, segments, baseline = self._by_unit(self._resends), self._by_unit(self._segments), self.resent_share[0]
        missed = max(0.0, self._recorded_resent_share - baseline)
        missed_share = missed / max(baseline, missed) if missed else 0.0
        of_model = abs(self.resent_share - baseline) * (RESENDS_ERROR + missed_share)
        of_draws = np.sqrt((self._resends_spread**2).sum(axis=0)) / segments.sum()
        return change_of(resends - resends[:, :1], segments, choices, of_draws, of_model)

    def _by_unit(self, values: Array) -> Array:
        totals = np.zeros((self.unit_count, *values.shape[1:]))
        np.add.at(totals, self._unit, values)
        return totals
