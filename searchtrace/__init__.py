"""Replay TCP slow-start exit rules on a sender-side packet capture.

The names here are the public interface; the modules under them are not. Each is loaded on first use,
so that the command line starts without NumPy or pandas.
"""

import importlib
from typing import TYPE_CHECKING

from searchtrace import native as native  # First, since it settles whether compiled modules are imported
from searchtrace.version import __version__

if TYPE_CHECKING:
    from searchtrace import plot
    from searchtrace.api.campaigns import batch, download_times, report, summarize, sweep
    from searchtrace.api.captures import Capture, Flow, analyze, read, sample
    from searchtrace.api.comparing import compare
    from searchtrace.api.result import Explanation, Result
    from searchtrace.api.sweeps import Sweep
    from searchtrace.api.what_if import WhatIf, what_if
    from searchtrace.model.ack import Ack
    from searchtrace.model.errors import (
        InputError,
        OutputError,
        RuleError,
        SearchtraceError,
        UnfitError,
        UsageError,
    )
    from searchtrace.path.model import PathModel
    from searchtrace.path.spectrum import Spectrum
    from searchtrace.present.saved_results import load_results
    from searchtrace.rules.base import Exit, ExitRule
    from searchtrace.rules.bbr import Bbr, Bbr3
    from searchtrace.rules.best import Best, BestSlides
    from searchtrace.rules.hystart import HyStart, HyStart61, HyStart419, HyStart510
    from searchtrace.rules.hystart_plus_plus import HyStartPlusPlus
    from searchtrace.rules.search2 import Search, Search2Module
    from searchtrace.rules.search3 import Search30, Search31, Search41, SearchFreeBSD
else:

    def __getattr__(name: str) -> object:
        if name == "plot":
            return importlib.import_module("searchtrace.plot")
        for module, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(importlib.import_module(f"searchtrace.{module}"), name)
                return globals()[name]
        raise AttributeError(f"module 'searchtrace' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__


_HOMES = {
    "rules.base": ("Exit", "ExitRule"),
    "rules.bbr": ("Bbr", "Bbr3"),
    "rules.best": ("Best", "BestSlides"),
    "rules.hystart": ("HyStart", "HyStart61", "HyStart419", "HyStart510"),
    "rules.hystart_plus_plus": ("HyStartPlusPlus",),
    "rules.search2": ("Search", "Search2Module"),
    "rules.search3": ("Search30", "Search31", "Search41", "SearchFreeBSD"),
    "api.campaigns": ("batch", "download_times", "report", "summarize", "sweep"),
    "api.captures": ("Capture", "Flow", "analyze", "read", "sample"),
    "api.comparing": ("compare",),
    "api.result": ("Explanation", "Result"),
    "api.sweeps": ("Sweep",),
    "api.what_if": ("WhatIf", "what_if"),
    "model.errors": ("InputError", "OutputError", "RuleError", "SearchtraceError", "UnfitError", "UsageError"),
    "path.model": ("PathModel",),
    "path.spectrum": ("Spectrum",),
    "present.saved_results": ("load_results",),
    "model.ack": ("Ack",),
}
__all__ = [
    "Ack",
    "Bbr",
    "Bbr3",
    "Best",
    "BestSlides",
    "Capture",
    "Exit",
    "ExitRule",
    "Explanation",
    "Flow",
    "HyStart",
    "HyStart61",
    "HyStart419",
    "HyStart510",
    "HyStartPlusPlus",
    "InputError",
    "OutputError",
    "PathModel",
    "Result",
    "RuleError",
    "Search",
    "Search2Module",
    "Search30",
    "Search31",
    "Search41",
    "SearchFreeBSD",
    "SearchtraceError",
    "Spectrum",
    "Sweep",
    "UnfitError",
    "UsageError",
    "WhatIf",
    "__version__",
    "analyze",
    "batch",
    "compare",
    "download_times",
    "load_results",
    "plot",
    "read",
    "report",
    "sample",
    "summarize",
    "sweep",
    "what_if",
]  # fmt: skip
