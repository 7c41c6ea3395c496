"""Fuzz the readers with atheris: fuzz.py SECONDS [pcap] [pcapng] [headers] [options] [log] [table] [qlog] [siftr]

Each target gets so many seconds. A finding is left in the current folder as crash-*, timeout-* or oom-*;
make it a test in test_hostile_input.py.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

TARGETS = ("pcap", "pcapng", "headers", "options", "log", "table", "qlog", "siftr")
ROUND_S = 30  # Instrumented code grows by some kB a run, so each round is a new process on the same corpus.


def one_round(target, corpus):
    import atheris

    os.environ["SEARCHTRACE_COMPILED"] = "0"  # atheris follows only Python.
    with atheris.instrument_imports(include=["searchtrace"]):
        from kit import fuzz_targets

        for number, seed in enumerate(fuzz_targets.seeds()[target]):
            Path(corpus, str(number)).write_bytes(seed)
    limits = [f"-max_total_time={ROUND_S}", "-timeout=10", "-rss_limit_mb=1000", "-max_len=20000", "-verbosity=0"]
    atheris.Setup([sys.argv[0], corpus, *limits, "-print_final_stats=1"], fuzz_targets.TARGETS[target])
    atheris.Fuzz()


def main(seconds, *targets):
    for target in targets or TARGETS:
        with tempfile.TemporaryDirectory() as corpus:
            for _ in range(-(-int(seconds) // ROUND_S)):
                if subprocess.run([sys.executable, __file__, "round", target, corpus]).returncode:
                    sys.exit(f"{target}: a finding")
        print(f"{target}: no finding in {seconds} s", flush=True)


if __name__ == "__main__":
    one_round(*sys.argv[2:]) if sys.argv[1] == "round" else main(*sys.argv[1:])
