"""From what a user gives to the rules and the Request of a what-if. What is past a limit is refused here."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from numbers import Integral, Real
from typing import Any

from searchtrace import native
from searchtrace.evaluate.analysis import Options
from searchtrace.model import limits
from searchtrace.model.changed import changed
from searchtrace.model.checks import check_seed, is_within
from searchtrace.model.errors import UsageError
from searchtrace.model.number_lists import listed_numbers
from searchtrace.path.model import SimulatedPath
from searchtrace.predict.prediction import Request
from searchtrace.predict.scenario import Scenario, as_one_download, scenario_for
from searchtrace.predict.senders import resolve_senders
from searchtrace.predict.work import Work, why_too_much, work_of
from searchtrace.rules.base import ExitRule
from searchtrace.rules.catalog import Rules, resolve

DEFAULT_RULES = ("none", "hystart", "hystart++", "search", "best", "bbr")
LEAST_BYTES = 1000
QUEUE_KB = (1, 10**9)


def checked_request(
    rules: Rules,
    options: Options,
    sizes_mb: Any = None,
    runs: Any = None,
    seed: Any = 0,
    sender: Any = "cubic",
    queue_kb: Any = None,
    responses: bool = False,
) -> tuple[list[ExitRule], Request]:
    given = list(rules) if isinstance(rules, Iterable) and not isinstance(rules, str) else rules
    chosen, runs = resolve(given) if given else list(_default_rules()), Request.runs if runs is None else runs
    check_runs(runs)
    check_seed(seed)
    senders = resolve_senders(sender)
    if queue_kb is not None and not is_within(Real, queue_kb, *QUEUE_KB):
        raise UsageError(f"The queue is {queue_kb!r}. Give its size in kB, from {QUEUE_KB[0]} to {QUEUE_KB[1]}.")
    sizes_bytes = () if sizes_mb is None else _sizes_bytes(sizes_mb)
    if sizes_bytes and responses:
        raise UsageError("A size replaces the recorded responses. Give either sizes or --responses.")
    queue_bytes = None if queue_kb is None else float(queue_kb) * 1e3
    recorded = bool(options.paced), options.capacity_mbps
    request = Request(
        sizes_bytes, int(runs), int(seed), senders, *recorded, queue_bytes, bool(responses), options.force
    )
    check_amount(chosen, request)
    native.tell_if_plain()  # Every what-if passes here, and none of its workers does.
    return chosen, request


def check_runs(runs: Any) -> None:
    if not is_within(Integral, runs, 1, limits.SIMULATED_RUNS):
        raise UsageError(f"The number of runs is {runs!r}. Give a whole number from 1 to {limits.SIMULATED_RUNS}.")


def check_amount(rules: Sequence[ExitRule], request: Request) -> None:
    if len(rules) > limits.SIMULATED_RULES:
        raise UsageError(f"{len(rules):,} rules are past the limit of {limits.SIMULATED_RULES}. Give fewer at once.")
    if why := why_too_much(Work(max(request.sizes_bytes, default=0)), request.runs, len(rules) * len(request.senders)):
        raise UsageError(f"Together, {why}.")


@cache
def _default_rules() -> list[ExitRule]:
    """Making them is a twentieth of a short prediction. Each run takes a copy, so they can be shared."""
    return resolve(DEFAULT_RULES)


def work_asked(scenario: Scenario, request: Request, size_bytes: int) -> Work:
    """That of one run, with the rate and the size that the request puts in place of the scenario's own."""
    if request.capacity_mbps:
        scenario = replace(scenario, path=changed(scenario.path, mbps=request.capacity_mbps))
    return work_of(as_one_download(scenario) if request.sizes_bytes else scenario, size_bytes)


def work_on(path: SimulatedPath, request: Request) -> Work:
    return work_asked(scenario_for(path), request, max(request.sizes_bytes, default=0))


def check_paths(paths: Sequence[SimulatedPath], rules: Sequence[ExitRule], request: Request) -> None:
    """Refuses typed paths that are too much work, each by itself or all together, before any is simulated."""
    count, total_bytes = len(rules) * len(request.senders), 0
    for path in paths:
        work = work_on(path, request)
        if why := why_too_much(work, request.runs, count):
            raise UsageError(f"On {path.spelled or 'this path'}, {why}.")
        total_bytes += work.total_bytes * request.runs * count
    if total_bytes > limits.GRID_BYTES:
        raise UsageError(
            f"The {len(paths):,} paths would take {total_bytes / 1e9:,.0f} GB to simulate, with any rivals, past the "
            f"limit of {limits.GRID_BYTES / 1e9:,.0f} GB. Give fewer paths, a smaller size, or a shorter rival_lead_s."
        )


def _sizes_bytes(given: Any) -> tuple[int, ...]:
    if isinstance(given, str):
        given = listed_numbers(given, f"The list of sizes '{given}'", unit="MB")
    sizes = given if isinstance(given, Iterable) else [given]
    found: set[int] = set()
    least, most = LEAST_BYTES / 1e6, limits.SIMULATED_BYTES / 1e6
    for count, size in enumerate(sizes, 1):
        if count > limits.SIMULATED_SIZES:
            raise UsageError(f"The sizes are past the limit of {limits.SIMULATED_SIZES:,}. Give fewer.")
        if not is_within(Real, size, least, most):
            raise UsageError(f"The size {size!r} cannot be simulated. Give a number of MB from {least:g} to {most:g}.")
        found.add(round(size * 1e6))
    if not found:
        raise UsageError("The list of sizes is empty. Give them in MB, as in 0.5,20.")
    return tuple(sorted(found))
