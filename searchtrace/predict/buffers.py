"""Finds out whether a host's buffer, and not the rule, set a predicted time.

The typical run is repeated with every buffer ample. If that is clearly faster, each buffer is put back alone, to see
which of them costs the time.
"""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace

from searchtrace.model.errors import RuleError
from searchtrace.model.notices import Notice
from searchtrace.predict.ranges import RulePrediction
from searchtrace.predict.runs import Download
from searchtrace.predict.scenario import AMPLE_MB
from searchtrace.rules.parameters import title

# A buffer is named if it makes the download so many times as long. A smaller change is within the model's own error.
NOTABLE_SLOWDOWN = 1.1
AMPLE_BYTES = round(1e6 * AMPLE_MB)

# Each buffer's name, and how to make it ample in a download.
BUFFERS: dict[str, Callable[[Download], Download]] = {
    "the client's first receive window": lambda download: replace(
        download, scenario=replace(download.scenario, first_receive_window_bytes=AMPLE_BYTES)
    ),
    "the client's receive buffer": lambda download: replace(
        download, scenario=replace(download.scenario, receive_window_bytes=None, window_holds=())
    ),
    "the send buffer": lambda download: replace(download, sender=replace(download.sender, send_buffer_mb=AMPLE_MB)),
}


def buffer_notices(predictions: Sequence[RulePrediction], sizes_bytes: Collection[int]) -> list[Notice]:
    """Warn of the rules whose time a buffer set at any of these sizes, or at the whole size if none is given."""
    rules_by_buffers: dict[str, dict[str, None]] = {}
    for prediction in predictions:
        with suppress(RuleError):  # A rule may fail only with ample buffers, and its prediction still stands.
            if buffers := _limiting_buffers(prediction, sizes_bytes):
                rules_by_buffers.setdefault(" and ".join(buffers), {})[title(prediction.rule)] = None
    causes = [f"For {', '.join(rules)}, that is {buffers}." for buffers, rules in rules_by_buffers.items()]
    return [Notice("buffer-limited", " ".join(causes))] if causes else []


def _limiting_buffers(prediction: RulePrediction, sizes_bytes: Collection[int]) -> list[str]:
    download, draw = prediction.download, prediction.typical
    if download is None or draw is None:
        return []
    asked = [at for at, size in enumerate(download.sizes_bytes) if size in sizes_bytes] or [-1]

    def times_us(kept: Collection[str]) -> list[int]:
        changed = download
        for name, make_ample in BUFFERS.items():
            changed = changed if name in kept else make_ample(changed)
        outcome = changed.run(draw)
        return [outcome.milestones_us[at] for at in asked] if outcome.finished else []

    ample_us = times_us(kept=())

    def is_slower(kept: Collection[str]) -> bool:
        pairs_us = zip(times_us(kept), ample_us, strict=False)
        return any(time_us > NOTABLE_SLOWDOWN * best_us for time_us, best_us in pairs_us)

    return [name for name in BUFFERS if is_slower([name])] if is_slower(BUFFERS) else []
