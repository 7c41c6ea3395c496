"""Turns what a user types (NAME:key=value, all, file.py:Class) into rules."""

import linecache
import os
import re
import sys
import tokenize
import types
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TypeAlias

from searchtrace.model.ack import Ack
from searchtrace.model.errors import RuleError, UsageError, blame, suggest
from searchtrace.rules.base import Exit, ExitRule
from searchtrace.rules.bbr_startup import Bbr, Bbr3
from searchtrace.rules.best import Best, BestSlides
from searchtrace.rules.hystart import HyStart, HyStart61, HyStart419, HyStart510
from searchtrace.rules.hystart_plus_plus import HyStartPlusPlus
from searchtrace.rules.parameters import build, distinct, key_values
from searchtrace.rules.rapid_start import RapidStart
from searchtrace.rules.search2 import Search, Search2Module
from searchtrace.rules.search3 import Search30, Search31, Search41, SearchFreeBSD


@dataclass
class NoExit(ExitRule):
    """Slow start until loss, to compare the rules with."""

    name = "none"

    def on_ack(self, ack: Ack) -> Exit | None:
        self.skip_until(sys.maxsize)
        return None

    def why_not(self) -> str:
        return "it leaves slow start only at a loss"


DEFAULT: tuple[type[ExitRule], ...] = (Search, HyStart, HyStartPlusPlus, Best)
OTHERS: tuple[type[ExitRule], ...] = (
    Search2Module, Search30, Search31, Search41, SearchFreeBSD, HyStart419, HyStart510, HyStart61, BestSlides, Bbr, Bbr3
)  # fmt: skip
BUILT_IN = {kind.name: kind for kind in DEFAULT + OTHERS}
NAMED = {**BUILT_IN, NoExit.name: NoExit, RapidStart.name: RapidStart}  # `all` leaves out those that never exit.

FROM_FILE = re.compile(r"(.+?\.py)(?::([^:]*)(?::(.*))?)?", re.DOTALL)  # file.py:Class:settings

RuleLike: TypeAlias = str | ExitRule | type[ExitRule]
Rules: TypeAlias = RuleLike | Iterable[RuleLike] | None


def resolve(given: Rules) -> list[ExitRule]:
    """Return the rules in the order given, each once. None at all means the default four."""
    if isinstance(given, str) or not isinstance(given, Iterable):
        given = [] if given is None else [given]
    return distinct(rule for item in list(given) or DEFAULT for rule in _resolve_one(item))


def rule_files(given: Rules) -> list[str]:
    """List the files that resolving these rules would run."""
    items = given if isinstance(given, list | tuple) else [given]
    return [found[1] for item in items if isinstance(item, str) and (found := FROM_FILE.fullmatch(item.strip()))]


def _resolve_one(item: object) -> list[ExitRule]:
    if isinstance(item, ExitRule):
        return [item]
    if isinstance(item, type) and issubclass(item, ExitRule):
        return [build(item, {})]
    if not isinstance(item, str):
        raise UsageError(f"{item!r} is not a rule. Give a name, or a subclass of searchtrace.ExitRule.")
    if item.strip().lower() == "all":
        return [kind() for kind in BUILT_IN.values()]
    if from_file := FROM_FILE.fullmatch(item.strip()):
        path, class_name, settings = from_file.groups("")
        return [build(_load(path, class_name.strip()), _settings(settings))]
    name, _, settings = (part.strip() for part in item.partition(":"))
    if name.lower() not in NAMED:
        raise UsageError(f"There is no rule '{name}'. {suggest(name, [*NAMED, 'all'])}")
    return [build(NAMED[name.lower()], _settings(settings))]


def _settings(text: str) -> dict[str, str]:
    remedy = "Write it like thresh=0.3,bins=20. To try two values, name the rule twice."
    return key_values(filter(str.strip, text.split(",")), remedy)


def _load(path: str, class_name: str) -> type[ExitRule]:
    module = _run_file(path)
    rules = {
        name: kind
        for name, kind in vars(module).items()
        if isinstance(kind, type) and issubclass(kind, ExitRule) and kind.__module__ == module.__name__
    }
    if not rules:
        raise UsageError(f"{path} defines no rule. Subclass searchtrace.ExitRule in it.")
    if class_name not in rules:
        problem = f"has no rule '{class_name}'" if class_name else f"needs a class, as in {path}:Class"
        raise UsageError(f"{path} {problem}. {suggest(class_name, rules)}")
    return rules[class_name]


def _run_file(path: str) -> types.ModuleType:
    """Run just this file. Its folder is not put on the import path, so nothing beside it is loaded."""
    import hashlib

    try:
        with tokenize.open(path) as file:
            source = file.read()
    except (OSError, SyntaxError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UsageError(f"The rule file {path} cannot be read: {cause}. Check the path.") from None
    digest = hashlib.sha256(os.fsencode(os.path.abspath(path)) + source.encode()).hexdigest()
    name = f"searchtrace_user_rule_{digest[:16]}"
    if name not in sys.modules:
        module = sys.modules[name] = types.ModuleType(name)  # @dataclass looks its module up.
        module.__file__ = path
        linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
        try:
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        except (Exception, SystemExit) as error:
            del sys.modules[name]
            raise RuleError(f"{path} could not be loaded: {blame(error)}") from error
    return sys.modules[name]


def family_of(title: str) -> str:
    """Name a rule without its version and parameters, which a flow seldom tells apart."""
    return re.sub(r"^(search|hystart|best|bbr)-.*", r"\1", title.partition(":")[0])
