"""What must never change a result."""

import gzip
import io
from unittest import mock

import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as some
from kit import files
from kit.script import handshake
from kit.simulate import download

import searchtrace as st
from searchtrace.reading.capture import reader, survey

SHORT = handshake(50_000) + download(queue=60, rtt_us=20_000)
EVERY_COLUMN_BUT = ["start_utc"]


def table(content, rules="all"):
    return st.analyze(io.BytesIO(content), rules, predict=False).table.drop(columns=EVERY_COLUMN_BUT)


@given(some.integers(200, len(files.plain()) - 1))
def test_a_prefix_gives_the_same_decisions(count):
    whole, prefix = table(files.pcap(files.plain())), table(files.pcap(files.plain()[:count]))
    for column in ("exit_frame", "first_action_frame"):
        pd.testing.assert_series_equal(prefix[column], whole[column].where(whole[column] <= count))


@given(some.integers(100, 50_000), some.sampled_from([files.pcap, files.pcapng]), some.booleans())
@settings(max_examples=10)
def test_chunk_size_changes_nothing(chunk_bytes, container, reread):
    content = container([frame.cut(96) for frame in files.plain()])
    wanted = table(content)
    content = gzip.compress(content, 1) if chunk_bytes % 2 else content  # That is read in a thread.
    with (
        mock.patch.multiple(reader, CHUNK_BYTES=chunk_bytes, AHEAD_FROM_BYTES=0),
        mock.patch.multiple(survey, KEPT_FILE_BYTES=0 if reread else 10**9, PLACE_EVERY_BYTES=5000),
    ):
        pd.testing.assert_frame_equal(table(content), wanted)


@given(some.integers(0, 2**32 - 1) | some.integers(2**32 - 200_000, 2**32 - 1))
@settings(max_examples=8)
def test_sequence_origin_changes_nothing(isn):
    pd.testing.assert_frame_equal(table(files.capture(SHORT, isn=isn).read()), table(files.capture(SHORT).read()))


@given(some.integers(-(1_699_999_999 * 10**6), 10**15))
def test_clock_origin_changes_nothing_but_the_phase_that_hystart_4_19_reads(shift_us):
    wanted, shifted = (table(files.pcap(files.later(files.plain(), us))) for us in (0, shift_us))
    same = (wanted.algorithm != "hystart-4.19") | (shift_us % 1000 == 0)
    pd.testing.assert_frame_equal(shifted[same], wanted[same])
