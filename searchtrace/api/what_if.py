"""`what_if`, and what it returns."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from searchtrace.api.captures import Capture, Flow, recordings_of
from searchtrace.api.given_paths import path_if_typed
from searchtrace.model.columns import WHATIF, Column, Row, plain_text
from searchtrace.model.errors import InputError, RuleError, UnfitError, UsageError, suggest
from searchtrace.model.notices import Notice
from searchtrace.path.model import PathModel
from searchtrace.predict.ranges import RulePrediction
from searchtrace.predict.senders import SenderLike, Senders, resolve_senders
from searchtrace.predict.what_if import Request
from searchtrace.predict.what_if_request import checked_request
from searchtrace.predict.what_if_rows import Forecast, error_rows, forecast
from searchtrace.present import what_if_view
from searchtrace.present.tables import to_frame
from searchtrace.present.text import counted
from searchtrace.reading.sources.discover import is_one_file, natural_key
from searchtrace.reading.sources.url import shown
from searchtrace.rules.base import ExitRule
from searchtrace.rules.catalog import RuleLike, Rules, resolve
from searchtrace.rules.names import rule_name
from searchtrace.rules.parameters import title
from searchtrace.run.capacities import Capacity
from searchtrace.run.job import Job
from searchtrace.run.labels import LabelPattern
from searchtrace.run.pipeline import Run
from searchtrace.run.settings import Settings
from searchtrace.run.what_ifs import forecasts, forecasts_on, what_ifs
from searchtrace.sender.assemble import assemble
from searchtrace.stats.grouping import check_free, with_bands

if TYPE_CHECKING:
    import pandas as pd

    from searchtrace.run.batch import Batch
    from searchtrace.run.what_if_grid import WhatIfGrid
    from searchtrace.stats.winners import WinnerMap

MOST_GROUPS = 12  # In one figure; and so few files without labels are each shown by themselves.
NAMED_CAUSES = 3


@dataclass(frozen=True)
class Predicted:
    """What the command and `WhatIf` both show: the forecasts of one source, or the rows of a campaign."""

    request: Request
    job: Job[list[Row]]
    forecasts: Sequence[Forecast] = ()
    unread: Sequence[Row] = ()  # In their place, for a file that could not be read
    batch: "Batch | None" = None
    grid: "WhatIfGrid | None" = None

    def columns(self) -> tuple[Column, ...]:
        return (*(self.batch.columns(self.job) if self.batch else WHATIF), *(self.grid.columns if self.grid else ()))

    def rows(self) -> Iterator[Row]:
        return map(self.grid.placed, self._rows()) if self.grid else self._rows()

    def _rows(self) -> Iterator[Row]:
        yield from self.batch.rows(self.job) if self.batch else self.unread
        for found in self.forecasts:
            yield from found.rows()

    @cached_property
    def table(self) -> "pd.DataFrame":
        return to_frame(self.columns(), self.rows())

    @property
    def warnings(self) -> list[Notice]:
        if self.batch:
            counts = self.batch.warning_counts.most_common()
            of_tcp = self.batch.tcp_codes
            return [Notice(code, f"That holds for {counted(n, 'flow')}.", code not in of_tcp) for code, n in counts]
        notices = [notice for found in self.forecasts for notice in found.notices]
        return list({notice.message: notice for notice in notices}.values()) if self.grid else notices

    @property
    def has_map(self) -> bool:
        """A map is of the whole transfer, and stands in for the tables and curves."""
        return bool(self.grid and self.grid.map_keys() and not self.request.by_response and self._simulated())

    def _simulated(self) -> list[Forecast]:
        return [one for one in self.forecasts if one.prediction and any(rule.runs for rule in one.prediction.rules)]

    def maps(self, keys: Sequence[str] = ()) -> list["WinnerMap"]:
        if not self.grid or self.batch:
            raise UsageError("A map needs a grid, such as {'path.mbps': [5, 50]}, on typed paths or on one file.")
        keys = list(dict.fromkeys(keys)) or self.grid.map_keys() or list(self.grid.axes)[:2]
        for key in (key for key in keys if key not in self.grid.axes):
            raise UsageError(f"The grid has no key '{key}'. {suggest(key, self.grid.axes)}")
        if not self._simulated():
            raise UnfitError("Nothing was predicted, so there is no map. The table says why.")
        return self.grid.maps(self.forecasts, keys)

    def map(self, keys: Sequence[str] = (), ax: Any = None) -> Any:
        from searchtrace.present.plots.winner_map import winner_maps

        if len(maps := self.maps(keys)) > MOST_GROUPS:
            warnings.warn(f"The figure shows the first {MOST_GROUPS} of {len(maps):,} maps.", stacklevel=3)
        sent = {what_if_view.what_is_sent(found) for found in self._simulated()}
        return winner_maps(maps[:MOST_GROUPS], sent.pop() if len(sent) == 1 else "its own size", ax)

    def _map_views(self) -> list[what_if_view.WhatIfView]:
        from searchtrace.present.map_view import map_views

        flows, views = [found for found in self.forecasts if found.prediction], []
        for one, found in zip(self.maps(), flows, strict=False):
            alone = [f"{one.where} by itself: there is no recorded sender to check the model against"]
            facts = what_if_view.recorded_facts(found) if found.trace else alone
            views += map_views(one, what_if_view.what_is_sent(found), facts)
        views += [what_if_view.forecast_view(found) for found in self.forecasts if not found.prediction]
        return [
            *views[:-1],
            views[-1]._replace(footnotes=what_if_view.assumptions(self.request), notices=self.warnings),
        ]

    def plot(self, *, by: str | Sequence[str] | None = None, ax: Any = None) -> Any:
        from searchtrace.present.plots.what_if import what_if as draw
        from searchtrace.stats.summary import NO_LABEL

        if self.has_map:
            return self.map(ax=ax)
        names, groups = self._grouping(by), dict[str, list[Row]]()
        keys = (
            with_bands(self.table, names)[names].astype("string").fillna(NO_LABEL).to_numpy().tolist()
            if self.batch
            else []
        )
        for at, row in enumerate(self.rows()):
            if "curve" in row or (self.request.by_response and row["status"] == "predicted"):
                if self.batch:
                    name = " / ".join(keys[at])
                else:
                    is_one_of_many = self.forecasts[1:] and self.forecasts[0].trace
                    name = f"{row['src']}:{row['sport']} to {row['dport']}" if is_one_of_many else row["file"]
                if self.request.senders[1:]:  # First, since a long heading is cut short
                    name = " on ".join(filter(None, [row["sender"], name]))
                groups.setdefault(name, []).append(row)
        if not groups:
            first = next(self.rows())
            raise UnfitError(f"Nothing was predicted, so there is no figure: {first.get('reason') or first['error']}")
        if len(groups) > MOST_GROUPS:
            warnings.warn(f"The figure shows the first {MOST_GROUPS} of {len(groups):,} groups.", stacklevel=3)
        return draw(sorted(groups.items(), key=lambda group: natural_key(group[0]))[:MOST_GROUPS], ax)

    def _grouping(self, by: str | Sequence[str] | None) -> list[str]:
        from searchtrace.stats.summary import default_grouping, summary_grouping

        labels = self.batch.label_names if self.batch else []
        if (names := summary_grouping(by, labels, [column.name for column in WHATIF])) or not self.batch:
            return names
        return default_grouping(self.table, labels) or ["file"] * (self.batch.run_count <= MOST_GROUPS)

    def views(self, by: str | Sequence[str] | None = None) -> list[what_if_view.WhatIfView]:
        if self.has_map:
            return self._map_views()
        if not self.batch:
            unread = [what_if_view.WhatIfView([f"error: {row['error']}"], None, []) for row in self.unread[:1]]
            return unread + [what_if_view.forecast_view(found) for found in self.forecasts]
        from searchtrace.stats.summary import declined_flows, has_pauses, summarize_what_if

        names, declined = self._grouping(by), declined_flows(self.rows()).most_common(NAMED_CAUSES)
        notes = [f"declined for {counted(count, 'flow')}: {cause}" for cause, count in declined]
        summary, pauses = summarize_what_if(self.table, names), bool(has_pauses(self.table).any())
        view = what_if_view.summary_view(summary, self.request, notes, pauses)
        return [view._replace(notices=self.warnings)]


class WhatIf:
    """Each rule's predicted download time and resends. Shows as a table, with the self-check and its warnings."""

    def __init__(self, done: Predicted) -> None:
        self._done = done

    @cached_property
    def table(self) -> "pd.DataFrame":
        """One row for each flow, sender, rule and size or response, with the columns of docs/reference.md."""
        return self._done.table

    @property
    def warnings(self) -> list[Notice]:
        """Each has a `code` and a `message`. A campaign has each code once, with how many flows it holds for."""
        return self._done.warnings

    @property
    def path(self) -> PathModel:
        """The path as it was simulated."""
        prediction = self._only().prediction
        assert prediction
        return prediction.path

    def flow(self, rule: RuleLike, sender: SenderLike | None = None) -> Flow:
        """That rule's simulated run of the median time, as an ordinary Flow. Name the sender if there were several."""
        found = self._only()
        simulated = found.request.senders
        wanted = simulated if sender is None else resolve_senders(sender)
        if wanted[1:] or wanted[0] not in simulated:
            raise UsageError(f"Name one of the senders that were simulated: {'; '.join(map(str, simulated))}.")
        predictions = found.prediction.rules if found.prediction else ()
        of_rule = _find(rule, [one for one in predictions if one.sender == wanted[0]])
        if not (of_rule.download and of_rule.typical):
            kind = RuleError if of_rule.status == "error" else UnfitError
            raise kind(f"There is no simulated run of {title(of_rule.rule)}: {of_rule.reason}")
        seen = of_rule.download.observe(of_rule.typical)
        return Flow(f"{title(of_rule.rule)} on {found.name}", assemble(seen))

    def plot(self, *, by: str | Sequence[str] | None = None, ax: Any = None) -> Any:
        """Time against size, and resends beside it: two axes for each flow, or for each group of the labels `by`.

        A grid over a path's key, or over any two, gives its `map` instead.
        """
        return self._done.plot(by=by, ax=ax)

    def map(self, x: str | None = None, y: str | None = None, *, ax: Any = None) -> Any:
        """The fastest rule at each point of the grid's keys `x` and `y`, and its resends: two axes for each map."""
        return self._done.map([key for key in (x, y) if key is not None], ax)

    def _only(self) -> Forecast:
        if self._done.unread:
            raise InputError(self._done.unread[0]["error"])
        if len(self._done.forecasts) != 1:
            raise UsageError("This needs a what-if on one flow. Give what_if one file, or read(file).flow(port).")
        if not (found := self._done.forecasts[0]).prediction:
            raise UnfitError(f"{found.name} cannot be simulated. {found.notices[0].message}")
        return found

    def __repr__(self) -> str:
        return "\n\n".join(map(what_if_view.as_text, self._done.views()))

    def _repr_html_(self) -> str:
        from searchtrace.present.html import template

        return template("what_if.html").render(views=self._done.views())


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
    sender: Senders = "cubic",
    paced: bool = False,
    capacity_mbps: Capacity = None,
    queue_kb: float | None = None,
    flow: str | int = "largest",
    labels: str | None = None,
    jobs: int | None = None,
    scheduler: Any = None,
    cache: bool = True,
    responses: bool = False,
    grid: Mapping[str, Any] | None = None,
) -> WhatIf:
    """Predict each rule's download time and resends, by simulating a Linux sender over the flow's path.

    Args:
        source: What `read` or `batch` takes, a Capture, or a Flow. Or a PathModel or its text, such as
            "wired:mbps=20", which needs `sizes_mb`.
        rules: As in `analyze`; by default none, hystart, hystart++, search, best and bbr.
        sizes_mb: Milestones of one transfer of the largest; by default the recorded transfer's size.
        runs: Simulated runs of each rule. Each draws the path's noise, and what the capture left open, afresh.
        seed: Decides those draws.
        sender: A Sender or its text, such as "cubic:initial_window=32"; or several.
        paced: The sender paces (fq).
        capacity_mbps, queue_kb: The bottleneck's payload rate and its queue, in place of the fitted ones.
        responses: Give a row for each of the recorded responses.
        grid: Values to try, such as {"thresh": "0.2:0.4:0.05", "sender.paced": [False, True], "path.mbps": [5, 20]}.
        flow, labels, jobs, scheduler, cache: As in `batch`.
    """
    settings = Settings(labels, flow, paced, capacity_mbps, jobs, scheduler, cache)
    chosen, request = checked_request(
        rules, sizes_mb, runs, seed, sender, paced, settings.capacity_mbps, queue_kb, responses
    )
    done = run(source, chosen, request, settings, grid)
    for remark in done.batch.remarks() if done.batch else (row["error"] for row in done.unread[:1]):
        warnings.warn(remark, stacklevel=2)
    return WhatIf(done)


