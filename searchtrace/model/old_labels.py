"""Labels that an earlier release allowed, and whose names are now those of columns. Such a label takes its place."""

from searchtrace.model.columns import ONCE_FREE, RESULT

_NAMES = [column.name for column in RESULT]
_SINCE_0_3_0 = _NAMES[_NAMES.index("avoids_loss") :]
OLD_LABELS = {*ONCE_FREE, *_SINCE_0_3_0}


def old_labels(names: list[str]) -> set[str]:
    """Those among a table's column names. Only its place tells one from the column: labels stand before `src`."""
    return OLD_LABELS & set(names[: names.index("src")]) if "src" in names else set()
