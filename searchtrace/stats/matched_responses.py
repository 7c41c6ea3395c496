"""Measured waiting time and resends before and after a change, with like set against like.

It is direct standardization: responses are put in cells of alike ones, and those from after the change are weighted
so that each cell counts as much as it did before. A response adds only its `own_share` of its busy time to a total, so
that a client's parallel connections count once.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from searchtrace.model.arrays import Array
from searchtrace.model.checks import MOST_RESENT_RISE
from searchtrace.model.columns import BEFORE_AFTER, PANDAS_TYPES, Row, rounded
from searchtrace.stats.followed import departures
from searchtrace.stats.grouping import ALL, prefix_of, with_bands
from searchtrace.stats.intervals import LEAST_FOR_TAIL, LEAST_PAIRS, TAIL, bootstrap, change_of
from searchtrace.stats.summary import in_groups

CELLS_PER_DOUBLING = 3  # Sizes or RTTs in a cell differ by at most a quarter. The bands of --by span up to ten times.
LEAST_RTT_MS = 1  # Below it, RTTs differ by the hosts' noise.
# A connection's first response always begins with a small window, and parallel connections split the waiting.
ALIKE = ["size_cell", "rtt_cell", "is_first", "is_parallel"]
ALONE_SHARE = 0.9  # A connection that keeps this much of its busy time met others only in passing.
CHANGES = ("measured_busy_change", "measured_p95_change", "measured_resent_rise")
GAINS = ("yes", "more", "less")


def before_and_after(
    before: pd.DataFrame,
    after: pd.DataFrame,
    by: Sequence[str],
    seed: int,
    advice: Sequence[tuple[Row, Row]] = (),
    most_resent_rise: float = MOST_RESENT_RISE,
) -> pd.DataFrame:
    """A row for the whole host, and then one for each group. Both tables have a row for each response.

    `advice` has each group's names and its recommended row. A group gets only the prediction made for just it.
    """
    rows = pd.concat([before.assign(_is_after=False), after.assign(_is_after=True)], ignore_index=True)
    rows = with_bands(rows, by)
    rows["_flow"] = rows["response"].eq(1).cumsum()
    rows["_client"] = rows["dst"].astype(object).fillna(rows["file"].astype(object))
    rows["_group"] = rows.groupby(list(by), dropna=False).ngroup() if by else 0
    rows["_waiting_s"] = rows["busy_s"] * rows["own_share"]
    rows["_cell"] = _cells(rows[rows["busy_s"].notna()])
    of_group = {frozenset((n, v) for n, v in names.items() if v != ALL): row for names, row in advice}
    lines: list[Row] = []
    for key, group in [((ALL,) * len(by), rows), *(in_groups(rows, by) if by else ())]:
        line = dict(zip(by, key, strict=True)) | _measured(group, seed)
        line["resends_within_limit"] = _within_limit(line, most_resent_rise)
        found = of_group.get(frozenset(zip(by, key, strict=True) if lines else ()))
        lines.append(line | _beside_advice(group, line, found, most_resent_rise) if found else line)
    types = {column.name: PANDAS_TYPES[column.kind] for column in BEFORE_AFTER}
    return pd.DataFrame(lines, columns=[*by, *types]).astype(types)


def _cells(rows: pd.DataFrame) -> "pd.Series[float]":
    """Within a client's network if it has the like on both sides, and else among the rest. Empty if neither."""
    keys = pd.DataFrame(
        {
            "group": rows["_group"],
            "network": rows["_client"].map(prefix_of),
            "size_cell": _cell_of(rows["bytes"].clip(lower=1)),
            "rtt_cell": _cell_of(rows["min_rtt_ms"].clip(lower=LEAST_RTT_MS)),
            "is_first": rows["response"].eq(1),
            "is_parallel": _of_flow(rows, rows["_waiting_s"]) < ALONE_SHARE * _of_flow(rows, rows["busy_s"]),
        }
    )
    cells = pd.Series(np.nan, rows.index)
    for turn, names in enumerate((["group", "network", *ALIKE], ["group", *ALIKE])):
        numbers = keys[cells.isna()].groupby(names, dropna=False).ngroup()
        has_both = rows["_is_after"][numbers.index].groupby(numbers).transform("nunique") == 2
        cells.update(2.0 * numbers[has_both] + turn)
    return cells


