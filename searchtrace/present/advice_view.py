"""Advice in words: what is, what to change and for whom, and the settings that do so.

The tables and the finding are made from the rows alone, so stored advice reads as fresh advice does.
"""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import NamedTuple

from searchtrace.deploy.hosts import deploy, deploy_for_network
from searchtrace.deploy.script import why_no_script
from searchtrace.deploy.steps import Deployment, as_lines, comment, joined, note
from searchtrace.model.columns import ADVICE, Row
from searchtrace.model.errors import UsageError
from searchtrace.model.notices import Notice
from searchtrace.predict.scenario import AMPLE_MB
from searchtrace.predict.senders import AS_RECORDED, Sender, resolve_senders
from searchtrace.present.terminal import Screen
from searchtrace.present.text import TextTable, change_text, counted, is_known, number, size
from searchtrace.stats.grouping import ALL, prefix_of
from searchtrace.study.advice import Advice, Group
from searchtrace.study.flow_costs import LEFT_OUT
from searchtrace.study.server_traffic import Traffic

BLANK: Row = dict.fromkeys(column.name for column in ADVICE)
RULES = {"none": "HyStart off", "hystart": "HyStart", "bbr": "BBR", "search": "SEARCH", "search-3.1": "SEARCH 3.1"}
SWITCHES = {
    "restart_after_idle": ("no restart after idle", "restart after idle"),
    "paced": ("no pacing", "pacing"),
    "saved_ssthresh": ("no saved ssthresh", "saved ssthresh"),
}
FIGURES = ["time (95% interval)", "p95", "resent", "queue"]
MANY_UNEXPLAINED = 0.25  # Of the flows. Fewer can be HyStart's exits, moved by microseconds of timing.
MOST_GROUPS = 20  # On a screen; the rows have them all.
MUCH_LEFT_OUT = 0.25  # Of the bytes. Past this, the rest may well differ from what the advice rests on.


class AdviceView(NamedTuple):
    facts: list[str]  # Measured
    tables: list[TextTable]  # Predicted
    finding: list[str]
    applying: list[str]  # The settings in words. Each line is a shell comment.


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


def rows_view(rows: Sequence[Row]) -> AdviceView:
    """All that the rows of advice say by themselves."""
    host, *others = groups_of(rows)
    flows, left_out = host.rows[0]["flows"], host.rows[0]["left_out"]
    facts = [f"{counted(flows, 'flow')} could be predicted" + (f", and {left_out:,} could not." if left_out else ".")]
    tables = [_candidates_table(host.rows)] if flows else []
    if others := [group for group in others if group.chosen]:
        tables.append(_groups_table(others))
    return AdviceView(facts, tables, list(_finding(host, others)), [])


def advice_view(advice: Advice, has_script: bool = False) -> AdviceView:
    """The rows' view, with what only the captures give: the measured traffic, and the settings to make."""
    view = rows_view(advice.rows())
    deployment, applying = settings_of(advice)
    if not has_script and not why_no_script(deployment):
        applying.append(comment("'searchtrace advise' with --script tune.sh writes a script to apply and undo this."))
    if advice.groups[0].flows and (unseen := sum(part.byte_share for part in advice.traffic.left_out)) > MUCH_LEFT_OUT:
        view.finding.append(f"That says nothing of the {unseen:.0%} of bytes that were left out.")
    return view._replace(facts=list(_facts(advice.traffic)), applying=applying)


def show(screen: Screen, view: AdviceView) -> None:
    for line in (*view.facts, ""):
        screen.line(line)
    screen.tables(view.tables)
    for at, line in enumerate(view.finding):
        screen.line(line, "" if at else "bold")
    if view.applying:
        screen.line()
    for line in view.applying:
        screen.verbatim(line)


def is_baseline(row: Row) -> bool:
    return bool(row["rule"] == row["sender"] == AS_RECORDED)


def row_in_words(row: Row) -> str:
    rule = str(row["rule"])
    words = [] if rule == AS_RECORDED else [RULES.get(rule, rule)]
    if row["sender"] != AS_RECORDED:
        try:
            words += _settings(resolve_senders(row["sender"])[0])
        except UsageError:  # It was renamed by hand, or is from a later version.
            words.append(row["sender"])
    return ", ".join(words) or "change nothing"


