"""Chooses the figures of a report, draws them, and writes their files."""

import base64
import io
import os
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pandas as pd

from searchtrace.model.columns import Column
from searchtrace.model.errors import OutputError
from searchtrace.present.finding import TIMES, time_value, whole_transfers
from searchtrace.present.plots import advice_figures, gains, measured, rankings, replayed
from searchtrace.present.plots.canvas import blank_figure, render, save
from searchtrace.present.plots.chart import Chart, NothingToDrawError, cdf_points
from searchtrace.present.result_files import write_rows
from searchtrace.present.tables import to_rows
from searchtrace.stats.pairing import compare
from searchtrace.stats.summary import SAME_FLOW, default_grouping, in_groups, label_names, rule_titles
from searchtrace.system.atomic import check_writable

MOST_GROUPS = 12
MOST_SERIES = 12
MOST_STEM_CHARACTERS, MOST_STEM_BYTES = 100, 200  # File systems allow 255 bytes a name.
Figures = dict[str, tuple[Callable[..., Chart], str]]  # By file name: what draws it, and its caption
REPLAYED: Figures = {
    "verdicts": (replayed.verdicts, "Share of each verdict"),
    "exit-times": (replayed.exit_times, "Exit time"),
    "goodputs": (replayed.goodputs, "Goodput at exit, and at the first loss"),
    "headroom": (replayed.headroom, "Goodput at exit against headroom to the first loss"),
    "exit-windows": (replayed.exit_windows, "Window at exit, where a replay gives it"),
    "triggers": (replayed.triggers, "Why HyStart fired"),
    "mean-exits": (replayed.mean_exits, "Mean exit time"),
}
MEASURED: Figures = {
    "retransmissions": (measured.retransmissions, "Retransmissions after the first loss"),
    "throughputs": (measured.throughputs, "File throughput"),
    "throughput-by-window": (measured.throughput_by_window, "File throughput against the sender's own exit window"),
}


@dataclass
class Picture:
    section: str  # advice, replayed, gains, measured or flow
    group: str
    caption: str
    uri: str


