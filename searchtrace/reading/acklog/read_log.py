"""A log gives the same observations as a capture. What it cannot give stays empty."""

from dataclasses import replace

import numpy as np

from searchtrace.model import limits
from searchtrace.model.arrays import Array, commonest, first_true, head, previous
from searchtrace.model.deliveries import as_drops
from searchtrace.model.errors import InputError
from searchtrace.model.notices import Notice, too_little_data
from searchtrace.model.observations import INITIAL_WINDOW, AckColumns, Observations, Sending, in_recovery
from searchtrace.model.progress import AFTER_LOSS_US, thin_progress
from searchtrace.model.trace import Endpoints, FlowFacts, Loss, Origin, SenderExit, SlowStartEnd, StatedPath, Transfer
from searchtrace.reading.acklog.faults import Holes, check_clock, find_holes, unlogged_bytes
from searchtrace.reading.acklog.log_table import RATE_FIELDS, Columns, read_columns
from searchtrace.reading.acklog.write_log import (
    AUTHORS,
    ENDINGS,
    GROWTH_CODES,
    INEXACT,
    RESTART_CODES,
    RULE_BITS,
    VERDICT_CODES,
    carried_notices,
)
from searchtrace.reading.sources.source import Source

LATE_START_SEGMENTS = 100  # No first ACK covers this many.
Log = dict[str, Array]


def read_log(source: Source) -> Observations:
    with source.open() as stream:
        try:
            return observe_log(read_columns(source, stream))
        except InputError as error:
            raise InputError(f"{source.name}: {error}") from None


def observe_log(columns: Columns, checks_rows: bool = True) -> Observations:
    """With `checks_rows`, look for a clock in other units and for missing rows. That needs the sender's own counts."""
    log, mss_bytes = columns.values, commonest(columns.values["mss"])
    origin, lost = _origin(columns), first_true(log["lost_pkt"] > 0)
    acks = _acks(columns, mss_bytes, checks_rows and not origin.states_exit, lost)
    # What an exported log says of the whole flow. One that has lost its last row says nothing.
    last = {name: int(log[name][-1]) for name in log} if origin.states_exit and log["slow_start_end"][-1] else {}
    end, loss = SlowStartEnd("end", int(acks.time_us[-1]), len(acks.time_us)), None
    if lost is not None:
        end = SlowStartEnd("loss", int(acks.time_us[lost]), lost)
        loss = _loss(last, end)
    elif last.get("slow_start_end", 0) > 1:
        end = end._replace(reason=ENDINGS[last["slow_start_end"] - 1])
    holes = Holes() if origin.states_exit or not checks_rows else _holes(log, acks, end.acks + 1)
    if holes.usable_rows:
        end = SlowStartEnd("end", int(acks.time_us[holes.usable_rows - 1]), holes.usable_rows)
        loss = loss and loss._replace(rebuilt=False)
    transfer = replace(
        _transfer(columns, acks, lost),
        stated_path=_stated_path(log, last, acks.time_us),
        drops=_drops(log, acks, holes.usable_rows),
        early_rtt_us=last.get("early_rtt_us") or None,
        unlogged_bytes=0 if origin.states_exit else unlogged_bytes(acks, holes.usable_rows, mss_bytes),
    )
    clock_origin_us = int(log["now_us"][0] - acks.time_us[0])
    carried = carried_notices(last.get("warning_bits", 0))
    if columns.cut_short and Notice("truncated-file") not in carried:
        carried.append(Notice("truncated-file"))
    if loss is None and Notice("columns-missing") in carried:  # Its table may have had no column for losses.
        origin = origin._replace(shows_loss=False)
    doubts = [notice for notice in carried if notice.code in INEXACT and not last.get("exact")]
    limit = Notice("replay-limit", f"The limit is {limits.REPLAY_PACKETS:,} rows.") if columns.past_limit else None
    return Observations(
        FlowFacts(origin, Endpoints(), clock_origin_us, mss_bytes, loss, None, transfer),
        head(acks, holes.usable_rows) if holes.usable_rows else acks,
        _sending(log, acks, mss_bytes, last.get("bulk_start_us", 0)) if end.acks else None,
        end,
        stated=recovery_columns(log, acks, mss_bytes) | _stated(log, origin, end.acks),
        logged_samples=logged_samples(log),
        states_bbr=bool(last.get("sender_is_bbr")),
        stated_sender=stated_sender(last),
        unfit=_unfit(acks, mss_bytes, end),
        doubts=tuple(doubts),
        remarks=tuple(notice for notice in carried if notice not in doubts),
        gaps=holes.gaps,
        cut=holes.cut or limit,
    )


