"""Why a prediction is declined. Programs go by the code, and people by the words."""

from typing import NamedTuple

CAUSES = {
    "path-unknown": "the path is unknown",
    "path-never-full": "the flow never filled the path",
    "size-unknown": "the input stops before the transfer does",
    "too-large": "the transfer is past the limit",
    "too-much": "size, runs and rules are past the limit",
    "sender-limited": "the application set the pace",
    "rows-missing": "the log leaves out much of the transfer",
    "chance-losses": "the time depends on where a few random losses fall",
    "misfit": "the model does not fit this flow",
}


class Doubt(NamedTuple):
    code: str  # One of CAUSES
    reason: str  # With this flow's own figures, and the remedy

    @classmethod
    def of(cls, code: str, detail: str) -> "Doubt":
        """`detail` goes on from the cause's words."""
        return cls(code, CAUSES[code] + detail)
