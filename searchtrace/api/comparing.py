"""`compare`: from captures or saved rows to rules paired on the same flows."""

import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from searchtrace.api import before_after
from searchtrace.api.given_paths import PathLike, Paths
from searchtrace.api.saved import as_asked, relabelled, rows_or_captures
from searchtrace.model.checks import MOST_RESENT_RISE, check_resent_rise, check_seed
from searchtrace.model.columns import RESULT, WHATIF, Row
from searchtrace.model.compared import VALUES, checked_values
from searchtrace.model.errors import UsageError
from searchtrace.predict.what_if_request import checked_request
from searchtrace.present.tables import to_frame
from searchtrace.present.text import counted
from searchtrace.present.what_if_view import ASSUMED
from searchtrace.rules.catalog import Rules, resolve
from searchtrace.rules.parameters import title
from searchtrace.run.batch import Batch
from searchtrace.run.capacities import Capacity
from searchtrace.run.job import Job
from searchtrace.run.row_jobs import replays
from searchtrace.run.settings import Settings
from searchtrace.run.what_ifs import what_ifs
from searchtrace.stats import compare as pairing
from searchtrace.stats.bands import BANDS
from searchtrace.stats.grouping import check_free, check_grouping
from searchtrace.stats.pooling import pooling_remarks
from searchtrace.stats.summary import (
    SAME_FLOW,
    check_whole_flows,
    has_pauses,
    is_what_if,
    label_names,
    mixed_cases,
    rule_titles,
    self_check_misses,
    with_columns_of,
)

Names = str | Sequence[str] | None
Tables = dict[str, pd.DataFrame]  # Rows by their kind: replayed or predicted
GUESSED = {
    "queue-unknown": "the queue's size, so resends and peak RTTs",
    "path-never-full": "the path's rate, so all predictions",
}


class Comparison(NamedTuple):
    table: pd.DataFrame
    by: list[str]
    warnings: list[str]
    caveats: Sequence[str] = ()  # Of predictions
    censored: bool = False  # A sender's own exit kept a flow out, and nothing was predicted for it.
    batch: Batch | None = None


def compare(
    source: Paths | pd.DataFrame,
    rules: Rules = None,
    *,
    values: Names = None,
    by: Names = None,
    seed: int = 0,
    labels: str | None = None,
    flow: str | int = "largest",
    paced: bool = False,
    capacity_mbps: Capacity = None,
    sizes_mb: float | Iterable[float] | None = None,
    queue_kb: float | None = None,
    jobs: int | None = None,
    scheduler: Any = None,
    cache: bool = True,
    after: Paths | None = None,
    advice: str | os.PathLike[str] | pd.DataFrame | None = None,
    predict: bool | None = None,
    max_resent_rise: float = MOST_RESENT_RISE,
) -> pd.DataFrame:
    """Set each rule against the first, on the same flows: a row for each group, value and rule.

    Args:
        source: What `batch` takes; or rows of `batch`, `sweep` or `what_if`, as a DataFrame or a file.
        rules: The baseline, then the others. By default those of `batch` or `what_if`, or all that the rows hold.
        values: Columns such as "exit_s". To compare download times, give the table of `what_if` as `source`.
        by: Labels or columns to group by, or "prefix", "rtt" or "size".
        seed: Decides the resampling, and what a simulation draws.
        after: Captures from after a change. Their measured response times are then set against those of `source`,
            on every flow, in a row for the whole host and one for each group.
        advice: With `after`: the rows of `advise`, or their file, whose predicted gain is set beside the measured.
        predict: As in `batch`. With False, the predictions that saved rows hold are left out too.
        max_resent_rise: With `after`: the share of the data that the change may add in resends.
        sizes_mb, queue_kb: Kept for older programs; give them to `what_if`. The other arguments are `batch`'s.
    """
    settings = Settings(labels, flow, paced, capacity_mbps, jobs, scheduler, cache, predict=predict)
    done = run(
        source, settings, rules, values, by, seed, after, advice, max_resent_rise, sizes_mb=sizes_mb, queue_kb=queue_kb
    )
    for remark in (*(done.batch.remarks() if done.batch else ()), *done.warnings):
        warnings.warn(remark, stacklevel=2)
    return done.table


