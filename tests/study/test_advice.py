import json
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from kit.commands import ROOT
from kit.files import capture
from kit.simulate import connection

import searchtrace as st
from searchtrace.deploy.hosts import deploy_for_network
from searchtrace.deploy.steps import as_lines
from searchtrace.predict.scenario import AMPLE_MB
from searchtrace.predict.senders import Candidate
from searchtrace.present.advice_rows import Inputs, complete_rows
from searchtrace.present.advice_settings import settings_of
from searchtrace.present.advice_view import advice_view
from searchtrace.rules.catalog import NoExit
from searchtrace.run.settings import Settings
from searchtrace.study import server_flows
from searchtrace.study.advice import advice_on
from searchtrace.study.flow_costs import FlowCosts

SERVER, WEB = ROOT / "data/web/three-networks.pcap.xz", ROOT / "data/web"
IW32, NO_RESTART = st.Sender(initial_window=32), st.Sender(restart_after_idle=False)
CANDIDATES = [Candidate(), Candidate(sender=IW32), Candidate(st.Search())]


def flow(client, busy_s, resends=(0, 0, 0), **more):
    times_s, none = np.array(busy_s, float), np.zeros(3)
    arrays = {"busy_s": times_s[:, None], "runs_s": times_s[:, None], "queue_ms": none}
    arrays["figures"] = np.column_stack([times_s, none, resends, none])
    return FlowCosts(client, 10**6, 40.0, responses=1, segments=1000, **arrays, **more)


def clients(count, busy_s, net=0, **more):
    return [flow(f"198.18.{net}.{host}", busy_s, **more) for host in range(count)]


def advice(flows, by=(), rise=0.01):
    return advice_on(flows, CANDIDATES, by, rise)


def view(flows):
    return advice_view(complete_rows(advice(flows), Inputs()))


@pytest.mark.parametrize(
    ("busy_s", "resends", "rise", "chosen"),
    [
        ((1, 0.97, 1.2), (0, 0, 0), 0.01, 0),  # 3% is no clear gain.
        ((1, 0.7, 0.65), (0, 0, 0), 0.01, 1),  # The simpler gets 30 of the 35 points.
        ((1, 0.9, 0.5), (0, 0, 0), 0.01, 2),
        ((1, 0.9, 0.5), (0, 0, 20), 0.01, 1),  # 20 in 1,000 is 2%.
        ((1, 0.9, 0.5), (0, 0, 20), 0.03, 2),
    ],
)
def test_the_simplest_clear_and_affordable_gain_is_chosen(busy_s, resends, rise, chosen):
    assert advice(clients(10, busy_s, resends=resends), rise=rise).groups[0].chosen == chosen


def test_a_gain_that_one_client_makes_is_not_recommended():
    assert advice([*clients(19, (1, 1.01, 1)), flow("198.18.9.9", (10, 2, 10))]).groups[0].chosen == 0


def test_few_clients_are_weak_evidence():
    (host,) = advice(clients(5, (1, 0.5, 1))).groups
    assert (host.chosen, host.rows[1]["weak_evidence"]) == (1, True)


def test_only_a_lossy_network_is_spared_a_setting_that_saves_it_little():
    lossy, clean = clients(6, (1, 0.98, 1), net=7, resends=(50, 50, 50)), clients(6, (1, 0.98, 1), net=8)
    assert [group.chosen for group in advice(clients(99, (1, 0.6, 1)) + lossy + clean, ["prefix"]).groups] == [
        1,
        1,
        0,
        1,
    ]


def test_a_network_leaves_a_setting_that_resends_too_much_there():
    flows = clients(400, (1, 0.6, 1)) + clients(6, (1, 0.6, 1), net=7, resends=(0, 100, 0))
    assert [group.chosen for group in advice(flows).groups] == [1, 0]


@pytest.mark.parametrize("seed", [0, 7])
def test_a_flow_has_the_time_that_a_what_if_gives_it(seed):
    file = ROOT / "data/campaign/lte/hystart-on/run1.pcap.gz"
    advised = st.advise(file, "search", sender=IW32, seed=seed, jobs=1).predicted_busy_s[1]
    assert advised == st.what_if(file, "search", sender=IW32, seed=seed).table.predicted_busy_s[0]


