"""Link types, tags, tunnels and IP oddities around one simulated download."""

import io
import struct
from dataclasses import replace

import pytest
from kit.files import (
    ETHERNET,
    analyze,
    answers,
    by_time,
    capture,
    clean_answers,
    codes,
    ip_frames,
    pcap,
    plain,
    plain_ip,
    wrapped,
)
from kit.script import Seg, handshake, parse
from kit.simulate import connection

import searchtrace as st


def ether(kind):
    return bytes(12) + struct.pack("!H", kind)


def in_ip(protocol, inner=b"", fragment=0):
    def header(frame):
        size = 20 + len(inner) + len(frame.data)
        return (
            ETHERNET
            + struct.pack("!BBHHHBBH8s", 0x45, 0, size, 0, fragment, 64, protocol, 0, b"\1\1\1\1\2\2\2\2")
            + inner
        )

    return header


def in_udp(port, inner):
    return in_ip(17, struct.pack("!4H", 50000, port, 0, 0) + inner)


def wifi(flags=1):
    return b"\0\0\x08\0\0\0\0\0" + bytes([0x88, flags]) + bytes(24) + b"\xaa\xaa\3\0\0\0\x08\0"


WRAPPERS = {
    "BSD loopback": (0, struct.pack("<I", 2)),
    "BSD loopback, big-endian": (108, struct.pack(">I", 2)),
    **{f"raw IP {link}": (link, b"") for link in (12, 14, 101, 228)},
    "Linux cooked": (113, lambda f: struct.pack("!HHH8xH", 4 * f.out, 1, 6, 0x800)),
    "Linux cooked v2": (276, lambda f: struct.pack("!HHIHBB8x", 0x800, 0, 2, 1, 4 * f.out, 6)),
    "PPP": (9, b"\xff\x03\0\x21"),
    "PPP, compressed": (9, b"\x21"),
    "radiotap": (127, wifi()),
    "VLAN": (1, ether(0x8100) + b"\0\7\x08\0"),
    "QinQ": (1, ether(0x88A8) + b"\0\7\x91\0\0\7\x81\0\0\7\x08\0"),
    "MPLS": (1, ether(0x8847) + b"\0\1\0\x40\0\2\1\x40"),
    "PPPoE": (1, ether(0x8864) + b"\x11\0\0\1\0\0\0\x21"),
    "IP in IP": (1, in_ip(4)),
    "GRE": (1, in_ip(47, b"\0\0\x08\0")),
    "GRE with key and sequence, bridged": (1, in_ip(47, b"\x30\0\x65\x58" + bytes(8) + ETHERNET)),
    "VXLAN": (1, in_udp(4789, b"\x08" + bytes(7) + ETHERNET)),
    "Geneve with an option": (1, in_udp(6081, b"\1\0\x65\x58" + bytes(8) + ETHERNET)),
    "GTP-U": (1, in_udp(2152, b"\x30\xff" + bytes(6))),
    "GTP-U with an extension": (1, in_udp(2152, b"\x34\xff" + bytes(9) + b"\x85\1\0\0\0")),
    "L2TP": (1, in_udp(1701, b"\0\2\0\1\0\1\xff\x03\0\x21")),
}


def same(content, warnings=()):
    result = analyze(content)
    assert (answers(result), codes(result)) == (clean_answers(), list(warnings))
    return result


@pytest.mark.parametrize("name", WRAPPERS)
def test_wrappers(name):
    link, header = WRAPPERS[name]
    assert same(pcap(wrapped(plain_ip(), header), link)).table.src[0] == "192.0.2.1"


@pytest.mark.parametrize(
    ("link", "header"), [(1, ether(0x86DD)), (229, b""), (0, b"\x1c\0\0\0"), (9, b"\x57"), (1, in_ip(41))]
)
def test_ipv6(link, header):
    assert same(pcap(wrapped(plain_ip(ipv6=True), header), link)).table.src[0] == "2001:db8::1"


def changed(change, ipv6=False):
    return pcap([frame._replace(data=change(frame.data)) for frame in plain_ip(ipv6)], 101)


def test_ip_options():
    same(changed(lambda ip: b"\x46\0" + struct.pack("!H", len(ip) + 4) + ip[4:20] + b"\1\1\1\0" + ip[20:]))


def test_ipv6_extension_headers():
    chain = (
        b"\x3c\0" + bytes(6) + b"\x2b\1" + bytes(14) + b"\x2c\0" + bytes(6) + b"\x33" + bytes(7) + b"\6\1" + bytes(10)
    )
    same(
        changed(lambda ip: ip[:4] + struct.pack("!HB", len(ip) - 40 + len(chain), 0) + ip[7:40] + chain + ip[40:], True)
    )


def test_ip_length_zero_uses_the_frames():
    same(changed(lambda ip: ip[:2] + b"\0\0" + ip[4:]))
    same(changed(lambda ip: ip[:4] + b"\0\0" + ip[6:], ipv6=True))


@pytest.mark.parametrize("ipv6", [False, True])
def test_big_tcp_is_longer_than_65535(ipv6):
    frames = ip_frames(handshake() + parse("0.000 > 1:2 \n 0.100 < ack 80001"), ipv6=ipv6)
    ip = frames[3].data
    jumbo = ip[:4] + b"\0\0\0" + ip[7:40] + b"\6\0\xc2\4" + struct.pack("!I", 80_028) + ip[40:]
    frames[3] = (
        frames[3]._replace(data=jumbo) if ipv6 else frames[3]._replace(data=ip[:2] + b"\0\0" + ip[4:], length=80_040)
    )
    assert analyze(pcap(frames, 101)).table.transfer_bytes[0] == 80_000


