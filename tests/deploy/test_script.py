"""The script of `advise --script`, run on hosts that are private network namespaces with no link to anything."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from kit.commands import searchtrace

import searchtrace as st
from searchtrace.deploy.hosts import deploy, deploy_for_network
from searchtrace.deploy.script import script_text
from searchtrace.deploy.steps import Kind, Step, joined, only
from searchtrace.predict.senders import Candidate
from searchtrace.rules.catalog import NoExit, resolve

IW32 = st.Sender(initial_window=32)
WINDOW = deploy(None, st.Sender(initial_window=32, restart_after_idle=False))
QUEUE = only(Step(Kind.QUEUE, "the queue discipline", "pfifo"))  # It stands for fq, which some kernels lack.
DEFAULT = "ip route add default via 192.0.2.254"
HOST = r"""
set -e
mount -t tmpfs none /sys/module  # Modules belong to the whole machine, so these are made up.
mkdir -p /sys/module/tcp_cubic/parameters; echo 1 > /sys/module/tcp_cubic/parameters/hystart
ip link add eth0 numtxqueues 2 type veth peer name far0; ip link add eth1 type veth peer name far1
for device in lo eth0 far0 eth1 far1; do ip link set $device addrgenmode none; ip link set $device up; done
ip addr add 192.0.2.1/24 dev eth0; ip addr add 198.51.100.1/24 dev eth1; ip addr add 2001:db8::1/64 dev eth0 nodad
routes() { { ip -o -4 route show table all type unicast; ip -o -6 route show table all type unicast; } |
    sed -E 's/ (expires [0-9]+sec|linkdown)//g'; }
