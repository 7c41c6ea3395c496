"""A sweep is a batch whose rules are the points of a grid, so each capture is parsed once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from searchtrace.model.checks import MOST_RESENT_RISE, check_seed
from searchtrace.model.columns import Row
from searchtrace.model.errors import UsageError
from searchtrace.path.model import SimulatedPath
from searchtrace.predict.senders import Senders
from searchtrace.predict.what_if import Request
from searchtrace.predict.what_if_request import checked_request
from searchtrace.rules.base import ExitRule, rule_name
from searchtrace.rules.parameters import params_text
from searchtrace.run.batch import Batch
from searchtrace.run.grid import Grid, cells_of, column_of, expand
from searchtrace.run.row_jobs import replays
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
    test: Sequence[str | SimulatedPath] = ()
    no_rebuild: bool = False
    max_resent_rise: float = MOST_RESENT_RISE

    def __post_init__(self) -> None:
        aim_named(self.rank_by)
        if self.holdout is not None and not (isinstance(self.holdout, float) and 0 < self.holdout < 1):
            raise UsageError(f"The holdout is {self.holdout!r}. Give a share between 0 and 1, such as 0.3.")
        check_seed(self.seed)

    def request(self, rules: Sequence[ExitRule], settings: Settings, seed: int) -> tuple[list[ExitRule], Request]:
        sizes_mb = None if self.size_mb is None else [self.size_mb]
        return checked_request(rules, settings.options, sizes_mb, self.runs, seed, self.sender, self.queue_kb)


def _key(rule: ExitRule) -> tuple[str, str]:
    return rule_name(rule), params_text(rule)


class SweepRun:
    def __init__(
        self, paths: Sequence[str], rules: Sequence[ExitRule], grid: Grid, settings: Settings, asked: Asked
    ) -> None:
        predicts = aim_named(asked.rank_by).predicted
        if not predicts and any(each is not None for each in (asked.size_mb, asked.sender, asked.queue_kb, asked.runs)):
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
            _key(rule): cells_of({name: getattr(rule, name) for name in grid}, self.grid_columns) for rule in every
        }
        # With the seed of `whatif`, so that it gives the same numbers.
        self.what_ifs = what_ifs(*asked.request(every, settings, Request.seed)) if predicts else None
        self.batch = Batch(paths, list(filter(None, [replays(every), self.what_ifs])), settings)
        self.columns = (*self.batch.columns(), *self.grid_columns)

    def rows(self, with_defaults: bool = False) -> Iterator[Row]:
        """A default that is not a point of the grid is replayed only to be ranked."""
        for row in self.batch.rows():
            key = (row["algorithm"], row["params"])
            if with_defaults or key in self._on_grid:
                yield row | self._values[key]
