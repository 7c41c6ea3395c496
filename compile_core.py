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

from mypyc.build import mypycify
from setuptools import setup

from compile_rules import TWIN_LACKS, stand_ins

SOURCE = Path(__file__).resolve().parent / "searchtrace"
SCRIPTS = list(SOURCE.parent.glob("compile_*.py"))
# These stand in for their source, under its name.
FLOWS = {
    "model": "vectors progress",
    "reading/capture": "chains wire clocks",
    "reading/tcp": "handshake traffic sequence spacing segments scoreboard copies congestion receiver sending",
    "sender": "flight window rates pacing",
    "path": "queue points unloaded standing proven",
    "present": "cells",
}
# The other parts are twins: copies under another name.
RULES = "signals base driver hystart hystart_plus_plus best bbr search_bins search2 search3"
PARTS = {
    "flows": [f"{package}/{name}.py" for package, names in FLOWS.items() for name in names.split()],
    "rules": [f"rules/{name}.py" for name in RULES.split()],
    "simulator": [f"network/{file.name}" for file in sorted(SOURCE.glob("network/[!_]*.py"))],
}
# Modules that are not compiled, but whose Final constants or order of fields a part has built in
BUILT_IN = {
    "flows": ["reading/capture/headers.py", "model/observations.py", "model/trace.py"],
    "rules": ["model/ack.py"],
}
# Without NumPy's types, compiled code does not check that a result is an array and no scalar.
MYPY = ["--config-file=", "--no-site-packages", "--ignore-missing-imports", "--follow-imports=silent"]
# A fused multiply-add rounds once where Python rounds twice. A new compiler's warning must not cost the speed.
# And a function that another library could replace is never inlined.
FLAGS = [] if sys.platform == "win32" else ["-ffp-contract=off", "-w", "-fno-semantic-interposition"]


def built_from(part: str) -> str:
    return runpy.run_path(str(SOURCE / "native.py"))["stamp"](PARTS[part] + BUILT_IN.get(part, []))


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
    sources |= stand_ins(SOURCE) if part == "rules" else {}
    twinned = "|".join(name.removesuffix(".py").replace("/", r"\.") for name in sources)
    for name, source in sources.items():
        renamed = re.sub(rf"searchtrace\.(?=(?:{twinned})\b)[\w.]+\.", f"searchtrace.compiled.{part}.", source)
        (home / Path(name).name).write_text(TWIN_LACKS.sub("", renamed) if part == "rules" else renamed, "utf-8")
    return [str(home / Path(name).name) for name in sources]


def compile_part(part: str, target: Path) -> None:
    stamp, record = built_from(part), target / "built-from.txt"
    library = target / f"library__mypyc{EXTENSION_SUFFIXES[0]}"
    is_recent = library.exists() and all(library.stat().st_mtime > script.stat().st_mtime for script in SCRIPTS)
    if is_recent and record.exists() and record.read_text() == stamp:
        return
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        modules = mypycify(
            [*MYPY, *stage(part)],
            opt_level="2" if part == "flows" else "1",  # Level 2 takes twice as long to build, and gains 4 to 8%.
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
            shutil.copytree(f"out/searchtrace/{package}", target / Path(package).name)
    record.write_text(stamp, "utf-8")


if __name__ == "__main__":
    into = Path(sys.argv[1]).resolve() if sys.argv[1:] else SOURCE / "compiled"
    with ProcessPoolExecutor(len(PARTS)) as pool:
        list(pool.map(compile_part, PARTS, [into / part for part in PARTS]))
