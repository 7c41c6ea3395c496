"""Plain data as compressed bytes, which is how traces and results wait. Unlike a pickle, they cannot hold code.

Plain data is made of None, numbers, text, lists, tuples, dictionaries, NumPy arrays, and this package's own dataclasses
and named tuples. It is written as one line of JSON, followed by the bytes of its arrays. In the JSON, an object that
is not an ordinary dictionary says what it stands for under the key "@".
"""

import hashlib
import io
import json
from dataclasses import fields, is_dataclass
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
import zstandard

from searchtrace.model.arrays import Array

KIND = "@"
SCALARS = frozenset([type(None), bool, int, float, str])


def pack(value: object) -> bytes:
    """Return the bytes from which `unpack` makes an equal value. Anything but plain data raises a TypeError."""
    return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(_Writer().write(value))


def unpack(data: bytes) -> Any:
    """Return the value that was packed. Damaged data raises an error of whatever type the libraries choose."""
    return _Reader(zstandard.decompress(data)).read()


def fingerprint(value: object) -> bytes:
    """Return a digest of plain data, which changes if any part of the data does."""
    return hashlib.sha256(_Writer().write(value)).digest()


class _Writer:
    def __init__(self) -> None:
        self._arrays: list[bytes] = []
        self._written: dict[int, int] = {}  # Numbers the dataclasses by their id, so that a shared one is written once.

    def write(self, value: object) -> bytes:
        line = json.dumps(self._plain(value), check_circular=False)
        return b"".join([line.encode(), b"\n", *self._arrays])

    def _plain(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            return value.item()
        if value is None or isinstance(value, str | int | float):
            return value
        if isinstance(value, list):
            return list(map(self._plain, value))
        if type(value) is tuple:
            return {KIND: "tuple", "items": list(map(self._plain, value))}
        if isinstance(value, dict):
            if KIND not in value and {*map(type, value)} == {str} and {*map(type, value.values())} <= SCALARS:
                return value  # JSON can take it as it is, as it can a result row.
            return {KIND: "dict", "items": [[self._plain(key), self._plain(item)] for key, item in value.items()]}
        if isinstance(value, np.ndarray):
            return self._array(value)
        return self._record(value)

    def _array(self, array: Array) -> dict[str, Any]:
        if array.dtype.hasobject:
            raise TypeError("An array of objects is not plain data.")
        kind, description = "array", _description(array.dtype)
        if array.ndim == 1 and (names := _integer_columns(array.dtype)):
            # The differences down each column compress ten times better than the rows do.
            kind, data = "table", np.array([array[name] for name in names], np.int64)
            data[:, 1:] -= data[:, :-1].copy()
        else:
            data = array
        self._arrays.append(data.tobytes())
        return {KIND: kind, "dtype": description, "shape": array.shape, "bytes": data.nbytes}

    def _record(self, record: Any) -> dict[str, Any]:
        if id(record) in self._written:
            return {KIND: "again", "number": self._written[id(record)]}
        kind: Any = type(record)
        name = f"{kind.__module__}:{kind.__qualname__}"
        if _record_type(name) is not kind:
            raise TypeError(f"{name} is not plain data.")
        names = [field.name for field in fields(kind)] if is_dataclass(kind) else kind._fields
        plain = {KIND: name} | {each: self._plain(getattr(record, each)) for each in names}
        if is_dataclass(kind):
            self._written[id(record)] = len(self._written)
        return plain


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._data = io.BytesIO(data)
        self._dataclasses: list[Any] = []

    def read(self) -> Any:
        return json.loads(self._data.readline(), object_hook=self._value)

    def _value(self, plain: dict[str, Any]) -> Any:
        match plain.pop(KIND, None):
            case None:
                return plain
            case "tuple":
                return tuple(plain["items"])
            case "dict":
                return dict(plain["items"])
            case "array":
                data = bytearray(self._data.read(plain["bytes"]))
                return np.frombuffer(data, _dtype(plain["dtype"])).reshape(plain["shape"])
            case "table":
                dtype = _dtype(plain["dtype"])
                names = _integer_columns(dtype)
                steps = np.frombuffer(self._data.read(plain["bytes"]), np.int64).reshape(len(names), -1)
                rows = np.zeros(steps.shape[1], dtype)
                for name, column in zip(names, steps.cumsum(axis=1), strict=True):
                    rows[name] = column
                return rows
            case "again":
                return self._dataclasses[plain["number"]]
            case name:
                record = _record_type(name)(**plain)
                if is_dataclass(record):
                    self._dataclasses.append(record)
                return record


@cache
def _record_type(name: str) -> Any:
    """Find a dataclass or a named tuple of this package. No other type is ever made from stored bytes."""
    module, _, own_name = name.partition(":")
    if module.startswith("searchtrace.") and "__" not in module:
        kind = getattr(import_module(module), own_name, None)
        if isinstance(kind, type) and kind.__module__ == module and (is_dataclass(kind) or hasattr(kind, "_fields")):
            return kind
    raise TypeError(f"{name} is not plain data.")


@cache
def _description(dtype: np.dtype[Any]) -> str:
    return json.dumps(np.lib.format.dtype_to_descr(dtype))


@cache
def _dtype(description: str) -> np.dtype[Any]:
    return np.lib.format.descr_to_dtype(json.loads(description))


@cache
def _integer_columns(dtype: np.dtype[Any]) -> tuple[str, ...]:
    """Return the names of a table's columns if they all hold whole numbers, and otherwise none."""
    names = dtype.names or ()
    return names if all(dtype[name].kind in "biu" for name in names) else ()
