"""What users stored with a release opens whole: every row, and every cell as the file has it."""

import gzip
import json

import pandas as pd
import pytest
from kit.commands import FLOWS, ROOT

import searchtrace as st

STORED = ROOT / "tests/stored"
RESULTS = [
    "0.1.0.csv",
    *(f"0.2.0-{command}.{form}" for command in ("batch", "sweep", "whatif") for form in ("csv", "json", "parquet")),
    *(f"0.2.0-{kind}" for kind in ("analyze.csv", "analyze.json", "whatif-declined.csv")),
]
READERS = {".csv": pd.read_csv, ".json": pd.read_json, ".parquet": pd.read_parquet}


@pytest.mark.parametrize("name", RESULTS)
def test_a_stored_result_file_opens_whole(name):
    file = STORED / name
    plain, loaded = READERS[file.suffix](file), st.load_results(file)
    assert len(loaded) == len(plain) > 0
    plain = plain.mask(plain.eq(""))  # JSON and Parquet keep an empty text, which is a gap as in CSV.
    for column, cells in plain.items():
        assert list(loaded[column].notna()) == list(cells.notna()), column
        cells, ours = cells.dropna(), loaded[column].dropna()
        if pd.api.types.is_numeric_dtype(cells):
            assert list(ours.astype(float)) == pytest.approx(list(cells.astype(float))), column
        else:
            assert list(map(str, ours)) == list(map(str, cells)), column
    assert st.summarize(loaded, by="sender" if "sender" in plain else None)["runs"].sum() == len(plain)


def test_a_stored_log_gives_its_captures_exits():
    from_log, from_capture = (
        st.analyze(file).table[["rule", "status", "exit_s", "verdict"]]
        for file in (STORED / "0.2.0-kernel-log.csv.gz", FLOWS / "wired-random-loss.pcap.gz")
    )
    pd.testing.assert_frame_equal(from_log, from_capture)


def test_a_stored_mahimahi_trace_gives_its_links_rate_and_every_packet():
    file = STORED / "0.2.0-path.mahimahi.gz"
    truth = json.loads((FLOWS / "wired-random-loss.truth.json").read_text())["flows"][0]
    times_ms = gzip.decompress(file.read_bytes()).split()
    path = st.PathModel.from_mahimahi(file, rtt_ms=80)
    assert path.mbps == pytest.approx(truth["capacity_mbps"], rel=0.01)
    assert path.mbps * int(times_ms[-1]) * 1000 == pytest.approx(8 * 1448 * len(times_ms))
