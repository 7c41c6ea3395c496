"""A path as a user types it: NAME:key=value,... The name may also be that of a Mahimahi file."""

import os
from collections.abc import Mapping
from typing import Any

from searchtrace.model.changed import changed
from searchtrace.model.errors import UsageError, suggest
from searchtrace.path.keys import with_values
from searchtrace.path.mahimahi import mahimahi_path
from searchtrace.path.model import SimulatedPath
from searchtrace.path.noise import WANDERS
from searchtrace.reading.sources.url import parse_url
from searchtrace.rules.hints import WORDS
from searchtrace.rules.parameters import as_typed, key_values

KEYS = {
    "mbps": "The payload rate, in Mb/s",
    "rtt_ms": "The unloaded RTT, as a mean",
    "queue_kb": "The bottleneck's queue",
    "queue_pipes": "The same, in multiples of the rate times the RTT",
    "aqm": "codel; the queue is drop-tail without it",
    "ecn": "true if CoDel marks in place of dropping",
    "rtt_spread_ms": "The standard deviation of the delay; a name's own goes with rtt_ms",
    "rate_spread": "That of the rate, as a share of it",
    "start_mbps": "The first rate of a link that grants more as it is pushed, up to mbps",
    "doubling_s": "The least time in which that grant doubles",
    "random_loss": "A share of segments",
    "policer_mbps": "The rate of a token bucket before the queue",
    "policer_kb": "Its size; one RTT of tokens if not given",
    "rival": "Long flows on the same bottleneck: cubic, reno or bbr",
    "rivals": "How many",
    "rival_lead_s": "How long before ours they began",
    "receive_buffer_mb": "The client's tcp_rmem[2], half of which is window; no limit if not given",
    "first_receive_window_kb": "The client's window before it grows; 64 if not given",
}
NAMED: dict[str, dict[str, Any]] = {
    "wired": {"mbps": 50, "rtt_ms": 40, "queue_pipes": 4},
    "geo": {"mbps": 150, "rtt_ms": 600, "queue_pipes": 1.6},
    "viasat": {"mbps": 120, "rtt_ms": 620, "queue_pipes": 2, "start_mbps": 0.45, "doubling_s": 1.1},
    "leo": {"mbps": 100, "rtt_ms": 37, "queue_pipes": 4.5},
    "lte": {"mbps": 60, "rtt_ms": 19, "queue_pipes": 9.5},
    "wifi": {"mbps": 120, "rtt_ms": 5, "queue_pipes": 12},
}
SOURCES = {
    "wired": "An emulated link with no noise",
    "geo": "The SEARCH papers' satellite link, with its queue up to where it begins to drop",
    "viasat": "The real link of the SEARCH papers in 2020, fitted to WPI's downloads; the queue is the papers'",
    "leo": "An emulated link with the SEARCH paper's 10 Hz wave",
    "lte": "An emulated link after Bruhn et al., with 28 ms from idle",
    "wifi": "An emulated link with aggregation, after the SEARCH paper",
}
QUEUE_KEYS = {"queue_kb", "queue_pipes"}
UNSET = {"ecn": False, "rate_spread": 0, "random_loss": 0, "rivals": 1, "rival_lead_s": SimulatedPath.rival_lead_s}


def is_typed(text: str) -> bool:
    """Whether a text that could also name a capture is a path."""
    name, rest = _split(text)
    return not os.path.exists(text) and (name in NAMED or (bool(rest) and os.path.isfile(name)))


def trace_file_of(text: str) -> str | None:
    """The Mahimahi file that a typed path would read, if any."""
    name, _ = _split(text)
    return None if name in NAMED else name


def typed_path(text: str) -> SimulatedPath:
    return _built(*_parsed(text))


def with_keys(path: SimulatedPath, settings: Mapping[str, str]) -> SimulatedPath:
    """The path with these keys changed."""
    if not is_typed(path.spelled):  # Made by hand, or fitted
        spelled = _spelled(path.spelled or "<path>", values := _values(settings))
        return changed(with_values(path, values), spelled=spelled)
    name, given = _parsed(path.spelled)
    kept = {key: word for key, word in given.items() if not (key in QUEUE_KEYS and QUEUE_KEYS & settings.keys())}
    return _built(name, kept | dict(settings))


def spread_ms(name: str, rtt_ms: float) -> float:
    """A named path's own, at this RTT."""
    return WANDERS[name].spread_ms * rtt_ms / WANDERS[name].rtt_ms if name in WANDERS else 0.0


def _split(text: str) -> tuple[str, str]:
    name, _, rest = text.partition(":")
    if name.strip().lower() in NAMED:
        return name.strip().lower(), rest
    name, colon, rest = text.rpartition(":")  # A file's name may hold colons too.
    return (name, rest) if colon and not os.path.exists(text) else (text, "")


def _parsed(text: str) -> tuple[str, dict[str, str]]:
    if parse_url(text):
        raise UsageError("A link trace cannot be read from a URL. Download it, and name the file.")
    name, rest = _split(text)
    if name not in NAMED and not os.path.exists(name):
        raise UsageError(f"There is no path '{name}', and no Mahimahi file of that name. {suggest(name, NAMED)}")
    return name, key_values(filter(str.strip, rest.lower().split(",")), "Write it like wired:mbps=20,rtt_ms=50.")


def _built(name: str, words: Mapping[str, str]) -> SimulatedPath:
    given, usual = _values(words), NAMED.get(name, {})
    if "queue_kb" in given:
        usual = {key: value for key, value in usual.items() if key != "queue_pipes"}
    if given.get("rival") is None and given.keys() & {"rivals", "rival_lead_s"}:
        raise UsageError("The path has no rival. Name its kind too, as in rival=cubic.")
    if name in NAMED:
        blank = SimulatedPath(None, None, wander=name if name in WANDERS else "geo")
        plain = with_values(blank, usual | given)  # This checks the RTT, on which the usual spread depends.
        usual = usual | {"rtt_spread_ms": spread_ms(name, plain.rtt_ms or 0)}
        path = with_values(plain, {"rtt_spread_ms": (usual | given)["rtt_spread_ms"]})
    elif "rtt_ms" in given:
        path = with_values(mahimahi_path(name), given)
    else:
        raise UsageError(f"A Mahimahi file holds no delay. Give it, as in {name}:rtt_ms=50,queue_kb=500.")
    if path.start_mbps and path.mbps and path.start_mbps >= path.mbps:  # A grid over mbps may leave nothing to climb.
        path = changed(path, start_mbps=None, doubling_s=None)
    # Even queue_kb=none differs, since it takes the place of the name's own queue.
    differing = {key: value for key, value in given.items() if key == "queue_kb" or value != (UNSET | usual).get(key)}
    return changed(path, spelled=_spelled(name, differing))


def _spelled(name: str, values: Mapping[str, Any]) -> str:
    pairs = ",".join(f"{key}={as_typed(values[key])}" for key in KEYS if key in values)
    return f"{name}:{pairs}" if pairs else name


def _values(words: Mapping[str, str]) -> dict[str, Any]:
    for key in words.keys() - KEYS.keys():
        raise UsageError(f"A path has no key '{key}'. {suggest(key, KEYS)}")
    return {key: value_of(word.strip()) for key, word in words.items()}


def value_of(word: str) -> Any:
    word = word.lower()
    try:
        return float(word)
    except ValueError:
        return WORDS.get(word, word)
