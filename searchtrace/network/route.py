"""One flow's way out: over the shared link, to its receiver."""

from typing import Final

from mypy_extensions import i64

from searchtrace.network.chance import Chance
from searchtrace.network.link import Link
from searchtrace.network.packets import Segment
from searchtrace.network.receiver import Receiver
from searchtrace.network.settings import NEVER


class Route:
    """Hosts give and get times on their flow's clock. Only the link and the delay see the network's."""

    def __init__(self, link: Link, receiver: Receiver, chance: Chance, start_us: i64) -> None:
        self._link: Final = link
        self._receiver: Final = receiver
        self._chance: Final = chance
        self._start_us: i64 = start_us

    def send(self, segment: Segment, size_bytes: i64, now_us: i64) -> bool:
        """False if it is dropped. Nothing can overtake it, so the receiver is told at once when it will arrive."""
        left_us = self._link.carry(size_bytes, now_us + self._start_us, self._chance)
        if left_us == NEVER:
            return False
        self._receiver.receive(segment, now_us, left_us - self._start_us, self._link.marked, size_bytes == 0)
        return True
