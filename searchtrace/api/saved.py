"""`compare`, `report` and the poster take captures, or else rows that were made from them earlier."""

from dataclasses import replace

import pandas as pd

from searchtrace.api.given_paths import Paths, path_names
from searchtrace.model.columns import RESULT, WHATIF, with_labels
from searchtrace.model.errors import UsageError
from searchtrace.present.saved_results import REQUIRED, is_advice, is_result_file, load_results
from searchtrace.run.labels import LabelPattern
from searchtrace.run.settings import Settings
from searchtrace.stats.answers import without_predictions
from searchtrace.stats.summary import is_what_if, require


def rows_or_captures(source: Paths | pd.DataFrame, or_advice: bool = False) -> tuple[list[pd.DataFrame], list[str]]:
    """Return the tables and the paths. Captures give no tables, and a DataFrame gives no paths."""
    paths, tables = ([], [source]) if isinstance(source, pd.DataFrame) else (path_names(source), [])
    tables += [load_results(path) for path in paths if is_result_file(path)]
    if 0 < len(tables) < len(paths):
        raise UsageError("Give either captures or result files. To join them, run batch on the captures first.")
    for runs in tables:
        if not is_advice(runs):
            require(runs, REQUIRED)
        elif not or_advice:
            raise UsageError("Rows of advice hold totals, and no flows to pair. 'searchtrace report' shows them.")
    return tables, paths


def as_asked(tables: list[pd.DataFrame], settings: Settings) -> tuple[list[pd.DataFrame], Settings]:
    """Saved replays can do without their predictions. Returns them, and the settings that are left to apply."""
    if settings.predict is False and tables and not any(is_what_if(runs) or is_advice(runs) for runs in tables):
        return list(map(without_predictions, tables)), replace(settings, predict=None)
    return tables, settings


def relabelled(runs: pd.DataFrame, pattern: LabelPattern) -> pd.DataFrame:
    """Add the labels that the pattern finds in the column `file`."""
    with_labels(pattern.names, WHATIF if is_what_if(runs) else RESULT)  # It refuses a label with a column's name.
    found = pattern.apply([(str(name), "") for name in runs["file"]])
    return runs.assign(**{name: pd.array([(row or {}).get(name) for row in found], "string") for name in pattern.names})
