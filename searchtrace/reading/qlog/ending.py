"""A connection's first loss, and where its slow start ended.

Probe timeouts, reordering and lost MTU probes are no loss, unless the stack ends its slow start with a cut for one. If
the log names no lost packet, the loss is the first rise of the stack's loss count, or else the cut of the window or the
resend that follows a hole, which can be a second late.

The sender's own exit is any other fall of the window, a threshold at or below it, or a state later than slow start.
A PATH_CHALLENGE alone only probes a path, so a move that shows in no other way is missed.
"""

from typing import NamedTuple

import numpy as np

from searchtrace.model.arrays import first_true
from searchtrace.model.trace import Ending, Loss, SlowStartEnd
from searchtrace.reading.qlog.connection import APPLICATION, Connection, Moment, Sent
from searchtrace.reading.qlog.notes import Notes

# HyStart++'s conservative phase grows by a quarter of what is acknowledged. One ACK may do so by chance, at a limit.
QUARTER = (0.2, 0.3)
SURE_ACKS = 8
VALIDATION_RTTS = 3  # A path is validated within about this time of a move to it (RFC 9000, 8.2.4).


class FirstLoss(NamedTuple):
    moment: Moment
    packet: Sent


def lost_packets(connection: Connection) -> dict[int, Sent]:
    """Those with STREAM data that no ACK ever covered, though it covered later ones or the sender gave them up."""
    space = connection.spaces[APPLICATION]
    return {
        number: sent
        for number, sent in zip(space.numbers, space.packets, strict=True)
        if sent[3] and (number < space.largest_acked or number in connection.declared)
    }


def first_loss(notes: Notes, lost: dict[int, Sent]) -> FirstLoss | None:
    connection = notes.connection
    if connection.declared:
        number = min(connection.declared, key=connection.declared.__getitem__)
        return FirstLoss(connection.declared[number], lost[number])
    if not lost:
        return None
    # The log names no packet. It may still show the sender act, once an ACK has passed over the first one.
    packet = next(iter(lost.values()))
    passed = first_true(notes.acks["newest_sent"] >= packet[0])
    since = notes.acks["step"][passed] - notes.effects_first if passed is not None else np.inf
    if counted := next((moment for moment in connection.loss_events if moment.step >= since), None):
        return FirstLoss(counted, packet)
    signs = [connection.fall] if connection.fall and connection.fall.step >= since else []
    signs += [
        moment
        for moment, (stream, start, end) in connection.resends
        if moment.time > packet[0] and any(stream is own and start < to and at < end for own, at, to in packet[3])
    ]
    return FirstLoss(min(signs), packet) if signs else None


def as_loss(notes: Notes, found: FirstLoss) -> Loss:
    time, _, _, pieces, sent_bytes, *_ = found.packet
    start_bytes = sent_bytes - sum(end - start for _, start, end in pieces) if sent_bytes else pieces[0][1]
    rebuilt = not _past_limit(notes, found.moment)
    return Loss(notes.until_us(found.moment), found.moment.place, notes.at_us(time), max(start_bytes, 0), rebuilt)


def needless_cut(notes: Notes, end: SlowStartEnd, real: Loss | None) -> Loss | None:
    """The supposed loss for which the stack cut its window in slow start, if that came before any real one."""
    connection = notes.connection
    if end.reason != "loss" or connection.fall is None or (real and real.time_us <= end.time_us):
        return None
    given_up = [FirstLoss(*each) for each in connection.needless if notes.acks_until(each[0]) <= end.acks]
    if not given_up:  # The stack only counts its losses, or the packet held no data.
        return Loss(end.time_us, connection.fall.place)
    last = max(given_up, key=lambda each: each.moment.step)
    return as_loss(notes, last)._replace(time_us=end.time_us)


def _past_limit(notes: Notes, moment: Moment) -> bool:
    return notes.connection.past_limit and moment.place > notes.acks["place"][-1]


def left_before_data(connection: Connection, zero: Moment) -> bool:
    return any(moment and moment.place < zero.place for moment in (connection.exit, connection.fall))


def move(notes: Notes) -> Moment | None:
    """When the sender took another path: as logged, or where its window starts afresh around a PATH_CHALLENGE."""
    connection, fall = notes.connection, notes.connection.fall
    signs = [connection.migration]
    if fall and connection.fell_to <= connection.first_window and not _follows_loss_event(notes, fall):
        near = VALIDATION_RTTS * notes.acks["rtt"][: notes.acks_until(fall) + 1].max()
        if any(abs(time - fall.time) <= near for time in connection.challenges):
            signs.append(fall)
    return min(filter(None, signs), default=None)


def slow_start_end(notes: Notes, loss: FirstLoss | None) -> SlowStartEnd:
    connection = notes.connection
    # In this order where one ACK brings several: an exit or a cut on the ACK of a loss or a mark is only its effect.
    signs: list[tuple[Moment | None, Ending]] = [(loss and loss.moment, "loss"), (connection.mark, "ecn")]
    moved, fall = move(notes), connection.fall
    if fall and connection.bbr_version and not _follows_loss_event(notes, fall):
        fall = None  # BBR's window follows its estimates, and may fall in startup.
    if left := min(filter(None, (connection.exit, fall)), default=None):
        signs.append((left, "loss" if _follows_loss_event(notes, left) else "sender-exit"))
    if moved:  # What comes after it is of the new path.
        signs = [*((moment, reason) for moment, reason in signs if moment and moment < moved), (moved, "end")]
    ends = [
        SlowStartEnd(reason, notes.until_us(moment), notes.acks_until(moment))
        for moment, reason in signs
        if moment and not _past_limit(notes, moment)
    ]
    return min(ends, key=lambda end: end.acks, default=SlowStartEnd("end", int(notes.time_us[-1]), len(notes.acks)))


def _follows_loss_event(notes: Notes, left: Moment) -> bool:
    """A loss that proves needless has cut the window all the same. Some stacks log the cut one ACK late."""
    connection, count = notes.connection, notes.acks_until(left)
    is_cut = connection.fall is not None and notes.acks_until(connection.fall) == count
    return is_cut and any(
        0 <= count - notes.acks_until(moment) <= 1 for moment in connection.loss_events if moment.step <= left.step + 1
    )


def conservative_from_us(notes: Notes, end: SlowStartEnd) -> int | None:
    """When HyStart++'s conservative phase began, as logged or as the window shows."""
    if (logged := notes.connection.conservative) is not None:
        return notes.until_us(logged) if notes.acks_until(logged) <= end.acks else None
    if notes.connection.bbr_version:
        return None
    before, after = (window[: end.acks] for window in notes.windows_bytes)
    grew = np.flatnonzero(after > before)
    share = (after - before)[grew] / np.maximum(notes.acks["packet_bytes"][grew], 1)
    slow = np.append(0, np.cumsum((share > QUARTER[0]) & (share < QUARTER[1])))
    first = first_true(slow[SURE_ACKS:] - slow[:-SURE_ACKS] == SURE_ACKS)
    return None if first is None else int(notes.time_us[grew[first]])
