"""Compiles the inner loops with mypyc: compile_core.py [FOLDER]

The result is the package `searchtrace.compiled`, in this checkout unless FOLDER is given. A part that is up to date is
left alone. hatch_build.py runs this during every install, and docs/architecture.md describes the parts.
"""

import os
import re
import runpy
import shutil
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from mypyc.build import mypycify
from setuptools import setup

SOURCE = Path(__file__).resolve().parent / "searchtrace"
# These stand in for their source, under its name.
FLOWS = {
    "model": "vectors progress",
    "capture": "chains wire clocks",
    "tcp": "handshake traffic sequence spacing segments scoreboard copies congestion receiver sending",
    "sender": "flight window rates pacing",
    "path": "queue points unloaded standing proven",
    "present": "cells",
}
# The other parts are twins: copies under another name.
RULES = "signals base driver hystart hystart_plus_plus best bbr search_bins search2 search3"
PARTS = {
    "flows": [f"{package}/{name}.py" for package, names in FLOWS.items() for name in names.split()],
    "rules": [f"algorithms/{name}.py" for name in RULES.split()],
    "simulator": [f"simulate/core/{file.name}" for file in sorted(SOURCE.glob("simulate/core/[!_]*.py"))],
}
# A rule's twin is given its parameters, so it is no dataclass. And it has nothing of what serves users' own classes.
TWIN_LACKS = re.compile(r"^@dataclass$| = tunable\(.*\)$", re.MULTILINE)
TWIN_HOSTED = "from searchtrace.algorithms.signals import RuleSignals\nclass Hosted:\n    _host: RuleSignals\n"
# A twin's Ack holds its numbers as C does, so it costs a tenth as much to make.
TWIN_MAKING = """
from typing import Any, cast
from librt import strings
from searchtrace.model.ack import Ack
from searchtrace.model.vectors import ints
def ack_from(fields: tuple[Any, ...]) -> Ack:
    ack = Ack()
    {from_fields}
    return ack
def acks_from(rows: Any, derived: dict[str, Any]) -> list[Ack]:
    data: bytes = rows.tobytes()
    {derived}
    acks = []
    for i in range(len(data) // {row_bytes}):
        ack, at = Ack(), i * {row_bytes}
        {from_row}
        acks.append(ack)
    return acks
"""
ORDER = {"little": "le", "big": "be"}[sys.byteorder]
# How a field is stored: its size, and the function that reads it
STORED = {"i8": (8, f"read_i64_{ORDER}"), "i4": (4, f"read_i32_{ORDER}"), "?": (1, "read_i8")}
# Without NumPy's types, compiled code does not check that a result is an array and no scalar.
MYPY = ["--config-file=", "--no-site-packages", "--ignore-missing-imports", "--follow-imports=silent"]
# A fused multiply-add rounds once where Python rounds twice. And a new compiler's warning must not cost the speed.
FLAGS = [] if sys.platform == "win32" else ["-ffp-contract=off", "-w", "-fno-semantic-interposition"]


def built_from(part: str) -> str:
    """Its own files, and those whose constants and fields it may have built in."""
    others = {"flows": ["capture/headers.py", "model/observations.py"], "rules": ["model/ack.py"], "simulator": []}
    return runpy.run_path(str(SOURCE / "native.py"))["stamp"](PARTS[part] + others[part])


def rules_stand_ins() -> dict[str, str]:
    """The modules that the rules' twins have in another form."""
    with patch.dict(sys.modules, numpy=SimpleNamespace(dtype=dict)):  # A build has no NumPy.
        declared = runpy.run_path(str(SOURCE / "model/ack.py"))
    kinds = {name: hint.__origin__ for name, hint in declared["Ack"].__annotations__.items()}
    reads, row_bytes = {name: f"{name}[i]" for name in kinds}, 0
    for name, stored_as in declared["ACK_ROW"].items():
        size, read = STORED[stored_as]
        reads[name], row_bytes = f"strings.{read}(data, at + {row_bytes})", row_bytes + size

    def assign(values: dict[str, str]) -> str:
        return "; ".join(f"ack.{name} = int({values[name]}){' != 0' * (kind is bool)}" for name, kind in kinds.items())

    making = TWIN_MAKING.format(
        from_fields=assign({name: f"cast(int, fields[{at}])" for at, name in enumerate(kinds)}),
        derived="; ".join(f"{name} = ints(derived['{name}'])" for name in kinds if name not in declared["ACK_ROW"]),
        from_row=assign(reads),
        row_bytes=row_bytes,
    )
    ack = "class Ack:\n" + "".join(f"    {name}: {kind.__name__} = {kind()}\n" for name, kind in kinds.items())
    return {"algorithms/hosted.py": TWIN_HOSTED, "algorithms/making.py": making, "model/ack.py": ack}


def stage(part: str) -> list[str]:
    """Copies the source to the working folder, and returns the files to compile."""
    shutil.copytree(SOURCE, "searchtrace", ignore=shutil.ignore_patterns("compiled", "samples", "__pycache__"))
    home = Path("searchtrace/compiled", part)
    home.mkdir(parents=True)
    for folder in (home, *home.parents[:-1]):
        (folder / "__init__.py").write_text("")
    if part == "flows":
        return [f"searchtrace/{name}" for name in PARTS[part]]
    sources = {name: (SOURCE / name).read_text("utf-8") for name in PARTS[part]}
    sources |= rules_stand_ins() if part == "rules" else {}
    twinned = "|".join(name.removesuffix(".py").replace("/", r"\.") for name in sources)
    for name, source in sources.items():
        renamed = re.sub(rf"searchtrace\.(?=(?:{twinned})\b)[\w.]+\.", f"searchtrace.compiled.{part}.", source)
        (home / Path(name).name).write_text(TWIN_LACKS.sub("", renamed) if part == "rules" else renamed, "utf-8")
    return [str(home / Path(name).name) for name in sources]


def compile_part(part: str, target: Path) -> None:
    stamp, record = built_from(part), target / "built-from.txt"
    library = target / f"library__mypyc{EXTENSION_SUFFIXES[0]}"
    is_recent = library.exists() and library.stat().st_mtime > Path(__file__).stat().st_mtime
    if is_recent and record.exists() and record.read_text() == stamp:
        return
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        modules = mypycify(
            [*MYPY, *stage(part)],
            opt_level="2",  # Level 2 takes twice as long to build, and runs only 4% faster.
            debug_level="0",
            group_name=f"searchtrace.compiled.{part}.library",
        )
        for module in modules:
            module.extra_compile_args = [*module.extra_compile_args, *FLAGS]
        arguments = ["--quiet", "build_ext", "--build-lib=out", f"--parallel={os.cpu_count() or 1}"]
        setup(name=part, packages=[], ext_modules=modules, script_args=arguments)
        shutil.rmtree(target, ignore_errors=True)  # Writing over a library would crash a process that has it loaded.
        shutil.copytree(f"out/searchtrace/compiled/{part}", target)
        for package in FLOWS if part == "flows" else ():
            shutil.copytree(f"out/searchtrace/{package}", target / package)
    record.write_text(stamp, "utf-8")


if __name__ == "__main__":
    into = Path(sys.argv[1]).resolve() if sys.argv[1:] else SOURCE / "compiled"
    with ProcessPoolExecutor(len(PARTS)) as pool:
        list(pool.map(compile_part, PARTS, [into / part for part in PARTS]))
