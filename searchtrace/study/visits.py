"""What can be measured of a visit: where its client's time went, and what kind of visit it was."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from searchtrace.evaluate.waiting import busy_spans, covered_us, joined, pause_spans, waiting_of
from searchtrace.model.arrays import Array, median
from searchtrace.model.trace import Trace
from searchtrace.predict.writes import LEAST_PACED_WRITES, writes_of
from searchtrace.reading.capture.connections import BULK_BYTES

# TCP and TLS 1.2 take three RTTs, and the hosts compute for a while. A connection that is silent for longer was opened
# in advance, and nobody waited for it.
HANDSHAKE_RTTS, HANDSHAKE_WORK_US = 3, 50_000
THINKING_SHARE = 0.2  # Of the waiting time. A server that only reads files takes a few per cent.
LEAST_CHUNKS = 3  # Two responses may be a page and its objects.
CHUNK_PAUSE_US = 100_000  # A browser asks for a page's next object far sooner.
CHUNK_BYTES = 100_000  # A second of poor video. A player that has fallen behind asks for such chunks without a pause.


class ClientTime(NamedTuple):
    """The clients' whole time, as measured. A moment counts once for each client, under the first part that it fits."""

    waiting_s: float = 0.0  # Data was unacknowledged. Only this part can a setting shorten.
    server_s: float = 0.0
    handshake_s: float = 0.0

    @property
    def untouched_share(self) -> float | None:
        """Return the share that no setting can touch, or None if no time was measured."""
        return (self.server_s + self.handshake_s) / sum(self) if self.waiting_s else None


def time_of(flows: Sequence[Trace]) -> ClientTime:
    """Measure a visit, whose flows must have ACKs and responses."""
    busy, paused = [busy_spans(flow) for flow in flows], [pause_spans(flow) for flow in flows]
    waiting_us, server_us = waiting_of(busy, paused)
    whole_us = covered_us(joined([*busy, *paused, *map(_handshake_span, flows)]))
    return ClientTime(waiting_us / 1e6, server_us / 1e6, (whole_us - waiting_us - server_us) / 1e6)


def _handshake_span(flow: Trace) -> Array:
    asked_us = int(flow.transfer.responses["requested_us"][0])
    opened_us = asked_us if flow.transfer.opened_us is None else min(asked_us, flow.transfer.opened_us)
    done_us = min(asked_us, opened_us + HANDSHAKE_RTTS * flow.min_rtt_us + HANDSHAKE_WORK_US)
    return np.array([[flow.clock_origin_us + opened_us, flow.clock_origin_us + done_us]])


def kind_of_visit(flows: Sequence[Trace], time: ClientTime) -> str:
    """Return one of VISIT_KINDS, from sizes and times alone."""
    responses = np.concatenate([flow.transfer.responses for flow in flows])
    if responses["size_bytes"].sum() < BULK_BYTES:
        return "small"
    writes = [(place, write) for place, flow in enumerate(flows) for write in writes_of(flow)]
    timed = Counter((place, write.response) for place, write in writes if write.gap_us >= 0)
    paced = sum(write.segments for place, write in writes if 1 + timed[place, write.response] >= LEAST_PACED_WRITES)
    if 2 * paced > sum(write.segments for _, write in writes):
        return "stream"
    if time.server_s > THINKING_SHARE * time.waiting_s:
        return "calls"
    own = [flow.transfer.responses for flow in flows]
    pauses_us = np.concatenate([rows["requested_us"][1:] - rows["end_us"][:-1] for rows in own])
    if 1 + len(pauses_us) >= LEAST_CHUNKS:
        are_large = len(flows) == 1 and median(responses["size_bytes"]) >= CHUNK_BYTES
        if are_large or median(pauses_us) >= CHUNK_PAUSE_US:
            return "chunks"
    # Replies that overlap are one response, but a write that a later request prompted shows that there were several.
    was_asked_again = any(write.after_us >= 0 for _, write in writes) and not responses["unclear_us"].any()
    return "burst" if len(responses) > 1 or was_asked_again else "download"
