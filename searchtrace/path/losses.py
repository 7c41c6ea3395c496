"""Why segments were lost or marked. Each cause is a candidate, and `loss_scores.py` scores it on the recorded sends.

The candidates are chance, a queue, CoDel, a token bucket, and a queue that the RTTs do not show. Where the best scores
tie, the cause is unknown, and a prediction draws from them all by their likelihood. A bucket can be hidden by traffic
outside the capture that drains it.
"""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

import numpy as np

from searchtrace.model.arrays import Array, median
from searchtrace.model.changed import changed
from searchtrace.model.trace import Trace
from searchtrace.network.stages import CODEL_INTERVAL_US, CODEL_TARGET_US, CoDel
from searchtrace.path import loss_scores
from searchtrace.path.line import Line
from searchtrace.path.loss_scores import NEAR_TIE, NEARLY, Explanation, Limiter, find_limiter
from searchtrace.path.model import PathFacts, Policer, Tie
from searchtrace.path.queue import PROBE
from searchtrace.path.sends import Sends
from searchtrace.path.series import one_rate
from searchtrace.path.unloaded import NOISE_SPREADS

EARLY_FROM = 0.3  # Of the top of a queue that begins to drop a share before that. RED is usually set to a third.
# A level is blurred by errors in the rate, and by offload and delayed ACKs.
CLEARLY_PAST, SLACK_SEGMENTS = 1.1, 4
WELL_EXPLAINED = 0.5  # Of the score of chance alone. Both are negative.
TAIL_SHARE = 0.1  # A queue that drops a smaller share of what finds it over its level drops early. RED stops there.
CODEL_ACTS_WITHIN_US = 2 * CODEL_INTERVAL_US  # Of a queue standing. It takes one, and a short dip may go unseen.
CODEL_SLACK_US = CODEL_INTERVAL_US / 10  # Around the time at which the simulated one drops
# The wait at a drop, over the time that the limit's size takes at its rate. It is 1 for a queue, and about a half for
# a shaper whose burst is as large as its queue. Real policers give under 0.05.
POLICER_WAIT = 0.2

CODEL_WITHIN = 0.2  # Of its interval


class Candidate(NamedTuple):
    cause: str  # In words
    score: float
    strays: Array
    model: PathFacts


class _Seen(NamedTuple):
    """What the RTTs show of the queue that each send found."""

    wait_us: Array
    queue_bytes: Array
    flight_bytes: Array


class _Queue(NamedTuple):
    """One view of it, for each send."""

    load: Array
    size_bytes: Array
    noise_bytes: float


def with_losses(line: Line, sends: Sends, through_bucket: Sends) -> PathFacts:
    """The line with the likeliest cause. `through_bucket` adds the sends of the other flows to the same client."""
    seen = _seen(line, sends)
    found = [_random(line, sends), *_codel(line, sends, seen), *_queues(line, sends, seen)]
    # The search for a limit is slow, and needless where a steady link's own queue leaves little to explain.
    if line.model.kind != "steady" or max(each.score for each in found) < WELL_EXPLAINED * found[0].score:
        found += _limits(line, sends, through_bucket)
    found.sort(key=lambda each: each.score)
    best_of_each = {each.cause: each for each in found}.values()
    tied = sorted((each for each in best_of_each if each.score > found[-1].score - NEAR_TIE), key=lambda e: -e.score)
    for at, each in enumerate(tied):
        share = loss_scores.random_loss(sends, each.strays, line.rtt.mean_us)
        tied[at] = each._replace(model=changed(each.model, random_loss=share))
    return tied[0].model if len(tied) == 1 else _undecided(line.model, tied, _runs(sends))


def _undecided(model: PathFacts, tied: list[Candidate], what: str) -> PathFacts:
    odds = np.exp([each.score - tied[0].score for each in tied])
    ties = tuple(map(Tie, (odds / odds.sum()).tolist(), (each.model for each in tied)))
    why = f"{what} could come from {' or '.join(each.cause for each in tied)}"
    if any(each.model.mbps != model.mbps for each in tied):
        model = changed(model, mbps=None, kind="unknown", rates=None, why_unknown=why)
    return changed(model, loss_kind="unknown", reason=f"{model.reason}; {why}", ties=ties)


def _seen(line: Line, sends: Sends) -> _Seen:
    points = line.points
    sent_us, at_us = np.maximum.accumulate(points.sent_us), sends.time_us
    if sends.has_holes:  # A hole takes the load of the row that ends it, so that a loss there does not stand out.
        at_us = sent_us.take(sent_us.searchsorted(at_us), mode="clip")
    before = np.maximum(sent_us.searchsorted(at_us, "right") - 1, 0)
    acked_bits = np.interp(at_us, np.maximum.accumulate(points.time_us), points.bits, left=0)
    flight_bytes = np.maximum(points.bits[before] - acked_bits, 0) / 8
    model, wait_us = line.model, line.wait_us[before]
    if model.mbps and not line.noise_us:  # One rate explains the RTTs, so it gives the wait of every send.
        wait_us = np.maximum(sends.backlog_bytes(model.mbps) - sends.mss_bytes, 0) * 8 / model.mbps
    return _Seen(wait_us, line.queue_bytes[before], flight_bytes)


