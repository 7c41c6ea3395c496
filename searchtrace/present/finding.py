"""What a set of flows shows, in a few sentences. A rule is called better only where a 95% interval says so.

For exits, take the flows on which just one of two rules left in time, which is at the chokepoint and not too late to
avoid the loss: the exact interval for the rule's share of them must lie above half. Of rules that do equally well, the
one that leaves the shorter queue is named.

For times, the sign test or the interval of the total must favour the rule, and neither oppose it. These do not
allow for the number of rules, so a sweep's settings are judged by its ranking instead.
"""

import math
from collections import Counter
from typing import NamedTuple

import pandas as pd

from searchtrace.model.columns import JUDGED_SHARES
from searchtrace.model.compared import IN_TIME
from searchtrace.predict.prediction import MODEL_ERROR
from searchtrace.present.text import Line, change_text, counted, from_to, listed, number
from searchtrace.stats.answers import (
    column,
    is_in_time,
    is_judged,
    is_predicted,
    is_too_late,
    rests_on_unknown_queue,
    with_answers,
)
from searchtrace.stats.intervals import CONFIDENCE, LEAST_PAIRS, TAIL, share_interval
from searchtrace.stats.pairing import WITHIN_ERROR, compare
from searchtrace.stats.summary import SAME_FLOW, has_pauses, has_result, is_what_if, one_row_a_flow, rule_titles

NAMED_SENDERS = 4
# As their papers write them: in a sentence, "best" and "search" read as ordinary words.
NAMES = {
    "search": "SEARCH",
    "hystart": "HyStart",
    "hystart++": "HyStart++",
    "best": "BEST",
    "bbr": "BBR",
    "none": "plain slow start",
    "": "no known rule",
}
TIMES = {"predicted_s": "download time", "predicted_busy_s": "time in responses"}
USUAL_RULE = "hystart"  # Linux's default


class Statement(NamedTuple):
    kind: str  # measured, replayed, predicted, or "replayed and predicted"
    text: str


def rules_in_order(runs: pd.DataFrame) -> list[str]:
    """Put the baseline first. It is the rule that most senders ran, or else Linux's default, or else the first."""
    titles = list(dict.fromkeys(rule_titles(runs)))
    commonest = [] if is_what_if(runs) else [name for name, _ in _senders(one_row_a_flow(runs)).most_common(1)]
    baseline = next(name for name in (*commonest, USUAL_RULE, titles[0]) if name in titles)
    return [baseline, *(name for name in titles if name != baseline)]


def finding(runs: pd.DataFrame, rules: list[str], is_sweep: bool) -> list[Statement]:
    """Say what the senders did, and which rule times its exit best. `rules` has the baseline first."""
    if not has_result(runs).any():
        return [Statement("replayed", "No flow could be replayed.")]
    said = [Statement("measured", _measured(one_row_a_flow(runs)))]
    if is_sweep:
        text = (
            "The settings are ranked below. The best of many flatters itself on the flows that chose it, so it is "
            "called better only if an interval that allows for that choice says so."
        )
        return [*said, Statement("replayed", text)]
    present = set(rule_titles(runs))  # Joined result files may give a group only some of the rules.
    rules = [rule for rule in rules if rule in present]
    answers = with_answers(runs)
    kind = "replayed and predicted" if is_predicted(answers).any() else "replayed"
    said.append(Statement(kind, " ".join([_exits(answers, rules), *_too_late(answers), *_predicted_exits(answers)])))
    return said


def _senders(flows: pd.DataFrame) -> Counter[str]:
    return Counter(str(names).split(";")[0] for names in flows["sender_rule"].fillna(""))


def _name(rule: str) -> str:
    return NAMES.get(rule, rule)


def _measured(flows: pd.DataFrame) -> str:
    senders, verdicts = _senders(flows).most_common(), flows["sender_verdict"].value_counts()
    unknown = [name for name, _ in senders] == [""]
    if unknown:
        ran = "These flows do not show which rule their senders ran"
    elif len(senders) == 1:
        who = {1: "The sender", 2: "Both senders"}.get(len(flows), f"All {len(flows):,} senders")
        ran = f"{who} ran {_name(senders[0][0])}"
    else:
        parts = [f"{count:,} ran {_name(name)}" for name, count in senders[:NAMED_SENDERS]]
        if rest := sum(count for _, count in senders[NAMED_SENDERS:]):
            parts.append(f"{rest:,} ran others")
        ran = f"Of {len(flows):,} senders, {listed(parts)}"
    left, judged = int(flows["sender_exit_s"].count()), sum(int(verdicts.get(name, 0)) for name in JUDGED_SHARES)
    if not left:
        return f"{ran}." if unknown else f"{ran}; none is seen to leave slow start by itself."
    own = f"{left:,} left slow start by {'itself' if left == 1 else 'themselves'}"
    if not judged:
        return f"{ran}; {own}, and the flows cannot tell whether that was early."
    of_which = f" of the {judged:,} that can be judged" if judged < left else ""
    return f"{ran}; {own}, and {verdicts.get('early', 0):,}{of_which} did so early, before the path was full."