state() {
    routes; tc qdisc; cat /sys/module/*/parameters/*
    (cd /proc/sys/net/ipv4; cat tcp_slow_start_after_idle tcp_wmem tcp_congestion_control tcp_no_ssthresh_metrics_save)
}
"""


def can_make_a_host():
    if not all(map(shutil.which, ("ip", "tc", "unshare"))):
        return False
    return subprocess.run(["unshare", "-nm", "sh", "-c", HOST], capture_output=True).returncode == 0


@pytest.fixture(scope="module")
def on_host():
    if not can_make_a_host():
        pytest.skip("It needs root and iproute2, to make a network namespace.")

    def run(deployment, setup, commands):
        """Returns what the commands print. They must leave the host as they found it."""
        Path("tune.sh").write_text(script_text(deployment, []))
        text = f"{HOST}\n{setup}\nstate > before\n{commands}\nstate | diff before - >&2"
        done = subprocess.run(["unshare", "-nm", "sh", "-c", text], capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stdout + done.stderr
        assert not Path("tune.sh.saved").exists()
        return done.stdout + done.stderr

    return run


def applied(commands):
    return f"sh tune.sh apply; sh tune.sh apply\n{commands}\nsh tune.sh undo"


REFUSED = "if sh tune.sh apply; then exit 1; fi"


@pytest.mark.parametrize(
    ("setup", "client"),
    [
        (f"{DEFAULT} proto dhcp src 192.0.2.1 metric 100 mtu lock 1400 rto_min 300ms initcwnd 20", "203.0.113.9"),
        ("ip route add default nexthop via 192.0.2.254 nexthop via 198.51.100.254 weight 2", "203.0.113.9"),
        ("ip nexthop add id 5 via 192.0.2.9 dev eth0; ip route add default nhid 5", "203.0.113.9"),
        (f"{DEFAULT} table 7; ip rule add to 203.0.113.0/24 table 7; ip route add blackhole 10.0.0.0/8", "203.0.113.9"),
        ("ip addr add 192.0.2.3/24 dev eth1; ip link set far1 down", "192.0.2.2"),
        ("ip -6 route add default via fe80::1 dev eth0 proto ra expires 1800", "2001:db8:1::9"),
        ("ip -6 route add default nexthop via fe80::1 dev eth0 nexthop via fe80::2 dev eth1", "2001:db8:1::9"),
    ],
    ids=["options", "two-hops", "nexthop-object", "table", "tie", "expires", "two-hops-6"],
)
def test_routes_gain_the_window_and_nothing_else(on_host, setup, client):
    plain = "routes | sed -E 's/ initcwnd [0-9]+//'"
    said = on_host(WINDOW, f"{setup}; {plain} > plain", applied(f"{plain} | diff plain -; ip route get {client}"))
    assert "initcwnd 32" in said


def test_a_route_from_a_routers_advertisement_stays_the_kernels(on_host):
    Path("router.py").write_text(
        "import socket, struct\n"
        "s = socket.socket(socket.AF_INET6, socket.SOCK_RAW, socket.IPPROTO_ICMPV6)\n"
        "s.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_MULTICAST_HOPS, 255)\n"
        "advertisement = struct.pack('!BBHBBHII', 134, 0, 0, 64, 0, 1800, 0, 0)\n"
        "s.sendto(advertisement, ('ff02::1', 0, 0, socket.if_nametoindex('far0')))\n"
    )
    setup = f"""echo 2 > /proc/sys/net/ipv6/conf/eth0/accept_ra; ip addr add fe80::1/64 dev far0 nodad
        for try in $(seq 6); do routes | grep -q default || {{ {sys.executable} router.py; sleep 0.3; }}; done"""
    said = on_host(WINDOW, setup, applied("ip route get 2001:db8:1::9; ip -6 route show default metric 1024"))
    assert any("metric 1023" in line and "initcwnd 32" in line for line in said.splitlines())
    assert "initcwnd" not in next(line for line in said.splitlines() if "expires" in line)


@pytest.mark.parametrize(
    ("network", "setup", "client", "route"),
    [
        ("192.0.2.0/24", "", "192.0.2.9", "192.0.2.0/24 dev eth0 proto kernel scope link src 192.0.2.1"),
        ("10.1.2.0/24", "ip addr add 10.1.2.1/16 dev eth1", "10.1.2.9", "10.1.2.0/24 dev eth1 proto kernel scope link"),
        ("10.1.2.0/24", "ip addr add 10.1.2.1/25 dev eth1", "10.1.2.9", "10.1.2.0/25 dev eth1 proto kernel scope link"),
        ("203.0.113.0/24", "", "203.0.113.9", "203.0.113.0/24 via 192.0.2.254 dev eth0 mtu 1400"),
        ("2001:db8:1::/48", "ip -6 route add default via fe80::1 dev eth0", "2001:db8:1::9", "::/48 via fe80::1"),
    ],
)
def test_a_network_keeps_its_path_and_gets_its_own_window(on_host, network, setup, client, route):
    host, wanted = Candidate(sender=IW32), Candidate(sender=st.Sender(initial_window=20))
    both = joined([deploy(*host), deploy_for_network(wanted, host, Candidate(), network)])
    look = f"ip route get fibmatch {client}; ip route get fibmatch 198.18.0.1"
    said = on_host(both, f"{DEFAULT} mtu 1400; {setup}", applied(look)).splitlines()
    assert any(route in line and "initcwnd 20" in line for line in said)
    assert any(line.startswith("default") and "initcwnd 32" in line for line in said)


def test_a_network_that_is_shut_out_stays_so(on_host):
    one = deploy_for_network(Candidate(sender=IW32), Candidate(), Candidate(), "10.1.2.0/24")
    assert "No route carries" in on_host(one, f"{DEFAULT}; ip route add blackhole 10.0.0.0/8", applied(""))


def test_values_are_taken_from_the_host(on_host):
    every = deploy(NoExit(), st.Sender(send_buffer_mb=32, saved_ssthresh=False))
    setup = "cd /proc/sys/net/ipv4; echo 8192 65536 1000000 > tcp_wmem; echo 0 > tcp_no_ssthresh_metrics_save; cd -"
    every = every._replace(steps=every.steps[1:])  # A namespace may not be allowed to choose CUBIC.
    *_, hystart, _, sizes, _, no_saving, _ = on_host(every, setup, applied("state")).splitlines()
    assert (hystart, sizes.split(), no_saving) == ("0", ["8192", "65536", "32000000"], "1")


def test_a_shaper_is_left_alone(on_host):
    said = on_host(QUEUE, "tc qdisc add dev eth0 root tbf rate 1mbit burst 5k latency 1s", applied("tc qdisc"))
    assert "Someone has set up the queue discipline of eth0" in said
    assert "qdisc tbf" in said
    assert "qdisc pfifo 5ea: dev eth1 root" in said


def test_each_queue_of_a_multi_queue_device_is_set(on_host):
    setup = "ip tuntap add tap0 mode tap multi_queue; ip link set tap0 up; ip route add 10.0.0.0/8 dev tap0"
    if not Path("/dev/net/tun").exists():
        pytest.skip("It needs a tap device, to which the kernel gives mq.")
    said = on_host(QUEUE, setup, applied("tc qdisc show dev tap0"))
    assert "qdisc mq 5ea: root" in said
    assert {line.split()[1] for line in said.splitlines() if "parent 5ea:" in line} == {"pfifo"}


@pytest.mark.parametrize(
    ("last", "setup", "why"),
    [
        (deploy(*resolve("search-3.1"), st.Sender()), "", "no congestion control cubic_search"),
        (only(Step(Kind.QUEUE, "the queue discipline", "missing")), "", "no queue discipline"),
        (only(deploy(NoExit(), st.Sender()).steps[1]), "mount -o remount,ro /sys/module", "cannot be written"),
    ],
)
def test_a_host_that_cannot_do_it_all_is_not_changed(on_host, last, setup, why):
    said = on_host(joined([WINDOW, last]), setup, REFUSED)
    assert why in said
    assert "Nothing was changed" in said


def test_a_failure_midway_is_taken_back(on_host):
    refused = only(Step(Kind.SYSCTL, "net.ipv4.tcp_no_ssthresh_metrics_save", 7))
    assert "The host is as it was" in on_host(joined([WINDOW, QUEUE, refused]), DEFAULT, REFUSED)


def test_undo_without_apply_changes_nothing(on_host):
    assert "nothing to undo" in on_host(WINDOW, f"{DEFAULT} initcwnd 20", "sh tune.sh undo")


def test_undo_does_not_bring_back_an_old_gateway(on_host):
    moved = "sh tune.sh apply; ip route change default via 192.0.2.253; sh tune.sh undo; ip route"
    assert "default via 192.0.2.253" in on_host(WINDOW, DEFAULT, f"{moved}; ip route change default via 192.0.2.254")


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="It needs shellcheck.")
def test_the_script_is_posix_shell():
    network = deploy_for_network(Candidate(st.Bbr()), Candidate(), Candidate(), "192.0.2.0/24")
    every = joined([deploy(NoExit(), st.Sender(paced=True, send_buffer_mb=8, saved_ssthresh=False)), network])
    for deployment in (every, WINDOW, QUEUE):
        done = subprocess.run(["shellcheck", "-"], input=script_text(deployment, []), capture_output=True, text=True)
        assert done.returncode == 0, done.stdout


def test_a_script_is_written_only_if_there_is_something_to_set():
    said = st.advise(st.sample("server"), sender="cubic:initial_window=1", sample=4, jobs=1, script="tune.sh")
    assert "No script was written" in said.attrs["text"]
    for rule in ("search", "search-3.0", "hystart++", "bbr-3"):
        assert "No script was written" in searchtrace("algorithms", rule, "--deploy", "--script", "tune.sh").stderr
    assert not Path("tune.sh").exists()
    searchtrace("algorithms", "none", "--sender", "cubic:initial_window=20", "--deploy", "--script", "tune.sh")
    assert "set_routes -6 ::/0 initcwnd 20" in Path("tune.sh").read_text()
