"""The first congestion signal, which ends slow start whatever the rule: a loss or an ECN echo."""

from searchtrace.model.trace import Loss, SlowStartEnd
from searchtrace.model.vectors import count_below, most
from searchtrace.reading.capture.headers import AE, CWR, ECE, SYN
from searchtrace.reading.tcp.handshake import Handshake
from searchtrace.reading.tcp.sequence import SendsAndAcks


def first_ecn_echo(traffic: SendsAndAcks, shake: Handshake) -> int | None:
    """The index of the first ACK that reports a congestion mark."""
    acks, is_accurate, is_first = traffic.acks, shake.ecn == "accurate", True
    for ack in range(len(acks.flags)):
        if acks.flags[ack] & SYN or acks.acked[ack] <= 0:
            continue
        # With accurate ECN the three bits count marks, from 5. Zero means that a middlebox cleared them (RFC 9768).
        counter = (acks.flags[ack] & (AE | CWR | ECE)) >> 6
        if is_accurate and is_first and counter == 0:
            return None
        if counter != 5 if is_accurate else acks.flags[ack] & ECE != 0:
            return int(ack)
        is_first = False
    return None


def first_signal(traffic: SendsAndAcks, loss: Loss | None, echo: int | None) -> SlowStartEnd:
    """The first loss or ECN echo; with neither, the end of the data."""
    sends, acks = traffic.sends, traffic.acks
    if loss is not None:
        frame = loss.frame
        resend = next(sends.position[i] for i in range(len(sends.frame)) if sends.frame[i] == frame)
        end = SlowStartEnd("loss", loss.time_us, count_below(acks.position, resend))
    else:
        last = count_below(acks.acked, acks.acked[-1]) if acks.acked[-1] >= most(sends.end) else len(acks.acked) - 1
        end = SlowStartEnd("end", acks.time_us[last], last + 1)
    return SlowStartEnd("ecn", acks.time_us[echo], echo + 1) if echo is not None and echo < end.acks else end
