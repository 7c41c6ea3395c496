"""Random numbers that are the same, compiled or not."""

from typing import Final

from mypy_extensions import i64

MODULUS: Final = 2_147_483_647
MULTIPLIER: Final = 48_271


class Chance:
    """Park and Miller's generator."""

    def __init__(self, seed: i64) -> None:
        self._state: i64 = seed % (MODULUS - 1) + 1

    def draw(self) -> float:
        self._state = self._state * MULTIPLIER % MODULUS
        return float(self._state) / float(MODULUS)
