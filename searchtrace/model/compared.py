"""The values on which two rules can be compared, and which way is better."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from searchtrace.model.columns import RESULT, WHATIF
from searchtrace.model.errors import UsageError, suggest

AT_CHOKEPOINT = "at_chokepoint"  # No column: 1 where that is the verdict, and 0 where it is early or late.
IN_TIME = "in_time"  # The same, but 0 too for an exit that comes too late to avoid the loss.
OF_VERDICT = (AT_CHOKEPOINT, IN_TIME)


class Value(NamedTuple):
    name: str
    words: str
    better: Literal["higher", "lower"] | None = None
    why_empty: str = "had no value"  # Follows a rule's name, where the status does not say
    kind: str = "replayed"
    by_size: bool = False  # A what-if gives it for each size, and not once for the whole transfer.
    adds_up: bool = False  # Its total over flows means something.


NO_LOSS, NO_CAPACITY = "had no loss to measure to", "had no known capacity"
VALUES = {
    value.name: value
    for value in (
        Value(AT_CHOKEPOINT, "at chokepoint", "higher", "could not be judged"),
        Value(IN_TIME, "in time", "higher", "could not be judged"),
        # An exit can be too soon or too late, and its window too small or too large.
        Value("exit_s", "exit time (s)"),
        Value("first_action_s", "first action (s)"),
        Value("exit_cwnd_segments", "window left with (segments)"),
        Value("cwnd_before_exit_segments", "window before exit (segments)"),
        Value("exit_bdp_ratio", "window left with (pipes)", None, NO_CAPACITY),
        Value("exit_queue_ms", "queue at exit (ms)", None, NO_CAPACITY),
        Value("exit_rtt_ms", "RTT at exit (ms)"),
        Value("goodput_mbps", "exit goodput (Mb/s)", "higher"),
        Value("utilization", "utilization at exit", "higher", NO_CAPACITY),
        # The most headroom goes to a rule that leaves at once.
        Value("headroom_s", "headroom (s)", None, NO_LOSS),
        Value("headroom_rtts", "headroom (RTTs)", None, NO_LOSS),
        Value("headroom_exit_rtts", "headroom (RTTs at exit)", None, NO_LOSS),
        Value("exit_share", "exits under jitter (share)", "higher", "had no --jitter-us"),
        Value("predicted_s", "download (s)", "lower", kind="predicted", by_size=True, adds_up=True),
        Value("predicted_busy_s", "time in responses (s)", "lower", kind="predicted", by_size=True, adds_up=True),
        Value("predicted_resends", "resends (segments)", "lower", kind="predicted", adds_up=True),
        Value("predicted_peak_rtt_ms", "peak RTT (ms)", "lower", kind="predicted"),
        Value("predicted_exit_s", "exit time (s)", None, "did not exit in most runs", "predicted"),
        Value(
            "predicted_exit_cwnd_segments",
            "window left with (segments)",
            None,
            "did not exit in most runs",
            "predicted",
        ),
    )
}
USUAL = {
    "replayed": [AT_CHOKEPOINT, IN_TIME, "exit_s", "goodput_mbps", "exit_queue_ms", "headroom_s"],
    "predicted": ["predicted_s", "predicted_resends", "predicted_peak_rtt_ms"],
}


def checked_values(given: str | Sequence[str] | None, kind: str | None = None) -> list[str]:
    """Return the names of the values, each once. With `kind`, they must all be of that kind."""
    items = [given] if isinstance(given, str) else given or ()
    names = list(dict.fromkeys(name.strip().lower().replace("-", "_") for item in items for name in item.split(",")))
    names = list(filter(None, names))
    for name in names:
        if name not in VALUES:
            if any(column.name == name for column in RESULT + WHATIF):
                raise UsageError(f"Rules cannot be compared on {name}. Choose from {', '.join(VALUES)}.")
            raise UsageError(f"There is no value '{name}' to compare. {suggest(name, VALUES)}")
        if kind == "replayed" and name == "predicted_exit_s":
            raise UsageError("In these rows, compare exit_s. It takes the predicted exit where a replay has none.")
        if kind == "replayed" and VALUES[name].kind != kind:
            raise UsageError(
                f"{name} is predicted, and these rows are replayed. Run 'whatif -o rows.csv' on the captures, "
                "and compare that file."
            )
        if kind == "predicted" and VALUES[name].kind != kind:
            raise UsageError(
                f"{name} is replayed, and these rows are predicted. Give the captures, or rows from batch."
            )
    return names
