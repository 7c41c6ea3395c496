"""Brings the rows that an earlier release stored up to today's columns. No other code knows about old files."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd

from searchtrace.evaluate.verdict import window_fit
from searchtrace.model.checks import MOST_RESENT_RISE
from searchtrace.model.columns import ADVICE, RESULT, TUNING, WHATIF, Column
from searchtrace.rules.catalog import BUILT_IN
from searchtrace.rules.parameters import params_text
from searchtrace.stats.grouping import ALL

# The last column that the first release of each table had. A later column's name was once free for a label.
LAST_OF_FIRST_RELEASE = {RESULT: "resent_after_loss", WHATIF: "version", ADVICE: "weak_evidence"}
NEVER_LABELS = ("rule", "goodput_low_mbps", "goodput_high_mbps")  # Other tables had these from the start.


def upgrade(
    cells: pd.DataFrame, declared: tuple[Column, ...], typed: Callable[[pd.DataFrame], pd.DataFrame]
) -> pd.DataFrame:
    """Turn a file's cells into today's rows. `typed` reads the cells, and adds the missing columns as empty ones."""
    if declared is ADVICE:
        return _without_holdout(typed(with_groups_renamed(cells)))
    if declared is TUNING:
        return typed(cells) if "is_default" in cells else _as_trials(typed(cells))
    rows = typed(cells.set_axis(_with_labels_renamed(list(cells.columns), declared), axis="columns"))
    if rows["rule"].isna().any():
        rows["rule"] = rows["rule"].fillna(_rule_titles(rows))
    if declared is RESULT:
        rows["avoids_loss"] = rows["avoids_loss"].fillna(_avoids_loss(rows))
        fits = rows["exit_bdp_ratio"].map(window_fit, na_action="ignore")
        rows["window_fit"] = rows["window_fit"].fillna(fits.astype("string"))
    return rows


def with_groups_renamed(advice: pd.DataFrame) -> pd.DataFrame:
    """Rename each group's column that has the name of a later column of advice. Only a group's holds "all"."""
    taken = [name for name in _later_columns(ADVICE) if name in advice and advice[[name]].eq(ALL).any(axis=None)]
    return advice.rename(columns={name: _renamed_label(name) for name in taken})


def _later_columns(declared: tuple[Column, ...]) -> set[str]:
    columns = [column.name for column in declared]
    return set(columns[columns.index(LAST_OF_FIRST_RELEASE[declared]) + 1 :]).difference(NEVER_LABELS)


def _renamed_label(name: str) -> str:
    warnings.warn(f"The label '{name}' has the name of a result column, so it is read as 'my_{name}'.", stacklevel=5)
    return f"my_{name}"


def _without_holdout(advice: pd.DataFrame) -> pd.DataFrame:
    """Move the held-out figures of 0.3.0 to the end, as numbers, so that they are not taken for a group's name."""
    for name in [name for name in advice.columns if name.startswith("held_out_change")]:
        advice[name] = pd.to_numeric(advice.pop(name).str.replace(",", "."), errors="coerce").astype(float)
    return advice


def _as_trials(rows: pd.DataFrame) -> pd.DataFrame:
    """Fill in a tuning of 0.3.0. Its times are means, its default came first, and it did not store its goal."""
    setting = rows.groupby(["rule", "sender"], sort=False, dropna=False).ngroup()
    return rows.assign(
        algorithm=rows["rule"].str.partition(":")[0],
        status=rows["predicted_busy_s"].notna().map({True: "predicted", False: "error"}).astype("string"),
        is_default=setting.eq(0).astype("boolean"),
        aim="download",
        max_resent_rise=MOST_RESENT_RISE,
        mean_busy_s=rows["predicted_busy_s"],
        busy_spread_s=0.0,
        resent_spread=0.0,
    )


def _with_labels_renamed(names: Sequence[str], declared: tuple[Column, ...]) -> list[str]:
    """Rename each label that has the name of a later column. Only its place shows it: between `file` and `src`."""
    renamed, later = list(names), _later_columns(declared)
    for at in range(names.index("file"), names.index("src") if "src" in names else 0):
        if names[at] in later:
            renamed[at] = _renamed_label(names[at])
    return renamed


def _rule_titles(rows: pd.DataFrame) -> "pd.Series[Any]":
    """Name each row's rule, with the parameters that differ from its defaults.

    The defaults of a user's rule are unknown, so its title has the parameters in which its rows differ.
    """
    pairs = list(zip(rows["algorithm"], rows["params"].fillna(""), strict=True))
    settings = {pair: pair[1].split(",") for pair in dict.fromkeys(pairs)}
    usual = {name: set(params_text(kind()).split(",")) for name, kind in BUILT_IN.items()}
    for (name, _), parts in settings.items():
        if name not in BUILT_IN:
            usual[name] = usual.get(name, set(parts)) & set(parts)
    titles = {}
    for (name, params), parts in settings.items():
        changed = ",".join(part for part in parts if part and part not in usual[name])
        titles[name, params] = f"{name}:{changed}" if changed else name
    return pd.Series([titles[pair] for pair in pairs], index=rows.index, dtype="string")


def _avoids_loss(rows: pd.DataFrame) -> "pd.Series[Any]":
    """Tell whether each exit came before the lost segment was sent, where that loss ended slow start."""
    exit_s, sent_s = rows["exit_s"], rows["first_loss_sent_s"]
    is_known = exit_s.notna() & sent_s.notna() & rows["valid_until_reason"].isin(["loss"])
    return (exit_s < sent_s).astype("boolean").where(is_known)
