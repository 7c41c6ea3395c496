"""Adds the compiled loops to a wheel or an editable install. If they cannot be compiled, the install goes on."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

COMPILER = ["mypy>=2.5,<2.6", "setuptools>=70"]  # mypyc comes with mypy.


def can_compile() -> bool:
    if os.environ.get("SEARCHTRACE_COMPILED") == "0":
        return False
    compiler = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC") or "")
    has_headers = Path(sysconfig.get_path("include"), "Python.h").exists()
    return has_headers and (not compiler or bool(shutil.which(compiler[0])))  # Windows names none; setuptools looks.


class CompileCore(BuildHookInterface):
    def dependencies(self) -> list[str]:
        return COMPILER if can_compile() else []

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        folder = [] if version == "editable" else [str(Path(self._scratch.name, "compiled"))]
        command = [sys.executable, str(Path(self.root, "compile_core.py")), *folder]
        if not can_compile() or subprocess.run(command).returncode:
            self.app.display_warning("The inner loops were not compiled, so they will run as plain Python.")
        elif folder:
            build_data["force_include"][folder[0]] = "searchtrace/compiled"
            build_data.update(pure_python=False, infer_tag=True)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
