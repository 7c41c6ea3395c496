import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from kit.commands import FLOWS, SHARED, needs_shared

import searchtrace as st
from searchtrace.api.path_model import public_path
from searchtrace.path.typed import KEYS, NAMED, typed_path, with_keys
from searchtrace.predict.draws import bottleneck_of, make_draws
from searchtrace.predict.scenario import scenario_for

SMALL = "wired:mbps=8,rtt_ms=50"


def row(path, size_mb=1, rule="none", runs=1):
    return st.what_if(path, rule, sizes_mb=size_mb, runs=runs).table.iloc[0]


def links(path, runs=9):
    return [bottleneck_of(scenario_for(path._path), draw) for draw in make_draws(runs, 0)]


EACH_KEY = "mbps=4 rtt_ms=80 queue_kb=9 queue_pipes=0.2 aqm=codel ecn=true rtt_spread_ms=9 rate_spread=0.4 "
EACH_KEY += "random_loss=0.02 policer_mbps=2 policer_kb=500 rival=bbr rivals=3 rival_lead_s=0 receive_buffer_mb=0.05"
EACH_KEY += " start_mbps=0.5 doubling_s=0.5 first_receive_window_kb=3"


@pytest.mark.parametrize("key", KEYS)
def test_every_key_has_an_effect_and_the_same_one_in_python(key):
    word = dict(pair.split("=") for pair in EACH_KEY.split())[key]
    needs = {"policer_kb": ",policer_mbps=2", "rivals": ",rival=cubic", "rival_lead_s": ",rival=cubic"}
    needs |= dict.fromkeys(["start_mbps", "doubling_s"], ",start_mbps=2,doubling_s=0.2")
    base = typed_path(SMALL + needs.get(key, ""))
    value = {"codel": "codel", "true": True, "bbr": "bbr"}.get(word) or float(word)
    paths = base, with_keys(base, {key: word}), replace(public_path(base), **{key: value})
    before, typed, by_hand = (tuple(row(path)[["predicted_s", "predicted_resends"]]) for path in paths)
    assert before != typed == by_hand


def test_a_path_is_spelled_with_what_differs_in_one_order():
    path = typed_path("GEO: queue_kb=300, rtt_ms=600.0, mbps=20.0")
    assert path.spelled == "geo:mbps=20,queue_kb=300"
    assert with_keys(path, {"queue_pipes": "2", "mbps": "150"}).spelled == "geo:queue_pipes=2"
    assert replace(public_path(path), mbps=5)._path.spelled == ""


def test_a_queue_in_pipes_follows_the_rate_until_it_is_given_in_bytes():
    path = st.PathModel(8, 100, queue_pipes=2)
    assert (path.queue_bytes, path.queue_kb, replace(path, mbps=16).queue_bytes) == (200_000, 200, 400_000)
    assert replace(replace(path, queue_kb=7), mbps=16).queue_bytes == 7000


def test_numpys_numbers_are_taken_as_keys():
    path = st.PathModel(np.float32(8), np.int64(100), queue_pipes=np.float64(2), rival="reno", rivals=2.0, ecn=np.True_)
    assert (path.queue_bytes, path.rivals, path.ecn) == (200_000, 2, True)


def test_a_policer_and_a_receive_buffer_set_the_pace():
    # 3 MB less a bucket of 1 MB, at 2 Mb/s; and 2 MB at 25 kB in each 50 ms
    assert row(SMALL + ",policer_mbps=2,policer_kb=1000", 3).predicted_s == pytest.approx(8, rel=0.15)
    assert row(SMALL + ",receive_buffer_mb=0.05", 2).predicted_s == pytest.approx(4, rel=0.15)


@pytest.mark.parametrize("name", NAMED)
def test_the_delay_and_the_rate_wander_as_much_as_asked(name):
    (link,) = links(public_path(typed_path(f"{name}:mbps=10,rtt_ms=100,rtt_spread_ms=8,rate_spread=0.2")), 1)
    extra_us = np.interp(np.linspace(0, link.noise_times_us[-1], 99_991), link.noise_times_us, link.noise_us)
    assert (extra_us.mean(), extra_us.std()) == (pytest.approx(0, abs=100), pytest.approx(8000, rel=0.25))
    after_climb = link.rates_mbps[link.climb_rows :]
    assert (np.mean(after_climb), np.std(after_climb)) == (pytest.approx(10), pytest.approx(2, rel=0.2))


