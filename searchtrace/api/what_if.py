"""`what_if`, and what it returns."""

import os
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from searchtrace.api.captures import Capture, Flow, recordings_of
from searchtrace.model.columns import WHATIF, Column, Row, plain_text
from searchtrace.model.errors import InputError, RuleError, UnfitError, UsageError, suggest
from searchtrace.model.notices import Notice
from searchtrace.path.model import PathModel
from searchtrace.predict.observe import observations_of
from searchtrace.predict.what_if import Request, RulePrediction
from searchtrace.predict.what_if_request import checked_request
from searchtrace.predict.what_if_rows import Forecast, error_rows, forecast, forecast_on
from searchtrace.present import what_if_view
from searchtrace.present.tables import to_frame
from searchtrace.present.text import counted
from searchtrace.reading.inputs.flows import pending_flows
from searchtrace.reading.inputs.gathered import Pending, finished, packet_count
from searchtrace.reading.inputs.selection import Selection
from searchtrace.reading.sources.url import shown
from searchtrace.rules.base import ExitRule
from searchtrace.rules.catalog import RuleLike, Rules, resolve
from searchtrace.rules.names import rule_name
from searchtrace.rules.parameters import title
from searchtrace.run.capacities import Capacity
from searchtrace.run.settings import Settings
from searchtrace.run.spread import spread
from searchtrace.sender.assemble import assemble

if TYPE_CHECKING:
    import pandas as pd

    from searchtrace.run.batch import Batch

MOST_GROUPS = 12  # In one figure; and so few files without labels are each shown by themselves.
NAMED_CAUSES = 3


