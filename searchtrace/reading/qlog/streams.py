"""Which bytes of one QUIC stream have been sent and acknowledged."""

from bisect import bisect_left, bisect_right


class Stream:
    __slots__ = ("_edges", "sent_until")

    def __init__(self) -> None:
        self.sent_until = 0
        self._edges = [0, 0]  # Start, end, start, end ... of what is acknowledged

    def acknowledge(self, start: int, end: int) -> int:
        """How many of these bytes are new. Data that was sent twice counts once."""
        edges = self._edges
        if start == edges[-1]:
            edges[-1] = end
            return end - start
        first, last = bisect_left(edges, start), bisect_right(edges, end)
        # An odd place lies within a range, so that end of the new range adds no edge.
        known = [start] * (first % 2) + edges[first:last] + [end] * (last % 2)
        edges[first:last] = [start] * (1 - first % 2) + [end] * (1 - last % 2)
        return end - start - (sum(known[1::2]) - sum(known[::2]))
