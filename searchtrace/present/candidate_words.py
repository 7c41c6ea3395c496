"""A candidate's rule and sender settings in an operator's words, from the cells that hold them."""

from collections.abc import Iterator

from searchtrace.model.columns import Row
from searchtrace.model.errors import UsageError
from searchtrace.predict.scenario import AMPLE_MB
from searchtrace.predict.senders import AS_RECORDED, Sender, resolve_senders

RULES = {"none": "HyStart off", "hystart": "HyStart", "bbr": "BBR", "search": "SEARCH", "search-3.1": "SEARCH 3.1"}
SWITCHES = {
    "restart_after_idle": ("no restart after idle", "restart after idle"),
    "paced": ("no pacing", "pacing"),
    "saved_ssthresh": ("no saved ssthresh", "saved ssthresh"),
}


def is_baseline(row: Row) -> bool:
    return bool(row["rule"] == row["sender"] == AS_RECORDED)


def rule_in_words(rule: str) -> str:
    return RULES.get(rule, rule)


def sender_in_words(sender: str) -> list[str]:
    """Name each setting of a sender that is spelled as --sender takes it."""
    if sender == AS_RECORDED:
        return []
    try:
        return list(_settings(resolve_senders(sender)[0]))
    except UsageError:  # It was renamed by hand, or is from a later version.
        return [sender]


def changes_in_words(row: Row) -> list[str]:
    """Name each thing that the row's candidate sets."""
    rules = [] if row["rule"] == AS_RECORDED else [rule_in_words(str(row["rule"]))]
    return rules + sender_in_words(row["sender"])


def row_in_words(row: Row) -> str:
    return ", ".join(changes_in_words(row)) or "change nothing"


def row_name(row: Row) -> str:
    return "as recorded" if is_baseline(row) else row_in_words(row)


def _settings(sender: Sender) -> Iterator[str]:
    if sender.control != "cubic":
        yield sender.control.title()
    if sender.initial_window:
        yield f"initial window {sender.initial_window}"
    if sender.growth == "acks":
        yield "growth by ACKs"
    if sender.beta:
        yield f"a cut to {sender.beta:g} at a loss"
    if sender.send_buffer_mb:
        yield "ample send buffer" if sender.send_buffer_mb == AMPLE_MB else f"send buffer {sender.send_buffer_mb:g} MB"
    yield from (words[on] for key, words in SWITCHES.items() if (on := getattr(sender, key)) is not None)
