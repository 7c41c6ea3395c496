"""`advise`: from a server's captures to the settings that it should run."""

import io
import os
import warnings
from collections.abc import Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple

from searchtrace import native
from searchtrace.deploy.script import why_no_script, write_script
from searchtrace.deploy.steps import comment
from searchtrace.model.checks import MOST_RESENT_RISE, check_resent_rise, check_seed, is_within
from searchtrace.model.columns import ADVICE, Row
from searchtrace.model.errors import InputError, UsageError
from searchtrace.predict.senders import Senders, resolve_senders
from searchtrace.predict.what_if_request import check_runs
from searchtrace.present.advice_rows import Inputs, complete_rows
from searchtrace.present.advice_settings import settings_of
from searchtrace.present.advice_view import advice_view, show
from searchtrace.present.tables import to_frame
from searchtrace.present.terminal import Screen
from searchtrace.reading.inputs.overwriting import check_outputs
from searchtrace.reading.sources.column_map import ColumnMap
from searchtrace.reading.sources.given import path_names
from searchtrace.rules.catalog import Rules, resolve, rule_files
from searchtrace.run.settings import Settings
from searchtrace.stats.grouping import BANDS, check_free, check_grouping
from searchtrace.study.advice import BY_VISIT, Advice, advice_on, candidates_of
from searchtrace.study.server_flows import costs_of_flows
from searchtrace.system.atomic import check_writable

if TYPE_CHECKING:
    import pandas as pd


class Advised(NamedTuple):
    advice: Advice
    rows: list[Row]
    remarks: list[str]

    def show(self, screen: Screen, has_script: bool) -> None:
        show(screen, advice_view(self.rows))
        if not has_script and not why_no_script(settings_of(self.advice)[0]):
            screen.verbatim(comment("Add --script tune.sh to get a script that applies this and can undo it."))

    def write_script(self, path: str) -> str:
        """Returns a sentence that says whether there was one to write."""
        return write_script(path, *settings_of(self.advice))


def advise(
    paths: Any,
    rules: Rules = None,
    *,
    sender: Senders = None,
    by: str | Sequence[str] | None = None,
    max_resent_rise: float = MOST_RESENT_RISE,
    sample: int | None = None,
    seed: int = 0,
    flow: str | int = "all",
    labels: str | None = None,
    jobs: int | None = None,
    scheduler: Any = None,
    cache: bool = True,
    script: str | os.PathLike[str] | None = None,
    force: bool = False,
    runs: int | None = None,
    column_map: ColumnMap | str | None = None,
) -> "pd.DataFrame":
    """Which settings a server should run: a row for each group of clients and candidate. `attrs["text"]` has the words.

    Args:
        paths: A server's captures, as in `batch`.
        rules, sender: The candidates are each rule with each sender; by default what a stock Linux has, and SEARCH.
        by: prefix, rtt, size, visit or labels. Without it, only networks that need their own setting get rows.
        max_resent_rise: The share of the data that a change may add in resends.
        sample: Simulate about so many flows, drawn by size and time.
        seed: Decides the sample, and what the runs draw.
        flow, labels, jobs, scheduler: As in `batch`.
        cache: Keep each flow's result until the run is over, so that one that was killed resumes.
        script: Write a shell script here that applies the advice and undoes it, if there is something to change.
        force: Also take flows that were judged unfit, such as those captured without their handshakes.
        runs: As in `what_if`. By default there are as many as there, or five if there are over 200 connections.
        column_map: As in `read`.
    """
    if script is not None:
        check_writable(os.fspath(script))
        paths = path_names(paths)
        check_outputs([*paths, *rule_files(rules)], [os.fspath(script)])
    settings = Settings(labels, flow, jobs=jobs, scheduler=scheduler, cache=cache, force=force, column_map=column_map)
    done = run(path_names(paths), settings, rules, sender, by, max_resent_rise, sample, seed, runs)
    for remark in done.remarks:
        warnings.warn(remark, stacklevel=2)
    done.show(Screen(text := io.StringIO()), has_script=script is not None)
    if script is not None:
        Screen(text).line(done.write_script(os.fspath(script)))
    table = to_frame(done.advice.columns(), done.rows)
    table.attrs["text"] = text.getvalue()
    return table


def run(
    paths: Sequence[str],
    settings: Settings,
    rules: Rules,
    sender: Senders,
    by: str | Sequence[str] | None,
    max_resent_rise: float,
    sample: int | None,
    seed: int,
    runs: int | None,
) -> Advised:
    check_resent_rise(max_resent_rise)
    check_seed(seed)
    if runs is not None:
        check_runs(runs)
    if sample is not None and not is_within(Integral, sample, 1):
        raise UsageError(f"The sample is {sample!r}. Give a number of flows from 1.")
    names = check_grouping(by, [*settings.pattern.names, *BANDS, BY_VISIT])
    check_free(names, [column.name for column in ADVICE])
    candidates = candidates_of(resolve(rules) if rules else [], resolve_senders(sender) if sender else [])
    native.tell_if_plain()
    flows, batch = costs_of_flows(paths, candidates, settings, sample, int(seed), runs)
    if not flows:
        raise InputError(" ".join(["There is no flow to advise on.", *batch.remarks()]))
    advice, remarks = advice_on(flows, candidates, names, max_resent_rise), list(batch.remarks())
    inputs = Inputs(batch.span_us(), batch.left_out.not_tcp_share if batch.left_out.wire_bytes else None, remarks)
    return Advised(advice, complete_rows(advice, inputs), remarks)