def _of_flow(rows: pd.DataFrame, times_s: "pd.Series[float]") -> "pd.Series[float]":
    return times_s.groupby(rows["_flow"]).transform("sum")


def _cell_of(values: "pd.Series[float]") -> Array:
    cells: Array = np.floor(CELLS_PER_DOUBLING * np.log2(values.to_numpy(float)))
    return cells


class _Matched:
    """The responses that have their like on the other side, quickest first."""

    def __init__(self, rows: pd.DataFrame) -> None:
        self.rows = rows = rows.sort_values("busy_s", kind="stable")
        self.busy_s, self.is_after = rows["busy_s"].to_numpy(float), rows["_is_after"].to_numpy(bool)
        self.waiting_s = rows["_waiting_s"].to_numpy(float)
        self.cell = pd.factorize(rows["_cell"])[0]
        resends = rows["resends"].to_numpy(float, na_value=np.nan)
        self.shows_resends, self.resends = ~np.isnan(resends), np.nan_to_num(resends)
        self.segments = rows["segments"].to_numpy(float) * self.shows_resends

    def weights(self, counts: Array) -> tuple[Array, Array]:
        """For before and after, if each response is drawn so many times. A cell that loses a side drops out."""
        before, after = counts * ~self.is_after, counts * self.is_after
        in_before, in_after = (np.bincount(self.cell, side)[self.cell] for side in (before, after))
        return before * (in_after > 0), after * in_before / np.maximum(in_after, 1)

    def total_and_tail(self, weights: Array) -> Array:
        reached = weights.cumsum()
        return np.array([(weights * self.waiting_s).sum(), self.busy_s[reached.searchsorted(TAIL * reached[-1])]])

    def changes(self, counts: Array) -> Array:
        """The logarithms of the ratios of total and tail, and the rise in the share of the data that was resent."""
        before, after = self.weights(counts)
        if not before.any():
            return np.full(len(CHANGES), np.nan)
        ratios = self.total_and_tail(after) / self.total_and_tail(before)
        return np.append(np.log(ratios), self._resent_share(after) - self._resent_share(before))

    def _resent_share(self, weights: Array) -> float:
        segments = weights @ self.segments
        return float(weights @ self.resends / segments) if segments else math.nan

    def interval(self, units: Array, count: int, seed: int) -> Array:
        """The low and the high ends of the changes. `count` is the number of units on the side that has fewer."""
        before, after = self.weights(np.ones(len(units)))
        (time, _, rise), ends = self.changes(np.ones(len(units))), np.full((len(CHANGES), 2), np.nan)
        ends[0] = self._ends(units, time, self.waiting_s, self.waiting_s)
        if count >= LEAST_FOR_TAIL:
            drawn = np.arange(units.max() + 1)
            ends[1] = bootstrap(drawn, lambda at: self.changes(np.bincount(at, minlength=len(drawn))[units])[1], seed)
        if not math.isnan(rise):
            usual = np.where(self.is_after, self._resent_share(after), self._resent_share(before))
            ends[2] = self._ends(units, rise, self.resends - usual * self.segments, self.segments)
        return ends.T

    def _ends(self, units: Array, change: float, amounts: Array, sizes: Array) -> tuple[float, float]:
        """The interval of a change in the amounts, as a share of each side's sizes, from each unit's part in it.

        A response from before is set against the mean of its cell after. One from after moves that mean.
        """
        before, after = self.weights(np.ones(len(units)))
        totals = np.where(self.is_after, after @ sizes, before @ sizes)
        shares = amounts / totals
        cell_after = (np.bincount(self.cell, after * shares) / np.bincount(self.cell, after))[self.cell]
        residuals = np.bincount(units, (after - before) * (shares - cell_after))
        weights = np.bincount(units, (before + after) * sizes / totals) / 2
        return change_of((residuals + change * weights)[:, None], weights).of(0)[1:]


