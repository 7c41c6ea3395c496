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


def check_free(labels: Sequence[str], needed: Iterable[str]) -> None:
    """A label may take the place of some columns, but not of one that tells rows apart."""
    for name in needed:
        if name in labels:
            raise UsageError(
                f"The label '{name}' would replace the column that tells the {name}s apart. Call it '{{setup}}', say."
            )


def _remedy(name: str, labels: Sequence[str], columns: Sequence[str]) -> str:
    remedy = suggest(name, labels) if labels else "Make labels with --label."
    nearest = difflib.get_close_matches(name.lower(), columns, n=1, cutoff=0.75) or ["dst"]
    return remedy + f" A result column, such as {nearest[0]}, will do too." * bool(columns)
