"""What pcap and pcapng have in common: a chain of records, cut into batches of frames."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike

from searchtrace.model.arrays import Array

# Spare bytes after a chunk, so that a fixed-size read at any offset inside it stays in the buffer.
PADDING_BYTES = 128


@dataclass
class FrameBatch:
    """One row per packet. `start` and `end` are offsets in `data`."""

    data: Array
    start: Array
    end: Array
    wire_bytes: Array
    time_ns: Array
    link_type: Array
    interface: Array
    outgoing: Array  # 1 or -1 where the file marks the direction, else 0
    not_tcp_bytes: int = 0  # On the wire, in IP packets of other protocols. The search for TCP counts them.


class Container(Protocol):
    """A file format's reading state. A shallow copy of it can resume at the same place."""

    @property
    def dropped_packets(self) -> int:
        """As the file itself reports them."""

    def parse(self, data: Array, size: int) -> tuple[FrameBatch, int]:
        """The whole records among the first `size` bytes, and how many bytes they take."""

    def check_tail(self, tail: bytes) -> None:
        """Raise if what is left at the end of the file is not simply a record cut short."""


class DamageError(Exception):
    """A record that cannot be right, at an offset in the chunk and after so many of its frames."""

    def __init__(self, what: str, at: int = 0, frames: int = 0) -> None:
        super().__init__(what)
        self.at, self.frames = at, frames


def gather(data: Array, at: Array, dtype: DTypeLike) -> Array:
    """The value of type `dtype` at each byte offset."""
    size = np.dtype(dtype).itemsize
    windows: Array = np.ndarray((len(data) - size + 1,), f"V{size}", data, 0, (1,))
    values: Array = windows[at].view(dtype)
    return values
