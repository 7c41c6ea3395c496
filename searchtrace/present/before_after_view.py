"""What a change really gained, as cells of text."""

from collections.abc import Sequence

import pandas as pd

from searchtrace.predict.senders import AS_RECORDED
from searchtrace.present.candidate_words import row_in_words
from searchtrace.present.compare_view import INTERVAL
from searchtrace.present.text import Columns, Line, TextTable, change_text, counted, from_to, table_of, whole
from searchtrace.stats.intervals import LEAST_PAIRS
from searchtrace.stats.matched_responses import GAINS

CAME = {"yes": "yes", "more": "yes, and more", "less": "in part", "no": "no", "unclear": "cannot tell"}
CAME["costly"] = "faster, but resends too much"


def _advised(line: Line) -> str:
    rule, _, sender = line["advised"].partition(" with ")
    return row_in_words({"rule": rule, "sender": sender or AS_RECORDED})


def _came(line: Line) -> str:
    if pd.notna(line["not_as_advised"]):
        return f"not as advised: {line['not_as_advised']}"
    came = CAME.get(str(line["gain_came"]), "not predicted")
    if str(line["gain_came"]) in GAINS and str(line["resends_within_limit"]) != "yes":
        return f"{came}; resends may be past the limit"
    return came


def _rise(line: Line) -> str:
    rise, low, high = (line[f"measured_resent_rise{end}"] for end in ("", "_low", "_high"))
    if pd.isna(rise):
        return "-"
    return f"{rise:+z.1%}" if pd.isna(low) else f"{rise:+z.1%} ({low:+z.1%} to {high:+z.1%})"


MEASURED: Columns = [
    ("responses", lambda line: f"{line['before_responses']:,} and {line['after_responses']:,}"),
    ("waiting (s)", lambda line: from_to(line["before_busy_s"], line["after_busy_s"])),
    (f"change {INTERVAL}", lambda line: change_text(line, "measured_busy_change")),
    ("p95 (s)", lambda line: from_to(line["before_p95_s"], line["after_p95_s"])),
    ("change", lambda line: change_text(line, "measured_p95_change")),
]
RESENT: Columns = [
    ("resends", lambda line: from_to(line["before_resends"], line["after_resends"], whole)),
    (f"rise, as a share of the data {INTERVAL}", _rise),
    ("within the limit?", lambda line: CAME.get(str(line["resends_within_limit"]), "-")),
]
ADVISED: Columns = [
    ("advised", _advised),
    ("predicted", lambda line: change_text(line, "predicted_busy_change")),
    ("measured", lambda line: change_text(line, "measured_busy_change")),
    ("did the gain come?", _came),
]


def change_tables(changed: pd.DataFrame, by: Sequence[str]) -> list[TextTable]:
    groups: Columns = [(name, name) for name in by] or [("clients", lambda _: "all")]
    caption = "Measured: the clients' waiting from before to after, on the mix of responses from before"
    tables = [table_of(caption, changed.to_dict("records"), groups + MEASURED, len(groups))]
    caption = "Measured: segments resent in those responses"
    tables.append(table_of(caption, changed.to_dict("records"), groups + RESENT, len(groups), 1))
    if advised := changed.dropna(subset="predicted_busy_change").to_dict("records"):
        caption = f"Predicted beside measured: the change in waiting {INTERVAL}"
        tables.append(table_of(caption, advised, groups + ADVISED, len(groups) + 1, 1))
    return tables


def change_notes(changed: pd.DataFrame, most_resent_rise: float) -> list[str]:
    host, timed = changed.iloc[0], changed[changed["before_responses"] > 0]
    if timed.empty:
        return ["No response has one of like size and RTT in its group on the other side, so nothing can be compared."]
    notes = [
        "'waiting' is the time that each client waited for data in transit, summed. Parallel connections count once. "
        "'p95' is the time within which 95% of the responses were done.",
        f"Responses are matched by group, size and RTT: {host['before_matched_share']:.0%} of the bytes before, and "
        f"{host['after_matched_share']:.0%} after. Whatever else changed between the captures counts as the change.",
    ]
    limit = f"{100 * most_resent_rise:g}% of the data (--max-resent-rise)"
    if str(host["resends_within_limit"]) == "no":
        notes.append(f"Resends rose by more than the limit of {limit}. Undo the change, unless you accept that.")
    else:
        notes.append(f"The limit on the rise in resends is {limit}.")
    causes = [
        f"{counted(int(host[name]), what)} {why}"
        for name, what, why in (
            ("unmatched_responses", "response", "with no like on the other side"),
            ("untimed_flows", "flow", "with no response that could be timed"),
        )
        if host[name]
    ]
    if causes:
        notes.append(f"Left out: {'; '.join(causes)}.")
    if changed["not_as_advised"].notna().any():
        notes.append("The flows show another change than the advised one. Where they do, the advice is not scored.")
    if timed["interval_over"].eq("flows").any():
        notes.append(
            f"With fewer than {LEAST_PAIRS} clients, an interval is over flows, and holds for those clients only."
        )
    if timed["interval_over"].isna().any():
        notes.append(
            f"Fewer than {LEAST_PAIRS} flows on a side give no interval: they cannot tell a change from chance."
        )
    return notes
