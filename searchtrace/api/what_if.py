"""`what_if`, and what it returns."""

import os
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from searchtrace.api.captures import HERE, Capture, Flow, recordings_of
from searchtrace.api.originals import Originals
from searchtrace.api.path_model import PathModel, path_if_typed, public_path, with_names
from searchtrace.api.predicted import Predicted
from searchtrace.api.result import meant_by
from searchtrace.evaluate.analysis import Analysis
from searchtrace.model.columns import plain_text
from searchtrace.model.errors import InputError, RuleError, UnfitError, UsageError, suggest
from searchtrace.model.notices import Notice
from searchtrace.path.model import SimulatedPath
from searchtrace.predict.forecasts import Forecast, error_rows
from searchtrace.predict.prediction import Request
from searchtrace.predict.ranges import RulePrediction
from searchtrace.predict.senders import SenderLike, Senders, resolve_senders
from searchtrace.predict.what_if_request import checked_request
from searchtrace.present.terminal import view_as_text
from searchtrace.reading.sources.column_map import ColumnMap
from searchtrace.reading.sources.discover import is_one_file
from searchtrace.reading.sources.url import shown
from searchtrace.rules.base import ExitRule
from searchtrace.rules.catalog import RuleLike, Rules
from searchtrace.rules.parameters import title
from searchtrace.run.capacities import Capacity
from searchtrace.run.job import Job
from searchtrace.run.pipeline import on_each_flow
from searchtrace.run.settings import Settings
from searchtrace.run.what_ifs import forecasts, forecasts_on, what_ifs
from searchtrace.sender.assemble import assemble
from searchtrace.stats.grouping import check_free
from searchtrace.study.grid import Grid

if TYPE_CHECKING:
    import pandas as pd

    from searchtrace.api.page import Page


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
        return public_path(prediction.path)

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

    def explore(self, *, time_s: tuple[float | None, float | None] | None = None, addresses: bool = False) -> "Page":
        """Make the interactive page, with each rule's run of the median time over the recorded flow.

        The arguments are those of `Result.explore`.
        """
        from searchtrace.api.page import page_of_runs

        found = self._only()
        recorded, originals = _read_again(*self._done.origin) if self._done.origin else (None, Originals())
        return page_of_runs(found, recorded, originals, time_s, addresses)

    def _only(self) -> Forecast:
        if self._done.unread:
            raise InputError(self._done.unread[0]["error"])
        if len(self._done.forecasts) != 1:
            raise UsageError("This needs a what-if on one flow. Give what_if one file, or read(file).flow(port).")
        if not (found := self._done.forecasts[0]).prediction:
            raise UnfitError(f"{found.name} cannot be simulated. {found.notices[0].message}")
        return found

    def __repr__(self) -> str:
        return "\n\n".join(map(view_as_text, self._done.views()))

    def _repr_html_(self) -> str:
        from searchtrace.present.typeset import template

        return template("views.html").render(views=self._done.views())


def _read_again(source: Any, settings: Settings) -> tuple[Analysis, Originals]:
    """A what-if keeps the recorded ACKs only until the first loss, and its page shows them all."""
    opened = _opened(source, settings)
    originals = source._originals if isinstance(source, Flow) else Originals(opened)
    return on_each_flow(opened, Job(lambda flow: flow.analysis(), past_loss=True), settings)[0], originals


def _origin(source: Any, settings: Settings) -> tuple[Any, Settings]:
    """The same flow is to be chosen. It is forced, since one that is too small to replay is still predicted."""
    options: dict[str, Any] = vars(settings.options) | {"force": True}
    return source, replace(HERE, flow=settings.selection, column_map=settings.column_map, **options)


