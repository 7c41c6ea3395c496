"""--capacity for a campaign: one rate, or a rate for each value of a label."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from searchtrace.evaluate.analysis import Options
from searchtrace.model.errors import UsageError, suggest
from searchtrace.model.number_lists import NUMBER, list_items, without_unit
from searchtrace.run.labels import LabelPattern

Capacity: TypeAlias = float | Mapping[str, float] | None
THE_REST = "*"
NAMED_VALUES = 20
MBPS = "M(?-i:b)(?:ps|it|it/s|/s)"  # A capital B would mean bytes.
EXAMPLE = "Give Mb/s, as in 150, or a rate for each value of a label, as in geo=150,lte=22.5."


def parse_capacity(texts: Sequence[str]) -> Capacity:
    """Read what was typed after each --capacity. A bare rate is for the files that no other rate names."""
    rates: dict[str, float] = {}
    for text in texts:
        subject = f"The capacity '{text}'"
        items = list_items(without_unit(text, MBPS).replace(";", ","), subject) or [text]
        if any("=" not in item for item in items[1:]) and re.search(r"\d[,\s]+\d(?![^,;]*=)", text):
            raise UsageError(f"{subject} is ambiguous. Use a point for decimals, and no thousands mark.")
        for item in items:
            key, equals, rate = (part.strip() for part in item.rpartition("="))
            if not re.fullmatch(NUMBER, rate) or (equals and not key) or re.search(r"=\s*[\d.]+\s|=.*=", key):
                raise UsageError(f"The capacity '{item}' cannot be read. {EXAMPLE}")
            mbps = float(rate)
            if key and rates.get(key, mbps) != mbps:
                raise UsageError(f"The capacity of {key} is given twice. Give it once.")
            rates[key or THE_REST] = mbps
    return rates if rates.keys() - {THE_REST} else rates.get(THE_REST)


def split_capacity(given: Any) -> tuple[float | None, dict[str, float]]:
    """Return the rate for files that no label names, and the rates by label."""
    if not isinstance(given, Mapping):
        return given, {}
    rates = {str(key).strip(): mbps for key, mbps in given.items() if Options(capacity_mbps=mbps).capacity_mbps}
    return rates.pop(THE_REST, None), rates


class Capacities:
    """This finds a file's rate from its name alone, because a worker may be the first to learn an archive's names."""

    def __init__(self, rates: Mapping[str, float], pattern: LabelPattern) -> None:
        if not pattern.names:
            raise UsageError(
                f"The capacity of '{next(iter(rates))}' needs a label with that value. Add --label '{{link}}/*', say."
            )
        self._rates, self._pattern, self._folder = dict(rates), pattern, os.getcwd()

    def _labels(self, name: str) -> dict[str, str]:
        return self._pattern.apply([(os.path.join(self._folder, name), "")])[0] or {}

    def _matches(self, name: str) -> list[tuple[str, str]]:
        """List each key that names this file, as `geo` or `link:geo` does, with the label by which it does."""
        return [
            (key, label)
            for label, value in self._labels(name).items()
            for key in self._rates
            if key.casefold() in (f"{prefix}{value}".casefold() for prefix in ("", f"{label}:", f"{label}="))
        ]

    def mbps(self, name: str) -> float | None:
        return next((self._rates[key] for key, _ in self._matches(name)), None)

    def check(self, names: Iterable[str]) -> None:
        """A slip in a key must not quietly leave a link with its estimate, or with another link's rate."""
        labels_of: dict[str, dict[str, None]] = {key: {} for key in self._rates}
        values: dict[str, None] = {}
        for name in names:
            matches = self._matches(name)
            if len({self._rates[key] for key, _ in matches}) > 1:
                keys = " and ".join(dict.fromkeys(key for key, _ in matches))
                raise UsageError(f"{name} is given two capacities, by {keys}. Name values of one label only.")
            for key, label in matches:
                labels_of[key][label] = None
            values |= dict.fromkeys(self._labels(name).values())
        for key, labels in labels_of.items():
            if not labels:
                raise UsageError(
                    f"No file has a label '{key}' to give a capacity to. {suggest(key, list(values)[:NAMED_VALUES])}"
                )
            if len(labels) > 1:
                first = next(iter(labels))
                raise UsageError(f"'{key}' is a value of {' and of '.join(labels)}. Say which, as in {first}:{key}.")