def row_name(row: Row) -> str:
    return "as recorded" if is_baseline(row) else row_in_words(row)


def _settings(sender: Sender) -> Iterator[str]:
    if sender.control != "cubic":
        yield sender.control.title()
    if sender.initial_window:
        yield f"initial window {sender.initial_window}"
    if sender.growth == "acks":
        yield "growth by ACKs"
    if sender.beta:
        yield f"a cut to {sender.beta:g} at a loss"
    if sender.send_buffer_mb:
        yield "ample send buffer" if sender.send_buffer_mb == AMPLE_MB else f"send buffer {sender.send_buffer_mb:g} MB"
    yield from (words[on] for key, words in SWITCHES.items() if (on := getattr(sender, key)) is not None)


def _rules_now(traffic: Traffic) -> list[str]:
    if len(traffic.rules) > 1:
        return [f"{RULES.get(rule, rule)} on {counted(hosts, 'host')}" for rule, hosts in traffic.rules.items()]
    names = [RULES.get(rule, rule) for rule in traffic.rules]
    return names if traffic.showing_rule else [f"no flow shows its rule ({name} is assumed)" for name in names]


def _facts(traffic: Traffic) -> Iterator[str]:
    clients = counted(traffic.clients, "client")
    if traffic.networks:
        clients += f" in {counted(traffic.networks, 'network')}"
    if traffic.rtts_ms:
        clients += ". RTT {1}, and {0} to {2} for 8 in 10".format(*(number(ms, "ms") for ms in traffic.rtts_ms))
    yield f"measured: {counted(traffic.flows, 'flow')}, {size(traffic.size_bytes)}, to {clients}"
    if now := [*_rules_now(traffic), *_settings(traffic.sender)]:
        yield f"sender now: {', '.join(now)}"
    if len(traffic.rules) > 1:
        yield "These hosts run different rules, and each is simulated with its own. Run advise on each host by itself."
    if traffic.against_rule:
        yield (
            f"Of {counted(traffic.showing_rule, 'flow')} showing a rule, {traffic.against_rule:,} would fit another, "
            "but all are simulated with their host's. If they are of several hosts, advise on each by itself."
        )
    if traffic.unexplained_share >= MANY_UNEXPLAINED:
        yield (
            f"{traffic.unexplained_share:.0%} of the flows left slow start where no known rule would, so no rule is "
            "credited with changing that. A saved ssthresh can do it: see 'ip tcp_metrics', and the sysctl "
            "net.ipv4.tcp_no_ssthresh_metrics_save."
        )
    if traffic.limits:
        limits = ", ".join(f"{limit} {share:.0%}" for limit, share in traffic.limits.items() if share >= 0.005)
        responses = counted(traffic.responses, "response")
        if traffic.drawn < traffic.flows:
            responses += " in the sample"
        yield f"{responses}; their time, by what limited each: {limits}"
    if traffic.drawn < traffic.flows:
        yield f"sample: {counted(traffic.drawn, 'flow')}, drawn by size and time and weighted to stand for all"
    for code, flow_share, byte_share, detail in traffic.left_out:
        why = LEFT_OUT.get(code) or Notice(code).message.partition(". ")[0]
        if detail:
            why += f" ({detail})"
        yield f"left out: {flow_share:.1%} of flows, {byte_share:.1%} of bytes: {why}"
    if traffic.self_check_90 is not None:
        yield f"self-check: the recorded sender, simulated, is within {traffic.self_check_90:.1%} for 9 flows in 10"


def _cell(row: Row, name: str, form: str) -> str:
    return form.format(row[name]) if is_known(row[name]) else "-"


def _figures(row: Row) -> list[str]:
    costs = [_cell(row, "resent_share", "{:.1%}"), _cell(row, "peak_queue_ms", "{:,.0f} ms")]
    if is_baseline(row):
        return [number(row["predicted_busy_s"], "s"), number(row["predicted_p95_s"], "s"), *costs]
    is_same = row["busy_change_low"] == row["busy_change_high"] == 0
    return ["the same" if is_same else change_text(row, "busy_change"), _cell(row, "p95_change", "{:+z.0%}"), *costs]


