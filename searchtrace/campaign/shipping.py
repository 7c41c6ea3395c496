"""Sending rules to other processes, also those defined in a notebook cell or a file that only we have."""

import functools
import linecache
import pickle
import sys
import sysconfig
from collections.abc import Sequence

import cloudpickle

from searchtrace.algorithms.base import ExitRule
from searchtrace.errors import UsageError


def pack(rules: Sequence[ExitRule]) -> bytes:
    kinds = {kind for rule in rules for kind in type(rule).__mro__ if issubclass(kind, ExitRule)}
    own = {kind for kind in kinds if kind.__module__.partition(".")[0] != "searchtrace"}
    modules = {sys.modules[kind.__module__] for kind in own if kind.__module__ in sys.modules}
    by_value = [
        module
        for module in modules
        if module.__name__ not in ("__main__", *cloudpickle.list_registry_pickle_by_value())
        and not (getattr(module, "__file__", None) or "").startswith(sysconfig.get_path("purelib"))
    ]
    # The source goes along, so that an error over there can quote the user's line.
    files = {
        member.__code__.co_filename for kind in own for member in vars(kind).values() if hasattr(member, "__code__")
    }
    sources = {file: lines for file in files if (lines := linecache.getlines(file))}
    for module in by_value:
        cloudpickle.register_pickle_by_value(module)
    try:
        return bytes(cloudpickle.dumps((list(rules), sources)))
    except Exception as error:
        raise UsageError(
            f"A rule cannot be sent to the workers: {error}. Open files and the like in its start()."
        ) from None
    finally:
        for module in by_value:
            cloudpickle.unregister_pickle_by_value(module)


@functools.lru_cache(maxsize=2)
def unpack(packed: bytes) -> list[ExitRule]:
    """Only ever given what `pack` made in the process that started this work."""
    rules, sources = pickle.loads(packed)
    for file, lines in sources.items():
        linecache.cache[file] = (sum(map(len, lines)), None, lines, file)
    return list(rules)
