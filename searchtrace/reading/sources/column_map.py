"""Which of a table's columns holds what. The user says so with --map, or by giving the columns our names."""

import re
from collections.abc import Mapping, Sequence

from searchtrace.model.errors import UsageError, suggest
from searchtrace.reading.sources.saved_table import column_key

MICROSECONDS_IN = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
TIMES = tuple(f"time_{unit}" for unit in MICROSECONDS_IN)
RTTS = tuple(f"rtt_{unit}" for unit in MICROSECONDS_IN)
NEEDED = (*TIMES, "acked_bytes", *RTTS)
HELPFUL = ("sent_bytes", "cwnd_segments", "mss_bytes", "lost")
# For each thing that a table needs: our names for it, its key in a message, and what people call its column.
NEEDS = (
    (TIMES, "time_UNIT", r"time|^(t|ts|now|elapsed)(_|$)"),
    (("acked_bytes",), "acked_bytes", r"acked|^acks?$|delivered|una$"),
    (RTTS, "rtt_UNIT", r"(?<!s)(?<!min_)rtt"),
)
LISTED_COLUMNS = 30  # More than these would bury the remedy.

ColumnMap = Mapping[str, str]  # From our name to the table's


def parse_map(given: str | ColumnMap | None) -> dict[str, str]:
    """Check a map, which is a dictionary or text such as "time_s=t,acked_bytes=acked,rtt_ms=rtt"."""
    if given is None:
        return {}
    if isinstance(given, str):
        pairs = [part.partition("=")[::2] for part in given.split(",") if part.strip()]
    elif isinstance(given, Mapping):
        pairs = [(str(ours), str(theirs)) for ours, theirs in given.items()]
    else:
        raise UsageError("Give the map of columns as a dictionary, such as {'time_s': 't'}.")
    found: dict[str, str] = {}
    for typed, theirs in pairs:
        ours = column_key(typed)
        if ours in ("time", "rtt", "time_unit", "rtt_unit"):
            stem = ours.removesuffix("_unit")
            raise UsageError(f"The map gives no unit for {stem}. Write {stem}_s, {stem}_ms, {stem}_us or {stem}_ns.")
        if ours not in NEEDED + HELPFUL:
            remedy = suggest(ours, NEEDED + HELPFUL)
            raise UsageError(f"The map has no key '{typed}'. Our name goes first, as in time_s=t. {remedy}")
        if not column_key(theirs):
            raise UsageError(f"The map names no column for {ours}. Write {ours}=COLUMN.")
        if found.keys() & set(_in_any_unit(ours)):
            raise UsageError(f"The map gives {ours} twice, or in two units. Give it once.")
        if column_key(theirs) in map(column_key, found.values()):
            raise UsageError(f"The map uses the column '{theirs}' twice. Give each key its own column.")
        found[ours] = theirs.strip()
    return found


def _in_any_unit(ours: str) -> tuple[str, ...]:
    return next((names for names in (TIMES, RTTS) if ours in names), (ours,))


def places_of(titles: Sequence[str], column_map: ColumnMap) -> dict[str, int]:
    """Return where each of our columns is. One that the map leaves out is looked for under our own name."""
    names = [column_key(title) for title in titles]
    places = {ours: names.index(key) for ours, theirs in column_map.items() if (key := column_key(theirs)) in names}
    for ours in NEEDED + HELPFUL:
        is_settled = any(name in places or name in column_map for name in _in_any_unit(ours))
        if not is_settled and ours in names and names.index(ours) not in places.values():
            places[ours] = names.index(ours)
    return places


def what_is_missing(titles: Sequence[str], column_map: ColumnMap) -> str | None:
    """Say what a table with these columns lacks and which map to write, or return None if it lacks nothing."""
    places = places_of(titles, column_map)
    absent = [f"'{theirs}'" for ours, theirs in column_map.items() if ours not in places]
    pairs, lacking = [], []
    for names, key, usual in NEEDS:
        if ours := next((name for name in names if name in places), None):
            pairs.append(f"{ours}={titles[places[ours]]}")
        else:
            lacking.append(key.removesuffix("_UNIT"))
            likely = next((title for title in titles if re.search(usual, column_key(title))), "COLUMN")
            pairs.append(f"{key}={likely}")
    if not absent and not lacking:
        return None
    problem = f"no column {' or '.join(absent)}" if absent else f"no column known to hold {' or '.join(lacking)}"
    listed = ", ".join(title[:40] for title in titles[:LISTED_COLUMNS] if title)
    if len(titles) > LISTED_COLUMNS:
        listed += " and more"
    to_write = ",".join(pairs)
    if not re.fullmatch(r"[\w=,.-]+", to_write):
        to_write = f"'{to_write}'"
    units = " UNIT is s, ms, us or ns." if "_UNIT=" in to_write else ""
    return (
        f"a table with {problem}. Its columns are {listed}. If each row is an ACK, name its time, the bytes "
        f"acknowledged so far and its RTT, as in --map {to_write} (in Python, column_map).{units}"
    )
