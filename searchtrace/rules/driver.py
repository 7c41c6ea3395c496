"""Steps one rule through one flow, an ACK at a time. Whoever has the ACKs calls it."""

import copy
from bisect import bisect_left
from collections.abc import Sequence
from typing import Any, Final, Protocol

from searchtrace.model.ack import Ack
from searchtrace.model.errors import RuleError, blame
from searchtrace.model.limits import WINDOW_SEGMENTS
from searchtrace.rules.base import ExitRule
from searchtrace.rules.names import rule_name
from searchtrace.rules.outcomes import Exit, RuleRun
from searchtrace.rules.signals import RuleSignals

BLOCK_ACKS: Final = 1024
FIRST_BLOCK_ACKS: Final = 256  # Many rules stop early, but so many cost little more than one.


class Recorded(Protocol):
    """A flow's ACKs, kept as columns until a rule asks for them."""

    made: list[Ack | None]

    @property
    def time_us(self) -> Sequence[int]: ...

    def make(self, index: int, count: int) -> Ack:
        """Fills so many places of `made`, and gives the first."""


class RuleDriver:
    """The rule given is never changed, and whatever its code raises becomes a RuleError."""

    def __init__(self, rule: ExitRule, with_notes: bool = False, simulated: bool = False) -> None:
        self.signals, self._name = RuleSignals(with_notes, simulated), rule_name(rule)
        self.exit: Exit | None = None
        self.window: int | None = None  # The last that the rule set, for a simulation to take
        self.departed_index: int | None = None  # The first ACK on which that differed from the usual growth
        self.next_index, self._ahead = 0, BLOCK_ACKS  # In `run`: the next ACK, and how many to ask for with it
        self._exit_index: int | None = None
        self._action_index: int | None = None
        self._notes: list[tuple[int, dict[str, Any]]] = []
        try:
            self._rule = copy.deepcopy(rule)
            # Python reads attributes faster from a new dict than from the one that a copy is left with.
            object.__setattr__(self._rule, "__dict__", {**vars(self._rule), "_host": self.signals})
            self._rule.start()
        except (Exception, SystemExit) as error:
            raise self._failure(error) from error

    def step(self, index: int, ack: Ack) -> bool:
        """Whether the rule exits on this ACK. ACKs before `signals.wake_us` may be left out."""
        signals = self.signals
        try:
            if (found := self._rule.on_ack(ack)) is not None:
                self.exit, self._exit_index = _checked(found), index
        except (Exception, SystemExit) as error:
            raise self._failure(error, f" at frame {ack.frame}") from error
        if signals.window is not None:
            self._take_window(signals.window, index, ack)
        if found is not None and signals.simulated:
            self._take_exit_window(ack)
        if signals.notes:
            self._notes.append((index, {name: value for values in signals.notes for name, value in values.items()}))
            signals.notes.clear()
        if self._action_index is None and signals.action is not None:
            self._action_index = index
        return found is not None

    def run(self, acks: Recorded, stop: int) -> None:
        """Step on, until the ACK at `stop` or the exit."""
        index, made = self.next_index, acks.made
        while index < stop:
            ack = made[index]
            if ack is None:
                ack = acks.make(index, min(self._ahead, index + FIRST_BLOCK_ACKS))
            if self.step(index, ack):
                break
            index, self._ahead = index + 1, BLOCK_ACKS
            if self.signals.wake_us > ack.time_us:
                index, self._ahead = bisect_left(acks.time_us, self.signals.wake_us, index), 1
        self.next_index = index

    def _take_window(self, segments: int, index: int, ack: Ack) -> None:
        signals = self.signals
        self.window, signals.window = segments, None
        if self.departed_index is None and self.window != (usual := ack.cwnd_segments + ack.cwnd_growth):
            self.departed_index = index
            if signals.action is None:
                signals.action = f"window set to {self.window} segments, in place of {usual}"

    def _take_exit_window(self, ack: Ack) -> None:
        """A replay only reports this window, so there it may be anything."""
        if self.exit is None or self.exit.cwnd_segments is None:
            return
        self.window = self.exit.cwnd_segments
        if not 1 <= self.window <= WINDOW_SEGMENTS:
            raise RuleError(
                f"{self._name} left slow start at frame {ack.frame} with a window of {self.window:,} segments "
                f"({self.exit.reason or 'no reason given'}). A simulation needs one from 1 to {WINDOW_SEGMENTS:,}."
            )

    def finish(self) -> RuleRun:
        acted = self._action_index is not None
        try:
            why_not = "" if self.exit else str(self._rule.why_not() or "")
            action = str(self.signals.action) if acted else ""
        except (Exception, SystemExit) as error:
            raise self._failure(error) from error
        action_index = self._action_index if acted else self._exit_index
        sets_window = self.departed_index is not None
        # A window that was obeyed leaves nothing to estimate.
        unheeded = not self.signals.simulated if sets_window else self.signals.slows_sender
        return RuleRun(self.exit, self._exit_index, action, action_index, unheeded, why_not, self._notes, sets_window)

    def _failure(self, error: BaseException, where: str = "") -> RuleError:
        return RuleError(f"{self._name} failed{where}: {blame(error)}")


def _checked(found: object) -> Exit:
    if not isinstance(found, Exit):
        raise TypeError(f"on_ack returned {found!r}; it must return searchtrace.Exit(reason) or None")
    window = None if found.cwnd_segments is None else int(found.cwnd_segments)
    if window is not None and not 0 <= window < 2**63:
        raise ValueError(f"on_ack returned a window of {window} segments")
    return Exit(str(found.reason), window, str(found.trigger))
