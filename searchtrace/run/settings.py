"""How a batch is to run."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from searchtrace.evaluate.options import Options
from searchtrace.run.capacities import split_capacity
from searchtrace.run.jobs import checked_jobs


@dataclass(frozen=True)
class Settings:
    """What `batch`, `sweep` and `report` have in common."""

    labels: str | None = None
    flow: str | int = "largest"
    paced: bool = False
    capacity_mbps: Any = None  # Given as a Capacity. What stays here is the rate of files that no label names.
    jobs: int | None = None
    scheduler: Any = None
    cache: bool = True
    progress: Callable[[int, int], None] | None = None  # Files done, files in all
    on_wait: Callable[[str], None] = warnings.warn  # Told what a batch that stands still is waiting for
    jitter_us: int = 0
    mbps_by_label: Mapping[str, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if isinstance(self.capacity_mbps, Mapping):
            usual, by_label = split_capacity(self.capacity_mbps)
            object.__setattr__(self, "capacity_mbps", usual)
            object.__setattr__(self, "mbps_by_label", by_label)

    @property
    def options(self) -> Options:
        return Options(self.paced, self.capacity_mbps, self.jitter_us)

    @property
    def changes_rows(self) -> bool:
        """Whether it asks for something that saved rows cannot give."""
        return bool(self.flow != Settings.flow or self.options != Options() or self.mbps_by_label or self.scheduler)

    def checked_jobs(self) -> int | None:
        return checked_jobs(self.jobs)
