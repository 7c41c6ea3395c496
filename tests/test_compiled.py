import gc
import os
import pickle
import random
import shutil
import signal
import subprocess
import sys
import sysconfig
import threading
import tracemalloc
from dataclasses import dataclass

import pytest
from kit.commands import FLOWS, ROOT, searchtrace

import searchtrace as st
from searchtrace import native
from searchtrace.network.run import run
from searchtrace.network.setup import Setup
from searchtrace.predict.steering import Steering
from searchtrace.reading.inputs import capture_recording
from searchtrace.rules.driver import RuleDriver
from searchtrace.run import cache

needs_compiled = pytest.mark.skipif(not native.COMPILED, reason=native.WHY_PLAIN)
RULES = [None, st.HyStart(), st.HyStartPlusPlus(), st.Search()]


def random_run(seed):
    """Between them, the seeds reach each controller and each kind of loss."""
    draw, setup = random.Random(seed), Setup()
    setup.seed, setup.record, setup.milestones = seed, True, [100, draw.randrange(200, 3000)]
    setup.rate_times_us = [0.0, *sorted(draw.uniform(0, 3e6) for _ in range(9))]
    setup.rates_mbps, setup.rtt_us = [draw.uniform(0.5, 60) for _ in range(10)], draw.uniform(2e3, 3e5)
    setup.noise_times_us, setup.noise_us = [5e3 * i for i in range(50)], [draw.gauss(0, 900) for _ in range(50)]
    setup.queue_segments, setup.codel, setup.paced = draw.randrange(3, 400), seed % 5 == 0, seed % 2 == 0
    setup.random_loss = draw.choice([0.0, 0.0, 0.003, 0.1])
    setup.token_mbps, setup.bucket_bytes = (3.3, 1e5) if seed % 7 == 0 else (0.0, 0.0)
    setup.controller = ("cubic", "reno", "bbr")[seed % 3]
    rule = st.Bbr() if setup.controller == "bbr" else draw.choice(RULES)
    setup.rule = rule and Steering(rule)
    outcome = run(setup)
    return repr([getattr(outcome, name) for name in dir(outcome) if not name.startswith("_")])


def python(program, **environment):
    """What a new process prints. It can import this file."""
    environment = os.environ | {"PYTHONPATH": str(ROOT / "tests")} | environment
    return subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True, check=True)


@needs_compiled
def test_compiled_and_plain_agree_on_every_ack():
    program = "from test_compiled import random_run\nfor seed in range(30): print(random_run(seed))"
    for seed, plain in zip(range(30), python(program, SEARCHTRACE_COMPILED="0").stdout.splitlines(), strict=True):
        assert len(plain) > 1000
        assert hash(random_run(seed)) == hash(plain), seed  # A difference of such long texts takes minutes to show.


def test_ci_compiles_the_core():
    """An install that fails to compile goes on, so nothing else would notice."""
    if not os.environ.get("SEARCHTRACE_MUST_COMPILE"):
        pytest.skip("only .ci/run is sure to have a compiler")
    assert native.WHY_PLAIN == ""


@pytest.mark.parametrize("library", ["flows"])
def test_no_compiled_loop_multiplies_pythons_own_integers(library):
    """Python looks for Ctrl-C as it multiplies large or negative ones, and mypyc then aborts. Use i64."""
    source = ROOT / f"build/searchtrace/__native_{library}.c"
    if not source.exists():
        pytest.skip("nothing was compiled in this checkout")
    functions = source.read_text().split("\n}\n")
    assert len(functions) > 100
    assert [text.partition("(")[0].split()[-1] for text in functions if "CPyTagged_Multiply(" in text] == []


WHICH = """
from searchtrace import native
from searchtrace.reading.tcp import sequence
native.tell_if_plain()
print(sequence.__file__)
"""


@needs_compiled
def test_plain_python_can_be_asked_for():
    usual, plain = python(WHICH), python(WHICH, SEARCHTRACE_COMPILED="0")
    assert (usual.stdout.endswith(".py\n"), usual.stderr) == (False, "")
    assert plain.stdout.endswith(".py\n")
    assert "SEARCHTRACE_COMPILED is 0" in plain.stderr


@needs_compiled
@pytest.mark.parametrize("part", ["vecs", "strings"])
def test_a_librt_that_compiled_code_cannot_use_leaves_plain_python(part):
    done = python(f"import librt.{part}; librt.{part}._C_API = None{WHICH}")
    assert done.stdout.endswith(".py\n")
    assert "another version of librt" in done.stderr


def test_a_what_if_in_plain_python_says_so_once_and_gives_the_same_rows(monkeypatch):
    arguments = ("whatif", *[FLOWS / "wired.pcap.gz"] * 2, "-a", "hystart", "--runs", "1", "--format", "csv")
    usual = searchtrace(*arguments)
    monkeypatch.setenv("SEARCHTRACE_COMPILED", "0")
    plain = searchtrace(*arguments)
    assert plain.stdout == usual.stdout
    assert plain.stderr.count("plain Python") == 1
    assert ("plain Python" in usual.stderr) != native.COMPILED


