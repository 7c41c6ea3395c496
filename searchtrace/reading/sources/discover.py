"""From the files, folders, globs and URLs that a user names to a list of inputs."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from searchtrace.model.errors import InputError
from searchtrace.reading.sources import remote
from searchtrace.reading.sources.archive import Archive
from searchtrace.reading.sources.compression import ARCHIVE_NAME, TAR_BLOCK_BYTES, WORKBOOK_NAME, is_archive
from searchtrace.reading.sources.given import maker_for, refusal
from searchtrace.reading.sources.source import SourceMaker, Stream
from searchtrace.reading.sources.url import WEB, Url, parse_url, shown

CAPTURE_NAME = re.compile(r"\.(pcap|pcapng|cap|dmp|s?qlog)\d*(\.(gz|xz|bz2|zst|lz4))?$", re.IGNORECASE)


class Input(NamedTuple):
    name: str  # As the user would type it
    root: str = ""  # The folder that it was found in
    required: bool = True  # If it turns out to be no capture or log, that is an error.
    problem: str = ""
    url: Url | None = None

    def resolve(self) -> SourceMaker | Archive:
        """Call it once: it drains a pipe. A file that the user named, or whose name says so, may be an archive."""
        if self.problem:
            return refusal(InputError, self.problem)
        maker = partial(remote.download, self.url) if self.url else maker_for(self.name)
        says_archive, says_other = ARCHIVE_NAME.search(self.name), CAPTURE_NAME.search(self.name)
        if says_archive or (self.required and not says_other and not WORKBOOK_NAME.search(self.name)):
            if self.url:
                archive = Archive(self.name, self.name, partial(remote.streaming, self.url))
                if says_archive:  # A look would cost a request for each, before any worker starts.
                    return archive
            else:
                identity = os.path.abspath(self.name) if os.path.isfile(self.name) else None
                archive = Archive(self.name, identity, partial(_open, maker))
            with suppress(InputError), archive.open() as stream:  # Its task will meet the error again.
                if is_archive(stream.read(TAR_BLOCK_BYTES)):
                    return archive
        return maker

    @property
    def must_be_read(self) -> bool:
        """A file with an archive's name that proves to be none is damaged, and no stray file."""
        return self.required or bool(ARCHIVE_NAME.search(self.name))


def _open(maker: SourceMaker) -> AbstractContextManager[Stream]:
    return maker().open()


def natural_key(text: str) -> list[tuple[int, int, str]]:
    """run2 sorts before run10."""
    parts = re.split(r"([0-9]{1,30})", text)
    return [(0, int(part), part) if at % 2 else (1, 0, part) for at, part in enumerate(parts)]


def path_key(path: str) -> list[list[tuple[int, int, str]]]:
    """The order in which a folder is walked."""
    return [natural_key(part) for part in path.split("/")]


def discover(paths: Sequence[str]) -> list[Input]:
    """In the order given, and in natural order within a folder or glob. Each file comes once."""
    found: dict[str, Input] = {}
    for path in map(os.path.expanduser, paths):
        if url := parse_url(path):
            for item in _at_url(url):
                found.setdefault((item.url or url).whole, item)
            continue
        is_pattern = not os.path.lexists(path) and glob.escape(path) != path
        matches = sorted(glob.glob(path, recursive=True), key=natural_key) if is_pattern else []
        for match in matches or [path]:
            required = not matches or bool(CAPTURE_NAME.search(match))
            for item in _walk(match, match, set()) if os.path.isdir(match) else [Input(match, "", required)]:
                # Links to one file under two names are two runs: the names carry the labels.
                found.setdefault(os.path.abspath(item.name), item)
    if not any(item.url or item.name == "-" or os.path.lexists(item.name) for item in found.values()):
        raise InputError(f"There is no file in {', '.join(map(shown, paths)) or 'the list of paths'}. Check the path.")
    return list(_told_apart(found.values()))


def _at_url(url: Url) -> list[Input]:
    try:
        listed = remote.listing(url)
    except InputError as error:
        return [Input(url.name, problem=str(error), url=url)]
    if listed is None:
        return [Input(url.name, url=url)]
    listed.sort(key=lambda item: path_key(item[0].name))
    return [Input(one.name, root, bool(CAPTURE_NAME.search(one.name)), url=one) for one, root in listed]


def _told_apart(inputs: Iterable[Input]) -> Iterator[Input]:
    """URLs that differ only in their queries would have one name."""
    seen = Counter[str]()
    for item in inputs:
        seen[item.name] += 1
        name = f"{item.name}#{seen[item.name]}"
        yield item._replace(name=name, url=replace(item.url, name=name)) if item.url and seen[item.name] > 1 else item


def is_one_file(path: str) -> bool:
    """And neither a folder, a glob nor an archive."""
    if url := parse_url(path):
        is_named = url.scheme in WEB or [item.name for item in _at_url(url)] == [url.name]
        return is_named and not isinstance(Input(url.name, url=url).resolve(), Archive)
    if os.path.isfile(path):
        return not isinstance(Input(path).resolve(), Archive)
    return path == "-" or (os.path.exists(path) and not os.path.isdir(path))


def _walk(folder: str, root: str, above: set[str]) -> Iterator[Input]:
    if (real := os.path.realpath(folder)) in above:
        return
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: natural_key(entry.name))
    except OSError as error:
        yield Input(folder, root, problem=f"{folder} cannot be listed: {error.strerror}. Check its permissions.")
        return
    for entry in entries:
        says_capture = bool(CAPTURE_NAME.search(entry.name))
        if entry.name.startswith("."):
            continue
        if os.path.isdir(entry.path):
            yield from _walk(entry.path, root, above | {real})
        elif os.path.isfile(entry.path) or (says_capture and not os.path.exists(entry.path)):
            yield Input(entry.path, root, says_capture)
