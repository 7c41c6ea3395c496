"""Turns what a user gives into names and Sources. A new kind of Source is recognised here."""

import io
import os
import stat
import sys
from collections.abc import Iterable
from functools import partial
from typing import Any, TypeAlias

from searchtrace.model.errors import InputError, UsageError
from searchtrace.reading.sources.source import LocalFile, Source, SourceMaker, explaining
from searchtrace.reading.sources.url import parse_url

PathLike: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = PathLike | Iterable[PathLike]


def source_for(given: Any) -> Source:
    """A path, a URL, `-`, an open binary file, a DataFrame or a scapy packet list."""
    if hasattr(given, "to_csv"):
        has_named_index = given.index.name is not None and given.index.name not in getattr(given, "columns", ())
        return _spooled(io.BytesIO(given.to_csv(index=has_named_index).encode()), "<frame>")
    if not isinstance(given, str | bytes | os.PathLike):
        name = getattr(given, "name", None) if hasattr(given, "read") else "<packets>"
        return _spooled(given, name if isinstance(name, str) else "<file>")
    if given == "-":
        return _spooled(sys.stdin.buffer, "-")
    name = os.fsdecode(given)
    if "\0" in name:
        raise UsageError("The path holds a zero byte. Give a capture's content as io.BytesIO(data).")
    if url := parse_url(name):
        from searchtrace.reading.sources import remote  # Late, as below

        return remote.download(url)
    with explaining(name):
        path = os.path.abspath(os.path.expanduser(name))
        if stat.S_ISREG(os.stat(path).st_mode):
            return LocalFile(path, name)
        with open(path, "rb") as pipe:
            return _spooled(pipe, name)


def maker_for(name: str) -> SourceMaker:
    """For a worker, which has neither our pipes nor, on a cluster, our working folder."""
    if name == "-" or (os.path.exists(name) and not os.path.isfile(name)):
        return partial(already_made, source_for(name))
    return partial(LocalFile, os.path.abspath(name), name)


def already_made(source: Source) -> Source:
    return source


def refusal(kind: type[InputError], problem: str) -> SourceMaker:
    """For an input that is known to be bad, so that it gets its row like any other."""
    return partial(_refuse, kind, problem)


def _refuse(kind: type[InputError], problem: str) -> Source:
    raise kind(problem)


def _spooled(given: Any, name: str) -> Source:
    from searchtrace.reading.sources.spooled import Spooled  # Late, because start-up is half of a short run

    return Spooled(given, name)


def path_names(paths: Paths) -> list[str]:
    try:
        return [os.fsdecode(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    except TypeError:
        raise UsageError("Give a file, a folder or a glob, or a list of them.") from None