def run(
    source: Paths | pd.DataFrame,
    settings: Settings,
    rules: Rules,
    values: Names,
    by: Names,
    seed: int,
    after: Paths | None,
    advice: PathLike | pd.DataFrame | None,
    max_resent_rise: float = MOST_RESENT_RISE,
    **what_if: Any,
) -> Comparison:
    """`what_if` holds the arguments that only a simulation takes."""
    what_if = {name: value for name, value in what_if.items() if value is not None}
    check_seed(seed)
    check_resent_rise(max_resent_rise)
    if after is not None:
        if any([rules, values, *what_if.values(), settings.paced, settings.capacity_mbps, settings.predict]):
            raise UsageError(
                "--after compares measured times, so it takes no rule, value, size, queue, pacing, capacity "
                "or prediction."
            )
        return Comparison(*before_after.run(source, after, by, advice, seed, settings, max_resent_rise))
    if max_resent_rise != MOST_RESENT_RISE:
        raise UsageError("The limit on resends is for a measured change. Give the later captures with --after.")
    if advice is not None:
        raise UsageError("Advice is checked against what followed it. Give the later captures with --after.")
    wanted, batch = checked_values(values), None
    asked = list(rules) if isinstance(rules, Iterable) and not isinstance(rules, str) else [rules] if rules else []
    saved, paths = rows_or_captures(source)
    saved, settings = as_asked(saved, settings)
    if tables := _by_kind(saved, settings):
        if what_if or settings.changes_rows:
            raise UsageError(
                "Result rows are compared as they are. To predict, or to change the flow, pacing, path or size, "
                "give the captures."
            )
        if len(tables) == 1:
            checked_values(wanted, *tables)
    else:
        batch, tables = _made(paths, asked, wanted, by, seed, what_if, settings)
        asked = []  # The rows hold just those, in order.
    parts, groups, remarks, caveats, censored = [], list[str](), [], [], False
    for kind, runs in tables.items():
        if (of_kind := [name for name in wanted if VALUES[name].kind == kind]) or not wanted:
            groups = check_grouping(by, label_names(runs), runs.columns)
            if kind == "predicted":
                _check_cases(runs, groups)
            titles = _titles(asked, list(dict.fromkeys(rule_titles(runs))))
            part, hidden = pairing.compare(runs, titles, of_kind, groups, seed)
            parts.append(part)
            censored |= hidden
            rows = runs[rule_titles(runs).isin(titles)]
            remarks += pooling_remarks(rows, groups) if kind == "replayed" else []
            caveats += _caveats(rows) if kind == "predicted" else []
    if len({part["baseline"].iloc[0] for part in parts}) > 1:
        raise UsageError("The replayed and the predicted rows begin with different rules. Name the rules to compare.")
    return Comparison(pd.concat(parts, ignore_index=True), groups, remarks, caveats, censored, batch)


def _check_cases(runs: pd.DataFrame, groups: Sequence[str]) -> None:
    check_whole_flows(runs)
    for name in mixed_cases(runs):
        if name not in groups:
            raise UsageError(f"The rows are of several {name}s. Keep them apart with --by {name}, or give one's rows.")


def _by_kind(saved: Sequence[pd.DataFrame], settings: Settings) -> Tables:
    names, by_kind = settings.pattern.names, dict[str, list[pd.DataFrame]]()
    for runs in saved:
        if runs.empty:
            raise UsageError("There are no rows to compare. Check the file, or how the rows were chosen.")
        named = relabelled(runs, settings.pattern)
        if names and named[names[0]].isna().all():
            raise UsageError(
                f"No file in the rows matches the label pattern '{settings.labels}'. Check it against their paths."
            )
        by_kind.setdefault("predicted" if is_what_if(runs) else "replayed", []).append(named)
    return {kind: pd.concat(tables, ignore_index=True) for kind, tables in by_kind.items()}


