"""HyStart++'s exit in a simulation. It slows its sender, so a replay often ends before that exit."""

from dataclasses import replace

from searchtrace.evaluate.analysis import analyze_flow
from searchtrace.evaluate.options import Options
from searchtrace.evaluate.rows import result_rows
from searchtrace.model.changed import changed
from searchtrace.model.columns import Row
from searchtrace.model.trace import Trace
from searchtrace.path.estimate import PathEstimate
from searchtrace.predict.draws import Draw, make_draws
from searchtrace.predict.runs import Download
from searchtrace.predict.what_if import Request, predict
from searchtrace.rules.hystart_plus_plus import HyStartPlusPlus
from searchtrace.sender.assemble import assemble

RUNS = 3  # The fewest with a median that one odd draw does not decide
SIZES_BYTES = [4**power * 10**6 for power in range(6)]  # Tried in turn, until slow start ends within one
ENDLESS_ROUNDS = 10**6


def predicted_exit(trace: Trace, estimate: PathEstimate, rule: HyStartPlusPlus, options: Options) -> Row:
    """The status, exit, goodput and headroom of the run with the median exit; or the status `unfit`, and why."""
    request = Request((SIZES_BYTES[0],), RUNS, paced=options.paced, capacity_mbps=options.capacity_mbps)
    prediction = predict(trace.before_loss(), estimate, [rule], request)
    (found,) = prediction.rules
    if not found.download:
        return {"status": "unfit", "reason": found.reason}
    if prediction.path.mbps is None:
        return {"status": "unfit", "reason": "the flow never filled the path, so its rate is unknown"}
    draws = make_draws(RUNS, request.seed)
    for size_bytes in SIZES_BYTES:
        download = replace(found.download, sizes_bytes=[size_bytes])
        outcomes = [download.run(draw) for draw in draws]
        if all(outcome.exit_us >= 0 or outcome.resent for outcome in outcomes):
            break
    middle = sorted(range(RUNS), key=lambda at: (outcomes[at].exit_us < 0, outcomes[at].exit_us))[RUNS // 2]
    own = _row(download, draws[middle])
    row = {name: own.get(name) for name in ("status", "exit_s", "goodput_mbps")}
    if row["status"] == "loss-first" and prediction.path.queue_bytes is None:
        return {"status": "unfit", "reason": "the queue's size is unknown, and decides whether a loss comes first"}
    if row["exit_s"] is None:
        return row
    return row | _headroom(download, rule, draws[middle], row["exit_s"], trace.min_rtt_us / 1e6)


def _headroom(download: Download, rule: HyStartPlusPlus, draw: Draw, exit_s: float, min_rtt_s: float) -> Row:
    """As in a replay, until the loss of a sender that did not exit: here, one that stays in its conservative phase."""
    scenario, path = download.scenario, download.scenario.path
    if path.queue_bytes is None:  # Any loss would be made up. The least queue that the flow showed gives a bound.
        if not path.queue_at_least_bytes:
            return {}
        scenario = replace(scenario, path=changed(path, queue_bytes=path.queue_at_least_bytes))
    download = replace(download, scenario=scenario, rule=replace(rule, css_rounds=ENDLESS_ROUNDS))
    for size_bytes in SIZES_BYTES[SIZES_BYTES.index(download.sizes_bytes[0]) :][:2]:
        if (row := _row(replace(download, sizes_bytes=[size_bytes]), draw))["valid_until_reason"] == "loss":
            break
    if (room_s := row["valid_until_s"] - exit_s) <= 0:
        return {}
    if row["valid_until_reason"] == "loss" and path.queue_bytes is not None:
        return {"headroom_rtts": room_s / min_rtt_s}
    return {"headroom_at_least_s": room_s}


def _row(download: Download, draw: Draw) -> Row:
    """Replaying the rule that drove a run repeats what it did."""
    seen = download.observe(draw)
    return result_rows(
        analyze_flow("", assemble(seen), Options(bool(download.scenario.recorded.paced)), [download.rule])
    )[0]
