"""An analysis as result rows."""

from collections.abc import Sequence

from searchtrace.evaluate.analysis import Analysis, Outcome
from searchtrace.evaluate.response_rows import response_count
from searchtrace.evaluate.verdict import lost_sent_us, standing_queue_ms, window_fit
from searchtrace.model.columns import RESULT, Row, plain_text, rounded, seconds, utc
from searchtrace.model.trace import SlowStartEnd, Trace
from searchtrace.rules.base import ExitRule, rule_name
from searchtrace.rules.parameters import params_text, title
from searchtrace.sender.replay import drove, is_senders_own, seen_by
from searchtrace.version import __version__

PREDICTED = [column.name for column in RESULT if column.name.startswith("predicted_")]


def identity(name: str, rule: ExitRule) -> Row:
    return {
        "file": plain_text(name),
        "algorithm": rule_name(rule),
        "params": params_text(rule),
        "rule": title(rule),
        "version": __version__,
    }


def result_rows(analysis: Analysis, identities: Sequence[Row] = ()) -> list[Row]:
    """Return a row for each rule. A caller with many flows gives each rule's `identity`, so that it is made once."""
    flow = flow_row(analysis) | {"file": plain_text(analysis.name)}
    if analysis.fit:
        own = [
            _outcome_columns(analysis, result, flow["warnings"])
            if isinstance(result, Outcome)
            else {"status": "error", "error": str(result)}
            for result in analysis.results
        ]
    else:
        own = [{"status": "unfit", "reason": analysis.notices[0].message}] * len(analysis.rules)
    identities = identities or [identity("", rule) for rule in analysis.rules]
    return [{**named, **flow, **row} for named, row in zip(identities, own, strict=True)]


def flow_row(analysis: Analysis) -> Row:
    """Fill the columns that are the same for every rule."""
    trace, path = analysis.trace, analysis.path
    row: Row = {**trace.endpoints._asdict(), "warnings": ";".join(n.code for n in analysis.notices) or None}
    row["protocol"] = trace.origin.protocol
    if trace.origin.has_addresses:
        row["start_utc"] = utc(trace.clock_origin_us)
    if not analysis.fit:
        return row
    shared = path.source in ("estimated", "varying") and trace.has("shared-path")
    row |= {
        "valid_until_s": seconds(trace.end.time_us),
        "valid_until_reason": trace.end.reason,
        "bulk_start_s": seconds(trace.bulk_start_us) if trace.origin.has_sends else None,
        "mss_bytes": trace.mss_bytes,
        "initial_rtt_ms": int(trace.acks["rtt_us"][0]) / 1e3,
        "min_rtt_ms": analysis.min_rtt_us / 1e3,
        "first_ecn_s": seconds(trace.first_ecn_us),
        "capacity_mbps": rounded(path.capacity_mbps),
        "capacity_source": "flow-share" if shared else path.source,
        "capacity_unknown": path.why_unknown or None,
        "unloaded_rtt_ms": rounded(path.unloaded_rtt_us and path.unloaded_rtt_us / 1e3),
        "chokepoint_s": seconds(analysis.time_us(path.chokepoint_index)),
        "sender_rule": ";".join(analysis.sender.names) or None,
        "sender_exit_s": seconds(analysis.sender.exit_us),
        "sender_exit_cwnd_segments": analysis.sender.window_segments,
        "sender_exit_bdp_ratio": rounded(analysis.sender.pipes),
        "sender_verdict": analysis.sender.verdict,
        "sender_initial_window_segments": trace.sender.initial_window,
        "sender_restarts_after_idle": trace.sender.restarts_after_idle,
        "sender_growth": trace.sender.growth,
        "resent_packets": trace.transfer.resent_packets,
        "resent_segments": trace.transfer.resent_segments,
        "resent_after_loss": trace.transfer.resent_after_loss,
    }
    if download := trace.download:
        size_bytes, duration_us = download
        row |= {"transfer_bytes": size_bytes, "transfer_s": seconds(duration_us)}
        row["transfer_mbps"] = rounded(8 * size_bytes / duration_us)
        row["responses"] = response_count(trace)
    if loss := trace.loss:
        row |= {"first_loss_s": seconds(loss.time_us), "first_loss_frame": loss.frame}
        row["first_loss_sent_s"] = seconds(loss.sent_us)
        before = int(trace.acks["time_us"].searchsorted(loss.time_us, "right"))
        if before and loss.rebuilt:
            row["goodput_at_loss_mbps"] = rounded(float(analysis.delivery.goodput_mbps(before - 1)))
    return row