def _find(wanted: RuleLike, found: Sequence[RulePrediction]) -> RulePrediction:
    titles = {title(one.rule): one for one in found}
    rule, *others = meant_by(wanted, [one.rule for one in found])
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
    force: bool = False,
    column_map: ColumnMap | str | None = None,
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
        force: Predict for a flow that was judged unfit, such as one captured without its handshake.
        flow, labels, jobs, scheduler, cache: As in `batch`.
        column_map: As in `read`.
    """
    settings = Settings(labels, flow, paced, capacity_mbps, jobs, scheduler, cache, force=force, column_map=column_map)
    chosen, request = checked_request(rules, settings.options, sizes_mb, runs, seed, sender, queue_kb, responses)
    done = run(source, chosen, request, settings, grid)
    for remark in done.batch.remarks() if done.batch else (row["error"] for row in done.unread[:1]):
        warnings.warn(remark, stacklevel=2)
    return WhatIf(done)


def run(
    source: Any, rules: Sequence[ExitRule], request: Request, settings: Settings, grid: Mapping[str, Any] | None = None
) -> Predicted:
    if isinstance(source, Iterator | set) and not hasattr(source, "read"):  # Such as Path.glob gives
        source = list(source)
    is_one = isinstance(source, str | bytes) or hasattr(source, "read") or hasattr(source, "to_csv")
    is_many = isinstance(source, Iterable) and not is_one
    items = [path_if_typed(item) for item in (source if is_many else [source])]
    if len(items) > 1 or grid is not None:  # Each needs a name of its own.
        items = with_names(items)
    if grid is None:
        return _run(source, items, rules, request, settings)
    on = Grid(grid, rules, request.senders, [item for item in items if isinstance(item, SimulatedPath)])
    items = [*on.paths, *(item for item in items if not isinstance(item, SimulatedPath))]
    return replace(_run(source, items, *on.as_what_if(request), settings), grid=on)


def _run(source: Any, items: list[Any], rules: Sequence[ExitRule], request: Request, settings: Settings) -> Predicted:
    """One source keeps its path and runs, whoever simulates it. Anything more, or with labels, is a campaign."""
    if len(request.senders) > 1:
        check_free(settings.pattern.names, ["sender"])
    if request.by_response:
        check_free(settings.pattern.names, ["response"])
    paths = [os.fsdecode(item) for item in items if isinstance(item, str | os.PathLike)]
    has_labels, job = settings.labels is not None or settings.mbps_by_label, forecasts(rules, request)
    if any(is_path := [isinstance(item, SimulatedPath) for item in items]) and not has_labels:
        if not all(is_path):
            raise UsageError("Give either captures or paths.")
        if request.by_response:
            raise UsageError("A path has no recorded responses. Give a capture, or a size in their place.")
        if not request.sizes_bytes:
            raise UsageError("A path has no recorded size. Give one, as in --size-mb 20 or sizes_mb=[20].")
        return Predicted(request, forecasts_on(items, rules, request, settings))
    if not paths or len(paths) < len(items):
        if has_labels or settings.scheduler is not None:
            raise UsageError("labels and scheduler are for files. Give their paths, or leave those out.")
        if isinstance(source, Flow):  # It has been chosen already.
            settings = replace(settings, flow=Settings.flow)
        opened = _opened(source, settings)
        found = on_each_flow(opened, job, replace(settings, cache=False))
        again = source if isinstance(source, Flow) else Capture(opened[0])  # An open file can be read only once.
        return Predicted(request, found, origin=_origin(again, settings))
    if has_labels or paths[1:] or not is_one_file(paths[0]):
        from searchtrace.run.batch import Batch

        return Predicted(request, batch=Batch(paths, [what_ifs(rules, request)], settings))
    try:
        return Predicted(request, on_each_flow(paths, job, settings), origin=_origin(paths, settings))
    except InputError as error:
        return Predicted(request, unread=error_rows(shown(paths[0]), rules, request, plain_text(str(error))))


def _opened(source: Any, settings: Settings) -> Sequence[Any]:
    if isinstance(source, Flow):
        if source._trace.predicted:
            raise UsageError("That flow is itself a prediction. Give the recorded flow, or the what-if's path.")
        return [source._file]
    return [source._recording] if isinstance(source, Capture) else recordings_of(source, settings.column_map)
