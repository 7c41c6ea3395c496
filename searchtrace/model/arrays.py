"""Small NumPy helpers and type names that several layers share.

A short flow's arrays are so small that the time goes on calls. Where a helper stands for one of NumPy's own functions,
it gives the same result several times sooner.
"""

from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Table = TypeVar("Table")


class Arrays:
    """A table of vectors, with each column as a NumPy array that shares its memory."""

    def __init__(self, table: object) -> None:
        self._table = table

    def __getattr__(self, name: str) -> Array:
        column = np.asarray(getattr(self._table, name))
        column = vars(self)[name] = column.view(bool) if column.itemsize == 1 else column
        return column


def previous(values: Array, first: Any) -> Array:
    """Return each element's predecessor, with `first` in front."""
    shifted = np.empty_like(values)
    shifted[:1] = first
    shifted[1:] = values[:-1]
    return shifted


def run_starts(values: Array) -> Array:
    """Mark where each run of equal values begins."""
    starts = np.empty(len(values), bool)
    starts[:1] = True
    np.not_equal(values[1:], values[:-1], out=starts[1:])
    return starts


def run_ends(values: Array) -> Array:
    """Mark where each run of equal values ends."""
    return run_starts(values[::-1])[::-1]


def steps(values: Array) -> Array:
    """Return the step from each element to the next, as np.diff does."""
    differences: Array = values[1:] - values[:-1]
    return differences


def pieces(counts: Array) -> tuple[Array, Array]:
    """Given how many pieces each item has, return every piece's item and its place in that item."""
    item = np.arange(len(counts)).repeat(counts)
    return item, np.arange(len(item)) - (counts.cumsum() - counts)[item]


def first_true(mask: Array) -> int | None:
    return at if len(mask) and mask[at := int(mask.argmax())] else None


def median(values: Array) -> float:
    """Return the upper median. np.median would import numpy.ma, which costs more than the rest of a small run."""
    return float(np.partition(values, len(values) // 2)[len(values) // 2])


def commonest(values: Array) -> int:
    if 2 * np.count_nonzero(values == values[0]) > len(values):
        return int(values[0])
    distinct, counts = np.unique(values, return_counts=True)
    return int(distinct[counts.argmax()])


def stir(values: Array) -> Array:
    """Spread 64-bit values for use in a hash (the SplitMix64 finalizer)."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    stirred: Array = values ^ (values >> np.uint64(31))
    return stirred


def head(table: Table, count: int) -> Table:
    """Keep the first rows of a dataclass whose fields are columns."""
    return type(table)(**{name: column[:count] for name, column in vars(table).items()})
