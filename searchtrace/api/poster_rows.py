"""Makes the rows of the poster's figure, from captures or from saved rows."""

import warnings
from collections.abc import Sequence

import pandas as pd

from searchtrace.api.given_paths import Paths
from searchtrace.api.saved import rows_or_captures
from searchtrace.model.columns import RESULT
from searchtrace.model.errors import UsageError, suggest
from searchtrace.present.tables import to_frame
from searchtrace.present.text import counted
from searchtrace.rules.base import rule_name
from searchtrace.rules.catalog import Rules, resolve
from searchtrace.rules.parameters import params_text
from searchtrace.run.batch import Batch
from searchtrace.run.row_jobs import replays
from searchtrace.run.settings import Settings
from searchtrace.stats.answers import column, is_predicted
from searchtrace.stats.summary import SAME_FLOW, require, rule_titles

POSTER_RULES = ("search", "hystart", "hystart++")
DRAWN = ["status", "exit_s", "goodput_mbps", "headroom_rtts", "headroom_at_least_s"]


def poster_rows(source: Paths | pd.DataFrame, rules: Rules, settings: Settings) -> pd.DataFrame:
    tables, paths = rows_or_captures(source)
    if tables:
        runs = _of_rules(_joined(tables), rules)
    else:
        done = Batch(paths, [replays(resolve(POSTER_RULES if rules is None else rules), predict=True)], settings)
        for remark in done.remarks():
            warnings.warn(remark, stacklevel=3)
        runs = to_frame(done.columns(), done.rows())
    # A rule that acted before its exit would have slowed the sender, so its replayed exit is only an estimate.
    estimated = column(runs, "exact").isin([False]) & column(runs, "first_action_s").lt(runs["exit_s"]).fillna(False)
    unanswered = (estimated | runs["status"].isin(["censored"])).to_numpy(bool) & ~is_predicted(runs)
    if unanswered.any():
        reasons = column(runs, "predicted_reason")[unanswered].dropna()
        why = f"For example: {reasons.iloc[0]}" if len(reasons) else "The rows hold no prediction, so give the captures"
        left_out = f"The figure leaves out {counted(int(unanswered.sum()), 'exit')} with no exact or predicted value."
        warnings.warn(f"{left_out} {why.rstrip('.')}.", stacklevel=3)
    return runs.assign(
        **{name: runs[name].mask(unanswered) for name in DRAWN[1:]},
        exact=column(runs, "exact").astype("boolean").mask(unanswered),
    )


def _joined(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """As in a report, a run that several files hold counts once."""
    for runs in tables:
        require(runs, [*SAME_FLOW, "algorithm", "params", *DRAWN])
    runs = pd.concat(tables)
    return runs.drop_duplicates([each.name for each in RESULT if each.name in runs]) if tables[1:] else runs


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
