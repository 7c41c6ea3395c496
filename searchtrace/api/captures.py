"""One capture at a time: `read`, `analyze` and `sample`."""

import os
import warnings
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from searchtrace.api.originals import Originals
from searchtrace.api.path_model import PathModel, public_path
from searchtrace.api.result import Result
from searchtrace.evaluate.analysis import Options
from searchtrace.evaluate.clients import Client
from searchtrace.evaluate.recorded_sender import with_sender_judged
from searchtrace.evaluate.response_rows import response_rows
from searchtrace.model.columns import CLIENTS, FLOWS, RESPONSES
from searchtrace.model.errors import InputError, SearchtraceError, UnfitError, UsageError, suggest
from searchtrace.model.notices import Notice
from searchtrace.model.trace import Trace
from searchtrace.path.estimate import estimate_path, path_to_state
from searchtrace.path.spectrum import Spectrum, rtt_spectrum
from searchtrace.present.client_view import explanation
from searchtrace.present.listings import ack_columns, known_rows
from searchtrace.present.tables import to_frame
from searchtrace.present.text import counted, printable, size
from searchtrace.reading.acklog.write_log import log_columns
from searchtrace.reading.acktable.flow_facts import facts_text
from searchtrace.reading.inputs.recording import Recording
from searchtrace.reading.inputs.selection import Selection
from searchtrace.reading.sources.column_map import ColumnMap
from searchtrace.rules.base import ExitRule
from searchtrace.rules.catalog import Rules, resolve
from searchtrace.run.client_job import MEASURING, check_by, clients_among, left_out_note, served
from searchtrace.run.job import Job
from searchtrace.run.one_file import File
from searchtrace.run.pipeline import Run, on_each_flow
from searchtrace.run.settings import Settings
from searchtrace.run.shares import Held, Waiting

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

SAMPLES = {"geo-busy": "geo-busy.pcap.gz", "server": "server.pcap.xz"}
HERE = Settings(jobs=1, cache=False)  # What is read stays in this process, whole.


class Flow:
    """One connection as its sender saw it. Parsed once, for any number of replays."""

    def __init__(self, name: str, trace: Trace, originals: Originals | None = None) -> None:
        self._name, self._trace, self._originals = name, trace, originals or Originals()
        self._file = File(name, opened=Held([Waiting(0, trace)]))  # As the pipeline takes it

    @property
    def acks(self) -> "pd.DataFrame":
        """Each ACK that gave an RTT sample."""
        import pandas as pd

        table, known = pd.DataFrame(ack_columns(self._trace, facts_text(self._trace))), known_rows(self._trace)
        if self._trace.predicted:
            table["predicted"] = True
        nullable = table.astype({name: "boolean" if table[name].dtype == bool else "Int64" for name in known})
        return table.assign(**{name: nullable[name].where(at) for name, at in known.items()})

    @property
    def responses(self) -> "pd.DataFrame":
        """Each response, from its request to its last byte, and where its time went."""
        if why := self._trace.why_untimed:
            raise UnfitError(f"The responses of {self._name} cannot be timed. {why.message}")
        return to_frame(RESPONSES, response_rows(self._name, self._trace))

    @property
    def warnings(self) -> list[Notice]:
        """Each has a `code` and a `message`. If the flow cannot be replayed, the first says why."""
        return self._trace.warnings()

    @cached_property
    def path(self) -> PathModel:
        """The path as the whole transfer showed it."""
        return public_path(estimate_path(self._fit(force=False)).model)

    def replay(
        self,
        rules: Rules = None,
        *,
        paced: bool = False,
        capacity_mbps: float | None = None,
        jitter_us: int = 0,
        force: bool = False,
        predict: bool = True,
    ) -> Result:
        """Replay rules, given as names, classes or instances. The options are those of `analyze`."""
        options = Options(paced, capacity_mbps, jitter_us, force)
        return _replayed([self._file], resolve(rules), replace(HERE, predict=predict, **vars(options)), self._originals)

    def spectrum(self, *, capacity_mbps: float | None = None, force: bool = False) -> Spectrum:
        """The main oscillation of the RTT, once the flow's own queue is taken out."""
        return rtt_spectrum(self._fit(force), Options(capacity_mbps=capacity_mbps).capacity_mbps)

    def kernel_log(self, *, force: bool = False) -> "pd.DataFrame":
        """Slow start in the layout of the SEARCH authors' per-ACK logs."""
        import pandas as pd

        trace = self._fit(force)
        return pd.DataFrame(log_columns(with_sender_judged(trace), path_to_state(trace)))

    def _fit(self, force: bool) -> Trace:
        if not self._trace.is_fit(force):
            raise UnfitError(f"{self._name} cannot be replayed. {self.warnings[0].message}")
        return self._trace

    def __repr__(self) -> str:
        trace = self._trace
        facts = [self._name, trace.source, size(trace.transfer.payload_bytes), counted(len(trace.acks), "ACK")]
        facts += [notice.code for notice in self.warnings if notice.code != "predicted"]
        return printable(f"<Flow {', '.join(facts)}>")


