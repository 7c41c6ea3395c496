"""Compiles the inner loops into a wheel, with mypyc. If that fails, it holds only their source, which runs too.

In a module that is compiled:

- Declared types are checked at run time, so pass it Python's own numbers and NumPy's arrays.
- Never pass it a vector from plain Python, which mypyc 2.5 would not free.
- Multiply as `i64` or `float`, because Ctrl-C during a product of `int`s aborts the process.
- Loops are fastest with `Final` on constants and on attributes that hold objects, and with
  two arguments to `min` and `max`.

tests/test_compiled.py looks for the second and the third. The source also runs in place of the compiled code from the
checkout's own folder, and with a `librt` (mypyc's library of vectors) that does not fit.

mypyc was chosen because, from the simulator's unchanged source, it made code over 20 times as fast as Cython 3.3 did.
Numba 0.68 refused that source. Both would need type declarations of their own to do better.
"""

import os
import sys
import sysconfig
from glob import glob
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

COMPILED = {
    ".": "probe",
    "model": "vectors progress",
    "rules": "driver signals",
    "network": "[!_]*",
    "reading/capture": "chains wire clocks",
    "reading/tcp": "handshake sequence spacing acked_segments copies congestion receive_window sending",
    "sender": "flight window rates pacing stretches exchanges",
    "path": "queue unloaded rate_bounds",
    "present": "cells",
}
# Without NumPy's types, compiled code does not check that a result is an array and no scalar.
MYPY = ["--config-file=", "--no-site-packages", "--ignore-missing-imports", "--follow-imports=silent"]
# A fused multiply-add rounds once where Python rounds twice. A new compiler's warning must not cost the speed.
FLAGS = [] if sys.platform == "win32" else ["-ffp-contract=off", "-w"]
# With this, GCC works on one large file with all cores. Clang has no such form of it.
IS_GCC = sys.platform == "linux" and "clang" not in os.environ.get("CC", sysconfig.get_config_var("CC"))
ON_ALL_CORES = [f"-flto={os.cpu_count() or 1}"] if IS_GCC else []


def compile_library() -> dict[str, str]:
    """Each file that was built, and its place in the wheel."""
    from mypyc.build import mypycify
    from setuptools import Distribution

    patterns = [f"searchtrace/{folder}/{name}.py" for folder, names in COMPILED.items() for name in names.split()]
    sources = sorted(os.path.normpath(file) for pattern in patterns for file in glob(pattern))
    # As one library: only then does mypyc see every subclass and constructor, and so call and read directly.
    arguments = [*MYPY, "--cache-dir=build/mypy", *sources]
    library, *loaders = mypycify(arguments, group_name="searchtrace.loops", opt_level="2", debug_level="0")
    library.extra_compile_args = [*library.extra_compile_args, *FLAGS, *ON_ALL_CORES]
    library.extra_link_args = [*FLAGS, *ON_ALL_CORES]
    library.depends.append(__file__)
    for loader in loaders:
        loader.extra_compile_args = [*loader.extra_compile_args, *FLAGS]
    build = Distribution({"ext_modules": [library, *loaders]}).get_command_obj("build_ext")
    build.parallel = True
    build.ensure_finalized()
    build.run()
    return {file: os.path.relpath(file, build.build_lib) for file in build.get_outputs()}


class Compile(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable" or os.environ.get("SEARCHTRACE_COMPILED") == "0":
            return
        try:
            build_data["force_include"].update(compile_library())
        except (Exception, SystemExit) as error:
            self.app.display_warning(f"The inner loops will run as plain Python. They could not be compiled: {error}")
        else:
            build_data.update(pure_python=False, infer_tag=True)
