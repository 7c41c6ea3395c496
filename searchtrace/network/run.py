"""One download. The path keeps order, so the next event is the first of five, and no queue of events is needed."""

import signal
from typing import Final

from searchtrace.network.bbr import Bbr
from searchtrace.network.controller import Controller
from searchtrace.network.cubic import Cubic
from searchtrace.network.link import Delay
from searchtrace.network.packets import Packet, Segment
from searchtrace.network.receiver import Receiver
from searchtrace.network.reno import Reno
from searchtrace.network.rtt import RttEstimator
from searchtrace.network.scoreboard import Scoreboard
from searchtrace.network.sender import Sender
from searchtrace.network.setup import NEVER, Outcome, Setup
from searchtrace.network.transmitter import Transmitter

MOST_BACKOFFS: Final = 15  # Linux then gives the connection up (tcp_retries2).
MOST_COPIES: Final = 30  # Of each segment on average. No sender that makes progress needs so many.
ACKS_BETWEEN_SIGNALS: Final = 1 << 14  # Some tens of milliseconds


def _controller(setup: Setup, board: Scoreboard, rtt: RttEstimator) -> Controller:
    if setup.controller == "bbr":
        return Bbr(setup, board, rtt)
    return Reno(setup, board, rtt) if setup.controller == "reno" else Cubic(setup, board, rtt)


def run(setup: Setup) -> Outcome:
    outcome, delay, start = Outcome(), Delay(setup), Segment(-1)
    board, receiver = Scoreboard(start), Receiver(setup, start, delay)
    controller = _controller(setup, board, RttEstimator(delay.rtt_us(0)))
    # The last packet that the receiver has had, and the last that the sender has heard of
    received = heard = Packet(start, 0, 0)
    transmitter = Transmitter(setup, controller, outcome, received, receiver.window)
    sender = Sender(setup, controller, transmitter, outcome)
    del start  # It would keep every segment alive.

    sender.send(0)
    heard_acks, milestone = 0, setup.milestones[0]
    most_sent = MOST_COPIES * (setup.milestones[-1] + setup.initial_window)
    carrier: Packet | None = None  # Of the next ACK
    while sender.backoffs <= MOST_BACKOFFS and board.transmitted <= most_sent:
        if carrier is None and heard_acks < receiver.sent_acks:
            carrier = heard.behind
            while carrier is not None and carrier.ack_us < 0:
                carrier = carrier.behind
        arriving = received.behind
        arrival_us = NEVER if arriving is None else arriving.left_us
        ack_us = NEVER if carrier is None else carrier.ack_us
        now_us = min(min(min(arrival_us, ack_us), min(receiver.timer_us, transmitter.timer_us)), sender.timer_us)
        if now_us >= setup.longest_us:
            break
        if now_us == arrival_us and arriving is not None:
            received = arriving
            receiver.receive(arriving)
        elif now_us == receiver.timer_us:
            receiver.acknowledge(now_us)
        elif now_us == ack_us and heard.behind is not None:
            heard, heard_acks, carrier = sender.on_ack(heard.behind), heard_acks + 1, None
            if heard_acks % ACKS_BETWEEN_SIGNALS == 0:
                signal.getsignal(signal.SIGINT)  # Compiled code notices Ctrl-C only when it calls plain Python.
            while board.acked >= milestone:
                outcome.milestones_us.append(now_us)
                if len(outcome.milestones_us) == len(setup.milestones):
                    return outcome
                milestone = setup.milestones[len(outcome.milestones_us)]
        elif now_us == transmitter.timer_us:
            sender.send(now_us)
        else:
            sender.on_timer(now_us)
    return outcome
