"""Steps one rule through one flow, an ACK at a time. Whoever has the ACKs calls it."""

import copy
from bisect import bisect_left
from collections.abc import Callable, Sequence
from struct import Struct
from typing import Any, Final

from mypy_extensions import i64

from searchtrace.model.ack import Ack
from searchtrace.model.errors import RuleError, blame
from searchtrace.model.limits import WINDOW_SEGMENTS
from searchtrace.rules.base import (
    Exit,
    ExitRule,
    Handshake,
    Recovery,
    RuleRun,
    defines,
    is_built_in,
    rule_name,
    whole_window,
)
from searchtrace.rules.signals import RUNNING, RuleSignals
from searchtrace.rules.watchdog import EndlessLoop, watch

UNCHANGING: Final = frozenset([bool, int, float, str, type(None)])
_new_tuple: Final[Any] = tuple.__new__


class Stretch:
    """Some of a flow's ACKs, from the one at `first`. Each becomes an object when a rule first asks for it."""

    def __init__(self, first: int, packed: bytes, layout: Struct) -> None:
        self.first, self.stop = first, first + len(packed) // layout.size
        self._packed, self._unpack = packed, layout.unpack_from
        self._size_bytes: i64 = layout.size
        self._made: list[Any] = [None] * (self.stop - first)

    def ack(self, index: int) -> Any:
        at: i64 = index - self.first
        if (ack := self._made[at]) is None:
            ack = self._made[at] = _new_tuple(Ack, self._unpack(self._packed, at * self._size_bytes))
        return ack


