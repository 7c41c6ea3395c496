"""Observes one flow as its packets stream past, in bounded memory.

The first part of the flow is rebuilt ACK by ACK. The rest only adds to the record of the whole transfer.
"""

from copy import copy

import numpy as np

from searchtrace.model import limits
from searchtrace.model.arrays import Array, Arrays
from searchtrace.model.changed import changed
from searchtrace.model.notices import Notice
from searchtrace.model.observations import Observations
from searchtrace.model.progress import AFTER_LOSS_US, PROGRESS_ROW, extend_progress
from searchtrace.model.trace import CAPTURE, FlowFacts, Loss, Transfer
from searchtrace.reading.capture.connections import endpoints_of
from searchtrace.reading.capture.flow_packets import FlowPackets
from searchtrace.reading.capture.tidy import drop_copies, time_order
from searchtrace.reading.capture.wire import Wire
from searchtrace.reading.tcp import fitness
from searchtrace.reading.tcp.handshake import Handshake, read_handshake
from searchtrace.reading.tcp.loss import Resends
from searchtrace.reading.tcp.path_mtu import fit_to_path
from searchtrace.reading.tcp.rebuild import Opening, Rebuilt, rebuild
from searchtrace.reading.tcp.sending import follow_responses
from searchtrace.reading.tcp.sequence import SendsAndAcks, Sequencer
from searchtrace.reading.tcp.vantage import judge_vantage
from searchtrace.reading.tcp.writes import NO_WRITES, find_writes
from searchtrace.sender.exchanges import Exchanges
from searchtrace.sender.stretches import Stretches

LATER_PART_PACKETS = 250_000
NEVER_ACKNOWLEDGED = "None of it was acknowledged."
NO_PACKETS, NO_PROGRESS = FlowPackets.zeros(0), np.zeros(0, PROGRESS_ROW)


