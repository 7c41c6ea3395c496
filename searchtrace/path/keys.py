"""The keys with which a user sets a path: the values that each takes, and what changing it does."""

from collections.abc import Mapping
from dataclasses import fields
from numbers import Real
from typing import Annotated, Any, Literal, TypeVar

import numpy as np

from searchtrace.model import limits
from searchtrace.model.changed import changed
from searchtrace.model.errors import UsageError
from searchtrace.path.model import LEAST_BUCKET_KB, DelayNoise, PathFacts, Rival, SimulatedPath, to_simulate
from searchtrace.path.noise import WANDERS

AnyPath = TypeVar("AnyPath", bound=PathFacts)

# Each range is wide enough for any link, and narrow enough to catch a value in the wrong unit.
RANGES = {
    "mbps": (0.001, 1e7, "the payload rate in Mb/s"),
    "rtt_ms": (0.001, 1e6, "the RTT in milliseconds"),
    "queue_bytes": (1, 1e12, "the queue's size in bytes"),
    "queue_kb": (0.001, 1e9, "the queue's size in kB"),
    "queue_pipes": (0.001, 1e4, "the queue's size in multiples of the rate times the RTT"),
    "rtt_spread_ms": (0, 1e6, "the standard deviation of the delay in milliseconds"),
    "rate_spread": (0, 1, "the standard deviation of the rate as a share of it"),
    "start_mbps": (0.001, 1e7, "the rate in Mb/s that the link grants at first"),
    "doubling_s": (0.0001, 1e4, "the least time in seconds in which the link's rate doubles"),
    "policer_mbps": (0.001, 1e7, "the rate of the policer's tokens in Mb/s"),
    "policer_kb": (LEAST_BUCKET_KB, 1e9, "the size of the policer's bucket in kB"),
    "receive_buffer_mb": (0.01, 1e5, "the client's receive buffer in MB"),
    "first_receive_window_kb": (3, 1e8, "the client's first receive window in kB"),
    "random_loss": (0, 0.5, "the share of segments lost at random"),
    "rivals": (1, limits.RIVALS, "the whole number of rival flows"),
    "rival_lead_s": (0, limits.RIVAL_LEAD_S, "the seconds by which the rivals began sooner"),
}
CHOICES: dict[str, tuple[Any, str]] = {
    "rival": (Rival | None, "cubic, reno or bbr"),
    "aqm": (Literal["codel"] | None, "codel, or leave it out for a drop-tail queue"),
    "ecn": (bool, "true or false"),
}
QUEUE_SIZES = ("queue_bytes", "queue_kb", "queue_pipes")
OPTIONAL = {*QUEUE_SIZES, "policer_mbps", "policer_kb", "start_mbps", "doubling_s"}
OPTIONAL |= {"receive_buffer_mb", "first_receive_window_kb"}
FACTS = {each.name for each in fields(PathFacts)}
MOST_SPREAD_RTTS = 1 / 3  # With more, the delay would at times be under zero.


def keys_of(path: SimulatedPath) -> dict[str, Any]:
    """Return the value that each key has on this path."""
    derived = {"queue_kb": path.queue_bytes and path.queue_bytes / 1e3, "aqm": "codel" if path.has_codel else None}
    return {key: getattr(path, key) for key in (*RANGES, *CHOICES) if key not in derived} | derived


def with_values(path: SimulatedPath, values: Mapping[str, Any]) -> SimulatedPath:
    """Return the path with these keys set, and with all that depends on them. A bad value raises a UsageError."""
    now = keys_of(path)
    required = () if path.fitted else [key for key in ("mbps", "rtt_ms") if now[key] is None]
    given = {key: _checked(key, value) for key, value in values.items() if key in required or value != now[key]}
    if not given:
        return path
    if len(sizes := [key for key in QUEUE_SIZES if given.get(key)]) > 1:
        raise UsageError(f"{' and '.join(sizes)} both give the queue's size. Keep one.")
    if "queue_kb" in given:
        queue_kb = given.pop("queue_kb")
        given["queue_bytes"] = queue_kb and 1e3 * queue_kb
    if "queue_bytes" in given:
        given.setdefault("queue_pipes", None)

    path = changed(path, spelled="", **{key: given[key] for key in given.keys() - FACTS - {"aqm"}})
    path = _with_facts(path, given, path)
    _check_together(path, given)
    if "rtt_spread_ms" in given or ("rtt_ms" in given and not path.fitted):
        spread_ms, wander = path.rtt_spread_ms, WANDERS[path.wander]
        path = changed(path, noise=DelayNoise(*wander.noise(path.rtt_ms or 0, spread_ms)) if spread_ms else None)
    return path


def overridden(facts: PathFacts, mbps: float | None, queue_bytes: float | None) -> SimulatedPath:
    """Apply `--capacity` and `--queue-kb`. Unlike the keys, they put a steady link and a drop-tail queue in place."""
    path = to_simulate(facts)
    if not (mbps or queue_bytes):
        return path
    if mbps:
        if path.queue_pipes:  # Its queue follows the rate.
            path = changed(with_values(path, {"mbps": mbps}), spelled=path.spelled)
        path = changed(path, rate_spread=0.0)
    if queue_bytes:
        path = changed(path, queue_pipes=None)
    return _overridden(path, mbps, queue_bytes)


