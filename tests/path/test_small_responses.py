"""A long connection of small responses shows its link's rate as well as a short one does."""

import numpy as np
import pytest

from searchtrace.model.deliveries import LATER_ACKS, OPENING_ACKS, thin_deliveries
from searchtrace.model.vectors import floats
from searchtrace.path.queue import QueueModel


@pytest.mark.parametrize(
    ("responses", "acks", "apart_us"),
    [(900, 4, 300_000), (2000, 4, 300_000), (30_000, 3, 300_000), (200, 4, 60_000_000), (9000, 5, 15_000)],
)
def test_the_rate_is_that_of_the_bursts(responses, acks, apart_us):
    """Each ACK is for 3,000 bytes, which take 480 microseconds at 50 Mb/s. A response is sent all at once."""
    sent_us = np.repeat(np.arange(responses) * apart_us, acks)
    rtt_us = 40_000 + 480 * np.tile(np.arange(1, acks + 1), responses)
    rows = thin_deliveries(sent_us + rtt_us, rtt_us, 3000 * np.arange(1, len(rtt_us) + 1))
    assert len(rows) <= OPENING_ACKS + 1.1 * LATER_ACKS
    columns = rows["time_us"] - rows["rtt_us"], rows["rtt_us"], 8 * rows["delivered_bytes"]
    points = QueueModel(*(floats(column.astype(float)) for column in columns))
    assert points.best_rate_mbps() == pytest.approx(50, rel=0.005)
    assert points.is_sharp(50)
