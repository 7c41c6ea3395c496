"""What the pipeline does to each flow, and what it hands over to have that done."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

from searchtrace.evaluate.analysis import Analysis, Options, analyze_flow
from searchtrace.model.columns import Column, Row
from searchtrace.model.trace import Trace
from searchtrace.path.estimate import PathEstimate, estimate_path
from searchtrace.reading.inputs.selection import Selection
from searchtrace.rules.base import ExitRule

Found = TypeVar("Found")


class Whence(NamedTuple):
    """This is what the flows of one recording have in common."""

    name: str
    part_count: int
    connection_count: int
    selection: Selection
    options: Options  # With the capacity that was given for one of its labels


@dataclass(frozen=True)
class ChosenFlow:
    """This is one flow as a job gets it, whether or not it is fit to replay."""

    whence: Whence
    trace: Trace
    cached_path: PathEstimate | None
    with_noise: bool

    @cached_property
    def path(self) -> PathEstimate:
        """Fit the flow's path once for all jobs, unless the cache has it."""
        return self.cached_path or estimate_path(self.trace, self.with_noise)

    @property
    def name(self) -> str:
        return self.whence.name

    @property
    def is_fit(self) -> bool:
        return self.trace.is_fit(self.whence.options.force)

    @property
    def title(self) -> str:
        """Return the name, with the flow's ends if several flows may have been chosen."""
        is_one_of_several = self.whence.selection.every and self.trace.endpoints.src
        return f"{self.name} {self.trace.endpoints}" if is_one_of_several else self.name

    def analysis(self, rules: Sequence[ExitRule] = (), keep_errors: bool = False, predict: bool = False) -> Analysis:
        """Replay and judge the rules on this flow. A job that asks for predictions must say that it `simulates`."""
        path = self.path if self.is_fit else None
        analysis = analyze_flow(self.name, self.trace, self.whence.options, rules, path, keep_errors)
        if not predict:
            return analysis
        from searchtrace.predict.exits import with_predictions  # Late, because start-up is half of a short run

        return with_predictions(analysis)


@dataclass(frozen=True)
class Job(Generic[Found]):
    """A job is a function of one flow. Its `work` may run in another process, so only what that returns counts."""

    work: Callable[[ChosenFlow], Found]
    rules: Sequence[ExitRule] = ()  # Those that `work` uses. A user's own need help to reach a worker and come back.
    columns: tuple[Column, ...] = ()  # If `work` gives a list of rows. `file` is first.
    error_rows: Sequence[Row] = ()  # What stands for a file that cannot be read, but for `file` and `error`
    simulates: bool = False  # Only then does the path need its noise.
    past_loss: bool = False  # It needs the ACKs after the first loss, which the cache does not keep.
