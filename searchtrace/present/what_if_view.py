"""What the terminal and a notebook show of a what-if: the self-check first, the predictions, and what they assume."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from string import ascii_uppercase
from typing import TYPE_CHECKING, Any

from searchtrace.model.columns import Row
from searchtrace.path.model import SimulatedPath
from searchtrace.predict.forecasts import BUSY, RESENDS, TIMES, Forecast, is_of_responses
from searchtrace.predict.prediction import MODEL_ERROR, Prediction, Request
from searchtrace.predict.self_check import NEAR_ENOUGH, SelfCheck, has_failed
from searchtrace.predict.senders import Sender
from searchtrace.present.path_view import climb_text, queue_text, rate_text
from searchtrace.present.text import (
    Columns,
    Line,
    TextTable,
    View,
    count_cell,
    counted,
    counts_text,
    is_known,
    listed,
    number,
    size,
    table_of,
)
from searchtrace.study.maps import Entry, WinnerMap

if TYPE_CHECKING:
    import pandas as pd

ASSUMED = (
    "Assumes that the link's rate does not depend on the sender, unless it is seen to climb;",
    "that only simulated rivals react; and Linux's default for any setting not seen or given.",
    "Checked on emulated links, and on one real satellite link.",
)
NOTABLE_ERROR = 0.025  # A self-check this far off could pass for a rule's gain.
LEAST_HONEST_RUNS = 9  # Fewer cannot reach the ends of a range for nine runs in ten.
TIES = f"A tie: within {MODEL_ERROR:.0%} of the fastest, or ahead of it by more in one paired run of ten."
BY_ITSELF = "by itself: there is no recorded sender to check the model against"


def forecast_view(found: Forecast) -> View:
    if not found.prediction:
        return View([_heading(found), f"cannot be simulated: {found.notices[0].code}"], None, [], found.notices)
    rows, prediction = found.rows(), found.prediction
    facts = [_heading(found), *_self_checks(found, prediction), _path(prediction, found.request)]
    senders = found.request.senders
    failures: dict[str, dict[str, None]] = {}
    for row in rows:
        if row["status"] != "predicted":
            name = f"{row['rule']} with {row['sender']}" if len(senders) > 1 else row["rule"]
            failures.setdefault(f"{row['status']}: {row.get('reason') or row['error']}", {})[name] = None
    count = len({(row["rule"], row["sender"]) for row in rows})
    notes = [f"{'every rule' if len(of) == count > 1 else ', '.join(of)}: {why}" for why, of in failures.items()]
    if all(row["status"] != "predicted" for row in rows):
        return View(facts + notes, None, [], found.notices)
    check = prediction.same_exit or prediction.self_check  # Where the recorded rule fired is partly luck.
    if check and abs(check.error) >= NOTABLE_ERROR and _compares(rows):
        notes.append(f"The self-check's {check.error:+.0%} is part of 'against recorded', and is no rule's doing.")
    notes += _trait_notes(prediction, senders)
    if any(row.get("predicted_rival_share") is not None for row in rows):
        notes.append("'rivals keep' is what they delivered meanwhile, over what they would have alone.")
    return View(facts, _table(rows, found), notes + assumptions(found.request), found.notices)


def _trait_notes(prediction: Prediction, senders: Sequence[Sender]) -> list[str]:
    """What the predictions keep of a recorded sender that is not Linux's default one, and what they drop."""
    recorded, notes, kept = prediction.recorded, [], []
    if recorded.growth == "acks" and any(each.growth is None for each in senders):
        kept.append("growth by ACKs")
    if recorded.prr is False and any(each.prr is None for each in senders):
        kept.append("recovery without PRR")
    if recorded.beta and any(each.beta is None for each in senders):
        kept.append(f"cut to {recorded.beta:g} of the window at a loss")
    if kept:
        notes.append(f"The predictions keep the recorded sender's {listed(kept)}.")
    if recorded.control == "reno" and all(each.control == "cubic" for each in senders):
        notes.append("The recorded sender ran Reno, as the self-check does. To predict for Reno, give --sender reno.")
    if (window := prediction.preset_ssthresh) and any(each.ssthresh is None for each in senders):
        notes.append(
            f"The recorded sender left slow start at {window:,} segments, as with a preset ssthresh. "
            f"Each rule is tried without one; the sender's key ssthresh={window} keeps it."
        )
    return notes


