"""Each tcpdump filter in the manual keeps what the manual says. tcpdump only reads files here."""

import ipaddress
import random
import re
import shlex
import shutil
import struct
import subprocess
from collections import Counter

import pytest
from kit.commands import ROOT
from kit.files import Frame, pcap

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMAND = re.compile(r"tcpdump [^\n`]*-w \S+ ('[^']*'|[^\n&`]+)")
FILTERS = sorted({" ".join(shlex.split(found)) for page in PAGES for found in COMMAND.findall(page.read_text())})
CLIENTS, CONNECTIONS = 1600, 3
SERVERS = {4: "192.0.2.1", 6: "2001:db8::1"}

pytestmark = pytest.mark.skipif(not shutil.which("tcpdump"), reason="tcpdump is not installed")


def frame(number, src, sport, dst, dport):
    """An empty segment, with its client's number as its time in seconds."""
    if src.version == 4:
        ip = struct.pack("!HBxH4xBB2x", 0x0800, 0x45, 40, 64, 6)
    else:
        ip = struct.pack("!HB3xHBB", 0x86DD, 0x60, 20, 6, 64)
    tcp = struct.pack("!HH8xBB6x", sport, dport, 0x50, 0x10)
    return Frame(number * 10**6, bytes(12) + ip + src.packed + dst.packed + tcp)


def packets_kept(expression, clients, port):
    """For each client that is kept. It has several connections, from even ports as on Linux."""
    server, frames = ipaddress.ip_address(SERVERS[clients[0].version]), []
    for number, client in enumerate(clients):
        for own in range(40_000, 40_000 + 2 * CONNECTIONS, 2):
            frames += [frame(number, client, own, server, port), frame(number, server, port, client, own)]
    command = ["tcpdump", "-n", "-q", "-tt", "-r", "-", expression]
    lines = subprocess.run(command, input=pcap(frames), capture_output=True, check=True).stdout.splitlines()
    return Counter(line.split()[0] for line in lines)


def test_the_manuals_filters_are_found():
    assert {"tcp port 443", "tcp port 5201"} < set(FILTERS)


@pytest.mark.parametrize("expression", FILTERS)
@pytest.mark.parametrize(
    ("first", "step"),
    [("10.0.0.0", 1), ("10.0.0.1", 2**8), ("2001:db8:1::", 1), ("2001:db8:1::1", 2**64)],
    ids=["IPv4 hosts", "IPv4 networks", "IPv6 hosts", "IPv6 networks"],
)
def test_a_filter_keeps_its_share_of_the_clients_whole(expression, first, step):
    clients = [ipaddress.ip_address(first) + step * at for at in random.Random(0).sample(range(2**16), CLIENTS)]
    kept = packets_kept(expression, clients, int(re.search(r"port (\d+)", expression)[1]))
    assert set(kept.values()) == {2 * CONNECTIONS}
    if "&" in expression:
        assert len(kept) == pytest.approx(CLIENTS / 16, rel=0.3)  # Three standard deviations
    else:
        assert len(kept) == CLIENTS
