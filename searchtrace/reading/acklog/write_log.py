"""A Trace as a log, to feed to a C implementation.

Read back, the full log gives the capture's exits, sender, verdicts, capacity, chokepoint and warning codes. It loses:

- Addresses and the time of day. `exit_frame` counts rows, and that row's `frame` is the capture's packet.
- Whatever follows slow start: the transfer's size, time and resends, a loss after an ECN mark or the sender's own exit,
  the path's later rate, queue and kind of loss, and the `hystart++` row's exit on a sender that ran it.
- `bulk_start_s`, `first_ecn_s`, the details of each warning, and why a capacity is unknown.
- The moment at which a slow start ends without a loss. The last row stands in for it, in `valid_until_s` and
  `headroom_at_least_s`. `goodput_at_loss_mbps` is taken at the closing row, so it can differ too.

`link_bps` and `queue_stood` are the path's at each row. `slow_start_end` and what describes the whole flow are on the
last row. `path_kind` is 1 steady, 2 varying or 3 policed, `proven_bps` is a rate that the flow surely got, and
`climbed_from_bps` is where a queue first stood on a link that climbs; 0 is unknown. A log with no such estimate of the
path gets one from its rows. `early_rtt_us` is a qlog's least RTT before its first data, or 0. `first_loss_us` is -1
with no loss. Up to 0.3.0 it passed over a qlog's needless loss, even one that is the closing row. Users store these
logs, so no code ever changes its meaning.
"""

import numpy as np

from searchtrace.model.arrays import Array, previous
from searchtrace.model.notices import Notice
from searchtrace.model.trace import BBR, NO_RULE, SENDER_RULES, Ending, GrowthKind, StatedPath, Trace
from searchtrace.reading.acklog.log_table import RATE_FIELDS

# The authors' harness reads these by position, into a line of 256 bytes.
AUTHORS = (
    *("now_us", "bytes_acked", "mss", "rtt_us", "tp_deliver_rate", "tp_interval", "tp_delivered", "lost_pkt"),
    *("total_retrans_pkt", "app_limited", "snd_nxt", "sk_pacing_rate", "snd_una", "snd_cwnd"),
)
ENDINGS: tuple[Ending, ...] = ("loss", "ecn", "sender-exit", "end")  # slow_start_end counts them from 1.
# Bit n of warning_bits. Stored logs rely on this order: add at the end.
CARRIED = (
    *("mid-path", "capture-gaps", "coarse-clock", "not-sender-side", "no-handshake", "one-direction", "options-cut"),
    *("sender-left-slow-start", "receive-window-limited", "sender-limited", "slow-growth", "needless-resend"),
    *("shared-path", "mptcp", "clock-jump", "replay-limit"),
    *("truncated-file", "duplicates-dropped", "packets-skipped", "connections-forgotten"),
    *("send-times-recovered", "send-times-unknown", "path-mtu", "other-direction", "predicted"),
    *("path-changed", "not-tcp", "columns-missing"),
    *("no-slow-start", "siftr-estimates", "siftr-gaps", "siftr-late"),
)
RULE_BITS = (NO_RULE, BBR, *SENDER_RULES)  # Bit n of sender_rule_bits
VERDICT_CODES = (None, "early", "at-chokepoint", "late", "unknown")  # Of sender_verdict
RESTART_CODES = (None, False, True)  # Of sender_restarts
GROWTH_CODES: tuple[GrowthKind | None, ...] = (None, "segments", "acks")  # Of sender_growth
INEXACT = {
    *CARRIED[:7],
    "send-times-recovered",
    "send-times-unknown",
    "path-mtu",
    "columns-missing",
    "siftr-estimates",
}  # Those that can make every exit inexact


