"""The work of `download_times`: when the recorded sender had delivered each size. No rule is run."""

from collections.abc import Sequence

from searchtrace.model.columns import DOWNLOADS, Row, plain_text, seconds
from searchtrace.model.trace import Trace
from searchtrace.path.estimate import PathEstimate

# 100 kB to 80 GB, ten to a decade
USUAL_SIZES_BYTES = [
    step * 10**power for power in range(3, 9) for step in (100, 125, 160, 200, 250, 320, 400, 500, 630, 800)
]


class Downloads:
    columns = DOWNLOADS

    def __init__(self, sizes_bytes: Sequence[int] = USUAL_SIZES_BYTES) -> None:
        self._sizes_bytes = tuple(sizes_bytes)

    def with_capacity(self, mbps: float) -> "Downloads":
        return self

    def rows(self, name: str, trace: Trace, estimate: PathEstimate) -> list[Row]:
        if not (trace.is_fit(False) and trace.origin.has_whole_transfer):
            return []
        progress, opened_us = trace.transfer.progress, trace.transfer.opened_us or 0
        flow = {"file": plain_text(name), **trace.endpoints._asdict()}
        return [
            flow | {"size_mb": size / 1e6, "download_s": seconds(progress["time_us"][at] - opened_us)}
            for size, at in zip(self._sizes_bytes, progress["acked_bytes"].searchsorted(self._sizes_bytes), strict=True)
            if at < len(progress)
        ]

    def error_rows(self, name: str, cause: str) -> list[Row]:
        return []
