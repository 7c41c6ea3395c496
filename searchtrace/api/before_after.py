"""`compare --after`: from captures of before and after a change to what it really gained."""

import os
from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from searchtrace.model.columns import BEFORE_AFTER
from searchtrace.model.errors import InputError, UsageError
from searchtrace.present.saved_results import is_result_file, load_recommended
from searchtrace.present.tables import to_frame
from searchtrace.reading.capture.connections import BULK_BYTES
from searchtrace.reading.sources.given import PathLike, Paths, path_names
from searchtrace.run.batch import Batch
from searchtrace.run.row_jobs import RESPONSE_TIMES, response_times
from searchtrace.run.settings import Settings
from searchtrace.stats.grouping import check_grouping
from searchtrace.stats.matched_responses import before_and_after
from searchtrace.stats.shared_waiting import with_own_shares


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
    selection = replace(settings.selection, every=True, small=True, served=True)
    sides, remarks = [], list[str]()
    for paths in (before, after):
        done, rows = _responses(paths, replace(settings, flow=selection))
        sides.append(rows)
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


def _responses(paths: Sequence[str], settings: Settings) -> tuple[Batch, pd.DataFrame]:
    """Time what was sent by the end that accepted each connection, so that the server is never taken for a client.

    In a test with iperf, the sender opens the connections itself. So if nothing large was served, but something large
    was sent the other way and can be timed, that is taken.
    """
    done, rows = _timed(paths, settings)
    if not _is_bulk(rows).any():
        pushed = _timed(paths, replace(settings, flow=replace(settings.selection, served=False)))
        if _is_bulk(pushed[1]).any():
            return pushed
    return done, rows


def _timed(paths: Sequence[str], settings: Settings) -> tuple[Batch, pd.DataFrame]:
    done = Batch(paths, [response_times()], settings)
    rows = to_frame(done.columns(), done.rows())
    # A proxy's own connections to its backends are accepted by them, but it is not one of its clients.
    servers = set(rows["src"][_is_bulk(rows)].dropna())
    is_to_server = rows["dst"].isin(servers) & ~rows["src"].isin(servers)
    return done, with_own_shares(rows[~is_to_server])


def _is_bulk(rows: pd.DataFrame) -> "pd.Series[bool]":
    """Tell which responses belong to a large flow that could be timed, as only one captured at its sender can."""
    return rows["busy_s"].notna() & (rows["transfer_bytes"] >= BULK_BYTES)
