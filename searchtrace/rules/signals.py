"""The channel from a rule to whatever drives it."""

from contextvars import ContextVar
from typing import Any

from mypy_extensions import mypyc_attr


@mypyc_attr(serializable=True)  # A rule that was driven by hand holds one, and may be copied.
class RuleSignals:
    """What a rule tells the replay or the simulation besides its exit."""

    def __init__(self, keeps_notes: bool = False, simulated: bool = False) -> None:
        self.keeps_notes, self.simulated = keeps_notes, simulated
        self.window: int | None = None  # Set on this ACK
        self.pacing_rate: int | None = None  # Likewise; 0 gives pacing back to the sender.
        self.ssthresh: int | None = None  # Set on this ACK of a recovery
        self.notes: list[dict[str, Any]] = []
        self.action: Any = None
        self.slows_sender: Any = False
        self.wake_us: Any = None  # Set on this ACK
        self.calls_inexact_rule = False  # A rule inside this one may need something that a replay lacks.
        self.rule_id = 0  # The `id` of the rule that is driven, which may call others


# The signals of the user's rule whose code is running now. Any rule that it calls in turn sends its own there too.
RUNNING: ContextVar[RuleSignals | None] = ContextVar("running_rule", default=None)