class RuleDriver:
    """The rule given is never changed, and whatever its code raises becomes a RuleError."""

    def __init__(
        self,
        rule: ExitRule,
        with_notes: bool = False,
        simulated: bool = False,
        handshake: Handshake | None = None,
        has_started: bool = False,
    ) -> None:
        self.signals, self._name = RuleSignals(with_notes, simulated), rule_name(rule)
        self.exit: Exit | None = None
        self.window: int | None = None  # The last that the rule set, for a simulation to take
        self.pacing_rate: int | None = None  # Likewise
        self.ssthresh: int | None = None  # The last that the rule set in its recovery
        self.departed_index: int | None = None  # The first ACK by which either differed from the sender's own
        self.recovers = defines(rule, "window_in_recovery")
        self._sets_window, greets = False, defines(rule, "on_handshake")
        self._partial = (greets and handshake is None) or (self.recovers and not simulated)
        self.next_index = 0  # For `run`
        self._exit_index: int | None = None
        self._action_index: int | None = None
        self._notes: list[tuple[int, dict[str, Any]]] = []
        self._is_built_in = is_built_in(rule)
        if not self._is_built_in:
            watch(type(rule))
        try:
            self._rule = _copy_of(rule, self.signals)
            self.signals.rule_id = id(self._rule)
            if not has_started:
                self._call(self._rule.start)
            if greets and handshake is not None:
                self._call(self._rule.on_handshake, handshake)
        except (Exception, SystemExit, EndlessLoop) as error:
            raise self._failure(error) from error
        self.first_window, self.signals.window = self.signals.window, None
        if self.first_window is not None or (greets and handshake is None):
            self._sets_window = True
            self._depart(0, "first flight set" + (f" to {self.first_window} segments" if self.first_window else ""))
        self._take_pacing_rate(0)

    def fork(self) -> "RuleDriver":
        """Make a driver that goes on from here with its own copy of the rule, and with what the rule last asked for."""
        other = RuleDriver(self._rule, self.signals.keeps_notes, self.signals.simulated, None, True)
        other.window, other.pacing_rate = self.window, self.pacing_rate
        return other

    def step(self, index: int, ack: Ack) -> bool:
        """Give the rule one ACK, and tell whether it exits. ACKs before `signals.wake_us` may be left out."""
        signals = self.signals
        try:
            # A built-in rule holds no others, so this loop is spared the cost of `_call`.
            found = self._rule.on_ack(ack) if self._is_built_in else self._call(self._rule.on_ack, ack)
            if signals.ssthresh is not None:
                raise ValueError("set_ssthresh works only in window_in_recovery. To end slow start, return an Exit")
            if found is not None:
                self.exit, self._exit_index = _checked(found), index
        except (Exception, SystemExit, EndlessLoop) as error:
            raise self._failure(error, f" at frame {ack.frame}") from error
        if signals.window is not None:
            self._take_window(signals.window, index, ack)
        if signals.pacing_rate is not None:
            self._take_pacing_rate(index)
        if found is not None and signals.simulated:
            self._take_exit_window(ack)
        if signals.notes:
            self._notes.append((index, {name: value for values in signals.notes for name, value in values.items()}))
            signals.notes.clear()
        if self._action_index is None and signals.action is not None:
            self._action_index = index
        return found is not None

    def run(self, acks: Stretch, time_us: Sequence[int]) -> None:
        """Step on, until the end of this stretch or the exit. The times are those of the whole flow."""
        signals = self.signals
        while self.next_index < acks.stop and not self.step(self.next_index, acks.ack(self.next_index)):
            self.next_index += 1
            if signals.wake_us is not None:
                self.next_index, signals.wake_us = bisect_left(time_us, signals.wake_us, self.next_index), None

    def window_in_recovery(self, recovery: Recovery) -> int | None:
        """Return the rule's window for this ACK, or None if it leaves that to the sender."""
        try:
            wanted = self._call(self._rule.window_in_recovery, recovery)
            window = None if wanted is None else whole_window(wanted)
            if self.signals.window is not None:
                raise ValueError("window_in_recovery must return its window, and not call set_window")
        except (Exception, SystemExit, EndlessLoop) as error:
            raise self._failure(error, " in window_in_recovery") from error
        self.pacing_rate, self.signals.pacing_rate = self.signals.pacing_rate, None
        self.ssthresh, self.signals.ssthresh = self.signals.ssthresh or self.ssthresh, None
        return window

    def _call(self, method: Callable[..., Any], *given: Any) -> Any:
        """Call one of the rule's methods, so that the rules inside it send their signals here too."""
        before = RUNNING.set(self.signals)
        try:
            return method(*given)
        finally:
            RUNNING.reset(before)

    def _take_window(self, segments: int, index: int, ack: Ack) -> None:
        signals = self.signals
        self.window, signals.window = segments, None
        if not self._sets_window and self.window != (usual := ack.cwnd_segments + ack.cwnd_growth):
            self._sets_window = True
            self._depart(index, f"window set to {self.window} segments, in place of {usual}")

    def _take_pacing_rate(self, index: int) -> None:
        self.pacing_rate, self.signals.pacing_rate = self.signals.pacing_rate, None
        if self.pacing_rate and self.departed_index is None:
            self._depart(index, f"pacing rate set to {self.pacing_rate:,} bytes a second")

    def _depart(self, index: int, action: str) -> None:
        if self.departed_index is None:
            self.departed_index = index
        if self.signals.action is None:
            self.signals.action = action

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
        except (Exception, SystemExit, EndlessLoop) as error:
            raise self._failure(error) from error
        action_index = self._action_index if acted else self._exit_index
        # A window that was obeyed leaves nothing to estimate.
        unheeded = not self.signals.simulated if self.departed_index is not None else self.signals.slows_sender
        change = "set the pacing rate" if self.departed_index is not None else "slowed the sender"
        change = "set the window" if self._sets_window else change
        partial = self._partial or (self.signals.calls_inexact_rule and not self.signals.simulated)
        return RuleRun(
            self.exit, self._exit_index, action, action_index, unheeded, why_not, self._notes, change, partial
        )

    def _failure(self, error: BaseException, where: str = "") -> RuleError:
        return RuleError(f"{self._name} failed{where}: {blame(error)}")


def _copy_of(rule: ExitRule, signals: RuleSignals) -> ExitRule:
    """A deep copy costs as much as a short flow's replay. Only of a built-in rule is it known that less will do."""
    values = {name: value for name, value in vars(rule).items() if name not in ("_host", "_by_hand")}
    if is_built_in(rule) and {*map(type, values.values())} <= UNCHANGING:
        copied = object.__new__(type(rule))
        for name, value in (values | {"_host": signals}).items():
            setattr(copied, name, value)
    else:
        copied = copy.deepcopy(rule)
        # Python reads attributes faster from a new dict than from the one that a copy is left with.
        object.__setattr__(copied, "__dict__", {**vars(copied), "_host": signals})
    return copied


def _checked(found: object) -> Exit:
    if not isinstance(found, Exit):
        raise TypeError(f"on_ack returned {found!r}; it must return searchtrace.Exit(reason) or None")
    window = None if found.cwnd_segments is None else int(found.cwnd_segments)
    if window is not None and not 0 <= window < 2**63:
        raise ValueError(f"on_ack returned a window of {window} segments")
    return Exit(str(found.reason), window, str(found.trigger))
