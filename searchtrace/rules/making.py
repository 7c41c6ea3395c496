"""Makes the Acks that a driver shows its rule. The twins have their own, which compile_core.py writes."""

from itertools import repeat
from typing import Any

from searchtrace.model.ack import Ack

_new = tuple.__new__  # Twice as fast as Ack._make


def ack_from(fields: tuple[Any, ...]) -> Ack:
    return _new(Ack, fields)


def acks_from(rows: Any, derived: dict[str, Any]) -> list[Ack]:
    """From an array of ACK_ROW, and an array for each field that is not stored there."""
    columns = (derived[name] if name in derived else rows[name] for name in Ack._fields)
    return list(map(_new, repeat(Ack), zip(*(column.tolist() for column in columns), strict=True)))
