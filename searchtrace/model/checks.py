"""Checks of the numbers that several commands take."""

import math
from numbers import Integral, Real
from typing import Any

from searchtrace.model.errors import UsageError

MOST_RESENT_RISE = 0.01  # Of the data, unless the user says. About what a healthy server resends in all.


def is_within(kind: type, value: Any, least: float, most: float = math.inf) -> bool:
    return not isinstance(value, bool) and bool(isinstance(value, kind)) and bool(least <= value <= most)


def check_seed(seed: object) -> None:
    if not isinstance(seed, Integral) or int(seed) < 0:
        raise UsageError(f"The seed is {seed!r}. Give a whole number from 0.")


def check_resent_rise(share: object) -> None:
    if not is_within(Real, share, 0, 1):
        raise UsageError(f"The rise in resends is {share!r}. Give a share from 0 to 1, such as 0.01 for 1%.")
