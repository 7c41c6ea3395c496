"""Columns for compiled loops. NumPy pays for each call and a loop for each row, so short flows need loops.

A vector is librt's packed array. Compiled code reads it as C would, and plain Python as it reads a list.

Plain Python must pass compiled code arrays, and never a vector: mypyc 2.5 does not free one that comes as an argument.
"""

from math import sqrt
from typing import Any, Final, TypeAlias

import numpy as np
from librt.vecs import vec
from mypy_extensions import i64

from searchtrace.model.arrays import Array

Ints: TypeAlias = "vec[i64]"
Floats: TypeAlias = "vec[float]"
Flags: TypeAlias = "vec[bool]"

_INT: Final = np.dtype(np.int64)
_FLOAT: Final = np.dtype(np.float64)
_FLAG: Final = np.dtype(bool)
_packed: Final = np.ascontiguousarray
_view: Final[Any] = np.frombuffer


def ints(values: Array) -> Ints:
    """Copy an array into a vector. True and False become 1 and 0."""
    return vec[i64](_packed(values, _INT))


def floats(values: Array) -> Floats:
    return vec[float](_packed(values, _FLOAT))


def int_array(values: Ints, kind: Any = _INT) -> Array:
    """View a vector as a read-only array, with no copy. `kind` may be a record of several whole numbers."""
    found: Array = _view(values, kind)
    return found


def float_array(values: Floats) -> Array:
    found: Array = _view(values, _FLOAT)
    return found


def flag_array(values: Flags) -> Array:
    found: Array = _view(values, _FLAG)
    return found


def filled(count: i64, value: i64 = 0) -> Ints:
    return vec[i64]([value] * count)


def room(count: i64) -> Ints:
    """Make an empty vector that can take so many values without moving."""
    return vec[i64](capacity=count)


def unset(count: i64) -> Flags:
    return vec[bool]([False] * count)


def take(values: Ints, places: Ints) -> Ints:
    return vec[i64]([values[at] for at in places])


def least(values: Ints) -> i64:
    found = values[0]
    for value in values:
        found = min(found, value)
    return found


def most(values: Ints) -> i64:
    found = values[0]
    for value in values:
        found = max(found, value)
    return found


def count_below(rising: Ints, limit: i64) -> i64:
    """Count the values below the limit, as bisect_left does."""
    low: i64 = 0
    high = len(rising)
    while low < high:
        middle = (low + high) >> 1
        if rising[middle] < limit:
            low = middle + 1
        else:
            high = middle
    return low


def count_until(rising: Ints, limit: i64) -> i64:
    """Count the values up to and at the limit, as bisect_right does."""
    return count_below(rising, limit + 1)


def counts_until(rising: Ints, rising_limits: Ints) -> Ints:
    counts = filled(len(rising_limits))
    count: i64 = 0
    for i in range(len(rising_limits)):
        while count < len(rising) and rising[count] <= rising_limits[i]:
            count += 1
        counts[i] = count
    return counts


def mean_and_spread(values: Floats) -> tuple[float, float]:
    """Return the mean and the standard deviation."""
    total = squares = 0.0
    for value in values:
        total += value
    mean = total / float(len(values))
    for value in values:
        squares += (value - mean) * (value - mean)
    return mean, sqrt(squares / float(len(values)))
