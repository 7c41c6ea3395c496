"""The job of the poster on a campaign: HyStart++'s simulated exit, on the flows where a replay has none."""

from collections.abc import Collection

from searchtrace.evaluate.rows import identity
from searchtrace.model.columns import RESULT, Row, plain_text, utc
from searchtrace.predict.predicted_exit import predicted_exit
from searchtrace.rules.hystart_plus_plus import HyStartPlusPlus
from searchtrace.run.job import ChosenFlow, Job


def predicted_exits(rule: HyStartPlusPlus, wanted: Collection[tuple[str, int]]) -> Job[list[Row]]:
    """`wanted` has each flow's file and receiver's port, which is 0 in a log."""

    def rows(flow: ChosenFlow) -> list[Row]:
        trace = flow.trace
        if (plain_text(flow.name), trace.endpoints.dport or 0) not in wanted or not trace.is_fit(False):
            return []
        row = identity(flow.name, rule) | trace.endpoints._asdict()
        row["start_utc"] = utc(trace.clock_origin_us) if trace.origin.has_addresses else None
        return [row | predicted_exit(trace, flow.path, rule, flow.whence.options)]

    return Job(rows, [rule], RESULT, simulates=True)