def _too_late(runs: pd.DataFrame) -> list[str]:
    counts = rule_titles(runs)[is_too_late(runs)].value_counts()
    if counts.empty:
        return []
    each = listed(f"{count:,} of {_name(str(rule))}" for rule, count in counts.items())
    return [f"Exits at the chokepoint that come too late to avoid the loss do not count: {each}."]


def _predicted_exits(runs: pd.DataFrame) -> list[str]:
    said = []
    if predicted := is_predicted(runs).sum():
        said.append(f"Of the rules' {has_result(runs).sum():,} outcomes, a simulation gives {predicted:,}.")
    if len(unsure := rule_titles(runs)[rests_on_unknown_queue(runs)].value_counts()):
        each = listed(f"{count:,} of {_name(str(rule))}" for rule, count in unsure.items())
        said.append(f"Exits at the chokepoint that need more queue than their flow showed are left out: {each}.")
    return said


def _queue_ms(runs: pd.DataFrame, rule: str) -> float:
    """Return the median queue that the rule's exits in time leave. An unknown one counts as the longest."""
    queues_ms = column(runs, "exit_queue_ms")[is_in_time(runs) & (rule_titles(runs) == rule).to_numpy(bool)].dropna()
    return float(queues_ms.median()) if len(queues_ms) else math.inf


def _exits(runs: pd.DataFrame, rules: list[str]) -> str:
    flows, baseline = one_row_a_flow(runs), _name(rules[0])
    if not rules[1:]:
        if not (judged := is_judged(runs).sum()):
            return f"No flow lets {baseline} be judged. {_remedy(runs)}"
        return (
            f"{baseline} leaves in time in {is_in_time(runs).sum():,} of the {counted(judged, 'flow')} that can be "
            "judged. A comparison needs a second rule."
        )
    every = list(_compared(runs, rules, IN_TIME).values())
    if better := [line for line in every if _win_share(line)[0] > 0.5]:
        best = max(better, key=lambda line: (line["wins"] - line["losses"], -_queue_ms(runs, line["rule"])))
        gain, more = _compared(runs, [rules[0], best["rule"]], "goodput_mbps")[best["rule"]], ""
        if pd.notna(gain["difference_low"]):
            more = (
                f" Over the {gain['pairs']:,} where both exit, its goodput at exit differs by a median "
                f"{_signed(gain['median_difference'])} Mb/s "
                f"({from_to(gain['difference_low'], gain['difference_high'], _signed)})."
            )
        if math.isfinite(queue_ms := _queue_ms(runs, best["rule"])):
            more += f" Its exits in time leave a median queue of {queue_ms:,.0f} ms."
        claim = f"{_name(best['rule'])} times its exit better than {baseline}{_also(better, best)}"
        return f"{claim}: {_tally(best, len(flows))}.{more}"
    contested = [line for line in every if line["wins"] + line["losses"] >= LEAST_PAIRS]
    unsure = set(rule_titles(runs)[rests_on_unknown_queue(runs)])  # The flows left out may be those that they win.
    if worse := [line for line in contested if _win_share(line)[1] < 0.5 and line["rule"] not in unsure]:
        nearest = max(worse, key=lambda line: line["wins"] - line["losses"])
        beaten = listed(_name(line["rule"]) for line in worse)
        rest = " These flows cannot tell it from the other rules." if len(worse) < len(every) else ""
        return f"{baseline} times its exit better than {beaten}: {_tally(nearest, len(flows))}.{rest}"
    if contested:
        why = _tally(max(contested, key=lambda line: line["wins"] - line["losses"]), len(flows))
    elif not any(line["pairs"] for line in every):
        why = "no flow lets both it and another be judged"
    else:
        most = max(line["wins"] + line["losses"] for line in every)
        seen = f"at most {most:,} here" if most else "none here"
        why = f"that takes {LEAST_PAIRS} flows in which just one of the two leaves in time ({seen})"
    return f"These flows cannot tell whether any rule times its exit better than {baseline}: {why}. {_remedy(runs)}"


def _tally(line: Line, flows: int) -> str:
    rule, (low, high) = _name(line["rule"]), _win_share(line)
    return (
        f"both can be judged in {line['pairs']:,} of {counted(flows, 'flow')}, and {rule} alone leaves in time "
        f"in {line['wins']:,}, {_name(line['baseline'])} alone in {line['losses']:,} "
        f"({CONFIDENCE:.0%} interval for {rule}'s share of those: {low:.0%} to {high:.0%})"
    )


def _remedy(runs: pd.DataFrame) -> str:
    if runs["status"].isin(["censored"]).any() and column(runs, "predicted_reason").isna().all():
        return "A sender's own exit hides later ones. To predict those, report the captures with --predict."
    if rests_on_unknown_queue(runs).any():
        return "Their queues never overflowed. A capture with HyStart off shows how much they hold."
    if one_row_a_flow(runs)["capacity_mbps"].isna().any():
        return "Some flows never filled their path. If you know its rate, give it with --capacity."
    return "More flows may tell."


def time_value(predicted: pd.DataFrame) -> str:
    """Choose the time to compare. A download's includes the pauses between responses, which no rule shortens."""
    return "predicted_busy_s" if has_pauses(predicted).any() else "predicted_s"


