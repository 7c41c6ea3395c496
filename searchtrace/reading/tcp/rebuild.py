"""The first part of a flow, ACK by ACK: its samples, its first loss or mark, and how far to trust them."""

from typing import NamedTuple

import numpy as np

from searchtrace.model.arrays import Array
from searchtrace.model.changed import changed
from searchtrace.model.notices import Notice
from searchtrace.model.observations import Observations
from searchtrace.model.trace import FlowFacts
from searchtrace.reading.capture.flow_packets import FlowPackets
from searchtrace.reading.tcp import fitness
from searchtrace.reading.tcp.acked_segments import Scoreboard
from searchtrace.reading.tcp.congestion import first_ecn_echo, first_signal
from searchtrace.reading.tcp.copies import follow_copies
from searchtrace.reading.tcp.handshake import Handshake
from searchtrace.reading.tcp.loss import fates, judge_resends
from searchtrace.reading.tcp.receive_window import offered_at, window_ceiling_bytes, window_holds
from searchtrace.reading.tcp.sending import observe_sending
from searchtrace.reading.tcp.sequence import SendsAndAcks


class Opening(NamedTuple):
    """The part of a flow that can be rebuilt, and what was found on the way to it."""

    flow: FlowFacts
    packets: FlowPackets
    from_sender: Array
    traffic: SendsAndAcks
    shake: Handshake
    unfit: Notice | None
    cut: Notice | None = None  # Why it is not the whole flow
    rest: FlowPackets | None = None  # What came with it, and is past that cut


class Rebuilt(NamedTuple):
    observations: Observations
    min_rtt_us: int = 0  # To judge later resends by; 0 with no sample


def rebuild(opening: Opening) -> Rebuilt:
    flow, packets, from_sender, traffic, shake, unfit, cut, _ = opening
    board = None if traffic.is_empty else Scoreboard(traffic, shake.mss_bytes)
    resent_us = traffic.resent_us()
    min_rtt_us = board.opening_min_rtt_us(int(resent_us[0]) if len(resent_us) else None) if board else 0
    if not board or not min_rtt_us:
        return Rebuilt(
            Observations(flow, unfit=unfit or cut or Notice("too-little-data", "No ACK gives an RTT sample."))
        )
    acks = board.columns()
    copies = follow_copies(traffic, board, acks, shake.mss_bytes)
    resends, echo = judge_resends(traffic, min_rtt_us, shake.mss_bytes), first_ecn_echo(traffic, shake)
    end, sending = first_signal(traffic, resends.loss, echo), None
    if least_us := board.least_rtt_us(end.acks):
        lossless = traffic.until(resends.loss.time_us) if resends.loss else traffic
        sending = observe_sending(lossless, shake, acks.outstanding, least_us)

    doubts = [fitness.coarse_clock(packets["time_ns"], min_rtt_us), fitness.hidden_options(packets)]
    remarks = []
    if resends.needless:
        remarks.append(Notice("needless-resend", f"Packets before any loss: {resends.needless:,}."))
    if len(resent_us) and (refit := np.count_nonzero(traffic.sends.refit)):
        doubts.append(Notice("path-mtu", f"The MSS fell to {shake.mss_bytes}, and {refit:,} packets were resent."))
    if np.count_nonzero(mptcp := packets["mptcp"]) and mptcp[from_sender].any() and mptcp[~from_sender].any():
        remarks.append(Notice("mptcp"))
    first_ecn_us = None if echo is None else traffic.acks.time_us[echo]
    ceiling_bytes = window_ceiling_bytes(traffic, shake)
    transfer = changed(flow.transfer, resent_us=resent_us, receive_window_bytes=ceiling_bytes)
    if sending:
        transfer = changed(transfer, first_receive_window_bytes=offered_at(traffic, shake, sending.bulk_start_us))
        transfer = changed(transfer, window_holds=window_holds(traffic, shake, ceiling_bytes))
    if len(resends.drops):
        sends, drops = fates(traffic, board, resends.drops)
        transfer = changed(transfer, sends=sends, drops=drops)
    observations = Observations(
        changed(flow, loss=resends.loss, first_ecn_us=first_ecn_us, transfer=transfer),
        acks,
        sending,
        end,
        shake.rtt_us,
        stated=copies.recovery,
        newest=copies.newest,
        opening=copies.opening,
        unfit=unfit,
        doubts=tuple(filter(None, doubts)),
        remarks=tuple(remarks),
        gaps=fitness.unseen_data(traffic),
        cut=cut,
        timeouts=resends.timeouts,
    )
    return Rebuilt(observations, min_rtt_us)