def log_columns(trace: Trace, path: StatedPath) -> dict[str, Array]:
    """A row for each ACK of slow start. A loss adds a closing row, which repeats the last with lost_pkt 1.

    The authors' programs read by position, so their columns come first and in their order. `path` is carried
    because it rests on ACKs after slow start too.
    """
    rows, closing = trace.valid.copy(), trace.end.reason == "loss"
    if closing:
        rows = np.append(rows, rows[-1:])
        rows[["time_us", "segments", "cwnd_growth"]][-1] = (trace.end.time_us, 0, 0)
    is_last = np.arange(len(rows)) == len(rows) - 1
    delivered = np.cumsum(rows["segments"], dtype=np.int64)
    codes = {n.code for n in (trace.unfit, *trace.notices) if n}  # Also those that are not said, which verdicts read
    loss = trace.loss

    def at_last(value: int | None) -> Array:
        return np.where(is_last, -1 if value is None else value, -1)

    return {
        "now_us": rows["time_us"] + trace.clock_origin_us % 1000,  # hystart-4.19 reads the ms phase.
        "bytes_acked": rows["acked_bytes"],
        "mss": np.full(len(rows), trace.mss_bytes),
        "rtt_us": rows["rtt_us"],
        "tp_deliver_rate": previous(rows["sample_segments"], 0),  # A row shows the last ACK's sample.
        "tp_interval": previous(rows["sample_interval_us"], 0),
        "tp_delivered": delivered + 1,
        "lost_pkt": (is_last & closing).astype(np.int64),
        "total_retrans_pkt": np.maximum(0, -((rows["sent_bytes"] - rows["transmitted_bytes"]) // trace.mss_bytes)),
        "app_limited": rows["app_limited"].astype(np.int64),
        "snd_nxt": rows["sent_bytes"] % 2**32,
        "sk_pacing_rate": rows["pacing_rate"],
        "snd_una": rows["acked_bytes"] % 2**32,
        "snd_cwnd": rows["cwnd_segments"],
        "elapsed_us": rows["time_us"],
        "srtt_us": rows["srtt_us"],
        "bytes_sent": rows["transmitted_bytes"],
        "cwnd_growth": rows["cwnd_growth"],
        "idle_restart": rows["idle_restart"].astype(np.int64),
        "slow_start_end": is_last * (ENDINGS.index(trace.end.reason) + 1),
        "warning_bits": is_last * warning_bits(codes),
        "timed_bytes": rows["timed_bytes"],
        "exact": is_last * int(trace.exact),
        "bulk_start_us": is_last * trace.bulk_start_us,
        "lost_from_bytes": at_last(loss and loss.start_bytes),
        "capacity_bps": is_last * round(path.capacity_mbps * 1e6),
        "unloaded_rtt_ns": is_last * round(path.unloaded_rtt_us * 1e3),
        "proven_bps": is_last * round(path.proven_mbps * 1e6),
        "path_kind": is_last * path.kind,
        "link_bps": np.rint(path.rates_mbps * 1e6).astype(np.int64).take(np.arange(len(rows)), mode="clip"),
        "queue_stood": path.queue_stood.astype(np.int64).take(np.arange(len(rows)), mode="clip"),
        "after_timeout": rows["after_timeout"].astype(np.int64),
        **{name: rows[name].astype(np.int64) for name in RATE_FIELDS},
        "climbed_from_bps": is_last * round(path.climbed_from_mbps * 1e6),
        "sender_is_bbr": is_last * int(trace.sender_is_bbr),
        **{name: is_last * value for name, value in sender_numbers(trace).items()},
        "is_quic": is_last * int(trace.origin.protocol == "quic"),
        "early_rtt_us": is_last * (trace.transfer.early_rtt_us or 0),
        "first_loss_us": at_last(loss and loss.time_us),
        "first_loss_sent_us": at_last(loss and loss.sent_us),
        "frame": np.where(is_last & closing, loss.frame if loss else 0, rows["frame"]),
    }


def warning_bits(codes: set[str]) -> int:
    """Pack those of these codes that a stored table carries."""
    return sum(1 << bit for bit, code in enumerate(CARRIED) if code in codes)


def carried_notices(bits: int) -> list[Notice]:
    """Undo `warning_bits`."""
    return [Notice(code) for bit, code in enumerate(CARRIED) if bits >> bit & 1]


def sender_numbers(trace: Trace) -> dict[str, int]:
    """The evidence for these lies after the log's last row. 0 is none."""
    sender = trace.sender
    return {
        "sender_rule_bits": sum(1 << RULE_BITS.index(rule) for rule in sender.rules if rule in RULE_BITS),
        "sender_exit_us": sender.exit_us or 0,
        "sender_exit_cwnd": sender.window_segments or 0,
        "sender_paced": int(sender.paced),
        "exact_until_us": sender.exact_until_us or 0,
        "sender_verdict": VERDICT_CODES.index(sender.stated_verdict),
        "sender_nanopipes": min(round(1e9 * (sender.stated_pipes or 0)), 1 << 48),
        "sender_initial_cwnd": sender.initial_window or 0,
        "sender_restarts": RESTART_CODES.index(sender.restarts_after_idle),
        "sender_too_short": int(sender.too_short),
        "sender_growth": GROWTH_CODES.index(sender.growth),
    }
