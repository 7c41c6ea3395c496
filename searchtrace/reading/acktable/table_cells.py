"""From a table's text to columns of whole numbers, under our names and with times in microseconds."""

from array import array
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from searchtrace.model import limits
from searchtrace.model.ack import ACK_ROW
from searchtrace.model.arrays import Array, first_true
from searchtrace.model.errors import InputError
from searchtrace.reading.acklog.log_table import COUNTER_RANGE, RANGES, Columns
from searchtrace.reading.sources.column_map import MICROSECONDS_IN, RTTS, TIMES, ColumnMap, places_of
from searchtrace.reading.sources.saved_table import Numerals, SavedTable
from searchtrace.reading.sources.source import Source

# The further fields of an Ack, which are read only from the output of `acks`
ACK_COLUMNS = tuple(name for name in ACK_ROW.names or () if name != "time_us")
NO_VALUE = ("", "na", "nan", "n/a", "null", "none", "-")
BLANK = -(1 << 63)  # It stands for an empty cell, and is outside every column's range.
LIMITS = RANGES | {
    "time_us": RANGES["now_us"],
    "rtt_us": (-(1 << 32), 1 << 32),  # Linux gives an ACK with no sample a negative one.
    "mss_bytes": RANGES["mss"],
    "cwnd_segments": (0, 1 << 30),
    "segments": (0, 1 << 30),
    "pacing_rate": (0, (1 << 63) - 1),
}


@dataclass
class TableCells(Columns):
    titles: dict[str, str]  # What the file calls each column
    flow_facts: str  # The first row's, in the output of `acks`


def read_cells(source: Source, known: list[str], column_map: ColumnMap) -> TableCells:
    """Read the table whose header has the names `known`. A column with no value in any row is left out."""
    with source.open() as stream:
        table = SavedTable(stream.read, known)
        places = places_of(table.titles, column_map)
        facts_at = table.names.index("flow_facts") if "flow_facts" in table.names and not column_map else None
        if facts_at is not None:
            places |= {name: table.names.index(name) for name in ACK_COLUMNS if name in table.names}
        if twice := [table.titles[at] for at in places.values() if table.names.count(table.names[at]) > 1]:
            raise InputError(f"the table has two columns called {twice[0]}. Remove one.")
        is_count = {at: name not in TIMES + RTTS for name, at in places.items()}
        # Between commas a decimal comma would need quotes, so a point is the usual mark there.
        numerals = Numerals(lambda: _survey(source, known, is_count), "." if table.separator == "," else None)
        flat, lines, facts, cut_short, past_limit = array("q"), array("q"), "", False, False
        for line, cells in table.rows():
            if cut_short := table.ends_mid_line and (len(cells) < table.width or stream.cut):
                break
            if past_limit := len(lines) == limits.REPLAY_PACKETS:
                break
            lines.append(line)
            if len(cells) <= max(places.values()) or "".join(cells[len(table.names) :]).strip():
                counts = f"the header has {table.width} cells and this row {len(cells)}"
                raise InputError(f"row {len(lines):,} (line {line:,}): {counts}. Mend or remove it.")
            if len(lines) == 1 and facts_at is not None and facts_at < len(cells):
                facts = cells[facts_at]
            for name, at in places.items():
                try:
                    flat.append(_number(numerals, name, cells[at].strip()))
                except (ValueError, OverflowError) as error:
                    why = "is too large" if isinstance(error, OverflowError) else error
                    cell = f"{table.titles[at]} {cells[at][:40]!r}"
                    raise InputError(f"row {len(lines):,} (line {line:,}): {cell} {why}. Mend that value.") from None
        if stream.damage:
            raise InputError(f"damaged after row {len(lines):,}: {stream.damage}. Copy it again.")
    if not lines:
        raise InputError("the table has a header and no rows. Record it again.")
    names = ["time_us" if name in TIMES else "rtt_us" if name in RTTS else name for name in places]
    columns = zip(names, np.frombuffer(flat, np.int64).reshape(-1, len(names)).T, strict=True)
    values = {name: column for name, column in columns if (column != BLANK).any()}
    titles = {name: table.titles[at] for name, at in zip(names, places.values(), strict=True)}
    found = TableCells(values, np.frombuffer(lines, np.int64), cut_short or stream.cut, past_limit, titles, facts)
    _check(found)
    return found


def _survey(source: Source, known: list[str], is_count: dict[int, bool]) -> Iterator[tuple[str, bool]]:
    with source.open() as stream:
        yield from islice(SavedTable(stream.read, known).cells(is_count), limits.REPLAY_PACKETS * len(is_count))


def _number(numerals: Numerals, name: str, text: str) -> int:
    is_digits = text.isascii() and text.isdigit()
    if not is_digits and text.lower() in NO_VALUE:
        return BLANK
    if name in TIMES or name in RTTS:
        return round((float(text) if is_digits else numerals.decimal(text)) * MICROSECONDS_IN[name.partition("_")[2]])
    return int(text) if is_digits else numerals.whole(text)


def _check(cells: TableCells) -> None:
    for name in ("time_us", "acked_bytes"):
        if (empty := first_true(cells.values[name] == BLANK) if name in cells.values else 0) is not None:
            raise cells.refuse(empty, f"{cells.titles[name]} is empty. Fill it, or remove the row")
    for name, column in cells.values.items():
        least, most = LIMITS.get(name, COUNTER_RANGE)
        if (bad := first_true(((column < least) & (column != BLANK)) | (column > most))) is not None:
            problem = f"{cells.titles[name]} gives {name} {column[bad]}, outside {least} to {most}"
            raise cells.refuse(bad, f"{problem}. Check that value and its unit")
    if "rtt_us" not in cells.values or cells.values["rtt_us"].max() <= 0:
        raise InputError(f"{cells.titles['rtt_us']} holds no RTT of a microsecond or more. Check it and its unit.")


def carried_on(column: Array, is_given: Array) -> Array:
    """Give each row that has no value the last one before it, or the first one if none came before."""
    first = first_true(is_given) or 0
    filled: Array = column[np.maximum.accumulate(np.where(is_given, np.arange(len(column)), first))]
    return filled
