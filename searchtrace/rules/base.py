"""The interface of an exit rule. The built-in rules use it and nothing else."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Real
from typing import Any, ClassVar, NamedTuple

from searchtrace.model.ack import Ack
from searchtrace.model.limits import PACING_RATE, WINDOW_SEGMENTS
from searchtrace.rules.hints import checked, hint_of
from searchtrace.rules.signals import RUNNING, RuleSignals


@dataclass(frozen=True)
class Exit:
    """A rule's decision to end slow start on this ACK."""

    reason: str = ""
    cwnd_segments: int | None = None  # The window after the exit, if it is not the window at this ACK
    trigger: str = ""  # A short fixed word for which test fired, to count runs by


class Handshake(NamedTuple):
    """What the sender knows before its first flight."""

    rtt_us: int
    cwnd_segments: int  # Its own initial window
    mss_bytes: int


class Recovery(NamedTuple):
    """The first recovery so far. The two counts cover only the segments that were in flight as it began."""

    time_us: int
    cwnd_before_segments: int
    delivered_segments: int
    lost_segments: int
    beta: float  # The share of its window that the sender's own control keeps at a loss


class _BorrowedSignals:
    """The `_host` of a rule that no driver has given one: that of the rule which is calling it, or else its own."""

    def __get__(self, rule: "ExitRule | None", owner: type["ExitRule"]) -> RuleSignals:
        if (signals := RUNNING.get()) is None:
            return RuleSignals() if rule is None else rule._by_hand
        signals.calls_inexact_rule |= owner.reads_app_limited or owner.for_bbr or not owner.exact
        return signals


