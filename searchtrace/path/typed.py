"""A path as a user types it: NAME:key=value,..."""

from collections.abc import Mapping
from typing import Any

from searchtrace.model.errors import UsageError, suggest
from searchtrace.path.model import PathModel
from searchtrace.rules.hints import WORDS
from searchtrace.rules.parameters import key_values

KEYS = {
    "mbps": "The payload rate, in Mb/s",
    "rtt_ms": "The unloaded RTT",
    "queue_kb": "The bottleneck's queue",
    "queue_pipes": "The same, in multiples of the rate times the RTT",
    "aqm": "codel; the queue is drop-tail without it",
    "ecn": "true if CoDel marks in place of dropping",
    "random_loss": "A share of segments",
    "rival": "Long flows on the same bottleneck: cubic, reno or bbr",
    "rivals": "How many",
    "rival_lead_s": "How long before ours they began",
}
NAMED: dict[str, dict[str, Any]] = {
    "wired": {"mbps": 50, "rtt_ms": 40, "queue_pipes": 1},
    "geo": {"mbps": 150, "rtt_ms": 600, "queue_pipes": 2},
    "leo": {"mbps": 100, "rtt_ms": 30, "queue_pipes": 2},
    "lte": {"mbps": 30, "rtt_ms": 60, "queue_pipes": 4},
    "wifi": {"mbps": 200, "rtt_ms": 4, "queue_pipes": 4},
}
QUEUE_KEYS = {"queue_kb", "queue_pipes"}


def typed_path(text: str) -> PathModel:
    return _built(*_parsed(text))


def with_keys(path: PathModel, settings: Mapping[str, str]) -> PathModel:
    """A typed path with these keys changed."""
    name, given = _parsed(path.spelled)
    kept = {key: word for key, word in given.items() if not (key in QUEUE_KEYS and QUEUE_KEYS & settings.keys())}
    return _built(name, kept | dict(settings))


def _parsed(text: str) -> tuple[str, dict[str, str]]:
    name, _, rest = (part.strip() for part in text.lower().partition(":"))
    if name not in NAMED:
        raise UsageError(f"There is no path '{name}'. {suggest(name, NAMED)}")
    return name, key_values(filter(str.strip, rest.split(",")), "Write it like wired:mbps=20,rtt_ms=50.")


def _built(name: str, given: dict[str, str]) -> PathModel:
    for key in given.keys() - KEYS.keys():
        raise UsageError(f"A path has no key '{key}'. {suggest(key, KEYS)}")
    values = NAMED[name] | {key: _value(word) for key, word in given.items()}
    given = {key: given[key] for key in KEYS if key in given and values[key] != NAMED[name].get(key)}
    pipes = values.pop("queue_pipes")
    if all(isinstance(each, int | float) for each in (pipes, values["mbps"], values["rtt_ms"])):
        values.setdefault("queue_kb", pipes * values["mbps"] * values["rtt_ms"] / 8)
    if values.get("rival") is None and values.keys() & {"rivals", "rival_lead_s"}:
        raise UsageError("The path has no rival. Name its kind too, as in rival=cubic.")
    if (aqm := values.pop("aqm", None)) not in (None, "codel"):
        raise UsageError(f"aqm is {aqm!r}. Give codel, or leave it out for a drop-tail queue.")
    if not isinstance(values.get("ecn", False), bool):
        raise UsageError(f"ecn is {values['ecn']!r}. Give true or false.")
    if (queue_kb := values.pop("queue_kb", None)) is not None and not (type(queue_kb) is float and queue_kb >= 0.001):
        raise UsageError(f"queue_kb is {queue_kb!r}. Give the queue's size in kB.")
    spelled = name + ":" * bool(given) + ",".join(f"{key}={word}" for key, word in given.items())
    queue_bytes = None if queue_kb is None else 1e3 * queue_kb
    return PathModel(**values, queue_bytes=queue_bytes, loss_kind="early" if aqm else "none", spelled=spelled)


def _value(word: str) -> Any:
    try:
        return float(word)
    except ValueError:
        return WORDS.get(word, word)
