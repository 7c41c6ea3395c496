"""Rows are grouped by labels, by columns, or by bands, which are a client's network and ranges of RTT and size."""

import difflib
import ipaddress
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

from searchtrace.model.errors import UsageError, suggest

if TYPE_CHECKING:
    import pandas as pd

# The column that gives each band: in a replay's row, and else in a prediction's.
BAND_SOURCES = {"prefix": ("dst",), "rtt": ("min_rtt_ms", "path_rtt_ms"), "size": ("transfer_bytes", "size_mb")}
WHY_NO_BAND = {
    "prefix": "no client's address. An ACK log has none, nor do many qlogs",
    "rtt": "no RTT. What-if rows of version 0.2.0 lack it, as do download times. Give fresh rows of batch or whatif",
    "size": "no flow's size. An ACK log or an older file may lack it, so make the rows from the captures",
}
PREFIX_BITS = {4: 24, 6: 48}  # What is usually routed as one
RTT_EDGES_MS = (20, 50, 100, 300)
RTT_BANDS = ("0-20 ms", "20-50 ms", "50-100 ms", "100-300 ms", "300+ ms")
SIZE_EDGES_BYTES = (30e3, 300e3, 3e6, 30e6)
SIZE_BANDS = ("0-30 kB", "30-300 kB", "300-3000 kB", "3000-30000 kB", "30000+ kB")  # In one unit, so that they sort
BANDS = ("prefix", "rtt", "size")
ALL = "all"  # The group of the whole host
NO_LABEL = "(none)"  # That of flows without the label or band


@lru_cache(maxsize=65_536)
def prefix_of(address: str | None) -> str | None:
    try:
        host = ipaddress.ip_address(address or "")
    except ValueError:
        return None
    return str(ipaddress.ip_network(host.packed).supernet(new_prefix=PREFIX_BITS[host.version]))


def rtt_band(rtt_ms: float | None) -> str | None:
    return RTT_BANDS[bisect_right(RTT_EDGES_MS, rtt_ms)] if rtt_ms is not None and rtt_ms >= 0 else None


def size_band(size_bytes: float | None) -> str | None:
    return (
        SIZE_BANDS[bisect_right(SIZE_EDGES_BYTES, size_bytes)] if size_bytes is not None and size_bytes >= 0 else None
    )


def check_grouping(by: str | Sequence[str] | None, labels: Sequence[str], columns: Iterable[object] = ()) -> list[str]:
    """The names in `by`, as the labels or the columns spell them. Either comes before a band of the same name."""
    known = list(dict.fromkeys([*labels, *map(str, columns)]))
    spelt = {name: name for name in BANDS} | {name.lower(): name for name in known} | {name: name for name in known}
    names = []
    for name in (name.strip() for item in ([by] if isinstance(by, str) else by or ()) for name in str(item).split(",")):
        if not (found := spelt.get(name) or spelt.get(name.lower().replace("-", "_"))):
            raise UsageError(f"There is no label '{name}' to group by. {_remedy(name, labels, known[len(labels) :])}")
        names.append(found)
    return list(dict.fromkeys(names))


def with_bands(rows: "pd.DataFrame", by: Sequence[str]) -> "pd.DataFrame":
    """With a column for each band in `by`, unless a label has its name."""
    for name in (name for name in by if name in BANDS and name not in rows):
        source = next((column for column in BAND_SOURCES[name] if column in rows), None)
        some_result = "status" not in rows or not rows["status"].isin(["unfit", "error", "declined"]).all()
        if source is None or (some_result and rows[source].isna().all()):
            raise UsageError(f"The rows cannot be grouped by {name}, because they hold {WHY_NO_BAND[name]}.")
        values = rows[source].astype(object)
        bands = {value: _band_of(name, source, value) for value in values.dropna().unique()}
        rows = rows.assign(**{name: values.map(bands).astype("string")})
    return rows


def _band_of(name: str, source: str, value: str | float) -> str | None:
    if name == "prefix":
        return prefix_of(str(value))
    return rtt_band(float(value)) if name == "rtt" else size_band(float(value) * (1e6 if source == "size_mb" else 1))


def check_free(labels: Sequence[str], needed: Iterable[str]) -> None:
    """A label may take the place of some columns, but not of one that tells rows apart."""
    for name in needed:
        if name in labels:
            raise UsageError(
                f"The label '{name}' would replace the column that tells the {name}s apart. Call it '{{setup}}', say."
            )


def _remedy(name: str, labels: Sequence[str], columns: Sequence[str]) -> str:
    remedy = suggest(name, labels) if labels else "Make labels with --label."
    nearest = difflib.get_close_matches(name.lower(), columns, n=1, cutoff=0.75) or ["dst"]
    if columns:
        remedy += f" A result column, such as {nearest[0]}, will do too."
    return f"{remedy} The bands are {', '.join(BANDS)}."
