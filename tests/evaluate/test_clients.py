"""A server's clients. The expected times are by hand, or those that curl and nginx logged."""

import numpy as np
import pytest
from kit.commands import ROOT, SHARED, rows_of, searchtrace

import searchtrace as st
from searchtrace.evaluate.causes import CAUSES
from searchtrace.evaluate.waiting import covered_us, waiting_of
from searchtrace.present.plots.canvas import blank_figure

SITE = ROOT / "data/site"
PAGE = SITE / "h1-six-v6cable.pcap.gz"


def test_parallel_time_counts_once():
    first, second = np.array([[0, 10], [40, 50]]), np.array([[2, 4], [8, 20]])
    assert covered_us(np.concatenate([first, second])) == 30
    assert waiting_of([first, second], [np.array([[10, 40]]), np.array([[30, 55]])]) == (30, 25)


def test_a_page_over_six_connections():
    """It took 0.507 s, of which two RTTs of some 33 ms were handshakes."""
    row = st.read(PAGE).clients().iloc[0]
    assert (row.connections, row.aborts) == (6, 0)
    assert row.waiting_s == pytest.approx(0.507 - 2 * 0.033, abs=0.033)
    assert sum(row[cause.column] for cause in CAUSES) == pytest.approx(row.total_s)


def test_spare_connections_do_not_make_the_server_a_client():
    table = st.read(SITE / "server-as-client.pcap.gz").clients()
    assert "198.51.100.10" not in table.client.tolist()
    assert (table.connections.sum(), (table.responses > 0).sum(), table.aborts.sum()) == (4, 1, 0)


def test_a_network_sums_its_clients_and_the_worst_is_first():
    clients, networks = (st.read(st.sample("server")).clients(by) for by in (None, "prefix"))
    assert clients.total_s.is_monotonic_decreasing
    assert networks.client.str.contains("/").all()
    assert networks.waiting_s.sum() == pytest.approx(clients.waiting_s.sum())


def test_the_command_explains_and_draws_one_client(tmp_path):
    done = searchtrace("flows", SITE / "abort.pcap.gz", "--clients", "--flow", "10.3.0.2", "--plot", tmp_path / "a.svg")
    assert "It gave up on one response at 07:21:13.425" in done.stdout
    assert (tmp_path / "a.svg").exists()


def test_the_waterfall_has_the_servers_wait_where_it_fell():
    ax = st.read(SITE / "slow-backend.pcap.gz").plot_client("10.1.0.2", ax=blank_figure())
    (box,) = next(bars for bars in ax.collections if bars.get_label() == "server_s").get_paths()
    assert box.get_extents().intervalx == pytest.approx([0, 3], abs=0.01)


def test_what_has_no_clients_is_refused():
    with pytest.raises(st.InputError, match="does not show clients"):
        st.read(ROOT / "data/quic/quicgo-shallow.sqlog.gz").clients()
    with pytest.raises(st.UsageError, match="Give prefix"):
        st.read(PAGE).clients("rtt")


def test_traffic_that_is_not_tcp():
    if not (file := SHARED / "field/site/udp443-and-tcp.pcap.gz").exists():
        pytest.skip("needs ../shared")
    done = searchtrace("flows", file, "--format", "csv")
    assert "not-tcp" in rows_of(done.stdout)[0]["warnings"]
    assert "98% of the bytes" in done.stderr
