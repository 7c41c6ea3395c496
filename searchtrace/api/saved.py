"""`compare` and `report` take captures, or else rows that were made from them earlier."""

from collections.abc import Sequence

import pandas as pd

from searchtrace.model.columns import ONCE_FREE
from searchtrace.model.errors import UsageError
from searchtrace.present.saved_results import OF_TUNING, REQUIRED, is_advice, is_result_file, load_results
from searchtrace.reading.sources.discover import Input
from searchtrace.run.labels import LabelPattern
from searchtrace.stats.grouping import check_free
from searchtrace.stats.summary import is_what_if, mixed_cases, require


def saved_tables(source: Sequence[str] | pd.DataFrame, or_advice: bool = False) -> list[pd.DataFrame]:
    """Empty if the source is captures."""
    if isinstance(source, pd.DataFrame):
        tables = [source]
    elif 0 < len(tables := [load_results(path) for path in source if is_result_file(path)]) < len(source):
        raise UsageError("Give either captures or result files. To join them, run batch on the captures first.")
    for runs in tables:
        if set(OF_TUNING) <= set(runs) and "algorithm" not in runs:
            raise UsageError("These are the rows of a tuning, which only st.load_results opens. Give those of whatif.")
        if not is_advice(runs):
            require(runs, REQUIRED)
        elif not or_advice:
            raise UsageError("Rows of advice hold totals, and no flows to pair. 'searchtrace report' shows them.")
    return tables


def relabelled(runs: pd.DataFrame, labels: str | None) -> pd.DataFrame:
    """With the labels that the pattern finds in the column `file`."""
    pattern, runs = LabelPattern(labels), runs.copy()
    check_free(pattern.names, mixed_cases(runs) if is_what_if(runs) else ())
    found = pattern.apply([Input(str(name)) for name in runs["file"]])
    for name in sorted(set(pattern.names) & set(ONCE_FREE) & set(runs)):  # Only its place marks it as a label.
        runs.insert(1, name, runs.pop(name))
    return runs.assign(**{name: pd.array([(row or {}).get(name) for row in found], "string") for name in pattern.names})
