"""From what a user gives to open recordings, for those who list their flows or keep them."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any

from searchtrace.model.errors import InputError
from searchtrace.reading.capture.survey import Progress
from searchtrace.reading.inputs.readers import reader_for
from searchtrace.reading.inputs.recording import Recording
from searchtrace.reading.inputs.rotation import group_parts
from searchtrace.reading.sources.given import source_for
from searchtrace.reading.sources.source import Source

OnError = Callable[[InputError], None]  # Told of a bad file. If it returns, the other files go on.
LabelsOf = Callable[[Sequence[str]], Sequence[Hashable]]  # For the files' names


def _stop(error: InputError) -> None:
    raise error


def open_recordings(
    given: Sequence[Any], on_error: OnError = _stop, progress: Progress | None = None, labels_of: LabelsOf | None = None
) -> Iterator[Recording]:
    """Each file is its own recording, unless it continues another with the same labels.

    To know that, all are opened before this returns. A bad file is still reported only when its turn comes.
    """

    def attempt(parts: Iterable[Source]) -> Recording | InputError:
        try:
            sources = list(parts)
            recording = reader_for(sources[0])(sources, progress)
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
        for group in group_parts(names, crossings, labels_of(names) if labels_of else None)
    ]
    return _in_turn(joined, on_error)


def _in_turn(opened: list[Recording | InputError], on_error: OnError) -> Iterator[Recording]:
    while opened:  # Each is let go once it has had its turn.
        if isinstance(item := opened.pop(0), InputError):
            on_error(item)
        else:
            yield item
