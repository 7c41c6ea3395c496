"""One flow's sends and ACKs, as tables of vectors. `sequence.py` fills them."""

from bisect import bisect_left

from librt.vecs import append, vec
from mypy_extensions import i64

from searchtrace.model.arrays import Array, Arrays, head
from searchtrace.model.vectors import count_until, int_array, room
from searchtrace.reading.tcp.sack import Blocks


class Sends:
    """Data packets, without keep-alives and zero-window probes."""

    def __init__(self, most: i64) -> None:
        self.position = room(most)  # Among all the packets of this part of the flow
        self.start, self.end, self.highest_before = room(most), room(most), room(most)
        self.frame, self.time_us, self.tsval = vec[i64](), vec[i64](), vec[i64]()
        self.resent = vec[bool](capacity=most)
        self.ends_short = vec[bool]()  # Its last segment is not full.
        self.refit = vec[bool]()  # Resent only because the first copy was too large for the path
        self.fitted_mss_bytes = vec[i64]()  # The MSS as each was sent; empty if it never fell
        self.resends: i64 = 0
        self.holes: i64 = 0  # Sends that begin past all that was sent before

    def add(self, position: i64, start: i64, end: i64, highest_before: i64) -> None:
        self.position, self.highest_before = (
            append(self.position, position),
            append(self.highest_before, highest_before),
        )
        self.start, self.end = append(self.start, start), append(self.end, end)
        self.resent = append(self.resent, start < highest_before)
        if start < highest_before:
            self.resends += 1
        elif start > highest_before:
            self.holes += 1

    def head(self, count: i64) -> "Sends":
        some = Sends(count)
        for i in range(count):
            some.add(self.position[i], self.start[i], self.end[i], self.highest_before[i])
        some.frame, some.time_us, some.tsval = self.frame[:count], self.time_us[:count], self.tsval[:count]
        some.ends_short, some.refit = self.ends_short[:count], self.refit[:count]
        some.fitted_mss_bytes = self.fitted_mss_bytes[:count]
        return some


class Acks:
    """Incoming segments whose ACK number lies from snd_una to snd_nxt."""

    def __init__(self, most: i64) -> None:
        self.position, self.acked, self.acked_before = room(most), room(most), room(most)
        self.sends_before = room(most)  # How many data packets went out before this ACK
        self.sent = room(most)  # snd_nxt
        self.frame, self.time_us, self.flags = vec[i64](), vec[i64](), vec[i64]()
        self.window = vec[i64]()  # Not scaled
        self.tsecr = vec[i64]()  # 0 without the option

    def add(self, position: i64, acked: i64, acked_before: i64, sends_before: i64, sent: i64) -> None:
        self.position, self.sends_before = append(self.position, position), append(self.sends_before, sends_before)
        self.acked, self.acked_before = append(self.acked, acked), append(self.acked_before, acked_before)
        self.sent = append(self.sent, sent)

    def head(self, count: i64) -> "Acks":
        some = Acks(count)
        for i in range(count):
            some.add(self.position[i], self.acked[i], self.acked_before[i], self.sends_before[i], self.sent[i])
        some.frame, some.time_us, some.flags = self.frame[:count], self.time_us[:count], self.flags[:count]
        some.window, some.tsecr = self.window[:count], self.tsecr[:count]
        return some

    def advances(self, i: i64) -> bool:
        return self.acked[i] > self.acked_before[i]

    def releases(self, i: i64) -> bool:
        """Whether data went out between this ACK and the next."""
        return i + 1 < len(self.sends_before) and self.sends_before[i + 1] > self.sends_before[i]


class SendsAndAcks:
    def __init__(self, sends: Sends, acks: Acks, blocks: Blocks) -> None:
        self.sends, self.acks, self.blocks = sends, acks, blocks
        self.is_empty = not len(sends.end) or not len(acks.acked)

    def arrays(self) -> tuple[Arrays, Arrays, Blocks]:
        """For NumPy, which does the work that few flows need."""
        return Arrays(self.sends), Arrays(self.acks), self.blocks

    def resent_us(self) -> Array:
        sends = self.sends
        return int_array(vec[i64]([sends.time_us[i] for i in range(len(sends.resent)) if sends.resent[i]]))

    def until(self, time_us: int) -> "SendsAndAcks":
        acks = self.acks.head(count_until(self.acks.time_us, time_us))
        count = count_until(self.sends.time_us, time_us)
        if len(acks.acked):  # The clock may have stepped back a little.
            count = max(count, acks.sends_before[-1])
        blocks = head(self.blocks, bisect_left(self.blocks.ack, len(acks.acked)))
        return SendsAndAcks(self.sends.head(count), acks, blocks)
