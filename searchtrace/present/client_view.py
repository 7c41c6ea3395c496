"""The table of a server's clients, and one client's time in sentences."""

from collections.abc import Sequence

from searchtrace.evaluate.causes import APPLICATION, CAUSES, SERVER, UNKNOWN
from searchtrace.evaluate.clients import Client, Response
from searchtrace.model.columns import Row, utc
from searchtrace.present.text import (
    Columns,
    TextTable,
    counted,
    listed,
    number,
    percent,
    size,
    table_of,
    to_the_ms,
    whole,
)

LEAST_NAMED_SHARE = 0.02  # A smaller part of a wait is not worth its words.
EXPLAINED_SHARE = 0.2  # A part so large gets a sentence on what it means.
MEANINGS = {
    SERVER: "In the server's time it had been asked, and had nothing in flight. No TCP setting shortens that.",
    APPLICATION: "The server's pace is time in which it had data in flight but wrote no more, as under a rate limit.",
    UNKNOWN: "In the unknown part the server went on only after small messages from the client, as under HTTP/2's flow "
    "control. The transport cannot tell which end held it back.",
}


def clients_table(file: str, count: int, rows: Sequence[Row], noun: str) -> TextTable:
    more = f"; the first {len(rows)} (--format csv lists all)" if count > len(rows) else ""
    columns: Columns = [
        (noun, "client"),
        ("connections", lambda row: whole(row["connections"])),
        ("responses", lambda row: whole(row["responses"])),
        ("size", lambda row: size(row["bytes"])),
        ("aborts", lambda row: whole(row["aborts"])),
        ("waiting", lambda row: to_the_ms(row["waiting_s"])),
        ("server", lambda row: to_the_ms(row["server_s"])),
        ("min RTT", lambda row: number(row["min_rtt_ms"], "ms")),
        ("peak queue", lambda row: number(row["peak_queue_ms"], "ms")),
        ("capacity", lambda row: number(row["capacity_mbps"], "Mb/s")),
        ("resent", lambda row: percent(row["resent_share"])),
        ("limited by", lambda row: row["limited_by"] or "-"),
    ]
    return table_of(f"{file}: {counted(count, noun)}, measured, the longest wait first{more}", rows, columns, 1, 1)


def overall_lines(clients: Sequence[Client]) -> list[str]:
    """Say where all the clients' time went, and what the table's two times are."""
    parts_us = [sum(column) for column in zip(*(client.parts_us for client in clients), strict=True)]
    if not sum(parts_us):
        return ["No connection carried a response."]
    return [
        f"Together they waited {_duration(sum(parts_us))}. {_shares(parts_us)}",
        "'waiting' is the time with data on its way, and 'server' the time in which only the server was awaited.",
    ]


def explanation(client: Client) -> list[str]:
    """Tell in sentences where one client's time went."""
    row, responses = client.row(""), client.responses()
    opened = f"{client.name} opened {counted(row['connections'], 'connection')}"
    if not responses:
        return [f"{opened}, and got no response."]
    first_us, last_us = responses[0].requested_us, max(response.end_us for response in responses)
    total_us = sum(client.parts_us)
    lines = [
        f"{opened} and got {counted(len(responses), 'response')}, {size(row['bytes'])} in all, between "
        f"{clock_time(first_us)} and {clock_time(last_us)} UTC on {utc(first_us)[:10]}.",
        f"It waited for {_duration(total_us)}. {_shares(client.parts_us)}",
    ]
    lines += [text for cause, text in MEANINGS.items() if client.parts_us[cause] > EXPLAINED_SHARE * total_us]
    if len(responses) > 1:
        lines.append(_slowest(max(responses, key=lambda response: response.total_us)))
    if aborted := [response for response in responses if response.aborted]:
        first = aborted[0]
        when = f"at {clock_time(first.end_us)}, after {_duration(first.total_us)} and {size(first.size_bytes)}"
        which = "one response" if len(aborted) == 1 else f"{len(aborted):,} responses, the first"
        lines.append(f"It gave up on {which} {when}.")
    return [*lines, *_path_lines(row)]


def clock_time(clock_us: int) -> str:
    """Give the time of day in UTC, to the millisecond."""
    return utc(clock_us)[11:23]


def _duration(time_us: int) -> str:
    return number(time_us / 1e6, "s")


def _shares(parts_us: list[int]) -> str:
    total_us = max(1, sum(parts_us))
    ranked = sorted(zip(parts_us, CAUSES, strict=True), reverse=True)
    named = [(part_us, cause) for part_us, cause in ranked if part_us >= LEAST_NAMED_SHARE * total_us]
    phrases = [
        f"{_duration(part_us)} ({percent(part_us / total_us)}) {'to' if at else 'went to'} {cause.words}"
        for at, (part_us, cause) in enumerate(named)
    ]
    return f"Of that, {listed(phrases)}."


def _slowest(response: Response) -> str:
    return (
        f"Its slowest response, of {size(response.size_bytes)} to port {response.connection.endpoints.dport}, began at "
        f"{clock_time(response.requested_us)} and took {_duration(response.total_us)}. {_shares(response.parts_us)}"
    )


def _path_lines(row: Row) -> list[str]:
    if row["min_rtt_ms"] is None or row["resent_share"] is None:
        return []
    rate = f"carried {number(row['capacity_mbps'], 'Mb/s')}" if row["capacity_mbps"] else "did not show its rate"
    facts = [f"had a minimum RTT of {number(row['min_rtt_ms'], 'ms')}", rate]
    if row["peak_queue_ms"]:
        facts.append(f"queued for up to {number(row['peak_queue_ms'], 'ms')}")
    resent = f"{percent(row['resent_share'])} of the data" if row["resent_share"] else "nothing"
    return [f"Its path {listed(facts)}. The server resent {resent}."]
