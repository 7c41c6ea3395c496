"""Many captures at once: `batch`, `summarize`, `sweep` and `download_times`."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from searchtrace.api.given_paths import Paths, files_and_paths, path_names
from searchtrace.api.sweeps import Sweep
from searchtrace.api.tuning import swept
from searchtrace.model.checks import MOST_RESENT_RISE
from searchtrace.model.errors import UsageError
from searchtrace.predict.senders import Senders
from searchtrace.present.tables import to_frame
from searchtrace.rules.catalog import Rules, resolve
from searchtrace.run.batch import Batch
from searchtrace.run.capacities import Capacity
from searchtrace.run.row_jobs import USUAL_SIZES_BYTES, downloads, replays
from searchtrace.run.settings import Settings
from searchtrace.run.sweep import Asked
from searchtrace.stats import summary
from searchtrace.stats.pooling import pooling_remarks

MOST_SIZES = 1000


def _tell(done: Batch | None) -> None:
    for remark in done.remarks() if done else ():
        warnings.warn(remark, stacklevel=3)


def batch(
    paths: Paths,
    rules: Rules = None,
    *,
    labels: str | None = None,
    flow: str | int = "largest",
    paced: bool = False,
    capacity_mbps: Capacity = None,
    jitter_us: int = 0,
    jobs: int | None = None,
    scheduler: Any = None,
    cache: bool = True,
    predict: bool | None = None,
) -> pd.DataFrame:
    """One row for each file, flow and rule. A bad file gives `error` rows, and the rest goes on.

    Args:
        paths: Files, folders, archives, globs and URLs of captures, qlogs and ACK logs.
        rules, flow, paced, jitter_us: As in `analyze`.
        capacity_mbps: One rate, or one for each value of a label, as in {"geo": 150, "lte": 20}; "*" is the rest.
        labels: A pattern such as "{link}/{setup}/run{run}", which turns paths into columns.
        jobs: Worker processes; by default one for each core.
        scheduler: A Dask scheduler's address, or a Client, to run on instead.
        cache: Whether to use the trace cache.
        predict: Whether to simulate what a replay cannot tell. By default it does, unless `flow` is "all".
    """
    settings = Settings(
        labels, flow, paced, capacity_mbps, jobs, scheduler, cache, jitter_us=jitter_us, predict=predict
    )
    _tell(done := Batch(path_names(paths), [replays(resolve(rules), settings.predicts)], settings))
    return to_frame(done.columns(), done.rows())


def summarize(runs: pd.DataFrame, by: str | Sequence[str] | None = None) -> pd.DataFrame:
    """One row for each rule within each group of the labels or columns `by`. docs/reference.md lists the columns.

    Where a replay cannot tell a value, the predicted one is taken, and counted in the `n_predicted` columns.
    Each rule's medians are over its own runs. To set two rules against each other, use `compare`.
    """
    table = summary.summarize(runs, by)
    for remark in pooling_remarks(runs, list(table.columns[: list(table.columns).index("rule")])):
        warnings.warn(remark, stacklevel=2)
    return table


def sweep(
    paths: Any,
    rule: Rules,
    grid: Mapping[str, Any],
    *,
    holdout: float | None = None,
    seed: int = 0,
    rank_by: str = "chokepoint",
    size_mb: float | None = None,
    sender: Senders = None,
    queue_kb: float | None = None,
    labels: str | None = None,
    flow: str | int = "largest",
    paced: bool = False,
    capacity_mbps: Capacity = None,
    jobs: int | None = None,
    scheduler: Any = None,
    cache: bool = True,
    runs: int | None = None,
    test: Any = None,
    no_rebuild: bool = False,
    max_resent_rise: float = MOST_RESENT_RISE,
) -> Sweep:
    """Replay a rule at every point of a grid, and rank the settings. The other arguments are `batch`'s.

    Args:
        paths: Captures, as in `batch`; or typed paths, on which every setting is predicted.
        grid: For each parameter, a list of values, or text such as "0.2:0.44:0.01".
        holdout: The share of files that take no part in the ranking, to test its winner on.
        seed: Decides which files those are.
        rank_by: chokepoint or window, which are replayed; or download or resends, which are predicted.
        size_mb: The size of the predicted downloads; by default each flow's own.
        sender: For the predictions, as in `what_if`.
        queue_kb, runs: Likewise.
        test: Captures or typed paths on which to test the winner.
        no_rebuild: Try only settings that the rule's module takes as parameters.
        max_resent_rise: In closed loop, the share of the data that the winner may add in resends.
    """
    tests = files_and_paths(() if test is None else test)
    asked = Asked(rank_by, holdout, seed, size_mb, sender, queue_kb, runs, tests, no_rebuild, max_resent_rise)
    settings = Settings(labels, flow, paced, capacity_mbps, jobs, scheduler, cache)
    done, replayed = swept(files_and_paths(paths), resolve(rule or "search"), grid, settings, asked)
    _tell(replayed)
    return done


def download_times(
    paths: Paths,
    sizes_mb: Iterable[float] | None = None,
    *,
    labels: str | None = None,
    flow: str | int = "largest",
    jobs: int | None = None,
    scheduler: Any = None,
    cache: bool = True,
) -> pd.DataFrame:
    """How long each recorded sender really took to deliver each size that it reached. Nothing is replayed."""
    try:
        sizes_bytes = USUAL_SIZES_BYTES if sizes_mb is None else sorted({round(size * 1e6) for size in sizes_mb})
    except (TypeError, ValueError, OverflowError):
        sizes_bytes = []
    if not 0 < len(sizes_bytes) <= MOST_SIZES or not 0 < sizes_bytes[0] <= sizes_bytes[-1] < 2**62:
        raise UsageError(f"Give sizes_mb as a list of 1 to {MOST_SIZES:,} sizes above 0, such as [1, 5, 20].")
    settings = Settings(labels, flow, False, None, jobs, scheduler, cache)
    _tell(done := Batch(path_names(paths), [downloads(sizes_bytes)], settings))
    return to_frame(done.columns(), done.rows())
