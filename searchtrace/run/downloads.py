"""The job of `download_times`: when the recorded sender had delivered each size. No rule is run."""

from collections.abc import Sequence

from searchtrace.model.columns import DOWNLOADS, Row, plain_text, seconds
from searchtrace.run.job import ChosenFlow, Job

# 100 kB to 80 GB, ten to a decade
USUAL_SIZES_BYTES = [
    step * 10**power for power in range(3, 9) for step in (100, 125, 160, 200, 250, 320, 400, 500, 630, 800)
]


def downloads(sizes_bytes: Sequence[int] = USUAL_SIZES_BYTES) -> Job[list[Row]]:
    def rows(flow: ChosenFlow) -> list[Row]:
        trace = flow.trace
        if not (trace.is_fit(False) and trace.origin.has_whole_transfer):
            return []
        progress, opened_us = trace.transfer.progress, trace.transfer.opened_us or 0
        about = {"file": plain_text(flow.name), **trace.endpoints._asdict()}
        return [
            about | {"size_mb": size / 1e6, "download_s": seconds(progress["time_us"][at] - opened_us)}
            for size, at in zip(sizes_bytes, progress["acked_bytes"].searchsorted(sizes_bytes), strict=True)
            if at < len(progress)
        ]

    return Job(rows, columns=DOWNLOADS)
