"""A flow's single packets, which a Trace does not keep. Only the interactive page asks a reader for them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from searchtrace.model import limits
from searchtrace.model.arrays import Array
from searchtrace.model.errors import InputError

Table = dict[str, Array]  # Each has the columns `time_us` and `frame`. Bytes count from the first byte of data.


class SinglePackets(NamedTuple):
    sends: Table  # With `start_bytes`, `size_bytes` and `resent`
    acks: Table | None = None  # With `acked_bytes`, and `window_bytes` if the window's scale is known
    sacks: Table | None = None  # A row for each block, with `start_bytes`, `size_bytes` and `duplicate`

    @property
    def packet_count(self) -> int:
        return sum(len(table["frame"]) for table in (self.sends, self.acks) if table)


class TooManyPacketsError(InputError):
    """A page would hold more packets than a browser draws quickly."""


def check_packet_count(count: int) -> None:
    if count > limits.PAGE_PACKETS:
        raise TooManyPacketsError(
            f"The page would hold more than the limit of {limits.PAGE_PACKETS:,} packets. "
            "Choose a part of the flow with --plot-time FROM:TO, or with time_s in Python."
        )


def rows_between(table: Table, from_us: int, until_us: int) -> Table:
    inside = (table["time_us"] >= from_us) & (table["time_us"] <= until_us)
    return {name: column[inside] for name, column in table.items()}


def joined(tables: Sequence[Table]) -> Table:
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]}
