"""Groups that need no label: a client's network, a band of RTT, and a band of size."""

import ipaddress
from bisect import bisect_right
from functools import lru_cache

PREFIX_BITS = {4: 24, 6: 48}  # What is usually routed as one
RTT_EDGES_MS = (20, 50, 100, 300)
RTT_BANDS = ("0-20 ms", "20-50 ms", "50-100 ms", "100-300 ms", "300+ ms")
SIZE_EDGES_BYTES = (30e3, 300e3, 3e6, 30e6)
SIZE_BANDS = ("0-30 kB", "30-300 kB", "300-3000 kB", "3000-30000 kB", "30000+ kB")  # In one unit, so that they sort
BANDS = ("prefix", "rtt", "size")
ALL = "all"  # The group of the whole host
NO_LABEL = "(none)"  # That of flows without the label or band


@lru_cache(maxsize=65_536)
def prefix_of(address: str | None) -> str | None:
    try:
        host = ipaddress.ip_address(address or "")
    except ValueError:
        return None
    return str(ipaddress.ip_network(host.packed).supernet(new_prefix=PREFIX_BITS[host.version]))


def rtt_band(rtt_ms: float | None) -> str | None:
    return RTT_BANDS[bisect_right(RTT_EDGES_MS, rtt_ms)] if rtt_ms is not None and rtt_ms >= 0 else None


def size_band(size_bytes: float | None) -> str | None:
    return (
        SIZE_BANDS[bisect_right(SIZE_EDGES_BYTES, size_bytes)] if size_bytes is not None and size_bytes >= 0 else None
    )
