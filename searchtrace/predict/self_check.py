"""The recorded sender, simulated on its own fitted path: the one prediction whose answer is known."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from searchtrace.evaluate.recorded_sender import RecordedSender
from searchtrace.model import limits
from searchtrace.model.ack import Ack
from searchtrace.model.trace import Trace
from searchtrace.predict.doubts import Doubt
from searchtrace.predict.draws import Draw
from searchtrace.predict.runs import Download
from searchtrace.rules.base import Exit, ExitRule
from searchtrace.rules.bbr import Bbr
from searchtrace.rules.catalog import NoExit

NEAR_ENOUGH = 0.1  # A self-check further off gets a warning.
FAR_OFF = 0.5  # And one this far off declines: the model is not of this flow.


class SelfCheck(NamedTuple):
    sender: str  # What was simulated, in words
    predicted_s: float
    recorded_s: float

    @property
    def error(self) -> float:
        return self.predicted_s / self.recorded_s - 1


@dataclass
class _LeavesAt(ExitRule):
    """The recorded exit, whatever caused it."""

    window: int

    def on_ack(self, ack: Ack) -> Exit | None:
        return Exit("the recorded window") if ack.cwnd_segments >= self.window else None


def stand_ins(sender: RecordedSender) -> list[tuple[str, ExitRule]]:
    """The recorded sender's rule, if it is known, and then its exit, if it had one. Each comes with its name."""
    if sender.kind == "bbr":
        return [("bbr", Bbr())]
    found: list[tuple[str, ExitRule]] = [(sender.names[0], rule) for rule in sender.rules[:1]]
    if sender.window_segments and all(name != "hystart++" for name, _ in found):  # Its growth is part of it.
        found.append((f"an exit at {sender.window_segments:,} segments", _LeavesAt(sender.window_segments)))
    return found or [("none", NoExit())]


def self_check(name: str, download: Download, draws: list[Draw], recorded_s: float) -> SelfCheck:
    """A free run of the model. Nothing in the path or the sender was chosen to match the recorded time."""
    end_us = float(np.median([run.ended_us[-1] if run.finished else np.inf for run in map(download.run, draws)]))
    return SelfCheck(name, min((end_us + download.scenario.opening_us) / 1e6, limits.SIMULATED_S), recorded_s)


def why_far_off(trace: Trace, check: SelfCheck) -> Doubt | None:
    off = f"simulating the recorded sender gives {check.predicted_s:.3g} s, and it took {check.recorded_s:.3g} s"
    if check.error < -NEAR_ENOUGH and trace.has("sender-limited"):
        return Doubt.of("sender-limited", f": {off}")
    if abs(np.log1p(check.error)) <= np.log1p(FAR_OFF):
        return None
    return Doubt.of("misfit", f": {off}. Check --sender and --paced, and that the sender never paused")
