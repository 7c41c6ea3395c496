"""The sender's settings, where its flights show them: the initial window, and whether it restarts after idle."""

from typing import NamedTuple

import numpy as np

from searchtrace.model.arrays import Array
from searchtrace.model.observations import LEAST_RTO_MARGIN_US, AckColumns, Observations, Sending
from searchtrace.sender.flight import UNCAPPED
from searchtrace.sender.idle import MOST_HALVINGS, timeouts_us
from searchtrace.sender.window import PROBE_SEGMENTS

RTO_DOUBT = 1.1  # The kernel rounds the RTO up to clock ticks, so it may be this much longer than modelled.
RELEASE_RTTS = 0.25  # Data that a window held back leaves this soon after the ACK that opens it, even if paced.
CUT_SHARE = 0.75  # A restart at least halves the window. Offload and pacing hold back far less of a flight.


class Pauses(NamedTuple):
    """These are the pauses that outlasted the RTO."""

    after: Array  # The first ACK after each
    timeouts: Array  # How many RTOs it lasted, with their fraction
    window_limited: Array  # The window is what ended its first flight.


NO_PAUSES = Pauses(np.zeros(0, np.int64), np.zeros(0), np.zeros(0, bool))


class Settings(NamedTuple):
    initial_window: int | None
    restarts_after_idle: bool | None


def settings_of(seen: Observations, acks: AckColumns, sending: Sending, pauses: Pauses, is_bbr: bool) -> Settings:
    """Find the settings. Each is None where no flight shows it, and BBR has no restart."""
    initial = _initial_window(seen, acks, sending, is_bbr)
    if is_bbr or not len(pauses.after):
        return Settings(initial, None)
    flights, halvings = acks.in_flight[pauses.after], (pauses.timeouts / RTO_DOUBT).astype(np.int64)
    # A window grows to twice the largest flight, and by one ACK more.
    most = np.maximum.accumulate(2 * acks.in_flight + acks.segments)[pauses.after - 1]
    above_halved = (halvings > 0) & (flights > (most >> halvings) + PROBE_SEGMENTS)
    # No restart goes below the initial window, so a full window bounds that until the first loss.
    full = pauses.window_limited & (pauses.after < seen.end.acks)
    floor = initial or int(flights[full].min(initial=UNCAPPED))
    if (above_halved & (flights > floor + PROBE_SEGMENTS)).any():
        return Settings(initial, False)
    if not _shows_a_cut(seen, acks, pauses):
        return Settings(initial, None)
    return Settings(floor if (above_halved & full).any() else initial, True)


def _initial_window(seen: Observations, acks: AckColumns, sending: Sending, is_bbr: bool) -> int | None:
    """Return the initial window, or None unless the window is what ended the first response's first flight."""
    first = first_bulk_ack(acks, sending)
    if first >= seen.end.acks or not _window_limited(acks, sending, np.array([first]))[0]:
        return None
    if seen.gaps and seen.gaps[0].time_us <= acks.time_us[first]:
        return None
    if is_bbr:  # It adds all that was acknowledged, even while its window is not in use.
        return max(1, int(acks.outstanding[first] - acks.segments[:first].sum()))
    return sending.initial_window if acks.outstanding[first] >= sending.initial_window else None


def first_bulk_ack(acks: AckColumns, sending: Sending) -> int:
    """Return the first ACK for data that was sent after the opening exchanges."""
    first = int(acks.time_us.searchsorted(sending.bulk_start_us, "right"))
    return int(acks.acked_bytes.searchsorted(acks.acked_bytes[first - 1] if first else 0, "right"))


def idle_pauses(seen: Observations, acks: AckColumns, sending: Sending) -> Pauses:
    (emptied,) = (acks.acked_bytes[:-1] >= acks.sent_bytes[:-1]).nonzero()
    emptied = emptied[(acks.sent_bytes[emptied + 1] > acks.sent_bytes[emptied]) & (acks.acked_bytes[emptied] > 0)]
    if not len(emptied):
        return NO_PAUSES
    after = acks.acked_bytes.searchsorted(acks.acked_bytes[emptied], "right")
    emptied, after = emptied[after < len(acks.time_us)], after[after < len(acks.time_us)]
    last = acks.acked_bytes.searchsorted(acks.acked_bytes[emptied])
    idle_us = _sent_us(acks, after) - _sent_us(acks, last)
    long = (idle_us > LEAST_RTO_MARGIN_US) & (acks.srtt_input_us[after] >= 0)
    after, idle_us = after[long], idle_us[long]
    if not len(after):
        return NO_PAUSES
    timeouts = idle_us / timeouts_us(acks, int(after[-1]) + 1, seen.handshake_rtt_us)[after]
    after, timeouts = after[timeouts > 1], np.minimum(timeouts[timeouts > 1], MOST_HALVINGS)
    return Pauses(after, timeouts, _window_limited(acks, sending, after))


def _shows_a_cut(seen: Observations, acks: AckColumns, pauses: Pauses) -> bool:
    """The window is at least the largest flight since the last pause, unless a loss or a mark has cut it."""
    after = pauses.after
    starts = np.append(0, after)
    least = np.maximum.reduceat(acks.in_flight, starts)[:-1]
    for at, (start, stop) in enumerate(zip(starts, after, strict=False)):
        if stop > seen.end.acks:
            least[at] = _flight_since_cut(seen, acks, int(start), int(stop))
    return bool((pauses.window_limited & (acks.in_flight[after] < CUT_SHARE * least - PROBE_SEGMENTS)).any())


def _flight_since_cut(seen: Observations, acks: AckColumns, start: int, stop: int) -> int:
    if seen.flow.first_ecn_us is not None or "in_recovery" not in seen.stated:  # Later cuts are not known.
        return 0
    (recovering,) = seen.stated["in_recovery"][start:stop].nonzero()
    return int(acks.in_flight[start + (recovering[-1] + 1 if len(recovering) else 0) : stop].max(initial=0))


def _sent_us(acks: AckColumns, at: Array) -> Array:
    sent_us: Array = acks.time_us[at] - np.maximum(acks.srtt_input_us[at], 0)
    return sent_us


def _window_limited(acks: AckColumns, sending: Sending, firsts: Array) -> Array:
    """Say for the first ACK of each flight whether more data was waiting, with room for it at the receiver."""
    due_us = acks.time_us[firsts] + RELEASE_RTTS * np.maximum(acks.srtt_input_us[firsts], 0)
    following = acks.acked_bytes.searchsorted(acks.sent_bytes[firsts], "right")
    known = following < len(acks.time_us)
    limited: Array = known & (_sent_us(acks, following * known) <= due_us)
    # Requests and window updates come as ACKs too, so the flight's last send may lie before an earlier one.
    last_send = acks.sent_bytes.searchsorted(acks.sent_bytes[firsts])
    shown = firsts < len(sending.ran_dry)
    limited[shown] &= ~(sending.ran_dry[last_send[shown]] | sending.at_receive_window[firsts[shown]])
    return limited
