"""The server above the sender: it writes each response when its time comes, and times what is acknowledged."""

from mypy_extensions import i64

from searchtrace.network.interface import NEVER, Flow, Outcome


class Application:
    def __init__(self, flow: Flow, outcome: Outcome) -> None:
        self._responses, self._milestones, self._outcome = flow.responses, flow.milestones, outcome
        self._ends: list[int] = []  # Of the responses begun, in segments from the first
        self.total: i64 = sum(response.segments for response in flow.responses)
        self.offered: i64 = 0  # What it has written, or waits for room to write
        self.due_us: i64 = flow.responses[0].at_us
        self.timed_at: i64 = 0  # `on_acked` has nothing to do until so much is acknowledged.

    def write(self, now_us: i64) -> None:
        self.offered += self._responses[len(self._ends)].segments
        self._ends.append(self.offered)
        self._outcome.started_us.append(now_us)
        self._plan(now_us)

    def on_acked(self, acked: i64, now_us: i64) -> None:
        ended_us, milestones_us = self._outcome.ended_us, self._outcome.milestones_us
        while _next_mark(self._ends, ended_us) <= acked:
            ended_us.append(now_us)
            self._outcome.resent_by_end.append(self._outcome.resent)
        while _next_mark(self._milestones, milestones_us) <= acked:
            milestones_us.append(now_us)
        self._outcome.finished = acked >= self.total
        self._plan(now_us)

    def _plan(self, now_us: i64) -> None:
        begun, ended_us = len(self._ends), self._outcome.ended_us
        self.timed_at = min(_next_mark(self._ends, ended_us), _next_mark(self._milestones, self._outcome.milestones_us))
        self.due_us = NEVER
        if begun == len(self._responses):
            return
        response = self._responses[begun]
        if response.after_us < 0:
            self.due_us = max(now_us, response.at_us)
        elif len(ended_us) == begun:
            self.due_us = max(response.at_us, response.after_us + ended_us[-1])


def _next_mark(marks: list[int], passed_us: list[int]) -> i64:
    return marks[len(passed_us)] if len(passed_us) < len(marks) else NEVER
