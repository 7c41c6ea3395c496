"""The one check that no output takes the place of an input, or of another output."""

import os
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress

from searchtrace.model.errors import InputError, UsageError
from searchtrace.reading.inputs.readers import reader_for
from searchtrace.reading.sources.compression import ARCHIVE_NAME
from searchtrace.reading.sources.discover import CAPTURE_NAME
from searchtrace.reading.sources.given import source_for
from searchtrace.system.atomic import BEFORE_WRITING, is_device


def check_outputs(inputs: Sequence[str], outputs: Sequence[str], earlier: Sequence[str] = ()) -> None:
    """Refuses an output that is an input, any recording, another output, or one of those written `earlier`.

    Folders and globs need no listing: only recordings and archives are read from them, and those are always refused.
    """
    read = {_identity(name): name for name in map(os.path.expanduser, inputs) if os.path.isfile(name)}
    taken = set(map(_identity, earlier))
    for output in outputs:
        if is_device(output):
            continue
        if kind := _kind_of_recording(output):
            raise UsageError(f"{output} is a {kind}, and would be overwritten. Name another file.")
        if (identity := _identity(output)) in read:
            raise UsageError(f"Writing {output} would overwrite the input {read[identity]}. Name another file.")
        if identity in taken:
            raise UsageError(f"Two outputs would be written to {output}. Give each a file of its own.")
        taken.add(identity)


@contextmanager
def protecting(inputs: Sequence[str], outputs: Iterable[str]) -> Iterator[None]:
    """Checks the outputs at once. Those whose names are made later, such as figures, are checked when written."""
    check_outputs(inputs, list(outputs))
    written: list[str] = []

    def check(output: str) -> None:
        check_outputs(inputs, [output], written)
        written.append(output)

    token = BEFORE_WRITING.set(check)
    try:
        yield
    finally:
        BEFORE_WRITING.reset(token)


def _identity(path: str) -> Hashable:
    """It is the same for every name of a file, also through links, and whether or not the file exists yet."""
    try:
        found = os.stat(path)
    except (OSError, ValueError):
        return os.path.normcase(os.path.realpath(path))
    return found.st_dev, found.st_ino


def _kind_of_recording(path: str) -> str | None:
    if not os.path.isfile(path):
        return None
    with suppress(InputError):
        return reader_for(source_for(os.path.abspath(path))).kind
    target = os.path.realpath(path)
    return "capture or an archive" if CAPTURE_NAME.search(target) or ARCHIVE_NAME.search(target) else None
