"""Each rule's answer on each flow: its replayed value where the replay can tell, and else its predicted one.

Result rows keep the two in separate columns. Whatever pools many flows joins them here, and counts the predicted ones
with `is_predicted`.
"""

from typing import Any

import numpy as np
import pandas as pd

from searchtrace.model.columns import JUDGED_SHARES, RESULT
from searchtrace.model.errors import UsageError

# A predicted exit gives each of these, in a column of the same name with "predicted_" before it.
OF_EXIT = ("status", "verdict", "exit_s", "goodput_mbps", "avoids_loss", "exit_queue_ms")
# A replayed exit can have a predicted headroom too.
OF_HEADROOM = ("headroom_rtts", "headroom_s", "headroom_at_least_s")
ANSWERED = (*OF_EXIT, *OF_HEADROOM)
DTYPES: dict[str, Any] = {"status": "string", "verdict": "string", "avoids_loss": "boolean"}  # The rest are numbers.
PREDICTED_COLUMNS = tuple(column.name for column in RESULT if column.name.startswith("predicted_"))
# A table that keeps only some columns needs these for its answers.
SOURCES = (*ANSWERED, *PREDICTED_COLUMNS, "exact", "min_rtt_ms", "first_loss_sent_s")


def floats(values: Any) -> Any:
    return pd.Series(values).to_numpy(float, na_value=np.nan)


def column(runs: pd.DataFrame, name: str) -> "pd.Series[Any]":
    """Return a result column, or an empty one if the user has left it out of the table."""
    if name in runs:
        return runs[name]
    return pd.Series(np.nan, index=runs.index)


def is_predicted(runs: pd.DataFrame, name: str = "status") -> Any:
    """For each row, whether its answer in that column comes from the simulation. The rows may be joined already."""
    if name == "headroom_at_least_s":
        bound_s = floats(column(runs, "predicted_headroom_at_least_s"))
        replay_says_more = floats(column(runs, name)) > bound_s
        return is_predicted(runs) | (np.isfinite(bound_s) & ~replay_says_more)
    if name in OF_HEADROOM:
        return is_predicted(runs) | column(runs, "predicted_headroom_rtts").notna().to_numpy()
    return column(runs, "predicted_status").notna().to_numpy() & (name in OF_EXIT)


def with_answers(runs: pd.DataFrame) -> pd.DataFrame:
    """The rows with each prediction in the replayed column's place. A bound on the headroom stays a bound."""
    predicted = {name: column(runs, f"predicted_{name}") for name in ANSWERED}
    predicted["headroom_s"] = predicted["headroom_rtts"] * column(runs, "min_rtt_ms") / 1e3
    answers = {}
    for name, values in predicted.items():
        taken = is_predicted(runs, name)
        if taken.any():
            joined = np.where(taken, values.astype(object), column(runs, name).astype(object))
            answers[name] = pd.array(joined, DTYPES[name]) if name in DTYPES else floats(joined)
    if "exact" in runs:  # It describes a replay, which a prediction has superseded.
        answers["exact"] = runs["exact"].astype("boolean").mask(is_predicted(runs)).array
    return runs.assign(**answers)


def without_predictions(runs: pd.DataFrame) -> pd.DataFrame:
    """The rows as a replay alone gives them."""
    return runs.assign(**{name: np.nan for name in PREDICTED_COLUMNS if name in runs})


def _at_chokepoint(runs: pd.DataFrame) -> Any:
    return runs["verdict"].isin(["at-chokepoint"]).to_numpy()


def is_too_late(runs: pd.DataFrame) -> Any:
    """For each row, whether the rule left at the chokepoint, but after the first lost segment had been sent."""
    if "first_loss_sent_s" in runs and "avoids_loss" not in runs:
        raise UsageError("The table has no column avoids_loss. Open its file with load_results, which adds that.")
    return _at_chokepoint(runs) & ~column(runs, "avoids_loss").astype("boolean").to_numpy(bool, na_value=True)


def is_in_time(runs: pd.DataFrame) -> Any:
    """For each row, whether the exit is shown to be at the chokepoint, and not too late to avoid the loss."""
    return _at_chokepoint(runs) & ~is_too_late(runs) & ~rests_on_unknown_queue(runs)


def is_judged(runs: pd.DataFrame) -> Any:
    return runs["verdict"].isin(JUDGED_SHARES).to_numpy()


def rests_on_unknown_queue(runs: pd.DataFrame) -> Any:
    """For each row, whether a predicted exit is in time only if the queue is larger than the flow showed."""
    return is_predicted(runs) & _at_chokepoint(runs) & column(runs, "avoids_loss").isna().to_numpy()
