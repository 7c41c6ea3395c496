"""Whether an exit came early, at the chokepoint or late, with a reason that a person can check."""

from typing import NamedTuple

import numpy as np

from searchtrace.model.arrays import previous
from searchtrace.model.notices import Notice
from searchtrace.model.trace import Trace
from searchtrace.path.climb import stood_earlier
from searchtrace.path.estimate import CLEARLY_MORE, PathEstimate
from searchtrace.rules.base import ExitRule, RuleRun
from searchtrace.sender.replay import seen_by

LEAST_PIPES, MOST_PIPES = 0.75, 3  # A window outside these leaves the path idle, or holds over two RTTs of queue.
WELL_PAST = 2  # Times the rate at the exit
NO_QUEUE_IN_SIGHT = "the flight matched the rate estimated for that moment, but no queue shows above the RTT's noise"
STATUS_AT_END = {"loss": "loss-first", "ecn": "loss-first", "sender-exit": "censored", "end": "no-exit"}


class Judgement(NamedTuple):
    status: str
    verdict: str
    verdict_reason: str
    exact: bool


def judge(trace: Trace, path: PathEstimate, rule: ExitRule, run: RuleRun) -> Judgement:
    whole, trace = trace, seen_by(trace, rule)
    blind = rule.reads_app_limited and not trace.origin.has_app_limited
    # What a timeout and its undoing leave of the window and of a rule's state is modelled, not seen.
    timed_out = whole.acks_before_timeout < (trace.end.acks if run.exit_index is None else run.exit_index + 1)
    # BBR's test skips samples that the application held down, which a capture shows only in part.
    unlike_bbr = rule.for_bbr and (not trace.sender_is_bbr or trace.has("sender-limited"))
    estimated = run.slows_sender or run.partial or blind or timed_out or unlike_bbr
    judged = (
        _judge_no_exit(trace, run) if run.exit_index is None else ("exited", *judge_exit(whole, path, run.exit_index))
    )
    return Judgement(*judged, trace.exact and rule.exact and not estimated)


def _judge_no_exit(trace: Trace, done: RuleRun) -> tuple[str, str, str]:
    status, end = STATUS_AT_END[trace.end.reason], f"{trace.end.time_us / 1e6:.4g} s"
    if trace.has("no-slow-start"):
        return status, "unknown", "a preset ssthresh left the recorded sender no slow start"
    if status == "censored":
        which = "simulated" if trace.predicted else "recorded"
        return status, "unknown", f"the {which} sender left slow start first, by {end}"
    if status == "no-exit":
        return status, "unknown", f"the trace ends first, at {end}"
    signal = "loss" if trace.end.reason == "loss" else "ECN mark"
    if done.slows_sender:
        return status, "unknown", f"the rule had {done.change}, so the {signal} at {end} might not have come"
    return status, "late", f"no exit before the {signal} at {end}"


def judge_exit(trace: Trace, path: PathEstimate, index: int) -> tuple[str, str]:
    """Return the verdict on leaving slow start at this ACK, and its reason."""
    verdict, reason = _judge_moment(trace, path, index)
    first_mbps, acks = path.model.climbed_from_mbps, trace.acks[: index + 1]
    if first_mbps and verdict != "late" and path.queue_stood_at(acks["time_us"]).any():
        reason += f"; {stood_earlier(first_mbps)}, but the rate climbed to {path.capacity_mbps:.3g} Mb/s"
    return verdict, reason


def _judge_moment(trace: Trace, path: PathEstimate, index: int) -> tuple[str, str]:
    time_us, peak_bytes = int(trace.acks["time_us"][index]), _peak_flight(trace, 0, index + 1)
    if trace.loss and (after_us := time_us - trace.loss.time_us) > 0:  # BBR's startup goes on past a loss.
        return "late", f"{after_us / 1e6:.3g} s after the first loss at {trace.loss.time_us / 1e6:.4g} s"
    pipe_bytes = path.pipe_bytes_at(time_us)
    if pipe_bytes is None:
        most_mbps = _most_mbps(trace, peak_bytes)
        if path.proven_mbps > CLEARLY_MORE * most_mbps:
            return (
                "early",
                f"its flight could carry {most_mbps:.3g} Mb/s; the flow later got {path.proven_mbps:.3g} Mb/s",
            )
        shared = "other flows share the bottleneck, so this one's part of it is unknown"
        return "unknown", shared if path.model.shared else "the trace does not show the path's capacity"
    in_flight = int(trace.acks["sent_bytes"][index] - trace.acks["acked_bytes"][index])
    full_us = None if path.chokepoint_index is None else int(trace.acks["time_us"][path.chokepoint_index])
    if full_us is not None and time_us >= full_us:
        return _judge_after_chokepoint(trace, path, index, full_us, pipe_bytes)
    if index >= trace.end.acks and path.full_from_us(time_us) == time_us:  # BBR's startup outlasts the replay.
        return "at-chokepoint", "a queue stood"
    if path.model.kind == "varying" and in_flight >= pipe_bytes:
        return "unknown", NO_QUEUE_IN_SIGHT
    if full_us is not None:
        return "early", f"{(full_us - time_us) / 1e6:.3g} s before the chokepoint at {full_us / 1e6:.4g} s"
    return "early", f"at most {peak_bytes / 1e3:,.0f} kB had been in flight; the path holds {pipe_bytes / 1e3:,.0f} kB"


