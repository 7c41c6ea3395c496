"""Capture files, written byte by byte so that every form can be made."""

import functools
import io
import struct
from typing import NamedTuple

import searchtrace as st
from kit.script import EPOCH_US, to_bytes
from kit.simulate import connection

ETHERNET = bytes(12) + b"\x08\x00"
ANSWERS = ["algorithm", "status", "verdict", "exit_s", "first_action_s", "goodput_mbps", "first_loss_s", "headroom_s"]


class Frame(NamedTuple):
    us: int
    data: bytes
    out: bool = False
    length: int | None = None  # On the wire, if not len(data)

    def cut(self, snap):
        return self._replace(data=self.data[:snap], length=self.length or len(self.data))


def ip_frames(segs, **how):
    packets = to_bytes(segs, **how)
    return [Frame(EPOCH_US + seg.us, packet, seg.out) for seg, packet in zip(segs, packets, strict=True)]


def wrapped(frames, header=ETHERNET):
    """`header` is bytes, or a function of the frame."""
    return [f._replace(data=(header(f) if callable(header) else header) + f.data) for f in frames]


@functools.cache
def plain_ip(ipv6=False):
    """The simulated download that the tests of each form start from."""
    return ip_frames(connection(), ipv6=ipv6)


def plain():
    return wrapped(plain_ip())


def by_time(*lists):
    return sorted((frame for frames in lists for frame in frames), key=lambda frame: frame.us)


def later(frames, us):
    return [frame._replace(us=frame.us + us) for frame in frames]


def pcap(frames, link=1, order="<", nano=False):
    head = struct.pack(order + "IHHiIII", 0xA1B23C4D if nano else 0xA1B2C3D4, 2, 4, 0, 0, 262144, link)
    return head + b"".join(
        struct.pack(
            order + "4I", f.us // 10**6, f.us % 10**6 * (1000 if nano else 1), len(f.data), f.length or len(f.data)
        )
        + f.data
        for f in frames
    )


def block(kind, body, order="<"):
    body += bytes(-len(body) % 4)
    size = struct.pack(order + "I", len(body) + 12)
    return struct.pack(order + "I", kind) + size + body + size


def option(code, value, order="<"):
    return struct.pack(order + "HH", code, len(value)) + value + bytes(-len(value) % 4)


def section(order="<", minor=0):
    return block(0x0A0D0D0A, struct.pack(order + "IHHq", 0x1A2B3C4D, 1, minor, -1), order)


def interface(link=1, order="<", options=b""):
    return block(1, struct.pack(order + "HHI", link, 0, 0) + options, order)


def packet_block(frame, order="<", on=0, ticks=None, options=b""):
    high, low = divmod(frame.us if ticks is None else ticks, 2**32)
    head = struct.pack(order + "5I", on, high, low, len(frame.data), frame.length or len(frame.data))
    return block(6, head + frame.data + bytes(-len(frame.data) % 4) + options, order)


def pcapng(frames, order="<"):
    return section(order) + interface(1, order) + b"".join(packet_block(frame, order) for frame in frames)


def capture(segs, **how):
    return io.BytesIO(pcap(ip_frames(segs, **how), link=101))


def analyze(content, *rules, **options):
    """The replay alone, unless the test asks for predictions."""
    return st.analyze(io.BytesIO(content), list(rules), **{"predict": False} | options)


def answers(result):
    return result.table[ANSWERS].to_csv(index=False)


def codes(result):
    return [warning.code for warning in result.warnings]


@functools.cache
def clean_answers():
    return answers(analyze(pcap(plain())))
