"""A rule on the page: its row of the table, its exit, and the same for each other value of its constants."""

from collections.abc import Sequence

from searchtrace.evaluate.analysis import Analysis, Outcome
from searchtrace.model.changed import changed
from searchtrace.present.exit_table import exit_table
from searchtrace.present.page.curves import ShownFlow
from searchtrace.present.page.store import Data, Store
from searchtrace.present.page.tests_made import tests_data
from searchtrace.present.text import number
from searchtrace.rules.parameters import as_typed, declared
from searchtrace.study.constants import Trial, constants_of

ONLY_REPLAYED = "This value is only replayed, because no time was left to predict the rest."


def rule_data(flow: ShownFlow, given: Outcome, cells: Sequence[str], trials: Sequence[Trial], store: Store) -> Data:
    """`given` is the rule as the user named it, with its notes, and `cells` is its row in the flow's table."""
    rule, sliders, untried = given.rule, [], []
    for name in constants_of(rule):
        tried = {getattr(one.outcome.rule, name): _tried(flow, one, store) for one in trials if one.constant == name}
        if not tried:
            untried.append(name)
            continue
        stops = [{"value": as_typed(at), "result": tried.get(at)} for at in sorted([*tried, getattr(rule, name)])]
        sliders.append({"name": name, "meaning": declared(rule)[name].metadata.get("meaning", ""), "stops": stops})
    return {"given": _result(flow, given, cells, [], store), "sliders": sliders, "untried": untried}


def run_data(flow: ShownFlow, replayed: Outcome, cells: Sequence[str], store: Store) -> Data:
    """A what-if's rule, with the exit of the run that is drawn. Replayed on that run, it repeats its tests."""
    result = {"cells": cells, "notes": [], "tests": tests_data(flow, replayed.replay, store), "exit": None}
    if (exit_us := flow.analysis.trace.sender.exit_us) is not None:
        reason = replayed.replay.exit.reason if replayed.replay.exit else ""
        result["exit"] = _moment(flow.shift_us + exit_us, reason) | {"basis": "predicted"}
    return {"given": result, "sliders": [], "untried": []}


def _tried(flow: ShownFlow, trial: Trial, store: Store) -> Data:
    # The copy keeps what the analysis has cached, none of which depends on the rules.
    table, notes = exit_table(changed(flow.analysis, rules=[trial.outcome.rule], results=[trial.outcome]))
    if trial.lacks_prediction:
        notes.append(ONLY_REPLAYED)
    return _result(flow, trial.outcome, table.rows[0], notes, store)


def _result(flow: ShownFlow, outcome: Outcome, cells: Sequence[str], notes: Sequence[str], store: Store) -> Data:
    run, acks = outcome.replay, flow.analysis.trace.acks
    result = {"cells": cells, "notes": notes, "exit": _exit(flow.analysis, outcome)}
    if run.action and run.action_index is not None:
        action = acks[run.action_index]
        result["action"] = _moment(int(action["time_us"]), run.action) | {"frame": int(action["frame"])}
    return result | {"tests": tests_data(flow, run, store)}


def _exit(analysis: Analysis, outcome: Outcome) -> Data | None:
    """As in the table, a prediction takes the place of what the replay could only estimate."""
    run, guess = outcome.replay, outcome.predicted
    if guess and guess.status:
        if guess.exit_s is None:
            return None
        range_us = [round(1e6 * (end_s or 0)) for end_s in (guess.exit_low_s, guess.exit_high_s)]
        found = _moment(round(1e6 * guess.exit_s), guess.reason or "")
        return found | {"basis": "predicted", "range_us": range_us, "goodput_kbps": 1e3 * (guess.goodput_mbps or 0)}
    if run.exit is None or run.exit_index is None:
        return None
    ack = analysis.trace.acks[run.exit_index]
    found = _moment(int(ack["time_us"]), run.exit.reason) | {"basis": "replayed", "frame": int(ack["frame"])}
    if not outcome.judgement.exact:
        found["label"] = f"about {found['label']}"
    if run.exit_index < analysis.trace.end.acks:
        found["goodput_kbps"] = 1e3 * float(analysis.delivery.goodput_mbps(run.exit_index))
    return found


def _moment(time_us: int, reason: str) -> Data:
    return {"time_us": time_us, "label": number(time_us / 1e6, "s"), "reason": reason}
