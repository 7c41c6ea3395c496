"""The two clocks in a capture: its own, and the sender's in the TCP timestamps. Each can show the other's faults."""

from typing import Final, NamedTuple

from librt.vecs import append, vec
from mypy_extensions import i64

from searchtrace.model.arrays import Array
from searchtrace.model.vectors import Ints, filled, ints, least, most, room, take
from searchtrace.reading.capture.headers import SYN
from searchtrace.reading.capture.wire import Wire, ahead

FIRST_PACKETS: Final = 20_000  # Enough to judge a clock by, and to cover the start of any slow start
USUAL_TICKS_US: Final = (100, 1000, 2000, 3333, 4000, 10_000, 15_625, 1_000_000)  # Of a coarse capture clock
# Of the timestamp clock, coarsest first: old BSDs, kernels that count jiffies, today's, and Linux's microseconds
TICKS_NS: Final = (500_000_000, 100_000_000, 10_000_000, 4_000_000, 3_333_333, 1_000_000, 1000)
STAMPED_AHEAD_NS: Final = 12_000_000  # A pacing sender may stamp a packet this long before it is due.
WAITING_PACKETS: Final = 10  # A flight's worth,
WAITING_SHARE: Final = 0.1  # and a tenth of those so far: more than a stalled host
MILLISECOND_NS: Final = 1_000_000


class Clock(NamedTuple):
    """The sender's timestamp clock: tick k begins at `zero_ns + k * tick_ns`, give or take one tick."""

    tick_ns: int
    zero_ns: int
    least_answer_ns: int | None  # From a packet's arrival to the capture of one that echoes it


