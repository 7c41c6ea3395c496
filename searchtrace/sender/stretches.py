"""Follows a flow's sends and ACKs, and cuts it where the sender had nothing to send.

A sender that runs out of data nearly always ends with a short segment. New data then begins a piece if all was
acknowledged and a pause or a request followed; or, overlapping the last, after a silence with room in the window. After
a full segment it takes a pause that pacing cannot explain. A closed receive window or a repair is no pause. Data that
follows the last ACK at once, unasked, is taken to have been waiting, even if a timer sent it.
"""

from math import gcd
from typing import Final

from librt.vecs import append, vec
from mypy_extensions import i64

from searchtrace.model.arrays import Array
from searchtrace.model.deliveries import PIECE_ROW
from searchtrace.model.responses import APPLICATION, LOSS, OPENING, PLATEAU, RECEIVE_WINDOW, SEND_BUFFER
from searchtrace.model.vectors import Ints, filled, int_array, ints

LEAST_PAUSE_US: Final = 2000  # Data that follows an ACK more closely was already waiting.
CLOCK_TICKS_US: Final = 20_000  # A multiple of the coarse clocks that captures have: 4 and 10 ms
LONGEST_PACING_US: Final = 200_000  # Between two packets: a pair of segments at 0.12 Mb/s
# Linux's send buffer stops at 4 MiB. It holds some overhead too, and is refilled when a third of it is free.
LEAST_FULL_BUFFER_BYTES: Final = (4 << 20) * 6 // 10
MOST_FULL_BUFFER_BYTES: Final = 4 << 20
PLATEAU_RTTS: Final = 8  # Congestion avoidance adds a segment in far fewer.
NEVER: Final = 1 << 60