def assumptions(request: Request) -> list[str]:
    few = f"With {counted(request.runs, 'run')} of each rule the ranges are too narrow: they need {LEAST_HONEST_RUNS}."
    return [few, *ASSUMED] if request.runs < LEAST_HONEST_RUNS else list(ASSUMED)


def what_is_sent(found: Forecast) -> str:
    count = _responses(found) if found.as_recorded else 0
    return counted(count, "response") if count > 1 else size(max(found.request.sizes_bytes, default=0))


def _heading(found: Forecast) -> str:
    if not found.trace:
        typed = found.prediction.path.spelled if found.prediction else ""
        return f"{typed or 'A path'} {BY_ITSELF}"
    parts = [found.name, found.trace.source]
    if recorded_bytes := found.recorded_bytes:
        resent = found.trace.transfer.resent_segments
        took = f"{size(recorded_bytes)} in {number(found.recorded_s(recorded_bytes), 's')}"
        if (count := _responses(found)) > 1:
            took = f"{count:,} responses, {took}, {number(found.trace.busy_us / 1e6, 's')} of it in responses"
        parts.append(f"recorded: {took}" + ("" if resent is None else f", {counted(resent, 'resend')}"))
    return "   ".join(filter(None, parts))


def _responses(found: Forecast) -> int:
    return found.response_count


def _self_checks(found: Forecast, prediction: Prediction) -> list[str]:
    if not found.trace:
        return []
    if not (check := prediction.self_check):
        return ["self-check: could not be made"]
    sender = "plain slow start" if check.sender == "none" else check.sender
    # The check leaves out the handshake, so its time is not the heading's.
    within = f"in {'responses' if _responses(found) > 1 else 'the response'}, against {number(check.recorded_s, 's')}"
    lines = [f"self-check: simulating the recorded sender ({sender}) gives {_outcome(check)} {within}"]
    if same := prediction.same_exit:
        how = "no exit, as it really had none" if same.sender == "none" else f"{same.sender}, where it really left"
        lines.append(f"            with {how}, {_outcome(same)}")
    if check.recorded_resends is not None and (check.recorded_resends or check.resends.high):
        resends = f"it resends {counts_text(*check.resends)} segments, against {check.recorded_resends:,}"
        missed = ". That is a miss, so the ranges of resends are wider" if check.missed_resends else ""
        lines.append(f"            {resends}{missed}")
    return lines


def _outcome(check: SelfCheck) -> str:
    percent = round(100 * check.error)
    return f"{number(check.predicted_s, 's')} ({f'{percent:+}%' if percent else 'within 0.5%'})"


def _path(prediction: Prediction, request: Request) -> str:
    path = prediction.path
    rate, queue = f"rate {rate_text(path)}" if path.mbps is None else rate_text(path), f"queue {queue_text(path)}"
    parts = [
        "" if path.kind == "unknown" else "varying" if path.rate_spread or path.start_mbps else path.kind,
        f"{rate} (given)" if request.capacity_mbps else rate,
        climb_text(path),
        number(path.rtt_ms, "ms") if path.rtt_ms else "RTT unknown",
        f"{queue} (given)" if request.queue_bytes else queue,
        f"delay spread {number(path.rtt_spread_ms, 'ms')}" if path.noise and not path.fitted else "",
        f"policed to {number(path.policer_mbps, 'Mb/s')}" if path.policer_mbps else "",
        f"a bucket of {size(round(path.policer_bytes))}" if path.policer_bytes else "",
        "losses of an unknown cause" if path.ties else "",
        _queue_signal(path),
        f"{number(100 * path.random_loss, digits=2)}% random loss" if path.random_loss else "",
        f"beside {counted(path.rivals, f'{str(path.rival).upper()} rival')}" if path.rival else "",
    ]
    return f"path: {', '.join(filter(None, parts))}"