def _judge_after_chokepoint(
    trace: Trace, path: PathEstimate, index: int, full_us: int, pipe_bytes: float
) -> tuple[str, str]:
    """Judge an exit on a path that was full once. It may since have gone idle, or got faster."""
    acks, rtt_us = trace.acks, path.unloaded_rtt_us or 0
    time_us = int(acks["time_us"][index])
    # Bunched ACKs make the flight dip, so look back over a whole RTT.
    first = int(acks["time_us"].searchsorted(time_us - rtt_us))
    flight_bytes = _peak_flight(trace, first, index + 1)
    arrived_bytes = int(acks["segments"][first : index + 1].sum()) * trace.mss_bytes
    since = f"{(time_us - full_us) / 1e6:.3g} s after the chokepoint at {full_us / 1e6:.4g} s"
    resumed = acks["time_us"][index] - acks["rtt_us"][index] > acks["time_us"][max(first - 1, 0)] + rtt_us / 2
    # A sender that waits for its last ACK before it sends again leaves the link idle for an RTT, without any pause.
    drained = (acks["sent_bytes"] - acks["acked_bytes"])[max(first - 1, 0) : index + 1].min() <= trace.mss_bytes
    if (resumed or drained) and arrived_bytes < pipe_bytes / 2 and first:
        return "early", f"{since}, but the path had gone idle: {arrived_bytes / 1e3:,.0f} kB arrived in the last RTT"
    if not path.queue_stood_at(time_us):
        if flight_bytes < pipe_bytes:
            held = f"{flight_bytes / 1e3:,.0f} kB were in flight, and the path then held {pipe_bytes / 1e3:,.0f} kB"
            return "early", f"{since}, but {held}"
        if path.model.kind == "varying" and not path.model.climbed_from_mbps:  # A rate that was held is no estimate.
            return "unknown", NO_QUEUE_IN_SIGHT
    return "at-chokepoint", since + _later_rise(path, time_us)


def _later_rise(path: PathEstimate, time_us: int) -> str:
    if path.model.kind != "varying" or not (rates := path.model.rates):
        return ""
    later, now_mbps = rates.seen & (rates.time_us > time_us), float(path.rate_mbps_at(time_us))
    if not later.any():
        return ""
    high_mbps = float(np.sort(rates.mbps[later])[int(0.9 * np.count_nonzero(later))])  # One row can be a bunch of ACKs.
    if high_mbps > WELL_PAST * now_mbps:
        return f"; the rate later rose from {now_mbps:.3g} to {high_mbps:.3g} Mb/s"
    return ""


def standing_queue_ms(path: PathEstimate, time_us: float, window_bytes: int) -> float | None:
    """Return how long the part of a window that does not fit into the pipe waits at the bottleneck."""
    if not (pipe_bytes := path.pipe_bytes_at(time_us)):
        return None
    return 8 * max(0.0, window_bytes - pipe_bytes) / float(path.rate_mbps_at(time_us)) / 1e3


def lost_sent_us(trace: Trace) -> int | None:
    """Return when the first lost segment was sent. A log does not say, so there it is an RTT before the loss."""
    if not trace.loss or trace.loss.sent_us is not None:
        return trace.loss.sent_us if trace.loss else None
    before = max(1, int(trace.acks["time_us"].searchsorted(trace.loss.time_us, "right")))
    return trace.loss.time_us - int(trace.acks["rtt_us"][before - 1])


def window_fit(pipes: float) -> str:
    return "under" if pipes < LEAST_PIPES else "over" if pipes > MOST_PIPES else "fits"


def _peak_flight(trace: Trace, first: int, stop: int) -> int:
    """Return the most that was in flight just before any of these ACKs."""
    acks = trace.acks[:stop]
    return int((acks["sent_bytes"] - previous(acks["acked_bytes"], 0))[first:].max(initial=0))


def _most_mbps(trace: Trace, flight_bytes: int) -> float:
    return 8 * flight_bytes / trace.min_rtt_us


def stray_loss(trace: Trace, path: PathEstimate) -> Notice | None:
    """Warn if the segment whose loss ended slow start was sent on a path that was not yet full."""
    if trace.end.reason != "loss" or (sent_us := lost_sent_us(trace)) is None:
        return None
    acks = trace.valid
    if path.chokepoint_index is not None and acks["time_us"][path.chokepoint_index] <= sent_us:
        return None
    peak_bytes = _peak_flight(trace, 0, min(len(acks), int(acks["time_us"].searchsorted(sent_us)) + 1))
    if pipe_bytes := path.pipe_bytes_at(sent_us):
        detail = f"At most {peak_bytes / 1e3:,.0f} of the {pipe_bytes / 1e3:,.0f} kB that it holds were in flight."
        return Notice("loss-before-chokepoint", detail) if peak_bytes < pipe_bytes else None
    most_mbps = _most_mbps(trace, peak_bytes)
    if path.proven_mbps > most_mbps:
        detail = f"The flight could carry {most_mbps:.3g} Mb/s; the flow later got {path.proven_mbps:.3g} Mb/s."
        return Notice("loss-before-chokepoint", detail)
    return None
