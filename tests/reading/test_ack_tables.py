"""A user's own table of ACKs, and the output of `acks` read back."""

import io
import subprocess
import sys
from functools import cache
from pathlib import Path

import pandas as pd
import pytest

import searchtrace as st

DATA = Path(__file__).parents[2] / "data"
MAP = "time_ms=t,acked_bytes=acked,rtt_ms=rtt"
EXITS = ["rule", "status", "exit_s", "exit_frame", "exit_cwnd_segments", "first_action_s", "headroom_s", "exact"]


@cache
def captured(name="flows/lte.pcap.gz"):
    return st.read(DATA / name).flow()


def users_table():
    acks = captured().acks
    acks = acks[acks.time_s < 1]
    return pd.DataFrame({"t": acks.time_s * 1e3 + 5000, "acked": acks.acked_bytes, "rtt": acks.rtt_us / 1e3}).round(3)


def replayed(source, rules="search", column_map=MAP):
    source = io.BytesIO(source.encode()) if isinstance(source, str) else source
    return st.analyze(source, rules, column_map=column_map, predict=False).table


def command(*arguments):
    return subprocess.run([sys.executable, "-m", "searchtrace", *map(str, arguments)], capture_output=True, text=True)


@pytest.mark.parametrize(
    "name",
    [
        "flows/wired-hystart-on.pcap.gz",
        "flows/wired-ecn.pcap.gz",
        "field/bbr-codel.pcap.gz",
        "quic/quicgo-shallow.sqlog.gz",
    ],
)
def test_a_flows_acks_give_the_exits_of_its_capture(name):
    flow = captured(name)
    again = st.read(flow.acks).flow()
    pd.testing.assert_frame_equal(*(each.replay("all", predict=False).table[EXITS] for each in (flow, again)))


def test_the_output_of_acks_opens_as_it_is():
    written = command("acks", DATA / "flows/lte.pcap.gz").stdout
    expected = captured().replay("all", predict=False).table[EXITS]
    pd.testing.assert_frame_equal(replayed(written, "all", None)[EXITS], expected)


def test_a_cut_output_of_acks_is_refused():
    with pytest.raises(st.InputError, match="remove the column flow_facts"):
        st.read(captured().acks[:100])


@pytest.mark.parametrize(
    "form", [{}, {"sep": ";", "decimal": ","}, {"sep": "\t"}, {"sep": " "}, {"float_format": "%.3f"}], ids=str
)
def test_three_columns_give_searchs_exit_however_they_are_saved(form):
    expected = captured().replay("search", predict=False).table.exit_s[0]
    found = replayed("My second run\n\n" + users_table().to_csv(index=False, **form))
    assert found.exit_s[0] == pytest.approx(expected, abs=1e-4)  # Time zero is the first timed segment's send.


def test_without_losses_no_headroom_is_claimed():
    result = st.analyze(users_table(), column_map=MAP)
    assert result.table.exit_s.notna().any()
    assert result.table.filter(regex="headroom|avoids_loss").isna().all().all()
    assert not result.table.exact.any()
    assert "Nothing was lost" not in repr(result)
    (warning,) = [n for n in st.read(users_table(), column_map=MAP).flow().warnings if n.code == "columns-missing"]
    assert all(word in warning.message for word in ("lost", "sent_bytes", "1448"))


def test_the_first_row_with_lost_is_the_first_loss():
    table = users_table()
    table["drops"] = (table.t > 5400).astype(int)
    row = replayed(table, column_map=MAP + ",lost=drops").iloc[0]
    loss_s = (table.t[table.t > 5400].iloc[0] - table.t[0] + table.rtt[0]) / 1e3
    assert row.headroom_s == pytest.approx(loss_s - row.exit_s)