@pytest.mark.parametrize("name", NAMED)
def test_a_named_path_has_a_queue_and_an_unchecked_range(name):
    found = row(name, 0.1)
    assert "queue-unknown" not in str(found.warnings)
    assert found.predicted_high_s >= 1.1 * found.predicted_s >= 1.21 * found.predicted_low_s


def test_runs_are_drawn_a_few_per_cent_around_a_typed_path():
    drawn = links(st.PathModel(100, 50, 1e6))
    for shares in ([link.rates_mbps[0] / 100 for link in drawn], [link.queue_bytes / 1e6 for link in drawn]):
        assert 0.9 < min(shares) < 0.96 < 1.04 < max(shares) < 1.1
        assert np.median(shares) == pytest.approx(1, abs=0.001)


@pytest.mark.parametrize(
    "idle",
    [
        {"rivals": 2},
        {"policer_kb": 50},
        {"rivals": 1.5, "rival": "cubic"},
        {"start_mbps": 1},
        {"random_loss": float("nan")},
        {"queue_kb": True},
        {"ecn": 2},
        {"queue_kb": 5, "queue_pipes": 1},
        {"rtt_spread_ms": 15},
        {"rate_spread": 20},
        {"aqm": "red"},
    ],
)
def test_what_would_have_no_effect_is_refused(idle):
    with pytest.raises(st.UsageError, match=next(iter(idle))):
        st.PathModel(10, 20, **idle)


@pytest.mark.parametrize(
    "name", ["wired", *(pytest.param(n, marks=needs_shared) for n in ("leo-varying", "policed", "rival"))]
)
def test_a_fitted_path_can_be_changed(name):
    file = FLOWS / "wired.pcap.gz" if name == "wired" else SHARED / f"captures/paths/{name}/none.pcap.gz"
    fitted = st.read(file).flow().path
    assert links(replace(fitted)) == links(fitted)
    for link in links(replace(fitted, mbps=1, rtt_ms=300, queue_kb=14.48, rtt_spread_ms=0)):
        assert (link.token_mbps or np.median(link.rates_mbps)) == pytest.approx(1, rel=0.5)
        assert (link.rtt_us, link.queue_bytes, link.noise_us) == (300_000, 14_480, [])


def test_a_mahimahi_file_is_a_path_and_no_capture():
    Path("My:Link.down").write_text("1\n2\n3\n4\n")  # 11.584 Mb/s
    path = typed_path("My:Link.down:RTT_ms=20,queue_pipes=2")
    assert (path.mbps, path.queue_bytes) == pytest.approx((11.584, 57_920))
    assert with_keys(path, {"mbps": "2"}).rates.mbps.tolist() == pytest.approx([2])
    assert row(path.spelled).path == "My:Link.down:rtt_ms=20,queue_pipes=2"
    with pytest.raises(st.UsageError, match="holds no delay"):
        typed_path("My:Link.down")
    with pytest.raises(st.InputError, match=r"is a Mahimahi trace.*--path FILE:rtt_ms"):
        st.read("My:Link.down").flow()


@needs_shared
def test_named_paths_predict_the_real_senders():
    errors = {}
    for name in ("geo", "leo", "lte", "wifi"):
        truth = json.loads((SHARED / f"captures/paths/{name}/truth.json").read_text())
        mbps, queue_bytes = (truth["link"][key] * truth["payload_share"] for key in ("mbps", "queue_bytes"))
        path, sizes_mb = f"{name}:mbps={mbps},queue_kb={queue_bytes / 1e3}", np.array(truth["sizes_bytes"]) / 1e6
        for rule, sender in truth["senders"].items():
            real_s = np.median([run["download_s"] for run in sender["runs"]], axis=0)
            table = st.what_if(path, rule, sizes_mb=sizes_mb.tolist()).table
            errors[name, rule] = table.predicted_s.to_numpy() / real_s - 1
    assert np.mean(np.abs(list(errors.values())) <= 0.15) >= 0.8, errors


def test_an_unknown_queue_stays_in_the_spelling_and_through_a_grid():
    path = with_keys(typed_path("wired:queue_kb=none"), {"mbps": "5"})
    assert (path.spelled, path.queue_bytes) == ("wired:mbps=5,queue_kb=none", None)


def test_a_link_with_nothing_to_climb_is_steady_until_its_rate_is_raised():
    slow = typed_path("viasat:mbps=0.2")
    assert (slow.start_mbps, slow.doubling_s) == (None, None)
    assert with_keys(slow, {"mbps": "5"}).start_mbps == NAMED["viasat"]["start_mbps"]