def whole_transfers(predicted: pd.DataFrame) -> pd.DataFrame:
    """Keep each flow's rows of its largest size, which are those that the resends belong to."""
    largest_mb = predicted.groupby(list(SAME_FLOW), dropna=False)["size_mb"].transform("max")
    return predicted[~predicted["size_mb"].lt(largest_mb).fillna(False)]


def predicted_finding(predicted: pd.DataFrame, rules: list[str]) -> str:
    """Say which rule downloads fastest. `rules` has the baseline first."""
    baseline, others = _name(rules[0]), rules[1:]
    if not predicted["status"].eq("predicted").any():
        causes = predicted["reason"].fillna(predicted["error"]).dropna()
        return "No flow could be simulated" + (f"; for example: {causes.iloc[0].rstrip('.')}." if len(causes) else ".")
    predicted = whole_transfers(predicted)
    if not others:
        return f"{_alone(predicted, baseline)} A comparison needs a second rule."
    every = _compared(predicted, rules, time_value(predicted))
    if not (times := [line for line in every.values() if line["pairs"]]):
        return f"No flow could be simulated under both {baseline} and another rule."
    faster, mixed, slower, close = (
        [line for line in times if str(line["conclusion"]) == word]
        for word in ("better", "mixed", "worse", WITHIN_ERROR)
    )
    better = [line for line in close if line["wins"] > line["losses"]]
    best = min(faster or better or mixed or times, key=lambda line: line["total_change"])
    rule, amount = _name(best["rule"]), _amount(predicted, best)
    if faster:
        return f"{rule} downloads faster than {baseline}{_also(faster, best)}. {amount}"
    if better:
        slight = f"the total changes by less than the simulation's own error of {MODEL_ERROR:.0%}"
        also = _also(better, best, "is", "are")
        return f"{rule} is faster than {baseline} in most flows that differ{also}, but {slight}. {amount}"
    if mixed:
        most, total = ("faster", "slower") if best["wins"] > best["losses"] else ("slower", "faster")
        return f"{rule} is {most} than {baseline} in most flows that differ, but {total} in total. {amount}"
    beaten = f"{baseline} downloads faster than {listed(_name(line['rule']) for line in slower)}. " if slower else ""
    if len(slower) == len(others):
        return beaten + amount
    if best["pairs"] < LEAST_PAIRS:
        return f"It takes {LEAST_PAIRS} flows to tell whether any rule downloads faster than {baseline}. {amount}"
    return f"No rule is shown to download faster than {baseline} across these paths. {beaten}{amount}"


def _alone(predicted: pd.DataFrame, rule: str) -> str:
    done, value = predicted[predicted["status"] == "predicted"], time_value(predicted)
    total_s, resends = (done[name].astype(float).sum(skipna=False) for name in (value, "predicted_resends"))
    return (
        f"Over {counted(len(done), 'flow')}, {rule}'s total {TIMES[value]} is {number(total_s, 's')}, with a 95th "
        f"percentile of {number(done[value].quantile(TAIL), 's')}"
        + (f" and {resends:,.0f} segments resent." if pd.notna(resends) else ".")
    )


def _amount(predicted: pd.DataFrame, line: Line) -> str:
    """Say how much a rule changes. A median is 0 wherever most flows tie, so it comes last."""
    resends = _compared(predicted, [line["baseline"], line["rule"]], "predicted_resends")[line["rule"]]
    total, tail = (
        " to ".join(number(line[f"{side}_{name}"], "s") for side in ("baseline", "rule")) for name in ("total", "p95")
    )
    change = change_text(line, "total_change")
    what = TIMES[line["value"]]
    text = (
        f"Over {counted(line['pairs'], 'flow')}, {_name(line['rule'])} takes the total {what} from {total}, a change "
        f"of {change.replace('(', f'({CONFIDENCE:.0%} interval ')}, and the 95th percentile from {tail}. It is faster "
        f"in {line['wins']:,}, the same in {line['ties']:,} and slower in {line['losses']:,}; the median difference "
        f"is {_signed(line['median_difference'])} s."
    )
    if not resends["pairs"]:
        return text
    return (
        f"{text} Resends go from {resends['baseline_total']:,.0f} to {resends['rule_total']:,.0f} segments, and rise "
        f"in {counted(resends['losses'], 'flow')}."
    )


def _compared(rows: pd.DataFrame, rules: list[str], value: str) -> dict[str, Line]:
    return {line["rule"]: line for line in compare(rows, rules, [value]).table.to_dict("records")}


def _win_share(line: Line) -> tuple[float, float]:
    """Return the exact interval for a rule's share of the flows on which it and the baseline differ."""
    return share_interval(line["wins"], line["wins"] + line["losses"])


def _also(winners: list[Line], best: Line, one: str = "does", several: str = "do") -> str:
    others = [_name(line["rule"]) for line in winners if line is not best]
    return f" (so {several if others[1:] else one} {listed(others)})" if others else ""


def _signed(value: float) -> str:
    return ("+" if value > 0 else "") + number(value, digits=2)
