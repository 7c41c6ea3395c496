"""A pcap or pcapng capture, in one file or in rotated parts."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from searchtrace import native
from searchtrace.model import limits
from searchtrace.model.arrays import Array
from searchtrace.model.columns import Row, plain_text, seconds, utc
from searchtrace.model.errors import InputError
from searchtrace.model.notices import LEAST_SEGMENTS, Notice
from searchtrace.model.single_packets import SinglePackets
from searchtrace.model.trace import Endpoints, Trace
from searchtrace.reading.capture import layers
from searchtrace.reading.capture.connections import BULK_BYTES, directions_of, endpoints_of, served_directions
from searchtrace.reading.capture.reader import is_capture
from searchtrace.reading.capture.survey import Progress, Survey
from searchtrace.reading.inputs.companions import Companions, as_companion, count_sharing
from searchtrace.reading.inputs.gathered import GATHERED_PACKETS, GatheredFlow, Pending, Setting, finished
from searchtrace.reading.inputs.recording import Recording, SenderRecord, describe_skipped, trace_columns
from searchtrace.reading.inputs.rotation import crossings_of
from searchtrace.reading.inputs.selection import LeftOut, Selection
from searchtrace.reading.inputs.visits import visits_of
from searchtrace.reading.sources.source import Source
from searchtrace.reading.tcp.observer import FlowObserver

UNUSABLE = (layers.CUT, layers.DAMAGED, layers.FRAGMENT, layers.TOO_DEEP)
FIRST_REBUILT = 40  # As many as the terminal's table lists
ALWAYS_REBUILT = 500  # Flows, in a second or two. With more, only those that are in doubt are.
SMALL_MSS_BYTES = 500  # IPv4's default of 536, less options. No sender offloads smaller segments.
LEAST_MSS_BYTES = 48  # Linux's tcp_min_snd_mss
SLOW_IF_PLAIN_PACKETS = 100_000  # They take seconds if they are not compiled.
MUCH_NOT_TCP = 0.1  # Of the bytes. A host's own DNS, NTP and ICMP stay far below this.


def _why_short_flow_is_unfit(connection: Array) -> str:
    """What tcp/fitness.py would say, from the table of connections alone."""
    if not connection["packets"].all() and (connection["payload"].any() or connection["packets"].sum() > 10):
        return "one-direction"
    return "too-little-data" if connection["has_syn"] else "no-handshake"


class CaptureRecording(Recording):
    kind = "capture"
    recognises = staticmethod(is_capture)

    def __init__(self, sources: Sequence[Source], progress: Progress | None = None) -> None:
        super().__init__(sources)
        self.survey = Survey(sources, progress)
        self.connections, self.skipped = self.survey.connections, self.survey.tally.skipped
        self.flows = directions_of(self.connections)
        self._companions = Companions(self.connections, self.flows)
        self.connection_count = len(self.flows.connection) + self.survey.forgotten
        if not self.connection_count:
            raise InputError(f"{self.name} {self._why_no_tcp()}")
        self.crossings, self.notices = crossings_of(self.connections), tuple(self._of_file())

    def _why_no_tcp(self) -> str:
        if not self.skipped:
            cut = "is cut off before its first whole packet" if self.survey.tally.truncated else "holds no packets"
            return f"{cut}. Check tcpdump's interface and filter, and stop it with Ctrl-C."
        commonest = self.skipped.most_common(1)[0][0]
        remedy = "Check tcpdump's interface and filter."
        if commonest == layers.CUT:
            remedy = "Capture with tcpdump -s 128."
        elif commonest.startswith("UDP"):
            remedy = "For QUIC, give the sender's qlog. For TCP, check tcpdump's interface and filter."
        elif commonest.startswith("unsupported"):
            remedy = "Capture on an Ethernet interface, or with -i any."
        elif commonest.startswith("encrypted") or commonest == layers.TOO_DEEP:
            remedy = "Capture on the sender's inner interface, where the TCP headers can be read."
        return f"holds no TCP that can be read. Its packets: {describe_skipped(self.skipped)}. {remedy}"

    def chosen(self, selection: Selection, past_loss: bool) -> tuple[int, Iterator[tuple[int, Pending]]]:
        """How many flows were chosen, and each with its number, as its last packet goes by."""
        if selection.served:
            return self._from_its_servers().chosen(replace(selection, served=False), past_loss)
        chosen = selection.choose(self.connections, self.flows)
        if not chosen:
            largest = self._endpoints(int(self.flows.size_bytes.argmax()))
            raise InputError(
                f"{self.name} has no flow that matches --flow. Its largest is {largest}; "
                "'searchtrace flows' lists them all."
            )
        if self.connections["packets"][self.flows.connection[chosen]].sum() > SLOW_IF_PLAIN_PACKETS:
            native.tell_if_plain()
        if not selection.by_visit:
            return len(chosen), self._from_the_sender(chosen, self._companions.of, selection, past_loss)
        visits = visits_of(self.connections, self.flows, chosen)
        return len(visits), self._from_the_sender(list(visits), lambda flow: visits.get(flow, []), selection, past_loss)

    def left_out(self, selection: Selection) -> LeftOut:
        flows, tally = served_directions(self.connections) if selection.served else self.flows, self.survey.tally
        found = selection.left_out(self.connections, flows)
        return found._replace(not_tcp_bytes=tally.not_tcp_bytes, wire_bytes=tally.wire_bytes)

    def _from_its_servers(self) -> "CaptureRecording":
        """Return the same capture, with each connection's flow running from the end that accepted it."""
        turned = copy(self)
        turned.flows = served_directions(self.connections)
        turned._companions = Companions(self.connections, turned.flows)
        return turned

    def _from_the_sender(
        self, chosen: list[int], companions_of: Callable[[int], list[int]], selection: Selection, past_loss: bool
    ) -> Iterator[tuple[int, Pending]]:
        """The chosen flows. Where one was captured at its receiver, the other direction is tried too."""
        taken, refused = set(chosen), dict[int, tuple[int, Trace, Notice]]()
        for flow, pending in self._with_companions(chosen, companions_of, past_loss):
            reverse = int(self.flows.reverse[flow])
            if reverse < 0 or reverse in taken:
                yield flow, pending
            elif (trace := finished(pending)).unfit and trace.unfit.code == "not-sender-side":
                refused[reverse] = flow, trace, trace.unfit
            else:
                yield flow, trace
        for reverse, pending in self._with_companions(list(refused), companions_of, past_loss):
            flow, trace, unfit = refused.pop(reverse)
            if not (other := finished(pending)).is_fit():
                yield flow, trace
            elif selection.may_turn_round(bool(self.flows.is_lesser[flow])):
                turned = Notice("other-direction", f"Left out: {trace.endpoints}.")
                yield reverse, replace(other, notices=(turned, *other.notices))
            else:
                sender = str(other.endpoints).partition(" ")[0]
                detail = f"{unfit.detail} The other direction can be replayed, with --flow {sender}."
                yield flow, replace(trace, unfit=replace(unfit, detail=detail))

    def flow_rows(self, rebuild_all: bool = False) -> Iterator[Row]:
        name, size = plain_text(self.name), self.flows.size_bytes
        both, has_syn = (self.connections[column][self.flows.connection] for column in ("packets", "has_syn"))
        packets = both[np.arange(len(size)), self.flows.sender]
        may_be_fit = size > LEAST_SEGMENTS * np.where(packets > LEAST_SEGMENTS, LEAST_MSS_BYTES, SMALL_MSS_BYTES)
        looks_fit = has_syn & both.all(axis=1) & (size >= BULK_BYTES)
        looks_fit &= self.flows.reverse < 0  # Of two directions, one was captured at its receiver.
        by_size, senders = (-size).argsort(kind="stable"), SenderRecord()
        # In steps, because the terminal's table asks only for the first.
        steps = np.split(by_size, [min(FIRST_REBUILT, ALWAYS_REBUILT), ALWAYS_REBUILT])
        for listed in steps:
            wanted, known = (listed[may_be_fit[listed]] if listed is steps[-1] else listed).tolist(), dict[int, Row]()
            may_skip = listed is not steps[0] and len(by_size) > ALWAYS_REBUILT and not rebuild_all
            for flow, pending in self._gather(wanted, past_loss=False):
                vouched_for = may_skip and looks_fit[flow] and senders.vouches_for(self._endpoints(flow).src)
                if vouched_for and isinstance(pending, GatheredFlow) and pending.is_unbroken():
                    known[flow] = {"resent_packets": 0, "resent_segments": 0, "warnings": "not-rebuilt"}
                    continue
                known[flow] = trace_columns(trace := finished(pending))
                if looks_fit[flow]:
                    senders.add(trace)
            for flow in listed.tolist():
                connection = self.connections[self.flows.connection[flow]]
                first_ns, last_ns = int(connection["first_ns"]), int(connection["last_ns"])
                yield {
                    "file": name,
                    "protocol": "tcp",
                    **self._endpoints(flow)._asdict(),
                    "payload_bytes": int(size[flow]),
                    "packets": sum(connection["packets"].tolist()),
                    "start_utc": utc(first_ns // 1000),
                    "duration_s": seconds((last_ns - first_ns) // 1000),
                    **(known.get(flow) or {"unfit": _why_short_flow_is_unfit(connection)}),
                }

    def packets_of(self, trace: Trace, from_us: int, until_us: int) -> SinglePackets | None:
        from searchtrace.reading.tcp.single_packets import PacketLister  # Late, as only the page needs it

        opened_us = trace.clock_origin_us + (trace.transfer.opened_us or 0)
        # Two connections can have the same ends, so the search begins with the one that opened nearest in time.
        for index in abs(self.connections["first_ns"] // 1000 - opened_us).argsort().tolist():
            for sender in (0, 1):
                if endpoints_of(self.connections[index], sender) == trace.endpoints:
                    lister = PacketLister(self.connections[index], sender, from_us, until_us)
                    for _, packets, _ in self.survey.packets([index]):
                        lister.add(packets)
                    return lister.packets(trace.clock_origin_us)
        return None

    def _endpoints(self, flow: int) -> Endpoints:
        return endpoints_of(self.connections[self.flows.connection[flow]], int(self.flows.sender[flow]))

    def _with_companions(
        self, chosen: Sequence[int], companions_of: Callable[[int], list[int]], past_loss: bool
    ) -> Iterator[tuple[int, Pending]]:
        """A companion is rebuilt once for all the flows of a turn, and is kept if the next turn needs it too."""
        held: dict[int, Trace] = {}
        for turn in self._companions.in_turns(chosen, companions_of):
            needed = {other for others in turn.values() for other in others}
            held = {other: trace for other, trace in held.items() if other in needed or other in turn}
            for other, pending in self._gather(sorted(needed - held.keys()), past_loss=False):
                held[other] = as_companion(finished(pending))
                del pending  # Or a long one would stay while the next is rebuilt.
            beside = {flow: tuple(held[other] for other in others) for flow, others in turn.items() if others}
            yield from self._gather(list(turn), past_loss, beside)

    def _gather(
        self, chosen: Sequence[int], past_loss: bool, companions: Mapping[int, tuple[Trace, ...]] = {}
    ) -> Iterator[tuple[int, Pending]]:
        """The lesser directions have a pass of their own, so that no packet is held twice."""
        if not chosen:
            return
        numbers = np.array(chosen)
        others = dict(zip(chosen, count_sharing(self.connections, self.flows, numbers).tolist(), strict=True))

        def setting(flow: int) -> Setting:
            notices = (self._shared_path(flow, others[flow]), *self.notices) if others[flow] else self.notices
            return Setting(notices, bool(self.survey.tally.dropped_packets), past_loss, companions.get(flow, ()))

        for lesser in (False, True):
            these = numbers[self.flows.is_lesser[numbers] == lesser]
            flows = dict(zip(self.flows.connection[these].tolist(), these.tolist(), strict=True))
            open_flows: dict[int, GatheredFlow | FlowObserver] = {}
            for index, packets, last in self.survey.packets(list(flows)):
                flow = flows[index]
                if index not in open_flows:
                    connection, sender = self.connections[index], int(self.flows.sender[flow])
                    short = GatheredFlow(connection, sender, setting(flow))
                    is_short = short.packet_count <= GATHERED_PACKETS
                    open_flows[index] = short if is_short else FlowObserver(connection, sender)
                open_flows[index].add(packets)
                if last:
                    yield flow, setting(flow).pending(open_flows.pop(index))

    def _shared_path(self, flow: int, count: int) -> Notice:
        left_out = f" Only the {limits.COMPANIONS} largest to its receiver are used to fit the path."
        return Notice("shared-path", f"Other flows: {count:,}." + left_out * self._companions.has_more(flow))

    def _of_file(self) -> Iterator[Notice]:
        tally = self.survey.tally
        if tally.truncated:
            yield Notice("truncated-file", f"Whole records: {tally.frames:,}.")
        if tally.dropped_packets:
            yield Notice("capture-gaps", f"The file itself reports {tally.dropped_packets:,} dropped.")
        if unusable := Counter({reason: n for reason, n in self.skipped.items() if reason in UNUSABLE}):
            yield Notice("packets-skipped", f"Skipped: {describe_skipped(unusable)}.")
        if (share := tally.not_tcp_bytes / max(1, tally.wire_bytes)) >= MUCH_NOT_TCP:
            yield Notice("not-tcp", f"That is {share:.0%} of the bytes.")
        if self.survey.forgotten:
            yield Notice("connections-forgotten", f"Left out: {self.survey.forgotten:,}.")

    def release(self) -> None:
        self.survey.release()