@needs_compiled
@pytest.mark.parametrize("name", ["wired", "wired-tso", "wired-hystart-on"])
def test_compiled_and_plain_rebuild_and_replay_alike(name, monkeypatch):
    def outputs():
        commands = [("acks",), ("analyze", "-a", "all", "--format", "csv")]
        return [searchtrace(*command, FLOWS / f"{name}.pcap.gz").stdout for command in commands]

    usual = outputs()
    monkeypatch.setenv("SEARCHTRACE_COMPILED", "0")
    assert outputs() == usual
    assert usual[0].count("\n") > 100


@pytest.mark.parametrize("target", ["class", "ancestor", "instance"])
def test_a_built_in_rule_that_a_user_has_changed_runs_as_changed(target, monkeypatch):
    rule = st.HyStart61()
    changed = {"class": st.HyStart61, "ancestor": st.HyStart, "instance": rule}[target]
    monkeypatch.setattr(changed, "on_ack", lambda *_: st.Exit("changed"))
    assert list(st.analyze(FLOWS / "wired.pcap.gz", rule).table.reason) == ["changed"]


def test_a_subclass_may_use_the_newer_names_for_something_else():
    @dataclass
    class Variant(st.HyStart):
        keeps_notes: bool = False

    def notes(rule):
        return st.analyze(FLOWS / "wired.pcap.gz", rule).explain(rule).table

    assert "train_limit_us" in notes(Variant())
    assert notes(Variant()).equals(notes(st.HyStart()))


def test_a_rule_that_was_driven_by_hand_can_be_pickled_and_then_simulated():
    rule, ack = st.HyStartPlusPlus(), st.Ack(*[1] * 17)
    rule.start()
    assert (rule.on_ack(ack), rule.simulated) == (None, False)
    assert RuleDriver(pickle.loads(pickle.dumps(rule)), simulated=True)._rule.simulated


def test_a_parameter_may_be_set_to_another_type_afterwards():
    rule = st.HyStart()
    rule.low_window = 1e6
    assert list(st.analyze(FLOWS / "wired.pcap.gz", rule).table.reason) == ["the window stayed below 1000000.0"]


def test_a_large_capture_in_plain_python_says_why_it_is_slow(monkeypatch, caplog):
    monkeypatch.setattr(native, "COMPILED", False)
    monkeypatch.setattr(native, "tell_if_plain", native.tell_if_plain.__wrapped__)
    st.analyze(FLOWS / "wired.pcap.gz")
    assert caplog.text == ""
    monkeypatch.setattr(capture_recording, "SLOW_IF_PLAIN_PACKETS", 1000)
    st.analyze(FLOWS / "wired.pcap.gz")
    assert "more slowly" in caplog.text


@pytest.mark.parametrize("name", ["wired", "wired-tso", "wired-hystart-on", "lte"])
def test_a_flow_leaves_no_column_behind_in_memory(name):
    def analyze():
        assert len(st.analyze(FLOWS / f"{name}.pcap.gz", "all").table)
        gc.collect()

    analyze()  # For the late imports
    tracemalloc.start()
    try:
        analyze()
        held = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, f"{native.PACKAGE}/*")])
    finally:
        tracemalloc.stop()
    assert [str(block) for block in held.traces if block.size >= 8000] == []  # A column of a thousand ACKs


def test_the_caches_key_covers_the_core_and_what_was_compiled(tmp_path, monkeypatch):
    copy = shutil.copytree(native.PACKAGE, tmp_path / "searchtrace", ignore=shutil.ignore_patterns("samples"))
    monkeypatch.setattr(cache, "__file__", str(copy / "run/cache.py"))
    digests = {cache.code_digest.__wrapped__()}
    for name in ("reading/tcp/sequence.py", f"flows__mypyc{sysconfig.get_config_var('EXT_SUFFIX')}"):
        with (copy / name).open("ab") as file:
            file.write(b"\n")
        digests.add(cache.code_digest.__wrapped__())
    assert len(digests) == 3


def long_run(segments):
    setup = Setup()
    setup.rates_mbps, setup.rtt_us, setup.milestones = [1000.0], 50e3, [segments]
    return setup


def test_a_long_chain_of_packets_is_freed_without_overflowing_the_stack():
    setup, outcomes = long_run(100_000), []
    setup.initial_window, setup.tunes_window, setup.longest_us = 100_000, False, 1000  # It ends with all in flight.
    before = threading.stack_size(512 * 1024)  # As a worker's thread has on macOS
    try:
        worker = threading.Thread(target=lambda: outcomes.append(run(setup)))
        worker.start()
        worker.join()
    finally:
        threading.stack_size(before)
    assert outcomes[0].milestones_us == []


@pytest.mark.skipif(sys.platform == "win32", reason="no interval timer")
def test_a_signal_stops_a_run_that_calls_no_rule():
    setup = long_run(20_000_000)
    setup.queue_segments = 100
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
        with pytest.raises(KeyboardInterrupt) as stop:
            run(setup)
    finally:
        signal.signal(signal.SIGVTALRM, before)
    assert "run" in [entry.name for entry in stop.traceback]  # And not just after it