def _candidates_table(rows: Sequence[Row]) -> TextTable:
    cells = []
    for row in sorted(rows, key=lambda row: (not is_baseline(row), row["busy_change"] or 0)):
        shares = [_cell(row, name, "{:.0%}") for name in ("faster_share", "slower_share")]
        verdict = "recommended" if row["recommended"] else row["reason"] or ""
        cells.append([row_name(row), *_figures(row), *(["", "", ""] if is_baseline(row) else [*shares, verdict])])
    caption = f"predicted for {counted(rows[0]['flows'], 'flow')}: total response time, against the recorded sender"
    return TextTable(caption, ["change", *FIGURES, "faster", "slower", ""], cells, 1, 1)


def _groups_table(groups: Sequence[Lines]) -> TextTable:
    longest = sorted(range(len(groups)), key=lambda at: -(groups[at].rows[0]["predicted_busy_s"] or 0))[:MOST_GROUPS]
    cells, names, caption = [], list(groups[0].key), "predicted by group"
    for group in (groups[at] for at in sorted(longest)):
        row = group.chosen or BLANK
        figures = [""] * len(FIGURES) if is_baseline(row) else _figures(row)
        words = row_in_words(row) if row["flows"] else "nothing was predicted"
        evidence = "weak evidence" if row["weak_evidence"] else ""
        cells.append([*group.key.values(), words, f"{row['flows']:,}", *figures, evidence])
    if len(longest) < len(groups):
        caption += f": the {len(longest)} of {len(groups):,} with the most time"
    return TextTable(caption, [*names, "advised change", "flows", *FIGURES, ""], cells, len(names) + 1, 1)


def _finding(host: Lines, others: Sequence[Lines]) -> Iterator[str]:
    if not host.rows[0]["flows"]:
        yield "No advice: no flow could be predicted."
        return
    if not (best := host.chosen):
        yield "No advice: the recommended row is not among these."
        return
    yield f"For {host.name or 'the whole host'}: {row_in_words(best)}."
    sentences = [] if is_baseline(best) else [f"Expect {change_text(best, 'busy_change')} in time."]
    if reason := best["reason"]:
        sentences.append(f"{reason[0].upper()}{reason[1:]}.")
    yield " ".join(sentences)
    advised = [row_in_words(row) for group in others if (row := group.chosen) and row["flows"]]
    if departing := len(advised) - advised.count(row_in_words(best)):
        yield f"Another setting suits {counted(departing, 'group')} better."


def settings_of(advice: Advice) -> tuple[Deployment, list[str]]:
    """All that a script would set, and the comments that name it."""
    host, *others = advice.groups
    whole = deploy(*advice.candidates[host.chosen])
    parts, lines = [whole], as_lines(whole)
    if lines and (why := why_no_script(whole)):  # The networks' settings rest on the host's.
        return whole, [*lines, comment(why)]
    for group in others:
        if group.chosen != host.chosen:
            parts.append(_for_group(group, advice))
            words = row_in_words(group.rows[group.chosen])
            lines += [comment(f"For {' / '.join(group.key.values())}: {words}."), *as_lines(parts[-1])]
    if lines and any(is_quic := [flow.is_quic for flow in host.flows]):
        warning = comment("The kernel's settings do not reach QUIC flows. Make the change in the QUIC stack.")
        if all(is_quic):
            return Deployment(), [warning]
        lines.insert(0, warning)
    return joined(parts), lines


def _for_group(group: Group, advice: Advice) -> Deployment:
    if list(advice.by) != ["prefix"]:
        return note("The script leaves this out. It gives networks their own routes only under --by prefix alone.")
    networks = {prefix_of(flow.client) for flow in group.flows}
    if networks != {group.key["prefix"]}:  # The clients have no addresses, or a label is named prefix.
        return note("These clients are not one network, so no route can tell them from the others.")
    wanted, host = (advice.candidates[each.chosen] for each in (group, advice.groups[0]))
    return deploy_for_network(wanted, host, advice.traffic.as_candidate(), group.key["prefix"])