class ExitRule:
    """Subclass this as a dataclass, whose fields are the parameters, and write `on_ack`.

    A rule may hold other rules and call their methods. Whatever they set or note then counts as its own.
    """

    name: ClassVar[str] = ""  # In results; the class's own name if this class does not set it
    exact: ClassVar[bool] = True  # False if a replay can only approximate the rule
    reads_app_limited: ClassVar[bool] = False  # A capture lacks that flag, so the rule is exact only on a log.
    for_bbr: ClassVar[bool] = False  # It ends BBR's startup, so only a BBR sender's ACKs give its real decision.
    # In a simulation a rule watches only the first slow start. With any of "idle" and "timeout" here, it watches later
    # ones too until it exits, and starts afresh after each of those events.
    armed_by: ClassVar[tuple[str, ...]] = ()

    _host = _BorrowedSignals()  # A driver puts its own signals on its copy of the rule.

    @property
    def simulated(self) -> bool:
        """Whether the sender obeys the rule. In a replay it does not."""
        return self._host.simulated

    @property
    def keeps_notes(self) -> bool:
        """Whether anyone will read what `note` records."""
        return self._host.keeps_notes

    def start(self) -> None:
        """Set up the state for one flow. Each flow gets its own copy of the rule."""

    def on_handshake(self, handshake: Handshake) -> None:
        """Called after `start`, in a simulation only, to set a first flight that depends on the sender or the RTT."""

    def on_ack(self, ack: Ack) -> Exit | None:
        """Called for each ACK that has an RTT sample, until it returns an Exit.

        Linux takes the sample first, and then grows the window by `ack.cwnd_growth`.
        """
        raise NotImplementedError("a rule must define on_ack(self, ack)")

    def window_in_recovery(self, recovery: Recovery) -> int | None:
        """Define this to replace PRR in the recovery that ends the first slow start. Only a simulation calls it.

        It is not asked after an exit, a timeout, or a loss that a tail-loss probe mends, and BBR refuses it. The last
        window becomes ssthresh, unless `set_ssthresh` is called, and CUBIC aims at that over `recovery.beta`.
        None leaves this ACK to the sender.
        """
        raise NotImplementedError

    def why_not(self) -> str:
        """Return the reason to report when the rule never exited."""
        return ""

    def note(self, **values: Any) -> None:
        """Record what was compared on this ACK, for `explain` and plots."""
        if self._host.keeps_notes:
            self._host.notes.append(values)

    def act(self, reason: str, slows_sender: bool = False) -> None:
        """Mark the first action. With `slows_sender`, whatever follows is only an estimate."""
        if self._host.action is None:
            self._host.action = reason
        self._host.slows_sender |= slows_sender

    def skip_until(self, time_us: int) -> None:
        """Say that ACKs before this time cannot matter. The replay may then leave them out, for speed."""
        if not isinstance(time_us, (int, Real)):
            raise TypeError(f"skip_until takes a time in microseconds, not {time_us!r}")
        host = self._host
        if host.rule_id == id(self):  # A rule inside another cannot know which ACKs the outer one needs.
            host.wake_us = time_us

    def set_window(self, segments: int) -> None:
        """Set the window after this ACK, or the first flight before any. In a replay, what follows is an estimate."""
        self._host.window = whole_window(segments)

    def set_ssthresh(self, segments: int) -> None:
        """In `window_in_recovery`, set ssthresh apart from the window. Slow start resumes up to it afterwards."""
        self._host.ssthresh = whole_window(segments)

    def set_pacing_rate(self, bytes_per_s: float | None) -> None:
        """Pace at this rate from now on. None gives pacing back to the sender.

        A paced sender still sends bursts of at least two segments, and `ack.pacing_rate` remains its own.
        """
        if bytes_per_s is not None and not (isinstance(bytes_per_s, (int, Real)) and 1 <= bytes_per_s <= PACING_RATE):
            raise ValueError(f"a pacing rate is None, or from 1 to {PACING_RATE:,} bytes a second, not {bytes_per_s!r}")
        self._host.pacing_rate = int(bytes_per_s or 0)

    @cached_property
    def _by_hand(self) -> RuleSignals:
        """These signals serve a rule that is driven by hand."""
        return RuleSignals()

    def __post_init__(self) -> None:
        for name, parameter in getattr(self, "__dataclass_fields__", {}).items():
            if (bounds := parameter.metadata.get("range")) and getattr(self, name) is not parameter.default:
                hint = hint_of(type(self), parameter)
                object.__setattr__(self, name, checked(f"{rule_name(self)}: {name}", hint, getattr(self, name), bounds))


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
    partial: bool = False  # It has a part that only a simulation runs, or runs exactly.


def rule_name(rule: object) -> str:
    """Return what a rule, or its class, is called in results and messages."""
    kind = rule if isinstance(rule, type) else type(rule)
    name = kind.__dict__.get("name")
    return name if name and isinstance(name, str) else kind.__name__


def is_built_in(rule: object) -> bool:
    """Tell whether the rule is one of ours. A user's subclass of a built-in rule is not."""
    return type(rule).__module__.startswith("searchtrace.")


def whole_window(segments: Any) -> int:
    is_number = bool(isinstance(segments, (int, Real)))
    if not (is_number and 1 <= segments <= WINDOW_SEGMENTS and segments == int(segments)):
        raise ValueError(f"a window is a whole number of segments, from 1 to {WINDOW_SEGMENTS:,}, not {segments!r}")
    return int(segments)


def defines(rule: ExitRule, method: str) -> bool:
    own = getattr(type(rule), method, None)
    return callable(own) and own is not getattr(ExitRule, method)


def tunable(default: Any, meaning: str, least: float = 0, most: float = 10**9) -> Any:
    """Declare a built-in rule's parameter, with its description and range."""
    return field(default=default, metadata={"meaning": meaning, "range": (least, most)})


def clamp(value: int, least: int, most: int) -> int:
    value = least if value < least else value  # It runs on every ACK, and min and max take three times as long.
    return most if value > most else value


def ms(time_us: float) -> str:
    """Write a time in milliseconds, with enough digits to check a comparison by hand."""
    return "infinity" if math.isinf(time_us) else f"{time_us / 1000:.3f}".rstrip("0").rstrip(".")
