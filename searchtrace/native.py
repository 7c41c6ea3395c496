"""Finds the compiled copies of the inner loops. One is used only beside the very source that it was built from.

compile_core.py makes them, in three parts. It runs this file too, so this needs only the standard library.
"""

import functools
import os
import zlib
from collections.abc import MutableSequence
from importlib import import_module
from typing import Any, Literal

Part = Literal["flows", "rules", "simulator"]
PACKAGE = os.path.dirname(__file__)
REMEDY = "To compile it, install searchtrace again with a C compiler and Python's headers present."


def stamp(files: list[str]) -> str:
    """Names one version of these files of the package."""
    lines = []
    for name in files:
        with open(os.path.join(PACKAGE, name), "rb") as file:
            lines.append(f"{zlib.crc32(file.read()):08x} {name}\n")
    return "".join(lines)


@functools.cache
def why_plain(part: Part) -> str:
    """The end of a sentence that says that the part runs as plain Python; empty if it is compiled."""
    if os.environ.get("SEARCHTRACE_COMPILED") == "0":
        return ", because SEARCHTRACE_COMPILED is 0."
    try:
        with open(os.path.join(PACKAGE, "compiled", part, "built-from.txt"), encoding="utf-8") as file:
            built_from = file.read()
        if built_from != stamp(built_from.split()[1::2]):
            return f", because its source has changed since it was compiled. {REMEDY}"
        import_module(f"searchtrace.compiled.{part}.library__mypyc")  # Another Python's build does not load.
    except (OSError, ImportError):
        return f". {REMEDY}"
    return ""


@functools.cache
def tell_if_plain(part: Part, slowly: str) -> None:
    """Once, on standard error. It is no warning of a result, because results do not depend on compiling."""
    if why := why_plain(part):
        import logging

        logging.getLogger("searchtrace").warning(slowly + why)


def prefer_compiled(package: str, path: MutableSequence[str]) -> None:
    """Given a package's name and path, lets its compiled modules stand in for their source."""
    if not why_plain("flows"):
        path.insert(0, os.path.join(PACKAGE, "compiled", "flows", package.rpartition(".")[2]))


def twin(part: Part, module: str) -> Any:
    """The compiled copy of a module whose source is in use too, because compiled classes cannot be subclassed."""
    return import_module(f"searchtrace.compiled.{part}.{module.rpartition('.')[2]}")
