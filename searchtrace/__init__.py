"""Replay TCP slow-start exit rules on a sender-side packet capture.

The names here are the public interface; the modules under them are not. Each is loaded on first use,
so that the command line starts without NumPy or pandas.
"""

import importlib
from typing import TYPE_CHECKING

from searchtrace import native as native  # First, since it settles whether compiled modules are imported
from searchtrace.version import __version__ as __version__

_HOMES = {
    "rules.base": ("Exit", "ExitRule", "Handshake", "Recovery"),
    "rules.bbr_startup": ("Bbr", "Bbr3"),
    "rules.best": ("Best", "BestSlides"),
    "rules.hystart": ("HyStart", "HyStart61", "HyStart419", "HyStart510"),
    "rules.hystart_plus_plus": ("HyStartPlusPlus",),
    "rules.rapid_start": ("RapidStart",),
    "rules.search2": ("Search", "Search2Module"),
    "rules.search3": ("Search30", "Search31", "Search41", "SearchFreeBSD"),
    "api.advising": ("advise",),
    "api.annotating": ("annotate",),
    "api.batches": ("batch", "download_times", "summarize"),
    "api.captures": ("Capture", "Flow", "analyze", "read", "sample"),
    "api.comparing": ("compare",),
    "api.page": ("Page",),
    "api.port_check": ("PortCheck",),
    "api.reporting": ("report",),
    "api.result": ("Explanation", "Result"),
    "api.sweeps": ("Sweep", "sweep"),
    "api.what_if": ("WhatIf", "what_if"),
    "model.errors": ("InputError", "OutputError", "RuleError", "SearchtraceError", "UnfitError", "UsageError"),
    "api.path_model": ("PathModel",),
    "path.spectrum": ("Spectrum",),
    "predict.senders": ("Sender",),
    "present.saved_results": ("load_results",),
    "model.ack": ("Ack",),
}

if TYPE_CHECKING:  # "X as X" tells a type checker that X is public.
    # isort: off
    from searchtrace import plot as plot
    from searchtrace.api.advising import advise as advise
    from searchtrace.api.annotating import annotate as annotate
    from searchtrace.api.batches import (
        batch as batch,
        download_times as download_times,
        summarize as summarize,
    )
    from searchtrace.api.captures import (
        Capture as Capture,
        Flow as Flow,
        analyze as analyze,
        read as read,
        sample as sample,
    )
    from searchtrace.api.comparing import compare as compare
    from searchtrace.api.page import Page as Page
    from searchtrace.api.port_check import PortCheck as PortCheck
    from searchtrace.api.reporting import report as report
    from searchtrace.api.result import Explanation as Explanation, Result as Result
    from searchtrace.api.sweeps import Sweep as Sweep, sweep as sweep
    from searchtrace.api.what_if import WhatIf as WhatIf, what_if as what_if
    from searchtrace.model.ack import Ack as Ack
    from searchtrace.model.errors import (
        InputError as InputError,
        OutputError as OutputError,
        RuleError as RuleError,
        SearchtraceError as SearchtraceError,
        UnfitError as UnfitError,
        UsageError as UsageError,
    )
    from searchtrace.api.path_model import PathModel as PathModel
    from searchtrace.path.spectrum import Spectrum as Spectrum
    from searchtrace.predict.senders import Sender as Sender
    from searchtrace.present.saved_results import load_results as load_results
    from searchtrace.rules.base import Exit as Exit, ExitRule as ExitRule, Handshake as Handshake, Recovery as Recovery
    from searchtrace.rules.bbr_startup import Bbr as Bbr, Bbr3 as Bbr3
    from searchtrace.rules.best import Best as Best, BestSlides as BestSlides
    from searchtrace.rules.hystart import (
        HyStart as HyStart,
        HyStart61 as HyStart61,
        HyStart419 as HyStart419,
        HyStart510 as HyStart510,
    )
    from searchtrace.rules.hystart_plus_plus import HyStartPlusPlus as HyStartPlusPlus
    from searchtrace.rules.rapid_start import RapidStart as RapidStart
    from searchtrace.rules.search2 import Search as Search, Search2Module as Search2Module
    from searchtrace.rules.search3 import (
        Search30 as Search30,
        Search31 as Search31,
        Search41 as Search41,
        SearchFreeBSD as SearchFreeBSD,
    )
else:
    __all__ = sorted(["__version__", "plot", *(name for names in _HOMES.values() for name in names)])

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
