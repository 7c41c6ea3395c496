"""The pcap format (draft-ietf-opsawg-pcap)."""

import struct

import numpy as np

from searchtrace.model import limits
from searchtrace.model.arrays import Array, first_true
from searchtrace.reading.capture.chains import RECORD_HEADER_BYTES, whole_records
from searchtrace.reading.capture.frames import DamageError, FrameBatch, gather

# magic -> (byte order, nanoseconds in a tick)
MAGICS = {
    b"\xd4\xc3\xb2\xa1": ("<", 1000),
    b"\xa1\xb2\xc3\xd4": (">", 1000),
    b"\x4d\x3c\xb2\xa1": ("<", 1),
    b"\xa1\xb2\x3c\x4d": (">", 1),
}
FILE_HEADER_BYTES = 24


class Pcap:
    dropped_packets = 0  # The format does not record them.

    def __init__(self, header: bytes) -> None:
        self.order, self.tick_ns = MAGICS[header[:4]]
        self.snap_bytes, link = struct.unpack_from(self.order + "II", header, 16)
        self.link_type = link & 0xFFFF
        self.record = np.dtype([(name, self.order + "u4") for name in ("seconds", "fraction", "kept", "length")])

    def parse(self, data: Array, size: int) -> tuple[FrameBatch, int]:
        at, used = whole_records(data[:size].tobytes(), self.order == ">")
        # The header of the first incomplete record is checked too, before room is made for its body.
        offsets = np.append(at, used) if size - used >= RECORD_HEADER_BYTES else at
        records = gather(data, offsets, self.record)
        self._check(records, offsets)
        records, start = records[: len(at)], at + RECORD_HEADER_BYTES
        time_ns = records["seconds"] * np.int64(10**9) + records["fraction"] * np.int64(self.tick_ns)
        link_type, nothing = np.full(len(at), self.link_type, np.uint16), np.zeros(len(at), np.int8)
        end = start + records["kept"]
        return FrameBatch(data, start, end, records["length"], time_ns, link_type, nothing, nothing), used

    def _check(self, records: Array, offsets: Array) -> None:
        kept, length = records["kept"], records["length"]
        too_long = kept > limits.RECORD_BYTES
        bad = first_true(too_long | (records["fraction"] > 10**9 // self.tick_ns) | ((kept | length) == 0))
        if bad is None:
            return
        what = "a record has an impossible time or no length"
        if bad and kept[bad - 1] > length[bad - 1]:  # That length is what derailed the chain.
            bad -= 1
            what = f"a record claims to keep {kept[bad]:,} bytes of a {length[bad]:,}-byte packet"
        elif too_long[bad]:
            what = f"a record claims {kept[bad]:,} bytes, past the limit of {limits.RECORD_BYTES >> 20} MiB"
        raise DamageError(what, int(offsets[bad]), bad)

    def check_tail(self, tail: bytes) -> None:
        if len(tail) >= RECORD_HEADER_BYTES:
            kept, length = struct.unpack_from(self.order + "II", tail, 8)
            if kept > length or 0 < self.snap_bytes < kept:
                raise DamageError(f"a record claims {kept:,} bytes, more than its packet or the snap length")