def _outcome_columns(analysis: Analysis, outcome: Outcome, warnings: str | None) -> Row:
    trace, done = analysis.trace, outcome.replay
    row: Row = outcome.judgement._asdict() | {"reason": (done.exit.reason if done.exit else done.why_not) or None}
    if done.action_index is not None:
        action = trace.acks[done.action_index]
        row |= {"first_action_s": seconds(action["time_us"]), "first_action_frame": int(action["frame"])}
    if done.exit and done.exit_index is not None:
        row |= _exit_columns(analysis, done.exit_index, done.exit.cwnd_segments)
        row["trigger"] = done.exit.trigger or None
    if outcome.rule.for_bbr and trace.bbr_end:
        row |= _on_bbr_sender(trace, trace.bbr_end, analysis.time_us(done.exit_index))
    elif is_senders_own(trace, outcome.rule):  # It slowed the sender long before, so no plain slow start is beside it.
        row["valid_until_s"] = seconds(trace.sender.exit_us)
        row |= {"cwnd_before_exit_segments": row.get("exit_cwnd_segments"), "headroom_at_least_s": None}
    elif drove(trace, outcome.rule):
        end = seen_by(trace, outcome.rule).end
        row |= {"valid_until_s": seconds(end.time_us), "valid_until_reason": end.reason, "headroom_at_least_s": None}
    if not trace.origin.shows_loss:  # A loss may have come at any time, so not even a bound holds.
        row["headroom_at_least_s"] = None
    if found := outcome.range:
        row |= {"exit_low_s": seconds(found.low_us), "exit_high_s": seconds(found.high_us)}
        row["exit_share"] = rounded(found.exit_share)
    for name in PREDICTED if outcome.predicted else ():
        value = getattr(outcome.predicted, name.removeprefix("predicted_"))
        row[name] = rounded(value) if isinstance(value, float) else value
    row["warnings"] = ";".join(filter(None, [warnings, *analysis.own_codes(outcome)])) or None
    return row


def _on_bbr_sender(trace: Trace, end: SlowStartEnd, exit_us: int | None) -> Row:
    """Fill the columns that differ in BBR's startup, whose window is not modelled and which a loss does not end."""
    row: Row = {"valid_until_s": seconds(end.time_us), "valid_until_reason": end.reason}
    if exit_us is None:
        return row
    row |= {"cwnd_before_exit_segments": None, "headroom_at_least_s": None}
    loss_us = trace.loss.time_us if trace.loss and trace.loss.time_us <= end.time_us else None
    if loss_us is None or loss_us < exit_us or trace.end.reason != "loss":
        row |= dict.fromkeys(("headroom_s", "headroom_rtts", "headroom_exit_rtts"))
        if (room_us := (loss_us or end.time_us) - exit_us) > 0:
            row["headroom_at_least_s"] = seconds(room_us)
    if loss_us is not None and loss_us < exit_us:  # Holes stall the cumulative ACK, and then make it leap.
        row |= dict.fromkeys(("goodput_mbps", "goodput_low_mbps", "goodput_high_mbps", "utilization"))
    return row


def _exit_columns(analysis: Analysis, index: int, window_after: int | None) -> Row:
    trace, path, ack = analysis.trace, analysis.path, analysis.trace.acks[index]
    window = int(ack["cwnd_segments"]) if window_after is None else window_after
    goodput_mbps = float(analysis.delivery.goodput_mbps(index))
    row: Row = {
        "exit_s": seconds(ack["time_us"]),
        "exit_frame": int(ack["frame"]),
        "exit_cwnd_segments": window,
        "cwnd_before_exit_segments": int(ack["cwnd_segments"]),
        "goodput_mbps": rounded(goodput_mbps),
    }
    row["exit_rtt_ms"] = int(ack["rtt_us"]) / 1e3
    row["goodput_low_mbps"], row["goodput_high_mbps"] = map(rounded, analysis.delivery.range_mbps(index))
    if pipe_bytes := path.pipe_bytes_at(ack["time_us"]):
        row["utilization"] = rounded(goodput_mbps / float(path.rate_mbps_at(ack["time_us"])))
        row["exit_bdp_ratio"] = rounded(window * trace.mss_bytes / pipe_bytes)
        row["window_fit"] = window_fit(row["exit_bdp_ratio"])
        row["exit_queue_ms"] = rounded(standing_queue_ms(path, ack["time_us"], window * trace.mss_bytes))
    if (sent_us := lost_sent_us(trace)) is not None:
        row["avoids_loss"] = int(ack["time_us"]) < sent_us
    room_us = max(0, trace.end.time_us - int(ack["time_us"]))
    if trace.end.reason != "loss":
        return row | {"headroom_at_least_s": seconds(room_us)}
    return row | {
        "headroom_s": seconds(room_us),
        "headroom_rtts": rounded(room_us / analysis.min_rtt_us),
        "headroom_exit_rtts": rounded(room_us / int(ack["rtt_us"])),
    }