@pytest.mark.parametrize("name", ["advise", "tuning"])
def test_the_stored_rows_of_0_3_0_open_whole_and_are_reported(name):
    plain, loaded = pd.read_csv(file := ROOT / f"tests/stored/0.3.0-{name}.csv"), st.load_results(file)
    pd.testing.assert_frame_equal(loaded[plain.columns], plain, check_dtype=False)
    said = {"advise": "Expect the clients to wait 20% less.", "tuning": "hystart cubic:initial_window=40"}[name]
    assert said in st.report(file, "report.html").read_text()


def test_a_network_that_the_hosts_change_harms_is_set_back_only_by_prefix():
    flows = clients(200, (1, 0.6, 1)) + clients(6, (1, 1.4, 1), net=7)
    assert [group.key["prefix"] for group in advice(flows).groups] == ["all", "198.18.7.0/24"]
    host, network = "Set initcwnd to 32 on every route", "Set initcwnd to 10 on the routes to 198.18.7.0/24"
    assert list(map(str, settings_of(advice(flows))[0].steps)) == [host]
    assert list(map(str, settings_of(advice(flows, ["prefix"]))[0].steps)) == [host, network]


def test_a_label_stays_a_comment_among_the_settings():
    flows = clients(8, (1, 0.6, 1), labels={"site": "a"}) + clients(8, (1, 1, 0.7), 1, labels={"site": "b\nreboot"})
    lines = "\n".join(settings_of(advice(flows, ["site"]))[1]).splitlines()
    assert any("reboot" in line for line in lines)
    assert not any("reboot" in shlex.split(line, comments=True) for line in lines)


def test_a_send_buffer_that_never_limited_is_given_no_size():
    facts = view(clients(2, (1, 1, 1), sender=st.Sender(send_buffer_mb=AMPLE_MB))).measured
    assert "Its flows show these settings: ample send buffer." in facts


def test_only_flows_that_show_their_rule_name_the_servers():
    short, long = clients(9, (1, 1, 1), rule="hystart"), clients(1, (1, 1, 1), 1, rule="none", possible_rules=["none"])
    assert advice(short + long).traffic.rules == {"none": 1}
    assert "No flow shows which slow-start rule the server runs, so HyStart is assumed." in view(short).measured


def showing(count, *rules, host=""):
    return clients(count, (1, 1, 1), possible_rules=list(rules), host=host)


def test_a_host_has_one_rule():
    facts = view(showing(5, "hystart", "hystart-4.19") + showing(2, "hystart") + showing(1, "hystart-4.19")).measured
    assert "The server runs with HyStart." in facts
    assert not any("another" in line for line in facts)


def test_a_loss_before_search_could_act_is_no_vote_against_it():
    assert advice(showing(5, "none", "search") + showing(2, "search")).traffic.rules == {"search": 1}
    assert advice(showing(5, "none", "search")).traffic.rules == {"none": 1}


def test_hosts_are_not_forced_onto_one_rule_silently():
    two = view(showing(3, "hystart", host="a") + showing(1, "bbr", host="b")).measured
    assert any("HyStart on 1 and BBR on 1 of them" in line for line in two)
    one = view(showing(3, "hystart") + showing(1, "bbr")).measured
    assert any(line.startswith("Of the 4 flows that show a rule, 1 would fit another") for line in one)


def test_a_short_flow_is_simulated_with_the_rule_that_a_long_one_shows():
    for name, segments in (("long.pcap", 600), ("short.pcap", 30)):
        Path(name).write_bytes(capture(connection(segments=segments, queue=2000)).getvalue())
    flows, _ = server_flows.costs_of_flows(["long.pcap", "short.pcap"], [Candidate()], Settings(jobs=1), None, 0)
    assert [(flow.possible_rules[:1], flow.rule) for flow in flows] == [(["none"], "none"), ([], "none")]


def test_quic_flows_get_no_settings_for_the_kernel():
    (line,) = view(clients(8, (1, 0.6, 1), is_quic=True)).settings
    assert "in the QUIC stack" in line


def test_left_out_flows_and_bytes_are_counted():
    lost = FlowCosts("198.18.5.5", 9 * 10**6, left_out="misfit")
    assert advice([*clients(3, (1, 1, 1)), lost]).traffic.left_out == [("misfit", 0.25, 0.75, "")]


