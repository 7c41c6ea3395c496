"""Feed a rule the ACKs of a Trace, for as long as the replay is valid."""

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from struct import Struct

import numpy as np

from searchtrace.model.ack import Ack
from searchtrace.model.arrays import Array
from searchtrace.model.errors import RuleError
from searchtrace.model.trace import SlowStartEnd, Trace
from searchtrace.rules.base import ExitRule, RuleRun
from searchtrace.rules.driver import RuleDriver, Stretch
from searchtrace.rules.hystart_plus_plus import HyStartPlusPlus
from searchtrace.rules.parameters import title

STRETCH_ACKS = 512  # At 700 new objects Python would search them all for garbage.
# An ACK as a row of 64-bit numbers, of which some are read as True or False
LAYOUT = Struct("<" + "".join("?7x" if hint.__origin__ is bool else "q" for hint in Ack.__annotations__.values()))


class AckStream:
    """A stream gives the rows of a Trace as Acks, and adds the fields that the rows do not store."""

    def __init__(
        self, rows: Array, mss_bytes: int, paced: bool, clock_origin_us: int = 0, obeyed: bool = False
    ) -> None:
        self.obeyed = obeyed  # They come from a simulated sender that the rule drove.
        self._rows, self._clock_origin_us = rows, clock_origin_us
        self._constant = {"mss_bytes": mss_bytes, "paced": bool(paced)}
        self._min_rtt_us = np.minimum.accumulate(rows["rtt_us"])
        self.time_us = np.ascontiguousarray(rows["time_us"]).data

    @classmethod
    def of(cls, trace: Trace, paced: bool, obeyed: bool = False) -> "AckStream":
        return cls(trace.valid, trace.mss_bytes, paced, trace.clock_origin_us, obeyed)

    def stretch(self, first: int, stop: int = sys.maxsize) -> Stretch:
        span = slice(first, min(stop, first + STRETCH_ACKS))
        rows = self._rows[span]
        derived = self._constant | {
            "clock_us": rows["time_us"] + self._clock_origin_us,
            "min_rtt_us": self._min_rtt_us[span],
        }
        columns = np.empty((len(Ack._fields), len(rows)), "<i8")
        for at, name in enumerate(Ack._fields):
            columns[at] = derived[name] if name in derived else rows[name]
        return Stretch(first, columns.T.tobytes(), LAYOUT)


def is_senders_own(trace: Trace, rule: ExitRule) -> bool:
    """Say whether the sender ran this HyStart++ to its final exit. Its conservative phases are then real."""
    shown = "hystart++" in trace.sender.rules and trace.sender.exit_us is not None and not trace.origin.states_exit
    return shown and type(rule) is HyStartPlusPlus and rule == HyStartPlusPlus()


def drove(trace: Trace, rule: ExitRule) -> bool:
    """Say whether this is a simulated run of this rule. Replaying it there repeats what it did."""
    return trace.origin.kind == "simulation" and not trace.sender_is_bbr and trace.sender.rules == (title(rule),)


def _own_end(trace: Trace) -> SlowStartEnd:
    """Return the end of the sender's slow start, counting the part in which its rule set the window."""
    time_us = trace.acks["time_us"]
    end = SlowStartEnd("loss", trace.loss.time_us) if trace.loss else SlowStartEnd("end", int(time_us[-1]))
    end = SlowStartEnd("sender-exit", trace.sender.exit_us) if trace.sender.exit_us else end
    return end._replace(acks=int(time_us.searchsorted(end.time_us, "right")))


def seen_by(trace: Trace, rule: ExitRule) -> Trace:
    """On a BBR sender, a rule for BBR holds for the whole of its startup. Other rules assume slow start."""
    if is_senders_own(trace, rule) or (trace.end.reason == "sender-exit" and drove(trace, rule)):
        return replace(trace, end=_own_end(trace))
    return replace(trace, end=trace.bbr_end) if rule.for_bbr and trace.bbr_end else trace


def replay_trace(
    trace: Trace, rules: Sequence[ExitRule], paced: bool, alter: Callable[[Array], Array] = np.asarray
) -> list[RuleRun | RuleError]:
    """Replay each rule on the ACKs that hold for it, after `alter` has had them."""
    views = [(seen_by(trace, rule).end.acks, drove(trace, rule)) for rule in rules]
    found: dict[int, RuleRun | RuleError] = {}
    for count, obeyed in set(views):
        places = [at for at in range(len(rules)) if views[at] == (count, obeyed)]
        stream = AckStream(alter(trace.acks[:count]), trace.mss_bytes, paced, trace.clock_origin_us, obeyed)
        found.update(zip(places, replay_all([rules[at] for at in places], stream), strict=True))
    return [found[at] for at in range(len(rules))]


def replay(rule: ExitRule, stream: AckStream, with_notes: bool = False) -> RuleRun:
    (found,) = replay_all([rule], stream, with_notes)
    if isinstance(found, RuleError):
        raise found
    return found


def replay_all(rules: Sequence[ExitRule], stream: AckStream, with_notes: bool = False) -> list[RuleRun | RuleError]:
    """The rules take each stretch of a long flow in turn, so that its ACKs are made only once."""
    found: dict[int, RuleRun | RuleError] = {}
    drivers: dict[int, RuleDriver] = {}
    first, count = 0, len(stream.time_us)
    while waiting := [at for at in range(len(rules)) if at not in found]:
        acks = stream.stretch(first)
        for at in waiting:
            try:
                if at not in drivers:
                    drivers[at] = RuleDriver(rules[at], with_notes, stream.obeyed)
                driver = drivers[at]
                driver.run(acks, stream.time_us)
                if driver.exit or driver.next_index >= count:
                    found[at] = driver.finish()
            except RuleError as error:
                found[at] = error
        first = min((drivers[at].next_index for at in waiting if at not in found), default=count)
    return [found[at] for at in range(len(rules))]