def _runs(sends: Sends) -> str:
    count = np.count_nonzero(sends.onsets)
    return "1 loss" if count == 1 else f"{count:,} runs of losses"


def _candidate(cause: str, found: Explanation, model: PathFacts, why: str) -> Candidate:
    return Candidate(cause, found.score, found.strays, changed(model, reason=f"{model.reason}; {why}"))


def _random(line: Line, sends: Sends) -> Candidate:
    model = changed(line.model, loss_kind="random")
    return _candidate("chance", loss_scores.by_chance(sends), model, f"{_runs(sends)} came whatever the queue held")


def _codel(line: Line, sends: Sends, seen: _Seen) -> Iterator[Candidate]:
    """It drops only once a queue has stood for its interval. On a quiet link, the simulator's own says just when."""
    left_us = sends.time_us + seen.wait_us

    def stood_us(over_us: float) -> Array:
        above = seen.wait_us > max(over_us, line.noise_us)
        return np.asarray(left_us - np.maximum.accumulate(np.where(above, left_us[0], left_us)))

    since_drop_us = left_us - np.maximum.accumulate(np.where(sends.lost, left_us, left_us[0]))
    if np.minimum(stood_us(CODEL_TARGET_US / NEARLY), since_drop_us).max() > CODEL_ACTS_WITHIN_US:
        return
    drops = np.array(list(map(CoDel().drops, left_us.tolist(), seen.wait_us.tolist())))
    nearby = left_us[drops].searchsorted([left_us - CODEL_SLACK_US, left_us + CODEL_SLACK_US])
    why = f"{_runs(sends)} came once a queue had stood for 100 ms, as under CoDel"
    for holds in (stood_us(NEARLY * CODEL_TARGET_US) > NEARLY * CODEL_INTERVAL_US, nearby[0] < nearby[1]):
        yield _candidate("an AQM", loss_scores.by_condition(sends, holds), changed(line.model, loss_kind="early"), why)


def _queues(line: Line, sends: Sends, seen: _Seen) -> Iterator[Candidate]:
    """A queue holds bytes. But where others fill part of it, only the wait shows how full it is."""
    model, waited_us = line.model, line.waited_us(sends.time_us)
    bytes_a_us = (model.mbps or model.proven_mbps or 0) / 8
    noise_bytes = line.rtt.margin_us * bytes_a_us
    views = [
        _Queue(seen.queue_bytes, seen.queue_bytes, noise_bytes),
        _Queue(waited_us, waited_us * bytes_a_us if model.mbps else np.zeros_like(waited_us), noise_bytes),
    ]
    if model.kind == "steady" and model.mbps:
        backlog_bytes = sends.backlog_bytes(model.mbps) - model.burst_bytes - sends.mss_bytes
        views.append(_Queue(backlog_bytes, backlog_bytes, 0.0))
    for queue, nearly in product(views, (NEARLY, EARLY_FROM)):
        if np.isfinite((found := loss_scores.by_load(sends, queue.load, nearly=nearly)).score):
            candidate = _overflow(model, sends, queue, found)
            if nearly == NEARLY or candidate.model.overflow_share < 1:
                yield candidate
    if model.mbps is None:
        why = f"{_runs(sends)} came at a high load, as from a queue that is short or shared"
        hidden = changed(model, loss_kind="unknown", hidden_queue=True)
        yield _candidate("a full queue", loss_scores.by_load(sends, seen.flight_bytes), hidden, why)


def _overflow(model: PathFacts, sends: Sends, queue: _Queue, found: Explanation) -> Candidate:
    load, queue_bytes, noise_bytes = queue
    explained = sends.onsets & ~found.strays
    at_level = explained & (NEARLY * load <= found.level)
    first = int((at_level if at_level.any() else explained).argmax())
    why = f"it overflowed at {sends.time_us[first] / 1e6:.3g} s"
    model = changed(model, loss_kind="overflow", hidden_queue=model.mbps is None)
    if (size_bytes := float(queue_bytes[first])) > 0:
        model, why = changed(model, queue_bytes=size_bytes), f"{why}, with {size_bytes / 1e3:,.0f} kB waiting"
    if queue_bytes[sends.lost].max() > CLEARLY_PAST * size_bytes + SLACK_SEGMENTS * sends.mss_bytes + noise_bytes:
        # It went on to hold more, so it drops only a share. That is one more number.
        above = load >= load[first]
        share = float(sends.lost_bytes[above].sum() / (sends.lost_bytes + sends.passed_bytes)[above].sum())
        model = changed(model, overflow_share=share, loss_kind="overflow" if share >= TAIL_SHARE else "early")
        found = found._replace(score=found.score - loss_scores.NUMBER_COST)
        why += f", and above that dropped {100 * share:.2g}%"
    cause = "an AQM" if model.loss_kind == "early" else "a full queue"
    if found.strays[sends.onsets.argmax()]:
        model, why = changed(model, loss_kind="random"), f"the first loss came by chance; later {why}"
    return _candidate(cause, found, model, why)