def _loss(last: dict[str, int], end: SlowStartEnd) -> Loss:
    """At the row that marks it. An older export of a qlog may describe a later loss, which did not end slow start."""
    told = {name: value for name, value in last.items() if value >= 0}
    if last.get("first_loss_us", end.time_us) != end.time_us:
        told = {}
    return Loss(end.time_us, end.acks + 1, told.get("first_loss_sent_us"), told.get("lost_from_bytes"))


def _drops(log: Log, acks: AckColumns, rows: int | None) -> Array:
    """The kernel marks a segment lost when one sent just after it arrives, which is the one that the row timed.

    A mark lasts only until the repair, about an RTT. So one that first shows after a stretch with no rows is new too.
    """
    newly = np.maximum(log["lost_pkt"] - previous(log["lost_pkt"], 0), 0)
    resent = np.diff(log.get("total_retrans_pkt", 0 * newly), prepend=0)
    # What was lost and also repaired while no row was written shows only as resends, and cannot be placed.
    unplaced = np.maximum(resent - newly, 0)[acks.time_us - previous(acks.time_us, 0) > acks.rtt_us]
    placed = np.flatnonzero(newly[:rows])
    if unplaced.sum() > newly.sum():  # The rest are no fair sample.
        placed = placed[:0]
    return as_drops((acks.time_us - acks.rtt_us)[placed], newly[placed])


def _holes(log: Log, acks: AckColumns, rows: int) -> Holes:
    windows = log["snd_cwnd"][:rows] if "snd_cwnd" in log else None
    return find_holes(head(acks, rows), windows, int(log["mss"].max()))


def _stated_path(log: Log, last: dict[str, int], time_us: Array) -> StatedPath | None:
    if not last.keys() >= {"path_kind", "capacity_bps", "unloaded_rtt_ns", "proven_bps", "link_bps", "queue_stood"}:
        return None
    figures = last["capacity_bps"] / 1e6, last["unloaded_rtt_ns"] / 1e3, last["proven_bps"] / 1e6
    series = time_us, log["link_bps"] / 1e6, log["queue_stood"] != 0
    return StatedPath(last["path_kind"], *figures, *series, last.get("climbed_from_bps", 0) / 1e6)


def stated_sender(last: dict[str, int]) -> SenderExit:
    rules = tuple(rule for bit, rule in enumerate(RULE_BITS) if last.get("sender_rule_bits", 0) >> bit & 1)
    return SenderExit(
        rules,
        last.get("sender_exit_us") or None,
        last.get("sender_exit_cwnd") or None,
        bool(last.get("sender_paced")),
        last.get("exact_until_us") or None,
        VERDICT_CODES[last.get("sender_verdict", 0)],
        last.get("sender_nanopipes", 0) / 1e9 or None,
        last.get("sender_initial_cwnd") or None,
        RESTART_CODES[last.get("sender_restarts", 0)],
        bool(last.get("sender_too_short")),
        GROWTH_CODES[last.get("sender_growth", 0)],
    )


def _origin(columns: Columns) -> Origin:
    log = columns.values
    # Written from a capture, which showed more than the log does. It stops with slow start.
    if all(name in log for name in ("slow_start_end", "cwnd_growth", "snd_cwnd", "sk_pacing_rate")):
        is_quic = "is_quic" in log and log["is_quic"][-1]
        return Origin("exported-log", has_whole_transfer=False, states_exit=True, protocol="quic" if is_quic else "tcp")
    if _is_short_export(log):
        return Origin("log", has_whole_transfer=False)
    has_flag = "app_limited" in log and "slow_start_end" not in log
    return Origin("log", has_app_limited=has_flag, has_whole_transfer=not columns.past_limit)


