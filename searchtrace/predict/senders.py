"""A sender's settings as a user gives them, and a candidate: such settings together with a rule."""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, fields, replace
from functools import lru_cache
from typing import Any, Literal, NamedTuple, TypeAlias

from searchtrace.model import limits
from searchtrace.model.errors import UsageError, suggest
from searchtrace.rules.base import ExitRule, tunable
from searchtrace.rules.hints import checked, from_text, hint_of
from searchtrace.rules.hystart import HyStart
from searchtrace.rules.parameters import as_typed, key_values, title


@dataclass(frozen=True)
class Sender:
    """The settings of a simulated Linux sender. One left at None is the recorded sender's, or else Linux's default."""

    control: Literal["cubic", "reno"] = "cubic"
    _: KW_ONLY
    initial_window: int | None = tunable(None, "In segments; a route's initcwnd", 1, 10_000)
    restart_after_idle: bool | None = tunable(None, "tcp_slow_start_after_idle")
    send_buffer_mb: float | None = tunable(None, "The ceiling in tcp_wmem", 0.004, 100_000)
    paced: bool | None = tunable(None, "The fq queue discipline")
    ssthresh: int | None = tunable(None, "Slow start ends at this window, as with a preset threshold", 2, 10**7)
    saved_ssthresh: bool | None = tunable(None, "Start from a client's saved ssthresh; tcp_no_ssthresh_metrics_save=0")
    growth: Literal["segments", "acks"] | None = tunable(None, "What the window's growth counts: segments or acks")
    beta: float | None = tunable(None, "The share of the window kept at a loss; CUBIC's is 0.7, Reno's 0.5", 0.1, 0.95)
    prr: bool | None = tunable(None, "Proportional rate reduction; without it, rate halving as before Linux 3.2")

    def __post_init__(self) -> None:
        if self.control not in ("cubic", "reno"):
            raise UsageError(f"The sender is {self.control!r}. Give cubic or reno. For BBR, give the rule bbr.")
        for key, field in KEYS.items():
            value = checked(f"sender: {key}", hint_of(Sender, field), getattr(self, key), field.metadata["range"])
            object.__setattr__(self, key, value)

    def __str__(self) -> str:
        given = [f"{key}={as_typed(value)}" for key, value in _given(self).items()]
        return f"{self.control}:{','.join(given)}" if given else self.control


KEYS = {field.name: field for field in fields(Sender)[1:]}
LINUX = Sender(
    initial_window=10, restart_after_idle=True, send_buffer_mb=4.19, paced=False, growth="segments", prr=True
)
TRAITS = ("ssthresh", "growth", "beta", "prr")  # They come with a host's kernel or its past, and are no choice.
SenderLike: TypeAlias = str | Sender
Senders: TypeAlias = SenderLike | Iterable[SenderLike] | None
AS_RECORDED = "recorded"


class Candidate(NamedTuple):
    rule: ExitRule | None = None  # None keeps each flow's own.
    sender: Sender = Sender()

    def after(self, host: "Candidate", recorded: "Candidate") -> "Candidate":
        """What must still be set, or set back, where the host has been changed to `host`."""
        before = over(recorded.sender, LINUX)
        wanted, has = over(self.sender, before), over(host.sender, before)
        differing = {key: getattr(wanted, key) for key in KEYS if getattr(wanted, key) != getattr(has, key)}
        rule = None if self.rule_title == host.rule_title else self.rule or recorded.rule or HyStart()
        if rule and host.sender.initial_window:  # A route of its own inherits nothing from the default route.
            differing["initial_window"] = wanted.initial_window
        return Candidate(rule, Sender(self.sender.control, **differing))

    @property
    def rule_title(self) -> str:
        return AS_RECORDED if self.rule is None else title(self.rule)

    @property
    def sender_title(self) -> str:
        return AS_RECORDED if self.sender == Sender() else str(self.sender)


def _given(sender: Sender) -> dict[str, Any]:
    return {key: value for key in KEYS if (value := getattr(sender, key)) is not None}


@lru_cache(maxsize=1024)
def over(sender: Sender, base: Sender) -> Sender:
    """With the settings of `base` where it has none."""
    return replace(base, control=sender.control, **_given(sender))


@lru_cache(maxsize=1024)
def spelled(sender: Sender, recorded: Sender) -> str:
    """Without the settings that say nothing: those that both Linux and the recorded sender have anyway."""
    base = over(recorded, LINUX)
    idle = [key for key in KEYS if getattr(sender, key) == getattr(LINUX, key) == getattr(base, key)]
    return str(Sender(sender.control, **{key: value for key, value in _given(sender).items() if key not in idle}))


def resolve_senders(given: Senders) -> tuple[Sender, ...]:
    """In the order given, each once. None at all means CUBIC as recorded."""
    items = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    found = tuple(dict.fromkeys(_one(item) for item in items if item is not None)) or (Sender(),)
    if len(found) > limits.SIMULATED_RULES:
        raise UsageError(f"{len(found):,} senders are past the limit of {limits.SIMULATED_RULES}. Give fewer at once.")
    return found


def _one(item: object) -> Sender:
    if isinstance(item, Sender):
        return item
    if not isinstance(item, str):
        raise UsageError(f"{item!r} is not a sender. Give text such as cubic:initial_window=32, or a Sender.")
    control: Any
    control, _, text = (part.strip() for part in item.lower().partition(":"))
    if "=" in control:
        raise UsageError(f"The sender '{item}' needs a name and a colon first. Write it like cubic:initial_window=32")
    remedy = "Write it like cubic:initial_window=32,paced=true. To try two values, give the sender twice."
    return with_settings(Sender(control), key_values(filter(str.strip, text.split(",")), remedy))


def with_settings(sender: Sender, settings: Mapping[str, str]) -> Sender:
    for key in settings.keys() - KEYS.keys():
        raise UsageError(f"A sender has no setting '{key}'. {suggest(key, KEYS)}")
    return replace(sender, **{key: from_text(hint_of(Sender, KEYS[key]), value) for key, value in settings.items()})