class WhatIf:
    """Each rule's predicted download time and resends. Shows as a table, with the self-check and its warnings."""

    def __init__(
        self,
        request: Request,
        forecasts: Sequence[Forecast] = (),
        unread: Sequence[Row] = (),
        batch: "Batch | None" = None,
    ) -> None:
        self._request, self._forecasts, self._unread, self._batch = request, forecasts, unread, batch

    @cached_property
    def table(self) -> "pd.DataFrame":
        """One row for each flow, rule and size, with the columns of docs/reference.md."""
        return to_frame(self._columns(), self._rows())

    @property
    def warnings(self) -> list[Notice]:
        """Each has a `code` and a `message`. A campaign has each code once, with how many flows it holds for."""
        if self._batch:
            counts = self._batch.warning_counts.most_common()
            of_tcp = self._batch.tcp_codes
            return [Notice(code, f"That holds for {counted(n, 'flow')}.", code not in of_tcp) for code, n in counts]
        return [notice for found in self._forecasts for notice in found.notices]

    @property
    def path(self) -> PathModel:
        """The path as it was simulated."""
        prediction = self._only().prediction
        assert prediction
        return prediction.path

    def flow(self, rule: RuleLike) -> Flow:
        """That rule's simulated run of the median time, as an ordinary Flow."""
        found = self._only()
        of_rule = _find(rule, found.prediction.rules if found.prediction else ())
        if not (of_rule.download and of_rule.typical):
            kind = RuleError if of_rule.status == "error" else UnfitError
            raise kind(f"There is no simulated run of {title(of_rule.rule)}: {of_rule.reason}")
        setup, outcome = of_rule.download.run(of_rule.typical, record=True)
        seen = observations_of(setup, outcome, -of_rule.download.scenario.opening_us)
        return Flow(f"{title(of_rule.rule)} on {found.name}", assemble(seen))

    def plot(self, *, by: str | Sequence[str] | None = None, ax: Any = None) -> Any:
        """Time against size, and resends beside it: two axes for each flow, or for each group of the labels `by`."""
        from searchtrace.present.plots.what_if import what_if as draw
        from searchtrace.reading.sources.discover import natural_key
        from searchtrace.stats.summary import NO_LABEL

        names, groups = self._grouping(by), dict[str, list[Row]]()
        for row in self._rows():
            if "curve" in row:
                if self._batch:
                    name = " / ".join(str(row.get(name) or NO_LABEL) for name in names)
                else:
                    name = f"{row['src']}:{row['sport']} to {row['dport']}" if self._forecasts[1:] else row["file"]
                groups.setdefault(name, []).append(row)
        if not groups:
            first = next(self._rows())
            raise UnfitError(f"Nothing was predicted, so there is no figure: {first.get('reason') or first['error']}")
        if len(groups) > MOST_GROUPS:
            warnings.warn(f"The figure shows the first {MOST_GROUPS} of {len(groups):,} groups.", stacklevel=2)
        return draw(sorted(groups.items(), key=lambda group: natural_key(group[0]))[:MOST_GROUPS], ax)

    def _only(self) -> Forecast:
        if self._unread:
            raise InputError(self._unread[0]["error"])
        if len(self._forecasts) != 1:
            raise UsageError("This needs a what-if on one flow. Give what_if one file, or read(file).flow(port).")
        if not (found := self._forecasts[0]).prediction:
            raise UnfitError(f"{found.name} cannot be simulated. {found.notices[0].message}")
        return found

    def _columns(self) -> tuple[Column, ...]:
        return self._batch.columns() if self._batch else WHATIF

    def _rows(self) -> Iterator[Row]:
        yield from self._batch.rows() if self._batch else self._unread
        for found in self._forecasts:
            yield from found.rows()

    def _grouping(self, by: str | Sequence[str] | None) -> list[str]:
        from searchtrace.stats.summary import default_grouping, summary_grouping

        labels = self._batch.label_names if self._batch else []
        if (names := summary_grouping(by, labels, [column.name for column in WHATIF])) or not self._batch:
            return names
        return default_grouping(self.table, labels) or ["file"] * (self._batch.run_count <= MOST_GROUPS)

    def _views(self, by: str | Sequence[str] | None = None) -> list[what_if_view.WhatIfView]:
        if not self._batch:
            unread = [what_if_view.WhatIfView([f"error: {row['error']}"], None, []) for row in self._unread[:1]]
            return unread + [what_if_view.forecast_view(found) for found in self._forecasts]
        from searchtrace.stats.summary import SAME_FLOW, summarize_what_if

        names, declined = self._grouping(by), self.table[self.table["status"] == "declined"]
        reasons = declined.drop_duplicates(list(SAME_FLOW))["reason"]
        causes = Counter(reasons.str.split(r"[:,.(]", regex=True).str[0].str.strip()).most_common(NAMED_CAUSES)
        notes = [f"declined for {counted(count, 'flow')}: {cause}" for cause, count in causes]
        view = what_if_view.summary_view(summarize_what_if(self.table, names), names, self._request, notes)
        return [view._replace(notices=self.warnings)]

    def __repr__(self) -> str:
        return "\n\n".join(map(what_if_view.as_text, self._views()))

    def _repr_html_(self) -> str:
        from searchtrace.present.html import template

        return template("what_if.html").render(views=self._views())


def _find(wanted: RuleLike, found: Sequence[RulePrediction]) -> RulePrediction:
    """A name means the rule of that name that was simulated, with its parameters."""
    for name_of in (title, rule_name):
        for one in found:
            if name_of(one.rule) == wanted:
                return one
    titles, (rule, *others) = {title(one.rule): one for one in found}, resolve(wanted)
    if others or title(rule) not in titles:
        raise UsageError(f"That rule was not simulated. {suggest(title(rule), titles)}")
    return titles[title(rule)]


