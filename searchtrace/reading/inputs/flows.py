"""From what a user gives to its flows. The Python API and the commands both go through here."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from searchtrace.model.columns import Row
from searchtrace.model.errors import InputError
from searchtrace.model.trace import Trace
from searchtrace.reading.capture.survey import Progress
from searchtrace.reading.inputs.capture_recording import CaptureRecording
from searchtrace.reading.inputs.gathered import Pending
from searchtrace.reading.inputs.readers import open_recording
from searchtrace.reading.inputs.recording import Recording
from searchtrace.reading.inputs.rotation import group_parts
from searchtrace.reading.inputs.selection import Selection
from searchtrace.reading.sources.given import source_for
from searchtrace.reading.sources.source import Source

Found = TypeVar("Found")
OnError = Callable[[InputError], None]  # Told of a bad file. If it returns, the other files go on.


class Whence(NamedTuple):
    """What a flow's result says of its recording."""

    name: str
    part_count: int
    connection_count: int

    @classmethod
    def of(cls, recording: Recording) -> "Whence":
        return cls(recording.name, len(recording.sources), recording.connection_count)


class ChosenFlow(NamedTuple):
    whence: Whence
    trace: Trace
    selection: Selection

    @property
    def name(self) -> str:
        return self.whence.name

    @property
    def title(self) -> str:
        """The name, with the flow's ends if several flows may have been chosen."""
        return f"{self.name} {self.trace.endpoints}" if self.selection.every and self.trace.endpoints.src else self.name


def _stop(error: InputError) -> None:
    raise error


def open_recordings(
    given: Sequence[Any], on_error: OnError = _stop, progress: Progress | None = None
) -> Iterator[Recording]:
    """Each file is its own recording, unless it continues another.

    To know that, all are opened before this returns. A bad file is still reported only when its turn comes.
    """

    def attempt(parts: Iterable[Source]) -> Recording | InputError:
        try:
            recording = open_recording(list(parts), progress)
        except InputError as error:
            return error
        if len(given) > 1:
            recording.release()
        return recording

    opened = [attempt(map(source_for, [item])) for item in given]
    read = {index: item for index, item in enumerate(opened) if not isinstance(item, InputError)}
    names = [read[index].name if index in read else "" for index in range(len(opened))]
    crossings = [read[index].crossings if index in read else None for index in range(len(opened))]
    joined = [
        opened[group[0]] if len(group) == 1 else attempt(read[index].sources[0] for index in group)
        for group in group_parts(names, crossings)
    ]
    return _in_turn(joined, on_error)


def _in_turn(opened: list[Recording | InputError], on_error: OnError) -> Iterator[Recording]:
    while opened:  # Each is let go once it has had its turn.
        if isinstance(item := opened.pop(0), InputError):
            on_error(item)
        else:
            yield item


def pending_flows(
    recording: Recording, selection: Selection, past_loss: bool
) -> tuple[int, Iterator[tuple[int, Pending]]]:
    """How many flows there are to share among workers, and the chosen flows. Only a capture has any to share."""
    if isinstance(recording, CaptureRecording):
        return recording.pending(selection, past_loss)
    return 1, recording.traces(selection, past_loss)


def rebuilt_flow_rows(recording: Recording) -> Iterator[Row]:
    """The rows of `flows`, with none left as not-rebuilt."""
    return recording.flow_rows(rebuild_all=True) if isinstance(recording, CaptureRecording) else recording.flow_rows()


def each_flow(
    recordings: Iterable[Recording],
    selection: Selection,
    work: Callable[[ChosenFlow], Found],
    *,
    past_loss: bool = True,
    on_error: OnError = _stop,
) -> Iterator[Found]:
    """What `work` makes of each chosen flow, in order of their start. Only that is kept, not the Trace."""
    for recording in recordings:
        try:
            traces = recording.traces(selection, past_loss)
            found = {number: work(ChosenFlow(Whence.of(recording), trace, selection)) for number, trace in traces}
        except InputError as error:
            on_error(error)
            continue
        yield from (found[number] for number in sorted(found))
