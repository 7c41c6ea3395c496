"""The work of `analyze` on each flow, in this process or in workers."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

from searchtrace.cli.console import among, lines_of
from searchtrace.cli.pictures import Pictures
from searchtrace.evaluate.analysis import analyze_flow
from searchtrace.evaluate.options import Options
from searchtrace.evaluate.rows import identity, result_rows
from searchtrace.model.columns import RESULT, Row
from searchtrace.model.errors import InputError
from searchtrace.model.notices import Notice
from searchtrace.path.estimate import estimate_path
from searchtrace.present.flow_view import flow_view
from searchtrace.reading.inputs.flows import ChosenFlow, OnError, Whence, pending_flows
from searchtrace.reading.inputs.gathered import Pending, each_finished, packet_count
from searchtrace.reading.inputs.recording import Recording
from searchtrace.reading.inputs.selection import Selection
from searchtrace.rules.base import ExitRule
from searchtrace.run.packed_rows import Packed
from searchtrace.run.spread import spread


class Analyzed(NamedTuple):
    shown: Packed[Any]  # The flow's view for the terminal, or else its lines
    title: str
    notices: list[Notice]
    fit: bool


@dataclass(frozen=True)
class Analyzer:
    rules: Sequence[ExitRule]
    options: Options
    selection: Selection
    form: str
    pictures: Pictures

    def each(self, recordings: Iterable[Recording], jobs: int | None, on_error: OnError) -> Iterator[Analyzed]:
        """In order of the flows' start. Figures need the flows themselves, so with them no worker is used."""
        draws = self.pictures.path is not None
        for recording in recordings:
            work = partial(self._analyze, Whence.of(recording))
            try:
                count, flows = pending_flows(recording, self.selection, past_loss=draws)
                results = spread(recording.name, flows, count, work, packet_count, 1 if draws else jobs, bool(jobs))
                with closing(results):
                    found = dict(results)
            except InputError as error:
                on_error(error)
                continue
            yield from (found[number] for number in sorted(found))

    def _analyze(self, whence: Whence, flows: list[Pending]) -> list[Analyzed]:
        traces = each_finished(flows)
        paths = [
            estimate_path(trace, with_noise=False) if trace.is_fit(self.options.force) else None for trace in traces
        ]
        chosen = [ChosenFlow(whence, trace, self.selection) for trace in traces]
        analyses = [
            analyze_flow(whence.name, trace, self.options, self.rules, path)
            for trace, path in zip(traces, paths, strict=True)
        ]
        for analysis in analyses:
            self.pictures.offer(analysis)
        if self.form == "table":
            shown: list[Any] = [flow_view(analysis, among(one)) for analysis, one in zip(analyses, chosen, strict=True)]
        else:
            tables = [result_rows(analysis, self._identities) for analysis in analyses]
            shown = [list(lines_of(self.form, RESULT, rows)) for rows in tables]
        return [
            Analyzed(Packed(view), one.title, analysis.all_notices(), analysis.fit)
            for view, one, analysis in zip(shown, chosen, analyses, strict=True)
        ]

    @cached_property
    def _identities(self) -> list[Row]:
        return [identity("", rule) for rule in self.rules]

    @cached_property
    def _packed_rules(self) -> bytes:
        from searchtrace.run.shipping import pack

        return pack(self.rules)

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrived, (self._packed_rules, self.options, self.selection, self.form, self.pictures)


def _arrived(packed_rules: bytes, *others: Any) -> Analyzer:
    from searchtrace.run.shipping import unpack

    return Analyzer(unpack(packed_rules), *others)
