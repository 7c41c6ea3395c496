"""The files, folders and globs that a caller names."""

import os
from collections.abc import Iterable
from typing import TypeAlias

from searchtrace.model.errors import UsageError

PathLike: TypeAlias = str | os.PathLike[str]
Paths: TypeAlias = PathLike | Iterable[PathLike]


def path_names(paths: Paths) -> list[str]:
    try:
        return [os.fsdecode(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    except TypeError:
        raise UsageError("Give a file, a folder or a glob, or a list of them.") from None
