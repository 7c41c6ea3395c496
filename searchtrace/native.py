"""Whether the inner loops run compiled. A wheel has each beside its source, and Python prefers the compiled one."""

import functools
import os
import sys
from importlib import import_module
from importlib.machinery import SOURCE_SUFFIXES, FileFinder, SourceFileLoader

PACKAGE = os.path.dirname(__file__)


def _why_plain() -> str:
    if os.environ.get("SEARCHTRACE_COMPILED") == "0":
        return "SEARCHTRACE_COMPILED is 0."
    try:
        probe = import_module("searchtrace.probe")
    except (ImportError, AttributeError, ValueError) as error:
        return f"It was compiled for another version of librt ({error}). Install a searchtrace that is as recent."
    if isinstance(probe.__loader__, SourceFileLoader):
        return (
            f"The copy in {PACKAGE} is not compiled. Install searchtrace with a C compiler and Python's headers "
            "present, without --editable, and start Python outside the checkout."
        )
    return ""


def _source_finder(folder: str) -> FileFinder:
    if not (folder + os.sep).startswith(PACKAGE + os.sep):
        raise ImportError("not a folder of searchtrace")
    return FileFinder(folder, (SourceFileLoader, SOURCE_SUFFIXES))


WHY_PLAIN = _why_plain()
COMPILED = not WHY_PLAIN
if not COMPILED:
    sys.path_hooks.insert(0, _source_finder)


@functools.cache
def tell_if_plain() -> None:
    """Once, on standard error. It is no warning of a result, because results do not depend on compiling."""
    if not COMPILED:
        import logging

        slowly = "searchtrace is running as plain Python, which gives the same results up to 100 times more slowly."
        logging.getLogger("searchtrace").warning(f"{slowly} {WHY_PLAIN}")
