"""What searchtrace raises. Every message names a cause and a remedy."""

import difflib
from collections.abc import Iterable


class SearchtraceError(Exception):
    """The base of every error that searchtrace raises on purpose."""


class InputError(SearchtraceError):
    """A file cannot be read, is damaged, is past a limit or holds nothing to replay."""


class UnknownFormatError(InputError):
    """The file is neither a capture nor an ACK log. A batch passes over such files."""


class UsageError(SearchtraceError, ValueError):
    """An argument is wrong: an unknown rule or parameter, or a value out of range."""


class RuleError(SearchtraceError):
    """A rule's own code raised."""


class OutputError(SearchtraceError):
    """A result cannot be written."""


def suggest(wanted: str, known: Iterable[str]) -> str:
    """The remedy for a misspelt name: the nearest one, and then all of them."""
    names = list(known)
    nearest = difflib.get_close_matches(wanted.lower(), names, n=1, cutoff=0.5)
    guess = f"Did you mean '{nearest[0]}'? " if nearest else ""
    return f"{guess}Choose from: {', '.join(names)}." if names else "There are none."
