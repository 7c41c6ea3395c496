"""What a rule decides, and what it did on a whole flow."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Exit:
    """A rule's decision to end slow start on this ACK."""

    reason: str = ""
    cwnd_segments: int | None = None  # The window after the exit, if it is not the window at this ACK
    trigger: str = ""  # A short fixed word for which test fired, to count runs by


@dataclass(frozen=True)
class RuleRun:
    """What one rule did. Indexes are those that `step` was given."""

    exit: Exit | None
    exit_index: int | None
    action: str
    action_index: int | None
    slows_sender: bool  # It would have changed how the sender sent, and the ACKs do not show that.
    why_not: str
    notes: list[tuple[int, dict[str, Any]]]
    change: str = "slowed the sender"  # How, in words
    partial: bool = False  # It has a part that only a simulation runs.