def _change_columns(changes: Array, suffix: str = "") -> Row:
    values = [*np.expm1(changes[:2]).tolist(), float(changes[2])]
    return {name + suffix: rounded(value) for name, value in zip(CHANGES, values, strict=True) if not math.isnan(value)}


def _measured(group: pd.DataFrame, seed: int) -> Row:
    row: Row = {}
    for side, rows in (("before", group[~group["_is_after"]]), ("after", group[group["_is_after"]])):
        is_matched, size_bytes = rows["_cell"].notna(), rows["bytes"].sum()
        row |= {f"{side}_responses": int(is_matched.sum()), f"{side}_clients": rows["_client"][is_matched].nunique()}
        row[f"{side}_matched_share"] = (
            rounded(float(rows["bytes"][is_matched].sum() / size_bytes)) if size_bytes else None
        )
    row["untimed_flows"] = int(group["busy_s"].isna().sum())
    row["unmatched_responses"] = int(group["_cell"].isna().sum()) - row["untimed_flows"]
    if not row["before_responses"]:
        return row
    matched = _Matched(group[group["_cell"].notna()])
    once_each = np.ones(len(matched.rows))
    for side, weights in zip(("before", "after"), matched.weights(once_each), strict=True):
        row[f"{side}_busy_s"], row[f"{side}_p95_s"] = map(rounded, matched.total_and_tail(weights).tolist())
        if matched.shows_resends[weights > 0].all():
            row[f"{side}_resends"] = rounded(float(weights @ matched.resends))
    row |= _change_columns(matched.changes(once_each))
    for unit in ("client", "flow"):  # A test bed has one client, whose flows are then all that can vary.
        if (count := int(matched.rows.groupby("_is_after")[f"_{unit}"].nunique().min())) >= LEAST_PAIRS:
            low, high = matched.interval(pd.factorize(matched.rows[f"_{unit}"])[0], count, seed)
            return row | _change_columns(low, "_low") | _change_columns(high, "_high") | {"interval_over": f"{unit}s"}
    return row


def _within_limit(measured: Row, most_rise: float) -> str | None:
    if "measured_resent_rise" not in measured:
        return None
    if measured.get("measured_resent_rise_high", math.inf) <= most_rise:
        return "yes"
    return "no" if measured.get("measured_resent_rise_low", -math.inf) > most_rise else "unclear"


def _beside_advice(group: pd.DataFrame, measured: Row, advice: Row, most_resent_rise: float) -> Row:
    flows, change = group[group["response"].eq(1)], advice["busy_change"]
    row: Row = {f"predicted_busy_change{end}": advice.get(f"busy_change{end}") for end in ("", "_low", "_high")}
    row["advised"] = " with ".join(filter(None, (advice.get("rule"), advice.get("sender"))))
    row["not_as_advised"] = departures(flows[~flows["_is_after"]], flows[flows["_is_after"]], advice)
    if change < 0 and not row["not_as_advised"]:
        low, high = (measured.get(f"measured_busy_change_{end}") for end in ("low", "high"))
        predicted: list[Any] = [advice.get(f"busy_change_{end}", change) for end in ("low", "high")]
        row["gain_came"] = "unclear" if low is None or high is None else _gain_came(low, high, *predicted)
        if row["gain_came"] in GAINS and measured.get("measured_resent_rise", 0) > most_resent_rise:
            row["gain_came"] = "costly"
    return row


def _gain_came(low: float, high: float, predicted_low: float, predicted_high: float) -> str:
    if high < 0:
        return "more" if high < predicted_low else "less" if low > predicted_high else "yes"
    return "no" if low > min(predicted_high, 0) else "unclear"
