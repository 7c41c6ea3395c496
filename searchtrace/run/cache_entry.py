"""What the cache keeps of one capture, as plain arrays and JSON in a zstd-compressed .npz."""

import io
import json
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import zstandard

from searchtrace.model.ack import ACK_ROW
from searchtrace.model.arrays import Array
from searchtrace.model.notices import Notice
from searchtrace.model.progress import PROGRESS_ROW
from searchtrace.model.trace import Endpoints, Loss, Origin, SenderExit, SlowStartEnd, Trace, Transfer
from searchtrace.path.estimate import PathEstimate
from searchtrace.path.model import DelayNoise, PathModel, Policer, RateSeries, Tie
from searchtrace.reading.inputs.rotation import Crossings

FORMAT_VERSION = 1
MOST_BYTES = 64 << 20  # Of arrays in one entry. A capture with more is parsed each time.


@dataclass
class Entry:
    crossings: Crossings | None
    connection_count: int
    flows: list[tuple[int, Trace, PathEstimate]]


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


def encode(entry: Entry, key: str) -> bytes:
    arrays: dict[str, Any] = {}
    flows = []
    for number, trace, path in entry.flows:
        arrays |= {f"acks{number}": _as_steps(trace.acks), f"progress{number}": _as_steps(trace.transfer.progress)}
        transfer = replace(trace.transfer, stated_path=None)  # The estimate holds all that it said.
        flows.append((number, _without_arrays(trace) | {"transfer": _without_arrays(transfer), "companions": ()}, path))
    head = {"format": FORMAT_VERSION, "key": key, "crossings": entry.crossings, "flows": flows}
    head["connection_count"] = entry.connection_count
    arrays["head"] = np.frombuffer(json.dumps(head, default=_plain).encode(), np.uint8)
    np.savez(packed := io.BytesIO(), **arrays)
    return zstandard.ZstdCompressor(level=1, write_checksum=True).compress(packed.getbuffer())


def decode(data: bytes, key: str) -> Entry | None:
    """None if the entry is for another key. Damage raises, with whatever type the libraries choose."""
    if not 0 < zstandard.frame_content_size(data) <= 2 * MOST_BYTES:
        return None
    with np.load(io.BytesIO(zstandard.decompress(data)), allow_pickle=False) as arrays:
        head = json.loads(arrays["head"].tobytes())
        if (head["format"], head["key"]) != (FORMAT_VERSION, key):
            return None
        flows = []
        for number, plain, path in head["flows"]:
            plain |= {
                "acks": _from_steps(arrays[f"acks{number}"], ACK_ROW),
                "transfer": Transfer(_from_steps(arrays[f"progress{number}"], PROGRESS_ROW), **plain["transfer"]),
                "companions": (),
                "origin": Origin(*plain["origin"]),
                "end": SlowStartEnd(*plain["end"]),
                "bbr_end": plain["bbr_end"] and SlowStartEnd(*plain["bbr_end"]),
                "sender": SenderExit(tuple(plain["sender"][0]), *plain["sender"][1:]),
                "endpoints": Endpoints(*plain["endpoints"]),
                "loss": plain["loss"] and Loss(*plain["loss"]),
                "notices": tuple(Notice(**notice) for notice in plain["notices"]),
                "unfit": plain["unfit"] and Notice(**plain["unfit"]),
            }
            flows.append((number, Trace(**plain), PathEstimate(**path | {"model": _model(path["model"])})))
    return Entry(head["crossings"] and Crossings(*head["crossings"]), head["connection_count"], flows)