def test_a_network_gets_all_of_its_change_or_none():
    def lines(wanted, host):
        return as_lines(deploy_for_network(wanted, host, Candidate(st.HyStart()), "2001:db8:1::/48"))

    route = "on the routes to 2001:db8:1::/48."
    both = [f"# Set congctl to bbr {route}", f"# Set initcwnd to 32 {route}"]
    assert lines(Candidate(st.Bbr(), IW32), Candidate()) == both
    for host in (Candidate(st.Bbr()), Candidate(sender=st.Sender("reno"))):
        assert lines(Candidate(), host)[-1] == f"# Set congctl to cubic {route}"
    for wanted, host in ((Candidate(NoExit(), IW32), Candidate()), (Candidate(), Candidate(NoExit()))):
        (line,) = lines(wanted, host)
        assert "No route can set" in line


@pytest.mark.parametrize(("path", "sender", "real"), [("video", NO_RESTART, "no-restart"), ("browse", IW32, "iw32")])
def test_the_predicted_gain_is_the_real_senders(path, sender, real):
    runs = json.loads((WEB / path / "truth.json").read_text())["senders"]
    before, after = (np.median([run["transfer_s"] for run in runs[name]]) for name in ("cubic", f"cubic-{real}"))
    rows = st.advise(WEB / path / "cubic.pcap.gz", sender=sender, jobs=1)
    assert rows.busy_change.tolist() == pytest.approx([0, after / before - 1], abs=0.05)


def test_each_group_has_one_recommended_row_and_the_words_end_in_settings():
    rows = st.advise(SERVER, sender=[NO_RESTART], by="prefix", jobs=1)
    assert rows.groupby("prefix").recommended.sum().to_dict() == {f"198.18.{n}.0/24": 1 for n in range(3)} | {"all": 1}
    assert (rows.flows[0], rows.responses[0]) == (18, 6 * (6 + 1 + 1))
    assert "\n# Set net.ipv4.tcp_slow_start_after_idle to 0.\n" in rows.attrs["text"]


def test_a_flow_that_fails_is_counted_and_a_killed_run_resumes(monkeypatch):
    real, calls = server_flows.flow_costs, []

    def failing(*arguments):
        calls.append(1)
        if len(calls) == 2:
            raise ZeroDivisionError
        if len(calls) == 11:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(server_flows, "flow_costs", failing)
    with pytest.raises(KeyboardInterrupt):
        st.advise(SERVER, sender=IW32, jobs=1)
    rows = st.advise(SERVER, sender=IW32, jobs=1)
    assert (len(calls), rows.flows[0], rows.left_out[0]) == (11 + 8, 17, 1)


def test_a_sample_keeps_totals_unbiased():
    sizes = np.random.default_rng(0).lognormal(11, 2, (2000, 2))
    chances = np.minimum(sizes @ server_flows._chance_per_unit(sizes, 200), 1)
    assert chances.sum() == pytest.approx(200)
    halves = [replace(one, weight=2.0) for one in clients(5, (1, 0.5, 1))]
    assert [row["predicted_busy_s"] for row in advice(halves).rows()] == [10, 5, 10]


@pytest.mark.parametrize("asked", [{"by": "town"}, {"sample": 0}, {"max_resent_rise": 5}, {"sender": "vegas"}])
def test_bad_arguments_are_refused(asked):
    with pytest.raises(st.UsageError):
        st.advise(SERVER, **asked)


def test_a_file_that_is_no_capture_is_an_error_and_not_an_empty_table():
    with pytest.raises(st.InputError, match=r"no flow to advise on.*not a pcap"):
        st.advise(ROOT / "README.md", jobs=1)


def test_a_cluster_gives_the_same_rows():
    from distributed import Client, LocalCluster

    place = {"host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=1, threads_per_worker=1, **place) as cluster, Client(cluster) as client:
        there = st.advise(SERVER, sender=IW32, scheduler=client)
    assert there.equals(st.advise(SERVER, sender=IW32, jobs=1))


def test_the_visits_of_a_proxy_are_units_of_their_own():
    """As one unit with nine tenths of the time, the proxy would make the interval include no gain."""
    others = [flow(f"198.18.0.{at}", (1, 0.6 + 0.08 * at, 1)) for at in range(8)]
    proxy = [flow("198.18.9.9", (1, 0.7 + 0.1 * (at % 4), 1), visit=str(at)) for at in range(80)]
    assert advice(others + proxy).groups[0].chosen == 1
