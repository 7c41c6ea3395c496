"""Each output column, declared once. The DataFrames, CSV, JSON and the reference page follow from these."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any, NamedTuple, TypeAlias

from searchtrace.model.ack import ACK_FIELDS
from searchtrace.model.errors import UsageError

Row: TypeAlias = dict[str, Any]  # A missing key or None means unknown.


class Column(NamedTuple):
    name: str
    kind: type = str
    unit: str = ""
    meaning: str = ""


def _declare(*columns: tuple[str, type, str, str]) -> tuple[Column, ...]:
    return tuple(Column(*column) for column in columns)


FILE = Column("file", str, "", "The input; for a rotated capture, its first part")
RESENT_SEGMENTS = Column(
    "resent_segments", int, "segments", "Measured: resends in the whole capture. An offloaded packet holds several"
)
PROTOCOL = Column("protocol", str, "", "Of the recording: tcp or quic")
RULE = Column("rule", str, "", "The rule's name, and any parameters that differ from its defaults")
CAPACITY = Column(
    "capacity_mbps", float, "Mb/s", "Payload rate of the bottleneck; if it varies, when first full or after a climb"
)
ENDS = _declare(
    ("src", str, "", "Address of the end that sent more"),
    ("sport", int, "", "Its port"),
    ("dst", str, "", "Address of the other end"),
    ("dport", int, "", "Its port"),
)
RESULT = _declare(
    FILE,
    *ENDS,
    ("start_utc", str, "", "Time zero: when the recorded sender's first payload byte was captured"),
    ("algorithm", str, "", "The rule's name"),
    ("params", str, "", "All its parameters, in the form that -a takes"),
    ("status", str, "", "exited, loss-first, censored, no-exit, unfit or error"),
    ("verdict", str, "", "early, at-chokepoint, late or unknown"),
    ("exact", bool, "", "False if the rule would already have changed what was sent, or an input is approximated"),
    ("reason", str, "", "Why the rule did or did not exit"),
    ("exit_s", float, "s", "The ACK on which the rule ends slow start"),
    ("exit_frame", int, "", "That ACK's packet number; in an ACK log, its data row; in a qlog, its event"),
    ("exit_low_s", float, "s", "Earliest exit under --jitter-us"),
    ("exit_high_s", float, "s", "Latest exit under --jitter-us"),
    (
        "first_action_s",
        float,
        "s",
        "When the rule first changes the window: HyStart++'s conservative phase, BEST's estimate, or the exit",
    ),
    ("first_action_frame", int, "", "That ACK's packet number"),
    (
        "exit_cwnd_segments",
        int,
        "segments",
        "The window that the rule leaves slow start with, after any rollback or target",
    ),
    ("exit_bdp_ratio", float, "", "That window over the pipe: the path's rate at that moment times the unloaded RTT"),
    ("goodput_mbps", float, "Mb/s", "Bytes acknowledged in the RTT before the exit, over that RTT"),
    ("utilization", float, "", "Goodput at exit over the path's rate at that moment"),
    ("headroom_s", float, "s", "First loss minus exit, where that loss ended slow start"),
    ("headroom_rtts", float, "RTTs", "The same in minimum RTTs"),
    ("headroom_exit_rtts", float, "RTTs", "The same in the exit ACK's RTT"),
    ("headroom_at_least_s", float, "s", "From the exit to valid_until_s, where no loss ended slow start"),
    (
        "first_loss_s",
        float,
        "s",
        "First resend that is no probe and was not needless; in a qlog, any that ended slow start",
    ),
    ("first_loss_frame", int, "", "Its packet number"),
    ("first_loss_sent_s", float, "s", "When the lost segment was first sent"),
    ("goodput_at_loss_mbps", float, "Mb/s", "Goodput at the last ACK before the first loss"),
    ("valid_until_s", float, "s", "No exit is reported after this"),
    ("valid_until_reason", str, "", "loss, ecn, sender-exit or end"),
    ("bulk_start_s", float, "s", "Where the download begins, after TLS or a request"),
    ("mss_bytes", int, "bytes", "Payload of a full segment"),
    ("initial_rtt_ms", float, "ms", "First RTT sample on data"),
    ("min_rtt_ms", float, "ms", "Least RTT sample up to valid_until_s; in a qlog, the handshake's too"),
    CAPACITY,
    ("chokepoint_s", float, "s", "First ACK of slow start with a whole pipe in flight"),
    ("warnings", str, "", "Warning codes, joined by ;"),
    ("error", str, "", "Why the file could not be read, or what the rule raised"),
    ("version", str, "", "Of searchtrace"),
    ("trigger", str, "", "Which test fired; for HyStart train, rtt-rose or min-rtt-fell"),
    ("verdict_reason", str, "", "The comparison behind the verdict"),
    ("cwnd_before_exit_segments", int, "segments", "The window at the exit ACK, before any rollback or target"),
    ("exit_share", float, "", "Share of the replays under --jitter-us that exited"),
    ("first_ecn_s", float, "s", "First ACK that echoed a congestion mark"),
    ("capacity_source", str, "", "estimated (a steady path), varying, policed, flow-share (on a shared path) or given"),
    ("capacity_unknown", str, "", "Why capacity is empty"),
    ("unloaded_rtt_ms", float, "ms", "Mean RTT with the flow's own queue taken out"),
    (
        "sender_exit_cwnd_segments",
        int,
        "segments",
        "Measured: the window with which the recorded sender left slow start; rough if sender_rule is empty",
    ),
    ("transfer_bytes", int, "bytes", "Measured: bytes acknowledged in the whole capture"),
    (
        "transfer_s",
        float,
        "s",
        "Measured: from the connection's first packet until they were; in a log, from time zero",
    ),
    ("transfer_mbps", float, "Mb/s", "Measured: the one over the other"),
    ("resent_packets", int, "", "Measured: data packets resent in the whole capture"),
    ("resent_after_loss", int, "", "Measured: those packets resent within 7 s of the first loss"),
    ("exit_rtt_ms", float, "ms", "The RTT sample at the exit"),
    ("window_fit", str, "", "exit_bdp_ratio in a word: under (below 0.75), fits or over (above 3)"),
    ("goodput_low_mbps", float, "Mb/s", "Least goodput on any ACK within 2% of an RTT of the exit"),
    ("goodput_high_mbps", float, "Mb/s", "The greatest"),
    (
        "sender_rule",
        str,
        "",
        "Each rule that explains the recorded sender, joined by ;, or none or bbr; empty if unknown",
    ),
    ("sender_exit_s", float, "s", "Measured: when it left slow start. That rule's ACK, or else an estimate"),
    ("sender_exit_bdp_ratio", float, "", "Measured: its window then, over the pipe"),
    ("sender_verdict", str, "", "Its own exit, judged like a rule's"),
    (
        "responses",
        int,
        "",
        "Measured: how many stretches the recorded sender had data in. `flows --responses` lists them",
    ),
    PROTOCOL,
    RULE,
    ("sender_initial_window_segments", int, "segments", "Measured: empty unless the first flight filled it"),
    ("sender_restarts_after_idle", bool, "", "Measured: whether a pause cuts its window; empty if no pause shows that"),
    ("avoids_loss", bool, "", "False if the first lost segment had already been sent at the exit; empty with no loss"),
    ("exit_queue_ms", float, "ms", "The standing queue that the window at the exit implies"),
    ("sender_growth", str, "", "Measured: what its slow start counts, segments or acks; empty if no round shows that"),
    (
        "predicted_status",
        str,
        "",
        "Where the replay cannot tell the exit: exited, loss-first or no-exit, in most simulated runs",
    ),
    ("predicted_reason", str, "", "Why the rule did or did not exit in the simulation, or why nothing is predicted"),
    ("predicted_exit_s", float, "s", "The median exit of the runs"),
    ("predicted_exit_low_s", float, "s", "Low end of a range meant to hold nine real flows in ten"),
    ("predicted_exit_high_s", float, "s", "Its high end"),
    ("predicted_goodput_mbps", float, "Mb/s", "The median goodput at that exit"),
    ("predicted_verdict", str, "", "early, at-chokepoint, late or unknown, as in a replay"),
    (
        "predicted_headroom_rtts",
        float,
        "RTTs",
        "From the exit, replayed or predicted, to the first loss of a sender that goes on in slow start",
    ),
    (
        "predicted_headroom_at_least_s",
        float,
        "s",
        "In its place where the queue's size is unknown: a lower bound, from the most that was seen queued",
    ),
    ("predicted_avoids_loss", bool, "", "As avoids_loss, for a predicted exit; empty if the queue's size decides it"),
    ("predicted_exit_queue_ms", float, "ms", "As exit_queue_ms, for a predicted exit"),
    RESENT_SEGMENTS,
)
FLOWS = _declare(
    *ENDS,
    ("payload_bytes", int, "bytes", "Sent by src, resent bytes included"),
    ("resent_packets", int, "", "Data packets that start below the highest byte sent, without copies and probes"),
    ("packets", int, "", "In both directions"),
    ("start_utc", str, "", "The connection's first packet"),
    ("duration_s", float, "s", "Until its last packet"),
    ("unfit", str, "", "Empty if the flow can be replayed; else the warning code that says why not"),
    ("warnings", str, "", "Its other warning codes, joined by ;"),
    FILE,
    PROTOCOL,
    RESENT_SEGMENTS,
)
LIMITED_BY = Column(
    "limited_by",
    str,
    "",
    "What took most of total_s: application (server_s and application_s), slow-start, path, policer, loss, "
    "receive-window, send-buffer or unknown",
)
PARTS = _declare(
    ("slow_start_s", float, "s", "The part in which the window was still too small for the path"),
    ("path_s", float, "s", "The part that the path's rate, queue and delay took"),
    ("policer_s", float, "s", "The part lost to a policer's drops, and to the window that they left"),
    ("loss_s", float, "s", "The part lost to other drops, and to the window that they left"),
    ("receiver_s", float, "s", "The part in which the receiver's window held the sender back"),
    ("send_buffer_s", float, "s", "The part in which Linux's largest send buffer did"),
    ("application_s", float, "s", "The part in which data was in flight, but the server left its window unused"),
    ("unknown_s", float, "s", "The part whose cause the transport does not show, as under HTTP/2's flow control"),
)
RESPONSES = _declare(
    FILE,
    *ENDS,
    ("response", int, "", "Its number in the flow, from 1"),
    ("start_s", float, "s", "When its first byte was sent"),
    ("bytes", int, "bytes", "Its size, as far as it was acknowledged; TLS and HTTP framing included"),
    ("busy_s", float, "s", "The time in which some of it was unacknowledged"),
    ("idle_before_s", float, "s", "Since the last one's end; 0 if they overlap, and empty for the first"),
    ("first_flight_segments", int, "segments", "Sent before any of it was acknowledged, short ones included"),
    ("restarted", bool, "", "Whether the recorded sender cut its window for the pause before it"),
    ("resends", int, "segments", "How much of it was sent again"),
    LIMITED_BY,
    ("requested_s", float, "s", "When its request had arrived; empty if none shows"),
    ("total_s", float, "s", "From then, or else from its first byte, until its last was acknowledged or the abort"),
    ("aborted", bool, "", "Whether the client closed or reset before the end"),
    ("server_s", float, "s", "The part of total_s in which the server had nothing unacknowledged, and sent nothing"),
    *PARTS,
)
CLIENTS = _declare(
    ("client", str, "", "Its address, or under --by prefix its network, whose times are sums over the addresses"),
    ("connections", int, "", "Those that it opened, with or without a response"),
    ("responses", int, "", "On all of them"),
    ("bytes", int, "bytes", "Of those responses, as far as they were acknowledged"),
    ("aborts", int, "", "Responses before whose end it closed or reset"),
    ("waiting_s", float, "s", "The time in which any of its connections had a response's data unacknowledged"),
    ("server_s", float, "s", "The time in which it waited only for the server"),
    ("min_rtt_ms", float, "ms", "The least RTT of its connections"),
    ("peak_queue_ms", float, "ms", "The longest queue that one of them met, if that one showed the path's rate"),
    ("capacity_mbps", float, "Mb/s", "The path's rate, from the largest of them that showed it"),
    ("resent_share", float, "", "Resent segments over the segments of its responses"),
    LIMITED_BY,
    ("total_s", float, "s", "The time in which it waited for any response; server_s and the parts below add up to it"),
    *PARTS,
    ("addresses", int, "", "How many the row stands for"),
    ("start_utc", str, "", "When its first request arrived"),
    FILE,
)
ACKS = (
    Column("frame", int, "", ACK_FIELDS["frame"].meaning),
    Column("time_s", float, "s", ACK_FIELDS["time_us"].meaning),
    *(
        Column(name, int, ACK_FIELDS[name].unit, ACK_FIELDS[name].meaning)
        for name in (
            *("acked_bytes", "sent_bytes", "rtt_us", "srtt_us", "cwnd_segments", "cwnd_growth"),
            *("segments", "transmitted_bytes", "pacing_rate"),
        )
    ),
    Column("valid", bool, "", "Whether a replay uses this ACK. Past that, the window is given only if the flow pauses"),
    *(
        Column(name, int, ACK_FIELDS[name].unit, ACK_FIELDS[name].meaning)
        for name in ("round", "delivered_segments", "in_flight_segments", "sample_segments", "sample_interval_us")
    ),
    Column("idle_restart", bool, "", ACK_FIELDS["idle_restart"].meaning),
    *(
        Column(name, bool, "", ACK_FIELDS[name].meaning)
        for name in ("after_timeout", "app_limited", "sample_app_limited", "in_recovery")
    ),
    *(
        Column(name, int, ACK_FIELDS[name].unit, ACK_FIELDS[name].meaning)
        for name in ("lost_segments", "lost_ranges", "mss_bytes")
    ),
    Column("lost", int, "", "1 from the first loss on, and 0 before it"),
    Column("flow_facts", str, "", "In the first row: what searchtrace needs of the whole flow to read the table back"),
)
SPECTRUM = _declare(
    FILE,
    *ENDS,
    ("status", str, "", "oscillation, none or too-short"),
    ("frequency_hz", float, "Hz", "Of the main oscillation"),
    ("period_rtts", float, "RTTs", "Its period in minimum RTTs"),
    ("amplitude_ms", float, "ms", "Half of its swing"),
    ("reason", str, "", "The evidence"),
)
PATH = _declare(
    FILE,
    *ENDS,
    ("path_kind", str, "", "steady, varying, policed or unknown"),
    CAPACITY,
    ("capacity_at_least_mbps", float, "Mb/s", "A lower bound: proven_mbps, unless that is over the capacity"),
    ("unloaded_rtt_ms", float, "ms", "Mean RTT without the flow's own queue"),
    ("unloaded_rtt_spread_ms", float, "ms", "Its standard deviation"),
    ("queue_bytes", int, "bytes", "Payload waiting at the bottleneck when its drops began; empty if they never did"),
    ("queue_at_least_bytes", int, "bytes", "A lower bound: peak_queue_bytes, unless that is over queue_bytes"),
    ("loss_kind", str, "", "Of the first loss: overflow, early (an AQM), policer, random, none or unknown"),
    ("reason", str, "", "The evidence"),
    ("warnings", str, "", "The flow's warning codes, joined by ;"),
    PROTOCOL,
    ("policer_bytes", int, "bytes", "The payload that a policer's full bucket lets through; empty with no policer"),
    ("shared", bool, "", "Whether other traffic was seen to share the bottleneck; empty if the flow cannot tell"),
    ("mean_rate_mbps", float, "Mb/s", "A varying link's mean rate where it was seen; of any other, the capacity"),
    ("proven_mbps", float, "Mb/s", "The highest rate that the flow surely got, if only for an RTT"),
    ("peak_queue_bytes", int, "bytes", "The most that was seen queued"),
    ("start_mbps", float, "Mb/s", "On a link that climbed as it was pushed: its rate when a queue first stood"),
    ("doubling_at_most_s", float, "s", "The fastest that its rate was seen to double; a faster sender may get more"),
)
RATES = _declare(
    ("time_s", float, "s", "When data passed the bottleneck: its ACK's arrival less the unloaded RTT"),
    ("rate_mbps", float, "Mb/s", "From then until the next row"),
    ("seen", bool, "", "A queue stood, so this is the link's own rate. Otherwise it is an estimate"),
)
DOWNLOADS = _declare(
    FILE,
    *ENDS,
    ("size_mb", float, "MB", "A download size"),
    (
        "download_s",
        float,
        "s",
        "Measured: from the connection's first packet until that size, or up to 1% more, was acknowledged",
    ),
)
_OF_RESULT = {column.name: column for column in RESULT}
WHATIF = _declare(
    FILE,
    *ENDS,
    *(_OF_RESULT[name] for name in ("start_utc", "algorithm", "params")),
    RULE,
    ("size_mb", float, "MB", "A download size. Several are milestones of one transfer of the largest"),
    ("status", str, "", "predicted, declined, unfit or error"),
    ("reason", str, "", "Why it was declined or unfit"),
    ("predicted_s", float, "s", "Median time from the connection's first packet until that size is acknowledged"),
    ("predicted_low_s", float, "s", "Low end of a range meant to hold nine real flows in ten"),
    ("predicted_high_s", float, "s", "Its high end"),
    ("predicted_resends", int, "segments", "Median resent in the whole transfer, which is of the largest size"),
    ("predicted_resends_low", int, "segments", "Low end of their range"),
    ("predicted_resends_high", int, "segments", "Its high end"),
    ("predicted_exit_s", float, "s", "Median exit, from time zero; empty if most runs have none"),
    ("predicted_exit_cwnd_segments", int, "segments", "Median window at that exit"),
    ("predicted_peak_rtt_ms", float, "ms", "Median of each run's greatest RTT"),
    ("recorded_s", float, "s", "Measured: the recorded sender's time for that size, or up to 1% more"),
    ("recorded_resends", int, "segments", "Measured: in the whole capture, whatever its size"),
    (
        "self_check_error",
        float,
        "",
        "The recorded sender, simulated: its busy time over the measured one, less 1",
    ),
    ("same_exit_check_error", float, "", "The same, with a rule's sender made to leave at the window where it did"),
    *(_OF_RESULT[name] for name in ("warnings", "error", "version")),
    PROTOCOL,
    ("sender", str, "", "The sender as --sender spells it, with the settings that were asked for and change something"),
    ("path", str, "", "A typed path, as --path spells it; empty for one fitted to a flow"),
    ("path_mbps", float, "Mb/s", "The simulated rate, if known; where it varies, its mean or what it climbed to"),
    ("path_rtt_ms", float, "ms", "Its unloaded RTT"),
    ("responses", int, "", "Measured: how many the flow had. Empty where a size was given in their place"),
    ("response", int, "", "With --responses: the one that this row is for, from 1. size_mb is then its size"),
    ("recorded_busy_s", float, "s", "Measured: the time in which a response had data unacknowledged"),
    ("predicted_busy_s", float, "s", "The median of that time in the simulation"),
    ("predicted_busy_low_s", float, "s", "Low end of its range"),
    ("predicted_busy_high_s", float, "s", "Its high end"),
    ("predicted_rival_share", float, "", "What rivals delivered meanwhile, over what they would have alone"),
    ("resent_segments", int, "segments", "As recorded_resends, but empty in older files, where that counts packets"),
    (
        "self_check_resends",
        int,
        "segments",
        "The recorded sender, simulated: its resends, to set beside recorded_resends",
    ),
)
WHATIF_STATUSES = ("predicted", "declined", "unfit", "error")
WHATIF_SUMMARY = _declare(
    RULE,
    ("size_mb", float, "MB", "The download size; where each flow has its own, their median"),
    ("runs", int, "", "Flows in the group"),
    *((f"n_{name}", int, "", f"Those with status {name}") for name in WHATIF_STATUSES),
    ("predicted_s_q1", float, "s", "Lower quartile of predicted_s, over the flows that have one"),
    ("predicted_s_median", float, "s", "Their median"),
    ("predicted_s_q3", float, "s", "Their upper quartile"),
    ("predicted_change_median", float, "", "Median change where self-checks hold; of busy time if there are pauses"),
    ("predicted_resends_median", float, "segments", "Median of predicted_resends"),
    ("recorded_s_median", float, "s", "Measured: median of recorded_s over the same flows"),
    ("self_check_error_median", float, "", "Median size of their self_check_error, whatever its sign"),
    ("predicted_busy_s_median", float, "s", "Median of predicted_busy_s"),
)
STATUSES = ("exited", "loss-first", "censored", "no-exit", "unfit", "error")
VERDICTS = ("early", "at-chokepoint", "late", "unknown")
COUNTS = {status: f"n_{status.replace('-', '_')}" for status in STATUSES}
SHARES = {verdict: f"{verdict.replace('-', '_')}_share" for verdict in VERDICTS}
JUDGED_SHARES = {verdict: f"{verdict.replace('-', '_')}_of_judged" for verdict in VERDICTS if verdict != "unknown"}
QUARTILES = {"exit_s": "s", "goodput_mbps": "Mb/s", "headroom_rtts": "RTTs"}
SUMMARY = _declare(
    RULE,
    ("runs", int, "", "Flows in the group"),
    *((COUNTS[name], int, "", f"Flows with status {name}") for name in STATUSES),
    *((SHARES[name], float, "", f"Verdict {name}, of the flows that were replayed") for name in VERDICTS),
    *(
        (f"{name}_{part}", kind, "" if part == "n" else unit, meaning)
        for name, unit in QUARTILES.items()
        for part, kind, meaning in (
            ("n", int, f"Flows that have {name}"),
            ("q1", float, "Their lower quartile"),
            ("median", float, "Their median"),
            ("q3", float, "Their upper quartile"),
        )
    ),
    ("n_judged", int, "", "Flows with a verdict other than unknown"),
    *((share, float, "", f"Verdict {name}, of those; empty without any") for name, share in JUDGED_SHARES.items()),
    ("n_predicted", int, "", "Flows whose status and verdict are predicted, because the replay cannot tell them"),
    ("n_too_late", int, "", "Exits at the chokepoint that come too late to avoid the loss"),
    ("in_time_of_judged", float, "", "Exits at the chokepoint that are shown not to, of the flows with a verdict"),
    (
        "in_time_at_most_of_judged",
        float,
        "",
        "The same, with the predicted exits for which an unknown queue decides it",
    ),
    ("exit_queue_ms_n", int, "", "Flows that have exit_queue_ms"),
    ("exit_queue_ms_q1", float, "ms", "Their lower quartile"),
    ("exit_queue_ms_median", float, "ms", "Their median"),
    ("exit_queue_ms_q3", float, "ms", "Their upper quartile"),
    *(
        (f"{name}_n_predicted", int, "", f"How many of the values of {name} are predicted")
        for name in (*QUARTILES, "exit_queue_ms")
    ),
)
COMPARISON = _declare(
    ("value", str, "", "What is compared"),
    RULE,
    ("baseline", str, "", "The rule that it is set against"),
    ("pairs", int, "", "Flows on which both have the value"),
    ("left_out", int, "", "The group's other flows"),
    ("median_difference", float, "", "Median over the pairs of the rule's value less the baseline's, in its unit"),
    ("difference_low", float, "", "Low end of its 95% interval; empty with fewer than 6 pairs"),
    ("difference_high", float, "", "Its high end"),
    ("wins", int, "", "Pairs in which the rule is better; empty if neither direction is better"),
    ("losses", int, "", "Pairs in which it is worse; empty likewise"),
    ("ties", int, "", "Pairs in which the two are equal"),
    ("kind", str, "", "replayed; mixed, if some of its values are predicted; or predicted, for the rows of whatif"),
    ("left_out_why", str, "", "How many were left out for each cause, joined by ;"),
    ("better", str, "", "Which direction wins: higher or lower; empty if neither does"),
    ("higher", int, "", "Pairs in which the rule's value is the higher"),
    ("lower", int, "", "Pairs in which it is the lower"),
    ("p_value", float, "", "Of the two-sided sign test on those two counts; empty with fewer than 6 pairs"),
    ("rule_median", float, "", "The rule's own median over the pairs"),
    ("baseline_median", float, "", "The baseline's"),
    ("rule_mean", float, "", "The rule's mean over the pairs; for at_chokepoint and in_time, its share"),
    ("baseline_mean", float, "", "The baseline's"),
    ("median_change", float, "", "Median of the rule's value over the baseline's, less 1; empty if a baseline is 0"),
    ("inexact_pairs", int, "", "Pairs in which either replay is not exact"),
    ("size_mb", float, "MB", "Of a predicted download; empty where each flow has its own"),
    ("note", str, "", "Why there is no interval"),
    ("rule_total", float, "", "The rule's sum over the pairs; empty unless the value is a download's time or resends"),
    ("baseline_total", float, "", "The baseline's"),
    ("total_change", float, "", "The first over the second, less 1; empty if the baseline's is 0"),
    (
        "total_change_low",
        float,
        "",
        "Low end of its 95% interval; empty unless 6 pairs differ and 6 baselines are over 0",
    ),
    ("total_change_high", float, "", "Its high end"),
    ("rule_p95", float, "", "The 95th percentile of the rule's values over the pairs"),
    ("baseline_p95", float, "", "The baseline's"),
    ("rule_resends", float, "segments", "Beside a predicted time of whole transfers: the rule's resends in all pairs"),
    ("baseline_resends", float, "segments", "The baseline's"),
    (
        "conclusion",
        str,
        "",
        "By signs and totals: better, worse, higher, lower, mixed, same, unclear or within-error",
    ),
    ("predicted_pairs", int, "", "Pairs in which either value is predicted"),
    ("rule_n_predicted", int, "", "Pairs in which the rule's is"),
    ("baseline_n_predicted", int, "", "Pairs in which the baseline's is"),
)
LIMIT_SHARES = {
    limit: f"{limit.replace('-', '_')}_time_share"
    for limit in ("path", "slow-start", "loss", "policer", "receive-window", "send-buffer", "application", "unknown")
}
# These describe all of a server's traffic, so only the whole host's rows of advice have them.
SERVER_FACTS = _declare(
    ("capture_start_utc", str, "", "Measured: the first packet. From here on, only the whole host's rows have values"),
    ("capture_end_utc", str, "", "Measured: the last packet"),
    ("not_tcp_share", float, "", "Measured: the share of the captured bytes that is not TCP; empty for logs"),
    ("measured_flows", int, "", "Measured: all flows, whether or not they were predicted"),
    ("measured_bytes", int, "bytes", "Measured: what they carried"),
    ("measured_clients", int, "", "Measured: their distinct client addresses"),
    ("measured_networks", int, "", "Measured: the /24 and /48 networks of those addresses"),
    ("rtt_p10_ms", float, "ms", "Measured: the 10th percentile of the flows' minimum RTTs"),
    ("rtt_p50_ms", float, "ms", "Measured: their median"),
    ("rtt_p90_ms", float, "ms", "Measured: their 90th percentile"),
    ("sampled_flows", int, "", "The flows that were tried; fewer than measured_flows only with --sample"),
    ("measured_waiting_s", float, "s", "Measured: the time in which a client had data unacknowledged, summed"),
    ("measured_server_s", float, "s", "Measured: the further time in which a client waited only for the server"),
    ("measured_handshake_s", float, "s", "Measured: the further time in which it waited only for a handshake"),
    ("measured_responses", int, "", "Measured: the responses of the flows that were tried"),
    *(
        (name, float, "", f"Measured: the share of those responses' time that is put down to {limit}")
        for limit, name in LIMIT_SHARES.items()
    ),
    ("recorded_rules", str, "", "The rules that the hosts run now, the commonest first, joined by ;"),
    ("recorded_rule_hosts", str, "", "How many hosts run each of them, joined by ;"),
    ("recorded_sender", str, "", "The present settings, as most flows show them, in the form that --sender takes"),
    ("flows_showing_rule", int, "", "Flows that show their rule. If none does, recorded_rules is assumed"),
    ("flows_against_rule", int, "", "Those of them that do not fit their host's rule"),
    ("unexplained_exit_share", float, "", "Flows that left slow start where no known rule would"),
    ("self_check_p90", float, "", "The relative error that nine self-checks in ten stay within"),
    ("left_out_flow_share", float, "", "The share of the flows that could not be predicted"),
    ("left_out_byte_share", float, "", "Their share of the bytes"),
    ("left_out_causes", str, "", "A code for each cause of that, the commonest first, joined by ;"),
    ("left_out_sentences", str, "", "A sentence for each cause, with its shares, joined by a vertical bar"),
    ("input_warnings", str, "", "What went wrong with the input files, in sentences joined likewise"),
)
VISIT_KINDS = {  # Each kind of visit, as --by visit names it and in words
    "download": "single downloads",
    "burst": "bursts of many objects",
    "chunks": "paced chunks",
    "calls": "calls to an application",
    "stream": "replies that the server paces",
    "small": "small exchanges",
}
ADVICE = _declare(
    ("flows", int, "", "Predicted flows of the group, whose names come first; the whole host's are all"),
    ("responses", int, "", "Their responses"),
    ("clients", int, "", "Their distinct addresses"),
    ("left_out", int, "", "Flows of the group that could not be predicted"),
    ("rule", str, "", "The candidate's rule; recorded keeps each flow's own"),
    ("sender", str, "", "Its sender, in the form that --sender takes; recorded changes no setting"),
    (
        "busy_change",
        float,
        "",
        "The clients' predicted waiting time over that with the recorded sender, less 1, from the runs' means",
    ),
    ("busy_change_low", float, "", "Low end of its 95% interval, which allows for the choice of candidate and group"),
    ("busy_change_high", float, "", "Its high end"),
    ("p95_change", float, "", "The same change in the 95th percentile of response times"),
    ("faster_share", float, "", "Flows whose visit gets faster by more than the model's error"),
    ("slower_share", float, "", "Flows whose visit gets slower by as much"),
    ("resent_share", float, "", "Predicted resends over the segments of data"),
    ("recorded_resent_share", float, "", "The same, as measured"),
    ("peak_queue_ms", float, "ms", "Mean over flows of the longest predicted wait in the queue"),
    ("predicted_busy_s", float, "s", "The clients' waiting time: each visit's median over its runs, summed"),
    ("predicted_p50_s", float, "s", "Median response time"),
    ("predicted_p95_s", float, "s", "Its 95th percentile"),
    ("recommended", bool, "", "True on one row of each group"),
    ("reason", str, "", "Why it is, or is not"),
    ("weak_evidence", bool, "", "The group has fewer than 6 clients, so its figures hold for those only"),
    (
        "resent_rise_high",
        float,
        "",
        "The upper end of the 95% interval for the rise in resent_share; the limit is on it",
    ),
    ("visits", int, "", "The visits that the predicted flows belong to"),
    ("recorded_busy_s", float, "s", "Measured: their clients' waiting time. Parallel connections count once"),
    ("untouched_share", float, "", "Measured: the share of those clients' whole time in handshakes and the server"),
    *(
        column
        for kind, words in VISIT_KINDS.items()
        for column in (
            (f"{kind}_busy_share", float, "", f"Measured: the share of recorded_busy_s in {words}"),
            (f"{kind}_busy_change", float, "", "The busy_change of those visits; empty if there are none"),
        )
    ),
    ("advised_settings", str, "", "On a recommended row: what to set, in sentences joined by a vertical bar"),
    *SERVER_FACTS,
)
BEFORE_AFTER = _declare(
    ("before_responses", int, "", "Responses from before that have their like after"),
    ("after_responses", int, "", "And the reverse"),
    ("before_clients", int, "", "The distinct addresses of the first"),
    ("after_clients", int, "", "Of the second"),
    ("before_busy_s", float, "s", "Measured: the clients' waiting in those. Parallel connections count once"),
    ("after_busy_s", float, "s", "The same after, weighted to the mix of responses from before"),
    ("measured_busy_change", float, "", "The second over the first, less 1"),
    ("measured_busy_change_low", float, "", "Low end of its 95% interval"),
    ("measured_busy_change_high", float, "", "Its high end"),
    ("before_p95_s", float, "s", "The 95th percentile of those responses' busy times"),
    ("after_p95_s", float, "s", "The same after, weighted likewise"),
    ("measured_p95_change", float, "", "The second over the first, less 1"),
    ("measured_p95_change_low", float, "", "Low end of its 95% interval; empty with under 60 clients or flows a side"),
    ("measured_p95_change_high", float, "", "Its high end"),
    ("interval_over", str, "", "clients; flows if a side has fewer than 6 clients; empty if it has fewer than 6 flows"),
    ("before_resends", float, "segments", "Resends in those responses"),
    ("after_resends", float, "segments", "The same after, weighted likewise"),
    ("before_matched_share", float, "", "Those responses' share of the group's bytes before"),
    ("after_matched_share", float, "", "And after"),
    ("unmatched_responses", int, "", "Responses of either side with no like on the other"),
    ("untimed_flows", int, "", "Flows of either side that have no response, or are unfit"),
    ("advised", str, "", "The rule and sender that the advice recommends for the group"),
    ("predicted_busy_change", float, "", "The advice's busy_change"),
    ("predicted_busy_change_low", float, "", "Low end of its interval"),
    ("predicted_busy_change_high", float, "", "Its high end"),
    (
        "gain_came",
        str,
        "",
        "yes, more, less, costly, no or unclear; empty if no gain was predicted, or not_as_advised is set",
    ),
    ("not_as_advised", str, "", "How the senders after the change differ from the advised one, where flows show it"),
    ("measured_resent_rise", float, "", "Resends over the segments of data: the share after, less the share before"),
    ("measured_resent_rise_low", float, "", "Low end of its 95% interval"),
    ("measured_resent_rise_high", float, "", "Its high end"),
    ("resends_within_limit", str, "", "yes or no if that interval is all within or past --max-resent-rise; or unclear"),
)
TRIAL = _declare(
    ("role", str, "", "tuning, or held-out for the test of the winner"),
    ("is_default", bool, "", "Whether the others are set against this rule and sender"),
    ("aim", str, "", "What the sweep ranked by: download or resends"),
    ("max_resent_rise", float, "", "The share of the data that its winner might add in resends"),
    ("mean_busy_s", float, "s", "Time in responses, as a mean over the runs"),
    ("busy_spread_s", float, "s", "The standard error of its difference from the default's"),
    ("resent_share", float, "", "Predicted resends over the segments of data, as a mean over the runs"),
    ("resent_spread", float, "", "The standard error of its difference from the default's"),
)
TUNING = (*WHATIF, *TRIAL)
OF_ADVICE = ("busy_change", "recommended")  # Only advice has both.
OF_TUNING = ("role", "resent_share")  # Only a simulated sweep has both.
PANDAS_TYPES: dict[type, Any] = {str: "string", int: "Int64", float: "float64", bool: "boolean"}
GRID_PREFIX = "grid_"  # A sweep adds a column for each parameter that it varies.


def kind_of(names: Iterable[object]) -> tuple[Column, ...]:
    """Tell from the names of a table's columns whether it is ADVICE, TUNING, WHATIF or RESULT."""
    present = set(names)
    if present.issuperset(OF_ADVICE):
        return ADVICE
    if "verdict" in present:
        return RESULT
    if present.issuperset(OF_TUNING):
        return TUNING
    return WHATIF if "predicted_s" in present else RESULT


def label_collision(name: str) -> UsageError:
    return UsageError(f"The label '{name}' collides with a result column. Call it '{{my_{name}}}', say.")


def with_labels(labels: Iterable[str], columns: tuple[Column, ...] = RESULT) -> tuple[Column, ...]:
    """Put the labels after `file`, which is the first column. None of them may have the name of a column."""
    names = list(labels)
    for name in names:
        if any(column.name == name.lower() for column in columns):
            raise label_collision(name)
    return (FILE, *map(Column, names), *columns[1:])


def rounded(value: float | None) -> float | None:
    """Round to six significant digits, so that every format holds the same number."""
    return None if value is None else float(f"{value:.6g}")


def seconds(time_us: float | None) -> float | None:
    return None if time_us is None else int(time_us) / 1e6


def utc(clock_us: int) -> str:
    return (datetime(1970, 1, 1) + timedelta(microseconds=clock_us)).isoformat("T", "microseconds") + "Z"


def plain_text(name: str) -> str:
    """Make a file name fit to store, even if it is not valid UTF-8."""
    return name.encode("utf-8", "backslashreplace").decode()
