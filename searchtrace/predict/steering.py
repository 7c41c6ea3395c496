"""Lets an exit rule drive a simulated sender, through the driver that a replay uses."""

from searchtrace.model.ack import Ack
from searchtrace.network.setup import KEEP, NEVER
from searchtrace.rules.base import ExitRule
from searchtrace.rules.driver import RuleDriver


class Steering:
    """A `Setup.rule`, for one run. Afterwards `driver.finish()` says what the rule did."""

    def __init__(self, rule: ExitRule, with_notes: bool = False) -> None:
        self.rule, self.driver = rule, RuleDriver(rule, with_notes, simulated=True)
        self._step, self._signals = self.driver.step, self.driver.signals

    def __call__(self, fields: tuple[int, ...]) -> tuple[bool, int, int]:
        driver = self.driver
        exits = self._step(fields[0] - 1, tuple.__new__(Ack, fields))  # Frames count the samples from 1.
        window, driver.window = driver.window, None
        wake_us = self._signals.wake_us
        if wake_us:  # A rule may give any number, and the compiled loop takes only whole ones.
            wake_us = 0 if not wake_us > 0 else NEVER if wake_us > NEVER else -int(-wake_us // 1)
        return exits, window or KEEP, wake_us or 0
