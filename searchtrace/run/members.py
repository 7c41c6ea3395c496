"""The files in archives. They are made as workers come free, so that only a few members are held at once."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from searchtrace.model.errors import InputError, UnknownFormatError
from searchtrace.reading.inputs.readers import reader_for
from searchtrace.reading.sources.archive import Archive
from searchtrace.reading.sources.archive_kind import ARCHIVE_NAME
from searchtrace.reading.sources.discover import CAPTURE_NAME
from searchtrace.reading.sources.given import already_made, refusal
from searchtrace.reading.sources.member import BrokenArchiveError, Member
from searchtrace.reading.sources.source import SourceMaker
from searchtrace.run.one_file import File, Place


class Members(NamedTuple):
    """A File for each member of one archive, and one that fails if the archive does."""

    at: int
    archive: Archive

    @property
    def name(self) -> str:
        return self.archive.name

    def files(self) -> Iterator[tuple[Place, File]]:
        try:
            for number, member in enumerate(self.archive.members()):
                place, name = Place(self.at, member.path, number), f"{self.name}/{member.path}"
                try:
                    file = self._file(name, member)
                except BrokenArchiveError as error:
                    yield place, File(name, (refusal(InputError, str(error)),))
                    return
                yield place, file
        except InputError as error:
            yield Place(self.at), File(self.name, (refusal(InputError, str(error)),))

    def _file(self, name: str, member: Member) -> File:
        if member.pieces is None:
            return File(name, (refusal(UnknownFormatError, f"{name} is a link or a device."),), required=False)
        if ARCHIVE_NAME.search(name):
            return File(name, (refusal(InputError, f"{name} is an archive in an archive. Unpack the outer one."),))
        try:
            maker: SourceMaker = partial(already_made, self.archive.hold(member, reader_for))
        except BrokenArchiveError:
            raise
        except InputError as error:
            maker = refusal(type(error), str(error))
        return File(name, (maker,), bool(CAPTURE_NAME.search(name)))


class Rejoined(NamedTuple):
    """A File for each rotated capture with parts in these archives. One more pass over them serves for all."""

    groups: Sequence[Sequence[Place]]
    names: Mapping[Place, str]  # Of each group's first part
    archives: Mapping[int, Archive]
    loose: Mapping[Place, SourceMaker]  # The parts that lie outside them

    @property
    def name(self) -> str:
        return ", ".join(archive.name for archive in self.archives.values())

    def files(self) -> Iterator[tuple[Place, File]]:
        held, problem = dict(self.loose), f"{self.name} changed after it was first read. Read it again."
        waiting = {place: group for group in self.groups for place in group}
        try:
            for place, archive, member in self._members():
                if group := waiting.get(place):
                    held[place] = partial(already_made, archive.copy(member))  # Many may wait, so not in memory
                    if all(part in held for part in group):
                        yield group[0], File(self.names[group[0]], tuple(held.pop(part) for part in group))
                        for part in group:
                            del waiting[part]
                if not waiting:
                    return
        except InputError as error:
            problem = str(error)
        for first in waiting.keys() & self.names.keys():
            yield first, File(self.names[first], (refusal(InputError, problem),))

    def _members(self) -> Iterator[tuple[Place, Archive, Member]]:
        """Each archive as far as its last part, because it may be cut off after that."""
        for at, archive in self.archives.items():
            last = max(place.number for group in self.groups for place in group if place.at == at)
            for number, member in zip(range(last + 1), archive.members(), strict=False):
                yield Place(at, member.path, number), archive, member
