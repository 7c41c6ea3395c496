"""From a log's text to checked integer columns."""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from operator import itemgetter

import numpy as np

from searchtrace.model import limits
from searchtrace.model.arrays import Array, first_true
from searchtrace.model.errors import InputError
from searchtrace.reading.sources.column_map import what_is_missing
from searchtrace.reading.sources.saved_table import Numerals, SavedTable, column_key, has_header
from searchtrace.reading.sources.source import Source, Stream

REQUIRED = ("now_us", "bytes_acked", "mss", "rtt_us", "tp_delivered", "lost_pkt", "snd_nxt")
OPTIONAL = ("total_retrans_pkt", "app_limited", "sk_pacing_rate", "snd_cwnd", "snd_una")
RATE = ("tp_deliver_rate", "tp_interval")
# Fields of an Ack that an exported log states on the ACK's own row
RATE_FIELDS = (
    *("round", "delivered_segments", "in_flight_segments", "sample_segments", "sample_interval_us"),
    *("sample_app_limited", "in_recovery", "lost_segments", "lost_ranges"),
)
# What searchtrace adds to the logs that it writes. write.py says what they keep, and what is still lost.
EXTRAS = (
    *("elapsed_us", "srtt_us", "bytes_sent", "cwnd_growth", "idle_restart", "slow_start_end", "warning_bits"),
    *("timed_bytes", "exact", "bulk_start_us", "lost_from_bytes", "capacity_bps", "unloaded_rtt_ns", "proven_bps"),
    *("after_timeout", *RATE_FIELDS, "sender_is_bbr"),
    *("sender_rule_bits", "sender_exit_us", "sender_exit_cwnd", "sender_paced", "exact_until_us"),
    *("sender_verdict", "sender_nanopipes"),
    *("path_kind", "link_bps", "queue_stood", "is_quic", "climbed_from_bps"),
    *("sender_initial_cwnd", "sender_restarts", "sender_too_short", "early_rtt_us"),
    *("first_loss_us", "first_loss_sent_us", "sender_growth"),
)
KNOWN = REQUIRED + OPTIONAL + RATE + EXTRAS
RANGES = {
    **dict.fromkeys(("round", "in_flight_segments", "sample_segments", "lost_segments", "lost_ranges"), (0, 1 << 30)),
    "tp_deliver_rate": (0, 1 << 30),
    "mss": (1, 1 << 16),
    "rtt_us": (0, 1 << 32),
    "snd_cwnd": (1, 1 << 30),
    "cwnd_growth": (0, 1 << 30),
    "srtt_us": (0, 1 << 32),
    "slow_start_end": (0, 4),
    "path_kind": (0, 3),
    "sender_verdict": (0, 4),
    "sender_restarts": (0, 2),
    "sender_growth": (0, 2),
    **dict.fromkeys(("lost_from_bytes", "first_loss_us", "first_loss_sent_us"), (-1, 1 << 48)),
    "now_us": (-(1 << 60), 1 << 60),
    "snd_nxt": (-(1 << 32), 1 << 48),
    "snd_una": (-(1 << 32), 1 << 48),
    "sk_pacing_rate": (-1, (1 << 63) - 1),
}
COUNTER_RANGE = (0, 1 << 48)


def is_log(head: bytes) -> bool:
    return has_header(head, REQUIRED + OPTIONAL)


@dataclass
class Columns:
    values: dict[str, Array]
    lines: Array  # Of each row, in the file
    cut_short: bool
    past_limit: bool

    def refuse(self, index: int, problem: str) -> InputError:
        return _bad_row(index + 1, int(self.lines[index]), problem)

    def rising(self, name: str) -> Array:
        """A 32-bit clock or counter as the distance from its first value. It may wrap, but not go back."""
        steps = np.diff(self.values[name], prepend=self.values[name][:1])
        wrapped = (steps < -(1 << 31)) & (steps >= -(1 << 32))
        steps[wrapped] += 1 << 32
        if (bad := first_true((steps < 0) | (steps > 1 << 31))) is not None:
            before, after = self.values[name][bad - 1 : bad + 1]
            raise self.refuse(bad, f"{name} goes from {before} to {after}. Give one connection, in order of time")
        distance: Array = np.cumsum(steps)
        return distance


def _bad_row(row: int, line: int, problem: str) -> InputError:
    return InputError(f"row {row:,} (line {line:,}): {problem}.")


