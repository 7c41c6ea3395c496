"""The server above the sender: it writes each response when its time comes, and times what is acknowledged."""

from mypy_extensions import i64

from searchtrace.network.interface import NEVER, Flow, Outcome, Response


class Application:
    def __init__(self, place: i64, flows: list[Flow], outcomes: list[Outcome]) -> None:
        """Serve the flow at this place. A response may wait for one of the other flows."""
        flow, self._flows, self._outcomes = flows[place], flows, outcomes
        self._responses, self._milestones, self._outcome = flow.responses, flow.milestones, outcomes[place]
        self._start_us: i64 = flow.start_us
        self._ends: list[int] = []  # Of the responses begun, in segments from the first
        self._answered_us: i64 = -1  # When the data that the next response waits for was acknowledged
        self._acked: i64 = 0
        self.total: i64 = sum(response.segments for response in flow.responses)
        self.offered: i64 = 0  # What it has written, or waits for room to write
        self.due_us: i64 = NEVER
        self.timed_at: i64 = 0  # `on_acked` has nothing to do until so much is acknowledged.
        self.waits_for_other = False
        self.plan(0)

    def write(self, now_us: i64) -> None:
        self.offered += self._responses[len(self._ends)].segments
        self._ends.append(self.offered)
        self._outcome.started_us.append(now_us)
        self._answered_us = -1
        self.plan(now_us)

    def on_acked(self, acked: i64, now_us: i64) -> None:
        ended_us, milestones_us = self._outcome.ended_us, self._outcome.milestones_us
        while _next_mark(self._ends, ended_us) <= acked:
            ended_us.append(now_us)
            self._outcome.resent_by_end.append(self._outcome.resent)
        while _next_mark(self._milestones, milestones_us) <= acked:
            milestones_us.append(now_us)
        self._outcome.finished, self._acked = acked >= self.total, acked
        self.plan(now_us)

    def plan(self, now_us: i64) -> None:
        """Set the time of the next write, if it can be known yet."""
        begun, ended_us = len(self._ends), self._outcome.ended_us
        self.timed_at = min(_next_mark(self._ends, ended_us), _next_mark(self._milestones, self._outcome.milestones_us))
        self.due_us, self.waits_for_other = NEVER, False
        if begun == len(self._responses):
            return
        response = self._responses[begun]
        ready_us: i64 = 0
        if response.other_flow >= 0:
            ready_us = self._after_other_us(response)
        elif response.after_us >= 0:
            ready_us = self._after_answer_us(response, now_us)
        elif response.gap_us >= 0 and begun > 0:
            ready_us = response.gap_us + i64(self._outcome.started_us[-1])
        self.due_us = max(max(now_us, response.at_us), ready_us)

    def _after_answer_us(self, response: Response, now_us: i64) -> i64:
        awaited = self.offered - response.outstanding
        if self._acked < awaited:
            self.timed_at = min(self.timed_at, awaited)
            return NEVER
        if self._answered_us < 0:
            self._answered_us = now_us
        return self._answered_us + response.after_us

    def _after_other_us(self, response: Response) -> i64:
        ended_us = self._outcomes[response.other_flow].ended_us
        if len(ended_us) <= response.other_response:
            self.waits_for_other = True
            return NEVER
        later_us = self._flows[response.other_flow].start_us - self._start_us
        return i64(ended_us[response.other_response]) + later_us + response.after_us


def _next_mark(marks: list[int], passed_us: list[int]) -> i64:
    return marks[len(passed_us)] if len(passed_us) < len(marks) else NEVER
