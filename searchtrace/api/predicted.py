"""The outcome of a what-if, as rows, text and figures."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from searchtrace.model.columns import WHATIF, Column, Row
from searchtrace.model.errors import UnfitError, UsageError, suggest
from searchtrace.model.notices import Notice
from searchtrace.predict.forecasts import Forecast
from searchtrace.predict.prediction import Request
from searchtrace.present import what_if_view
from searchtrace.present.tables import to_frame
from searchtrace.present.text import View, counted
from searchtrace.reading.sources.discover import natural_key
from searchtrace.stats.grouping import NO_LABEL, with_bands
from searchtrace.study.grid import Grid
from searchtrace.study.maps import WinnerMap, map_keys, maps_of

if TYPE_CHECKING:
    import pandas as pd

    from searchtrace.run.batch import Batch
    from searchtrace.run.settings import Settings

MOST_GROUPS = 12  # In one figure; and so few files without labels are each shown by themselves.
NAMED_CAUSES = 3


@dataclass(frozen=True)
class Predicted:
    """What the command and `WhatIf` both show: the forecasts of one source, or the rows of a campaign."""

    request: Request
    forecasts: Sequence[Forecast] = ()
    unread: Sequence[Row] = ()  # In their place, for a file that could not be read
    batch: "Batch | None" = None
    grid: Grid | None = None
    origin: "tuple[Any, Settings] | None" = None  # The one source, and the settings that choose its flow again

    def columns(self) -> tuple[Column, ...]:
        return (*(self.batch.columns() if self.batch else WHATIF), *(self.grid.columns() if self.grid else ()))

    def rows(self) -> Iterator[Row]:
        return self.grid.placed(self._rows()) if self.grid else self._rows()

    def _rows(self) -> Iterator[Row]:
        yield from self.batch.rows() if self.batch else self.unread
        for found in self.forecasts:
            yield from found.rows()

    @cached_property
    def table(self) -> "pd.DataFrame":
        return to_frame(self.columns(), self.rows())

    @property
    def warnings(self) -> list[Notice]:
        if self.batch:
            return [replace(one, detail=f"That holds for {counted(n, 'flow')}.") for one, n in self.batch.notices()]
        notices = [notice for found in self.forecasts for notice in found.notices]
        return list({notice.message: notice for notice in notices}.values()) if self.grid else notices

    @property
    def has_map(self) -> bool:
        """A map is of the whole transfer, and stands in for the tables and curves."""
        return bool(self.grid and map_keys(self.grid) and not self.request.by_response and self._simulated())

    def _simulated(self) -> list[Forecast]:
        return [one for one in self.forecasts if one.prediction and any(rule.runs for rule in one.prediction.rules)]

    def maps(self, keys: Sequence[str] = ()) -> list[WinnerMap]:
        if not self.grid or self.batch:
            raise UsageError("A map needs a grid, such as {'path.mbps': [5, 50]}, on typed paths or on one file.")
        keys = list(dict.fromkeys(keys)) or map_keys(self.grid) or list(self.grid.axes)[:2]
        for key in (key for key in keys if key not in self.grid.axes):
            raise UsageError(f"The grid has no key '{key}'. {suggest(key, self.grid.axes)}")
        if not self._simulated():
            raise UnfitError("Nothing was predicted, so there is no map. The table says why.")
        return maps_of(self.grid, self.forecasts, keys)

    def map(self, keys: Sequence[str] = (), ax: Any = None) -> Any:
        from searchtrace.present.plots.winner_map import winner_maps

        if len(maps := self.maps(keys)) > MOST_GROUPS:
            warnings.warn(f"The figure shows the first {MOST_GROUPS} of {len(maps):,} maps.", stacklevel=3)
        sent = {what_if_view.what_is_sent(found) for found in self._simulated()}
        return winner_maps(maps[:MOST_GROUPS], sent.pop() if len(sent) == 1 else "its own size", ax)

    def _map_views(self) -> list[View]:
        flows, views = [found for found in self.forecasts if found.prediction], []
        for one, found in zip(self.maps(), flows, strict=False):
            views += what_if_view.map_views(one, found)
        views += [what_if_view.forecast_view(found) for found in self.forecasts if not found.prediction]
        return [
            *views[:-1],
            views[-1]._replace(footnotes=what_if_view.assumptions(self.request), notices=self.warnings),
        ]

    def plot(self, *, by: str | Sequence[str] | None = None, ax: Any = None) -> Any:
        from searchtrace.present.plots.predicted_times import what_if as draw

        if self.has_map:
            return self.map(ax=ax)
        names, groups = self._grouping(by), dict[str, list[Row]]()
        keys = []
        if self.batch:
            keys = with_bands(self.table, names)[names].astype("string").fillna(NO_LABEL).to_numpy().tolist()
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
        if names := default_grouping(self.table, labels):
            return names
        return ["file"] if self.batch.run_count <= MOST_GROUPS else []

    def views(self, by: str | Sequence[str] | None = None) -> list[View]:
        if self.has_map:
            return self._map_views()
        if not self.batch:
            unread = [View([f"error: {row['error']}"]) for row in self.unread[:1]]
            return unread + [what_if_view.forecast_view(found) for found in self.forecasts]
        from searchtrace.stats.summary import declined_flows, has_pauses, summarize_what_if

        names, declined = self._grouping(by), declined_flows(self.rows()).most_common(NAMED_CAUSES)
        notes = [f"declined for {counted(count, 'flow')}: {cause}" for cause, count in declined]
        summary, pauses = summarize_what_if(self.table, names), bool(has_pauses(self.table).any())
        view = what_if_view.summary_view(summary, self.request, notes, pauses)
        return [view._replace(notices=self.warnings)]