def what_if(
    source: Any,
    rules: Rules = None,
    *,
    sizes_mb: float | Iterable[float] | None = None,
    runs: int | None = None,
    seed: int = 0,
    sender: str = "cubic",
    paced: bool = False,
    capacity_mbps: Capacity = None,
    queue_kb: float | None = None,
    flow: str | int = "largest",
    labels: str | None = None,
    jobs: int | None = None,
    scheduler: Any = None,
    cache: bool = True,
) -> WhatIf:
    """Predict each rule's download time and resends, by simulating a Linux sender over the flow's path.

    Args:
        source: What `read` or `batch` takes, a Capture, a Flow, or a PathModel, which needs `sizes_mb`.
        rules: As in `analyze`; by default none, hystart, hystart++, search, best and bbr.
        sizes_mb: Milestones of one transfer of the largest; by default the recorded transfer's size.
        runs: Simulated runs of each rule. Each draws the path's noise, and what the capture left open, afresh.
        seed: Decides those draws.
        sender: "cubic" or "reno": what follows slow start.
        paced: The sender paces (fq).
        capacity_mbps, queue_kb: The bottleneck's payload rate and its queue, in place of the fitted ones.
        flow, labels, jobs, scheduler, cache: As in `batch`.
    """
    settings = Settings(labels, flow, paced, capacity_mbps, jobs, scheduler, cache)
    chosen, request = checked_request(rules, sizes_mb, runs, seed, sender, paced, settings.capacity_mbps, queue_kb)
    done = run(source, chosen, request, settings)
    for remark in done._batch.remarks() if done._batch else (row["error"] for row in done._unread[:1]):
        warnings.warn(remark, stacklevel=2)
    return done


def run(source: Any, rules: Sequence[ExitRule], request: Request, settings: Settings) -> WhatIf:
    """One source keeps its path and runs. Anything more is a batch."""
    if isinstance(source, Iterator | set) and not hasattr(source, "read"):  # Such as Path.glob gives
        source = list(source)
    is_many = isinstance(source, Iterable) and not isinstance(source, str | bytes) and not hasattr(source, "read")
    items = list(source) if is_many else [source]
    paths = [os.fsdecode(item) for item in items if isinstance(item, str | os.PathLike)]
    for_campaign = (settings.labels, settings.jobs, settings.scheduler) != (None, None, None) or settings.mbps_by_label
    if paths and len(paths) == len(items):
        if for_campaign or paths[1:] or not _is_one_file(paths[0]):
            from searchtrace.run.batch import Batch
            from searchtrace.run.what_ifs import WhatIfs

            return WhatIf(request, batch=Batch(paths, [WhatIfs(rules, request)], settings))
        try:
            return WhatIf(request, _forecasts(paths[0], rules, request, settings))
        except InputError as error:
            return WhatIf(request, unread=error_rows(shown(paths[0]), rules, request, plain_text(str(error))))
    if for_campaign:
        raise UsageError("labels, jobs and scheduler are for files. Give their paths, or leave those out.")
    return WhatIf(request, _forecasts(source, rules, request, settings))


def _is_one_file(path: str) -> bool:
    from searchtrace.reading.sources.discover import is_one_file

    return is_one_file(path)


def _forecasts(source: Any, rules: Sequence[ExitRule], request: Request, settings: Settings) -> list[Forecast]:
    if isinstance(source, PathModel):
        if not request.sizes_bytes:
            raise UsageError("A path has no recorded size. Give one, as in sizes_mb=[20].")
        return [forecast_on(source, rules, request)]
    if isinstance(source, Flow):
        if source._trace.predicted:
            raise UsageError("That flow is itself a prediction. Give the recorded flow, or the what-if's path.")
        return [forecast(source._name, source._trace, rules, request)]
    selection = Selection.parse(settings.flow)
    recordings = [source._recording] if isinstance(source, Capture) else recordings_of(source)
    # A forecast holds its rules, and a user's would come back from a worker as copies of another class.
    jobs = None if all(type(rule).__module__.startswith("searchtrace.") for rule in rules) else 1
    forecasts = []
    for recording in recordings:
        count, flows = pending_flows(recording, selection, past_loss=False)
        work = partial(_forecast_each, recording.name, rules, request)
        found = dict(spread(recording.name, flows, count, work, packet_count, jobs))
        forecasts += [found[number] for number in sorted(found)]
    return forecasts


def _forecast_each(name: str, rules: Sequence[ExitRule], request: Request, flows: list[Pending]) -> list[Forecast]:
    return [forecast(name, finished(flow), rules, request) for flow in flows]
