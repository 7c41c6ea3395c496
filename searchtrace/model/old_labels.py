"""Labels that an earlier release allowed, and whose names are now those of columns. Such a label takes its place."""

from searchtrace.model.columns import RESULT

_NAMES = [column.name for column in RESULT]
OLD_LABELS = {
    "protocol",
    "exit_rtt_ms",
    "window_fit",
    "sender_rule",
    "sender_exit_s",
    "sender_exit_bdp_ratio",
    "sender_verdict",
    "sender_initial_window_segments",
    "sender_restarts_after_idle",
    "sender",
    "path",
    "path_mbps",
    "path_rtt_ms",
    "responses",
    "response",
    "recorded_busy_s",
    "predicted_busy_s_median",
    "predicted_busy_s",
    "predicted_busy_low_s",
    "predicted_busy_high_s",
    "predicted_rival_share",
    "self_check_resends",
    *_NAMES[_NAMES.index("avoids_loss") :],  # Every result column that came after 0.3.0
}


def old_labels(names: list[str]) -> set[str]:
    """Those among a table's column names. Only its place tells one from the column: labels stand before `src`."""
    return OLD_LABELS & set(names[: names.index("src")]) if "src" in names else set()
