"""Summaries as cells of text, for the terminal and for the report."""

from collections.abc import Sequence
from functools import partial

import pandas as pd

from searchtrace.model.columns import COUNTS, JUDGED_SHARES
from searchtrace.present.text import Columns, Line, TextTable, count_cell, percent, table_of, with_range

MEASURES = {
    "exit_s": "exit (s)",
    "goodput_mbps": "goodput (Mb/s)",
    "exit_queue_ms": "queue (ms)",
    "headroom_rtts": "headroom (RTTs)",
}
STATUS_WORDS = {
    "exited": "exited",
    "loss-first": "loss first",
    "censored": "sender left first",
    "no-exit": "no exit",
    "unfit": "unfit",
    "error": "error",
}
IN_TIME_MEANS = "An exit is in time if it is at the chokepoint, and not too late to avoid the loss."
MARK_MEANS = "A figure in [brackets] rests on predictions, which a simulation gives where the replay cannot tell."


def marked(text: str, predicted: object) -> str:
    """A figure, in brackets if any value in it is predicted."""
    return f"[{text}]" if predicted and text not in ("", "-") else text


def summary_tables(summary: pd.DataFrame, by: Sequence[str]) -> list[TextTable]:
    lines = summary.to_dict("records")
    keys: Columns = [(name, name) for name in (*by, "rule")]
    counts = {"flows": "runs", "predicted": "n_predicted"}
    counts |= {words: COUNTS[s] for s, words in STATUS_WORDS.items() if s == "exited" or summary[COUNTS[s]].any()}
    shares = {verdict.replace("-", " "): share for verdict, share in JUDGED_SHARES.items()}
    outcomes: Columns = [
        *keys,
        *((heading, partial(count_cell, name)) for heading, name in (counts | {"judged": "n_judged"}).items()),
        *((heading, partial(_share, name)) for heading, name in shares.items()),
        ("in time", _in_time),
    ]
    *at_exit, headroom = ((heading, partial(_quartiles, name)) for name, heading in MEASURES.items())
    exits: Columns = [*keys, ("exited", partial(_having, "exit_s")), *at_exit]
    headrooms: Columns = [*keys, ("then lost", partial(_having, "headroom_rtts")), headroom]
    return [
        table_of("Flows by outcome, and shares of those that could be judged", lines, outcomes, len(keys)),
        table_of("Median (quartiles) at the exit, of only the flows that have one", lines, exits, len(keys)),
        table_of("From the exit to the first loss, of only the flows that have both", lines, headrooms, len(keys)),
    ]


def _in_time(line: Line) -> str:
    """A span, where the size of a queue that never overflowed decides it for some flows."""
    least, most = percent(line["in_time_of_judged"]), percent(line["in_time_at_most_of_judged"])
    return marked(least if least == most else f"{least} to {most}", line["n_predicted"])


def summary_notes(summary: pd.DataFrame) -> list[str]:
    notes = [IN_TIME_MEANS]
    if (summary["in_time_at_most_of_judged"] > summary["in_time_of_judged"]).any():
        notes.append("It is a span where an exit needs more queue than its flow showed, so that a loss may come first.")
    if summary[["n_predicted", "headroom_rtts_n_predicted"]].to_numpy().any():
        notes.append(MARK_MEANS)
    return notes


def _share(name: str, line: Line) -> str:
    return marked(percent(line[name]), line["n_predicted"])


def _quartiles(name: str, line: Line) -> str:
    return marked(with_range(line, f"{name}_median", f"{name}_q1", f"{name}_q3"), line[f"{name}_n_predicted"])


def _having(name: str, line: Line) -> str:
    """Of the flows that were replayed, as in the figures' legends."""
    text = f"{line[f'{name}_n']:,} of {line['runs'] - line['n_unfit'] - line['n_error']:,}"
    predicted = line[f"{name}_n_predicted"]
    return f"{text}, {predicted:,} predicted" if predicted else text
