"""What searchtrace raises. Every message names a cause and a remedy."""

import os
from collections.abc import Iterable

from searchtrace.model.url_secrets import without_secrets


class SearchtraceError(Exception):
    """The base of every error that searchtrace raises on purpose. Its message holds no URL's secrets."""

    def __init__(self, *args: object) -> None:
        super().__init__(*(without_secrets(each) if isinstance(each, str) else each for each in args))


class InputError(SearchtraceError):
    """A file cannot be read, is damaged, is past a limit or holds nothing to replay."""


class UnknownFormatError(InputError):
    """The file is neither a capture nor an ACK log. A batch passes over such files."""


class UnfitError(InputError):
    """The flow cannot be replayed: no handshake, one direction only, or captured at the receiver."""


class UsageError(SearchtraceError, ValueError):
    """An argument is wrong: an unknown rule or parameter, or a value out of range."""


class RuleError(SearchtraceError):
    """A rule's own code raised."""


class OutputError(SearchtraceError):
    """A result cannot be written."""


def suggest(wanted: str, known: Iterable[str]) -> str:
    """Give the remedy for a misspelt name: the nearest name, and then all of them."""
    import difflib

    names = list(known)
    nearest = difflib.get_close_matches(wanted.lower(), names, n=1, cutoff=0.5)
    guess = f"Did you mean '{nearest[0]}'? " if nearest else ""
    return f"{guess}Choose from: {', '.join(names)}." if names else "There are none."


def blame(error: BaseException) -> str:
    """Describe an error in a user's code, with their own line rather than a traceback."""
    import sysconfig
    import traceback

    if isinstance(error, SyntaxError):
        return f"SyntaxError: {error.msg} ({error.filename}, line {error.lineno}: {(error.text or '').strip()})."
    libraries = (
        os.path.dirname(os.path.dirname(__file__)) + os.sep,
        sysconfig.get_path("stdlib"),
        sysconfig.get_path("purelib"),
    )
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not frame.filename.startswith((*libraries, "<frozen"))] or frames
    where = f" ({own[-1].filename}, line {own[-1].lineno}: {own[-1].line})" if own else ""
    return f"{type(error).__name__}: {error}{where}."
