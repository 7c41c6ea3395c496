"""Settings of a host, and what it takes before they can be made."""

from collections.abc import Iterable
from enum import Enum, IntEnum, auto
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


CONTROL = "net.ipv4.tcp_congestion_control"


class Kind(Enum):
    SYSCTL = auto()
    PARAMETER = auto()  # Of a module. Its name is its path.
    SEND_BUFFER = auto()
    QUEUE = auto()
    ROUTE = auto()  # An option of routes
    FLUSH_METRICS = auto()
    FREEBSD_SYSCTL = auto()


class Step(NamedTuple):
    kind: Kind
    name: str
    value: int | str = ""
    is_default: bool = False  # A host that nobody has tuned has this value.
    network: str | None = None  # A route's option is for this prefix alone, or else for every route.

    def __str__(self) -> str:
        if self.kind is Kind.FLUSH_METRICS:
            return f"Forget {self.name}"
        if self.kind is Kind.ROUTE:
            where = f"the routes to {self.network}" if self.network else "every route"
            return f"Set {self.name} to {self.value} on {where}"
        return f"Set {self.name} to {self.value}"


class Deployment(NamedTuple):
    need: Need = Need.SETTING
    steps: tuple[Step, ...] = ()
    notes: tuple[str, ...] = ()


def joined(parts: Iterable[Deployment]) -> Deployment:
    needs, steps, notes = zip(Deployment(), *parts, strict=True)
    return Deployment(max(needs), *(tuple(dict.fromkeys(sum(each, ()))) for each in (steps, notes)))


def note(text: str, need: Need = Need.SETTING) -> Deployment:
    return Deployment(need, (), (text,))


def only(step: Step) -> Deployment:
    return Deployment(steps=(step,))


def sysctl(name: str, value: int | str, default: int | str) -> Deployment:
    kind = Kind.FREEBSD_SYSCTL if name.startswith("net.inet.") else Kind.SYSCTL
    return only(Step(kind, name, value, value == default))


def parameter(module: str, name: str, value: int, default: int) -> Deployment:
    return only(Step(Kind.PARAMETER, f"/sys/module/{module}/parameters/{name}", value, value == default))


def comment(text: str) -> str:
    """One line that does nothing in a shell, whatever the text holds."""
    return "# " + "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def as_lines(deployment: Deployment) -> list[str]:
    """The notes and the settings in words. Each is a comment, so that pasting them changes nothing."""
    return [comment(text) for text in (*deployment.notes, *(f"{step}." for step in deployment.steps))]
