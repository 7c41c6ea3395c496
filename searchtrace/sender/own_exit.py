"""What the recorded sender ran, and where a replay ends if it left slow start by itself."""

from typing import NamedTuple

from searchtrace.model.arrays import Array
from searchtrace.model.notices import Notice
from searchtrace.model.observations import Observations
from searchtrace.model.trace import BBR, NO_RULE, SenderExit, SlowStartEnd
from searchtrace.sender.bbr import Pacing
from searchtrace.sender.ceilings import AMPLE_ROUNDS, RATE_ROUNDS, Shortfall
from searchtrace.sender.fitting_rules import Evidence, Fit, credible, fitting_rules, slack
from searchtrace.sender.flight import Flight, rounds
from searchtrace.sender.growth import Growth
from searchtrace.sender.hidden_exit import hystart_exit, implied_initial_window, outgrows_hystart, rules_shown_later
from searchtrace.sender.host_settings import first_bulk_ack
from searchtrace.sender.idle import ALREADY_WAITING_US
from searchtrace.sender.slow_start_signs import paces_as_in_slow_start

# Where no rule explains it, the sender's own exit is known only roughly. The replay goes on for this long.
EXIT_MARGIN_RTTS = 0.25
# Bunched ACKs and pacing leave a flight short of its window for up to about this long.
LAG_RTTS = 0.5
PACES_AS = {"bbr": "It paces as BBR does.", "bbr-3": "It paces as BBR version 3 does, which is not modelled."}


class Ending(NamedTuple):
    end: SlowStartEnd  # It counts all ACKs, with a sample or not.
    sender: SenderExit
    notices: list[Notice]
    initial_window: int | None = None  # A larger one, under which HyStart may explain the sender


def own_exit(
    seen: Observations, flight: Flight, growth: Growth, rows: Array, pacing: Pacing, supposed: bool = False
) -> Ending:
    """Find how the first slow start ended.

    `rows` are the Trace's ACKs, with the window of plain slow start. Its initial window may be only `supposed`.
    """
    assert seen.acks
    assert seen.sending
    count = len(flight.time_us)
    (places,) = (seen.acks.rtt_us[:count] > 0).nonzero()
    rows = rows[: len(places)]
    shown = seen.stated.get("cwnd_segments", flight.in_flight)
    last_sure, left_at = growth.last_filled, growth.left_at
    if "pacing_rate" in seen.stated:
        fast = places[paces_as_in_slow_start(rows, seen.flow.mss_bytes)]
        last_sure = max(last_sure, int(fast.max(initial=0)))
        left_at = left_at and min(left_at, last_sure)
    at_window, min_rtt_us = seen.sending.at_receive_window[:count], int(rows["rtt_us"].min())
    ran_dry = seen.sending.ran_dry[:count]
    evidence = Evidence(
        flight, shown, growth.windows, at_window, growth.last_filled, growth.stop, min_rtt_us, ran_dry, growth.kind
    )
    ending = _at_once(seen, evidence, growth, rows, places, pacing, last_sure, left_at)
    if pacing != "other" or ending.sender.rules not in ((), (NO_RULE,)):
        return ending
    first, initial = first_bulk_ack(seen.acks, seen.sending), seen.sending.initial_window
    pauses = bool((seen.sending.quiet_us[first + 1 : count] > ALREADY_WAITING_US).any())
    left = ending.sender.exit_us is not None
    if left or pauses or supposed:
        fits = rules_shown_later(evidence, rows, places, seen.flow, initial, pauses)
        if fits := credible(evidence, fits):
            return _explained(seen, flight, growth, fits, places)
    if left:
        at = hystart_exit(rows, places, seen.flow)
        return ending._replace(initial_window=at and implied_initial_window(evidence, at, first, initial))
    is_cut_short = seen.end.reason != "end"  # Then it is still true that no rule had acted.
    if (ending.sender.rules or (pauses and not is_cut_short)) and not outgrows_hystart(
        evidence, rows, places, seen.flow
    ):
        return ending._replace(sender=SenderExit(ending.sender.rules if is_cut_short else (), too_short=True))
    return ending


def _at_once(
    seen: Observations,
    evidence: Evidence,
    growth: Growth,
    rows: Array,
    places: Array,
    pacing: Pacing,
    last_sure: int,
    left_at: int | None,
) -> Ending:
    """Look for an exit that shows at once, where the flight falls short of plain slow start's window and stays so."""
    flight, min_rtt_us = evidence.flight, evidence.min_rtt_us
    if left_at is None and not _ends_short(evidence, last_sure):
        return Ending(seen.end, SenderExit(() if pacing == "bbr-3" else (NO_RULE,)), growth.notices())
    if pacing == "other":
        start = growth.last_filled if left_at is None else left_at
        ceiling, sure = _ceiling(seen, Shortfall(flight, rounds(flight, start, growth.stop)), min_rtt_us)
        if not sure and (fits := credible(evidence, fitting_rules(evidence, rows, places, seen.flow))):
            return _explained(seen, flight, growth, fits, places)
        if ceiling and (sure or left_at is not None):
            notices = growth.notices()
            if not any(notice.code.endswith("-limited") for notice in notices):
                notices.append(Notice("sender-limited", ceiling))
            return Ending(seen.end, SenderExit(), notices)
    if left_at is None:
        return Ending(seen.end, SenderExit(), growth.notices())
    return _unexplained(seen, evidence, growth, left_at, pacing)


