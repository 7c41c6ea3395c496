"""How a connection's first slow start ended, by the kernel's own window, ssthresh and flags."""

from typing import NamedTuple

import numpy as np

from searchtrace.model.arrays import Array, first_true, previous
from searchtrace.model.notices import Notice
from searchtrace.model.trace import NO_RULE, Loss, SenderExit, SlowStartEnd
from searchtrace.reading.siftr.lines import CONGESTION_RECOVERY, FAST_RECOVERY

# Slow start adds what an ACK covers, up to a segment or more. HyStart++'s conservative phase adds a quarter of up to
# two segments, and congestion avoidance less still.
SLOWED_SHARE = 0.5


class Signals(NamedTuple):
    """The line that caused the first of each event, as an index, or None if there was none."""

    loss: int | None
    timeout: int | None  # Even one that the kernel took back
    ecn: int | None


class Ending(NamedTuple):
    end: SlowStartEnd
    sender: SenderExit
    notices: tuple[Notice, ...] = ()


def find_signals(lines: Array, is_ack: Array) -> Signals:
    window, ssthresh = lines["cwnd_bytes"], lines["ssthresh_bytes"]
    repairing = lines["flags"] & FAST_RECOVERY != 0
    # A timeout leaves a window of one segment, as an ACK can, but it also lengthens the timer with no new RTT.
    backed_off = (lines["rto"] > previous(lines["rto"], 1 << 32)) & (lines["srtt_us"] <= previous(lines["srtt_us"], 0))
    timed_out = backed_off & (window <= lines["mss_bytes"]) & (lines["is_incoming"] == 0)
    timed_out &= lines["buffered_bytes"] >= previous(lines["buffered_bytes"], 0)  # An ACK would have freed some.
    timeouts = np.flatnonzero(timed_out)
    # If the next ACK shows that the data had arrived, the kernel puts the window and ssthresh back.
    after_acks = np.append(np.flatnonzero(is_ack) + 1, len(lines) - 1)
    answered = after_acks[np.minimum(after_acks[:-1].searchsorted(timeouts, "right"), len(after_acks) - 1)]
    undone = (ssthresh[answered] >= ssthresh[timeouts - 1]) & (window[answered] >= window[timeouts - 1])
    losses = [int(at) for at in timeouts[~undone][:1]]
    if (repair := _cause(lines, repairing)) is not None:
        losses.append(repair)
    reducing = lines["flags"] & CONGESTION_RECOVERY != 0
    ecn = _cause(lines, reducing & ~previous(reducing, False) & ~repairing & ~timed_out)
    return Signals(min(losses, default=None), int(timeouts[0]) if len(timeouts) else None, ecn)


def _cause(lines: Array, shown: Array) -> int | None:
    """Find the first line that shows something, or the incoming packet just before it, which brought that about."""
    at = first_true(shown)
    if at and lines["is_incoming"][at - 1]:
        return at - 1
    return at


def loss_at(lines: Array, time_us: Array, at: int | None) -> Loss | None:
    return None if at is None else Loss(int(time_us[at]), int(lines["line"][at]))


def find_ending(
    lines: Array, time_us: Array, ack_at: Array, newly_bytes: Array, signals: Signals, mss_bytes: int
) -> Ending:
    """Find the first event that ended slow start. `ack_at` indexes the lines of the ACKs, of which there is one."""
    first = lines[int(time_us.searchsorted(0))]  # As the first data left
    before, after = lines[ack_at], lines[ack_at + 1]
    if first["cwnd_bytes"] >= first["ssthresh_bytes"]:
        detail = f"Its ssthresh was {first['ssthresh_bytes']:,} bytes, and its window {first['cwnd_bytes']:,}."
        sender = SenderExit((), 0, int(first["cwnd_bytes"]) // mss_bytes)
        # The first ACK is kept, since a flow needs one RTT.
        return Ending(SlowStartEnd("sender-exit", 0, 1), sender, (Notice("no-slow-start", detail),))

    signal_at = min((at for at in signals if at is not None), default=len(lines))
    count = int(ack_at.searchsorted(signal_at))
    growth_bytes = after["cwnd_bytes"] - before["cwnd_bytes"]
    reached = after["cwnd_bytes"] >= after["ssthresh_bytes"]
    slowed = (growth_bytes > 0) & (growth_bytes <= SLOWED_SHARE * np.minimum(newly_bytes, mss_bytes))
    if (left := first_true((reached | slowed)[:count])) is not None:
        exit_us, window = int(time_us[ack_at[left]]), int(after["cwnd_bytes"][left]) // mss_bytes
        how = "it began to grow more slowly"
        if reached[left]:
            how = "it reached ssthresh"
            if after["ssthresh_bytes"][left] == first["ssthresh_bytes"]:
                how = "it reached the ssthresh that it began with, as from the host cache"
        notice = Notice("sender-left-slow-start", f"At {exit_us / 1e6:.3g} s, with {window:,} segments, {how}.")
        return Ending(SlowStartEnd("sender-exit", exit_us, left + 1), SenderExit((), exit_us, window), (notice,))

    stayed = SenderExit((NO_RULE,))
    if signal_at == len(lines):
        return Ending(SlowStartEnd("end", int(time_us[ack_at[-1]]), count), stayed)
    signal_us = int(time_us[signal_at])
    if signal_at == signals.loss:
        return Ending(SlowStartEnd("loss", signal_us, count), stayed)
    if signal_at == signals.ecn:  # Rules see the ACK that echoes the mark.
        return Ending(SlowStartEnd("ecn", signal_us, int(ack_at.searchsorted(signal_at, "right"))), stayed)
    notice = Notice("needless-resend", f"The replay ends at that timeout, at {signal_us / 1e6:.3g} s.")
    return Ending(SlowStartEnd("end", signal_us, count), stayed, (notice,))
