"""The files in archives. They are made as workers come free, so that only a few members are held at once."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from searchtrace.model.errors import InputError, UnknownFormatError
from searchtrace.reading.inputs.readers import reader_for
from searchtrace.reading.sources.archive import Archive, BrokenArchiveError, Member
from searchtrace.reading.sources.compression import ARCHIVE_NAME
from searchtrace.reading.sources.discover import CAPTURE_NAME
from searchtrace.reading.sources.given import already_made
from searchtrace.reading.sources.source import SourceMaker
from searchtrace.run.one_file import File, Place


class Members(NamedTuple):
    """This yields a File for each member of one archive, and one that fails if the archive does."""

    name: str
    archive: Archive
    place: Place
    required: bool  # If it holds no capture or log, that is an error.
    root: str

    def files(self) -> Iterator[File]:
        try:
            for number, member in enumerate(self.archive.members()):
                place, name = Place(self.place.at, member.path, number), f"{self.name}/{member.path}"
                try:
                    yield self._file(name, place, member)
                except BrokenArchiveError as error:
                    yield File.refused(name, place, error)
                    return
        except InputError as error:
            yield File.refused(self.name, self.place, error)

    def _file(self, name: str, place: Place, member: Member) -> File:
        if member.pieces is None:
            return File.refused(name, place, UnknownFormatError(f"{name} is a link or a device."), required=False)
        if ARCHIVE_NAME.search(name):
            return File.refused(name, place, InputError(f"{name} is an archive in an archive. Unpack the outer one."))
        required = bool(CAPTURE_NAME.search(name))
        try:
            return File(name, (partial(already_made, self.archive.hold(member, reader_for)),), place, required)
        except BrokenArchiveError:
            raise
        except InputError as error:
            return File.refused(name, place, error, required)


class Rejoined(NamedTuple):
    """This yields a File for each rotated capture with parts in these archives, in one more pass over them."""

    groups: Sequence[Sequence[Place]]
    names: Mapping[Place, str]  # Of each group's first part
    archives: Mapping[int, Archive]
    loose: Mapping[Place, SourceMaker]  # The parts that lie outside them

    @property
    def name(self) -> str:
        return ", ".join(archive.name for archive in self.archives.values())

    @property
    def place(self) -> Place:
        return self.groups[0][0]

    def files(self) -> Iterator[File]:
        held, problem = dict(self.loose), f"{self.name} changed after it was first read. Read it again."
        waiting = {place: group for group in self.groups for place in group}
        try:
            for place, archive, member in self._members():
                if group := waiting.get(place):
                    held[place] = partial(already_made, archive.copy(member))  # Many may wait, so not in memory
                    if all(part in held for part in group):
                        yield File(self.names[group[0]], tuple(held.pop(part) for part in group), group[0])
                        for part in group:
                            del waiting[part]
                if not waiting:
                    return
        except InputError as error:
            problem = str(error)
        for first in waiting.keys() & self.names.keys():
            yield File.refused(self.names[first], first, InputError(problem))

    def _members(self) -> Iterator[tuple[Place, Archive, Member]]:
        """Read each archive only as far as its last part, because it may be cut off after that."""
        for at, archive in self.archives.items():
            last = max(place.number for group in self.groups for place in group if place.at == at)
            for number, member in zip(range(last + 1), archive.members(), strict=False):
                yield Place(at, member.path, number), archive, member
