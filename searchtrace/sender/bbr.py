"""Recognising a BBR sender by its pacing, and how long its ACKs can show its startup.

Version 3 is told from version 1 but not modelled. An ACK log has no send times, so BBR is not recognised in one.
"""

from typing import Literal

import numpy as np

from searchtrace.model.arrays import Array, first_true, head, previous
from searchtrace.model.observations import INITIAL_WINDOW, LEAST_RTO_MARGIN_US, AckColumns, Observations
from searchtrace.model.trace import SlowStartEnd
from searchtrace.rules.bbr_startup import Bbr
from searchtrace.sender.host_settings import first_bulk_ack
from searchtrace.sender.pacing import pace_ratios
from searchtrace.sender.rates import rate_columns
from searchtrace.sender.replay import AckStream, replay

Pacing = Literal["bbr", "bbr-3", "other"]

TOLERANCE = 0.03  # Paced CUBIC is 9% or more away, and differs from round to round.
VERSION_3_GAPS = 2.885 / 2.77  # Its gain is lower, so its gaps are this much longer.
SURE_ROUNDS = 3
EARLY_ROUNDS = 5  # Later, any sender may happen to run steadily at that share of its best rate.
MIN_RTT_LIFE_US = 10_000_000  # When its least RTT is this old, BBR breaks off to measure it again.


def pacing_of(seen: Observations, rates: dict[str, Array]) -> Pacing:
    """Recognise BBR by bursts that were spaced at its gain over the best delivery rate, in several early rounds.

    `rates` are the rate columns of its first ACKs, however many.
    """
    if seen.acks is None or seen.opening is None:
        return "bbr" if seen.states_bbr else "other"
    if len(rates["round"]) < (count := int(seen.opening.acks_before[-1])):
        rates = rate_columns(seen, head(seen.acks, count))
    first_rtt_us = seen.handshake_rtt_us or int(seen.acks.rtt_us[seen.acks.rtt_us > 0][0])
    window = seen.sending.initial_window if seen.sending else INITIAL_WINDOW
    if seen.sending and window > INITIAL_WINDOW:  # BBR's window has grown by all of the opening exchanges.
        window = max(INITIAL_WINDOW, window - int(seen.acks.segments[: first_bulk_ack(seen.acks, seen.sending)].sum()))
    ratios = pace_ratios(seen.opening, rates, window / first_rtt_us, seen.flow.mss_bytes)[:EARLY_ROUNDS]
    near = [ratio for ratio in ratios if 1 - TOLERANCE <= ratio <= VERSION_3_GAPS + TOLERANCE]
    if len(near) < SURE_ROUNDS:
        return "other"
    return "bbr" if np.median(near) < (1 + VERSION_3_GAPS) / 2 else "bbr-3"


def own_full_pipe(rows: Array, mss_bytes: int, shown: SlowStartEnd) -> SlowStartEnd:
    """Return where the sender's own test ended its startup, if that is within what is shown."""
    run = replay(Bbr(), AckStream(rows[: shown.acks], mss_bytes, paced=True))
    if run.exit is None or run.exit_index is None:
        return shown
    return SlowStartEnd("sender-exit", int(rows["time_us"][run.exit_index]), run.exit_index + 1, run.exit.cwnd_segments)


def startup_shown_until(seen: Observations, acks: AckColumns, srtt_us: Array, end: SlowStartEnd) -> SlowStartEnd:
    """BBR's startup goes on past a loss. Its test can be followed until a timeout, a pause to measure or a gap."""
    time_us = acks.time_us
    least_us = np.minimum.accumulate(
        np.append(seen.handshake_rtt_us or np.inf, np.where(acks.rtt_us > 0, acks.rtt_us, np.inf))
    )
    fell_us = np.maximum.accumulate(np.where(least_us[1:] < least_us[:-1], time_us, seen.flow.transfer.opened_us or 0))
    silent = time_us - previous(time_us, 0) > previous(srtt_us, srtt_us[0]) + LEAST_RTO_MARGIN_US
    silent[[at for at in seen.timeouts if at < len(silent)]] = False  # Those were undone, and the rule is told.
    gap_us = min((gap.time_us for gap in seen.gaps if gap.time_us > end.time_us), default=np.inf)
    stops = [SlowStartEnd("end", int(time_us[-1]), len(time_us))]
    if (at := first_true(time_us - fell_us > MIN_RTT_LIFE_US)) is not None:
        stops.append(SlowStartEnd("sender-exit", int(time_us[at]), at))
    if at := first_true(silent & seen.stated.get("in_recovery", False)):
        stops.append(SlowStartEnd("loss", int(time_us[at - 1]), at))
    if at := first_true(time_us >= gap_us):
        stops.append(SlowStartEnd("end", int(time_us[at - 1]), at))
    return min(stops, key=lambda stop: stop.acks)
