"""The one place where a Trace is made, whatever the input was."""

import numpy as np

from searchtrace.model.ack import ACK_ROW
from searchtrace.model.arrays import Array, head
from searchtrace.model.changed import changed
from searchtrace.model.deliveries import thin_deliveries
from searchtrace.model.notices import CODES, Notice
from searchtrace.model.observations import AckColumns, Observations, Sending
from searchtrace.model.trace import SenderExit, SlowStartEnd, Trace, Transfer
from searchtrace.sender.bbr import Pacing, own_full_pipe, pacing_of, startup_shown_until
from searchtrace.sender.find_responses import find_responses
from searchtrace.sender.flight import Flight, flight_of
from searchtrace.sender.growth import Growth, judge_growth
from searchtrace.sender.host_settings import Pauses, idle_pauses, settings_of
from searchtrace.sender.idle import timeouts_idle, without_false_restarts
from searchtrace.sender.is_paced import paces
from searchtrace.sender.own_exit import Ending, bbr_exit, own_exit
from searchtrace.sender.rates import rate_columns
from searchtrace.sender.slow_start_signs import logged_flight
from searchtrace.sender.window import pacing_rate, smooth_rtt
from searchtrace.sender.window_after_slow_start import later_windows

NO_ROWS = np.zeros(0, ACK_ROW)
STORED = set(ACK_ROW.names or ())
BLOCK_ROWS = 2048  # They stay in the processor's cache while each column is written.


