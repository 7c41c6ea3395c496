"""`compare --after`: from captures of before and after a change to what it really gained."""

import os
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from searchtrace.model.columns import BEFORE_AFTER
from searchtrace.model.errors import InputError, UsageError
from searchtrace.present.saved_results import is_result_file, load_recommended
from searchtrace.present.tables import to_frame
from searchtrace.reading.sources.given import PathLike, Paths, path_names
from searchtrace.run.batch import Batch
from searchtrace.run.row_jobs import RESPONSE_TIMES, response_times
from searchtrace.run.settings import Settings
from searchtrace.stats.grouping import check_grouping
from searchtrace.stats.matched_responses import before_and_after


def run(
    source: Paths | pd.DataFrame,
    later: Paths,
    by: str | Sequence[str] | None,
    advice: PathLike | pd.DataFrame | None,
    seed: int,
    settings: Settings,
    max_resent_rise: float,
) -> tuple[pd.DataFrame, list[str], list[str]]:
    """The table, its groups and the remarks. Every flow is taken, unless the settings name an end."""
    before, after = [] if isinstance(source, pd.DataFrame) else path_names(source), path_names(later)
    if isinstance(source, pd.DataFrame) or any(map(is_result_file, (*before, *after))):
        raise UsageError("Result rows hold no response times. Give the captures from before and after the change.")
    labels = settings.pattern.names
    if taken := {column.name for column in (*RESPONSE_TIMES, *BEFORE_AFTER)}.intersection(labels):
        raise UsageError(f"The label '{min(taken)}' would replace a column of the comparison. Give it another name.")
    groups = check_grouping(by, labels)
    advised = os.fspath(advice) if isinstance(advice, os.PathLike) else advice
    recommended = [] if advised is None else load_recommended(advised)
    selection = replace(settings.selection, every=True, small=True)
    sides, remarks = [], list[str]()
    for paths in (before, after):
        done = Batch(paths, [response_times()], replace(settings, flow=selection))
        sides.append(rows := to_frame(done.columns(), done.rows()))
        remarks += done.remarks()
        if rows["busy_s"].isna().all():
            why = " ".join(done.remarks()) or "'searchtrace flows' says why each flow is unfit."
            raise InputError(f"No response in {', '.join(paths)} could be timed. {why}")
    if both := set(sides[0]["file"]) & set(sides[1]["file"]):
        raise UsageError(f"{min(both)} is among the captures from both before and after. Keep the two apart.")
    table = before_and_after(sides[0], sides[1], groups, seed, recommended, max_resent_rise)
    if recommended[1:] and set(names := recommended[0][0]) != set(groups):
        remarks.append(f"The advice has groups too. To check them, give --by {','.join(names)}.")
    if len({(row.get("rule"), row.get("sender")) for _, row in recommended}) > 1:
        remarks.append("Some groups have advice of their own. The prediction for all is of the host's setting alone.")
    if recommended and selection.names_an_end:
        remarks.append(
            "The prediction holds for these flows only if the advice was made from the same choice of flows."
        )
    return table, groups, remarks
