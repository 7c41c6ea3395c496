"""A name has one value, whichever command gives it, and whatever is called a bound is one."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as some
from kit.commands import CAMPAIGN, FLOWS, ROOT, searchtrace
from kit.network import MSS, flow_of, simulate

import searchtrace as st
from searchtrace.model.columns import ENDS, rounded
from searchtrace.present.path_view import path_row
from searchtrace.present.plots.canvas import blank_figure

PATHS = ROOT / "data/paths"
# Each command says these of its own subject, such as a rule's exit or the fit of a path.
OF_THE_COMMAND = {"reason", "status", "warnings", "start_utc"}
BOUNDS = {"capacity_at_least_mbps": "capacity_mbps", "queue_at_least_bytes": "queue_bytes"}
COMMANDS = ("analyze", "batch", "path", "flows", "spectrum")


def false_bounds(row):
    found = [bound for bound, name in BOUNDS.items() if row.get(bound) and row.get(name) and row[bound] > row[name]]
    if (room_s := row.get("headroom_at_least_s")) is not None:
        until_loss_s = (row.get("first_loss_s") or np.inf) - row["exit_s"]
        if not 0 <= room_s <= until_loss_s + 1e-9:
            found.append("headroom_at_least_s")
    return found


def rows_from(command, files):
    if command != "batch":
        return json.loads(searchtrace(command, *files, "--format", "json").stdout)
    searchtrace(command, *files, "-o", "rows.json")
    return json.loads(Path("rows.json").read_text())


def faults(*files):
    """Of every command's rows for these files, as (file, column)."""
    values, found = {}, set()
    for command in COMMANDS:
        for row in rows_from(command, files):
            if row.get("status") == "unfit":  # Such a row gives no numbers.
                continue
            found |= {(row["file"], bound) for bound in false_bounds(row)}
            for name in row.keys() - OF_THE_COMMAND:
                key = row["file"], tuple(row[end.name] for end in ENDS), name
                values.setdefault(key, {}).setdefault(command, []).append(row[name])
    for (file, _, name), by_command in values.items():
        if len({frozenset(each) for each in by_command.values()}) > 1:
            found.add((file, name))
    return found


def test_commands_agree_on_every_shared_name():
    assert not faults(FLOWS / "lte.pcap.gz", *PATHS.glob("*/*.pcap.gz"))


@given(
    some.sampled_from([None, "hystart"]),
    some.lists(some.floats(3, 30), min_size=1, max_size=4),
    some.integers(20, 300),
    some.sampled_from([{}, {"overflow_share": 0.3}, {"token_mbps": 2.0, "bucket_bytes": 1e5}, {"burst_bytes": 1e5}]),
)
@settings(max_examples=12, derandomize=True, deadline=None)
def test_on_any_link_the_path_agrees_with_the_replay_and_its_bounds_hold(rule, rates_mbps, queue_segments, more):
    steps = {"rates_mbps": rates_mbps, "rate_times_us": [3e5 * step for step in range(len(rates_mbps))]}
    flow = flow_of(*simulate(rule, queue_bytes=queue_segments * MSS, **steps, **more))
    result = flow.replay(predict=False)
    path, rows = path_row(result._analyses[0]), json.loads(result.table.to_json(orient="records"))
    for row in rows:
        assert {name: row[name] for name in path.keys() & row.keys() - OF_THE_COMMAND}.items() <= path.items()
        assert not false_bounds(row | path)
    assert rounded(flow.path.mbps_at_least) == path["capacity_at_least_mbps"]
    assert (path["proven_mbps"] or 0) <= 1.02 * max(rates_mbps) or "burst_bytes" in more


def test_a_queue_that_grew_past_its_first_drop_has_a_peak_and_no_bound():
    flow = flow_of(*simulate(queue_bytes=100 * MSS, overflow_share=0.25, hard_queue_bytes=150 * MSS))
    row = path_row(flow.replay(predict=False)._analyses[0])
    assert (row["queue_bytes"], row["peak_queue_bytes"]) == pytest.approx((100 * MSS, 150 * MSS), rel=0.1)
    assert row["queue_at_least_bytes"] is None


def test_a_varying_path_has_a_capacity_and_a_mean_rate():
    """The link is full from about 0.15 s, and slows from 12 to 6 Mb/s at 0.6 s."""
    flow = flow_of(*simulate(rates_mbps=[12.0, 6.0], rate_times_us=[0.0, 6e5]))
    row = path_row(flow.replay(predict=False)._analyses[0])
    assert row["capacity_mbps"] == pytest.approx(12, rel=0.05)
    assert 6 < row["mean_rate_mbps"] == rounded(flow.path.mbps) < 8


def test_a_filled_hole_draws_no_goodput_above_the_links_rate():
    result, link_mbps = st.analyze(CAMPAIGN / "geo/search/run1.pcap.gz", predict=False), 10
    curve = result.plot(ax=blank_figure(), time_s=(0, 60))[-1].lines[0]
    stairs = result.plot("transfer", ax=blank_figure())[2].patches[1]
    for goodput_mbps in (curve.get_ydata(), stairs.get_data().values):
        assert np.nanmax(goodput_mbps) == pytest.approx(link_mbps, rel=0.15)
    analysis = result._analyses[0]  # Its columns take the goodput from here, on whichever ACK a rule exits.
    assert analysis.delivery.goodput_mbps(np.arange(len(analysis.trace.acks))).max() < 1.15 * link_mbps
