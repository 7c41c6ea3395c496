"""The ACKs of a Trace from which its path can be fitted."""

from typing import Final

from librt.vecs import append, vec
from mypy_extensions import i64

from searchtrace.model.trace import Trace
from searchtrace.model.vectors import Ints, ints, room
from searchtrace.path.queue import QueueModel

LEAST_POINTS: Final = 30
MOST_POINTS: Final = 30_000
DEEPEST_RTTS: Final = 8
SURE_POINTS: Final = 300  # Kept however deep the queue, because the fit needs some
DELAYED_ACK_US: Final = 40_000


def of_transfer(trace: Trace) -> QueueModel:
    rows, bulk_start_us = trace.transfer.deliveries, i64(trace.bulk_start_us)
    time_us, rtt_us = ints(rows["time_us"]), ints(rows["rtt_us"])
    bulk = vec[i64]([i for i in range(len(time_us)) if time_us[i] - rtt_us[i] >= bulk_start_us])
    kept = room(len(bulk))
    for i in range(len(bulk)):
        # One sample far above both of its neighbours waited for the receiver's delayed-ACK timer, not for the link.
        around_us = max(rtt_us[bulk[i - 1]] if i else 0, rtt_us[bulk[i + 1]] if i + 1 < len(bulk) else 0)
        if rtt_us[bulk[i]] - around_us < DELAYED_ACK_US // 2:
            kept = append(kept, bulk[i])
    return _points(time_us, rtt_us, ints(rows["delivered_bytes"]), kept)


def before_loss(trace: Trace) -> QueueModel:
    """Of new data sent before the first lost segment."""
    time_us, rtt_us = ints(trace.acks["time_us"]), ints(trace.acks["rtt_us"])
    end_bytes, loss, bulk_start_us = ints(trace.acks["timed_bytes"]), trace.loss, i64(trace.bulk_start_us)
    usable = room(min(len(time_us), 4 * MOST_POINTS))
    highest: i64 = 0
    for i in range(len(time_us)):
        if end_bytes[i] <= highest or len(usable) == 4 * MOST_POINTS:
            continue
        highest = end_bytes[i]
        if loss is not None and (
            time_us[i] > loss.time_us or (loss.start_bytes is not None and highest > loss.start_bytes)
        ):
            continue
        if time_us[i] - rtt_us[i] >= bulk_start_us:
            usable = append(usable, i)
    count = len(usable)
    if count > SURE_POINTS:
        # In a very long queue, a small drift of the rate outweighs everything near the chokepoint.
        deepest_us = DEEPEST_RTTS * (sum([int(rtt_us[i]) for i in usable[:LEAST_POINTS]]) / LEAST_POINTS)
        count = next((i for i in range(SURE_POINTS + 1, count) if float(rtt_us[usable[i]]) > deepest_us), count)
    return _points(time_us, rtt_us, end_bytes, usable[:count]).at_most(MOST_POINTS)


def _points(time_us: Ints, rtt_us: Ints, delivered_bytes: Ints, places: Ints) -> QueueModel:
    return QueueModel(
        vec[float]([float(time_us[i] - rtt_us[i]) for i in places]),
        vec[float]([float(rtt_us[i]) for i in places]),
        vec[float]([8.0 * float(delivered_bytes[i]) for i in places]),
    )