class _Layout:
    """Which cells a log's rows fill. The first row shows that, and the others must agree."""

    def __init__(self, table: SavedTable, first: list[str]) -> None:
        places = {name: table.names.index(name) for name in KNOWN if name in table.names}
        filled = [at for at, cell in enumerate(first) if column_key(cell)]
        self._blank = {name: at for name, at in places.items() if name not in REQUIRED and at not in filled}
        self.names = [name for name in places if name not in self._blank]
        self.pick = itemgetter(*(places[name] for name in self.names))
        self._header_width = table.width
        # A cell with no name is harmless on every row. On only some, it shows that the others have shifted.
        self._unnamed = filled[-1] + 1 if filled and filled[-1] >= len(table.names) else 0
        self._most = max(self._unnamed, len(table.names))
        needed = [*(places[name] for name in self.names), *(at for at in filled if at < table.width)]
        self.width = max(self._unnamed, max(needed) + 1)

    def problem(self, cells: list[str]) -> str | None:
        if len(cells) < self.width or any(map(column_key, cells[self._most :])):
            first = f", the first row {self._unnamed}" if self._unnamed else ""
            return f"the header has {self._header_width} cells{first} and this row {len(cells)}. Mend or remove it"
        for name, at in self._blank.items():
            if at < len(cells) and cells[at].strip():
                return f"{name} has a value here, and is empty in row 1. Fill that column or remove it"
        return None


def _numeric_cells(source: Source) -> Iterator[tuple[str, bool]]:
    with source.open() as stream:
        table = SavedTable(stream.read, KNOWN)
        cells = table.cells({at: True for at, name in enumerate(table.names) if name in KNOWN})
        yield from islice(cells, limits.REPLAY_PACKETS * sum(name in KNOWN for name in table.names))


def read_columns(source: Source, stream: Stream) -> Columns:
    table = SavedTable(stream.read, KNOWN)
    if missing := [name for name in REQUIRED if name not in table.names]:
        lack = f"the ACK log has no column {', '.join(missing)}. It needs {', '.join(REQUIRED)}."
        raise InputError(f"{lack} Otherwise it is {what_is_missing(table.titles, {}) or 'read with --map.'}")
    if twice := [name for name in KNOWN if table.names.count(name) > 1]:
        raise InputError(f"the ACK log has two columns called {twice[0]}. Remove one.")
    rows = table.rows()
    first = list(islice(rows, 1))
    layout = _Layout(table, first[0][1] if first else [])
    names, pick, width = layout.names, layout.pick, layout.width
    flat, lines, cut_short, past_limit = array("q"), array("q"), False, False
    numerals = Numerals(lambda: _numeric_cells(source))
    for line, cells in chain(first, rows):
        if table.ends_mid_line and (len(cells) < width or not cells[width - 1] or stream.cut):
            cut_short = True
            break
        if past_limit := len(lines) == limits.REPLAY_PACKETS:
            break
        lines.append(line)
        if problem := layout.problem(cells):
            raise _bad_row(len(lines), line, problem)
        try:
            flat += array("q", map(int, pick(cells)))
        except (ValueError, OverflowError):
            flat += array(
                "q", [_cell(numerals, *pair, len(lines), line) for pair in zip(names, pick(cells), strict=True)]
            )
    if stream.damage:
        raise InputError(f"damaged after row {len(lines):,}: {stream.damage}. Copy it again.")
    if not lines:
        raise InputError("the ACK log has a header and no rows. Record it again.")
    values = dict(zip(names, np.frombuffer(flat, np.int64).reshape(-1, len(names)).T, strict=True))
    columns = Columns(values, np.frombuffer(lines, np.int64), cut_short or stream.cut, past_limit)
    for name, column in values.items():
        least, most = RANGES.get(name, COUNTER_RANGE)
        if (bad := first_true((column < least) | (column > most))) is not None:
            raise columns.refuse(bad, f"{name} is {column[bad]}, outside {least} to {most}. Mend that value")
    return columns


def _cell(numerals: Numerals, name: str, text: str, row: int, line: int) -> int:
    try:
        return max(-(2**63), min(numerals.whole(text), 2**63 - 1))  # A pacing rate of "unlimited" is 2^64 - 1.
    except ValueError as error:
        raise _bad_row(row, line, f"{name} {text[:40]!r} {error}. Mend that value") from None
