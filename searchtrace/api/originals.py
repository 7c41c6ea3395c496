"""The inputs behind a result, kept so that its page can go back to them for single packets."""

from collections.abc import Sequence
from typing import Any

from searchtrace.evaluate.analysis import Analysis
from searchtrace.model.single_packets import SinglePackets
from searchtrace.reading.inputs.recording import Recording


class Originals:
    def __init__(self, recordings: Sequence[Recording] = ()) -> None:
        self._recordings = recordings

    def packets_of(self, analysis: Analysis, from_us: int, until_us: int) -> SinglePackets | None:
        """Return None where the input shows no single packets, as a log does not."""
        for recording in self._recordings:
            if recording.name == analysis.name and (found := recording.packets_of(analysis.trace, from_us, until_us)):
                return found
        return None

    def __reduce__(self) -> tuple[Any, ...]:
        """A result can be pickled, and open files cannot, so a copy goes without them."""
        return Originals, ()
