"""What the cache keeps of one capture, as integers and JSON in a zstd-compressed .npz. Nothing in it can be run."""

import io
import json
from dataclasses import fields
from functools import partial
from typing import Any

import numpy as np
import zstandard

from searchtrace.model.ack import ACK_ROW
from searchtrace.model.arrays import Array
from searchtrace.model.deliveries import DELIVERY_ROW, DROP_ROW, HOLD_ROW, RESPONSE_ROW, SEND_ROW
from searchtrace.model.notices import Notice
from searchtrace.model.progress import PROGRESS_ROW
from searchtrace.model.trace import Avoidance, Endpoints, Loss, Origin, SenderExit, SlowStartEnd, Trace, Transfer
from searchtrace.path.estimate import PathEstimate
from searchtrace.path.model import Climb, DelayNoise, PathFacts, Policer, RateSeries, Tie
from searchtrace.reading.inputs.rotation import Crossings
from searchtrace.reading.inputs.selection import LeftOut
from searchtrace.run.shares import Held, Waiting

FORMAT_VERSION = 1
MOST_BYTES = 64 << 20  # Of arrays in one entry. A capture with more is parsed each time.
# All that an entry may hold, beside numbers, text, lists, tuples and plain arrays
TABLES = (ACK_ROW, PROGRESS_ROW, RESPONSE_ROW, HOLD_ROW, DELIVERY_ROW, DROP_ROW, SEND_ROW)
OF_A_TRACE = (Trace, Transfer, Origin, Endpoints, Loss, SlowStartEnd, SenderExit, Avoidance, Notice)
OF_A_PATH = (PathEstimate, PathFacts, RateSeries, DelayNoise, Policer, Climb, Tie)
RECORDS: tuple[Any, ...] = (Held, Waiting, Crossings, LeftOut, *OF_A_TRACE, *OF_A_PATH)


def _plain(steps: list[Array], traces: dict[int, int], value: Any) -> Any:
    """In the JSON, an object's "@" says what it stands for. A companion that flows share is stored once."""
    if value is None or isinstance(value, str | int | float):
        return value
    plain = partial(_plain, steps, traces)
    if isinstance(value, list):
        return list(map(plain, value))
    if type(value) is tuple:
        return {"@": "tuple", "items": list(map(plain, value))}
    if isinstance(value, np.ndarray) and value.dtype.names:
        # Column by column and as differences, which compress ten times better.
        steps.append(np.diff(np.array([value[name] for name in value.dtype.names], np.int64), prepend=0).ravel())
        return {"@": "table", "which": TABLES.index(value.dtype), "size": len(steps[-1])}
    if isinstance(value, np.ndarray):
        return {"@": "array", "items": value.tolist(), "dtype": value.dtype.str}
    if id(value) in traces:
        return {"@": "again", "which": traces[id(value)]}
    names = value._fields if isinstance(value, tuple) else [field.name for field in fields(value)]  # type: ignore[attr-defined]
    record = {"@": RECORDS.index(type(value))} | {name: plain(getattr(value, name)) for name in names}
    if isinstance(value, Trace):
        traces[id(value)] = len(traces)
    return record


def encode(held: Held, key: str) -> bytes:
    steps = list[Array]()
    head = json.dumps({"format": FORMAT_VERSION, "key": key}).encode()
    body = json.dumps(_plain(steps, {}, held)).encode()
    packed = io.BytesIO()
    np.savez(packed, head=np.frombuffer(head, np.uint8), body=np.frombuffer(body, np.uint8), steps=np.hstack(steps))
    return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(packed.getbuffer())


def _from_steps(steps: Array, dtype: np.dtype[Any]) -> Array:
    names = dtype.names or ()
    rows = np.zeros(len(steps) // len(names), dtype)
    for name, column in zip(names, steps.reshape(len(names), -1).cumsum(axis=1), strict=True):
        rows[name] = column
    return rows


def decode(data: bytes, key: str) -> Held | None:
    """None if the entry is for another key. Damage raises, with whatever type the libraries choose."""
    if not 0 < zstandard.frame_content_size(data) <= 2 * MOST_BYTES:
        return None
    with np.load(io.BytesIO(zstandard.decompress(data)), allow_pickle=False) as arrays:
        if json.loads(arrays["head"].tobytes()) != {"format": FORMAT_VERSION, "key": key}:
            return None
        body, steps, traces = arrays["body"].tobytes(), arrays["steps"], list[Trace]()

    def made(plain: dict[str, Any]) -> Any:
        nonlocal steps
        match plain.pop("@"):
            case "tuple":
                return tuple(plain["items"])
            case "table":
                own, steps = steps[: plain["size"]], steps[plain["size"] :]
                return _from_steps(own, TABLES[plain["which"]])
            case "array":
                return np.array(plain["items"], plain["dtype"])
            case "again":
                return traces[plain["which"]]
            case which:
                if isinstance(record := RECORDS[which](**plain), Trace):
                    traces.append(record)
                return record

    held: Held = json.loads(body, object_hook=made)
    return held
