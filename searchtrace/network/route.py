"""One flow's way through the network: packets out over the shared link, and acknowledgements back."""

from mypy_extensions import i64

from searchtrace.network.chance import Chance
from searchtrace.network.delay import Delay
from searchtrace.network.link import Link
from searchtrace.network.packets import Acknowledgement, Packet, Segment
from searchtrace.network.settings import NEVER


class Route:
    """Hosts give and get times on their flow's clock. Only the link and the delay see the network's."""

    def __init__(self, link: Link, delay: Delay, chance: Chance, start_us: i64) -> None:
        self._link, self._delay, self._chance = link, delay, chance
        self._start_us: i64 = start_us
        self._next_packet: Packet | None = None
        self._last_packet: Packet | None = None
        self._next_ack: Acknowledgement | None = None
        self._last_ack: Acknowledgement | None = None
        self.packet_due_us: i64 = NEVER  # At the receiver
        self.ack_due_us: i64 = NEVER  # At the sender

    def send(self, segment: Segment, size_bytes: i64, now_us: i64) -> bool:
        """False if it is dropped."""
        left_us = self._link.carry(size_bytes, now_us + self._start_us, self._chance)
        if left_us == NEVER:
            return False
        packet = Packet(segment, now_us)
        packet.arrives_us, packet.marked = left_us - self._start_us, self._link.marked
        if self._last_packet is not None:
            self._last_packet.behind = packet
        if self._next_packet is None:
            self._next_packet, self.packet_due_us = packet, packet.arrives_us
        self._last_packet = packet
        return True

    def take_packet(self) -> Packet:
        packet = self._next_packet
        assert packet is not None
        self._next_packet = behind = packet.behind
        self.packet_due_us = NEVER if behind is None else behind.arrives_us
        return packet

    def send_back(self, ack: Acknowledgement, now_us: i64) -> None:
        ack.arrives_us = self._delay.arrival_us(now_us + self._start_us) - self._start_us
        if self._next_ack is None or self._last_ack is None:
            self._next_ack, self.ack_due_us = ack, ack.arrives_us
        else:
            self._last_ack.behind = ack
        self._last_ack = ack

    def take_ack(self) -> Acknowledgement:
        ack = self._next_ack
        assert ack is not None
        self._next_ack = behind = ack.behind
        self.ack_due_us = NEVER if behind is None else behind.arrives_us
        return ack
