"""How the pipeline is to run, whatever its jobs."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from searchtrace.evaluate.analysis import Options
from searchtrace.model.errors import UsageError
from searchtrace.reading.inputs.selection import Selection
from searchtrace.reading.sources.column_map import ColumnMap, parse_map
from searchtrace.run.capacities import Capacity, split_capacity
from searchtrace.run.labels import LabelPattern

MOST_JOBS = 1024


@dataclass(frozen=True)
class Settings:
    labels: str | None = None
    flow: str | int | Selection = "largest"
    paced: bool = False
    capacity_mbps: Capacity = None
    jobs: int | None = None  # Processes, as in -j. None is one for each core.
    scheduler: Any = None
    cache: bool = True
    progress: Callable[[int, int], None] | None = None  # Done, and in all
    on_wait: Callable[[str], None] = warnings.warn  # Told what a run that stands still is waiting for
    jitter_us: int = 0
    force: bool = False
    predict: bool | None = None  # Whether to simulate what a replay cannot tell. None leaves it to `predicts`.
    column_map: ColumnMap | str | None = None  # For tables of ACKs: from our name for a column to the table's

    def __post_init__(self) -> None:
        parse_map(self.column_map)  # A bad map is refused before any work.
        if self.jobs is not None and not (isinstance(self.jobs, int) and 1 <= self.jobs <= MOST_JOBS):
            raise UsageError(f"The number of jobs is {self.jobs!r}. Give 1 to {MOST_JOBS}, or none for one a core.")

    @cached_property
    def options(self) -> Options:
        """Return the options of a replay, with the capacity of the files that no label names."""
        return Options(self.paced, split_capacity(self.capacity_mbps)[0], self.jitter_us, self.force)

    @cached_property
    def mbps_by_label(self) -> dict[str, float]:
        return split_capacity(self.capacity_mbps)[1]

    @cached_property
    def pattern(self) -> LabelPattern:
        return LabelPattern(self.labels)

    @property
    def selection(self) -> Selection:
        return self.flow if isinstance(self.flow, Selection) else Selection.parse(self.flow, self.force)

    @property
    def predicts(self) -> bool:
        """Unless the user chose, a server's many flows are only replayed, because predictions would take long."""
        every_flow = self.selection.every and not self.selection.names_an_end
        return not every_flow if self.predict is None else bool(self.predict)

    @property
    def changes_rows(self) -> bool:
        """Say whether these settings ask for something that saved rows cannot give."""
        other_flows = self.flow != Settings.flow or self.scheduler
        return bool(other_flows or self.options != Options() or self.mbps_by_label or self.predict is not None)
