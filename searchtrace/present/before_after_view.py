"""What a change really gained, as cells of text."""

from collections.abc import Sequence

import pandas as pd

from searchtrace.present.compare_view import Line, change_text
from searchtrace.present.text import TextTable, counted, number
from searchtrace.stats.compare import LEAST_PAIRS
from searchtrace.stats.intervals import CONFIDENCE

CAME = {"yes": "yes", "more": "yes, and more", "less": "in part", "no": "no", "unclear": "cannot tell"}
CHANGE = f"({CONFIDENCE:.0%} interval)"


def change_tables(changed: pd.DataFrame, by: Sequence[str]) -> list[TextTable]:
    lines, heads = changed.to_dict("records"), list(by) or ["clients"]
    measured = TextTable(
        "Measured: response times from before to after, on the mix of responses from before",
        [*heads, "responses", "total (s)", f"change {CHANGE}", "p95 (s)", "change", "resends"],
        [
            [
                *_names(line, by),
                f"{line['before_responses']:,} and {line['after_responses']:,}",
                _from_to(line, "busy_s"),
                _change(line, "measured_busy"),
                _from_to(line, "p95_s"),
                _change(line, "measured_p95"),
                _from_to(line, "resends"),
            ]
            for line in lines
        ],
        len(heads),
    )
    advised = [
        [
            *_names(line, by),
            line["advised"],
            _change(line, "predicted_busy"),
            _change(line, "measured_busy"),
            CAME.get(str(line["gain_came"]), "not predicted"),
        ]
        for line in lines
        if pd.notna(line["predicted_busy_change"])
    ]
    headings = [*heads, "advised", "predicted", "measured", "did the gain come?"]
    title = f"Predicted beside measured: the change in total time {CHANGE}"
    return [measured, TextTable(title, headings, advised, len(heads) + 1, 1)] if advised else [measured]


def change_notes(changed: pd.DataFrame) -> list[str]:
    host, timed = changed.iloc[0], changed[changed["before_responses"] > 0]
    if timed.empty:
        return ["No response has one of like size and RTT in its group on the other side, so nothing can be compared."]
    notes = [
        f"Responses are matched by group, size and RTT: {host['before_matched_share']:.0%} of the bytes before, and "
        f"{host['after_matched_share']:.0%} after. Whatever else changed between the captures counts as the change."
    ]
    causes = [
        f"{counted(int(host[name]), what)} {why}"
        for name, what, why in (
            ("unmatched_responses", "response", "with no like on the other side"),
            ("untimed_flows", "flow", "too short to time, or unfit"),
        )
        if host[name]
    ]
    notes += [f"Left out: {'; '.join(causes)}."] * bool(causes)
    if timed["interval_over"].eq("flows").any():
        notes.append(
            f"With fewer than {LEAST_PAIRS} clients, an interval is over flows, and holds for those clients only."
        )
    if timed["interval_over"].isna().any():
        notes.append(
            f"Fewer than {LEAST_PAIRS} flows on a side give no interval: they cannot tell a change from chance."
        )
    return notes


def _names(line: Line, by: Sequence[str]) -> list[str]:
    return [str(line[name]) for name in by] or ["all"]


def _change(line: Line, name: str) -> str:
    return change_text(*(line[f"{name}_change{end}"] for end in ("", "_low", "_high")))


def _from_to(line: Line, name: str) -> str:
    ends = [line[f"{side}_{name}"] for side in ("before", "after")]
    return "-" if pd.isna(ends).any() else " to ".join(f"{e:,.0f}" if name == "resends" else number(e) for e in ends)