def _made(
    paths: Sequence[str],
    rules: Rules,
    values: Sequence[str],
    by: Names,
    seed: int,
    what_if: Mapping[str, Any],
    settings: Settings,
) -> tuple[Batch, Tables]:
    """Each file is read once, for the replays and the simulations."""
    kinds, labels = {VALUES[name].kind for name in values} or {"replayed"}, settings.pattern.names
    of_replays, of_what_ifs = ([column.name for column in columns] for columns in (RESULT, WHATIF))
    # Replays can lend a prediction the columns that it lacks, such as sender_rule. A verdict marks a row as replayed.
    known = of_replays if "replayed" in kinds else [*of_what_ifs, *of_replays]
    groups = check_grouping(by, labels, [name for name in known if name != "verdict" or "predicted" not in kinds])
    lent = [name for name in pairing.check_pairable(groups) if name not in (*labels, *of_what_ifs, *BANDS)]
    jobs: dict[str, Job[list[Row]]] = {}
    chosen = resolve(rules)
    if "predicted" in kinds:
        given = chosen if rules or "replayed" in kinds else None
        chosen, request = checked_request(given, settings.options, seed=seed, **what_if)
        check_free(labels, ["sender"] * (len(request.senders) > 1))
        jobs["predicted"] = what_ifs(chosen, request)
    elif what_if:
        raise UsageError(
            "A size or a queue is for predicted values. Give it to 'whatif -o rows.csv', and compare those rows."
        )
    pairing.check_enough(list(map(title, chosen)))
    if "replayed" in kinds or lent:
        jobs = {"replayed": replays(chosen, settings.predicts and "replayed" in kinds)} | jobs
    batch = Batch(paths, list(jobs.values()), settings)
    tables = {kind: to_frame(batch.columns(job), batch.rows(job)) for kind, job in jobs.items()}
    if lent and "predicted" in tables:
        tables["predicted"] = with_columns_of(tables["replayed"], lent, tables["predicted"])
    return batch, tables


def _titles(asked: Sequence[Any], present: list[str]) -> list[str]:
    """Rules as saved rows name them. A user's rule need not be at hand."""
    titles: list[str] = []
    for rule in asked or ["all"]:
        if not isinstance(rule, str) or (rule not in present and ":" in rule):
            titles += map(title, resolve(rule))
        elif rule.strip().lower() == "all":
            titles += present
        else:
            alike = (name for name in present if name.lower() == rule.strip().lower())
            titles.append(rule if rule in present else next(alike, rule))
    return titles


def _caveats(rows: pd.DataFrame) -> list[str]:
    predicted = rows[rows["status"] == "predicted"]
    if predicted.empty:
        return []
    pauses = [
        "Some flows have several responses. The time in responses omits their pauses; a download time includes them."
    ]
    pauses *= bool(has_pauses(predicted).any())
    predicted = predicted.reindex(columns=[*SAME_FLOW, "self_check_error", "warnings"])  # Some may be missing.
    flows = predicted.drop_duplicates(list(SAME_FLOW))
    count, median, most = self_check_misses(flows)
    checked = (
        f"Simulating the recorded sender misses its measured time by a median of {median:.1%}, and at most "
        f"{most:.1%}, on {counted(count, 'flow')}; a smaller change in download time means little."
        if count
        else "No flow's simulation could be checked against its recorded sender."
    )
    guesses = [
        f"On {count:,} of {counted(len(flows), 'flow')} the capture does not show {what} rest on a guess."
        for code, what in GUESSED.items()
        if (count := flows["warnings"].astype("string").str.contains(code).sum())
    ]
    spread = "An interval shows how flows differ, not how wrong the simulation may be."
    return [f"{spread} {checked}", *guesses, *pauses, " ".join(ASSUMED)]