def _limits(line: Line, sends: Sends, through_bucket: Sends) -> Iterator[Candidate]:
    """The losses show a rate and a size. If nothing waits there, it is a bucket of tokens."""
    limiter = find_limiter(through_bucket)
    mbps = limiter.mbps
    load = through_bucket.backlog_bytes(mbps)[through_bucket.time_us.searchsorted(sends.time_us)]
    found = loss_scores.by_hard_limit(sends, load)  # On the flow's own sends, as every other candidate
    found = found._replace(score=found.score - loss_scores.NUMBER_COST, level=limiter.size_bytes)
    if not (at_limit := sends.onsets & ~found.strays).any():
        return
    wait_us = median(line.waited_us(sends.time_us[at_limit]))
    waits = max(wait_us, line.rtt.spread_us) * mbps / 8 / max(found.level, 1.0)
    is_slower = line.model.kind == "steady" and limiter.is_sharp and PROBE * mbps < (line.model.mbps or 0)
    # A shaper's queue may be short beside its burst. But it is at its longest at the drops, and a policer's is not.
    longest_us = float(np.sort(line.wait_us)[-len(line.wait_us) // 20])
    queues = wait_us > max(NEARLY * longest_us, NOISE_SPREADS * line.rtt.spread_us, 2 * 8 * sends.mss_bytes / mbps)
    if (waits < POLICER_WAIT and not queues) or is_slower:  # A queue of a faster link is not this limit.
        yield _policer(line, sends, limiter, found, at_limit)
    elif line.model.mbps is None and limiter.is_sharp and line.rtt.spread_us < wait_us and NEARLY * waits < 1:
        queue_bytes = min(waits, 1.0) * found.level
        reason = "the losses came each time that the flow was as far ahead of this rate"
        model = changed(line.model, mbps=mbps, kind="steady", why_unknown="", mbps_hint=None, reason=reason)
        model = changed(model, burst_bytes=found.level - queue_bytes, rates=None)
        yield _overflow(model, sends, _Queue(load, np.full(len(load), queue_bytes), 0.0), found)


def _policer(line: Line, sends: Sends, limiter: Limiter, found: Explanation, at_limit: Array) -> Candidate:
    model, size_bytes = line.model, found.level
    link_mbps = max(model.mbps or model.mbps_hint or 0, model.proven_mbps or 0, limiter.high_mbps)
    policer = Policer(size_bytes, link_mbps, limiter.low_mbps, limiter.high_mbps)
    lost = f"{round(sends.lost_bytes.sum() / sends.mss_bytes):,} segments were lost with no queue"
    reason = f"{lost}, whenever a bucket of {size_bytes / 1e3:,.0f} kB had run dry"
    model = changed(model, kind="policed", loss_kind="policer", policer=policer, burst_bytes=0.0)
    model = changed(model, carries_companions=True)
    if limiter.is_sharp:
        spans_us = sends.time_us[at_limit][None, [0, -1]]
        rates = one_rate(line.points, spans_us, limiter.mbps, line.rtt)
        rates.mbps[rates.time_us < spans_us[0, 0]] = link_mbps  # Until the bucket is first empty
        model = changed(model, mbps=limiter.mbps, rates=rates, why_unknown="")
    else:
        why = "the flow never came near the policer's rate"
        model = changed(model, mbps=None, rates=None, proven_mbps=limiter.low_mbps, why_unknown=why)
        reason += f"; {why}"
    return Candidate("a policer", found.score, found.strays, changed(model, reason=reason))


def with_marks(model: PathFacts, line: Line, trace: Trace) -> PathFacts:
    """Fit the queue behind the flow's first ECN mark.

    CoDel marks once a queue has stood for its interval. Any other queue is taken to mark from that level on.
    """
    if trace.first_ecn_us is None:
        return model
    points = line.points
    at = min(int(np.maximum.accumulate(points.time_us).searchsorted(trace.first_ecn_us)), len(points) - 1)
    left_us = (points.sent_us + line.wait_us)[: at + 1]
    calm = line.wait_us[: at + 1] <= max(CODEL_TARGET_US, line.noise_us)
    if abs((left_us[at] - left_us[calm].max(initial=left_us[0])) / CODEL_INTERVAL_US - 1) < CODEL_WITHIN:
        return changed(model, ecn=True, mark_bytes=None, ties=(), reason=f"{model.reason}; it marks as CoDel does")
    if (mark_bytes := float(line.queue_bytes[at])) < trace.mss_bytes:
        return changed(model, reason=f"{model.reason}; no queue shows at the first ECN mark")
    reason = f"{model.reason}; it first marked with {mark_bytes / 1e3:,.0f} kB waiting"
    return changed(model, ecn=True, mark_bytes=mark_bytes, ties=(), reason=reason)
