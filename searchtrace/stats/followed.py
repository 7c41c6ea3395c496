"""Whether the senders after a change were the ones that the advice asked for, as far as their flows show."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

import pandas as pd

from searchtrace.model.columns import Row
from searchtrace.model.errors import UsageError
from searchtrace.model.trace import BBR, NO_RULE
from searchtrace.predict.senders import AS_RECORDED, Sender, resolve_senders
from searchtrace.rules.catalog import family_of

MOST = 0.5  # Of the flows that show a setting. A few may be misread, or have begun before the change.
TOLD_FROM_NO_RULE = (NO_RULE, BBR, "hystart")  # BBR paces, and a flow that HyStart would fit too names both.
SETTINGS = {
    "initial_window": "the initial window",
    "restart_after_idle": "restart after idle",
    "paced": "pacing",
    "rule": "the rule",
}


def departures(before: pd.DataFrame, after: pd.DataFrame, advice: Row) -> str | None:
    """Both have a row for each flow. What the advice leaves as recorded must be as most flows had it before."""
    found = []
    for setting, wanted in _advised(advice):
        if wanted == AS_RECORDED:
            earlier = Counter(chain.from_iterable(_shown(before, setting, wanted)))
            wanted = max(earlier, key=earlier.__getitem__, default="")
        shown = _shown(after, setting, wanted) if wanted else []
        if len(others := [values[0] for values in shown if wanted not in values]) > MOST * len(shown):
            usual = Counter(others).most_common(1)[0][0]
            share = f"{len(others):,} of the {len(shown):,}"
            flows = f"{share} flows that show it" if shown[1:] else "the one flow that shows it"
            found.append(f"{SETTINGS[setting]} is {usual}, and not {wanted}, in {flows}")
    return "; ".join(found) or None


def _advised(advice: Row) -> Iterator[tuple[str, str]]:
    """Without what the row does not tell, as when its sender was renamed by hand."""
    sender = None
    with suppress(UsageError, KeyError):
        sender = Sender() if advice["sender"] == AS_RECORDED else resolve_senders(advice["sender"])[0]
        for setting in ("initial_window", "restart_after_idle", "paced"):
            yield setting, AS_RECORDED if (value := getattr(sender, setting)) is None else _word(value)
    if rule := advice.get("rule"):
        yield "rule", NO_RULE if sender and sender.control == "reno" and rule == AS_RECORDED else family_of(rule)


def _shown(flows: pd.DataFrame, setting: str, wanted: str) -> list[list[str]]:
    """For each flow that shows the setting, the values that would explain it."""
    values = flows[f"sender_{setting}"].dropna().tolist()
    if setting != "rule":
        return [[_word(value)] for value in values]
    # A sender whose rule had not fired by the first loss looks like one with no rule.
    telling = [names for names in values if not names.startswith(NO_RULE) or wanted in TOLD_FROM_NO_RULE]
    return [list(dict.fromkeys(map(family_of, names.split(";")))) for names in telling]


def _word(value: int) -> str:
    return ("on" if value else "off") if isinstance(value, bool) else str(value)
