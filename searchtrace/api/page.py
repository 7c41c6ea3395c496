"""The interactive page: what it needs is computed here, and `present/page/` writes it down."""

import html
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from searchtrace.api.originals import Originals
from searchtrace.evaluate.analysis import Analysis, Options, analyze_flow, with_notes
from searchtrace.model import limits
from searchtrace.model.errors import InputError, UnfitError, UsageError
from searchtrace.model.single_packets import TooManyPacketsError, check_packet_count
from searchtrace.path.estimate import PathEstimate
from searchtrace.predict.forecasts import Forecast
from searchtrace.predict.ranges import RulePrediction
from searchtrace.predict.senders import spelled
from searchtrace.present.flow_view import flow_view
from searchtrace.present.page.curves import ShownFlow
from searchtrace.present.page.document import Document
from searchtrace.present.page.rule_rows import rule_data, run_data
from searchtrace.present.plots.span import Span, TimeRange
from searchtrace.present.plots.style import measured_look, rule_looks
from searchtrace.present.report_addresses import Addresses
from searchtrace.present.text import View
from searchtrace.present.what_if_view import forecast_view
from searchtrace.rules.parameters import title
from searchtrace.sender.assemble import assemble
from searchtrace.study.constants import try_constants
from searchtrace.system.atomic import replacing

FOREVER_US = 1 << 62
FRAME_PIXELS = 720  # The height in a notebook, at which all five panels can be read
OF_ONE_RUN = "Each predicted curve and exit on the left is that of one run, the one with the median time."


class Page:
    """An interactive page. It shows itself in a notebook, and `save` writes it to a file."""

    def __init__(self, text: str) -> None:
        self._text = text

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the page as one HTML file that needs no network, and return its path."""
        if Path(path).suffix.lower() not in (".html", ".htm"):
            raise UsageError(f"A page cannot be written as '{path}'. End the name in .html.")
        with replacing(os.fspath(path)) as file:
            file.write(self._text.encode())
        return Path(path)

    def __repr__(self) -> str:
        return "<Page: show it in a notebook, or write it with .save('flow.html')>"

    def _repr_html_(self) -> str:
        """The frame's sandbox keeps the page apart from the notebook, and from any other page in it."""
        style = f"width:100%;height:{FRAME_PIXELS}px;border:1px solid #d9dde1;box-sizing:border-box"
        content = html.escape(self._text, quote=False).replace('"', "&quot;")
        return f'<iframe title="searchtrace" sandbox="allow-scripts" style="{style}" srcdoc="{content}"></iframe>'


def page_of_flows(
    analyses: Sequence[Analysis], originals: Originals, predicts: bool, time_s: Any, addresses: bool, sliders_s: float
) -> Page:
    """Overlay these flows. `sliders_s` is the processor time for trying other constants, which the flows share."""
    if len(analyses) > limits.PAGE_FLOWS:
        raise UsageError(
            f"A page holds up to {limits.PAGE_FLOWS} flows, and {len(analyses):,} were chosen. "
            "Give fewer files, or pick a flow with --flow, or with index in Python."
        )
    span = _span_of(time_s)
    flows = [_with_packets(analysis, originals, span) for analysis in analyses]
    _check([flow for flow, _ in flows], span)
    document, looks = Document(span), rule_looks(title(each.rule) for each in analyses[0].outcomes)
    for at, (flow, remarks) in enumerate(flows):
        analysis, view = flow.analysis, _view(flow.analysis, remarks)
        number, rules = document.add_flow(flow, _short_name(analysis, analyses), measured_look(at).colour), []
        trials = try_constants(analysis, predicts, sliders_s / len(flows))
        for outcome, cells, tried in zip(analysis.outcomes, view.table.rows if view.table else (), trials, strict=True):
            given = replace(outcome, replay=with_notes(analysis, outcome.rule).replay)
            about = {"name": title(given.rule), "flow": number, "colour": looks[title(given.rule)].colour}
            rules.append(about | rule_data(flow, given, cells, tried, document.store))
        document.add_section(view, view.table.headings if view.table else [], rules, number)
    return Page(document.html(", ".join(dict.fromkeys(each.name for each in analyses)), Addresses(addresses)))