def _queue_signal(path: SimulatedPath) -> str:
    if path.mark_bytes:
        return f"ECN marks above {size(round(path.mark_bytes))}"
    if path.ecn:
        return "early ECN marks"
    return "early drops" if path.loss_kind == "early" else ""


def _compares(rows: Sequence[Row]) -> bool:
    return any(row.get(_time_columns(row)[1]) and not has_failed(row.get("self_check_error")) for row in rows)


def _time_columns(row: Row) -> tuple[Sequence[str], str]:
    """Predicted and recorded. The pauses between responses are no sender's doing, so they are left out."""
    return (BUSY, "recorded_busy_s") if is_of_responses(row) else (TIMES, "recorded_s")


def _table(rows: Sequence[Row], found: Forecast) -> TextTable:
    request, of_responses = found.request, any(map(is_of_responses, rows))
    names_sender = request.senders not in ((Sender(),), (Sender("reno"),))
    time = "time" if request.by_response else "time in responses" if of_responses else "download"
    wanted = {
        "rule": True,
        "sender": names_sender,
        "response": request.by_response,
        "size": request.by_response or len(request.sizes_bytes) > 1,
        time: True,
        "against recorded": _compares(rows),
        "resends": True,
        "exit": not request.by_response,
        "peak RTT": not request.by_response,
        "rivals keep": not request.by_response and any(row.get("predicted_rival_share") is not None for row in rows),
    }
    headings, whole_mb = [name for name, shown in wanted.items() if shown], request.sizes_bytes[-1] / 1e6
    cells = [_cells(row, time, is_whole=request.by_response or row["size_mb"] == whole_mb) for row in rows]
    what = counted(_responses(found), "response") if of_responses else size(request.sizes_bytes[-1])
    control = "CUBIC" if request.senders[0].control == "cubic" else "Reno"
    if not names_sender:
        what += f", with paced {control}" if request.paced else f", with {control}"
    elif request.paced:
        what += ", paced"
    spread = "range for nine real flows in ten" if request.runs >= LEAST_HONEST_RUNS else "range"
    caption = f"Predicted for {what}: median of {counted(request.runs, 'run')} ({spread})"
    return TextTable(caption, headings, [[row.get(name, "") for name in headings] for row in cells], len(headings))


def _cells(row: Row, time: str, is_whole: bool) -> dict[str, str]:
    """Resends, the exit and the peak are the whole transfer's, so they stand only beside the largest size."""
    cells = {name: str(row.get(name) or "") for name in ("rule", "sender", "response")}
    cells["size"] = size(round(row["size_mb"] * 1e6))
    if row["status"] != "predicted":
        return cells | {time: row["status"]}
    predicted, recorded = _time_columns(row)
    median_s, low_s, high_s = (row[name] for name in predicted)
    cells[time] = f"{number(median_s, 's')} ({number(low_s)}-{number(high_s)})"
    cells["against recorded"] = _change(median_s / row[recorded] - 1 if row[recorded] else None)
    if not is_whole:
        return cells
    share = row["predicted_rival_share"]
    return cells | {
        "resends": counts_text(*(row[name] for name in RESENDS)),
        "exit": number(row["predicted_exit_s"], "s"),
        "peak RTT": number(row["predicted_peak_rtt_ms"], "ms"),
        "rivals keep": "-" if share is None else f"{share:.0%}",
    }


def _change(share: Any) -> str:
    if not is_known(share):
        return "-"
    if share >= 1:
        return f"{number(1 + share, digits=2)} times as long"
    return f"{abs(share):.0%} {'slower' if share > 0 else 'faster'}" if round(100 * share) else "the same"


