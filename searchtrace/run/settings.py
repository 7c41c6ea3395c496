"""How the pipeline is to run, whatever its jobs."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from searchtrace.evaluate.options import Options
from searchtrace.model.errors import UsageError
from searchtrace.reading.inputs.selection import Selection

MOST_JOBS = 1024


@dataclass(frozen=True)
class Settings:
    labels: str | None = None
    flow: str | int | Selection = "largest"
    paced: bool = False
    capacity_mbps: Any = None  # Given as a Capacity. What stays here is the rate of files that no label names.
    jobs: int | None = None  # Processes, as in -j. None is one for each core.
    scheduler: Any = None
    cache: bool = True
    progress: Callable[[int, int], None] | None = None  # Done, and in all
    on_wait: Callable[[str], None] = warnings.warn  # Told what a run that stands still is waiting for
    jitter_us: int = 0
    force: bool = False
    mbps_by_label: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.jobs is not None and not (isinstance(self.jobs, int) and 1 <= self.jobs <= MOST_JOBS):
            raise UsageError(f"The number of jobs is {self.jobs!r}. Give 1 to {MOST_JOBS}, or none for one a core.")
        if isinstance(self.capacity_mbps, Mapping):
            from searchtrace.run.capacities import split_capacity  # Late, because start-up is half of a short run

            usual, by_label = split_capacity(self.capacity_mbps)
            object.__setattr__(self, "capacity_mbps", usual)
            object.__setattr__(self, "mbps_by_label", by_label)

    @property
    def options(self) -> Options:
        return Options(self.paced, self.capacity_mbps, self.jitter_us, self.force)

    @property
    def selection(self) -> Selection:
        return self.flow if isinstance(self.flow, Selection) else Selection.parse(self.flow, self.force)

    @property
    def changes_rows(self) -> bool:
        """Whether it asks for something that saved rows cannot give."""
        return bool(self.flow != Settings.flow or self.options != Options() or self.mbps_by_label or self.scheduler)