def assemble(seen: Observations, past_loss: bool = True) -> Trace:
    """Make the Trace. Only `acks`, figures and a BBR sender's exit need the ACKs past the first loss."""
    rows, end, of_sender = NO_ROWS, seen.end if seen.sending else seen.end._replace(acks=0), list[Notice]()
    sender, is_bbr, bbr_end, window_from = seen.stated_sender, seen.states_bbr, None, None
    is_paced = None
    transfer = _with_deliveries(seen)  # First, so that its working columns are gone before the rows are made
    if seen.acks:
        acks = seen.acks if past_loss else _until_loss(seen, seen.acks)
        rates = rate_columns(seen, acks)
        pacing = pacing_of(seen, rates)
        is_bbr = pacing == "bbr"
        if is_bbr and acks is not seen.acks:
            acks, rates = seen.acks, rate_columns(seen, seen.acks)
        eightfold_srtt = smooth_rtt(acks.srtt_input_us, seen.handshake_rtt_us)
        columns = {**vars(acks), "srtt_us": eightfold_srtt // 8, **rates}
        sampled = acks.rtt_us > 0
        if seen.sending and not seen.flow.origin.states_exit:
            pauses = idle_pauses(seen, seen.acks, seen.sending)
            initial, restarts = settings_of(seen, seen.acks, seen.sending, pauses, pacing != "other")
            if initial and pacing == "other" and initial != seen.sending.initial_window:
                seen = _starting_with(seen, initial)
            rows, (end, sender, of_sender, _) = _follow_sender(seen, acks, columns, eightfold_srtt, pacing)
            sender = sender._replace(initial_window=initial, restarts_after_idle=restarts)
            if past_loss and pacing == "other" and len(pauses.after):
                window_from = _add_later_windows(rows, seen, pauses, end, sender)
        else:
            rows = _rows(columns | seen.stated, sampled)
        end = _in_rows(end, sampled)
        # The pacing rate follows from the window, so the initial one must be known.
        if seen.opening and sender.initial_window and end.acks and pacing == "other":
            is_paced = paces(seen.opening, rows[: end.acks], seen.flow.mss_bytes)
        if is_bbr:
            shown = _in_rows(startup_shown_until(seen, acks, columns["srtt_us"], end), sampled)
            if seen.flow.origin.kind == "simulation":  # All of its startup is known, past a timeout too.
                shown = SlowStartEnd("end", int(rows["time_us"][-1]), len(rows))
            stated = seen.flow.origin.kind == "exported-log"
            bbr_end = own_full_pipe(rows, seen.flow.mss_bytes, end if stated else shown)
            if not stated:
                sender = bbr_exit(bbr_end)._replace(initial_window=sender.initial_window)

    doubts = _doubts(seen, end, sender)
    unfit = seen.unfit or (None if end.acks else Notice("too-little-data", "A loss comes before the first RTT sample."))
    return Trace(
        **vars(changed(seen.flow, transfer=transfer)),
        acks=rows,
        end=end,
        bulk_start_us=seen.sending.bulk_start_us if seen.sending else 0,
        exact=not doubts and unfit is None,
        notices=(*of_sender, *doubts, *_why_cut(seen.cut, end, doubts), *seen.remarks),
        unfit=unfit,
        sender_is_bbr=is_bbr,
        bbr_end=bbr_end,
        sender=sender,
        window_from=window_from,
        sender_paces=is_paced,
    )


def _starting_with(seen: Observations, initial_window: int) -> Observations:
    assert seen.sending
    return changed(seen, sending=changed(seen.sending, initial_window=initial_window))


def _follow_sender(
    seen: Observations, acks: AckColumns, columns: dict[str, Array], eightfold_srtt: Array, pacing: Pacing
) -> tuple[Array, Ending]:
    """Return the Trace's ACKs, and how the first slow start ended."""
    in_slow_start = head(acks, seen.end.acks) if seen.end.acks < len(acks.time_us) else acks

    def follow(seen: Observations, supposed: bool) -> tuple[Array, Ending]:
        assert seen.sending
        modelled, flight, growth = _model_sender(seen, in_slow_start, seen.sending, eightfold_srtt, pacing)
        rows = _rows(columns | modelled | seen.stated, acks.rtt_us > 0)
        ending = own_exit(seen, flight, growth, rows, pacing, supposed)
        return rows, ending._replace(sender=ending.sender._replace(growth=growth.kind if pacing == "other" else None))

    rows, ending = follow(seen, False)
    if initial := ending.initial_window:
        other_rows, other = follow(_starting_with(seen, initial), True)
        if "hystart" in other.sender.rules:
            *before, left = other.notices
            proviso = f" That supposes a hidden initial window of about {initial:,}."
            return other_rows, other._replace(notices=[*before, Notice(left.code, left.detail + proviso)])
    return rows, ending


def _add_later_windows(
    rows: Array, seen: Observations, pauses: Pauses, end: SlowStartEnd, sender: SenderExit
) -> int | None:
    """Write the window and its restarts past the first slow start, and return the row where that begins."""
    assert seen.acks
    assert seen.sending
    acks, sampled = seen.acks, seen.acks.rtt_us > 0
    start = max(end.acks, int(acks.time_us.searchsorted(sender.exit_us or 0, "right")))
    first = int(np.count_nonzero(sampled[:start]))
    if not seen.flow.origin.has_sends or not 0 < first < len(rows):
        return None
    window = sender.window_segments or int(rows["cwnd_segments"][first - 1] + rows["cwnd_growth"][first - 1])
    if sender.restarts_after_idle is False:
        pauses = pauses._replace(timeouts=0 * pauses.timeouts)
    recovering = seen.stated.get("in_recovery", np.zeros(len(sampled), bool))
    windows, timeouts = later_windows(acks, seen.sending, pauses, recovering, start, window)
    rows["cwnd_segments"][first:] = windows[sampled[start:]]
    rows["idle_restart"][first:] = _since_last_sample(timeouts, sampled)[sampled][first:]
    return first


def _in_rows(end: SlowStartEnd, sampled: Array) -> SlowStartEnd:
    return end._replace(acks=int(np.count_nonzero(sampled[: end.acks])))


def _with_deliveries(seen: Observations) -> Transfer:
    if (acks := seen.acks) is None:
        return seen.flow.transfer
    deliveries = thin_deliveries(acks.time_us, acks.rtt_us, acks.delivered_bytes)
    return changed(find_responses(seen, acks), deliveries=deliveries)


def _until_loss(seen: Observations, acks: AckColumns) -> AckColumns:
    if seen.flow.loss is None:
        return acks
    return head(acks, max(seen.end.acks, int(acks.time_us.searchsorted(seen.flow.loss.time_us, "right"))))


def _model_sender(
    seen: Observations, acks: AckColumns, sending: Sending, eightfold_srtt: Array, pacing: Pacing
) -> tuple[dict[str, Array], Flight, Growth]:
    """Model the sender's state, and judge how its flight grew, on the ACKs before any loss or mark."""
    count, sampled = len(acks.time_us), acks.rtt_us > 0
    eightfold_srtt, min_rtt_us = eightfold_srtt[:count], int(acks.rtt_us[sampled].min())
    idle_timeouts = timeouts_idle(acks, sending, seen.handshake_rtt_us)
    in_flight = acks.in_flight if seen.flow.origin.has_sends else logged_flight(acks, seen.gaps, min_rtt_us)
    flight = flight_of(acks, in_flight, idle_timeouts)
    stated_windows = seen.stated.get("cwnd_segments")
    flight = without_false_restarts(flight, sending, stated_windows)
    growth = judge_growth(flight, sending, min_rtt_us, stated_windows, pacing != "other")
    modelled = {
        "cwnd_segments": growth.windows,
        "cwnd_growth": growth.growths[: count - (seen.end.reason == "ecn")],  # The ACK that echoes a mark adds nothing.
        "pacing_rate": pacing_rate(flight, growth.windows, eightfold_srtt, seen.flow.mss_bytes),
    }
    if np.count_nonzero(flight.idle_timeouts):
        modelled["idle_restart"] = _since_last_sample(flight.idle_timeouts, sampled)
    if seen.timeouts:
        modelled["after_timeout"] = _since_last_sample(np.bincount(seen.timeouts, minlength=count)[:count], sampled)
    return modelled, flight, growth


def _since_last_sample(events: Array, sampled: Array) -> Array:
    """Rules see only the ACKs with a sample, so an event shows on the next of those."""
    shown = np.zeros(len(events), bool)
    shown[sampled] = np.diff(events.cumsum()[sampled], prepend=0) > 0
    return shown


def _rows(columns: dict[str, Array], sampled: Array) -> Array:
    """Make a row of each ACK that gave a sample. A column that stops early leaves zeros."""
    (index,) = sampled.nonzero()
    rows, names = np.zeros(len(index), ACK_ROW), columns.keys() & STORED
    for first in range(0, len(index), BLOCK_ROWS):
        block, places = rows[first : first + BLOCK_ROWS], index[first : first + BLOCK_ROWS]
        for name in names:
            if len(column := columns[name]) >= len(sampled):
                block[name] = column[places]
            else:
                within = places[: places.searchsorted(len(column))]
                block[name][: len(within)] = column[within]
    return rows


def _doubts(seen: Observations, end: SlowStartEnd, sender: SenderExit) -> list[Notice]:
    until_us = sender.exact_until_us or end.time_us
    missed_bytes = sum(gap.size_bytes for gap in seen.gaps if gap.time_us <= until_us)
    doubts = list(seen.doubts)
    if missed_bytes:
        detail = f"{missed_bytes:,} bytes of slow start are missing."
        if seen.cut and seen.cut.code == "capture-gaps" and end.reason == "end":
            detail += f" {seen.cut.detail}"
        doubts.append(Notice("capture-gaps", detail))
    return sorted(doubts, key=lambda notice: list(CODES).index(notice.code))


def _why_cut(cut: Notice | None, end: SlowStartEnd, said: list[Notice]) -> list[Notice]:
    """A limit that slow start did not reach needs no mention."""
    if cut is None or (cut.code in ("replay-limit", "capture-gaps") and end.reason != "end"):
        return []
    return [] if any(notice.code == cut.code for notice in said) else [cut]
