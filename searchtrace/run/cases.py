"""The paths of a tuning: typed, or fitted to captures; and those that are kept from it, to test its winner."""

from collections import Counter
from collections.abc import Sequence

from searchtrace.model.errors import SearchtraceError
from searchtrace.path.model import SimulatedPath
from searchtrace.path.typed import with_keys
from searchtrace.predict.trials import Case, case_of
from searchtrace.predict.what_if import Request
from searchtrace.predict.what_if_request import check_paths
from searchtrace.predict.what_if_rows import forecast_on
from searchtrace.rules.base import ExitRule
from searchtrace.run.batch import Batch
from searchtrace.run.job import Job
from searchtrace.run.settings import Settings
from searchtrace.run.what_ifs import forecasts

# Of a typed path's rate and RTT. The pipe changes by a third, so a setting that sits on a cliff falls off.
NEIGHBOURS = ((0.5, 1.4), (2, 0.7))


def cases_of(
    sources: Sequence[str | SimulatedPath], rule: ExitRule, request: Request, settings: Settings, left_out: Counter[str]
) -> list[Case]:
    """`left_out` counts why others could not be used."""
    paths = [path for path in sources if isinstance(path, SimulatedPath)]
    check_paths(paths, [rule], request)
    typed = [forecast_on(path, [rule], request) for path in paths]
    names = Counter(each.name for each in typed)  # Paths that were made by hand have the same one.
    found = [case_of(each.name + f" {at}" * (names[each.name] > 1), each) for at, each in enumerate(typed, 1)]
    if files := [source for source in sources if isinstance(source, str)]:
        forecast = forecasts([rule], request).work
        job = Job(lambda flow: case_of(flow.name, forecast(flow)), [rule], simulates=True)
        for *_, made in Batch(files, [job], settings).files(job):
            found += [str(made)] if isinstance(made, SearchtraceError) else made
    left_out.update(why.partition(":")[0].partition(". ")[0] for why in found if isinstance(why, str))
    return [case for case in found if isinstance(case, Case)]


def neighbours(path: SimulatedPath) -> list[SimulatedPath]:
    if not (path.mbps and path.rtt_ms) or path.rates:  # A trace has no rate to change.
        return []
    keys = [{"mbps": f"{path.mbps * rate:.3g}", "rtt_ms": f"{path.rtt_ms * rtt:.3g}"} for rate, rtt in NEIGHBOURS]
    return [with_keys(path, each) for each in keys]