class Stretch:
    """What becomes a PIECE_ROW."""

    def __init__(self, start_us: i64, start_bytes: i64, earlier_flight: i64) -> None:
        self.start_us, self.end_us = start_us, start_us
        self.start_bytes, self.acked_bytes, self.end_bytes = start_bytes, start_bytes, start_bytes
        self.earlier_flight = earlier_flight
        self.segments: i64 = 0
        self.first_flight: i64 = 0
        self.resends: i64 = 0
        self.waits_us = filled(PLATEAU + 1)  # By what the sender waited for

    def add_to(self, cells: Ints, mss_bytes: i64) -> Ints:
        """Only what was acknowledged counts."""
        size_bytes = self.acked_bytes - self.start_bytes
        segments = max(1, self.segments - (self.end_bytes - self.acked_bytes) // mss_bytes)
        row = [self.start_us, self.end_us, size_bytes, segments, -1, self.first_flight, self.earlier_flight]
        for value in row:
            cells = append(cells, value)
        cells = append(cells, self.resends)
        for wait_us in self.waits_us:
            cells = append(cells, wait_us)
        cells = append(cells, self.start_bytes)
        return append(cells, 0)  # Its response is filled in once those are known.


class Stretches:
    """Takes a flow's events in order, and keeps only a Stretch for each piece."""

    def __init__(self, mss_bytes: i64, min_rtt_us: i64, bulk_start_us: i64) -> None:
        self._mss_bytes, self._min_rtt_us, self._bulk_start_us = mss_bytes, min_rtt_us, bulk_start_us
        self.resent_segments: i64 = 0  # In the whole flow, with its opening exchanges
        self._found: list[Stretch] = []
        self._ended: i64 = 0  # How many of them are wholly acknowledged, the last aside
        self._sent: i64 = 0
        self._acked: i64 = 0
        self._window_end: i64 = NEVER  # The receiver has room up to this byte.
        self._repair_end: i64 = 0  # What had been sent at the last resend
        self._peak_bytes: i64 = 0  # The largest flight of this piece, since that resend
        self._peak_us: i64 = 0
        self._cut_bytes: i64 = NEVER  # Half the flight at the last loss. No cut leaves less.
        self._most_bytes: i64 = 0  # The largest of all
        self._tick_us: i64 = CLOCK_TICKS_US  # Every send so far came at a multiple of it.
        self._counted_us: i64 = 0  # The waits until then are counted.
        # About the last new data
        self._sent_us: i64 = 0
        self._flight_bytes: i64 = 0
        self._ended_short = self._met_window = False
        # Since then
        self._room_us: i64 = NEVER  # From when neither window can have held the sender
        self._empty_us: i64 = NEVER  # From when it had that room with nothing outstanding
        self._released_us: i64 = NEVER  # The first ACK of new data
        self._asked = False  # The client sent data.

    def segments_in(self, size_bytes: i64) -> i64:
        """How many segments a send of this size becomes on the link."""
        return (size_bytes + self._mss_bytes - 1) // self._mss_bytes

    def peak_flight(self) -> i64:
        """Return the present piece's largest flight after its losses, in full segments."""
        return self._peak_bytes // self._mss_bytes

    def on_send(self, time_us: i64, end: i64, ends_short: bool) -> bool:
        """Take in new data up to that byte, and say whether it begins a piece."""
        count = len(self._found)
        if self._tick_us > LEAST_PAUSE_US:
            self._tick_us = gcd(self._tick_us, time_us)
        if time_us >= self._bulk_start_us or self._found:
            if not self._found or self._ran_dry(time_us):
                self._found.append(Stretch(time_us, self._sent, self.peak_flight()))
                self._peak_bytes, self._peak_us, self._counted_us = 0, time_us, time_us
            last = self._found[-1]
            self._count_wait(last, time_us)
            last.segments += self.segments_in(end - self._sent)
            last.end_bytes = end
            if self._acked <= last.start_bytes:
                last.first_flight = last.segments
        # A sender holds back a burst that does not fit, unless that leaves a third of the window unused.
        next_bytes = max(2 * self._mss_bytes, min(end - self._sent, (self._window_end - self._acked) // 3))
        self._sent, self._sent_us, self._flight_bytes = end, time_us, end - self._acked
        self._ended_short, self._met_window = ends_short, end + next_bytes > self._window_end
        self._room_us = self._empty_us = self._released_us = NEVER
        self._asked = False
        self._most_bytes = max(self._most_bytes, self._flight_bytes)
        if self._acked >= self._repair_end and self._flight_bytes > self._peak_bytes:
            self._peak_bytes, self._peak_us = self._flight_bytes, time_us
        return len(self._found) > count

    def on_resend(self, time_us: i64, start: i64, segments: i64) -> None:
        self.resent_segments += segments
        if self._acked >= self._repair_end:
            self._cut_bytes = (self._sent - self._acked) // 2
        self._repair_end, self._peak_bytes = self._sent, 0
        self._room_us = self._empty_us = NEVER
        at = len(self._found) - 1
        while at > self._ended and start < self._found[at].start_bytes:
            at -= 1
        if at >= 0:
            self._found[at].resends += segments
            self._count_wait(self._found[-1], time_us)

    def on_ack(self, time_us: i64, acked: i64, window_bytes: i64, has_data: bool) -> None:
        self._window_end, self._asked = acked + window_bytes, self._asked or has_data
        if acked > self._acked:
            self._acked, self._released_us = acked, min(self._released_us, time_us)
            self._deliver(time_us)
        # Half, because a writer that waits for the send buffer wakes at a third, and a cut takes a half at most.
        has_room = acked >= self._repair_end and 2 * (self._sent - acked) < self._flight_bytes
        if not has_room or self._sent + self._mss_bytes > self._window_end:
            self._room_us = self._empty_us = NEVER
            return
        self._room_us = min(self._room_us, time_us)
        if acked >= self._sent:
            self._empty_us = min(self._empty_us, time_us)

    def follow_acks(self, events: Array) -> None:
        """For an input without its sends.

        A row has the sends before one ACK (first and last time, end, whether short, resends), then its time and number.
        """
        cells = ints(events.ravel())
        for at in range(0, len(cells), 7):
            first_us, last_us, sent, resent = cells[at], cells[at + 1], cells[at + 2], cells[at + 4]
            if resent:
                self.on_resend(first_us, self._acked, resent)
            if sent > self._sent:
                self.on_send(first_us, sent, cells[at + 3] != 0)
                self._sent_us = last_us
            self.on_ack(cells[at + 5], cells[at + 6], NEVER, False)

    def rows(self) -> Array:
        cells = vec[i64]()
        for each in self._found:
            if each.acked_bytes > each.start_bytes:
                cells = each.add_to(cells, self._mss_bytes)
        return int_array(cells, PIECE_ROW)

    def _ran_dry(self, now_us: i64) -> bool:
        """Whether the new data that leaves now was not there to send before."""
        least_us = max(LEAST_PAUSE_US, self._tick_us)
        if not self._ended_short:
            return now_us - self._empty_us > LONGEST_PACING_US
        if self._empty_us != NEVER:
            return now_us - self._empty_us > least_us or (self._asked and not self._met_window)
        # It overlaps the last one's tail, unless the writer was still refilling a large buffer.
        return now_us - self._room_us > least_us and self._was_silent(now_us) and not self._filled_buffer()

    def _was_silent(self, now_us: i64) -> bool:
        """For longer than pacing explains."""
        return 2 * (now_us - self._sent_us) > self._min_rtt_us

    def _filled_buffer(self) -> bool:
        return self._flight_bytes >= LEAST_FULL_BUFFER_BYTES and self._most_bytes <= MOST_FULL_BUFFER_BYTES

    def _deliver(self, time_us: i64) -> None:
        while self._ended < len(self._found):
            oldest = self._found[self._ended]
            if (acked := min(self._acked, oldest.end_bytes)) > oldest.acked_bytes:
                oldest.acked_bytes, oldest.end_us = acked, max(time_us, oldest.start_us)
            if acked < oldest.end_bytes or self._ended == len(self._found) - 1:
                return
            self._ended += 1

    def _count_wait(self, last: Stretch, now_us: i64) -> None:
        last.waits_us[self.waited_for(now_us)] += max(now_us - self._counted_us, 0)
        self._counted_us = now_us

    def waited_for(self, now_us: i64) -> i64:
        """Tell what has stopped the sender since its last send."""
        if self._acked < self._repair_end:
            return LOSS
        if self._met_window:
            return RECEIVE_WINDOW
        if self._filled_buffer() and (self._ended_short or self._flight_bytes < self._peak_bytes):
            return SEND_BUFFER
        # A flight may end in a short segment by chance. Then its first ACK releases more.
        was_held = self._was_silent(now_us) and 0 <= now_us - self._released_us <= LEAST_PAUSE_US
        if self._ended_short and not was_held:
            return APPLICATION
        has_resent = len(self._found) > 0 and self._found[-1].resends > 0
        if has_resent or self._flight_bytes >= self._cut_bytes:  # The window is what a cut left.
            return LOSS
        return PLATEAU if now_us - self._peak_us > PLATEAU_RTTS * self._min_rtt_us else OPENING
