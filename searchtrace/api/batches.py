"""Many captures at once: `batch`, `summarize` and `download_times`."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from searchtrace.model.errors import UsageError
from searchtrace.present.tables import to_frame
from searchtrace.reading.sources.column_map import ColumnMap
from searchtrace.reading.sources.given import Paths, path_names
from searchtrace.rules.catalog import Rules, resolve
from searchtrace.run.batch import Batch
from searchtrace.run.capacities import Capacity
from searchtrace.run.row_jobs import USUAL_SIZES_BYTES, downloads, replays
from searchtrace.run.settings import Settings
from searchtrace.stats import summary
from searchtrace.stats.summary import pooling_remarks

MOST_SIZES = 1000


def _tell(done: Batch) -> None:
    for remark in done.remarks():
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
    column_map: ColumnMap | str | None = None,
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
        column_map: As in `read`.
    """
    settings = Settings(
        labels,
        flow,
        paced,
        capacity_mbps,
        jobs,
        scheduler,
        cache,
        jitter_us=jitter_us,
        predict=predict,
        column_map=column_map,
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
