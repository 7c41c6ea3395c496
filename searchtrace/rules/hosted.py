"""The part of ExitRule that serves users' own classes. The rules' compiled twins do without it."""

import inspect
from dataclasses import field
from functools import cached_property
from typing import Any

from searchtrace.rules.hints import checked, hint_of
from searchtrace.rules.names import rule_name
from searchtrace.rules.signals import RuleSignals


class Hosted:
    @cached_property  # Not a property, so that a rule can still have an attribute of this name
    def simulated(self) -> bool:
        """Whether the sender obeys the rule. In a replay it does not."""
        return self._host.simulated

    @cached_property
    def _host(self) -> RuleSignals:
        """The replay puts its own here. This one serves a rule that is driven by hand."""
        return RuleSignals()

    def __init_subclass__(cls, **options: Any) -> None:
        """A rule's own parameter may have one of the newer names, and must not inherit ours as its default."""
        super().__init_subclass__(**options)
        for name in {"set_window", "simulated"} & (inspect.get_annotations(cls).keys() - vars(cls).keys()):
            setattr(cls, name, field())

    def __post_init__(self) -> None:
        for name, parameter in getattr(self, "__dataclass_fields__", {}).items():
            if bounds := parameter.metadata.get("range"):
                hint = hint_of(type(self), parameter)
                object.__setattr__(self, name, checked(f"{rule_name(self)}: {name}", hint, getattr(self, name), bounds))
