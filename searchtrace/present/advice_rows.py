"""Completes the rows of advice with what was measured and what to set, and sorts such rows into their groups.

The text and the page are made from these rows alone, so a file of advice holds all that they say.
"""

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from searchtrace.model.columns import ADVICE, LIMIT_SHARES, VISIT_KINDS, Row, plain_text, rounded, utc
from searchtrace.model.errors import UsageError
from searchtrace.model.notices import Notice
from searchtrace.predict.senders import Candidate
from searchtrace.present.advice_settings import settings_by_group
from searchtrace.present.candidate_words import is_baseline
from searchtrace.present.text import percent
from searchtrace.stats.grouping import ALL
from searchtrace.study.advice import Advice
from searchtrace.study.flow_costs import LEFT_OUT
from searchtrace.study.server_traffic import LeftOut, Traffic

BLANK: Row = dict.fromkeys(column.name for column in ADVICE)
BETWEEN_SENTENCES = " | "  # A line break in a cell would trip programs that read a CSV file line by line.


class Inputs(NamedTuple):
    """This is what the files show apart from their flows."""

    span_us: tuple[int, int] | None = None  # The clock at their first packet, and at their last
    not_tcp_share: float | None = None  # Of the bytes; None if no input is a capture
    warnings: Sequence[str] = ()


class Lines(NamedTuple):
    """The rows of one group."""

    key: dict[str, str]
    rows: list[Row]

    @property
    def name(self) -> str:
        """The whole host's is empty."""
        return ", ".join(f"{name} {value}" for name, value in self.key.items() if value != ALL)

    @property
    def chosen(self) -> Row | None:
        return next((row for row in self.rows if row["recommended"]), None)

    @property
    def by_gain(self) -> list[Row]:
        """Return the recorded sender's row, and then the others from the fastest to the slowest."""
        return sorted(self.rows, key=lambda row: (not is_baseline(row), row["busy_change"] or 0))

    @property
    def kind_shares(self) -> dict[str, float]:
        """Return each kind of visit that the group has with its share of the waiting, the largest first."""
        shares = {kind: share for kind in VISIT_KINDS if (share := self.rows[0][f"{kind}_busy_share"])}
        return dict(sorted(shares.items(), key=lambda pair: -pair[1]))

    @property
    def by_kind(self) -> list[Row]:
        """Return the rows whose change is worth showing by kind of visit, from the fastest to the slowest."""
        return [row for row in self.by_gain if any(row[f"{kind}_busy_change"] for kind in self.kind_shares)]


def groups_of(rows: Sequence[Row]) -> list[Lines]:
    """The whole host comes first, or else the only group. The columns that name a group come before `rule`."""
    if not rows or not {"flows", "rule", "sender", "recommended"} <= rows[0].keys():
        raise UsageError("There are no rows of advice here. Give the table of advise, or the file that it wrote.")
    names = [name for name in takewhile("rule".__ne__, rows[0]) if name not in BLANK]
    by_key: dict[tuple[str, ...], Lines] = {}
    for row in rows:
        key = {name: str(row[name]) for name in names}
        by_key.setdefault(tuple(key.values()), Lines(key, [])).rows.append(BLANK | row)
    groups = sorted(by_key.values(), key=lambda group: bool(group.name))
    if any(sum(map(is_baseline, group.rows)) > 1 for group in groups):
        raise UsageError("These rows hold several sets of advice. Give the rows of one.")
    if groups[0].name and groups[1:]:
        raise UsageError("These rows are of several groups, without the whole host's. Give those of one.")
    return groups


def complete_rows(advice: Advice, inputs: Inputs) -> list[Row]:
    """Add the measured columns to the whole host's rows, and each group's settings to its recommended row."""
    measured, (_, settings) = _of_inputs(inputs) | _of_traffic(advice.traffic), settings_by_group(advice)
    rows = []
    for at, group in enumerate(advice.groups):
        own = _in_one_cell([line.removeprefix("# ") for line in settings.get(at, [])])
        for row in group.rows:
            whole = row | {"advised_settings": own if row["recommended"] else None}
            rows.append(whole | measured if at == 0 else whole)
    return rows


def sentences_in(cell: str | None) -> list[str]:
    return cell.split(BETWEEN_SENTENCES) if cell else []


def _in_one_cell(sentences: Sequence[str]) -> str | None:
    return plain_text(BETWEEN_SENTENCES.join(sentences)) or None


def _of_inputs(inputs: Inputs) -> Row:
    # A warning puts the same mark between the files that it names.
    row: Row = {"input_warnings": _in_one_cell([text.replace(BETWEEN_SENTENCES, "; ") for text in inputs.warnings])}
    row["not_tcp_share"] = rounded(inputs.not_tcp_share)
    if inputs.span_us:
        row["capture_start_utc"], row["capture_end_utc"] = map(utc, inputs.span_us)
    return row


def _of_traffic(traffic: Traffic) -> Row:
    row: Row = {
        "measured_flows": traffic.flows,
        "measured_bytes": traffic.size_bytes,
        "measured_clients": traffic.clients,
        "measured_networks": traffic.networks,
        "sampled_flows": traffic.drawn,
        "measured_waiting_s": rounded(traffic.time.waiting_s),
        "measured_server_s": rounded(traffic.time.server_s),
        "measured_handshake_s": rounded(traffic.time.handshake_s),
        "measured_responses": traffic.responses,
        "recorded_rules": ";".join(traffic.rules) or None,
        "recorded_rule_hosts": ";".join(map(str, traffic.rules.values())) or None,
        "recorded_sender": Candidate(sender=traffic.sender).sender_title,
        "flows_showing_rule": traffic.showing_rule,
        "flows_against_rule": traffic.against_rule,
        "unexplained_exit_share": rounded(traffic.unexplained_share),
        "self_check_p90": rounded(traffic.self_check_90),
        "left_out_flow_share": rounded(sum(part.flow_share for part in traffic.left_out)),
        "left_out_byte_share": rounded(sum(part.byte_share for part in traffic.left_out)),
        "left_out_causes": ";".join(part.code for part in traffic.left_out) or None,
        "left_out_sentences": _in_one_cell(list(map(_why_left_out, traffic.left_out))),
    }
    if traffic.rtts_ms:
        row["rtt_p10_ms"], row["rtt_p50_ms"], row["rtt_p90_ms"] = map(rounded, traffic.rtts_ms)
    if traffic.limits:
        row |= {name: rounded(traffic.limits.get(limit, 0.0)) for limit, name in LIMIT_SHARES.items()}
    return row


def _why_left_out(part: LeftOut) -> str:
    why = LEFT_OUT.get(part.code) or Notice(part.code).message.partition(". ")[0].removesuffix(".")
    if part.detail:
        why += f" ({part.detail})"
    flows, size = percent(part.flow_share), percent(part.byte_share)
    return f"{flows} of the flows, with {size} of the bytes, were left out for this reason: {why}."