def run(
    source: Any, rules: Sequence[ExitRule], request: Request, settings: Settings, grid: Mapping[str, Any] | None = None
) -> Predicted:
    if isinstance(source, Iterator | set) and not hasattr(source, "read"):  # Such as Path.glob gives
        source = list(source)
    is_many = isinstance(source, Iterable) and not isinstance(source, str | bytes) and not hasattr(source, "read")
    items = [path_if_typed(item) for item in (source if is_many else [source])]
    if len(items) > 1 or grid is not None:  # Each needs a name of its own.
        items = [_with_a_name(item, at) for at, item in enumerate(items, 1)]
    if grid is None:
        return _run(source, items, rules, request, settings)
    from searchtrace.run.what_if_grid import WhatIfGrid

    on = WhatIfGrid(grid, rules, request, [item for item in items if isinstance(item, PathModel)])
    items = [*on.paths, *(item for item in items if not isinstance(item, PathModel))]
    return replace(_run(source, items, on.rules, on.request, settings), grid=on)


def _with_a_name(item: Any, at: int) -> Any:
    return replace(item, spelled=f"<path {at}>") if isinstance(item, PathModel) and not item.spelled else item


def _run(source: Any, items: list[Any], rules: Sequence[ExitRule], request: Request, settings: Settings) -> Predicted:
    """One source keeps its path and runs, whoever simulates it. Anything more, or with labels, is a campaign."""
    needed = ["sender"] * (len(request.senders) > 1) + ["response"] * request.by_response
    check_free(LabelPattern(settings.labels).names, needed)
    paths = [os.fsdecode(item) for item in items if isinstance(item, str | os.PathLike)]
    has_labels, job = settings.labels is not None or settings.mbps_by_label, what_ifs(rules, request)
    if any(is_path := [isinstance(item, PathModel) for item in items]) and not has_labels:
        if not all(is_path):
            raise UsageError("Give either captures or paths.")
        if request.by_response:
            raise UsageError("A path has no recorded responses. Give a capture, or a size in their place.")
        if not request.sizes_bytes:
            raise UsageError("A path has no recorded size. Give one, as in --size-mb 20 or sizes_mb=[20].")
        return Predicted(request, job, forecasts_on(items, rules, request, settings))
    if not paths or len(paths) < len(items):
        if has_labels or settings.scheduler is not None:
            raise UsageError("labels and scheduler are for files. Give their paths, or leave those out.")
        return Predicted(request, job, _forecasts(source, rules, request, settings))
    if has_labels or paths[1:] or not is_one_file(paths[0]):
        from searchtrace.run.batch import Batch

        return Predicted(request, job, batch=Batch(paths, [job], settings))
    try:
        return Predicted(request, job, _of_each_flow(paths, rules, request, settings))
    except InputError as error:
        return Predicted(request, job, unread=error_rows(shown(paths[0]), rules, request, plain_text(str(error))))


def _forecasts(source: Any, rules: Sequence[ExitRule], request: Request, settings: Settings) -> list[Forecast]:
    if isinstance(source, Flow):
        if source._trace.predicted:
            raise UsageError("That flow is itself a prediction. Give the recorded flow, or the what-if's path.")
        return [forecast(source._name, source._trace, rules, request)]
    recordings = [source._recording] if isinstance(source, Capture) else recordings_of(source)
    return _of_each_flow(recordings, rules, request, settings)


def _of_each_flow(
    sources: Sequence[Any], rules: Sequence[ExitRule], request: Request, settings: Settings
) -> list[Forecast]:
    return list(Run(sources, [job := forecasts(rules, request)], settings).results(job))
