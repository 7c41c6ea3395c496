"""A sweep is a batch whose rules are the points of a grid, so each capture is parsed once."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from searchtrace.model.checks import MOST_RESENT_RISE, check_seed
from searchtrace.model.columns import Row
from searchtrace.model.errors import UsageError
from searchtrace.path.model import PathModel
from searchtrace.predict.senders import Senders
from searchtrace.predict.what_if_request import checked_request
from searchtrace.rules.base import ExitRule
from searchtrace.rules.names import rule_name
from searchtrace.rules.parameters import as_text, params_text
from searchtrace.run.batch import Batch
from searchtrace.run.grid import column_of, expand
from searchtrace.run.job import Job
from searchtrace.run.replays import replays
from searchtrace.run.settings import Settings
from searchtrace.run.space import check_no_rebuild, needs_no_rebuild
from searchtrace.run.what_ifs import what_ifs
from searchtrace.stats.aims import aim_named


@dataclass(frozen=True)
class Asked:
    """What a sweep takes beyond its paths, rules and grid. None was not given."""

    rank_by: str = "chokepoint"
    holdout: float | None = None
    seed: int = 0
    size_mb: float | None = None
    sender: Senders = None
    queue_kb: float | None = None
    runs: int | None = None
    test: Sequence[str | PathModel] = ()
    no_rebuild: bool = False
    max_resent_rise: float = MOST_RESENT_RISE

    def __post_init__(self) -> None:
        aim_named(self.rank_by)
        if self.holdout is not None and not (isinstance(self.holdout, float) and 0 < self.holdout < 1):
            raise UsageError(f"The holdout is {self.holdout!r}. Give a share between 0 and 1, such as 0.3.")
        check_seed(self.seed)


def _key(rule: ExitRule) -> tuple[str, str]:
    return rule_name(rule), params_text(rule)


class SweepRun:
    def __init__(
        self,
        paths: Sequence[str],
        rules: Sequence[ExitRule],
        grid: Mapping[str, Any],
        settings: Settings,
        asked: Asked,
    ) -> None:
        self.rank_by, predicts = asked.rank_by, aim_named(asked.rank_by).predicted
        given = {name: getattr(asked, name) for name in ("size_mb", "sender", "queue_kb", "runs")}
        simulating = {name: value for name, value in given.items() if value is not None}
        if simulating and not predicts:
            raise UsageError("A size, a sender and a queue are only for predictions. Rank by download or resends.")
        check_no_rebuild(rules if asked.no_rebuild else ())
        points = [rule for rule in expand(rules, grid) if not asked.no_rebuild or needs_no_rebuild(rule)]
        if not points:
            raise UsageError("No setting of the grid can be set without a rebuild. Change it, or drop --no-rebuild.")
        self.defaults = [_key(rule) for rule in rules]
        self._on_grid = {_key(rule) for rule in points}
        every = points + [rule for rule in rules if _key(rule) not in self._on_grid]
        self.rules = {_key(rule): rule for rule in every}
        self.grid_columns = [column_of(name, [getattr(rule, name) for rule in every]) for name in grid]
        self._values = {
            _key(rule): {
                column.name: as_text(value) if column.kind is str else value
                for column, value in zip(self.grid_columns, (getattr(rule, name) for name in grid), strict=True)
            }
            for rule in every
        }
        self._replays = replays(every, settings.options)
        self.what_ifs = _what_ifs(every, settings, **simulating) if predicts else None
        self.batch = Batch(paths, list(filter(None, [self._replays, self.what_ifs])), settings)
        self.columns = (*self.batch.columns(self._replays), *self.grid_columns)

    def rows(self, with_defaults: bool = False) -> Iterator[Row]:
        """A default that is not a point of the grid is replayed only to be ranked."""
        for row in self.batch.rows(self._replays):
            key = (row["algorithm"], row["params"])
            if with_defaults or key in self._on_grid:
                yield row | self._values[key]


def _what_ifs(
    rules: Sequence[ExitRule], settings: Settings, size_mb: float | None = None, **more: Any
) -> Job[list[Row]]:
    """As `whatif` makes them by default, so that it gives the same numbers."""
    sizes_mb = None if size_mb is None else [size_mb]
    rules, request = checked_request(
        rules, sizes_mb, paced=settings.paced, capacity_mbps=settings.capacity_mbps, **more
    )
    return what_ifs(rules, request)
