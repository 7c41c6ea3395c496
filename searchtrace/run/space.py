"""The settings of a tuning, as points with one index for each axis. There may be far too many to list."""

from collections.abc import Mapping, Sequence
from typing import Any

from searchtrace.deploy.rule_parameters import deploy_rule
from searchtrace.deploy.steps import Need
from searchtrace.model.errors import UsageError
from searchtrace.predict.candidates import Candidate
from searchtrace.predict.senders import Sender
from searchtrace.rules.base import ExitRule
from searchtrace.rules.parameters import as_text, build, title, values_of
from searchtrace.run.grid import Grid, senders_on

Point = tuple[int, ...]


def needs_no_rebuild(rule: ExitRule) -> bool:
    return deploy_rule(rule).need <= Need.MODULE


def check_no_rebuild(rules: Sequence[ExitRule]) -> None:
    for rule in rules:
        if not needs_no_rebuild(rule):
            raise UsageError(
                f"{title(rule)} itself cannot be set without a rebuild. Leave out --no-rebuild, "
                "or give a rule that can, such as search-3.1 or hystart."
            )


class Space:
    def __init__(self, rules: Sequence[ExitRule], senders: Sequence[Sender], axes: Grid, no_rebuild: bool) -> None:
        self.default, self._rules, self._senders = Candidate(rules[0], senders[0]), rules, senders_on(senders, axes)
        self._no_rebuild, self._axes = no_rebuild, dict[str, list[Any]]()
        self.dropped = list[str]()  # Values that need a rebuild
        check_no_rebuild(rules if no_rebuild else ())
        for name, values in axes.items():
            if "." not in name:  # Each value is built now, so that a bad one is refused before any work.
                kept = [value for value in values if all(self._rule(rule, {name: value}) for rule in rules)]
                if not kept:
                    raise UsageError(f"No value of {name} can be set without a rebuild. Drop it, or --no-rebuild.")
                self._axes[name] = kept
                self.dropped += [f"{name}={as_text(value)}" for value in sorted(set(values) - set(kept))]
        self.shape = (len(rules), len(self._senders), *map(len, self._axes.values()))

    def at(self, point: Point) -> Candidate | None:
        """None if it is ruled out."""
        values = {name: values[index] for (name, values), index in zip(self._axes.items(), point[2:], strict=True)}
        rule = self._rule(self._rules[point[0]], values)
        return Candidate(rule, self._senders[point[1]]) if rule else None

    def _rule(self, base: ExitRule, values: Mapping[str, Any]) -> ExitRule | None:
        rule = build(type(base), values, kept=values_of(base))
        return rule if not self._no_rebuild or needs_no_rebuild(rule) else None
