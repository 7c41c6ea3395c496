"""Packs the page's columns of numbers into one compressed block, which `scripts/data.js` unpacks."""

import base64
import zlib
from typing import Any

import numpy as np

from searchtrace.model.arrays import Array, previous
from searchtrace.present.plots.span import Span

Data = dict[str, Any]  # A part of the page's JSON
ZLIB_LEVEL = 3  # Higher ones take several times as long, for a tenth less.


class Store:
    """It keeps only the rows within the page's span of time. Equal columns are stored once."""

    def __init__(self, span: Span) -> None:
        self.span = span
        self._places: dict[bytes, int] = {}
        self._size_bytes = 0

    def table(self, time_us: Array, **columns: Array) -> Data:
        """Store rows in order of time, with one more on each side of the span, so that a curve reaches the edges."""
        order = time_us.argsort(kind="stable")
        first = int(time_us[order].searchsorted(self.span.from_us))
        rows = order[max(first - 1, 0) : int(time_us[order].searchsorted(self.span.until_us, "right")) + 1]
        stored = {name: self._column(values[rows]) for name, values in {"time_us": time_us, **columns}.items()}
        return {"count": len(rows), "columns": stored}

    def as_base64(self) -> str:
        return base64.b64encode(zlib.compress(b"".join(self._places), ZLIB_LEVEL)).decode()

    def _column(self, values: Array) -> list[int]:
        """Return where the column is, and its number of planes. With none, it is plain floating point.

        Whole numbers are stored as the steps between them, with the sign in the lowest bit. All their lowest bytes form
        the first plane, their next bytes the second, and so on. The higher planes are then nearly all zeros.
        """
        if values.dtype.kind == "f":
            return [self._place_of(values.astype("<f8").tobytes()), 0]
        values = values.astype(np.int64)
        steps = values - previous(values, 0)
        folded = ((steps << 1) ^ (steps >> 63)).astype("<u8")
        planes = max(1, (int(folded.max(initial=0)).bit_length() + 7) // 8)
        return [self._place_of(folded.view(np.uint8).reshape(-1, 8)[:, :planes].T.tobytes()), planes]

    def _place_of(self, packed: bytes) -> int:
        if packed not in self._places:
            self._places[packed] = self._size_bytes
            self._size_bytes += len(packed)
        return self._places[packed]