def bbr_exit(startup: SlowStartEnd) -> SenderExit:
    """Return BBR's exit. Only its full-pipe test counts, since startup goes on after a pause to measure the RTT."""
    return SenderExit((BBR,), None if startup.window_segments is None else startup.time_us, startup.window_segments)


def _ends_short(evidence: Evidence, last_sure: int) -> bool:
    """Say whether the flight was clearly below the window of plain slow start when the evidence ends."""
    last, time_us = evidence.stop - 1, evidence.flight.time_us
    if last <= last_sure or time_us[last] - time_us[last_sure] < LAG_RTTS * evidence.min_rtt_us:
        return False
    window = evidence.plain[last]
    return bool(evidence.shown[last_sure : last + 1].max() < window - 2 * slack(window))


def _ceiling(seen: Observations, shortfall: Shortfall, min_rtt_us: int) -> tuple[str | None, bool]:
    """Say what else may have held the flight, and whether that lasted long enough to overrule a rule that fits."""
    assert seen.sending
    time_us = shortfall.flight.time_us
    first = int(time_us.searchsorted(seen.sending.bulk_start_us, "right"))
    since = f"From {time_us[shortfall.edges[0]] / 1e6:.3g} s"
    if mbps := shortfall.fixed_rate_mbps(first, seen.flow.mss_bytes, min_rtt_us):
        detail = f"{since} it sent at a fixed {mbps:.3g} Mb/s, as if paced or on a slow interface."
        return detail, shortfall.whole_rounds >= RATE_ROUNDS
    if segments := shortfall.fixed_flight_segments():
        detail = f"{since} its flight stayed at {segments:,} segments."
        return detail, shortfall.whole_rounds >= AMPLE_ROUNDS
    return None, False


def _explained(seen: Observations, flight: Flight, growth: Growth, fits: list[Fit], places: Array) -> Ending:
    """End the replay at the exit of the rules that fit. They lie within an ACK or two, so the first speaks for all."""
    fit, time_us = fits[0], flight.time_us
    # The ACKs that follow are for data already sent, so the replay can take in the next, and each version's exit.
    following = places[min(int(places.searchsorted(fit.departs_at, "right")), len(places) - 1)]
    last = max(int(following), *(other.departs_at for other in fits))
    departed_us, names = int(time_us[fit.departs_at]), tuple(other.rule for other in fits)
    exit_us = None if fit.exits_at is None else int(time_us[fit.exits_at])
    blind = any(departed_us < gap.time_us <= time_us[last] for gap in seen.gaps)
    sender = SenderExit(names, exit_us, fit.window_segments, fit.paced, departed_us if blind else None)
    detail = (
        f"At {departed_us / 1e6:.3g} s, with a window of {growth.windows[fit.departs_at]:,} segments, "
        f"just as {fit.rule} does{' on a paced sender' if fit.paced else ''}."
    )
    end = SlowStartEnd("sender-exit", int(time_us[last]), last + 1)
    return Ending(end, sender, [*growth.notices(before=fit.departs_at), Notice("sender-left-slow-start", detail)])


def _unexplained(seen: Observations, evidence: Evidence, growth: Growth, left_at: int, pacing: Pacing) -> Ending:
    """End the replay at an exit that no rule explains. At `left_at` the sender was last surely in slow start."""
    time_us, min_rtt_us = evidence.flight.time_us, evidence.min_rtt_us
    until_us = int(time_us[left_at] + EXIT_MARGIN_RTTS * min_rtt_us)
    next_rtt = slice(left_at, time_us.searchsorted(until_us + min_rtt_us, "right"))
    window = int(min(growth.windows[left_at], evidence.shown[next_rtt].max()))
    # Another rule, a cached ssthresh and a full buffer all look the same.
    buffer = "send buffer" if seen.flow.origin.has_receive_window else "send buffer or receive window"
    cause = f"No known rule explains that, but a cached ssthresh or a full {buffer} would."
    detail = f"By {until_us / 1e6:.3g} s, with about {window:,} segments in flight. {PACES_AS.get(pacing, cause)}"
    end = SlowStartEnd("sender-exit", until_us, int(time_us.searchsorted(until_us, "right")))
    notices = [*growth.notices(), Notice("sender-left-slow-start", detail)]
    return Ending(end, SenderExit((), int(time_us[left_at]), window), notices)
