"""Per-ACK kernel logs, in and out."""

import gzip
import io
import re
from pathlib import Path

import pandas as pd
import pytest
from kit.commands import FLOWS, searchtrace
from kit.files import analyze, answers, capture, codes, pcap, plain
from kit.simulate import connection, download

import searchtrace as st
from searchtrace.model.notices import CODES
from searchtrace.reading.acklog.write_log import CARRIED

EXITS = [
    "status",
    "exit_s",
    "first_action_s",
    "exit_cwnd_segments",
    "reason",
    "goodput_mbps",
    "headroom_s",
    "valid_until_reason",
]
HEADER = "now_us,bytes_acked,mss,rtt_us,tp_delivered,lost_pkt,total_retrans_pkt,snd_nxt,snd_una"


def log_of(segs, clock=0, isn=7000):
    """As the authors' module would have written it. The third duplicate ACK marks the loss."""
    rows, sent_us, highest, sacked = [], {}, 0, 0
    for seg in segs:
        if seg.out:
            sent_us.setdefault(highest := max(highest, seg.seq - 1 + seg.size), seg.us)
            continue
        sacked += bool(seg.sack)
        rtt_us = seg.us - sent_us[(seg.sack[0][1] if seg.sack else seg.ack) - 1]
        numbers = ((isn + highest) % 2**32, (isn + seg.ack - 1) % 2**32)
        rows.append(((clock + seg.us) % 2**32, seg.ack - 1, 1000, rtt_us, len(rows) + 2, int(sacked >= 3), 0, *numbers))
    return pd.DataFrame(rows, columns=HEADER.split(","))


LOG = log_of(download(), clock=1234)
TEXT = LOG.to_csv(index=False)


def of_text(text, encoding="utf-8"):
    return analyze(text.encode(encoding))


def test_a_log_gives_the_captures_exits_and_leaves_the_rest_empty():
    ours, theirs = of_text(TEXT).table, analyze(pcap(plain())).table
    pd.testing.assert_frame_equal(ours[EXITS], theirs[EXITS])
    assert ours.first_loss_frame[0] == (LOG.lost_pkt > 0).idxmax() + 1
    assert ours.capacity_mbps[0] == pytest.approx(8, rel=0.01)
    assert ours[["src", "sport", "start_utc", "first_loss_sent_s", "bulk_start_s"]].isna().all(axis=None)


