"""The cell `flow_facts` of `acks`: what a replay needs to know of the whole flow, and no single ACK shows.

It holds pairs of a name and a whole number, which mean what they do in an exported log. Users store these tables, so
no name ever changes its meaning.
"""

import re
from dataclasses import replace

from searchtrace.model.errors import InputError
from searchtrace.model.notices import Notice
from searchtrace.model.trace import Loss, SlowStartEnd, Trace
from searchtrace.reading.acklog.log_table import COUNTER_RANGE, RANGES
from searchtrace.reading.acklog.read_log import stated_sender
from searchtrace.reading.acklog.write_log import ENDINGS, carried_notices, sender_numbers, warning_bits

LIMITS = RANGES | {"clock_origin_us": (0, 1 << 62), "bbr_end": RANGES["slow_start_end"]}
DAMAGED = "flow_facts is not as 'searchtrace acks' wrote it. Write the table again, or remove that column."


def facts_text(trace: Trace) -> str:
    """Write the cell. What is 0 or unknown is left out."""
    codes = {notice.code for notice in trace.warnings(forced=True)}
    facts: dict[str, int | None] = {
        "rows": len(trace.acks),
        "clock_origin_us": trace.clock_origin_us if trace.clock_origin_us > 0 else trace.clock_origin_us % 1000,
        **_end_numbers("slow_start_end", trace.end),
        "exact": trace.exact,
        "warning_bits": warning_bits(codes),
        "bulk_start_us": trace.bulk_start_us,
        "first_ecn_us": trace.first_ecn_us,
        "early_rtt_us": trace.transfer.early_rtt_us,
        "is_quic": trace.origin.protocol == "quic",
        "states_exit": trace.origin.states_exit,
        "has_app_limited": trace.origin.has_app_limited,
        "hides_loss": not trace.origin.shows_loss,
        "window_from": trace.window_from,
        "sender_is_bbr": trace.sender_is_bbr,
        **sender_numbers(trace),
    }
    if loss := trace.loss:
        facts |= {"first_loss_us": loss.time_us, "first_loss_frame": loss.frame, "first_loss_sent_us": loss.sent_us}
        facts |= {"lost_from_bytes": loss.start_bytes, "loss_after_rows": not loss.rebuilt}
    if trace.bbr_end:
        facts |= _end_numbers("bbr_end", trace.bbr_end)
    return " ".join(f"{name}={int(value)}" for name, value in facts.items() if value and value > 0)


def _end_numbers(name: str, end: SlowStartEnd) -> dict[str, int | None]:
    return {
        name: ENDINGS.index(end.reason) + 1,
        f"{name}_us": end.time_us,
        f"{name}_rows": end.acks,
        f"{name}_cwnd": end.window_segments,
    }


def parse_facts(text: str) -> dict[str, int]:
    facts = {}
    for pair in text.split():
        if not (found := re.fullmatch(r"([a-z_]+)=([0-9]{1,19})", pair)):
            raise InputError(DAMAGED)
        facts[found[1]] = int(found[2])
        if facts[found[1]] > LIMITS.get(found[1], COUNTER_RANGE)[1]:
            raise InputError(DAMAGED)
    counts = [facts.get(name, 0) for name in ("slow_start_end_rows", "bbr_end_rows", "window_from")]
    if facts and (not facts.get("slow_start_end") or max(counts) > facts.get("rows", 0)):
        raise InputError(DAMAGED)
    return facts


def _end(facts: dict[str, int], name: str) -> SlowStartEnd:
    reason = ENDINGS[facts[name] - 1]
    return SlowStartEnd(reason, facts.get(f"{name}_us", 0), facts.get(f"{name}_rows", 0), facts.get(f"{name}_cwnd"))


def with_facts(trace: Trace, facts: dict[str, int]) -> Trace:
    """Put what the capture showed in place of what the rows alone suggest."""
    loss = None
    if "first_loss_us" in facts:
        sent = facts.get("first_loss_sent_us"), facts.get("lost_from_bytes")
        loss = Loss(facts["first_loss_us"], facts.get("first_loss_frame", 0), *sent, "loss_after_rows" not in facts)
    origin = trace.origin._replace(
        has_whole_transfer=False,
        has_app_limited="has_app_limited" in facts,
        states_exit="states_exit" in facts,
        shows_loss="hides_loss" not in facts,
        protocol="quic" if "is_quic" in facts else "tcp",
    )
    return replace(
        trace,
        origin=origin,
        clock_origin_us=facts.get("clock_origin_us", 0),
        loss=loss,
        first_ecn_us=facts.get("first_ecn_us"),
        transfer=replace(trace.transfer, early_rtt_us=facts.get("early_rtt_us") or None),
        end=_end(facts, "slow_start_end"),
        bulk_start_us=facts.get("bulk_start_us", 0),
        exact="exact" in facts,
        notices=tuple(carried_notices(facts.get("warning_bits", 0))),
        unfit=None if facts.get("slow_start_end_rows") else Notice("too-little-data"),
        sender=stated_sender(facts),
        sender_is_bbr="sender_is_bbr" in facts,
        bbr_end=_end(facts, "bbr_end") if facts.get("bbr_end") and facts.get("bbr_end_rows") else None,
        window_from=facts.get("window_from"),
    )