class Gallery:
    """Draws each figure once, for the page and, with a folder, for a PDF and a CSV."""

    def __init__(self, folder: str | None) -> None:
        self.folder, self.pictures, self.left_out = folder, list[Picture](), list[str]()
        self._stems: set[str] = set()

    def add(self, section: str, name: str, group: str, caption: str, draw: Callable[[Any], Chart]) -> None:
        figure = blank_figure()
        try:
            chart = draw(figure)
        except NothingToDrawError:
            self.left_out.append(f"{caption}{f' ({group})' if group else ''}")
            return
        render(figure, svg := io.BytesIO(), "svg")
        uri = f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"
        self.pictures.append(Picture(section, group, caption, uri))
        if self.folder is not None:
            stem = os.path.join(self.folder, self._stem(f"{section}-{name}-{group}"))
            save(figure, f"{stem}.pdf")
            if chart.data.empty:
                return
            data = chart.data.assign(group=group) if group else chart.data
            write_rows(f"{stem}.csv", [Column(str(name)) for name in data], to_rows(data))

    def _stem(self, wanted: str) -> str:
        """A label must not be able to name another folder, or another figure's file."""
        letters = unicodedata.normalize("NFC", wanted.lower())
        # Letters and digits of any script, with the marks that many scripts write their vowels in
        kept = "".join(letter if unicodedata.category(letter)[0] in "LMN" else "-" for letter in letters)
        short = re.sub("-+", "-", kept).strip("-")[:MOST_STEM_CHARACTERS]
        stem = base = short.encode()[:MOST_STEM_BYTES].decode(errors="ignore")
        while stem in self._stems:
            stem = f"{base}-{len(self._stems)}" if stem == base else f"{stem}x"
        self._stems.add(stem)
        return stem

    def add_sweep(self, ranking: pd.DataFrame) -> None:
        for value, caption in (
            ("in_time_share", "Share of exits in time"),
            ("at_chokepoint_share", "Share of exits at the chokepoint"),
            ("goodput_mbps_median", "Median goodput at exit"),
        ):
            draw = partial(rankings.sweep, ranking, value=value)
            self.add("replayed", f"sweep-{value}", "", f"{caption}, by setting", draw)

    def add_runs(self, runs: pd.DataFrame, downloads: pd.DataFrame | None, by: Sequence[str]) -> None:
        for group, rows in self._groups(runs, by):
            about = f": {group}" if group else ""
            for name, (draw, caption) in REPLAYED.items():
                self.add("replayed", name, group, caption, partial(draw, rows, about=about))
        # Within a group, the other labels tell the senders apart. With no others, the groups themselves do.
        series = [
            name for name in default_grouping(runs, list(dict.fromkeys([*by, *label_names(runs)]))) if name not in by
        ]
        within, series = (by, series) if series else ([], list(by))
        sizes = dict(self._groups(downloads, within)) if downloads is not None else {}
        for group, rows in self._groups(runs, within):
            about, split = f": {group}" if group else "", series
            while len(in_groups(rows, split)) > MOST_SERIES:
                split = split[:-1]
            if group in sizes:
                draw_sizes = partial(measured.download_times, sizes[group], split, about=about)
                self.add("measured", "downloads", group, "Time to download each size", draw_sizes)
            for name, (figure, caption) in MEASURED.items():
                self.add("measured", name, group, caption, partial(figure, rows, split, about=about))

    def add_advice(self, table: pd.DataFrame) -> None:
        self.add(
            "advice", "gain-against-cost", "", "Gain against cost", partial(advice_figures.gain_against_cost, table)
        )
        self.add("advice", "gain-by-kind", "", "Gain by kind of visit", partial(advice_figures.gain_by_kind, table))

    def add_gains(self, predicted: pd.DataFrame, rules: Sequence[str], group: str = "") -> None:
        """Draw only the flows that every rule has a time for, so that totals and curves can be compared."""
        rows, value = whole_transfers(predicted.assign(rule=rule_titles(predicted))), time_value(predicted)
        rows = rows.dropna(subset=[value, "predicted_resends"])
        present = list(dict.fromkeys(rows["rule"]))
        rows = rows[rows.groupby(list(SAME_FLOW), dropna=False)["rule"].transform("nunique") == len(present)]
        if rules[0] in present and present[1:] and len(rows) > len(present):
            every = list(dict.fromkeys([rules[0], *present]))
            self.add("gains", "against-cost", group, "Gain against cost", partial(_gains, rows, every, value))
            caption = TIMES[value].capitalize()
            self.add("gains", "times", group, caption, partial(_times, rows, every, value))

    def _groups(self, table: pd.DataFrame, by: Sequence[str]) -> Iterator[tuple[str, pd.DataFrame]]:
        groups = in_groups(table, by)
        note = f"Every figure of the groups after the first {MOST_GROUPS}"
        if len(groups) > MOST_GROUPS and note not in self.left_out:
            self.left_out.append(note)
        for key, rows in groups[:MOST_GROUPS]:
            yield group_name(by, key), rows


def group_name(by: Sequence[str], key: Sequence[str]) -> str:
    return ", ".join(map(" ".join, zip(by, key, strict=True)))


def _gains(rows: pd.DataFrame, rules: list[str], value: str, figure: Any) -> Chart:
    ends = {"total_change": "change", "total_change_low": "low", "total_change_high": "high"}
    points = compare(rows, rules, [value]).table.set_index("rule")[list(ends)].rename(columns=ends).reindex(rules)
    points.loc[rules[0]] = 0.0
    points = points.assign(resends=rows.groupby("rule")["predicted_resends"].sum().astype(float), recommended=False)
    return gains.gain_against_cost(points.reset_index(names="name"), figure, f", against {rules[0]}")


def _times(rows: pd.DataFrame, rules: list[str], value: str, figure: Any) -> Chart:
    curves = pd.concat([cdf_points(rule, "time_s", rows[value][rows["rule"] == rule]) for rule in rules])
    return gains.times(curves.set_axis(["name", "time_s", "share"], axis=1), figure)


def prepare_folder(folder: str) -> None:
    try:
        os.makedirs(folder, exist_ok=True)
    except OSError as error:
        raise OutputError(f"The folder {folder} cannot be made: {error.strerror}. Name another.") from None
    check_writable(os.path.join(folder, "figure.pdf"))
