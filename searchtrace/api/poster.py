"""The rows of the poster's figure: replayed, with HyStart++ from the simulation where a replay has no exit.

HyStart++ slows its sender for five rounds, and the recorded sender did not slow, so a replay often ends first. Exit
and goodput are then those of the median of three runs. Headroom is the time until a sender that stayed in the
conservative phase would lose a packet. Where the queue's size is a guess, that is a lower bound from the least queue
that the flow showed, or is left out if that queue would not last until the exit. A flow stays without an exit if it
never filled its path, if the model does not fit it, if a guessed queue overflows first, or if its file cannot be
opened.
"""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from searchtrace.api.given_paths import Paths
from searchtrace.api.saved import rows_or_captures
from searchtrace.model.columns import RESULT
from searchtrace.model.errors import UsageError, suggest
from searchtrace.present.tables import to_frame
from searchtrace.present.text import counted, printable
from searchtrace.rules.catalog import Rules, resolve
from searchtrace.rules.hystart_plus_plus import HyStartPlusPlus
from searchtrace.rules.names import rule_name
from searchtrace.rules.parameters import params_text
from searchtrace.run.batch import Batch
from searchtrace.run.predicted_exits import predicted_exits
from searchtrace.run.replays import replays
from searchtrace.run.settings import Settings
from searchtrace.stats.summary import SAME_FLOW, has_result, require, rule_titles

POSTER_RULES = ("search", "hystart", "hystart++")
PREDICTED = ["status", "exit_s", "goodput_mbps", "headroom_rtts", "headroom_at_least_s"]


def poster_rows(source: Paths | pd.DataFrame, rules: Rules, settings: Settings, simulate: bool) -> pd.DataFrame:
    """Only for drawing: where the column `predicted` is true, the columns of PREDICTED are the simulation's."""
    tables, paths = rows_or_captures(source)
    if tables:
        runs = _of_rules(_joined(tables), rules)
        paths, settings = [], replace(settings, flow="all")  # Rows do not say how their flows were chosen.
    else:
        done = Batch(paths, [replays(resolve(POSTER_RULES if rules is None else rules))], settings)
        for remark in done.remarks():
            warnings.warn(remark, stacklevel=3)
        runs = to_frame(done.columns(), done.rows())
    runs = runs.reset_index(drop=True).assign(predicted=False)
    lacking = runs[runs["algorithm"].eq(HyStartPlusPlus.name) & has_result(runs) & runs["exit_s"].isna()]
    for _, rows in lacking.groupby("params") if simulate else ():
        found = _simulated(rows, paths, settings)
        usable = found[has_result(found)]
        runs.loc[usable.index, PREDICTED] = usable[PREDICTED]
        runs.loc[usable.index, "predicted"] = True
        if len(left := found.drop(usable.index)):
            example = printable(f"{left['file'].iloc[0]}: {left['reason'].iloc[0]}")
            warnings.warn(f"HyStart++ was not simulated on {counted(len(left), 'flow')}, as {example}.", stacklevel=3)
    return runs


def _joined(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """As in a report, a run that several files hold counts once."""
    for runs in tables:
        require(runs, [*SAME_FLOW, "algorithm", "params", *PREDICTED])
    runs = pd.concat(tables)
    return runs.drop_duplicates([column.name for column in RESULT if column.name in runs]) if tables[1:] else runs


def _of_rules(runs: pd.DataFrame, rules: Rules) -> pd.DataFrame:
    if rules is None:
        return runs
    parts = []
    for rule in resolve(rules):
        rows = runs[runs["algorithm"].eq(name := rule_name(rule)) & runs["params"].fillna("").eq(params_text(rule))]
        if rows.empty:
            raise UsageError(f"The rows lack {name} as given. {suggest(name, rule_titles(runs).unique())}")
        parts.append(rows)
    return pd.concat(parts)


def _simulated(rows: pd.DataFrame, paths: Sequence[str], settings: Settings) -> pd.DataFrame:
    """With the index of `rows`, which are of one setting of the rule."""
    paths = paths or [name for name in rows["file"].unique() if os.path.isfile(name)]
    (rule,) = resolve(f"{HyStartPlusPlus.name}:{rows['params'].iloc[0]}")
    assert isinstance(rule, HyStartPlusPlus)
    job = predicted_exits(rule, set(zip(rows["file"], rows["dport"].fillna(0), strict=True)))
    found = to_frame(job.columns, Batch(paths, [job], settings).rows() if paths else [])
    keys = list(SAME_FLOW)
    found = found.drop_duplicates(keys)[[*keys, *PREDICTED, "reason"]]
    found = rows[keys].astype(found[keys].dtypes).merge(found, "left", keys).set_axis(rows.index)
    return found.fillna(
        {"status": "error", "reason": "the file cannot be read from here. Give the captures themselves"}
    )
