"""Lists a TCP flow's sends, ACKs and SACK blocks one by one."""

import numpy as np

from searchtrace.model.arrays import Array
from searchtrace.model.single_packets import SinglePackets, Table, check_packet_count, joined, rows_between
from searchtrace.reading.capture.flow_packets import FlowPackets
from searchtrace.reading.capture.headers import SYN
from searchtrace.reading.capture.wire import Wire
from searchtrace.reading.tcp.observer import FlowObserver
from searchtrace.reading.tcp.sequence import SendsAndAcks


class PacketLister(FlowObserver):
    """It tidies and numbers the packets as the observer does, so that they match the Trace. It rebuilds nothing."""

    def __init__(self, connection: Array, sender: int, from_us: int, until_us: int) -> None:
        super().__init__(connection, sender)
        self._span_us = from_us, until_us
        self._tables: list[list[Table]] = []  # The sends, ACKs and blocks of each part of the flow
        self._listed = 0

    def packets(self, clock_origin_us: int) -> SinglePackets | None:
        """Return what was listed, or None if this is not the flow with that time zero."""
        if self._filled:
            self._process(self._take_part())
        if self._sequencer.zero_ns // 1000 != clock_origin_us:
            return None
        return SinglePackets(*map(joined, zip(*self._tables, strict=True)))

    def _process(self, packets: FlowPackets) -> None:
        if self._tables:
            self._list(self._sequencer.follow(self._tidy(packets)[0]))
            return
        opening = self._first_part(*self._tidy(packets))
        self._list(opening.traffic)
        if opening.rest:
            self._list(self._sequencer.follow(Wire(opening.rest, self._sender)))

    def _list(self, traffic: SendsAndAcks) -> None:
        sends, acks, blocks = traffic.arrays()
        of_sends = {"time_us": sends.time_us, "frame": sends.frame, "resent": sends.resent}
        of_sends |= {"start_bytes": sends.start, "size_bytes": sends.end - sends.start}
        of_acks = {"time_us": acks.time_us, "frame": acks.frame, "acked_bytes": acks.acked}
        if (scale := self._sequencer.shake.window_scale) is not None:
            of_acks["window_bytes"] = np.where(acks.flags & SYN, acks.window, acks.window << scale)
        of_blocks = {"time_us": acks.time_us[blocks.ack], "frame": acks.frame[blocks.ack]}
        of_blocks |= {"start_bytes": blocks.left, "size_bytes": blocks.right - blocks.left}
        of_blocks["duplicate"] = blocks.duplicate
        self._tables.append([rows_between(table, *self._span_us) for table in (of_sends, of_acks, of_blocks)])
        self._listed += SinglePackets(*self._tables[-1]).packet_count
        check_packet_count(self._listed)
