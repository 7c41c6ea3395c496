"""Any bytes must give a result or the package's own error. The fuzzer and the property tests share these."""

import io
import struct
import warnings

import searchtrace as st
from kit import files, qlogs, siftr_logs
from kit.script import handshake
from kit.simulate import download
from searchtrace.reading.capture.layers import LINK_TYPES

LINKS = sorted(LINK_TYPES)
SMALL = handshake(50_000) + download(segments=24, drop=[14])
SMALL_IP = files.ip_frames(SMALL, timestamps=True)


def survive(content, column_map=None):
    """Whether there was a result."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        try:
            capture = st.read(io.BytesIO(content), column_map=column_map)
            flow = capture.flow()
            repr(flow.replay("all", force=True))
            flow.spectrum(force=True)
            flow.kernel_log(force=True)
        except st.SearchtraceError:
            return False
    return True


def one_frame(data):
    """A pcap. The first byte picks the link type; the rest is one frame."""
    return files.pcap([files.Frame(0, data[1:] or b"\0")], LINKS[data[0] % len(LINKS)] if data else 1)


def headers(data):
    return survive(one_frame(data))


def options(data):
    """The first byte picks a packet of a sound flow; the next 40 become its TCP options."""
    frames, at = list(SMALL_IP), data[0] % len(SMALL_IP) if data else 0
    packet, chosen = frames[at].data, data[1:41].ljust(40, b"\0")
    payload = packet[20 + (packet[32] >> 4) * 4 :]
    head = packet[:2] + struct.pack("!H", 80 + len(payload)) + packet[4:32] + b"\xf0" + packet[33:40]
    frames[at] = frames[at]._replace(data=head + chosen + payload)
    return survive(files.pcap(frames, 101))


def table(data):
    """The table is tried under our names, and under a map."""
    return survive(data) or survive(data, "time_ms=t,acked_bytes=acked,rtt_ms=rtt")


def seeds():
    cut = [frame.cut(80) for frame in files.wrapped(SMALL_IP)]
    log = st.read(io.BytesIO(files.pcap(cut))).flow().kernel_log()
    acks = st.read(io.BytesIO(files.pcap(cut))).flow().acks
    users = acks.assign(t=acks.time_s * 1e3, acked=acks.acked_bytes, rtt=acks.rtt_us / 1e3)
    tables = [acks, users[["t", "acked", "rtt"]], users[["t", "acked", "rtt", "sent_bytes", "cwnd_segments", "lost"]]]
    packet, udp = SMALL_IP[0].data, SMALL_IP[0].data[:9] + b"\x11" + SMALL_IP[0].data[10:20]
    tunnels = [
        udp + struct.pack("!4H", 1, port, 0, 0) + inner + packet
        for port, inner in (
            (4789, bytes(8) + files.ETHERNET),
            (2152, b"\x30\xff" + bytes(6)),
            (1701, b"\0\2\0\0\0\0\x21"),
        )
    ]
    return {
        "pcap": [files.pcap(cut), files.pcap(cut, order=">", nano=True)],
        "pcapng": [files.pcapng(cut), files.pcapng(cut[:9], ">") + files.pcapng(cut[9:])],
        "headers": [bytes([LINKS.index(1)]) + files.ETHERNET + inner for inner in (packet, *tunnels)],
        "options": [bytes([at]) + frame.data[40:80] for at, frame in enumerate(SMALL_IP)][::7],
        "log": [log.to_csv(index=False).encode(), log.iloc[:, :14].to_csv(index=False, sep=";").encode()],
        "table": [each.to_csv(index=False).encode() for each in tables],
        "qlog": [form(qlogs.download(packets=16, lost=[12])) for form in qlogs.FORMS],
        "siftr": [siftr_logs.log(SMALL, is_old=is_old).encode() for is_old in (False, True)],
    }


TARGETS = {"pcap": survive, "pcapng": survive, "headers": headers, "options": options, "log": survive}
TARGETS["table"] = table
TARGETS |= {"qlog": survive, "siftr": survive}