def test_headers_only():
    same(pcap([frame.cut(66) for frame in plain()]))


def test_a_wrong_original_length_is_not_believed():
    same(pcap([frame.cut(66)._replace(length=None) for frame in plain()]))


@pytest.mark.parametrize(("ipv6", "stated"), [(False, 20), (False, 1040), (True, 1020)])
def test_an_offloaded_frame_with_the_length_of_its_header_or_first_segment(ipv6, stated):
    frames = ip_frames(handshake() + parse("0.000 > 1:12001 \n 0.100 < ack 12001"), ipv6=ipv6)
    ip, at = frames[3].data, 4 if ipv6 else 2
    frames[3] = frames[3]._replace(data=ip[:at] + struct.pack("!H", stated) + ip[at + 2 :]).cut(128)
    assert st.read(io.BytesIO(pcap(frames, 101))).flows.payload_bytes[0] == 12_000


def test_a_long_trailer_on_a_packet_from_the_wire_is_not_payload():
    with_checksums = [frame._replace(data=frame.data[:24] + b"\1\1" + frame.data[26:]) for frame in plain()]
    same(pcap([frame._replace(data=frame.data + bytes(200)) for frame in with_checksums]))


def test_padding_and_checksums_are_not_payload():
    same(pcap([frame._replace(data=frame.data + bytes(10)) for frame in plain()]))


def test_offload_bursts_are_split_into_segments():
    segs = []
    for seg in connection():
        last = segs[-1] if segs else seg
        joins = seg.size and last.size and (last.us, last.seq + last.size) == (seg.us, seg.seq)
        segs[len(segs) - bool(joins) :] = [replace(last, size=last.size + seg.size) if joins else seg]
    assert answers(st.analyze(capture(segs))) == clean_answers()


def test_a_snap_length_that_cuts_options_warns_and_one_that_cuts_the_header_is_refused():
    same(pcap(plain()[:3] + [frame.cut(54) for frame in plain()[3:]]), ["options-cut"])
    with pytest.raises(st.InputError, match="tcpdump -s 128"):
        analyze(pcap([frame.cut(50) for frame in plain()]))


def test_other_traffic_is_counted_by_reason_and_a_quoted_header_is_no_segment(tmp_path):
    some = plain_ip()[10::200]
    noise = [wrapped(some, header) for header in (ether(0x806), in_udp(53, b""), in_ip(1, b"\x0b" + bytes(7)))]
    same(content := pcap(by_time(plain(), *noise)))
    (tmp_path / "x").write_bytes(content)
    assert st.read("x").skipped == dict.fromkeys(["not IP", "not TCP", "UDP (QUIC cannot be replayed)"], len(some))


def test_damaged_packets_and_fragments_are_skipped_with_a_warning():
    short = [frame._replace(data=frame.data[:16] + b"\0\x1e" + frame.data[18:]) for frame in plain()[50:53]]
    fragments = wrapped(plain_ip()[60:62], in_ip(6, fragment=185))
    message = same(pcap(by_time(plain(), short, fragments)), ["packets-skipped"]).warnings[0].message
    assert "3 damaged" in message
    assert "2 IP fragment" in message


@pytest.mark.parametrize(
    ("link", "header", "seen"),
    [
        (147, ETHERNET, "unsupported link type 147"),
        (239, ETHERNET, "NFLOG"),
        (258, ETHERNET, "PKTAP"),
        (1, in_ip(50), "IPsec ESP"),
        (1, in_udp(51820, b"\4\0\0\0"), "WireGuard"),
        (127, wifi(0x41)[:-8] + bytes(8), "encrypted Wi-Fi"),
    ],
)
def test_a_file_with_no_readable_tcp_says_what_it_holds(link, header, seen):
    with pytest.raises(st.InputError, match=seen):
        analyze(pcap(wrapped(plain_ip()[:20], header), link))


def test_odd_tcp_options_do_not_derail_the_rest():
    odd = [Seg(1, False, options=((254, b"\xf9\x89"), ("NOP", None), ("EOL", None)))]
    same(pcap(by_time(plain(), wrapped(ip_frames(odd)))))


def test_with_the_mss_option_cut_off_a_burst_is_not_taken_for_a_segment():
    bursts = parse("0.000 > 1:5793 \n 0.000 > 5793:11585 \n 0.000 > 11585:17377 \n 0.100 < ack 17377")
    frames = [frame.cut(40) for frame in ip_frames(handshake(mss=1448) + bursts)]
    row = analyze(pcap(frames, 101)).table.iloc[0]
    assert (row.mss_bytes, row.exact, row.warnings) == (1448, False, "options-cut")


def test_duplicate_acks_whose_sack_blocks_are_cut_off_are_not_copies():
    acks = [Seg(100_000 + n, False, sack=((1001, 2001 + 1000 * n),)) for n in range(30)]
    segs = [*handshake(), Seg(0, True, 1, 40_000), *acks, Seg(100_100, False, ack=40_001)]
    frames = [frame.cut(60) for frame in ip_frames(segs, ipv6=True)]
    assert codes(analyze(pcap(frames, 101))) == ["options-cut"]
