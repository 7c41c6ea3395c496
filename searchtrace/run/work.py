"""The part of a batch that differs from one kind of campaign to the next."""

from typing import Protocol

from searchtrace.model.columns import Column, Row
from searchtrace.model.trace import Trace
from searchtrace.path.estimate import PathEstimate


class Work(Protocol):
    """Makes one table. It is pickled for the workers, so a user's rules go in it packed (see shipping.py)."""

    @property
    def columns(self) -> tuple[Column, ...]:
        """`file` first. The batch adds the labels after it."""

    def with_capacity(self, mbps: float) -> "Work":
        """The same work, for a file whose label gives it this rate."""

    def rows(self, name: str, trace: Trace, estimate: PathEstimate) -> list[Row]:
        """Of one flow, fit or not. The batch also tells the user of any `error` and `warnings` in them."""

    def error_rows(self, name: str, cause: str) -> list[Row]:
        """What stands for a file that could not be read. The batch tells the user even if this is empty."""
