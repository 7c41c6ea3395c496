"""The recorded sender's own exit, judged like a rule's. `sender/own_exit.py` finds it."""

from dataclasses import dataclass, replace

from searchtrace.evaluate.verdict import judge_exit
from searchtrace.model.columns import rounded
from searchtrace.model.trace import BBR, NO_RULE, Trace
from searchtrace.path.estimate import PathEstimate, estimate_path
from searchtrace.rules.base import ExitRule
from searchtrace.rules.catalog import BUILT_IN


@dataclass(frozen=True)
class RecordedSender:
    names: tuple[str, ...] = ()  # As in the column sender_rule
    paced: bool = False  # Known to pace. A sender that is not may pace too.
    exit_us: int | None = None
    window_segments: int | None = None
    pipes: float | None = None  # That window over the pipe
    verdict: str | None = None
    full_us: int | None = None  # When the path was first full from the exit on
    too_short: bool = False  # To show whether it runs HyStart

    @property
    def kind(self) -> str:
        """Return `rule`, `none`, `bbr` or `unknown`. For the last, a simulation leaves at `window_segments`."""
        return "unknown" if not self.names else self.names[0] if self.names[0] in (NO_RULE, BBR) else "rule"

    @property
    def rules(self) -> list[ExitRule]:
        """List each rule that explains a sender of the kind `rule`."""
        return [BUILT_IN[name]() for name in self.names if name in BUILT_IN] if self.kind == "rule" else []


def judge_sender(trace: Trace, path: PathEstimate) -> RecordedSender:
    own = trace.sender
    found = RecordedSender(own.rules, own.paced or trace.sender_is_bbr, own.exit_us, own.window_segments)
    if own.exit_us is None:
        return replace(found, too_short=True) if own.too_short else found
    stops_sooner = trace.origin.kind == "exported-log" and own.exit_us > trace.end.time_us
    if stops_sooner and not path.given:
        return replace(found, pipes=own.stated_pipes, verdict=own.stated_verdict)
    if own.window_segments and (pipe_bytes := path.pipe_bytes_at(own.exit_us)):
        found = replace(found, pipes=own.window_segments * trace.mss_bytes / pipe_bytes)
    if stops_sooner:
        return replace(found, verdict="unknown")
    index = max(int(trace.acks["time_us"].searchsorted(own.exit_us, "right")), 1) - 1
    index = min(index, trace.bbr_end.acks - 1) if trace.bbr_end else index  # A batch keeps no more.
    return replace(found, verdict=judge_exit(trace, path, index)[0], full_us=path.full_from_us(own.exit_us))


def with_sender_judged(trace: Trace) -> Trace:
    """Add the verdict on the sender's exit, for an exported log whose rows stop before it, as BBR's can."""
    if (trace.sender.exit_us or 0) <= trace.valid["time_us"].max(initial=0):
        return trace
    judged = judge_sender(trace, estimate_path(trace))
    stated = trace.sender._replace(stated_verdict=judged.verdict, stated_pipes=rounded(judged.pipes))
    return replace(trace, sender=stated)
