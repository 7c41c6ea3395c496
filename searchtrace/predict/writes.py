"""What a simulated server writes, and what each write waits for.

A request that waited for an answer waits for the simulated one, and any other comes when it really did. The server
then writes each part of its response as long after that request as it really did.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from statistics import median_low
from typing import NamedTuple

import numpy as np

from searchtrace.evaluate.waiting import busy_spans
from searchtrace.model.arrays import Array
from searchtrace.model.changed import changed
from searchtrace.model.deliveries import PIECE_ROW
from searchtrace.model.trace import Trace
from searchtrace.network.interface import Response
from searchtrace.sender.find_responses import awaited_pauses_us

# Of a response's time. A server that kept its sender waiting for less had a hiccup, which says nothing of when the rest
# of the data could have been there.
LEAST_PACED_SHARE = 0.1
LEAST_PACED_WRITES = 4  # So many have three gaps between them, whose median is a pace and no accident.
LEAST_HIDDEN_BYTES = 4096  # A page of memory. Finer writes would only take longer to simulate.
PARSING_US = 50_000  # A browser asks for what a page names within about this time of getting it.


class Write(NamedTuple):
    """This is a simulated `Response` as plain data, with the number of the recorded response that it is part of."""

    segments: int
    at_us: int = 0
    after_us: int = -1
    outstanding: int = 0
    gap_us: int = -1
    other_flow: int = -1
    other_response: int = 0
    response: int = 0

    @property
    def is_on_the_clock(self) -> bool:
        return self.after_us < 0 and self.gap_us < 0

    def simulated(self) -> Response:
        return Response(*self[:-1])


class _Cut(NamedTuple):
    """A write began here. Its fields are those of a WRITE_ROW."""

    time_us: int
    start_bytes: int
    unacked_bytes: int = 0
    after_us: int = -1


def from_first_response(trace: Trace) -> Trace:
    """Return the flow with pieces that begin at its first response, however small that is.

    A replay begins at the first large flight, which may come after small responses, or be TLS's handshake.
    """
    transfer, acks = trace.transfer, trace.acks
    if not transfer.shows_requests or not len(transfer.pieces):
        return trace
    spans_us = busy_spans(trace) - trace.clock_origin_us
    spans_us = spans_us[spans_us[:, 0] < spans_us[:, 1]]
    if not len(spans_us):
        return replace(trace, transfer=changed(transfer, pieces=transfer.pieces[:0]))
    pieces = transfer.pieces[transfer.pieces["end_us"] > spans_us[0, 0]]
    spans_us = spans_us[spans_us[:, 1] <= trace.bulk_start_us]
    if not len(spans_us) and len(pieces) in (0, len(transfer.pieces)):
        return trace
    acked_bytes = np.append(0, transfer.progress["acked_bytes"])
    acked_bytes = acked_bytes[transfer.progress["time_us"].searchsorted(spans_us, "right")]
    delivered = np.append(0, acks["segments"].cumsum())[acks["time_us"].searchsorted(spans_us, "right")]
    early = np.zeros(len(spans_us), PIECE_ROW)
    early["start_us"], early["end_us"] = spans_us.T
    early["start_bytes"], early["size_bytes"] = acked_bytes[:, 0], np.maximum(np.diff(acked_bytes)[:, 0], 1)
    early["segments"] = np.maximum(-(-early["size_bytes"] // trace.mss_bytes), np.diff(delivered)[:, 0])
    early["response"] = transfer.responses["end_us"].searchsorted(early["end_us"])
    pieces = np.concatenate([early, pieces])
    return replace(trace, bulk_start_us=int(pieces["start_us"][0]), transfer=changed(transfer, pieces=pieces))


def writes_of(trace: Trace) -> tuple[Write, ...]:
    """Return the writes that make up a flow's pieces. Their clock reads 0 as the first piece begins."""
    pieces, responses = trace.transfer.pieces, trace.transfer.responses
    if len(pieces) == 1 and not pieces["application_us"][0]:
        return (Write(int(pieces["segments"][0]), response=int(pieces["response"][0])),)
    has_waited = np.zeros(max(1, len(responses)), bool)
    if len(responses) > 1:
        has_waited[1:] = awaited_pauses_us(responses["requested_us"], responses["end_us"]) >= 0
    seen = [_Cut(*row) for row in trace.transfer.writes.tolist()]
    writes: list[Write] = []
    for number, places in groupby(range(len(pieces)), pieces["response"].tolist().__getitem__):
        first, *later = places
        own = pieces[first : first + 1 + len(later)]
        opening, *rest = _of_response(trace, own, seen)
        if first and has_waited[number]:
            opening = opening._replace(after_us=max(0, int(own["start_us"][0] - pieces["end_us"][first - 1])))
        elif first:
            opening = opening._replace(at_us=max(0, int(own["start_us"][0]) - trace.bulk_start_us))
        writes += [opening, *rest]
    return tuple(writes)


