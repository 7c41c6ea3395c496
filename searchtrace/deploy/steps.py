"""Commands with their undoing, and what it takes before they can be run."""

from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple


class Need(IntEnum):
    """From the least work to the most."""

    SETTING = 0
    MODULE = 1
    REBUILT_MODULE = 2
    REBUILT_KERNEL = 3
    NEW_CODE = 4


NEEDS = {
    Need.SETTING: "a stock Linux can be set to it",
    Need.MODULE: "it takes a module from outside the kernel",
    Need.REBUILT_MODULE: "it needs a rebuild of the module",
    Need.REBUILT_KERNEL: "it needs a rebuild of the kernel",
    Need.NEW_CODE: "no module can take this setting",
}


class Step(NamedTuple):
    do: str
    undo: str


class Deployment(NamedTuple):
    need: Need = Need.SETTING
    steps: tuple[Step, ...] = ()
    notes: tuple[str, ...] = ()


def joined(parts: Iterable[Deployment]) -> Deployment:
    needs, steps, notes = zip(Deployment(), *parts, strict=True)
    return Deployment(max(needs), *(tuple(dict.fromkeys(sum(each, ()))) for each in (steps, notes)))


def note(text: str, need: Need = Need.SETTING) -> Deployment:
    return Deployment(need, (), (text,))


def command(do: str, undo: str) -> Deployment:
    return Deployment(steps=(Step(do, undo),))


def sysctl(name: str, value: object, before: object) -> Deployment:
    return command(f"sysctl -w {name}={value}", f"sysctl -w {name}={before}")


def parameter(module: str, name: str, value: int, before: int) -> Deployment:
    return command(*(f"echo {each} > /sys/module/{module}/parameters/{name}" for each in (value, before)))


def as_lines(deployment: Deployment) -> list[str]:
    """Fit to paste into a shell: all but the commands themselves are comments."""
    undoing = [f"#   {step.undo}" for step in reversed(deployment.steps) if step.undo != step.do]
    return [
        *(f"# {text}" for text in deployment.notes),
        *(step.do for step in deployment.steps),
        *["# To undo it, if the host had the defaults:"] * bool(undoing),
        *undoing,
    ]
