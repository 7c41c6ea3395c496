"""Results as compressed JSON, which is how they wait on disk. Unlike a pickle, it cannot run code when it is read."""

import json
from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
import zstandard

KIND = "@"  # The key that says what a JSON object stands for, if that is not a dictionary


def to_bytes(value: object) -> bytes:
    """It may hold numbers, text, lists, dictionaries with text for keys, arrays of numbers, and dataclasses."""
    return zstandard.compress(json.dumps(value, default=_as_json).encode(), -1)


def _as_json(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, np.ndarray):
        return {KIND: "array", "items": value.ravel().tolist(), "dtype": value.dtype.str, "shape": value.shape}
    if is_dataclass(value):
        return {KIND: type(value).__name__} | {each.name: getattr(value, each.name) for each in fields(value)}
    raise TypeError(f"A {type(value).__name__} is not plain data.")


def from_bytes(data: bytes, dataclasses: Sequence[type] = ()) -> Any:
    """Only the dataclasses that are named can be made. Damage raises, with whatever type the libraries choose."""
    kinds = {kind.__name__: kind for kind in dataclasses}

    def made(plain: dict[str, Any]) -> Any:
        if (kind := plain.pop(KIND, None)) is None:
            return plain
        if kind == "array":
            return np.array(plain["items"], plain["dtype"]).reshape(plain["shape"])
        return kinds[kind](**plain)

    return json.loads(zstandard.decompress(data), object_hook=made)
