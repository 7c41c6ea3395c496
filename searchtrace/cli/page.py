"""`analyze --plot flow.html`: one interactive page for all the flows, in place of a figure for each."""

from time import process_time

from searchtrace.api.originals import Originals
from searchtrace.api.page import page_of_flows
from searchtrace.cli.console import Pictures
from searchtrace.cli.messages import tell
from searchtrace.model import limits
from searchtrace.model.errors import UsageError
from searchtrace.present.plots.span import TimeRange

# The sliders get what the analysis has left of this much processor time, so that the command ends within 3 s.
UNTIL_S = 2.3
LEAST_SLIDERS_S = 0.3  # Enough to replay each rule's threshold on a long flow


class PageOfFlows(Pictures):
    most_flows = limits.PAGE_FLOWS

    def __init__(self, path: str, kind: str, time_s: str | None, addresses: bool, predicts: bool) -> None:
        if kind != "flow":
            raise UsageError("--plot-kind chooses a still figure. Leave it out, or end the name in .png, .pdf or .svg.")
        TimeRange.of(time_s)
        super().__init__(None, kind)  # With a path it would load matplotlib, which the page does not need.
        self.path, self._time_s, self._addresses, self._predicts = path, time_s, addresses, predicts

    def save(self) -> None:
        assert self.path
        if not self._analyses:
            tell("No page: nothing was replayed.")
            return
        sliders_s, originals = max(LEAST_SLIDERS_S, UNTIL_S - process_time()), Originals(self.recordings)
        page = page_of_flows(self._analyses, originals, self._predicts, self._time_s, self._addresses, sliders_s)
        tell(f"Wrote {page.save(self.path)}")
        if self._left_out:
            tell(f"Only the first {self.most_flows} flows were used.")