def _overridden(path: AnyPath, mbps: float | None, queue_bytes: float | None) -> AnyPath:
    new: dict[str, Any] = {"ties": tuple(t._replace(path=_overridden(t.path, mbps, queue_bytes)) for t in path.ties)}
    if mbps:
        new.update(mbps=float(mbps), kind="steady", rates=None, policer=None, mbps_at_least=None)
        new.update(burst_bytes=0.0, hidden_queue=False, climbed_from_mbps=0.0, climb=None)
    if queue_bytes:
        new.update(queue_bytes=queue_bytes, queue_at_least_bytes=queue_bytes, overflow_share=1.0)
        if path.loss_kind == "early":
            new.update(loss_kind="none")
    return changed(path, **new)


def _checked(key: str, value: Any) -> Any:
    """Return the value in the key's own type."""
    import msgspec  # A command that sets no key need not load it.

    if value is None and key in OPTIONAL:
        return None
    if key in CHOICES:
        kind, remedy = CHOICES[key]
    else:
        least, most, what = RANGES[key]
        number = int if key == "rivals" else float
        kind = Annotated[number, msgspec.Meta(ge=least, le=most)]
        remedy = f"{what}, from {least:g} to {most:g}"
    try:
        return msgspec.convert(_plain(value), kind, strict=kind is not bool)  # A flag may also be 0 or 1.
    except msgspec.ValidationError:
        raise UsageError(f"{key} is {value!r}. Give {remedy}.") from None


def _plain(value: Any) -> Any:
    """msgspec takes only Python's own numbers, and takes no float as a whole number."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, Real):
        return int(float(value)) if float(value).is_integer() else float(value)
    return value


def _with_facts(old: AnyPath, given: Mapping[str, Any], whole: SimulatedPath) -> AnyPath:
    """Change the facts of the path `whole` or of one of its ties, and keep the other facts in line with them."""
    new = {key: given[key] for key in given.keys() & FACTS}
    new["ties"] = tuple(tie._replace(path=_with_facts(tie.path, given, whole)) for tie in old.ties)
    path = changed(old, **new)
    if "mbps" in given:
        path = _scaled(path, given["mbps"], old.mbps)
    if whole.queue_pipes and path.mbps and path.rtt_ms:
        path = changed(path, queue_bytes=whole.queue_pipes * path.mbps * path.rtt_ms * 1e3 / 8)
    if "aqm" in given:
        path = changed(path, loss_kind="early" if given["aqm"] else "none", overflow_share=1.0, mark_bytes=None)
    if whole.fitted and path.queue_bytes != old.queue_bytes:  # What the flow showed was of another queue.
        loss_kind = "none" if path.overflow_share < 1 else path.loss_kind
        path = changed(path, queue_at_least_bytes=path.queue_bytes, overflow_share=1.0, loss_kind=loss_kind)
    return path


def _scaled(path: AnyPath, mbps: float, old_mbps: float | None) -> AnyPath:
    """Scale the path's other rates to its new `mbps`."""
    ratio, rates, policer = mbps / (old_mbps or mbps), path.rates, path.policer
    return changed(
        path,
        kind="steady" if path.kind == "unknown" else path.kind,
        rates=rates._replace(mbps=ratio * rates.mbps) if rates and old_mbps else None,
        policer=policer._replace(link_mbps=max(policer.link_mbps, mbps)) if policer else None,
        climbed_from_mbps=ratio * path.climbed_from_mbps,
        mbps_at_least=None if (path.mbps_at_least or 0) > mbps else path.mbps_at_least,
        hidden_queue=False,
    )


def _check_together(path: SimulatedPath, given: Mapping[str, Any]) -> None:
    """Refuse a key that does not fit with the others, or that needs another one to have any effect."""
    if path.queue_pipes and not (path.mbps and path.rtt_ms):
        raise UsageError("queue_pipes needs the rate and the RTT. Give mbps and rtt_ms, or use queue_kb.")
    if given.keys() & {"rtt_ms", "rtt_spread_ms"} and path.rtt_spread_ms > MOST_SPREAD_RTTS * (path.rtt_ms or 0):
        raise UsageError(f"rtt_spread_ms is {path.rtt_spread_ms:.3g}. Give at most a third of rtt_ms.")
    has_rival = path.rival or any(tie.path.rival for tie in path.ties)
    needs = {
        "rivals": (has_rival, "Name their kind too, as in rival=cubic"),
        "rival_lead_s": (has_rival, "Name the rival too, as in rival=cubic"),
        "start_mbps": (path.doubling_s or path.climb, "Give doubling_s too"),
        "doubling_s": (path.start_mbps or path.climb, "Give start_mbps too"),
        "policer_kb": (path.policer_mbps, "Give policer_mbps too"),
        "rate_spread": (not (path.kind == "varying" and path.rates), "This path's rate already follows a series"),
    }
    for key, (has_effect, remedy) in needs.items():
        if given.get(key) is not None and not has_effect:
            raise UsageError(f"{key}={given[key]:g} would have no effect. {remedy}.")
