"""What a simulation adds to a replay. `predict/exits.py` makes it."""

from typing import NamedTuple


class PredictedExit(NamedTuple):
    """Each field up to `exit_queue_ms` is the column of that name after `predicted_`, and None is unknown.

    An exit that the replay gave has only its headroom here. Where nothing can be predicted, there is only the reason.
    """

    status: str | None = None
    reason: str | None = None
    exit_s: float | None = None
    exit_low_s: float | None = None
    exit_high_s: float | None = None
    goodput_mbps: float | None = None
    verdict: str | None = None
    headroom_rtts: float | None = None
    headroom_at_least_s: float | None = None
    avoids_loss: bool | None = None
    exit_queue_ms: float | None = None
    # These are for the text alone.
    window_segments: int | None = None
    exit_share: float | None = None  # Of the runs
