"""The siftr log that a FreeBSD sender would write for a packet script. The cells are those of siftr(4)."""

from kit.script import CLIENT, EPOCH_US, SERVER
from kit.simulate import MSS

FIRST_LINE = "enable_time_secs=1699999999\tenable_time_usecs=000001\tsiftrver={}\tsysname=FreeBSD\tipmode=4\n"
LAST_LINE = "disable_time_secs=1700000099\tdisable_time_usecs=000001\tflow_list=192.0.2.1;5201-198.51.100.7;40000,\n"
TIMESTAMPS, ECN_RECOVERY, LOSS_RECOVERY = 0x3E0, 0x2000_0000, 0x2010_0000


def line(way, us, *, window, flight, buffered, ssthresh=1 << 30, flags=0, srtt=50_000, rto=300_000, **other):
    seconds, micros = divmod(EPOCH_US + us, 10**6)
    cells = [way, f"{seconds}.{micros:06}", *SERVER, *other.get("client", CLIENT), ssthresh, window, 0]
    cells += [other.get("peer_window", 1 << 23), 65_700, 7, 7, other.get("state", 4), MSS + 12, srtt, 1]
    cells += [flags | TIMESTAMPS, rto, 1 << 24, buffered, 65_700, 0, flight, 0, 1234, 63]
    if other.get("is_old"):
        cells.insert(1, "0x00000000")
    return ",".join(map(str, cells)) + "\n"


def lines(segs, ssthresh=1 << 30, mark_at=None, srtt=lambda acks: 50_000, **other):
    """Each line shows the state before its packet, except that an old kernel counts a send first."""
    segs = [seg for seg in segs if "S" not in seg.flags]
    total = max(seg.seq + seg.size - 1 for seg in segs) + 10**6
    window, sent, acked, acks, duplicates, flags = 10 * MSS, 0, 0, 0, 0, 0
    for seg in segs:
        if seg.out and other.get("is_old"):
            sent = max(sent, seg.seq + seg.size - 1)
        state = {"window": window, "flight": sent - acked, "buffered": total - acked, "ssthresh": ssthresh}
        yield line("o" if seg.out else "i", seg.us, flags=flags, srtt=srtt(acks), **state, **other)
        if seg.out:
            sent = max(sent, seg.seq + seg.size - 1)
        elif seg.ack - 1 > acked:
            acked, acks = seg.ack - 1, acks + 1
            window += MSS if window < ssthresh else MSS * MSS // window
            if acks == mark_at:
                ssthresh, flags = window // 2, ECN_RECOVERY
        elif sent > acked and (duplicates := duplicates + 1) == 3:
            ssthresh, window, flags = window // 2, MSS, LOSS_RECOVERY


def log(segs, **how):
    version = "1.2.4\thz=1000\ttcp_rtt_scale=32" if how.get("is_old") else "1.3.0"
    return FIRST_LINE.format(version) + "".join(lines(segs, **how)) + LAST_LINE