def summary_view(summary: "pd.DataFrame", request: Request, declined: Sequence[str], has_pauses: bool) -> View:
    def resends(line: Line) -> str:
        is_whole = len(request.sizes_bytes) < 2 or line["size_mb"] == request.sizes_bytes[-1] / 1e6
        return f"{line['predicted_resends_median']:,.0f}" if line["n_predicted"] and is_whole else "-"

    by, notes = list(summary.columns[: list(summary).index("rule")]), list(declined)
    others = {name: f"n_{name}" for name in ("declined", "unfit", "error") if summary[f"n_{name}"].any()}
    columns: Columns = [
        *((name, name) for name in (*by, "rule")),
        ("sent" if "size" in by else "size", lambda line: number(line["size_mb"], "MB")),  # A band may be named size.
        *((heading, partial(count_cell, name)) for heading, name in ({"flows": "runs"} | others).items()),
        ("self-check", lambda line: f"{error:.1%}" if is_known(error := line["self_check_error_median"]) else "-"),
    ]
    if not request.by_response:
        columns.append(("download", _download))
    if has_pauses:
        columns.append(("in responses", lambda line: number(line["predicted_busy_s_median"], "s")))
    if summary["predicted_change_median"].notna().any():
        columns.append(("against recorded", lambda line: _change(line["predicted_change_median"])))
        notes.append(f"'against recorded' leaves out flows whose self-check is over {NEAR_ENOUGH:.0%} off.")
        if has_pauses:
            notes.append("For a flow of several responses it compares the time in them.")
    caption = "Predicted: median (quartiles) over the flows that have a prediction"
    table = table_of(caption, summary.to_dict("records"), [*columns, ("resends", resends)], len(by) + 1)
    return View([], table, [*notes, *assumptions(request)])


def _download(line: Line) -> str:
    median = number(line["predicted_s_median"], "s")
    if line["n_predicted"] < 2:
        return median
    return f"{median} ({number(line['predicted_s_q1'])}-{number(line['predicted_s_q3'])})"


def map_views(one: WinnerMap, found: Forecast) -> list[View]:
    """Show who is fastest at each point of a grid, in what time, and with how many resends."""
    assert found.prediction
    facts = [_heading(found), *_self_checks(found, found.prediction)] if found.trace else [f"{one.where} {BY_ITSELF}"]
    is_few = len(one.names) <= len(ascii_uppercase)
    marks = {name: ascii_uppercase[at] if is_few else str(at + 1) for at, name in enumerate(one.names)}

    def table(caption: str, text: Callable[[Any], str], cells: Sequence[Sequence[Any]] = one.cells) -> TextTable:
        across, up = one.ticks()
        rows = [[y, *(text(cell) if cell else "-" for cell in row)] for y, row in zip(up, cells, strict=True)]
        return TextTable(caption, [" \\ ".join(reversed(list(one.axes))), *across], rows[::-1], 1)

    def who(cell: Sequence[Entry]) -> str:
        return "all" if one.all_tie(cell) else ("" if is_few else "+").join(marks[entry.name] for entry in cell)

    def resends(cell: Sequence[Entry]) -> str:
        counts = sorted(entry.resends for entry in cell)
        return "-".join(dict.fromkeys(f"{count:,}" for count in (counts[0], counts[-1])))

    key = "   ".join(f"{mark} {name}" for name, mark in marks.items())
    failed = Counter((entry.name, entry.prediction.reason) for entry in one.failures)
    notes = [f"{name} is left out at {counted(count, 'point')}: {why}" for (name, why), count in failed.items()]
    times = table("Its predicted time (s)", lambda cell: number(min(entry.time_s for entry in cell)))
    fastest = table(f"Predicted fastest for {what_is_sent(found)} (several in one place tie)", who)
    resent = table("Its predicted resends (in a tie, the fewest and the most)", resends)
    leads = table("The time that it saves against the next fastest that does not tie", "{:.0%}".format, one.leads)
    return [View(facts, fastest, [key, TIES, *notes]), View([], times), View([], leads), View([], resent)]
