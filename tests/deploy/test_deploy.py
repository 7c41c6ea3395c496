"""What sets a rule on a real host. The expected values are those of the modules' sources."""

import pytest
from kit.commands import searchtrace

from searchtrace import Sender
from searchtrace.deploy.hosts import deploy
from searchtrace.deploy.rule_parameters import MODULES, deploy_rule, needs_no_rebuild
from searchtrace.deploy.steps import Need, as_lines
from searchtrace.rules.catalog import resolve

SEARCH, CUBIC = "/sys/module/tcp_cubic_search/parameters", "/sys/module/tcp_cubic/parameters"


@pytest.mark.parametrize(
    ("rule", "need", "text"),
    [
        ("search", Need.NEW_CODE, "pseudocode"),
        ("search-3.1:thresh=0.29", Need.MODULE, f"{SEARCH}/search_thresh to 29."),
        ("search-3.1:thresh=0.265", Need.NEW_CODE, "would make it 26.5"),
        ("search-3.1:window_factor=2.55", Need.NEW_CODE, "would make it 25.5"),
        ("search-2.0-module:bins=20", Need.REBUILT_KERNEL, "SEARCH_TOTAL_BINS must be"),
        ("search-2.0-module:window_factor=2", Need.REBUILT_KERNEL, f"{SEARCH}/search_window_size_time to 20."),
        ("search-2.0-module:interpolate=false", Need.REBUILT_KERNEL, f"{SEARCH}/do_intpld to 0."),
        ("search-3.0:missed_bins=4", Need.REBUILT_KERNEL, f"{CUBIC}/search_missed_bins_threshold to 4."),
        ("search-3.0", Need.REBUILT_KERNEL, "does not compile"),
        ("search-3.1:window_factor=4.5", Need.MODULE, f"{SEARCH}/search_window_duration_factor to 45."),
        ("search-3.1:rollback=true", Need.MODULE, f"{SEARCH}/cwnd_rollback to 1."),
        ("search-3.1:bins=8", Need.REBUILT_MODULE, "SEARCH_EXTRA_BINS must be 12"),
        ("search-3.1:extra_bins=16", Need.REBUILT_KERNEL, "icsk_ca_priv"),
        ("search-4.1:thresh=0.35", Need.REBUILT_KERNEL, f"{SEARCH}/search_thresh to 35."),
        ("search-4.1:window_factor=0.9", Need.NEW_CODE, "cannot exit"),
        ("search-freebsd:thresh=0.26", Need.REBUILT_KERNEL, "SEARCH_THRESH must be 26"),
        ("search-freebsd:extra_bins=20", Need.REBUILT_KERNEL, "SEARCH_EXTRA_BINS must be 20"),
        ("none", Need.SETTING, f"{CUBIC}/hystart to 0."),
        ("hystart:train=false", Need.SETTING, f"{CUBIC}/hystart_detect to 2."),
        ("hystart:delay=false", Need.SETTING, f"{CUBIC}/hystart_detect to 1."),
        ("hystart:delay_max_us=32000", Need.REBUILT_MODULE, "HYSTART_DELAY_MAX must be 32000"),
        ("hystart:rtt_update=false", Need.NEW_CODE, "nothing for rtt_update"),
        ("hystart", Need.SETTING, "from 6.1.129 and 5.15.179"),
        ("hystart-6.1", Need.SETTING, "from 5.10.83"),
        ("hystart-5.10", Need.SETTING, "up to 5.10.82 and 5.15.5"),
        ("hystart-4.19:ack_delta_us=4000", Need.SETTING, f"{CUBIC}/hystart_ack_delta to 4."),
        ("hystart-4.19:ack_delta_us=2500", Need.NEW_CODE, "would make it 2.5"),
        ("hystart++:css_rounds=3", Need.MODULE, "net.inet.tcp.cc.hystartplusplus.css_rounds to 3"),
        ("hystart++:min_rtt_divisor=16", Need.REBUILT_MODULE, "must be 4"),
        ("hystart++:min_rtt_divisor=6", Need.NEW_CODE, "min_rtt_divisor would"),
        ("best", Need.NEW_CODE, "No module"),
    ],
)
def test_a_setting_in_the_modules_own_units(rule, need, text):
    found = deploy_rule(*resolve(rule))
    assert found.need is need
    assert text in "\n".join(as_lines(found))
    assert bool(found.steps) == (need is not Need.NEW_CODE)


@pytest.mark.parametrize("name", MODULES)
def test_a_module_takes_its_own_defaults(name):
    found = deploy_rule(*resolve(name))
    assert found.steps
    assert not any("must be" in text for text in found.notes)


def test_the_command_prints_only_comments():
    lines = searchtrace("algorithms", "search-3.1:thresh=0.26", "search:thresh=0.265", "--deploy").stdout.splitlines()
    assert lines[0] == "# search-3.1:thresh=0.26: it takes a module from outside the kernel."
    assert "# search:thresh=0.265: no module can take this setting." in lines
    assert "# Set net.ipv4.tcp_congestion_control to cubic_search." in lines
    assert all(line.startswith("# ") for line in lines if line)
    assert "needs a rule" in searchtrace("algorithms", "--deploy", status=2).stderr


def test_of_the_searches_only_version_3_1_needs_no_rebuild():
    names = ["search", *(name for name in MODULES if name.startswith("search"))]
    assert [name for name in names if needs_no_rebuild(*resolve(name))] == ["search-3.1"]


def test_reno_takes_no_rule():
    found = deploy(*resolve("search-3.1"), Sender("reno", initial_window=32))
    assert (found.need, found.steps) == (Need.NEW_CODE, ())
    assert as_lines(deploy(*resolve("none"), Sender("reno"))) == ["# Set net.ipv4.tcp_congestion_control to reno."]