def _of_response(trace: Trace, pieces: Array, seen: Sequence[_Cut]) -> Iterator[Write]:
    """Yield the writes of one response's pieces. The first does not yet say what it waits for."""
    edges_bytes = np.append(pieces["start_bytes"], pieces["start_bytes"][-1] + pieces["size_bytes"][-1])
    first_bytes, end_bytes = int(edges_bytes[0]), int(edges_bytes[-1])
    low, high = (bisect_left(seen, edge, key=lambda cut: cut.start_bytes) for edge in (first_bytes + 1, end_bytes))
    span_us = pieces["end_us"][-1] - pieces["start_us"][0]
    is_paced = len(pieces) > 1 or pieces["application_us"].sum() >= LEAST_PACED_SHARE * span_us
    by_bytes = {start: _Cut(time_us, start) for time_us, start in pieces[["start_us", "start_bytes"]].tolist()}
    by_bytes |= {cut.start_bytes: cut for cut in seen[low:high] if is_paced or cut.after_us >= 0}
    cuts = _with_hidden_writes(sorted(by_bytes.values()), end_bytes, trace.transfer.progress)

    counts = np.append(0, pieces["segments"].cumsum())
    sent_and_acked = np.array([(cut.start_bytes, cut.start_bytes - cut.unacked_bytes) for cut in cuts])
    before, acked = np.interp(sent_and_acked, edges_bytes, counts).round().astype(int).T
    starts, kept = np.unique(np.minimum(before, counts[-1] - 1), return_index=True)  # Each write needs a segment.
    number, last_us = int(pieces["response"][0]), cuts[0].time_us
    for at, segments in zip(kept.tolist(), np.diff(starts, append=counts[-1]).tolist(), strict=True):
        cut, write = cuts[at], Write(segments, response=number)
        if cut.after_us >= 0:
            write = write._replace(after_us=cut.after_us, outstanding=int(before[at] - acked[at]))
        elif at:
            write = write._replace(gap_us=cut.time_us - last_us)
        last_us = cut.time_us
        yield write


def _with_hidden_writes(cuts: list[_Cut], end_bytes: int, progress: Array) -> list[_Cut]:
    """Split each write that is several times the usual size, if the server keeps a pace.

    Writes that join waiting data leave no sign, as in slow start under a rate limit. The server is taken to have kept
    its pace until the next write that shows, although no byte is written later than it was sent.
    """
    if sum(cut.after_us < 0 for cut in cuts) < LEAST_PACED_WRITES:
        return cuts
    steps = [(b.start_bytes - a.start_bytes, b.time_us - a.time_us) for a, b in pairwise(cuts) if b.after_us < 0]
    usual_bytes = median_low(size_bytes for size_bytes, _ in steps)
    us_a_byte = median_low(gap_us / size_bytes for size_bytes, gap_us in steps)
    last = cuts[-1]
    found = []
    for cut, following in pairwise(
        [*cuts, _Cut(round(last.time_us + (end_bytes - last.start_bytes) * us_a_byte), end_bytes)]
    ):
        found.append(cut)
        count = round((following.start_bytes - cut.start_bytes) / max(usual_bytes, LEAST_HIDDEN_BYTES))
        if count < 2 or following.after_us >= 0:
            continue
        starts_bytes = np.linspace(cut.start_bytes, following.start_bytes, count, endpoint=False, dtype=int)[1:]
        sent_by_us = progress["time_us"].take(progress["sent_bytes"].searchsorted(starts_bytes, "right"), mode="clip")
        times_us = np.minimum(following.time_us - (following.start_bytes - starts_bytes) * us_a_byte, sent_by_us)
        is_later = times_us > cut.time_us
        found += map(_Cut, times_us[is_later].astype(int).tolist(), starts_bytes[is_later].tolist())
    return found


def across_connections(flows: Sequence[Trace]) -> list[tuple[int, tuple[Write, ...]]]:
    """Return each of a client's flows with how much later than the first its clock starts, and its writes.

    A connection that opened, or a request that came, just after a response on another connection waited for that
    response. Such a connection may begin sooner than it really did, so its clock starts with the earliest flow's.
    """
    writes = [list(writes_of(flow)) for flow in flows]
    began_us = [flow.clock_origin_us + flow.bulk_start_us for flow in flows]
    ends = sorted(
        (flow.clock_origin_us + int(flow.transfer.responses["end_us"][number]), place, at)
        for place, flow in enumerate(flows)
        for number, at in {write.response: at for at, write in enumerate(writes[place])}.items()
        if number >= 0
    )
    found = []
    for place, (flow, own) in enumerate(zip(flows, writes, strict=True)):
        start_us = began_us[place]
        for at, write in enumerate(own):
            if not write.is_on_the_clock or write.response < 0 or place == at == 0:
                continue
            written_us = began_us[place] + write.at_us
            asked_us = flow.transfer.responses["requested_us"][write.response] if at else flow.transfer.opened_us or 0
            asked_us = min(written_us, flow.clock_origin_us + int(asked_us))
            before = bisect_right(ends, (asked_us, len(flows)))
            ended_us, other, answer = ends[before - 1] if before else (0, place, 0)
            if other != place and asked_us - ended_us <= PARSING_US:
                own[at] = write._replace(
                    at_us=0, after_us=written_us - ended_us, other_flow=other, other_response=answer
                )
                start_us = start_us if at else min(began_us)
            else:
                own[at] = write._replace(at_us=written_us - start_us)
        found.append((start_us - began_us[0], tuple(own)))
    return found
