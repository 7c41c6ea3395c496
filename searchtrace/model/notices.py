"""Warnings. Each code is declared here once; the reference page is generated from this table."""

from dataclasses import dataclass

# code -> (what happened, what to do), in one sentence each
CODES = {
    "not-sender-side": (
        "The capture was taken at the receiver, so its RTTs are not the sender's.",
        "Capture at the sender; if this is the sender, with all the delay on its own interface, use 'analyze --force'.",
    ),
    "mid-path": (
        "Part of the path lies between the sender and the capture point.",
        "Capture at the sender, and put any emulated delay on another machine.",
    ),
    "send-times-recovered": (
        "Packets were captured later than TCP sent them, so send times were recovered, to about 1 ms.",
        "For exact exits, put the delay and the queue on another machine or namespace.",
    ),
    "send-times-unknown": (
        "A queue seems to lie before the capture point, so RTTs are too short and exits may be wrong.",
        "Turn TCP timestamps on (net.ipv4.tcp_timestamps=1), or move the shaper to another machine.",
    ),
    "path-mtu": (
        "Segments too large for the path were resent smaller, so that round is approximate, but has no loss.",
        "Set the sender's MTU to the path's, or clamp the MSS.",
    ),
    "no-handshake": (
        "The connection's start is missing, so the start of slow start is unknown.",
        "Start tcpdump before the transfer, and give all the parts of a rotated capture together.",
    ),
    "one-direction": (
        "Only one direction of the connection was captured.",
        "Use a filter that keeps both, such as 'tcp port 5201', on an interface that carries both.",
    ),
    "too-little-data": (
        "The flow carries too little data for any rule to act.",
        "Capture a longer download, or choose another flow with --flow.",
    ),
    "sender-left-slow-start": (
        "The recorded sender left slow start by itself, so the replay ends there.",
        "That is normal, and what a replay cannot tell is predicted.",
    ),
    "receive-window-limited": (
        "The receiver's window held growth back, so the plateau is not the path's capacity.",
        "Raise the receiver's buffer (Linux: net.ipv4.tcp_rmem) to several bandwidth-delay products.",
    ),
    "sender-limited": (
        "The application, the send buffer or a rate limit held growth back, so the plateau is not the path's capacity.",
        "To fill the path, record one long download with no rate limit and a larger net.ipv4.tcp_wmem.",
    ),
    "slow-growth": (
        "The recorded sender's window grows exponentially, but does not double each round as Linux's does.",
        "SEARCH assumes doubling and may fire early; record a Linux sender to compare the rules.",
    ),
    "needless-resend": (
        "Data was resent although it had arrived, which counts as a loss only if a QUIC sender cut its window for it.",
        "The sender may have slowed for a moment; look for reordering or delay spikes on the path.",
    ),
    "shared-path": (
        "Other bulk flows ran at the same time, so capacity is this flow's share at most.",
        "Record one flow at a time, or give the link's rate with --capacity.",
    ),
    "mptcp": (
        "This is one subflow of a Multipath TCP connection, whose scheduler also shapes its growth.",
        "Use --flow all for the other subflows, or record plain TCP.",
    ),
    "loss-before-chokepoint": (
        "A loss that no exit rule could have prevented ended slow start before the path was full.",
        "Leave this flow out when comparing rules, or look for random loss or a small queue.",
    ),
    "capture-gaps": (
        "The recording missed packets, which give no RTT sample and are not counted as loss.",
        "Capture with tcpdump -s 128 -B 65536, or for a kernel log raise log_buf_len.",
    ),
    "columns-missing": (
        "The table lacks columns, so its exits are marked as estimates.",
        "Log those too, and name them with --map; cwnd_segments gives the sender's own window in place of a model's.",
    ),
    "truncated-file": (
        "The file ends inside a record, so only the whole ones were used.",
        "Stop tcpdump with Ctrl-C or SIGTERM, and check the disk and the copy.",
    ),
    "coarse-clock": (
        "The capture's clock ticks too slowly for this RTT, so samples and exits are rough.",
        "Capture on a system with microsecond timestamps.",
    ),
    "options-cut": (
        "The snap length cut off TCP options, so SACK blocks are hidden, and the MSS and window scale may be guessed.",
        "Capture with tcpdump -s 128, or more inside tunnels.",
    ),
    "duplicates-dropped": (
        "Some packets were captured more than once, and the copies were dropped.",
        "Capture on one interface rather than with -i any.",
    ),
    "packets-skipped": (
        "Some packets were damaged, fragmented or cut short, and could not be used.",
        "'searchtrace flows' counts them by reason.",
    ),
    "not-tcp": (
        "Much of the capture's traffic is not TCP, and no result covers that part.",
        "'searchtrace flows' counts its packets by kind; for QUIC, which is UDP, give the server's qlogs.",
    ),
    "connections-forgotten": (
        "The capture holds more connections than are tracked at once, so short ones are not listed.",
        "Filter the capture by port or host to list them.",
    ),
    "not-rebuilt": (
        "This flow, one of many, looks fit to replay but was not rebuilt, so its other warnings are not known.",
        "Use 'flows --rebuild-all' or 'analyze --flow all'.",
    ),
    "clock-jump": (
        "The capture's clock jumped, so nothing is reported after that.",
        "Keep NTP from stepping the clock while capturing.",
    ),
    "replay-limit": (
        "The flow is longer than the part that is rebuilt ACK by ACK, and slow start outlasts that part.",
        "Exits within it hold; a later one is not seen.",
    ),
    "path-changed": (
        "The QUIC connection moved to another path during slow start, so the replay ends there.",
        "Exits before the move hold; to replay further, record a transfer that stays on one path.",
    ),
    "no-slow-start": (
        "The sender began with an ssthresh no larger than its first window, so there is no slow start to replay.",
        "Set net.inet.tcp.hostcache.enable=0, so that FreeBSD does not reuse an earlier connection's ssthresh.",
    ),
    "siftr-estimates": (
        "A siftr log has no sequence numbers, so exits and sizes are estimates, and a loss may be only reordering.",
        "For exact results, capture with tcpdump too.",
    ),
    "siftr-gaps": (
        "The siftr log lacks some of the connection's packets, so nothing is reported after that.",
        "Log every packet, with net.inet.siftr.ppl=1 and no filter on the window.",
    ),
    "siftr-late": (
        "The connection was running before the siftr log began, so the start of slow start is unknown.",
        "Enable siftr before the connection opens.",
    ),
    "other-direction": (
        "Data went both ways, and the chosen direction was captured at its receiver, so the other was replayed.",
        "Name the sender with --flow ADDR:PORT, or use --flow all for both directions.",
    ),
    "exit-before-bulk": (
        "A rule acted during an opening exchange, such as a login or TLS, before the bulk of the data began.",
        "That exit says nothing of the path; compare it with bulk_start_s, or record a transfer with no such opening.",
    ),
    "capacity-contradicted": (
        "Verdicts and ratios follow the capacity that was given, which does not match the flow.",
        "Leave --capacity out to use the flow's own estimate, and see 'searchtrace path'.",
    ),
    "queue-unknown": (
        "The queue never overflowed, so the predicted ranges cover small and large ones.",
        "Give its size with --queue-kb, or predict from a flow recorded with HyStart off.",
    ),
    "path-never-full": (
        "The flow did not show the path's rate, so the predicted ranges cover a span of rates.",
        "Give the rate with --capacity, or predict from a longer download.",
    ),
    "buffer-limited": (
        "A host's buffer, and not the rule alone, sets a predicted time.",
        "Raise the sender's send_buffer_mb, or a typed path's first_receive_window_kb or receive_buffer_mb.",
    ),
    "self-check-off": (
        "Simulating the recorded sender does not give its own time, so the predicted ranges are widened by as much.",
        "Compare the rules with each other, not with the recorded time.",
    ),
    "predicted": (
        "This run was simulated on a model of the path, so every number from it is predicted.",
        "Quote it as a prediction, with the range from 'searchtrace whatif'; one run does not show the spread.",
    ),
    "predicted-for-tcp": (
        "The recording is of QUIC, but the prediction is for a Linux TCP sender on that path.",
        "Compare the rules with each other; the stack's first window, pacing and loss recovery differ from Linux's.",
    ),
    "fragile-goodput": (
        "ACKs came in a bunch at an exit, so its goodput would differ by half or more on a neighbouring ACK.",
        "Quote the range from goodput_low_mbps to goodput_high_mbps, or the window at the exit.",
    ),
    "fragile-exit": (
        "Under --jitter-us an exit moved by over half an RTT, or did not always happen.",
        "Quote the range from exit_low_s to exit_high_s, not the single time.",
    ),
}
# Where the words above would mislead for a qlog. None keeps the usual ones.
FOR_A_QLOG: dict[str, tuple[str | None, str]] = {
    "not-sender-side": (
        "This is the receiver's qlog, whose RTTs and window say nothing of the download.",
        "Give the log of the end that sends the data.",
    ),
    "no-handshake": (None, "Give the whole log, from the connection's first packet."),
    "too-little-data": (None, "Log a longer download, or choose another connection with --flow."),
    "sender-left-slow-start": (None, "To replay it, record with CUBIC or Reno and the stack's own exit rule off."),
    "sender-limited": (
        "The application, flow control or the stack held growth back, so the plateau is not the path's capacity.",
        "Log one long download, and raise the receiver's limits (initial_max_data and those for streams).",
    ),
    "slow-growth": (
        "The recorded sender's window went on growing, but no longer doubled.",
        "Record with HyStart++ off.",
    ),
    "capture-gaps": ("The log lacks packets that were sent.", "Log every packet_sent and packet_received event."),
    "truncated-file": (
        "The log stops before its end, so only whole events were used.",
        "Let the program close the connection and its log, and check the disk and the copy.",
    ),
    "coarse-clock": (
        "The log's clock is coarse, so samples and exits are rough.",
        "Use a stack that logs microseconds.",
    ),
}
LEAST_SEGMENTS = 10  # A flow that fits in the initial window has no slow start.
ABOUT_THE_SENDER = {
    "send-times-recovered",
    "send-times-unknown",
    "sender-left-slow-start",
    "sender-limited",
    "receive-window-limited",
    "slow-growth",
    "needless-resend",
}


