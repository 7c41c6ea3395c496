"""What the cache keeps of one capture, as plain arrays and JSON in a zstd-compressed .npz."""

import io
import json
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np
import zstandard

from searchtrace.model.ack import ACK_ROW
from searchtrace.model.arrays import Array
from searchtrace.model.deliveries import DELIVERY_ROW, DROP_ROW, RESPONSE_ROW, SEND_ROW
from searchtrace.model.notices import Notice
from searchtrace.model.progress import PROGRESS_ROW
from searchtrace.model.trace import Endpoints, Loss, Origin, SenderExit, SlowStartEnd, Trace, Transfer
from searchtrace.path.estimate import PathEstimate
from searchtrace.path.model import DelayNoise, PathModel, Policer, RateSeries, Tie
from searchtrace.reading.inputs.gathered import companions_of
from searchtrace.reading.inputs.rotation import Crossings
from searchtrace.reading.inputs.selection import LeftOut
from searchtrace.run.shares import Held, Waiting

FORMAT_VERSION = 1
MOST_BYTES = 64 << 20  # Of arrays in one entry. A capture with more is parsed each time.
# Of a Transfer
TABLES = {
    "progress": PROGRESS_ROW,
    "responses": RESPONSE_ROW,
    "deliveries": DELIVERY_ROW,
    "drops": DROP_ROW,
    "sends": SEND_ROW,
}
ONCE_FITTED = ("progress", "responses")  # All that a flow needs beside its path. A companion keeps them all.


def _as_steps(rows: Array) -> Array:
    """Column by column and as differences, which compress ten times better."""
    return np.diff(np.array([rows[name] for name in rows.dtype.names or ()], np.int64), axis=1, prepend=0)


def _from_steps(steps: Array, dtype: np.dtype[Any]) -> Array:
    rows = np.zeros(steps.shape[1], dtype)
    for name, column in zip(dtype.names or (), steps.cumsum(axis=1), strict=True):
        rows[name] = column
    return rows


def _without_arrays(record: Trace | Transfer) -> dict[str, Any]:
    values = {field.name: getattr(record, field.name) for field in fields(record)}
    return {name: value for name, value in values.items() if not isinstance(value, np.ndarray)}


def _plain(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray) else vars(value)


def _model(plain: dict[str, Any]) -> PathModel:
    rates, policer, noise = plain.pop("rates"), plain.pop("policer"), plain.pop("noise")
    series = rates and RateSeries(np.array(rates[0]), np.array(rates[1]), np.array(rates[2], bool), rates[3])
    noise = noise and DelayNoise(np.array(noise[0]), np.array(noise[1]), *noise[2:])
    plain["ties"] = tuple(Tie(share, _model(path)) for share, path in plain["ties"])
    return PathModel(**plain, rates=series, policer=policer and Policer(*policer), noise=noise)


def identity(trace: Trace) -> Hashable:
    """Tells the flows of one capture apart."""
    return trace.endpoints, trace.clock_origin_us, trace.transfer.payload_bytes


def whole_bytes(trace: Trace) -> int:
    return trace.acks.nbytes + sum(int(getattr(trace.transfer, name).nbytes) for name in (*TABLES, "resent_us"))


def _put(trace: Trace, name: str, tables: Iterable[str], arrays: dict[str, Any]) -> dict[str, Any]:
    """Adds the ACKs and those tables to `arrays`, and gives the rest."""
    arrays[f"acks{name}"] = _as_steps(trace.acks)
    arrays |= {f"{table}{name}": _as_steps(getattr(trace.transfer, table)) for table in tables}
    transfer = replace(trace.transfer, stated_path=None)  # The estimate holds all that it said.
    return _without_arrays(trace) | {"transfer": _without_arrays(transfer)}


def _trace(plain: dict[str, Any], name: str, tables: Iterable[str], arrays: Mapping[str, Array]) -> Trace:
    rows = {table: _from_steps(arrays[f"{table}{name}"], TABLES[table]) for table in tables}
    plain |= {
        "acks": _from_steps(arrays[f"acks{name}"], ACK_ROW),
        "transfer": Transfer(**rows | plain["transfer"]),
        "companions": tuple(plain["companions"]),
        "origin": Origin(*plain["origin"]),
        "end": SlowStartEnd(*plain["end"]),
        "bbr_end": plain["bbr_end"] and SlowStartEnd(*plain["bbr_end"]),
        "sender": SenderExit(tuple(plain["sender"][0]), *plain["sender"][1:]),
        "endpoints": Endpoints(*plain["endpoints"]),
        "loss": plain["loss"] and Loss(*plain["loss"]),
        "notices": tuple(Notice(**notice) for notice in plain["notices"]),
        "unfit": plain["unfit"] and Notice(**plain["unfit"]),
    }
    return Trace(**plain)


def encode(entry: Held, key: str) -> bytes:
    """A companion is stored once, and the flows name it by its place."""
    arrays: dict[str, Any] = {}
    distinct = {identity(other): other for _, trace, _ in entry.flows for other in companions_of(trace)}
    place = {name: at for at, name in enumerate(distinct)}
    companions, flows = [], []
    for at, other in enumerate(distinct.values()):
        companions.append(_put(other, f"_beside{at}", TABLES, arrays))
        arrays[f"resent_beside{at}"] = other.transfer.resent_us
    for number, trace, path in entry.flows:
        assert isinstance(trace, Trace)
        beside = [place[identity(other)] for other in trace.companions]
        flows.append((number, _put(trace, str(number), ONCE_FITTED, arrays) | {"companions": beside}, path))
    head = {"format": FORMAT_VERSION, "key": key, "crossings": entry.crossings, "flows": flows}
    head |= {"connection_count": entry.connection_count, "companions": companions, "left_out": entry.left_out}
    arrays["head"] = np.frombuffer(json.dumps(head, default=_plain).encode(), np.uint8)
    np.savez(packed := io.BytesIO(), **arrays)
    return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(packed.getbuffer())


def decode(data: bytes, key: str) -> Held | None:
    """None if the entry is for another key. Damage raises, with whatever type the libraries choose."""
    if not 0 < zstandard.frame_content_size(data) <= 2 * MOST_BYTES:
        return None
    with np.load(io.BytesIO(zstandard.decompress(data)), allow_pickle=False) as arrays:
        head = json.loads(arrays["head"].tobytes())
        if (head["format"], head["key"]) != (FORMAT_VERSION, key):
            return None
        companions, flows = [], []
        for at, plain in enumerate(head["companions"]):
            plain["transfer"]["resent_us"] = arrays[f"resent_beside{at}"]
            companions.append(_trace(plain, f"_beside{at}", TABLES, arrays))
        for number, plain, path in head["flows"]:
            plain["companions"] = [companions[at] for at in plain["companions"]]
            trace = _trace(plain, str(number), ONCE_FITTED, arrays)
            flows.append(Waiting(number, trace, PathEstimate(**path | {"model": _model(path["model"])})))
    crossings = head["crossings"] and Crossings(*head["crossings"])
    return Held(flows, head["connection_count"], crossings, LeftOut(*head["left_out"]))
