"""What users stored with a release opens whole: every row, and every cell as the file has it."""

import gzip
import json

import pandas as pd
import pytest
from kit.commands import FLOWS, ROOT, searchtrace

import searchtrace as st
from searchtrace.present.saved_results import load_recommended

STORED = ROOT / "tests/stored"
RESULTS = [
    "0.1.0.csv",
    *(f"0.2.0-{command}.{form}" for command in ("batch", "sweep", "whatif") for form in ("csv", "json", "parquet")),
    *(f"0.2.0-{kind}" for kind in ("analyze.csv", "analyze.json", "whatif-declined.csv")),
    *("0.4.0-batch.csv", "0.4.0-what-if.csv"),
]
READERS = {".csv": pd.read_csv, ".json": pd.read_json, ".parquet": pd.read_parquet}


@pytest.mark.filterwarnings("ignore:The label")
@pytest.mark.parametrize("name", RESULTS)
def test_a_stored_result_file_opens_whole(name):
    file = STORED / name
    plain, loaded = READERS[file.suffix](file), st.load_results(file)
    assert len(loaded) == len(plain) > 0
    if "whatif" in name:  # Their label has become the name of a column.
        plain = plain.rename(columns={"sender": "my_sender"})
    plain = plain.mask(plain.eq(""))  # JSON and Parquet keep an empty text, which is a gap as in CSV.
    for column, cells in plain.items():
        assert list(loaded[column].notna()) == list(cells.notna()), column
        cells, ours = cells.dropna(), loaded[column].dropna()
        if pd.api.types.is_numeric_dtype(cells):
            assert list(ours.astype(float)) == pytest.approx(list(cells.astype(float))), column
        else:
            assert list(map(str, ours)) == list(map(str, cells)), column
    assert st.summarize(loaded, by=[name for name in ("sender", "my_sender") if name in plain])["runs"].sum() == len(
        plain
    )


@pytest.mark.parametrize("name", ["protocol", "sender_rule", "avoids_loss", "predicted_status", "resent_segments"])
def test_a_label_with_the_name_of_a_later_column_is_renamed(name):
    pd.read_csv(STORED / "0.1.0.csv").rename(columns={"link": name}).to_csv("old.csv", index=False)
    with pytest.warns(UserWarning, match=f"'{name}' .* read as 'my_{name}'"):
        old = st.load_results("old.csv")
    pd.testing.assert_frame_equal(old.rename(columns={f"my_{name}": "link"}), st.load_results(STORED / "0.1.0.csv"))


def test_a_group_of_advice_with_the_name_of_a_later_column_is_renamed():
    pd.read_csv(STORED / "0.3.0-advise.csv").rename(columns={"rtt": "visits"}).to_csv("old.csv", index=False)
    with pytest.warns(UserWarning, match="read as 'my_visits'"):
        old, recommended = st.load_results("old.csv"), load_recommended("old.csv")
    assert (old.my_visits[0], recommended[0][0]) == ("all", {"my_visits": "all"})


def test_stored_advice_opens_whole():
    plain, loaded = pd.read_csv(STORED / "0.4.0-advise.csv"), st.load_results(STORED / "0.4.0-advise.csv")
    assert loaded[list(plain)].notna().equals(plain.notna())
    assert list(loaded.busy_change.dropna()) == pytest.approx(list(plain.busy_change.dropna()))


def test_a_command_says_that_it_renamed_a_label():
    said = searchtrace("compare", STORED / "0.2.0-whatif.csv", "--by", "my_sender").stderr
    assert said.startswith("warning: The label 'sender'")


def test_the_first_releases_rows_get_the_columns_that_follow_from_theirs():
    # SEARCH left at 0.244 s with 6.85 pipes, and the lost segment was sent at 0.284 s.
    row = st.load_results(STORED / "0.1.0.csv").iloc[0]
    assert (row.rule, row.avoids_loss, row.window_fit) == ("search", True, "over")


@pytest.mark.parametrize("name", ["0.2.0-kernel-log.csv.gz", "0.4.0-acks.csv.gz"])
def test_a_stored_log_gives_its_captures_exits(name):
    from_log, from_capture = (
        st.analyze(file).table[["rule", "status", "exit_s", "verdict"]]
        for file in (STORED / name, FLOWS / "wired-random-loss.pcap.gz")
    )
    pd.testing.assert_frame_equal(from_log, from_capture)


def test_a_stored_mahimahi_trace_gives_its_links_rate_and_every_packet():
    file = STORED / "0.2.0-path.mahimahi.gz"
    truth = json.loads((FLOWS / "wired-random-loss.truth.json").read_text())["flows"][0]
    times_ms = gzip.decompress(file.read_bytes()).split()
    path = st.PathModel.from_mahimahi(file, rtt_ms=80)
    assert path.mbps == pytest.approx(truth["capacity_mbps"], rel=0.01)
    assert path.mbps * int(times_ms[-1]) * 1000 == pytest.approx(8 * 1448 * len(times_ms))
