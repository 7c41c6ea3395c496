"""A path's model as a row, as rows of its rate over time, and as lines for people."""

from collections.abc import Iterator

from searchtrace.evaluate.analysis import Analysis
from searchtrace.model.columns import Row, plain_text, rounded
from searchtrace.path.estimate import PathEstimate
from searchtrace.path.model import PathFacts, SimulatedPath, to_simulate
from searchtrace.present.tables import as_rows
from searchtrace.present.text import number, size

LOSSES = {
    "overflow": "the queue overflowed",
    "early": "early drops by an AQM",
    "policer": "a policer",
    "random": "random",
    "none": "none",
    "unknown": "cause unknown",
}


def path_row(analysis: Analysis) -> Row:
    trace, path = analysis.trace, analysis.path.model
    return {
        "file": plain_text(analysis.name),
        **trace.endpoints._asdict(),
        "protocol": trace.origin.protocol,
        "path_kind": path.kind,
        "capacity_mbps": rounded(analysis.path.capacity_mbps),
        "capacity_at_least_mbps": rounded(path.mbps_at_least),
        "unloaded_rtt_ms": rounded(path.rtt_ms),
        "unloaded_rtt_spread_ms": rounded(path.rtt_spread_ms or None),
        "queue_bytes": path.queue_bytes and round(path.queue_bytes),
        "queue_at_least_bytes": path.queue_at_least_bytes and round(path.queue_at_least_bytes),
        "start_mbps": rounded(path.climbed_from_mbps or None),
        "doubling_at_most_s": rounded(path.climb.most_doubling_s if path.climb else None),
        "loss_kind": path.loss_kind,
        "reason": path.reason,
        "warnings": ";".join(notice.code for notice in analysis.notices) or None,
        "shared": path.shared,
        "policer_bytes": path.policer_bytes and round(path.policer_bytes),
        "mean_rate_mbps": rounded(analysis.path.mean_rate_mbps),
        "proven_mbps": rounded(path.proven_mbps),
        "peak_queue_bytes": path.peak_queue_bytes and round(path.peak_queue_bytes),
    }


def rate_rows(path: PathFacts) -> Iterator[Row]:
    return (row | {"rate_mbps": rounded(row["rate_mbps"])} for row in as_rows(path.series_columns()))


def rate_text(path: PathFacts) -> str:
    if path.mbps is None:
        return f"at least {number(path.mbps_at_least, 'Mb/s')}" if path.mbps_at_least else "unknown"
    if path.climbed_from_mbps:
        return f"{number(path.mbps, 'Mb/s')} after a climb"
    return number(path.mbps, "Mb/s") + {"varying": " on average", "policed": " of tokens"}.get(path.kind, "")


def climb_text(path: SimulatedPath) -> str:
    """How a link that grants more as it is pushed gets to its rate; empty for any other."""
    start = f"from {number(path.start_mbps or path.climbed_from_mbps, 'Mb/s')}"
    if path.doubling_s:
        return f"{start}, doubling in {number(path.doubling_s, 's')} while it is pushed"
    if path.climb:
        return f"{start}, doubling in at most {number(path.climb.most_doubling_s, 's')} while it is pushed"
    return ""


def queue_text(path: PathFacts) -> str:
    if path.queue_bytes:
        return size(round(path.queue_bytes))
    return f"at least {size(round(path.queue_at_least_bytes))}" if path.queue_at_least_bytes else "unknown"


def capacity_text(estimate: PathEstimate) -> str:
    """The capacity that `analyze` gives, and beside it the mean of a rate that varies."""
    path = estimate.model
    if path.kind != "varying":
        return rate_text(path)
    text = number(estimate.capacity_mbps, "Mb/s")
    if path.climbed_from_mbps:
        text += " after a climb"
    if estimate.mean_rate_mbps:
        text += f"; mean rate {number(estimate.mean_rate_mbps, 'Mb/s')}"
    return text


def path_facts(estimate: PathEstimate) -> list[tuple[str, str]]:
    path = estimate.model
    queue = queue_text(path)
    if path.peak_queue_bytes and path.overflow_share < 1:
        queue += f" when drops began; up to {size(round(path.peak_queue_bytes))} was seen queued"
    rtt = number(path.rtt_ms, "ms") if path.rtt_ms else "unknown"
    if path.rtt_ms and path.rtt_spread_ms:
        rtt += f", give or take {number(path.rtt_spread_ms, 'ms', 2)}"
    facts = [("kind", path.kind), ("capacity", capacity_text(estimate))]
    if path.climb:
        facts.append(("climb", climb_text(to_simulate(path))))
    facts += [("unloaded RTT", rtt), ("queue", queue)]
    if path.policer_bytes:
        facts.append(("bucket", size(round(path.policer_bytes))))
    if path.shared:
        facts.append(("shared", "with other traffic"))
    return [*facts, ("first loss", LOSSES[path.loss_kind]), ("because", path.reason)]
