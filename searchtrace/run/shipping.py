"""Sending rules to other processes, also those defined in a notebook cell or a file that only we have."""

import functools
import io
import linecache
import marshal
import pickle
import sys
import sysconfig
import types
from collections.abc import Sequence

import cloudpickle

from searchtrace.model.errors import UsageError
from searchtrace.rules.base import ExitRule


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Keeps the file names that cloudpickle drops, and their text, so that an error can quote the user's line."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.sources: dict[str, list[str]] = {}

    def reducer_override(self, item: object) -> object:
        if not isinstance(item, types.CodeType):
            return super().reducer_override(item)
        self.sources[item.co_filename] = linecache.getlines(item.co_filename)
        return marshal.loads, (marshal.dumps(item),)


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
    for module in by_value:
        cloudpickle.register_pickle_by_value(module)
    try:
        pickler = _Pickler(packed := io.BytesIO())
        pickler.dump(list(rules))
        return pickle.dumps((packed.getvalue(), pickler.sources))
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
    return list(pickle.loads(rules))
