"""Per-ACK kernel logs, in and out."""

import gzip
import io
import re

import pandas as pd
import pytest
from kit.commands import FLOWS, searchtrace
from kit.files import analyze, answers, capture, codes, pcap, plain
from kit.simulate import connection, download

import searchtrace as st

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
    pd.testing.assert_frame_equal(tables[0][[*EXITS, "exact"]], tables[1][[*EXITS, "exact"]])
    assert list(tables[0].warnings.fillna("")) == list(tables[1].warnings.fillna(""))


def test_the_standard_columns_of_a_written_log_are_enough():
    written = st.read(capture(connection())).flow().kernel_log().iloc[:, :14]
    assert list(of_text(written.to_csv(index=False)).table.exit_s.dropna()) == list(of_text(TEXT).table.exit_s.dropna())


def test_a_written_log_keeps_the_evidence_against_a_capacity_and_claims_no_whole_transfer():
    flow = st.read(capture(connection(segments=600))).flow()
    read_back = st.read(io.BytesIO(flow.kernel_log().to_csv(index=False).encode())).flow()
    assert read_back.replay()._analyses[0].path.proven_mbps == flow.replay()._analyses[0].path.proven_mbps > 7
    assert read_back.replay().table.transfer_s.isna().all()
