"""Every byte that was sent, once, in the pieces in which the kernel counts it."""

from librt.vecs import append, vec
from mypy_extensions import i64

from searchtrace.model.vectors import Ints, count_below, int_array, ints, room
from searchtrace.reading.tcp.ranges import recut_ends
from searchtrace.reading.tcp.traffic import SendsAndAcks


class Segments:
    def __init__(self, expected: i64) -> None:
        self.start, self.end = room(expected), room(expected)
        self.packet = room(expected)  # Index of the send that first carried it
        self.unseen = vec[bool](capacity=expected)  # The capture missed it. It counts as a part of the next send.

    def add(self, start: i64, end: i64, packet: i64, unseen: bool) -> None:
        self.start, self.end = append(self.start, start), append(self.end, end)
        self.packet, self.unseen = append(self.packet, packet), append(self.unseen, unseen)

    def add_pieces(self, start: i64, end: i64, packet: i64, unseen: bool, mss_bytes: i64) -> None:
        while start < end:
            self.add(start, min(start + mss_bytes, end), packet, unseen)
            start += mss_bytes


def split(traffic: SendsAndAcks, mss_bytes: i64) -> Segments:
    sends, segments = traffic.sends, Segments(len(traffic.sends.end))
    for i in range(len(sends.end)):
        piece_bytes = sends.fitted_mss_bytes[i] if len(sends.fitted_mss_bytes) else mss_bytes
        start = max(sends.start[i], sends.highest_before[i])
        segments.add_pieces(sends.highest_before[i], start, i, True, piece_bytes)
        segments.add_pieces(start, sends.end[i], i, False, piece_bytes)
    if True in sends.refit:
        return _recut(segments, ints(recut_ends(traffic, int_array(segments.end))))
    return segments


def _recut(segments: Segments, ends: Ints) -> Segments:
    recut, start = Segments(len(ends)), segments.start[0]
    for end in ends:
        within = count_below(segments.end, end)
        recut.add(start, end, segments.packet[within], segments.unseen[within])
        start = end
    return recut