def page_of_runs(
    found: Forecast, recorded: Analysis | None, originals: Originals, time_s: Any, addresses: bool
) -> Page:
    """Overlay each rule's simulated run of the median time on the recorded flow, if there is one."""
    assert found.prediction
    whole = replace(found, request=replace(found.request, by_response=False))
    span, view = _span_of(time_s), forecast_view(whole)
    predictions = [one for one in found.prediction.rules if one.download and one.typical]
    if not predictions or not view.table:
        raise UnfitError("Nothing was predicted, so there is no page. The table says why.")
    if len(predictions) > limits.PAGE_FLOWS:
        raise UsageError(
            f"A page holds up to {limits.PAGE_FLOWS} runs, and there are {len(predictions):,}. "
            "Give fewer rules or senders."
        )
    runs = [_run_of(one, found) for one in predictions]
    measured = [_with_packets(recorded, originals, span)] if recorded else []
    _check([*(flow for flow, _ in measured), *runs], span)
    document, remarks = Document(span), [OF_ONE_RUN]
    for flow, of_flow in measured:
        document.add_flow(flow, "recorded", measured_look(0).colour)
        remarks += of_flow
    # A rule has a row for each size, and the last is that of the whole transfer.
    rows = {(row["rule"], row["sender"]): cells for row, cells in zip(whole.rows(), view.table.rows, strict=True)}
    keys = [(title(one.rule), spelled(one.sender, found.prediction.recorded)) for one in predictions]
    names = [f"{rule} with {sender}" if found.request.senders[1:] else rule for rule, sender in keys]
    looks, rules = rule_looks(names), []
    for one, run, key, name in zip(predictions, runs, keys, names, strict=True):
        about = {"name": name, "flow": document.add_flow(run, name, looks[name].colour), "colour": looks[name].colour}
        cells = [rows[key][0], "predicted", *rows[key][1:]]
        rules.append(about | run_data(run, with_notes(run.analysis, one.rule), cells, document.store))
    view = view._replace(footnotes=[*remarks, *view.footnotes])
    document.add_section(view, ["rule", "basis", *view.table.headings[1:]] if view.table else [], rules, None)
    return Page(document.html(found.name, Addresses(addresses)))


def _short_name(analysis: Analysis, every: Sequence[Analysis]) -> str:
    """Name a flow by its file, or by its receiver if the file gave several. The side bar has the whole name."""
    receiver = analysis.trace.source.rpartition(" -> ")[2]
    namesakes = sum(other.name == analysis.name for other in every)
    if namesakes == 1:
        return analysis.name
    return receiver if namesakes == len(every) else f"{analysis.name} {receiver}"


def _span_of(time_s: Any) -> Span:
    wanted = TimeRange.of(time_s)
    return Span(
        round(1e6 * (wanted.from_s or 0)), FOREVER_US if wanted.until_s is None else round(1e6 * wanted.until_s)
    )


def _with_packets(analysis: Analysis, originals: Originals, span: Span) -> tuple[ShownFlow, list[str]]:
    """Return the flow, and a remark on anything that the page lacks of it. A file may be gone since it was read."""
    try:
        flow = ShownFlow(analysis, originals.packets_of(analysis, *span))
    except TooManyPacketsError:
        raise
    except InputError as error:
        return ShownFlow(analysis), [f"Single packets are not shown, because the file cannot be read again: {error}"]
    last_us = int(analysis.trace.acks["time_us"][-1])
    if flow.packets and flow.packets.acks and analysis.trace.download:
        acks = flow.packets.acks
        if acks["acked_bytes"].max(initial=0) > analysis.trace.acks["sent_bytes"][-1] + analysis.trace.mss_bytes:
            return flow, [f"RTT samples end at {last_us / 1e6:.4g} s. After that, only the packets are shown."]
    return flow, []


def _check(flows: Sequence[ShownFlow], span: Span) -> None:
    """Refuse a span that holds too much, or nothing."""
    count = 0
    for flow in flows:
        if flow.packets:
            count += flow.packets.packet_count
        if not flow.packets or not flow.packets.acks:
            count += int(np.count_nonzero(span.holds(flow.analysis.trace.acks["time_us"] + flow.shift_us)))
    check_packet_count(count)
    if span.from_us >= max(flow.end_us for flow in flows):
        raise UsageError(f"The time range starts at {span.from_us / 1e6:g} s, after the last packet. Start sooner.")


def _view(analysis: Analysis, remarks: Sequence[str]) -> View:
    view, notices = flow_view(analysis), [each for each in analysis.all_notices() if not each.is_ordinary]
    return view._replace(footnotes=[*view.footnotes, *remarks], notices=notices)


def _run_of(one: RulePrediction, found: Forecast) -> ShownFlow:
    """The recorded flow brings the link's rate and the pipe. A typed path does so only if its rate is one number."""
    assert one.download
    assert one.typical
    scenario, estimate = one.download.scenario, PathEstimate()
    if not found.trace and found.prediction:
        path = found.prediction.path
        if path.kind == "steady" and not (path.rate_spread or path.start_mbps or path.policer_mbps or path.rival):
            estimate = PathEstimate(path)
    trace = assemble(one.download.observe(one.typical))
    analysis = analyze_flow(found.name, trace, Options(force=True), estimate=estimate)
    return ShownFlow(analysis, None, scenario.start_us, scenario.opening_bytes)