class FlowObserver:
    _sequencer: Sequencer
    _stretches: Stretches
    _exchanges: Exchanges

    def __init__(self, connection: Array, sender: int) -> None:
        self._endpoints, self._sender = endpoints_of(connection, sender), bool(sender)
        self._accepted = int(connection["client"]) != sender if connection["has_syn"] else None
        self._to_come = sum(connection["packets"].tolist())
        self._part, self._filled = NO_PACKETS, 0
        self._first: Rebuilt | None = None
        self._doubts: tuple[Notice, ...] = ()
        self._loss: Loss | None = None
        self._progress, self._writes = NO_PROGRESS, NO_WRITES
        self._copies = self._payload_bytes = self._resent = self._resent_after_loss = 0

    def add(self, packets: FlowPackets) -> None:
        """Parts have fixed sizes, so that the reader's chunks do not show."""
        if not self._first and not self._filled and 0 < len(packets) == self._to_come <= limits.REPLAY_PACKETS:
            self._to_come = 0
            self._process(packets)  # The whole flow came at once, so there is nothing to gather.
            return
        while len(packets):
            if not self._filled:
                most = LATER_PART_PACKETS if self._first else limits.REPLAY_PACKETS
                if (size := min(most, max(self._to_come, len(packets)))) != len(self._part):
                    self._part = FlowPackets.zeros(size)
            count = min(len(packets), len(self._part) - self._filled)
            self._part.put(self._filled, packets.rows(slice(count)))
            self._filled, self._to_come = self._filled + count, self._to_come - count
            packets = packets.rows(slice(count, None))
            if self._filled == len(self._part):
                self._process(self._take_part())

    def finish(self) -> Observations:
        if self._filled:
            self._process(self._take_part())
        assert self._first, "A connection has at least one packet."
        seen = self._first.observations
        self._exchanges.on_end(self._sequencer.closing)
        responses, pauses = self._exchanges.tables()
        transfer = changed(
            seen.flow.transfer,
            progress=self._progress,
            pieces=self._stretches.rows(),
            responses=responses,
            pauses=pauses,
            writes=self._writes,
            shows_requests=self._exchanges.shows_requests(),
            payload_bytes=self._payload_bytes,
            resent_packets=self._resent,
            resent_segments=self._stretches.resent_segments,
            resent_after_loss=self._resent_after_loss,
        )
        remarks = list(seen.remarks)
        if self._copies:
            remarks.append(Notice("duplicates-dropped", f"Copies: {self._copies:,}."))
        flow = changed(seen.flow, loss=self._loss, transfer=transfer, sender_accepted=self._accepted)
        return changed(seen, flow=flow, doubts=(*self._doubts, *seen.doubts), remarks=tuple(remarks))

    def _take_part(self) -> FlowPackets:
        """Nothing keeps a later part, so its room serves for the next."""
        part, self._filled = self._part.rows(slice(self._filled)), 0
        self._part = self._part if self._first and self._to_come > 0 else NO_PACKETS
        return part

    def _process(self, packets: FlowPackets) -> None:
        if self._first:
            self._later_part(self._first, self._tidy(packets)[0])
            return
        opening = self._first_part(*self._tidy(packets))  # The wire is let go before the rebuilding, for its room.
        self._first = rebuild(opening)
        seen = self._first.observations
        self._loss, bulk_start_us = seen.flow.loss, seen.sending.bulk_start_us if seen.sending else 0
        self._stretches = Stretches(seen.flow.mss_bytes, self._first.min_rtt_us, bulk_start_us)
        self._exchanges = Exchanges(seen.flow.mss_bytes, self._endpoints.sport or 0)
        self._count(opening.traffic, opening.packets)
        if opening.rest:
            self._later_part(self._first, Wire(opening.rest, self._sender))

    def _tidy(self, packets: FlowPackets) -> tuple[Wire, int | None]:
        """Without copies and in order; and the packet at which the clock jumped."""
        wire = Wire(packets, self._sender)
        if not wire.only_advances() and not (keep := drop_copies(packets, wire.from_sender)).all():
            self._copies += int(np.count_nonzero(~keep))
            del wire
            wire = Wire(packets := packets.rows(keep), self._sender)
        order, jump = time_order(wire)
        if order is not None:
            del wire
            wire = Wire(packets.rows(order), self._sender)
        self._payload_bytes += wire.sent_bytes()
        return wire, jump

    def _first_part(self, wire: Wire, jump: int | None) -> Opening:
        shake, traffic = self._follow(wire)
        vantage = judge_vantage(wire, traffic, shake, jump is None)
        if vantage.recovered:
            wire = Wire(vantage.recovered, self._sender)
            shake, traffic = self._follow(wire)
        packets, zero_ns, fitted = wire.packets, self._sequencer.zero_ns, shake
        if (mss_bytes := fit_to_path(traffic, packets, shake)) != shake.mss_bytes:
            fitted = copy(shake)
            fitted.mss_bytes = mss_bytes
        transfer = Transfer(opened_us=(wire.time_ns[0] - zero_ns) // 1000, is_at_receiver=bool(vantage.unfit))
        flow = FlowFacts(CAPTURE, self._endpoints, zero_ns // 1000, mss_bytes, None, None, transfer)
        unfit = fitness.missing_parts(wire, shake, self._sequencer.highest) or vantage.unfit
        if traffic.is_empty:
            unfit = unfit or Notice("too-little-data", NEVER_ACKNOWLEDGED)
            return Opening(flow, packets, wire.from_sender, traffic, fitted, unfit)

        self._doubts, rest = vantage.doubts, None
        stop, cut = self._end_of_trust(packets, traffic, jump, fitted)
        if stop < len(packets):
            self._sequencer, rest = Sequencer(shake, zero_ns), packets.rows(slice(stop, None))
            wire = Wire(packets.rows(slice(stop)), self._sender)
            fit_to_path(traffic := self._sequencer.follow(wire), packets, shake)
        return Opening(flow, wire.packets, wire.from_sender, traffic, fitted, unfit, cut, rest)

    def _follow(self, wire: Wire) -> tuple[Handshake, SendsAndAcks]:
        """From the start of the flow, with time zero at its first payload."""
        shake = read_handshake(wire)
        self._sequencer = Sequencer(shake, wire.zero_ns())
        return shake, self._sequencer.follow(wire)

    def _end_of_trust(
        self, packets: FlowPackets, traffic: SendsAndAcks, jump: int | None, shake: Handshake
    ) -> tuple[int, Notice | None]:
        """How many packets can be rebuilt, and why not more."""
        sends = traffic.sends
        stops: list[tuple[int, Notice | None]] = [(len(packets), None)]
        if self._to_come > 0:
            stops = [(len(packets), Notice("replay-limit", f"The limit is {limits.REPLAY_PACKETS:,} packets."))]
        if self._sequencer.highest > (most_bytes := limits.REPLAY_SEGMENTS * shake.mss_bytes):
            many = int((Arrays(sends).end > most_bytes).argmax())
            too_long = Notice("replay-limit", f"The limit is {limits.REPLAY_SEGMENTS:,} segments.")
            stops.append((sends.position[many], too_long))
        if (after := fitness.first_blackout(traffic, shake.mss_bytes)) is not None:
            detail = f"So many are missing before frame {sends.frame[after]} that the replay ends there."
            stops.append((sends.position[after - 1] + 1 if after else 0, Notice("capture-gaps", detail)))
        if jump is not None:
            stops.append((jump, Notice("clock-jump", f"That was at frame {packets['frame'][jump]}.")))
        return min(stops, key=lambda stop: stop[0])

    def _later_part(self, first: Rebuilt, wire: Wire) -> None:
        traffic, cut = self._sequencer.follow(wire), first.observations.cut
        if (
            self._loss is None
            and first.min_rtt_us
            and traffic.sends.resends
            and (cut is None or cut.code == "replay-limit")
        ):
            loss = Resends(traffic, first.min_rtt_us).first_loss()
            self._loss = loss and loss._replace(rebuilt=False)
        self._count(traffic, wire.packets)

    def _count(self, traffic: SendsAndAcks, packets: FlowPackets) -> None:
        is_server = self._accepted is not False
        follow_responses(self._stretches, self._exchanges, traffic, self._sequencer.shake, packets, is_server)
        if len(writes := find_writes(traffic, packets["payload"])):
            self._writes = np.concatenate([self._writes, writes])
        acks = Arrays(traffic.acks)
        self._resent += traffic.sends.resends
        if self._loss:
            resent_us = traffic.resent_us()
            soon = (resent_us >= self._loss.time_us) & (resent_us <= self._loss.time_us + AFTER_LOSS_US)
            self._resent_after_loss += int(np.count_nonzero(soon))
        self._progress = extend_progress(self._progress, acks.time_us, acks.acked, acks.sent)
