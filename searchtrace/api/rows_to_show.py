"""Finds the rows that `compare`, `report` and the poster show, which may be saved ones or come from captures."""

import warnings
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from searchtrace.model.columns import ADVICE, RESULT, kind_of, with_labels
from searchtrace.model.errors import UsageError, suggest
from searchtrace.present.saved_results import REQUIRED, is_result_file, load_results
from searchtrace.present.tables import to_frame
from searchtrace.present.text import counted
from searchtrace.reading.sources.given import Paths, path_names
from searchtrace.rules.base import rule_name
from searchtrace.rules.catalog import Rules, resolve
from searchtrace.rules.parameters import params_text
from searchtrace.run.batch import Batch
from searchtrace.run.labels import LabelPattern
from searchtrace.run.row_jobs import replays
from searchtrace.run.settings import Settings
from searchtrace.stats.answers import column, is_predicted, without_predictions
from searchtrace.stats.summary import SAME_FLOW, require, rule_titles

POSTER_RULES = ("search", "hystart", "hystart++")
DRAWN = ["status", "exit_s", "goodput_mbps", "headroom_rtts", "headroom_at_least_s"]


def rows_or_captures(source: Paths | pd.DataFrame, or_advice: bool = False) -> tuple[list[pd.DataFrame], list[str]]:
    """Return the tables and the paths. Captures give no tables, and a DataFrame gives no paths."""
    paths, tables = ([], [source]) if isinstance(source, pd.DataFrame) else (path_names(source), [])
    tables += [load_results(path) for path in paths if is_result_file(path)]
    if 0 < len(tables) < len(paths):
        raise UsageError("Give either captures or result files. To join them, run batch on the captures first.")
    for runs in tables:
        if kind_of(runs) is not ADVICE:
            require(runs, REQUIRED)
        elif not or_advice:
            raise UsageError("Rows of advice hold totals, and no flows to pair. 'searchtrace report' shows them.")
    return tables, paths


def as_asked(tables: list[pd.DataFrame], settings: Settings) -> tuple[list[pd.DataFrame], Settings]:
    """Drop the predictions of saved replays if so asked. Return the tables, and the settings still to apply."""
    if settings.predict is False and tables and all(kind_of(runs) is RESULT for runs in tables):
        return list(map(without_predictions, tables)), replace(settings, predict=None)
    return tables, settings


def relabelled(runs: pd.DataFrame, pattern: LabelPattern) -> pd.DataFrame:
    """Add the labels that the pattern finds in the column `file`."""
    with_labels(pattern.names, kind_of(runs))  # It refuses a label with a column's name.
    found = pattern.apply([(str(name), "") for name in runs["file"]])
    return runs.assign(**{name: pd.array([(row or {}).get(name) for row in found], "string") for name in pattern.names})


def poster_rows(source: Paths | pd.DataFrame, rules: Rules, settings: Settings) -> pd.DataFrame:
    """Make the rows of the poster's figure, without the exits that are only estimates."""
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
