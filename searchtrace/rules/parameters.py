"""Lists a rule's parameters, prints them, and sets them from text."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import MISSING, Field, fields, is_dataclass
from typing import Any

from searchtrace.model.errors import RuleError, SearchtraceError, UsageError, blame, suggest
from searchtrace.rules.base import ExitRule, rule_name
from searchtrace.rules.hints import checked, from_text, hint_of


def declared(rule: ExitRule | type[ExitRule]) -> dict[str, Field[Any]]:
    return {field.name: field for field in fields(rule) if field.init} if is_dataclass(rule) else {}


def values_of(rule: ExitRule) -> dict[str, Any]:
    return {name: getattr(rule, name) for name in declared(rule)}


def as_text(value: Any) -> str:
    """Write a value with no comma, which separates parameters, and no memory address, which differs from run to run."""
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if type(value) in (int, float):
        return str(value)
    if isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    return re.sub(r", ?", ";", re.sub(r" at 0x[0-9a-f]+", "", str(getattr(value, "__name__", value))))


def as_typed(value: Any) -> str:
    """Write a value as a user would: 20, and not 20.0."""
    return as_text(value).removesuffix(".0")


def params_text(rule: ExitRule) -> str:
    """Write every parameter that is set, in the form that -a takes."""
    return ",".join(f"{name}={as_text(value)}" for name, value in values_of(rule).items() if value is not None)


def title(rule: ExitRule) -> str:
    """Return the rule's name, with the parameters that differ from their defaults."""
    changed = [
        f"{name}={as_text(getattr(rule, name))}"
        for name, field in declared(rule).items()
        if as_text(getattr(rule, name))  # In a worker, a user's class holds only a copy of MISSING.
        != as_text(field.default_factory() if callable(field.default_factory) else field.default)
    ]
    return f"{rule_name(rule)}:{','.join(changed)}" if changed else rule_name(rule)


def distinct(rules: Iterable[ExitRule]) -> list[ExitRule]:
    """Keep each rule once. Rules that differ must also differ in their rows, or results would be mixed up."""
    unique: dict[str, ExitRule] = {}
    for rule in rules:
        first = unique.setdefault(title(rule), rule)
        if type(first) is not type(rule) or _state(first) != _state(rule):
            raise UsageError(
                f"Two different rules would both be listed as {title(rule)}. Give the classes different names, "
                "and make whatever differs a dataclass field that prints differently."
            )
    return list(unique.values())


def _state(rule: ExitRule) -> str:
    return repr(vars(rule) | values_of(rule))


def build(kind: type[ExitRule], settings: Mapping[str, Any], kept: Mapping[str, Any] | None = None) -> ExitRule:
    """Make a rule. Each setting takes the type that its field declares, and those in `kept` pass as they are."""
    known, name, kept = declared(kind), rule_name(kind), dict(kept or {})
    for key in settings:
        if key not in known:
            remedy = suggest(key, known) if known else "Declare it as a field, under @dataclass."
            raise UsageError(f"{name} has no parameter '{key}'. {remedy}")
    for key, field in known.items():
        if key not in {*settings, *kept} and field.default is MISSING and field.default_factory is MISSING:
            raise UsageError(f"{name} needs a value for {key}. Add :{key}=VALUE.")
    typed = {key: _typed(kind, known[key], value) for key, value in settings.items()}
    try:
        return kind(**kept | typed)
    except SearchtraceError:
        raise
    except Exception as error:
        raise RuleError(f"{name} could not be set up: {blame(error)}") from error


def _typed(kind: type[ExitRule], field: Field[Any], given: Any) -> Any:
    hint = hint_of(kind, field)
    value = from_text(hint, given) if isinstance(given, str) else given
    return checked(f"{rule_name(kind)}: {field.name}", hint, value)


def key_values(pairs: Iterable[str], remedy: str) -> dict[str, str]:
    """Read texts of the form key=value, in which no key may come twice. `remedy` says how to write them."""
    settings: dict[str, str] = {}
    for pair in pairs:
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not (key and equals):
            raise UsageError(f"'{pair}' is not key=value. {remedy}")
        if key in settings:
            raise UsageError(f"{key} is set twice. {remedy}")
        settings[key] = value
    return settings
