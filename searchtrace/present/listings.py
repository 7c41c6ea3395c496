"""Lists a capture's flows, a flow's responses, ACKs and spectrum, and the rules with their settings."""

from collections.abc import Iterator, Sequence

import numpy as np

from searchtrace.model.arrays import Array
from searchtrace.model.columns import ACKS, Row, plain_text, rounded
from searchtrace.model.trace import Endpoints, Trace
from searchtrace.path.spectrum import Spectrum
from searchtrace.present.tables import as_rows
from searchtrace.present.text import (
    Columns,
    Line,
    TextTable,
    counted,
    number,
    printable,
    size,
    table_of,
    to_the_ms,
    whole,
)
from searchtrace.rules.base import ExitRule, rule_name
from searchtrace.rules.parameters import as_text, declared, values_of

MODELLED = ("cwnd_segments", "cwnd_growth", "pacing_rate", "idle_restart")  # Most assume slow start, and end with it.


def flows_table(name: str, count: int, rows: Sequence[Row]) -> TextTable:
    more = f"; the largest {len(rows)} (--format csv lists all)" if count > len(rows) else ""
    columns: Columns = [
        ("sender -> receiver", _ends),
        ("payload", lambda row: size(row["payload_bytes"])),
        ("duration", lambda row: number(row.get("duration_s"), "s")),
        ("resent", lambda row: whole(row.get("resent_segments"))),
        ("can be replayed", lambda row: f"no: {row['unfit']}" if row["unfit"] else "yes"),
        ("warnings", lambda row: (row.get("warnings") or "").replace(";", " ")),
    ]
    return table_of(f"{name}: {counted(count, 'flow')}{more}", rows, columns, 1, 2)


def responses_table(about: str, count: int, rows: Sequence[Row]) -> TextTable:
    more = f"; the first {len(rows)} (--format csv lists all)" if count > len(rows) else ""
    columns: Columns = [
        ("", "response"),
        ("start", lambda row: number(row["start_s"], "s")),
        ("size", lambda row: size(row["bytes"])),
        ("total", lambda row: to_the_ms(row["total_s"])),
        ("server", lambda row: to_the_ms(row.get("server_s"))),
        ("busy", lambda row: to_the_ms(row["busy_s"])),
        ("idle before", lambda row: number(row["idle_before_s"], "s")),
        ("first flight", lambda row: whole(row["first_flight_segments"])),
        ("restarted", lambda row: {True: "yes", False: "no", None: "-"}[row["restarted"]]),
        ("resent", lambda row: whole(row["resends"])),
        ("limited by", _limit),
    ]
    return table_of(f"{about}: {counted(count, 'response')}{more}", rows, columns, 0, 1)


def _limit(row: Line) -> str:
    limit = row["limited_by"] or "-"
    return f"{limit} (aborted)" if row["aborted"] else limit


def responses_notes(rows: Sequence[Row]) -> list[str]:
    if not any(row["limited_by"] == "unknown" for row in rows):
        return []
    return [
        "Where the limit is unknown, the server went on only after small messages from the client, as under HTTP/2's "
        "flow control. The transport cannot tell which end held it back."
    ]


def _ends(row: Line) -> str:
    ends = Endpoints(*map(row.get, Endpoints._fields))
    return "QUIC flow" if row.get("protocol") == "quic" and not any(ends) else str(ends)


def known_rows(trace: Trace) -> dict[str, Array]:
    """Say in which rows each modelled column holds. A simulation knows its window and pacing throughout."""
    index = np.arange(len(trace.acks))
    valid = index < trace.end.acks
    known = dict.fromkeys(("cwnd_growth",) if trace.origin.kind == "simulation" else MODELLED, valid)
    if trace.window_from is not None:
        known["idle_restart"] = valid | (index >= trace.window_from)
        known["cwnd_segments"] = known["idle_restart"] & (trace.acks["cwnd_segments"] > 0)
    return known


def ack_columns(trace: Trace, flow_facts: str) -> dict[str, Array]:
    derived = {"time_s": trace.acks["time_us"] / 1e6, "valid": np.arange(len(trace.acks)) < trace.end.acks}
    index = np.arange(len(trace.acks))
    is_lost = np.zeros(len(index), bool)
    if trace.loss:
        is_lost = (index >= trace.end.acks) & (trace.acks["time_us"] >= trace.loss.time_us)
    derived |= {"mss_bytes": np.full(len(index), trace.mss_bytes), "lost": is_lost.astype(np.int64)}
    derived["flow_facts"] = np.full(len(index), None)
    derived["flow_facts"][:1] = flow_facts
    return {name: derived[name] if name in derived else trace.acks[name] for name, *_ in ACKS}


def ack_rows(trace: Trace, flow_facts: str) -> Iterator[Row]:
    columns = ack_columns(trace, flow_facts)
    return as_rows(columns | {name: np.ma.array(columns[name], mask=~at) for name, at in known_rows(trace).items()})


def summary_of(rule: ExitRule) -> str:
    """The first line of its docstring, unless @dataclass made that up."""
    first = (type(rule).__doc__ or "").strip().partition("\n")[0]
    return "" if first.startswith(f"{type(rule).__name__}(") else first


def rule_lines(rule: ExitRule) -> tuple[str, str]:
    defaults = " ".join(f"{name}={as_text(value)}" for name, value in values_of(rule).items())
    return f"{rule_name(rule)}: {summary_of(rule)}".rstrip(": "), defaults


def parameters_table(rule: ExitRule) -> TextTable:
    cells = [
        [name, as_text(getattr(rule, name)), field.metadata.get("meaning", "")]
        for name, field in declared(rule).items()
    ]
    return TextTable(rule_lines(rule)[0], ["parameter", "value", "meaning"], cells, 3)


def keys_tables() -> list[TextTable]:
    """What --sender and --path take."""
    from searchtrace.path import typed
    from searchtrace.predict.senders import KEYS, LINUX

    of_sender = [[key, as_text(getattr(LINUX, key)), field.metadata["meaning"]] for key, field in KEYS.items()]
    of_path = [list(pair) for pair in typed.KEYS.items()]
    named = [
        [
            name,
            ",".join(f"{key}={value}" for key, value in keys.items()),
            f"{typed.spread_ms(name, keys['rtt_ms']):.2g}",
        ]
        for name, keys in typed.NAMED.items()
    ]
    named = [[*row, typed.SOURCES[row[0]]] for row in named]
    return [
        TextTable("--sender cubic|reno[:key=value,...]", ["key", "Linux's", "meaning"], of_sender, 3),
        TextTable(f"--path {'|'.join(typed.NAMED)}|FILE[:key=value,...]", ["key", "meaning"], of_path, 2),
        TextTable("The named paths", ["name", "keys", "rtt_spread_ms", "source"], named, 4),
    ]


def spectrum_row(name: str, trace: Trace, found: Spectrum) -> Row:
    figures = {key: rounded(getattr(found, key)) for key in ("frequency_hz", "period_rtts", "amplitude_ms")}
    return {
        "file": plain_text(name),
        **trace.endpoints._asdict(),
        "status": found.status,
        "reason": found.reason,
        **figures,
    }


def spectrum_line(about: str, row: Row) -> str:
    finding = {
        "none": "no oscillation",
        "too-short": "too short to tell",
        "oscillation": f"the RTT oscillates at {number(row['frequency_hz'], 'Hz')}, a period of "
        f"{number(row['period_rtts'])} minimum RTTs, by {number(row['amplitude_ms'], 'ms')} each way",
    }[row["status"]]
    return printable(f"{about}: {finding} ({row['reason']})")