def _is_short_export(log: Log) -> bool:
    """It stops with slow start, and its sequence numbers count from zero, where a kernel's start at random."""
    if log.keys() != set(AUTHORS) or log["lost_pkt"][:-1].any():
        return False
    return bool((log["snd_una"] == log["bytes_acked"] % 2**32).all())


def _acks(columns: Columns, mss_bytes: int, checks_clock: bool, lost: int | None) -> AckColumns:
    log = columns.values
    rtt_us = np.maximum(log["rtt_us"], 1)
    acked = columns.rising("bytes_acked") + log["bytes_acked"][0]
    first_sent = max(INITIAL_WINDOW * mss_bytes, acked[0])
    if "snd_una" in log:
        first_sent = acked[0] + (log["snd_nxt"][0] - log["snd_una"][0]) % 2**32
    sent = columns.rising("snd_nxt") + first_sent
    if (bad := first_true((sent - acked > 1 << 31) | ((acked > sent) & ("snd_una" in log)))) is not None:
        raise columns.refuse(bad, "snd_nxt does not fit bytes_acked and snd_una. Check those columns")
    if checks_clock and acked[0] <= LATE_START_SEGMENTS * mss_bytes:
        check_clock(log["now_us"][:lost], rtt_us[:lost], acked[:lost], sent[:lost])
    time_us = columns.rising("now_us") + int(log.get("elapsed_us", rtt_us)[0])
    delivered = columns.rising("tp_delivered") + max(log["tp_delivered"][0] - 1, 0)  # It counts the SYN.
    segments, advances = np.minimum(np.diff(delivered, prepend=0), 1 << 20), acked > previous(acked, 0)
    outstanding = np.maximum(0, -((previous(acked, 0) - sent) // mss_bytes))
    # SACKed segments are delivered and not yet acknowledged. Short segments also put the count of delivered
    # ones ahead of the bytes, so only the lead gained since the cumulative ACK last moved counts.
    lead = np.maximum(0, previous(np.cumsum(segments) + acked // -mss_bytes, 0))
    sacked = lead - np.maximum.accumulate(np.where(previous(advances, True), lead, 0))
    return AckColumns(
        frame=np.arange(1, len(acked) + 1),
        time_us=time_us,
        rtt_us=rtt_us,
        srtt_input_us=rtt_us,
        acked_bytes=acked,
        sent_bytes=sent,
        transmitted_bytes=log.get("bytes_sent", sent + log.get("total_retrans_pkt", 0) * mss_bytes).copy(),
        timed_bytes=log.get("timed_bytes", np.where(advances, acked, 0)).copy(),  # A kernel logs no SACK blocks.
        segments=segments,
        delivered_bytes=np.maximum.accumulate(_delivered_bytes(acked, delivered, log["lost_pkt"], mss_bytes)),
        outstanding=outstanding,
        in_flight=np.maximum(0, outstanding - np.maximum(sacked, 0)),
    )


def _delivered_bytes(acked: Array, delivered: Array, lost: Array, mss_bytes: int) -> Array:
    """Until a loss, the bytes acknowledged. From there on a log counts SACKed data only in segments."""
    if (first := first_true(lost > 0)) is None:
        return acked
    # SACKs come before the loss is marked, so count from the last ACK that had none.
    clean = int(acked.searchsorted(acked[first]))
    counted: Array = acked[clean] + (delivered - delivered[clean]) * mss_bytes
    return np.append(acked[:clean], counted[clean:])


def _sending(log: Log, acks: AckColumns, mss_bytes: int, bulk_start_us: int) -> Sending:
    drained = previous(acks.acked_bytes >= acks.sent_bytes, False)
    sent_us = acks.time_us - acks.rtt_us
    # The kernel marks the first flight application-limited as a matter of course.
    ran_dry = (log.get("app_limited", 0) != 0) & (acks.acked_bytes > 2 * INITIAL_WINDOW * mss_bytes)
    return Sending(
        initial_window=int(log["snd_cwnd"][0]) if "snd_cwnd" in log else INITIAL_WINDOW,
        bulk_start_us=bulk_start_us,
        at_receive_window=np.zeros(len(sent_us), bool),
        ran_dry=ran_dry,
        idle_us=drained * (sent_us - previous(sent_us, 0)),
        quiet_us=drained * (sent_us - previous(acks.time_us, 0)),
    )


def _stated(log: Log, origin: Origin, in_slow_start: int) -> Log:
    as_logged = ("srtt_us", "app_limited", "idle_restart", "after_timeout")
    stated: Log = {name: log[name] for name in as_logged if name in log}
    if "snd_cwnd" in log:
        stated["cwnd_segments"] = log["snd_cwnd"][:in_slow_start]
    if "sk_pacing_rate" in log:
        stated["pacing_rate"] = log["sk_pacing_rate"][:in_slow_start] & (2**63 - 1)  # -1 is "unlimited".
    if origin.states_exit:
        stated["cwnd_growth"] = log["cwnd_growth"][:in_slow_start]
        stated |= {name: log[name] for name in RATE_FIELDS if name in log}
    return {name: column.copy() for name, column in stated.items()}  # A view would keep the whole log in memory.


def _transfer(columns: Columns, acks: AckColumns, lost: int | None) -> Transfer:
    log, time_us = columns.values, acks.time_us
    progress, payload_bytes = thin_progress(time_us, acks.acked_bytes, acks.sent_bytes), int(acks.transmitted_bytes[-1])
    if "total_retrans_pkt" not in log or "slow_start_end" in log or _is_short_export(log):
        return Transfer(progress, None, payload_bytes)
    resent, after_loss = log["total_retrans_pkt"], 0
    if lost:
        after_loss = int(resent[time_us.searchsorted(time_us[lost] + AFTER_LOSS_US, "right") - 1] - resent[lost - 1])
    resent_us = time_us[resent > previous(resent, 0)]
    if columns.past_limit:
        return Transfer(progress, None, payload_bytes, resent_us=resent_us)
    total = int(resent[-1])  # The kernel counts segments, and a log does not show how offload packed them.
    return Transfer(progress, None, payload_bytes, total, after_loss, resent_us, resent_segments=total)


def _unfit(acks: AckColumns, mss_bytes: int, end: SlowStartEnd) -> Notice | None:
    if acks.acked_bytes[0] > LATE_START_SEGMENTS * mss_bytes:
        return Notice("no-handshake", f"The log's first row is already at byte {acks.acked_bytes[0]:,}.")
    lost_at_once = None if end.acks else Notice("too-little-data", "The first row already reports a loss.")
    return too_little_data(int(acks.sent_bytes[-1]), mss_bytes) or lost_at_once


def logged_samples(log: Log) -> Log:
    """The kernel logs an ACK before it takes that ACK's sample, so the sample is on the next row."""
    if "tp_deliver_rate" not in log or "tp_interval" not in log:
        return {}
    segments, interval_us = log["tp_deliver_rate"], log["tp_interval"]
    samples = {"sample_segments": np.append(segments[1:], 0)}
    known = samples["sample_segments"] > 0
    if "app_limited" in log and "slow_start_end" not in log:
        samples["sample_app_limited"] = np.append(log["app_limited"][1:] != 0, False)
    # It keeps the last sample in place of none, or of a lower one that is application-limited.
    known[:-1] &= (np.diff(segments) != 0) | (np.diff(interval_us) != 0)
    return samples | {"sample_interval_us": np.append(interval_us[1:], 0) * known}


def recovery_columns(log: Log, acks: AckColumns, mss_bytes: int) -> Log:
    """Return an Ack's fields on recovery. `lost_pkt` falls as losses are repaired, so it is only a lower bound."""
    marked = log["lost_pkt"]
    newly = np.maximum(marked - previous(marked, 0), 0)
    if not len(rises := np.flatnonzero(newly)):
        return {}
    lost = np.maximum(np.cumsum(newly), log.get("total_retrans_pkt", 0) * (np.arange(len(newly)) >= rises[0]))
    balance = acks.transmitted_bytes // mss_bytes - previous(np.cumsum(acks.segments), 0) - lost
    first = rises[0]
    counted = np.maximum(balance - balance[first] + acks.in_flight[first] - lost[first], 0)
    return {
        "in_flight_segments": np.append(acks.in_flight[:first], np.minimum(counted, acks.in_flight)[first:]),
        "in_recovery": in_recovery(acks, rises, acks.sent_bytes[rises], np.append(marked[1:] > 0, False)),
        "lost_segments": lost,
        "lost_ranges": np.cumsum(newly > 0),
    }
