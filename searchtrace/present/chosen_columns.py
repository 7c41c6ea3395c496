"""--columns: which of a table's columns are written, and in what order."""

import fnmatch
import re
from collections.abc import Sequence

from searchtrace.model.columns import RESULT, WHATIF, Column
from searchtrace.model.errors import UsageError, suggest

# What `short` stands for, in the tables that are too wide to read
SHORT = {
    RESULT: (
        *("file", "rule", "exit_s", "goodput_mbps", "headroom_rtts", "headroom_at_least_s", "verdict", "avoids_loss"),
        *("predicted_exit_s", "predicted_goodput_mbps", "predicted_headroom_rtts", "predicted_headroom_at_least_s"),
        *("predicted_verdict", "predicted_avoids_loss", "exact", "dst", "dport"),
    ),
    WHATIF: (
        *("file", "rule", "sender", "size_mb", "status", "predicted_s", "predicted_low_s", "predicted_high_s"),
        *("recorded_s", "predicted_resends", "predicted_exit_s", "self_check_error", "dst", "dport", "response"),
    ),
}
SHORT_COUNT = 12  # Any other table has its main columns first, so `short` is that many of them.


def chosen_columns(text: str | None, columns: Sequence[Column]) -> tuple[Column, ...]:
    """The columns that the text names, each once; or all of them if there is no text."""
    if text is None:
        return tuple(columns)
    by_name = {column.name.lower(): column for column in columns}
    chosen = []
    for name in re.findall(r"""[^,;\s'"\[\]]+""", text.lower()):
        if name == "short" and name not in by_name:
            chosen += _short(columns)
        elif column := by_name.get(name) or by_name.get(name.replace("-", "_")):
            chosen.append(column)
        elif matches := fnmatch.filter(by_name, "*" if name == "all" else name):
            chosen += [by_name[match] for match in matches]
        else:
            raise UsageError(f"This table has no column '{name}'. {suggest(name, [*by_name, 'short'])}")
    if not chosen:
        raise UsageError("--columns names no column. Give names with commas between them, or short.")
    return tuple(dict.fromkeys(chosen))


def _short(columns: Sequence[Column]) -> list[Column]:
    """Labels and a grid's values stay, since they tell the rows apart."""
    by_name = {column.name: column for column in columns}
    for declared, (first, *rest) in SHORT.items():
        if (names := {column.name for column in declared}) <= by_name.keys():
            return [by_name[name] for name in (first, *(name for name in by_name if name not in names), *rest)]
    return list(columns[:SHORT_COUNT])
