"""Each test that a rule made on a flow, and why it did or did not exit."""

import math
from dataclasses import dataclass
from typing import Any

from searchtrace.evaluate.analysis import Analysis, Outcome
from searchtrace.model.arrays import Array
from searchtrace.model.columns import Column, Row, rounded, seconds
from searchtrace.present.text import aligned, counted, printable
from searchtrace.rules.parameters import title

ACK_COLUMNS = ("frame", "time_s", "rtt_us", "cwnd_segments")
BEFORE_END, AROUND_EVENT = 20, 5  # Tests shown. With a first action and the words around them, they fill a screen.


@dataclass
class NotedTests:
    heading: str
    columns: list[Column]
    rows: list[Row]
    conclusion: list[str]

    def text(self, where_rest: str | None = None) -> str:
        """With `where_rest`, only the tests around the decisions; it tells the reader how to see the others."""
        places = self._around_decisions() if where_rest else list(range(len(self.rows)))
        cells = [[printable(column.name) for column in self.columns]]
        cells += [[cell_text(column.name, self.rows[at].get(column.name)) for column in self.columns] for at in places]
        lines = aligned(cells, [name not in ("not_tested", "event") for name in cells[0]]) if places else []
        table = lines[:1]
        for line, before, at in zip(lines[1:], [-1, *places], places, strict=False):
            if at > before + 1:
                table.append(f"... {counted(at - before - 1, 'test')} left out; {where_rest}")
            table.append(line)
        parts = [[printable(self.heading)], table, [printable(line) for line in self.conclusion]]
        return "\n\n".join("\n".join(part) for part in parts if part)

    def values_at(self, frame: int) -> str:
        """Give the values of the test at this frame on one line, as in "rtt_us=50000, signal=0.4"."""
        row = next((row for row in self.rows if row["frame"] == frame), {})
        names = [name for name in row if name not in ("frame", "event") and row[name] is not None]
        return ", ".join(f"{name}={cell_text(name, row[name])}" for name in names)

    def _around_decisions(self) -> list[int]:
        """The first action, and the end: a rule makes no test after its exit."""
        count = len(self.rows)
        if count <= 2 * BEFORE_END:
            return list(range(count))
        events = [at for at, row in enumerate(self.rows) if row["event"]]
        near = {at + step for at in events for step in range(-AROUND_EVENT, AROUND_EVENT + 1)}
        return [at for at in range(count) if at in near or at >= count - BEFORE_END]


def cell_text(name: str, value: Any) -> str:
    if name == "time_s":
        return f"{value:.6f}"
    return "" if value is None else printable(str(value).lower() if isinstance(value, bool) else value)


def _plain(value: Any) -> Any:
    value = value.item() if getattr(value, "ndim", None) == 0 else value
    if isinstance(value, float):
        return (int(value) if value.is_integer() else rounded(value)) if math.isfinite(value) else None
    return value if value is None or isinstance(value, int | str) else str(value)


def noted_tests(analysis: Analysis, outcome: Outcome) -> NotedTests:
    rule, done, acks = outcome.rule, outcome.replay, analysis.trace.acks
    noted = dict(done.notes)
    events = {done.action_index: "first action", done.exit_index: "exit"}
    rows = []
    for index in sorted(index for index in {*noted, *events} if index is not None):
        frame, time_us, rtt_us, window = acks[["frame", "time_us", "rtt_us", "cwnd_segments"]][index].item()
        window = None if rule.for_bbr and analysis.trace.sender_is_bbr else window  # BBR's is not modelled.
        row = dict(zip(ACK_COLUMNS, (frame, seconds(time_us), rtt_us, window), strict=True))
        for name, value in noted.get(index, {}).items():
            row[f"noted_{name}" if name in (*ACK_COLUMNS, "event") else name] = _plain(value)
        rows.append(row | {"event": events.get(index)})
    names = dict.fromkeys([*ACK_COLUMNS, *(name for row in rows for name in row)])
    ordered = sorted(names, key=lambda name: (name == "event", name == "not_tested"))
    heading = f"{title(rule)} on {analysis.name}   {analysis.trace.source}"
    return NotedTests(heading, [Column(name, object) for name in ordered], rows, _conclusion(acks, outcome))


def _conclusion(acks: Array, outcome: Outcome) -> list[str]:
    def at(index: int | None) -> str:
        return f"at {acks['time_us'][index] / 1e6:.6f} s, frame {acks['frame'][index]}"

    done, judgement = outcome.replay, outcome.judgement
    lines = [f"First action {at(done.action_index)}: {done.action}."] if done.action else []
    reason = done.exit.reason if done.exit else done.why_not
    what = f"Exit{'' if judgement.exact else ' (an estimate)'} {at(done.exit_index)}" if done.exit else "No exit"
    lines.append(f"{what}: {reason}." if reason else f"{what}.")
    return [*lines, f"Verdict {judgement.verdict}: {judgement.verdict_reason}."]
