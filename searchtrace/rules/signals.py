"""The channel from a rule to whatever drives it."""

from typing import Any


class RuleSignals:
    """What a rule tells the replay or the simulation besides its exit."""

    def __init__(self, wants_notes: bool = False, simulated: bool = False) -> None:
        self.simulated = simulated
        self.window: int | None = None  # Set on this ACK
        self.notes: list[dict[str, Any]] | None = [] if wants_notes else None
        self.action: Any = None
        self.slows_sender: Any = False
        self.wake_us: Any = 0
