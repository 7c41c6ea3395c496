"""`annotate`: a copy of a capture for Wireshark, with a comment on each frame that matters."""

import os
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from searchtrace.api.captures import analyze, recordings_of
from searchtrace.api.result import Result
from searchtrace.evaluate.analysis import Analysis, with_notes
from searchtrace.model.errors import UsageError
from searchtrace.present.capture_comments import FlowComments, file_comment, flow_comments
from searchtrace.present.explanation import noted_tests
from searchtrace.reading.capture.commented_copy import commented_blocks
from searchtrace.reading.inputs.capture_recording import CaptureRecording
from searchtrace.reading.inputs.overwriting import check_outputs
from searchtrace.reading.inputs.recording import Recording
from searchtrace.rules.catalog import Rules
from searchtrace.system.atomic import check_writable, is_device, replacing


def annotate(source: Any, output: str | os.PathLike[str], rules: Rules = None, **options: Any) -> Result:
    """Analyze one capture, and write a pcapng copy of it with a comment on each frame that matters.

    The other arguments and the result are those of `analyze`. In Wireshark, the filter
    `frame.comment contains "searchtrace"` finds the frames.
    """
    path = os.fspath(output)
    check_outputs([], [path])  # The input is a capture, and this check refuses every capture.
    check_copy(path)
    capture = only_capture(recordings_of(source))
    result = analyze(capture, rules, **options)
    write_copy(path, capture, [comments_on(analysis) for analysis in result._fit])
    return result


def check_copy(path: str) -> None:
    if not path.lower().endswith(".pcapng") and not is_device(path):
        raise UsageError(
            f"The annotated copy cannot be '{path}': only a pcapng holds comments. End its name in .pcapng."
        )
    check_writable(path)


def only_capture(recordings: Sequence[Recording]) -> Recording:
    first, *others = recordings
    for recording in recordings:
        if not isinstance(recording, CaptureRecording):
            raise UsageError(
                f"{recording.name} is a {recording.kind}, so it has no frames to annotate. Give a pcap or a pcapng."
            )
    if others:
        raise UsageError(
            f"An annotated copy holds one capture, and {others[0].name} does not continue {first.name}. "
            "Annotate each by itself."
        )
    return first


def comments_on(analysis: Analysis) -> FlowComments:
    """A rule that acted or exited is replayed once more, for what it compared."""
    outcomes = [
        outcome if outcome.replay.action_index is None else with_notes(analysis, outcome.rule)
        for outcome in analysis.outcomes
    ]
    return flow_comments(analysis, [noted_tests(analysis, outcome) for outcome in outcomes])


def write_copy(path: str, capture: Recording, flows: Sequence[FlowComments]) -> int:
    """Return how many frames have a comment."""
    by_frame = defaultdict(list)
    for flow in flows:
        for frame, text in flow.on_frames:
            by_frame[frame].append(text)
    with replacing(path) as file:
        file.writelines(commented_blocks(capture.sources, by_frame, file_comment(flows)))
    return len(by_frame)