def test_a_long_run_of_duplicate_acks_ends_a_replay_without_losses():
    table = users_table()
    stalled = table.t.between(5200, 5300)
    table.loc[stalled, "acked"] = table.acked[stalled].iloc[0]
    row = replayed(table).iloc[0]
    assert (row.status, row.valid_until_s) == ("no-exit", pytest.approx(table.t[stalled].iloc[3] / 1e3 - 5, abs=1e-4))


def test_an_ack_with_no_rtt_gives_no_sample():
    table = users_table()[:500].copy()
    table.loc[[5, 6], "rtt"] = [float("nan"), -1]
    assert len(st.read(table, column_map=MAP).flow().acks) == len(table) - 2


@pytest.mark.parametrize(
    ("column_map", "message"),
    [
        (None, "columns are t, acked, rtt.*--map time_UNIT=t,acked_bytes=acked,rtt_UNIT=rtt"),
        ("time_ms=t,acked_bytes=bytes,rtt_ms=rtt", "no column 'bytes'.*--map time_ms=t,acked_bytes=acked,rtt_ms=rtt"),
        ("time=t,acked_bytes=acked,rtt_ms=rtt", "no unit for time"),
        ("t=time_s", "Our name goes first"),
        ("time_ms=t,acked_bytes=acked,rtt_s=rtt", "unit"),
    ],
)
def test_a_missing_or_wrong_map_is_explained(column_map, message):
    with pytest.raises(st.SearchtraceError, match=message):
        replayed(users_table(), column_map=column_map)


def test_bytes_that_are_not_cumulative_are_refused():
    table = users_table()
    with pytest.raises(st.InputError, match="not for each ACK"):
        replayed(table.assign(acked=table.acked.diff().fillna(1448)))


def test_the_cache_does_not_answer_for_another_map(tmp_path):
    table = users_table().rename(columns={"t": "time_ms", "acked": "acked_bytes", "rtt": "rtt_ms"})
    table.assign(other=table.rtt_ms + 1).to_csv(tmp_path / "log.csv", index=False)
    least_ms = [
        st.batch(tmp_path, "search", column_map=each, jobs=1, predict=False).min_rtt_ms[0]
        for each in (None, {"rtt_ms": "other"}, None)
    ]
    assert least_ms == pytest.approx([table.rtt_ms.min(), table.rtt_ms.min() + 1, table.rtt_ms.min()])


def test_the_page_of_a_what_if_takes_the_map(tmp_path):
    log, page, acks = tmp_path / "log.csv", tmp_path / "runs.html", captured().acks
    users_table().assign(sent_bytes=acks.sent_bytes, lost=acks.lost).to_csv(log, index=False)
    done = command("whatif", log, "--map", MAP, "-a", "search", "--size-mb", 1, "--runs", 1, "--plot", page)
    assert done.returncode == 0, done.stderr
    assert '"name":"recorded"' in page.read_text()
    found = st.what_if(log, "search", sizes_mb=1, runs=1, column_map=MAP)
    assert '"name":"recorded"' in found.explore().save(page).read_text()


def test_a_command_takes_the_map(tmp_path):
    users_table().to_csv(tmp_path / "log.csv", index=False)
    done = command("analyze", tmp_path / "log.csv", "--map", MAP, "-a", "search", "--format", "csv")
    assert pd.read_csv(io.StringIO(done.stdout)).exit_s[0] == pytest.approx(replayed(users_table()).exit_s[0])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"ESTAB 0 0 192.0.2.1:1 192.0.2.2:2\n\t cubic rto:204 rtt:0.5/0.2 mss:1448 cwnd:10\n", "output of 'ss'"),
        (b"64 bytes from 192.0.2.1: icmp_seq=1 ttl=64 time=1 ms\n", "output of ping"),
        (b"0.1,1448,50\n0.2,2896,50\n", "no header"),
    ],
)
def test_other_text_is_named_without_advice_for_captures(content, message):
    with pytest.raises(st.InputError, match=message) as caught:
        st.read(io.BytesIO(content))
    assert "editcap" not in str(caught.value)
