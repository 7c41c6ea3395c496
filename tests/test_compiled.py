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

import pytest
from kit.commands import FLOWS, ROOT, searchtrace

import searchtrace as st
from searchtrace import native
from searchtrace.network.interface import Bottleneck, Flow, ReceiverSettings, Response, SenderSettings
from searchtrace.network.simulate import simulate
from searchtrace.reading.inputs import capture_recording
from searchtrace.rules.driver import RuleDriver
from searchtrace.run import cache

needs_compiled = pytest.mark.skipif(not native.COMPILED, reason=native.WHY_PLAIN)
RULES = [None, st.HyStart(), st.HyStartPlusPlus(), st.Search()]


def random_run(seed):
    """Between them, the seeds reach each controller and each kind of loss."""
    draw = random.Random(seed)
    link = Bottleneck(draw.uniform(2e3, 3e5), [draw.uniform(0.5, 60) for _ in range(10)])
    link.rate_times_us = [0.0, *sorted(draw.uniform(0, 3e6) for _ in range(9))]
    link.noise_times_us, link.noise_us = [5e3 * i for i in range(50)], [draw.gauss(0, 900) for _ in range(50)]
    link.queue_bytes, link.codel = 1448 * draw.randrange(3, 400), seed % 5 == 0
    link.random_loss = draw.choice([0.0, 0.0, 0.003, 0.1])
    link.token_mbps, link.bucket_bytes = (3.3, 1e5) if seed % 7 == 0 else (0.0, 0.0)
    sender = SenderSettings(("cubic", "reno", "bbr")[seed % 3], paced=seed % 2 == 0)
    rule = st.Bbr() if sender.controller == "bbr" else draw.choice(RULES)
    responses = [Response(draw.randrange(100, 700)), Response(draw.randrange(100, 700), after_us=10**6)]
    flows = [Flow(responses, sender, rule=rule, milestones=[100], record=True), Flow([Response(200)], start_us=10**5)]
    names = ["ended_us", "milestones_us", "exit_us", "exit_window", "peak_rtt_us", "acks", "resent_us", "dropped_us"]
    return repr([getattr(outcome, name) for outcome in simulate(link, flows, seed) for name in names])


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


def test_no_compiled_loop_multiplies_pythons_own_integers():
    """Python looks for Ctrl-C as it multiplies large or negative ones, and mypyc then aborts. Use i64."""
    source = ROOT / "build/searchtrace/__native_loops.c"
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
        commands = [("acks",), ("analyze", "-a", "all", "--no-predict", "--format", "csv")]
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


def test_a_rule_that_was_driven_by_hand_can_be_pickled_and_then_simulated():
    rule, ack = st.HyStartPlusPlus(), st.Ack(*[1] * len(st.Ack._fields))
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
    st.analyze(FLOWS / "wired.pcap.gz", predict=False)
    assert caplog.text == ""
    monkeypatch.setattr(capture_recording, "SLOW_IF_PLAIN_PACKETS", 1000)
    st.analyze(FLOWS / "wired.pcap.gz", predict=False)
    assert "more slowly" in caplog.text


@pytest.mark.parametrize("name", ["wired", "wired-tso", "wired-hystart-on", "lte"])
def test_a_flow_leaves_no_column_behind_in_memory(name):
    def analyze():
        assert len(st.analyze(FLOWS / f"{name}.pcap.gz", "all", predict=False).table)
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
    for name in ("reading/tcp/sequence.py", f"loops__mypyc{sysconfig.get_config_var('EXT_SUFFIX')}"):
        with (copy / name).open("ab") as file:
            file.write(b"\n")
        digests.add(cache.code_digest.__wrapped__())
    assert len(digests) == 3


def test_a_long_chain_of_packets_is_freed_without_overflowing_the_stack():
    flow = Flow([Response(100_000)], SenderSettings(initial_window=100_000), ReceiverSettings(tunes_window=False))
    outcomes = []
    before = threading.stack_size(512 * 1024)  # As a worker's thread has on macOS
    try:  # It ends with all in flight.
        worker = threading.Thread(target=lambda: outcomes.extend(simulate(Bottleneck(5e4, [1000.0]), [flow], 1, 1000)))
        worker.start()
        worker.join()
    finally:
        threading.stack_size(before)
    assert not outcomes[0].finished


@pytest.mark.skipif(sys.platform == "win32", reason="no interval timer")
@pytest.mark.parametrize("controller", ["cubic", "reno", "bbr"])
def test_a_signal_always_stops_a_run_that_calls_no_rule(controller):
    """Python's own arithmetic on a large number looks for signals, and compiled code aborts if it finds one."""
    link = Bottleneck(5e4, [100.0], queue_bytes=10**6, random_loss=1e-5)
    flow = Flow([Response(20_000_000)], SenderSettings(controller, paced=True))
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        for attempt in range(15):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.01 + attempt / 1000)
            with pytest.raises(KeyboardInterrupt) as stop:
                simulate(link, [flow], 1)
            assert "simulate" in [entry.name for entry in stop.traceback]  # And not just after it
    finally:
        signal.signal(signal.SIGVTALRM, before)


def test_a_finished_run_leaves_nothing_for_the_collector_of_cycles():
    """That collector is off during a run, so a cycle among resent segments would hold all that follow them."""
    link = Bottleneck(4e4, [50.0], queue_bytes=100_000, random_loss=0.001)
    gc.collect()
    gc.disable()
    try:
        (outcome,) = simulate(link, [Flow([Response(5000)])], 1)
        assert (outcome.finished, outcome.resent > 0, gc.collect()) == (True, True, 0)
    finally:
        gc.enable()
