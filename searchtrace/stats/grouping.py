"""--by: the labels and columns that rows are grouped by."""

import difflib
from collections.abc import Iterable, Sequence

from searchtrace.model.errors import UsageError, suggest


def check_grouping(by: str | Sequence[str] | None, labels: Sequence[str], columns: Iterable[object] = ()) -> list[str]:
    """The names in `by`, as the labels or the columns spell them."""
    known = list(dict.fromkeys([*labels, *map(str, columns)]))
    spelt = {name.lower(): name for name in known} | {name: name for name in known}
    names = []
    for name in (name.strip() for item in ([by] if isinstance(by, str) else by or ()) for name in str(item).split(",")):
        if not (found := spelt.get(name) or spelt.get(name.lower().replace("-", "_"))):
            raise UsageError(f"There is no label '{name}' to group by. {_remedy(name, labels, known[len(labels) :])}")
        names.append(found)
    return list(dict.fromkeys(names))


def _remedy(name: str, labels: Sequence[str], columns: Sequence[str]) -> str:
    remedy = suggest(name, labels) if labels else "Make labels with --label."
    nearest = difflib.get_close_matches(name.lower(), columns, n=1, cutoff=0.75) or ["dst"]
    return remedy + f" A result column, such as {nearest[0]}, will do too." * bool(columns)
