"""--label: parts of a file's path become columns."""

import os
import re
from collections.abc import Sequence

from searchtrace.model.columns import (
    DOWNLOADS,
    GRID_PREFIX,
    RESULT,
    SUMMARY,
    WHATIF_SUMMARY,
    label_collision,
    plain_text,
)
from searchtrace.model.errors import UsageError

SUFFIXES = re.compile(r"(\.(pcap\d*|pcapng\d*|cap|dmp|s?qlog|csv|tsv|txt|log|gz|xz|bz2|zst))+$", re.IGNORECASE)
EXAMPLE = "Write it like '{link}/{setup}/run{run}'."
TAKEN = {column.name for column in RESULT + DOWNLOADS + SUMMARY + WHATIF_SUMMARY}


class LabelPattern:
    """A pattern matches the end of a path, with or without its suffixes. {name} and * stay within one folder name."""

    def __init__(self, pattern: str | None) -> None:
        self.names: list[str] = []
        pieces = re.split(r"(\{[^{}]*\}|\*)", (pattern or "").strip().removeprefix("./").strip("/"))
        parts = [self._wildcard(piece) if at % 2 else re.escape(piece) for at, piece in enumerate(pieces)]
        if pattern is not None and (not self.names or set("".join(pieces[::2])) & set("{}")):
            raise UsageError(f"The label pattern '{pattern}' has no {{name}}, or a stray brace. {EXAMPLE}")
        if "" in pieces[2:-1:2]:
            raise UsageError(f"The label pattern '{pattern}' has two names with nothing between. {EXAMPLE}")
        self._regex = re.compile("".join(parts), re.DOTALL)
        self._depth = "".join(pieces).count("/") + 1

    def _wildcard(self, piece: str) -> str:
        name = piece[1:-1].strip()
        if piece == "*":
            return "[^/]*"
        if name in self.names:
            return f"(?P={name})"
        if not name.isidentifier():
            raise UsageError(f"'{name}' cannot be a label. Use letters, digits and _, starting with a letter.")
        if name.lower() in TAKEN | {other.lower() for other in self.names} or name.lower().startswith(GRID_PREFIX):
            raise label_collision(name)
        self.names.append(name)
        return f"(?P<{name}>[^/]+?)"

    def _match(self, path: str) -> dict[str, str] | None:
        tail = "/".join(path.replace(os.sep, "/").split("/")[-self._depth :])
        # Any other suffix is dropped only if it is not the fraction of a number, as in loss0.5.
        stem = SUFFIXES.sub("", tail) if SUFFIXES.search(tail) else re.sub(r"\.[A-Za-z]\w*$", "", tail)
        found = self._regex.fullmatch(stem) or self._regex.fullmatch(tail)
        return {name: plain_text(value) for name, value in found.groupdict().items()} if found else None

    def apply(self, files: Sequence[tuple[str, str]]) -> list[dict[str, str] | None]:
        """Return each file's labels, or None if it does not match. A file is a name and the folder it was found in."""
        if not self.names:
            return [{} for _ in files]
        within = [self._match(os.path.relpath(name, root)) if root else None for name, root in files]
        # Where the pattern fits inside a folder, a shallower file must not borrow that folder's own name.
        fitting = {root for (_, root), labels in zip(files, within, strict=True) if labels}
        return [
            labels if root in fitting else self._match(os.path.abspath(name))
            for (name, root), labels in zip(files, within, strict=True)
        ]
