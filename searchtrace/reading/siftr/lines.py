"""From the text of a siftr log to the checked lines of each connection. The layout is that of siftr(4)."""

import ipaddress
import re
from array import array
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from searchtrace.model import limits
from searchtrace.model.arrays import Array
from searchtrace.model.errors import InputError
from searchtrace.model.trace import Endpoints
from searchtrace.reading.sources.saved_table import text_lines
from searchtrace.reading.sources.source import Source

# Where each number is, counted from 0, in a line without the packet's hash. Version 1.2 has that as its second cell.
PLACES = {
    "ssthresh_bytes": 6,
    "cwnd_bytes": 7,
    "peer_window_bytes": 9,
    "state": 13,
    "mss_bytes": 14,
    "srtt_us": 15,
    "flags": 17,
    "rto": 18,  # Its unit differs by version, and only its changes are used.
    "buffered_bytes": 20,
    "flight_bytes": 23,
}
LEAST_CELLS = 24
LINE_ROW = np.dtype([(name, "i8") for name in ("line", "is_incoming", "time_us", *PLACES)])
ESTABLISHED = 4  # The states of the handshake have lower numbers, and those of closing have higher ones.
# These flags are from FreeBSD's netinet/tcp_var.h. A loss sets both, and an ECN echo only the second.
FAST_RECOVERY, CONGESTION_RECOVERY = 0x0010_0000, 0x2000_0000
PACKET = re.compile(r"[io][,;\t]")
SEPARATOR = re.compile(r"[,;\t]")
TIME = re.compile(r"\d{1,11}\.\d{6}")
TICKS = re.compile(r"\bhz=([1-9]\d{0,6})\W+tcp_rtt_scale=([1-9]\d{0,6})\b")
AS_WRITTEN = "Give the log as siftr wrote it."


@dataclass
class Connection:
    ends: Endpoints  # The host that wrote the log is `src`.
    numbers: "array[int]" = field(default_factory=lambda: array("q"))
    last_state: int = 0

    @cached_property
    def lines(self) -> Array:
        """Return its lines from the end of the handshake on, as rows of LINE_ROW."""
        lines = np.frombuffer(self.numbers, LINE_ROW)
        established: Array = lines[lines["state"] >= ESTABLISHED]
        return established


@dataclass
class SiftrLog:
    connections: list[Connection] = field(default_factory=list)
    is_cut_short: bool = False
    is_past_limit: bool = False


def read_siftr(source: Source) -> SiftrLog:
    reader = _Reader()
    with source.open() as stream:
        try:
            for number, text in enumerate(text_lines(stream.read), 1):
                reader.take(number, text)
                if reader.log.is_past_limit:
                    break
        except InputError as error:
            raise InputError(f"{source.name}: {error}") from None
    if stream.damage:
        raise InputError(f"{source.name} is damaged: {stream.damage}. Copy it again.")
    reader.log.is_cut_short |= stream.cut
    return reader.log


class _Reader:
    """It sorts the lines by connection. A file has one run for each time that siftr was enabled."""

    def __init__(self) -> None:
        self.log, self._packets = SiftrLog(), 0
        self._start_run("")

    def _start_run(self, first_line: str) -> None:
        self._open: dict[tuple[str, ...], Connection] = {}
        self._width = 0
        ticks = TICKS.search(first_line)
        self._srtt_units_per_s = int(ticks[1]) * int(ticks[2]) if ticks else None

    def take(self, number: int, whole_line: str) -> None:
        text = whole_line.replace('"', "").replace(" ", "").strip(" ,;\t\r\n\x1a")
        if "enable_time_secs=" in text:
            self._start_run(whole_line)
        elif PACKET.match(text):
            cells = SEPARATOR.split(text)
            if not whole_line.endswith("\n") and len(cells) < max(self._width, LEAST_CELLS + 1):
                self.log.is_cut_short = True
            else:
                self._take_packet(number, cells)
        elif self._open and text and not text.startswith(("disable_time_secs=", "#")):
            if whole_line.endswith("\n"):
                raise InputError(f"line {number:,} is not one of siftr's: {text[:40]!r}. Mend or remove it.")
            self.log.is_cut_short = True

    def _take_packet(self, number: int, cells: list[str]) -> None:
        self._width = self._width or len(cells)
        if len(cells) != self._width:
            raise InputError(f"line {number:,} has {len(cells)} cells, and those before it {self._width}. {AS_WRITTEN}")
        has_hash = cells[1].startswith("0x")
        if has_hash:
            del cells[1]
        if len(cells) < LEAST_CELLS:
            raise InputError(f"line {number:,} has too few cells for siftr 1.2 or 1.3. {AS_WRITTEN}")
        if not TIME.fullmatch(cells[1]):
            raise InputError(
                f"line {number:,} has the time {cells[1][:40]!r}, which lacks siftr's six decimals, "
                f"as happens in a spreadsheet. {AS_WRITTEN}"
            )
        values = {name: _whole(number, name, cells[at]) for name, at in PLACES.items()}
        if has_hash:
            if self._srtt_units_per_s is None:
                raise InputError(
                    "this siftr log gives RTTs in ticks, and lacks the first line, whose hz and tcp_rtt_scale say "
                    "how long a tick is. Put that line back."
                )
            values["srtt_us"] = values["srtt_us"] * 1_000_000 // self._srtt_units_per_s
        connection = self._connection(number, tuple(cells[2:6]), values["state"])
        connection.numbers.extend((number, cells[0] == "i", int(cells[1].replace(".", "")), *values.values()))
        self._packets += 1
        self.log.is_past_limit = self._packets >= limits.SIFTR_LINES

    def _connection(self, number: int, ends: tuple[str, ...], state: int) -> Connection:
        """Find the line's connection. If a closing one opens again, its ports have been used for another."""
        connection = self._open.get(ends)
        if connection is None or connection.last_state > ESTABLISHED >= state:
            connection = self._open[ends] = Connection(_endpoints(number, *ends))
            self.log.connections.append(connection)
        connection.last_state = state
        return connection


def _whole(number: int, name: str, cell: str) -> int:
    """Read a cell, all of which the kernel keeps in 32 bits."""
    if not (cell.isascii() and cell.isdigit() and len(cell) <= 10 and int(cell) < 1 << 32):
        raise InputError(f"line {number:,} has {cell[:40]!r} for {name}, which is no 32-bit count. {AS_WRITTEN}")
    return int(cell)


def _endpoints(number: int, src: str, sport: str, dst: str, dport: str) -> Endpoints:
    try:
        hosts = [str(ipaddress.ip_address(host)) for host in (src, dst)]
    except ValueError:
        raise InputError(f"line {number:,} lacks the two addresses of siftr 1.2 and 1.3. {AS_WRITTEN}") from None
    return Endpoints(hosts[0], _whole(number, "a port", sport), hosts[1], _whole(number, "a port", dport))
