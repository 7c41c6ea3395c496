"""The whole transfer in bounded memory: how the download progressed, and what was resent."""

from math import floor, log

import numpy as np
from librt.vecs import append, vec
from mypy_extensions import i64

from searchtrace.model.arrays import Array
from searchtrace.model.vectors import Ints, int_array, ints, most

PROGRESS_ROW = np.dtype([("time_us", "i8"), ("acked_bytes", "i8"), ("sent_bytes", "i8")])
AFTER_LOSS_US = 7_000_000  # The Linux paper counts retransmissions for this long after the first loss.


def thin_progress(time_us: Array, acked_bytes: Array, sent_bytes: Array) -> Array:
    """Keep the ACKs at which the bytes acknowledged have grown by another 1%, and the one that ends them."""
    return _thin(ints(time_us), ints(acked_bytes), ints(sent_bytes))


def extend_progress(progress: Array, time_us: Array, acked_bytes: Array, sent_bytes: Array) -> Array:
    more = thin_progress(time_us, acked_bytes, sent_bytes)
    if not len(progress):
        return more
    both = np.concatenate([progress, more])
    return thin_progress(both["time_us"], both["acked_bytes"], both["sent_bytes"])


def _thin(time_us: Ints, acked_bytes: Ints, sent_bytes: Ints) -> Array:
    cells, step_before = vec[i64](), 0
    last_bytes = most(acked_bytes) if len(acked_bytes) else 0
    for i in range(len(acked_bytes)):
        step, ends = floor(100 * log(float(max(acked_bytes[i], 1)))), 0 < acked_bytes[i] == last_bytes
        if step > step_before or ends:
            cells = append(append(append(cells, time_us[i]), acked_bytes[i]), sent_bytes[i])
        if ends:
            last_bytes = -1
        step_before = step
    return int_array(cells, PROGRESS_ROW)