class Capture:
    """A capture, a qlog or an ACK log that has been read."""

    def __init__(self, recording: Recording) -> None:
        self._recording = recording

    @property
    def flows(self) -> "pd.DataFrame":
        """Its connections, largest first, and why one cannot be replayed."""
        return to_frame(FLOWS, self._recording.flow_rows())

    def rebuilt_flows(self) -> "pd.DataFrame":
        """`flows`, with the resends and warnings of every transfer, however many there are."""
        return to_frame(FLOWS, self._recording.flow_rows(rebuild_all=True))

    @property
    def skipped(self) -> dict[str, int]:
        """Packets that were not used, counted by reason."""
        return dict(self._recording.skipped.most_common())

    def flow(self, which: str | int = "largest") -> Flow:
        """The largest flow, or the largest with this port, address, prefix or 'address:port'."""
        selection = Selection.parse(which)
        if selection.every and not selection.names_an_end:
            raise UsageError("flow() gives one flow. For all of them, use analyze(..., flow='all').")
        job = Job(lambda found: Flow(found.name, found.trace, Originals([self._recording])), past_loss=True)
        return on_each_flow([self._recording], job, replace(HERE, flow=replace(selection, every=False)))[0]

    def clients(self, by: str | None = None, *, flow: str | int = "all") -> "pd.DataFrame":
        """Each client's measured wait and its causes, the longest first. With by="prefix", each network's."""
        check_by(by)
        return to_frame(CLIENTS, [client.row(self._recording.name) for client in self._clients(flow, by)])

    def explain_client(self, address: str) -> str:
        """Say in sentences, with clock times, where this client's time went."""
        return "\n".join(explanation(self._clients(address)[0]))

    def plot_client(self, address: str, *, ax: "Axes | None" = None) -> "Axes":
        """Draw this client's responses as a waterfall, coloured by cause."""
        from searchtrace.present.plots.waterfall import waterfall

        return waterfall(self._clients(address)[0], ax)

    def _clients(self, flow: str | int, by: str | None = None) -> list[Client]:
        measured = on_each_flow([self._recording], MEASURING, replace(HERE, flow=served(flow)))
        if not (clients := clients_among(measured, by)):
            raise UnfitError(f"No client of {self._recording.name} can be timed. {measured[0].notices[0].message}")
        if note := left_out_note(measured):
            warnings.warn(note, stacklevel=3)
        for notice in self._recording.notices:
            warnings.warn(notice.message, stacklevel=3)
        return clients

    def __repr__(self) -> str:
        return printable(f"<Capture {self._recording.name}, {counted(self._recording.connection_count, 'flow')}>")


def recordings_of(source: Any, column_map: ColumnMap | str | None = None) -> list[Recording]:
    is_one = isinstance(source, str | bytes | os.PathLike) or any(
        hasattr(source, name) for name in ("read", "res", "to_csv")
    )
    items = [source] if is_one or not hasattr(source, "__iter__") else list(source)
    if not items:
        raise InputError("The list of files is empty. Check the path or pattern that made it.")
    recordings, settings = [], replace(HERE, column_map=column_map)
    for found in Run([items] if not is_one and hasattr(items[0], "time") else items, [], settings).recordings():
        if isinstance(found, SearchtraceError):
            raise found
        recordings.append(found)
    return recordings


def read(source: Any, *, column_map: ColumnMap | str | None = None) -> Capture:
    """Read a path, an open binary file, a DataFrame of ACKs, a scapy packet list, or a rotated capture's parts.

    `column_map` names the columns of a table of ACKs, as in {"time_s": "t", "acked_bytes": "acked", "rtt_ms": "rtt"}.
    """
    first, *others = recordings_of(source, column_map)
    if others:
        raise UsageError(f"{others[0].name} does not continue {first.name}. Read each by itself, or use batch().")
    return Capture(first)


def analyze(
    source: Any,
    rules: Rules = None,
    *,
    flow: str | int = "largest",
    paced: bool = False,
    capacity_mbps: float | None = None,
    jitter_us: int = 0,
    force: bool = False,
    predict: bool | None = None,
    column_map: ColumnMap | str | None = None,
) -> Result:
    """Replay exit rules on a capture, a qlog or an ACK log, or on each of a list of them.

    Args:
        source: What `read` takes.
        rules: Names such as "search:thresh=0.26", classes or instances; by default search, hystart,
            hystart++ and best.
        flow: "largest", "all", a port, an address, a prefix or "address:port".
        paced: The sender paces (fq), which doubles HyStart's train limit. A QUIC sender is always taken to.
        capacity_mbps: The bottleneck's payload rate, in place of the estimate.
        jitter_us: Also replay under this much timing noise, for a range around each exit.
        force: Replay a flow that was judged unfit.
        predict: Simulate what the replay cannot tell. It is the default, except with flow="all".
        column_map: As in `read`.
    """
    selection, chosen = Selection.parse(flow, force), resolve(rules)
    options = Options(paced, capacity_mbps, jitter_us, force)
    recordings = recordings_of(source, column_map)
    settings = replace(HERE, flow=selection, predict=predict, **vars(options))
    result = _replayed(recordings, chosen, settings, Originals(recordings))
    for recording in recordings:  # The result keeps them for `explore`, which can read their packets again.
        recording.release()
    return result


def _replayed(sources: Sequence[Any], rules: Sequence[ExitRule], settings: Settings, originals: Originals) -> Result:
    predict = settings.predicts
    job = Job(lambda one: one.analysis(rules, predict=predict), rules, simulates=predict, past_loss=True)
    return Result(on_each_flow(sources, job, settings), originals, predict)


def sample(name: str = "geo-busy") -> Path:
    """The path of a capture that ships with the package, on emulated links: one download, or "server", a web server."""
    if name not in SAMPLES:
        raise UsageError(f"There is no sample '{name}'. {suggest(str(name), SAMPLES)}")
    return Path(__file__).parent.parent / "samples" / SAMPLES[name]
