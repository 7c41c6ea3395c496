"""The files, folders and globs that a caller names."""

import os
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, TypeAlias

from searchtrace.api.path_model import PathModel
from searchtrace.model.errors import UsageError
from searchtrace.path.model import SimulatedPath
from searchtrace.path.typed import is_typed, typed_path

PathLike: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = PathLike | Iterable[PathLike]


def path_names(paths: Paths) -> list[str]:
    try:
        return [os.fsdecode(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    except TypeError:
        raise UsageError("Give a file, a folder or a glob, or a list of them.") from None


def path_if_typed(item: Any) -> Any:
    """Make a PathModel or its text into the path to simulate. Anything else stays as it is."""
    if isinstance(item, PathModel):
        return item._path
    return typed_path(item) if isinstance(item, str) and is_typed(item) else item


def with_names(items: Iterable[Any], noun: str = "path") -> list[Any]:
    """The items, in which each path that was made by hand has a name that tells it from the others."""
    return [
        replace(item, spelled=f"<{noun} {at}>") if isinstance(item, SimulatedPath) and not item.spelled else item
        for at, item in enumerate(items, 1)
    ]


def files_and_paths(given: Any, noun: str = "path") -> list[str | SimulatedPath]:
    items = map(path_if_typed, given if isinstance(given, Iterable) and not isinstance(given, str) else [given])
    return with_names((item if isinstance(item, SimulatedPath) else path_names([item])[0] for item in items), noun)
