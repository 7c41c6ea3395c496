"""What `advise` tries in place of the recorded sender."""

from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from searchtrace.model import limits
from searchtrace.model.errors import UsageError
from searchtrace.predict.senders import KEYS, LINUX, TRAITS, Sender, over
from searchtrace.rules.base import ExitRule
from searchtrace.rules.bbr_startup import Bbr
from searchtrace.rules.catalog import NoExit
from searchtrace.rules.hystart import HyStart
from searchtrace.rules.parameters import title
from searchtrace.rules.search3 import Search31

AS_RECORDED = "recorded"


class Candidate(NamedTuple):
    rule: ExitRule | None = None  # None keeps each flow's own.
    sender: Sender = Sender()

    def after(self, host: "Candidate", recorded: "Candidate") -> "Candidate":
        """What must still be set, or set back, where the host has been changed to `host`."""
        before = over(recorded.sender, LINUX)
        wanted, has = over(self.sender, before), over(host.sender, before)
        differing = {key: getattr(wanted, key) for key in KEYS if getattr(wanted, key) != getattr(has, key)}
        rule = None if self.rule_title == host.rule_title else self.rule or recorded.rule or HyStart()
        if rule and host.sender.initial_window:  # A route of its own inherits nothing from the default route.
            differing["initial_window"] = wanted.initial_window
        return Candidate(rule, Sender(self.sender.control, **differing))

    @property
    def rule_title(self) -> str:
        return AS_RECORDED if self.rule is None else title(self.rule)

    @property
    def sender_title(self) -> str:
        return AS_RECORDED if self.sender == Sender() else str(self.sender)


# What a stock kernel can be set to, alone and in the pairs that go together; and the SEARCH whose module fits it
DEFAULTS = (
    Candidate(sender=Sender(restart_after_idle=False)),
    Candidate(sender=Sender(initial_window=20)),
    Candidate(sender=Sender(initial_window=32)),
    Candidate(sender=Sender(initial_window=32, paced=True)),
    Candidate(sender=Sender(initial_window=32, restart_after_idle=False)),
    Candidate(sender=Sender(send_buffer_mb=32)),
    Candidate(sender=Sender(saved_ssthresh=False)),
    Candidate(HyStart()),
    Candidate(NoExit()),
    Candidate(Bbr()),
    Candidate(Search31()),
)


def candidates_of(rules: Sequence[ExitRule], senders: Sequence[Sender]) -> list[Candidate]:
    """The recorded sender comes first."""
    if not rules and not senders:
        return [Candidate(), *DEFAULTS]
    if (count := max(len(rules), 1) * max(len(senders), 1)) > limits.SIMULATED_RULES:
        raise UsageError(f"{count:,} candidates are past the limit of {limits.SIMULATED_RULES}. Give fewer at once.")
    if traits := [key for key in TRAITS for sender in senders if getattr(sender, key) is not None]:
        raise UsageError(f"A sender's {traits[0]} is the host's own, and no setting to advise. Try it with whatif.")
    if (exits := [rule for rule in rules if type(rule) is not NoExit]) and any(s.control == "reno" for s in senders):
        raise UsageError(
            f"Linux's Reno has no exit rule, so it cannot run {title(exits[0])}. Leave out the rule or the sender reno."
        )
    every: Sequence[ExitRule | None] = rules or [None]
    named = [Candidate(*pair) for pair in product(every, senders or [Sender()])]
    return [Candidate(), *(each for each in named if each.rule is not None or each.sender != Sender())]
