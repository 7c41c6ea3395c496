"""A rule's notes as the page's table of tests, and which of the noted numbers share a panel."""

import math
from numbers import Real
from typing import Any

import numpy as np

from searchtrace.model.arrays import Array
from searchtrace.present.page.curves import ShownFlow
from searchtrace.present.page.store import Data, Store
from searchtrace.rules.base import RuleRun

UNITS = ("us", "ms", "s", "bytes", "mbps", "segments", "rtts")  # As the last word of a name
COUNTERS = ("round", "bin")  # They say where a test stands, and are not what it compared.
LIMIT_WORDS = ("thresh", "limit", "needed")  # A number with one of these in its name is drawn as a threshold.
TRAIN = "train"  # HyStart's second test has the unit of its first, and another scale.


def tests_data(flow: ShownFlow, run: RuleRun, store: Store) -> Data | None:
    if not run.notes:
        return None
    index = np.array([at for at, _ in run.notes])
    notes, columns = list[Data](), {}
    for at, name in enumerate(dict.fromkeys(name for _, noted in run.notes for name in noted)):
        columns[f"note{at}"], words = _column([noted.get(name) for _, noted in run.notes])
        notes.append({"name": name, "column": f"note{at}", "words": words})
    acks = flow.analysis.trace.acks
    table = store.table(acks["time_us"][index] + flow.shift_us, frame=acks["frame"][index], **columns)
    numbers = [note["name"] for note in notes if note["words"] is None and note["name"] not in COUNTERS]
    groups = _groups(numbers, by_train=bool(run.exit and run.exit.trigger == TRAIN))
    return {"table": table, "notes": notes, "groups": groups}


def _column(values: list[Any]) -> tuple[Array, list[str] | None]:
    """Return the numbers, with NaN where there is none. Any other values become places in a list of words."""
    kinds: set[Any] = set(map(type, values)) - {type(None)}
    if all(kind is not bool and issubclass(kind, Real) for kind in kinds):
        numbers = np.array(values, float)
        return np.where(np.isfinite(numbers), numbers, math.nan), None
    places: dict[str, int] = {}
    codes = [math.nan if value is None else places.setdefault(_as_words(value), len(places)) for value in values]
    return np.array(codes, float), list(places)


def _as_words(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool | np.bool_) else str(value)


def _groups(names: list[str], by_train: bool) -> list[Data]:
    """Numbers of one unit belong together. The group that decided comes first, as far as the names can tell."""
    groups: dict[tuple[str, bool], list[str]] = {}
    for name in names:
        last_word = name.rpartition("_")[2]
        groups.setdefault((last_word if last_word in UNITS else "", name.startswith(TRAIN)), []).append(name)

    def limits(names: list[str]) -> list[str]:
        return [name for name in names if any(word in name for word in LIMIT_WORDS)]

    order = sorted(groups, key=lambda key: (not limits(groups[key]), key[1] != by_train))
    return [{"unit": key[0], "names": groups[key], "limits": limits(groups[key])} for key in order]
