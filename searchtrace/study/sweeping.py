"""A sweep: a grid of settings and an aim. The aim alone decides whether they are replayed or simulated."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from searchtrace.deploy.rule_parameters import needs_no_rebuild
from searchtrace.model import limits
from searchtrace.model.checks import MOST_RESENT_RISE, check_resent_rise, check_seed
from searchtrace.model.columns import GRID_PREFIX, TRIAL, WHATIF, Column, Row, with_labels
from searchtrace.model.errors import UnfitError, UsageError, suggest
from searchtrace.path.model import SimulatedPath
from searchtrace.predict.senders import Candidate, Senders, resolve_senders
from searchtrace.predict.what_if_request import check_paths, checked_request, work_on
from searchtrace.predict.work import Work, work_of
from searchtrace.rules.base import ExitRule, rule_name
from searchtrace.rules.parameters import distinct, params_text, title
from searchtrace.run.batch import Batch
from searchtrace.run.row_jobs import replays
from searchtrace.run.settings import Settings
from searchtrace.study.cases import Case, cases_of, neighbours, trial_rows
from searchtrace.study.grid import Grid
from searchtrace.study.holdout import Holdout, held_files, hold_out, ranked_and_tested
from searchtrace.study.replayed_ranking import AIMS, rank, replayed
from searchtrace.study.simulated_ranking import HELD_OUT, SIMULATED_AIMS, TUNING, rank_simulated

MOST_LISTED = 300  # Simulated settings. Past that a search tries about as many.
POPULATION = 25  # Of the search. That leaves it a dozen generations.
WORST = 1e9  # The cost of a setting that fails or is ruled out; the optimiser needs a number.
HELD_OUT_SHARE = 0.3  # Of the captures of a search, which tries too many settings for an interval to allow for
RANKED_BY = (  # The columns of replayed rows that are kept in memory
    *("file", "src", "algorithm", "params", "rule", "status", "verdict", "goodput_mbps", "exit_bdp_ratio"),
    *("valid_until_reason", "avoids_loss", "exit_queue_ms"),
)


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
        if self.rank_by not in (aims := [*AIMS, *SIMULATED_AIMS]):
            raise UsageError(f"A sweep cannot be ranked by '{self.rank_by}'. {suggest(str(self.rank_by), aims)}")
        if self.holdout is not None and not (isinstance(self.holdout, float) and 0 < self.holdout < 1):
            raise UsageError(f"The holdout is {self.holdout!r}. Give a share between 0 and 1, such as 0.3.")
        check_seed(self.seed)
        check_resent_rise(self.max_resent_rise)

    def allows(self, rule: ExitRule | None) -> bool:
        return rule is None or not self.no_rebuild or needs_no_rebuild(rule)


class Swept(NamedTuple):
    aim: str
    columns: Sequence[Column]
    rows: Callable[[], Iterable[Row]]  # They may be too many to hold, so they are made each time that they are wanted.
    ranking: pd.DataFrame
    holdout: Holdout | None
    winner: Candidate
    batch: Batch | None
    untried: int = 0  # The settings that a search passed over
    dropped: Sequence[str] = ()  # The values that need a rebuild
    wanted_holdout: bool = False


def run_sweep(
    sources: Sequence[str | SimulatedPath],
    rules: Sequence[ExitRule],
    axes: Mapping[str, Any],
    how: Settings,
    asked: Asked,
) -> Swept:
    files, paths = (
        [each for each in sources if isinstance(each, str)],
        [p for p in sources if isinstance(p, SimulatedPath)],
    )
    if paths and asked.rank_by == Asked.rank_by:  # Nothing can be replayed on a typed path.
        asked = replace(asked, rank_by="download")
    grid = Grid(axes, rules, resolve_senders(asked.sender), paths)
    for rule in (rule for rule in rules if not asked.allows(rule)):
        raise UsageError(
            f"{title(rule)} itself cannot be set without a rebuild. Leave out --no-rebuild, "
            "or give a rule that can, such as search-3.1 or hystart."
        )
    dropped = grid.drop_values(asked.allows)
    for name in (name for name, values in grid.axes.items() if not values):
        raise UsageError(f"No value of {name} can be set without a rebuild. Drop it, or --no-rebuild.")
    if asked.rank_by in SIMULATED_AIMS:
        return _Simulation(grid, how, asked).run(files)._replace(dropped=dropped, wanted_holdout=bool(asked.holdout))
    is_simulated = any(each is not None for each in (asked.size_mb, asked.sender, asked.queue_kb, asked.runs))
    if is_simulated or paths or asked.test or grid.parameters != list(grid.axes):
        raise UsageError(
            "Paths, senders, sizes, queues and tests are only for predictions. Rank by download or resends."
        )
    return _replay(files, grid, how, asked)._replace(dropped=dropped, wanted_holdout=bool(asked.holdout))


def _replay(files: Sequence[str], grid: Grid, how: Settings, asked: Asked) -> Swept:
    """This is a batch whose rules are the points of the grid, so each capture is parsed once."""
    on_grid = {title(rule): rule for rule in grid.rules() if asked.allows(rule)}
    defaults = [grid.rule_at(rule, {}) for rule in grid.given_rules]
    rules = {title(rule): rule for rule in distinct([*on_grid.values(), *defaults])}
    batch = Batch(files, [replays(list(rules.values()))], how)
    columns = [*batch.columns(), *grid.columns()]
    ranked = _replayed_table(columns, grid.placed(batch.rows()))
    if ranked.empty:
        first = next(batch.rows())
        raise UnfitError(f"No flow could be replayed. For example: {first.get('error') or first['reason']}")
    is_held = ranked["file"].isin(held_files(ranked["file"], asked.holdout, asked.seed) if asked.holdout else [])
    by_aim = partial(rank, defaults=[(rule_name(rule), params_text(rule)) for rule in defaults], rank_by=asked.rank_by)
    ranking, holdout = by_aim(ranked[~is_held]), None
    if is_held.any():
        holdout = hold_out(ranking, ranked[~is_held], ranked[is_held], by_aim).with_replays(ranked[is_held])

    def rows() -> Iterator[Row]:
        """A default that is not a point of the grid is replayed only to be ranked."""
        return grid.placed(row for row in batch.rows() if row["rule"] in on_grid)

    return Swept(asked.rank_by, columns, rows, ranking, holdout, Candidate(rules[ranking["rule"].iloc[0]]), batch)


def _replayed_table(columns: Sequence[Column], rows: Iterable[Row]) -> pd.DataFrame:
    names = [column.name for column in columns if column.name in RANKED_BY or column.name.startswith(GRID_PREFIX)]
    table = pd.DataFrame([tuple(map(row.get, names)) for row in rows], columns=names)
    return replayed(table.astype({"goodput_mbps": float}))


class _Simulation:
    """The trials of a sweep that predicts. They go on to a search only where the grid is too large to list."""

    def __init__(self, grid: Grid, how: Settings, asked: Asked) -> None:
        self._grid, self._how, self._asked = grid, how, asked
        sizes_mb, sender = None if asked.size_mb is None else [asked.size_mb], resolve_senders(asked.sender)[0]
        _, self._request = checked_request(
            grid.given_rules, how.options, sizes_mb, asked.runs, asked.seed, sender, asked.queue_kb
        )
        self._default = Candidate(grid.rule_at(grid.given_rules[0], {}), sender)
        self._columns = with_labels(how.pattern.names, (*WHATIF, *TRIAL))
        self._tried: dict[tuple[str, str], Candidate] = {}
        self._rows: list[Row] = []
        typed_tests = [each for each in asked.test if isinstance(each, SimulatedPath)]
        if not sizes_mb and (grid.paths or typed_tests):
            raise UsageError("A typed path has no recorded size. Give one, as in --size-mb 5.")
        self._check_work(work_on(path, self._request) for path in grid.paths)
        check_paths(typed_tests, grid.given_rules[:1], self._request)

    def run(self, files: Sequence[str]) -> Swept:
        grid, asked, is_search = self._grid, self._asked, self._grid.count > MOST_LISTED
        cases, batch = self._cases([*grid.paths, *files], TUNING)
        if not cases:
            why = self._rows[0].get("error") or self._rows[0]["reason"]
            raise UnfitError(f"No flow or path has a prediction. For example: {why}")
        share = asked.holdout or (HELD_OUT_SHARE if is_search and files and not asked.test else None)
        held = held_files((case.about["file"] for case in cases), share, asked.seed) if share else set()
        tuning = [case for case in cases if case.about["file"] not in held]
        self._check_work(work_of(case.scenario, case.size_bytes) for case in tuning)
        self._try(tuning, [Candidate(grid.rule_at(rule, {}), self._default.sender) for rule in grid.given_rules])
        if is_search:
            self._search(tuning)
        else:
            self._try(tuning, [Candidate(rule, sender) for rule in grid.rules() for sender in grid.senders])
        first = rank_simulated(self._table()).iloc[0]
        if not first["n_predicted"]:
            raise UnfitError("No flow has a prediction for every setting. Give --capacity, or rank by chokepoint.")
        winner, tests = self._tried[first["rule"], first["sender"]], asked.test
        if not (tests or share or first["default"]):
            tests = [near for path in grid.paths for near in neighbours(path)]
        held_out = [case for case in cases if case.about["file"] in held] + self._cases(tests, HELD_OUT)[0]
        pair = [self._default] if first["default"] else [self._default, winner]
        self._keep(trial_rows(held_out, pair, self._request, self._how), HELD_OUT)
        ranking, holdout = ranked_and_tested(self._table())
        if holdout and held and files:
            again = Batch(files, [replays(distinct(each.rule for each in pair if each.rule))], self._how)
            holdout = holdout.with_replays(
                _replayed_table(again.columns(), (r for r in again.rows() if r["file"] in held))
            )
        columns, untried = [*self._columns, *grid.columns()], max(0, grid.count - len(self._tried)) if is_search else 0
        return Swept(asked.rank_by, columns, partial(grid.placed, self._rows), ranking, holdout, winner, batch, untried)

    def _check_work(self, works: Iterable[Work]) -> None:
        """`works` has that of one run on each case."""
        work_bytes = sum(work.total_bytes for work in works) * self._request.runs * min(self._grid.count, MOST_LISTED)
        if work_bytes > limits.TUNED_BYTES:
            raise UsageError(
                f"It is {work_bytes / 1e9:,.0f} GB to simulate, past the limit of {limits.TUNED_BYTES / 1e9:,.0f} GB. "
                "Give a smaller size, or fewer paths, settings or runs. Rivals and their lead count too."
            )

    def _cases(self, sources: Sequence[str | SimulatedPath], role: str) -> tuple[list[Case], Batch | None]:
        cases, left_out, batch = cases_of(sources, self._grid.given_rules[0], self._request, self._how)
        self._keep([row | {"sender": str(self._default.sender)} for row in left_out], role)
        return cases, batch

    def _keep(self, rows: Iterable[Row], role: str) -> None:
        shared = {"role": role, "aim": self._asked.rank_by, "max_resent_rise": float(self._asked.max_resent_rise)}
        default = _key(self._default)
        self._rows += [row | shared | {"is_default": (row["rule"], row["sender"]) == default} for row in rows]

    def _table(self) -> pd.DataFrame:
        names = [column.name for column in (*self._columns, *self._grid.columns())]
        return pd.DataFrame(self._grid.placed(self._rows), columns=names)

    def _try(self, cases: Sequence[Case], candidates: Sequence[Candidate]) -> None:
        new = {
            _key(each): each for each in candidates if _key(each) not in self._tried and self._asked.allows(each.rule)
        }
        self._tried |= new
        self._keep(trial_rows(cases, list(new.values()), self._request, self._how), TUNING)

    def _search(self, cases: Sequence[Case]) -> None:
        from scipy.optimize import differential_evolution
        from scipy.stats import qmc

        def costs(points: Any) -> Any:
            candidates = [self._grid.candidate_at(places) for places in points.T.round().astype(int).tolist()]
            self._try(cases, candidates)
            known = rank_simulated(self._table()).set_index(["rule", "sender"])["cost"]
            return known.reindex(list(map(_key, candidates))).fillna(WORST).to_numpy(float)

        shape, luck = np.array(self._grid.shape), np.random.default_rng(self._asked.seed)
        differential_evolution(
            costs,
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


def _key(candidate: Candidate) -> tuple[str, str]:
    return candidate.rule_title, str(candidate.sender)