def meaning_and_remedy(code: str, of_qlog: bool) -> tuple[str, str]:
    """Look up a warning's two sentences. They are empty for a code that only a result file knows."""
    meaning, remedy = CODES.get(code, ("", ""))
    own_meaning, remedy = FOR_A_QLOG.get(code, (None, remedy)) if of_qlog else (None, remedy)
    return own_meaning or meaning, remedy


@dataclass(frozen=True)
class Notice:
    """One warning: its code, and what was seen in this input."""

    code: str
    detail: str = ""
    of_qlog: bool = False

    @property
    def is_ordinary(self) -> bool:
        """Nearly every real sender leaves slow start by itself. Rows record that, but nobody is warned of it."""
        return self.code == "sender-left-slow-start"

    @property
    def message(self) -> str:
        """Say what happened, with the detail in brackets, and what to do."""
        meaning, remedy = meaning_and_remedy(self.code, self.of_qlog)
        if meaning and self.detail:
            clauses = (part[:1].lower() + part[1:] for part in self.detail.removesuffix(".").split(". "))
            meaning = f"{meaning.removesuffix('.')} ({'; '.join(clauses)})."
        return f"{meaning or self.detail} {remedy}".strip()


def too_little_data(data_bytes: int, mss_bytes: int) -> Notice | None:
    enough = data_bytes > LEAST_SEGMENTS * min(mss_bytes, 1460)
    return None if enough else Notice("too-little-data", f"It has {data_bytes:,} bytes.")
