"""Time whole processes, and print the figures as Markdown tables."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
SEARCHTRACE = str(Path(sys.executable).with_name("searchtrace"))


class Cost(NamedTuple):
    wall_s: float
    peak_mb: float  # Of the largest process among the command and its workers


def run(*command: object) -> Cost:
    with tempfile.TemporaryFile() as errors:
        began = time.perf_counter()
        process = subprocess.Popen([str(part) for part in command], stdout=subprocess.DEVNULL, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        wall_s, process.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
        if process.returncode:
            errors.seek(0)
            sys.exit(f"{' '.join(map(str, command))} failed: {errors.read().decode()}")
    return Cost(wall_s, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)


def side_by_side(*commands: Sequence[object], repeats: int = 3) -> list[Cost]:
    """The median time and the highest peak of each. They take turns, so that a slow spell hits all alike."""
    rounds = [[run(*command) for command in commands] for _ in range(repeats)]
    return [Cost(median(c.wall_s for c in costs), max(c.peak_mb for c in costs)) for costs in zip(*rounds, strict=True)]


def against(value: float, target: float, at_least: bool = False) -> str:
    met = value >= target if at_least else value <= target
    return f"{value:.3g} ({'at least' if at_least else 'at most'} {target:g}{'' if met else ': MISSED'})"


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n| {' | '.join(headings)} |\n|{'---|' * len(headings)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