SAVED_AS = {
    "semicolons": lambda: TEXT.replace(",", ";").encode(),
    "tabs, UTF-16": lambda: TEXT.replace(",", "\t").encode("utf-16"),
    "upper case, BOM, CRLF": lambda: TEXT.upper().replace("\n", "\r\n").encode("utf-8-sig"),
    "CR": lambda: TEXT.replace("\n", "\r").encode(),
    "decimals": lambda: LOG.astype(float).to_csv(index=False).encode(),
    "three decimals": lambda: LOG.astype(float).to_csv(index=False, float_format="%.3f").encode(),
    "decimal commas": lambda: LOG.astype(float).to_csv(index=False, sep=";", decimal=",").encode(),
    "thousands": lambda: LOG.map("{:,}".format).to_csv(index=False).encode(),
    "title and empty rows": lambda: ("Läufe über GEO,,\n\n" + TEXT.replace("\n", "\n,,,\n", 5) + "\n\n").encode(
        "cp1252"
    ),
    "other order, index, spaces": lambda: LOG.iloc[:, ::-1].to_csv().replace(",", ", ").encode(),
    "no snd_una": lambda: LOG.drop(columns="snd_una").to_csv(index=False).encode(),
    "blank optional column": lambda: LOG.assign(snd_cwnd="").to_csv(index=False).encode(),
    "blank cells dropped": lambda: TEXT.replace(HEADER, HEADER + ",snd_cwnd").encode(),
    "unnamed extra cell": lambda: TEXT.replace("\n", ",7\n").replace(HEADER + ",7", HEADER).encode(),
    "thousands points": lambda: (
        LOG.map("{:,}".format).to_csv(index=False, sep=";").replace(",", ".").replace(";0;", ";0,0;").encode()
    ),
    "no last newline": lambda: TEXT.rstrip().encode(),
    "gzip": lambda: gzip.compress(TEXT.encode()),
    "clock and sequence wrap": lambda: log_of(download(), 2**32 - 200_000, 2**32 - 90_000).to_csv(index=False).encode(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_however_it_was_saved(form):
    assert answers(analyze(SAVED_AS[form]())) == answers(of_text(TEXT))


def with_cell(column, value):
    changed = LOG.astype(object)
    changed.loc[6, column] = value
    return changed.to_csv(index=False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (LOG.drop(columns="rtt_us").to_csv(index=False), "no column rtt_us"),
        (with_cell("rtt_us", "fast"), "row 7 (line 8): rtt_us 'fast' is not a number"),
        (with_cell("rtt_us", ""), "row 7 (line 8): rtt_us '' is empty"),
        (with_cell("rtt_us", "50.5"), "not a whole number"),
        (with_cell("rtt_us", "-3"), "row 7 (line 8): rtt_us is -3"),
        (with_cell("rtt_us", "56.000"), "thousands or a decimal mark"),
        (with_cell("snd_nxt", "3.59901E+09"), "lost digits"),
        (with_cell("now_us", "5"), "row 7 (line 8): now_us goes from"),
        (TEXT.replace("\n", "\n1,2\n", 1), "row 1 (line 2): the header has 9 cells and this row 2"),
        (LOG.assign(now_us=LOG.now_us * 1000).to_csv(index=False), "now_us in nanoseconds"),
        (LOG.assign(rtt_us=LOG.rtt_us // 1000).to_csv(index=False), "rtt_us in milliseconds"),
        (LOG.assign(now_us=LOG.now_us // 1000).to_csv(index=False), "now_us in milliseconds"),
        (with_cell("snd_cwnd", 12), "row 7 (line 8): snd_cwnd has a value here"),
        (TEXT.rstrip() + ",7\n", "the header has 9 cells and this row 10"),
        (TEXT.partition("\n")[0], "no rows"),
        (LOG[300:].to_csv(index=False), "first row is already at byte"),
    ],
    ids=lambda value: value if len(value) < 50 else "",
)
def test_a_bad_log_names_the_column_and_the_row(text, message):
    with pytest.raises(st.InputError, match=re.escape(message)):
        of_text(text)


def test_a_log_cut_in_its_last_row_warns():
    assert codes(of_text(TEXT[:-20])) == ["truncated-file"]


def test_a_senders_own_exit_is_seen_in_a_log():
    result = of_text(log_of(download(ssthresh=30, segments=600)).to_csv(index=False))
    assert (result.table.status[0], codes(result)) == ("censored", ["sender-left-slow-start"])


@pytest.mark.parametrize("name", ["wired-tso", "lte", "wired-ecn", "wired-hystart-on", "wired-small-rwnd"])
def test_a_written_log_reads_back_to_the_same_exits(name):
    written = searchtrace("acks", FLOWS / f"{name}.pcap.gz", "--format", "kernel-log").stdout
    assert written.startswith("now_us,bytes_acked,mss,rtt_us,tp_deliver_rate,tp_interval,tp_delivered,lost_pkt,")
    tables = [st.analyze(source, "all").table for source in (io.BytesIO(written.encode()), FLOWS / f"{name}.pcap.gz")]
    kept = [*EXITS, "exact", "verdict", "capacity_mbps", "unloaded_rtt_ms", "chokepoint_s", "exit_bdp_ratio"]
    pd.testing.assert_frame_equal(tables[0][kept], tables[1][kept])
    assert written.split(",")[12:14] == ["snd_una", "snd_cwnd"]
    assert list(tables[0].warnings.fillna("")) == list(tables[1].warnings.fillna(""))


@pytest.mark.parametrize("name", ["wired", "wired-ecn", "wired-hystart-on"])
def test_a_short_log_fits_the_authors_harness_and_claims_no_whole_transfer(name):
    written = searchtrace("acks", FLOWS / f"{name}.pcap.gz", "--format", "kernel-log-short").stdout
    assert all(len(line) < 256 and line.count(",") == 13 for line in written.splitlines(keepends=True))
    assert written.splitlines()[0].endswith(",app_limited,snd_nxt,sk_pacing_rate,snd_una,snd_cwnd")
    table, whole = of_text(written).table, st.analyze(FLOWS / f"{name}.pcap.gz").table
    assert table[["transfer_s", "transfer_bytes", "resent_packets", "resent_after_loss"]].isna().all(axis=None)
    assert list(table.exit_s.dropna()) == pytest.approx(list(whole.exit_s.dropna()), abs=1e-3)


def test_a_written_logs_frames_lead_back_to_the_capture():
    flow = st.read(FLOWS / "wired.pcap.gz").flow()
    log, row = flow.kernel_log(), flow.replay("search").table.iloc[0]
    read_back = of_text(log.to_csv(index=False)).table.set_index("algorithm").loc["search"]
    assert (log.frame[read_back.exit_frame - 1], log.frame.iloc[-1]) == (row.exit_frame, row.first_loss_frame)


def test_the_standard_columns_of_a_written_log_are_enough():
    written = st.read(capture(connection())).flow().kernel_log().iloc[:, :14]
    assert list(of_text(written.to_csv(index=False)).table.exit_s.dropna()) == list(of_text(TEXT).table.exit_s.dropna())


def test_a_written_log_keeps_the_evidence_against_a_capacity_and_claims_no_whole_transfer():
    flow = st.read(capture(connection(segments=600))).flow()
    proven_mbps = flow.replay()._analyses[0].path.proven_mbps
    read_back = st.read(io.BytesIO(flow.kernel_log().to_csv(index=False).encode())).flow()
    assert read_back.replay()._analyses[0].path.proven_mbps == pytest.approx(proven_mbps)
    assert proven_mbps > 7
    assert read_back.replay().table.transfer_s.isna().all()


def test_every_warning_about_a_flow_is_carried():
    found_again = {
        "too-little-data",
        "loss-before-chokepoint",
        "fragile-exit",
        "fragile-goodput",
        *("queue-unknown", "path-never-full", "self-check-off", "predicted-for-tcp", "not-rebuilt"),
        "buffer-limited",
        "capacity-contradicted",
        "exit-before-bulk",
    }  # From the rows, by the reader or a replay
    assert set(CODES) - found_again == set(CARRIED)


def test_a_log_written_by_the_first_release_gives_the_exits_that_it_gave():
    table = st.analyze(
        Path(__file__).parents[1] / "stored/0.1.0-kernel-log.csv.gz", ["search", "hystart", "best"]
    ).table
    assert list(table.exit_s) == [0.421051, 0.22257, 0.202464]
    assert list(table.exit_cwnd_segments) == [1059, 246, 164]


@pytest.mark.parametrize("window", [None, 9, 10], ids=["no snd_cwnd", "before growth", "after growth"])
@pytest.mark.parametrize(("missing", "reason"), [(0, "loss"), (6, "loss"), (120, "end")])
def test_missing_rows_are_a_gap_and_a_long_hole_ends_the_replay(window, missing, reason):
    log = LOG if window is None else LOG.assign(snd_cwnd=window + LOG.bytes_acked // 1000)
    result = of_text(log.drop(range(40, 40 + missing)).to_csv(index=False))
    row = result.table.iloc[0]
    assert (codes(result), row.exact, row.valid_until_reason) == (["capture-gaps"] * bool(missing), not missing, reason)
    assert row.first_loss_s == of_text(TEXT).table.first_loss_s[0]
    assert ("ends at row 40" in str(result.warnings)) == (reason == "end")


def test_one_ack_for_many_segments_is_no_gap():
    log = LOG.copy()
    log.loc[46, "snd_nxt"] = log.snd_nxt[40]  # Nothing was sent while the sender waited for it.
    assert codes(of_text(log.drop(range(40, 46)).to_csv(index=False))) == []