def coarse_tick_us(times_ns: Array, min_rtt_us: int) -> int | None:
    """The tick of the capture's clock, if it is too long for this RTT."""
    time_ns = ints(times_ns[:FIRST_PACKETS])
    count = len(time_ns)
    ticks_us = room(count)
    for i in range(1, count):
        # Packets that share a tick have gaps of 0, or of the microsecond that some kernels add to each.
        if (gap_us := (time_ns[i] - time_ns[i - 1]) // 1000) > 2:
            ticks_us = append(ticks_us, gap_us)
    if len(ticks_us) < 5 or len(ticks_us) == count - 1:
        return None
    tick_us = int(least(ticks_us))
    if tick_us <= min_rtt_us / 50 or not any(abs(tick_us / usual - 1) < 0.03 for usual in USUAL_TICKS_US):
        return None
    multiples = [int(gap_us) / tick_us for gap_us in ticks_us if gap_us < 20 * i64(tick_us)]
    return tick_us if all(abs(multiple - round(multiple)) < 0.1 for multiple in multiples) else None


def forward_jump(wire: Wire) -> int | None:
    """The first packet after the capture's clock ran far ahead of the sender's TCP timestamps, for good."""
    stamped = _stamped(wire, wire.count, SYN)
    if len(stamped) < 50:
        return None
    ticks, time_ns = _ticks(wire, stamped), take(wire.time_ns, stamped)
    leads_ns = vec[i64]([time_ns[i] - ticks[i] * MILLISECOND_NS for i in range(len(ticks))])
    at = _longest_step(leads_ns, 0, len(leads_ns) - 1)
    lead_ns, others_ns = leads_ns[at + 1] - leads_ns[at], leads_ns[-1] - leads_ns[0]
    # Only a clock of 1 ms a tick, as in Linux and FreeBSD, is fine enough to tell.
    if lead_ns < 50 * MILLISECOND_NS or abs(others_ns - lead_ns) > min(lead_ns, ticks[-1] * MILLISECOND_NS) // 10:
        return None
    return int(_longest_step(wire.time_ns, stamped[at], stamped[at + 1]) + 1)


def _longest_step(values: Ints, first: i64, last: i64) -> i64:
    """Where it begins."""
    at = first
    for i in range(first, last):
        if values[i + 1] - values[i] > values[at + 1] - values[at]:
            at = i
    return at


def _stamped(wire: Wire, count: i64, without_flags: i64 = 0) -> Ints:
    """The sender's packets that have a timestamp, among the first `count`."""
    places = room(min(count, wire.count))
    for i in range(min(count, wire.count)):
        if wire.ours[i] and wire.stamped[i] and not wire.flags[i] & without_flags:
            places = append(places, i)
    return places


def _ticks(wire: Wire, places: Ints) -> Ints:
    ticks = filled(len(places))
    for i in range(1, len(places)):
        ticks[i] = ticks[i - 1] + ahead(wire.tsval[places[i]], wire.tsval[places[i - 1]])
    return ticks


def read_clock(wire: Wire, answer_us: int = 0) -> Clock | None:
    """A packet was stamped after the one that it echoes arrived, and before it was captured."""
    ours, arrivals_ns = _stamped(wire, FIRST_PACKETS), first_arrivals_ns(wire, FIRST_PACKETS)
    if len(ours) < WAITING_PACKETS or not arrivals_ns:
        return None
    ticks, seen_ns = _ticks(wire, ours), take(wire.time_ns, ours)
    span_ns, last_tick = int(seen_ns[-1] - seen_ns[0]), int(most(ticks))
    if last_tick <= 0:
        return None
    echo_ticks, arrived_ns, answers_ns = room(len(ours)), room(len(ours)), room(len(ours))
    echoed_ns: int | None = None
    for i in range(len(ours)):
        if not i or wire.tsecr[ours[i]] != wire.tsecr[ours[i - 1]]:
            echoed_ns = arrivals_ns.get(wire.tsecr[ours[i]])
        if echoed_ns is not None and i64(echoed_ns) <= seen_ns[i]:
            echo_ticks, arrived_ns = append(echo_ticks, ticks[i]), append(arrived_ns, echoed_ns)
            answers_ns = append(answers_ns, seen_ns[i] - echoed_ns)
    for tick_ns in TICKS_NS:
        # A queue delays a packet by at most as long as the flow has run, so the clock cannot be far slower.
        if span_ns <= tick_ns or (span_ns - 1) // int(4 * i64(tick_ns)) > last_tick:
            continue
        latest_ns = _zero_range_ns(seen_ns, ticks, tick_ns)[0]
        earliest_ns = int(seen_ns[0] - 1000 * i64(answer_us))
        if len(arrived_ns):
            earliest_ns = _zero_range_ns(arrived_ns, echo_ticks, tick_ns)[1]
        # With a coarser tick than the real one, packets would be stamped long after they were captured.
        if earliest_ns - tick_ns <= latest_ns + STAMPED_AHEAD_NS:
            return Clock(tick_ns, earliest_ns, int(least(answers_ns)) if len(answers_ns) else None)
    return None


def first_arrivals_ns(wire: Wire, count: i64, mask: i64 = 0, flags: i64 = 0) -> dict[int, int]:
    """When each of the receiver's timestamps first came, in the first `count` packets that have these flags."""
    arrivals_ns: dict[int, int] = {}
    last: i64 = -1
    for i in range(min(count, wire.count)):
        if not wire.ours[i] and wire.stamped[i] and wire.flags[i] & mask == flags and wire.tsval[i] != last:
            last = wire.tsval[i]
            arrivals_ns.setdefault(last, wire.time_ns[i])
    return arrivals_ns


def _zero_range_ns(time_ns: Ints, ticks: Ints, tick_ns: i64) -> tuple[int, int]:
    """The earliest and the latest start of the clock, if each of these ticks began at its time."""
    earliest_ns = latest_ns = time_ns[0] - ticks[0] * tick_ns
    for i in range(len(ticks)):
        zero_ns = time_ns[i] - ticks[i] * tick_ns
        earliest_ns, latest_ns = min(earliest_ns, zero_ns), max(latest_ns, zero_ns)
    return earliest_ns, latest_ns


def queue_shows(wire: Wire, clock: Clock, least_wait_ns: float) -> bool:
    """Whether many data packets were captured this much later than their timestamps allow."""
    ours = _stamped(wire, FIRST_PACKETS)
    ticks, tick_ns, zero_ns = _ticks(wire, ours), i64(clock.tick_ns), i64(clock.zero_ns)
    waited = earlier = 0
    for i in range(len(ours)):
        if wire.payload[ours[i]] > 0:
            waited += float(wire.time_ns[ours[i]] - zero_ns - ticks[i] * tick_ns) > float(2 * tick_ns) + least_wait_ns
            if waited >= WAITING_PACKETS and waited >= WAITING_SHARE * earlier:
                return True
            earlier += 1
    return False
