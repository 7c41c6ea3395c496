"""Sending work to other processes, also with rules that are defined in a notebook cell or a file that only we have."""

import functools
import io
import linecache
import marshal
import pickle
import sys
import sysconfig
import types
from collections.abc import Callable, Sequence
from typing import Any

import cloudpickle

from searchtrace.model.errors import SearchtraceError, UsageError
from searchtrace.rules.base import ExitRule
from searchtrace.version import __version__


class Courier:
    """Rules travel once, by themselves. In work and in results each is only a number, so a result holds our own."""

    def __init__(self, rules: Sequence[ExitRule]) -> None:
        self._rules, self._packed_rules = rules, _pack(rules)

    def wrap(self, work: Callable[[], Any]) -> Callable[[], bytes]:
        return functools.partial(_at_worker, __version__, self._packed_rules, _dumps(work, self._rules))

    def unwrap(self, result: bytes) -> Any:
        return _loads(result, self._rules)


def _at_worker(version: str, packed_rules: bytes, work: bytes) -> bytes:
    if version != __version__:
        return pickle.dumps(SearchtraceError(f"A worker has searchtrace {__version__}. Install {version} on each."))
    rules = _unpack(packed_rules)
    return _dumps(_loads(work, rules)(), rules)


def _rule_numbered(number: int) -> ExitRule:
    raise AssertionError("Only a name in a pickle, for `_loads` to look up")


def _dumps(whole: object, rules: Sequence[ExitRule]) -> bytes:
    numbers = {id(rule): number for number, rule in enumerate(rules)}

    class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
        def reducer_override(self, item: object) -> object:
            if isinstance(item, SearchtraceError):  # Dask would send its cause too, which may quote a secret URL.
                return type(item), item.args
            return (_rule_numbered, (numbers[id(item)],)) if id(item) in numbers else super().reducer_override(item)

    Pickler(data := io.BytesIO()).dump(whole)
    return data.getvalue()


def _loads(data: bytes, rules: Sequence[ExitRule]) -> Any:
    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            return rules.__getitem__ if name == _rule_numbered.__name__ else super().find_class(module, name)

    return Unpickler(io.BytesIO(data)).load()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """This keeps the file names that cloudpickle drops, and their text, so that an error can quote the user's line."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.sources: dict[str, list[str]] = {}

    def reducer_override(self, item: object) -> object:
        if not isinstance(item, types.CodeType):
            return super().reducer_override(item)
        self.sources[item.co_filename] = linecache.getlines(item.co_filename)
        return marshal.loads, (marshal.dumps(item),)


def _pack(rules: Sequence[ExitRule]) -> bytes:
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
def _unpack(packed: bytes) -> list[ExitRule]:
    """Unpickle the rules. This is only ever given what `_pack` made in the process that started the work."""
    rules, sources = pickle.loads(packed)
    for file, lines in sources.items():
        linecache.cache[file] = (sum(map(len, lines)), None, lines, file)
    return list(pickle.loads(rules))
