"""What the advice rests on, in sentences: the traffic as it was measured, and how well the simulation fits it.

Each function takes one of the whole host's rows. Advice that an earlier release saved has no measured columns.
"""

from collections.abc import Iterator

from searchtrace.evaluate.causes import CAUSES
from searchtrace.model.columns import LIMIT_SHARES, Row
from searchtrace.present.advice_rows import sentences_in
from searchtrace.present.candidate_words import rule_in_words, sender_in_words
from searchtrace.present.text import counted, listed, number, percent, size

MANY_UNEXPLAINED = 0.25  # Of the flows. Fewer can be HyStart's exits, moved by microseconds of timing.
LEAST_NAMED_SHARE = 0.005  # A smaller share of the time would be printed as 0%.
# The server's pauses and its pace are one limit.
LIMITS_IN_WORDS = {cause.limit: cause.words for cause in CAUSES} | {"application": "the server's application"}


def measured_sentences(row: Row) -> list[str]:
    if row["measured_flows"] is None:
        return ["These rows do not hold what was measured. To see that, run advise on the capture again."]
    return [*_traffic(row), *_sender(row), *_whole_time(row), *_limits(row)]


def self_check_sentences(row: Row) -> list[str]:
    """Say which flows were simulated, and how near the simulation of the recorded sender came to what it really did."""
    said = []
    if _is_sampled(row):
        said.append(
            f"The simulation took a sample of {counted(row['sampled_flows'], 'flow')}, drawn by size and time and "
            "weighted to stand for all of them."
        )
    if row["self_check_p90"] is not None:
        how_often = "For its one visit," if row["visits"] == 1 else "In 9 cases out of 10,"
        said.append(
            f"The traffic was simulated with the server's present settings. {how_often} "
            f"the simulated time is within {row['self_check_p90']:.1%} of the measured time."
        )
    if row["left_out"]:
        said.append(f"{counted(row['flows'], 'flow')} could be predicted, and {row['left_out']:,} could not.")
    else:
        said.append("No flow had to be left out.")
    return said + sentences_in(row["left_out_sentences"])


def _is_sampled(row: Row) -> bool:
    return bool((row["sampled_flows"] or 0) < (row["measured_flows"] or 0))


def _traffic(row: Row) -> Iterator[str]:
    if row["capture_start_utc"] and row["capture_end_utc"]:
        yield f"The traffic was captured {_period(row['capture_start_utc'], row['capture_end_utc'])}."
    clients = counted(row["measured_clients"] or 0, "client")
    if row["measured_networks"]:
        clients += f" in {counted(row['measured_networks'], 'network')}"
    sent = size(row["measured_bytes"] or 0)
    yield f"The server sent {sent} in {counted(row['measured_flows'], 'flow')} to {clients}."
    if row["not_tcp_share"]:
        yield f"{percent(row['not_tcp_share'])} of the captured bytes are not TCP, and the advice does not cover them."
    elif row["not_tcp_share"] is not None:
        yield "All of the captured traffic is TCP. If the capture was filtered, it may have missed QUIC."
    if row["rtt_p50_ms"] is not None:
        low, median, high = (number(row[f"rtt_p{percentile}_ms"], "ms") for percentile in (10, 50, 90))
        spread = "" if low == high else f" A tenth of the flows are below {low}, and a tenth are above {high}."
        yield f"The median round-trip time is {median}.{spread}"


def _period(start_utc: str, end_utc: str) -> str:
    """Give two times of ISO 8601 to the second, with the day only once if they share it."""
    (first_day, _, start), (last_day, _, end) = (text.partition(".")[0].partition("T") for text in (start_utc, end_utc))
    if first_day == last_day:
        return f"on {first_day}, from {start} to {end} UTC"
    return f"from {first_day} {start} to {last_day} {end} UTC"


def _sender(row: Row) -> Iterator[str]:
    rules = [rule_in_words(rule) for rule in (row["recorded_rules"] or "").split(";") if rule]
    if len(rules) > 1:
        counts = (row["recorded_rule_hosts"] or "").split(";")
        each = listed(f"{rule} on {count}" for rule, count in zip(rules, counts, strict=False))
        yield (
            f"The hosts run different slow-start rules: {each} of them. Each is simulated with its own rule, "
            "but it is better to run advise on each host by itself."
        )
    elif rules and row["flows_showing_rule"]:
        yield f"The server runs with {rules[0]}."
    elif rules:
        yield f"No flow shows which slow-start rule the server runs, so {rules[0]} is assumed."
    if row["recorded_sender"] and (settings := sender_in_words(row["recorded_sender"])):
        yield f"Its flows show these settings: {listed(settings)}."
    if row["flows_against_rule"]:
        yield (
            f"Of the {row['flows_showing_rule'] or 0:,} flows that show a rule, {row['flows_against_rule']:,} would "
            "fit another rule than their host's. They are still simulated with the host's. If they come from other "
            "hosts, run advise on each host by itself."
        )
    if (row["unexplained_exit_share"] or 0) >= MANY_UNEXPLAINED:
        yield (
            f"{percent(row['unexplained_exit_share'])} of the flows left slow start where no known rule would, so no "
            "rule is credited with changing that. A saved ssthresh can be the cause: see 'ip tcp_metrics', and the "
            "sysctl net.ipv4.tcp_no_ssthresh_metrics_save."
        )


def _whole_time(row: Row) -> Iterator[str]:
    waiting_s, server_s, handshake_s = (row[f"measured_{part}_s"] or 0 for part in ("waiting", "server", "handshake"))
    if not waiting_s:
        return
    whole_s = waiting_s + server_s + handshake_s
    yield (
        f"The clients' whole time adds up to {number(whole_s, 's')}. They spent {percent(waiting_s / whole_s)} of it "
        f"waiting for data in transit, {percent(server_s / whole_s)} waiting for the server to answer, and "
        f"{percent(handshake_s / whole_s)} in handshakes. A setting can shorten only the first of these."
    )


def _limits(row: Row) -> Iterator[str]:
    shares = {limit: row[name] for limit, name in LIMIT_SHARES.items() if (row[name] or 0) >= LEAST_NAMED_SHARE}
    if shares:
        largest_first = sorted(shares, key=lambda limit: -shares[limit])
        parts = listed(f"{LIMITS_IN_WORDS[limit]} ({percent(shares[limit])})" for limit in largest_first)
        count = row["measured_responses"] or 0
        responses = "one response" if count == 1 else counted(count, "response")
        whose = "the sample's" if _is_sampled(row) else "the"
        yield f"From request to last byte, the time of {whose} {responses} went to {parts}."
