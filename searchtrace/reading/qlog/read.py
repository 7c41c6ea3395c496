"""From a qlog's bytes to its connections, whatever the container and the dialect."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec.json import Decoder

from searchtrace.model import limits
from searchtrace.model.errors import InputError, UnknownFormatError
from searchtrace.reading.qlog import salvage, schema
from searchtrace.reading.qlog.connection import BadEventError, Connection
from searchtrace.reading.qlog.framing import Framer, members
from searchtrace.reading.qlog.salvage import UNREADABLE, Needs
from searchtrace.reading.sources.source import Source

Header = TypeVar("Header")
Handler = tuple[Callable[[Any], Any], Callable[[Connection, Any], None], type, Needs]
NO_QLOG = "it is JSON, but no qlog: it has no 'traces' with 'events', and no 'trace'. Give a QUIC stack's qlog file."
SUMMED = ("delta", "relative_to_previous_event")


def _handlers(data: type, handle: Callable[[Connection, Any], None], needs: Needs, *names: str) -> dict[str, Handler]:
    # Not strict, because older logs write numbers as strings.
    return dict.fromkeys(names, (Decoder(data, strict=False).decode, handle, data, needs))


METRICS = ("metrics_updated", "recovery_metrics_updated", "metric_update", "congestion_metric_update")
MIGRATIONS = ("migration_state_updated", "connection_migration")
HANDLERS = {
    **_handlers(schema.Packet, Connection.on_sent, salvage.of_sent, "packet_sent"),
    **_handlers(schema.Packet, Connection.on_received, salvage.of_received, "packet_received"),
    **_handlers(schema.Packet, Connection.on_lost, salvage.of_lost, "packet_lost", "packets_lost"),
    **_handlers(schema.Metrics, Connection.on_metrics, salvage.of_metrics, *METRICS),
    **_handlers(schema.State, Connection.on_state, salvage.of_nothing, "congestion_state_updated"),
    **_handlers(schema.State, Connection.on_migration, salvage.of_nothing, *MIGRATIONS),
    **_handlers(schema.Datagram, Connection.on_datagram_sent, salvage.of_nothing, "datagram_sent"),
    **_handlers(schema.Datagram, Connection.on_datagram_received, salvage.of_nothing, "datagram_received"),
    **_handlers(schema.Parameters, Connection.on_parameters, salvage.of_parameters, "parameters_set"),
    **_handlers(schema.Started, Connection.on_started, salvage.of_nothing, "connection_started"),
}
UNTIMED = (schema.Datagram, schema.Parameters, schema.Started)  # When these came does not matter.


@lru_cache(maxsize=1024)
def _handler(name: str) -> Handler | None:
    return HANDLERS.get(name.rpartition(":")[2].lower())


class Dialect(NamedTuple):
    """What must be known of a trace before its events can be read."""

    columns: tuple[str, ...]
    time_format: str
    reference_time: float

    @classmethod
    def of(cls, header: schema.TraceHeader) -> "Dialect":
        columns, clock = tuple(name.lower() for name in header.event_fields), header.common_fields or schema.Clock()
        time_format = (clock.time_format or "").lower()
        if not time_format and "relative_time" in columns:
            time_format = "relative"
        return cls(columns, "delta" if "delta_time" in columns else time_format, clock.reference_time or 0.0)

    def time_of(self, event: schema.Event, time: float, previous: float) -> float:
        """On the trace's clock, whatever format the event names for itself."""
        time_format = (event.time_format or self.time_format).lower()
        if time_format in SUMMED:
            return previous + time
        origin = self.reference_time if self.time_format == "relative" else 0.0
        if time_format == "relative":
            return time + ((event.reference_time or self.reference_time) - origin)
        return time - origin if time_format == "absolute" else time

    def needs(self, event: schema.Event) -> Iterator[str]:
        yield ""
        if not (event.name or event.type):
            yield from (".name", ".type")
        handler = _handler(event.name or event.type)
        if (handler and handler[2] not in UNTIMED) or (event.time_format or self.time_format).lower() in SUMMED:
            yield from (".time", ".time_format", ".group_id")


@dataclass
class Log:
    follower: type[Connection] = Connection  # What each of its connections is made as
    connections: list[Connection] = field(default_factory=list)
    dialects: list[Dialect] = field(default_factory=list)  # For each trace, from its whole header
    misread: bool = False  # A trace's header went on after its events, and changed their meaning.
    events: int = 0
    cut: bool = False


def read_qlog(source: Source, follower: type[Connection] = Connection) -> Log:
    log = _read(source, [], follower)
    return _read(source, log.dialects, follower) if log.misread else log


def _read(source: Source, known: list[Dialect], follower: type[Connection]) -> Log:
    log = Log(follower)
    with source.open() as stream:
        try:
            _read_traces(Framer(stream.read), log, known)
        except InputError as error:
            if not stream.damage:
                raise type(error)(f"{source.name}: {error}") from None
    if stream.damage:
        raise InputError(f"{source.name}: damaged after event {log.events:,}: {stream.damage}. Copy it again.")
    log.cut |= stream.cut
    return log


def _read_traces(framer: Framer, log: Log, known: list[Dialect]) -> None:
    text, has_events = framer.outside()
    if framer.cut:
        raise InputError(
            "the JSON is cut off before its first event. Let the program close its log, and copy it again."
        )
    if not has_events:
        file = _header(text, schema.FileHeader)
        if file.trace is None:
            raise UnknownFormatError(NO_QLOG)
        trace = _Trace(log, Dialect.of(file.trace))
        trace.read(framer.events(), in_list=False)
        trace.finish(file.trace, file.title)
    else:
        title = _header(text + b"]}]}", schema.FileHeader).title
    while has_events:
        opening = members(text)[1]
        header = _header(opening + b"]}", schema.TraceHeader)
        trace = _Trace(log, known[len(log.dialects)] if len(log.dialects) < len(known) else Dialect.of(header))
        trace.read(framer.events(), in_list=True)
        text, has_events = (b"", False) if framer.cut else framer.outside()
        trace.finish(_header(opening + (members(text)[0] or b"]}"), schema.TraceHeader), title)
    log.cut = framer.cut
    if not framer.cut and framer.has_more():
        raise InputError("more follows the end of the JSON document. Keep each log in a file of its own.")


def _header(text: bytes, kind: type[Header]) -> Header:
    text = salvage.as_json(text)
    try:
        msgspec.json.decode(text, type=msgspec.Raw)  # Damaged JSON is more than an odd value.
        header: Header = salvage.salvage(text, kind, salvage.of_file if kind is schema.FileHeader else salvage.of_trace)
        return header
    except UNREADABLE as error:
        raise InputError(f"the qlog's header cannot be read: {error}. Mend it, or copy the log again.") from None


class _Trace:
    """Hands each event of one trace to its connection."""

    def __init__(self, log: Log, dialect: Dialect) -> None:
        self._log, self._dialect = log, dialect
        self._connections: dict[Any, Connection] = {}
        self._count, self._clock, self._lacks_columns = 0, 0.0, False
        if len(dialect.columns) > limits.QLOG_DEPTH or len(log.dialects) >= limits.QLOG_CONNECTIONS:
            raise InputError("it has more traces or event_fields than the limits allow. Split the log by connection.")

    def read(self, runs: Iterator[bytes], in_list: bool) -> None:
        for run in runs:
            run = run.lstrip(b", \t\r\n")
            if run.startswith(b"[") and not self._dialect.columns:
                self._lacks_columns = True
            else:
                self._follow(self._decode(run, in_list))

    def _decode(self, run: bytes, in_list: bool) -> list[schema.Event]:
        one, many = _decoders(self._dialect.columns if run.startswith(b"[") else ())
        try:
            return many.decode(b"[%b]" % run) if in_list else one.decode_lines(run)
        except UNREADABLE:
            return self._salvage(salvage.as_json(run), in_list, one)

    def _salvage(self, run: bytes, in_list: bool, one: Decoder[schema.Event]) -> list[schema.Event]:
        """Goes through the run again, event by event."""
        place, events = self._count, []
        try:
            raws = salvage.ITEMS.decode(b"[%b]" % run) if in_list else RAW.decode_lines(run)
        except UNREADABLE as own:
            at = int(found[1]) if (found := re.search(r"byte (\d+)", str(own))) else len(run)
            near = b" ".join(run[max(0, at - 60) : at + 20].split()).decode(errors="replace")
            raise InputError(
                f"the JSON is damaged after event {place:,}, near {near!r}. Mend it, or copy it again."
            ) from None
        try:
            for raw in raws:
                place += 1
                try:
                    events.append(one.decode(raw))
                except UNREADABLE:
                    events.append(salvage.salvage(self._as_object(raw), schema.Event, self._dialect.needs))
        except UNREADABLE as error:
            raise InputError(f"event {place:,} has a bad value: {error}. Mend or remove that event.") from None
        return events

    def _as_object(self, event: msgspec.Raw) -> bytes:
        if not (text := bytes(event)).startswith(b"["):
            return text
        names = (schema.COLUMNS.get(name, "") for name in self._dialect.columns)
        return msgspec.json.encode(dict(zip(names, salvage.ITEMS.decode(text), strict=False)))

    def _follow(self, events: list[schema.Event]) -> None:
        """Runs for every event of a log of gigabytes, so it keeps to local names."""
        place, clock, sums_times = self._count, self._clock, self._dialect.time_format in SUMMED
        group, connection = None, self._connections.get(None)
        try:
            for event in events:
                place += 1
                time = event.time
                if time is not None:
                    if sums_times or event.time_format:
                        time = self._dialect.time_of(event, time, clock)
                    clock = time
                handler = _handler(event.name or event.type)
                if handler is None:
                    if event.trace is not schema.NO_DATA and not (event.name or event.type):
                        raise InputError(f"event {place:,} is a second header. Keep each log in a file of its own.")
                    continue
                if time is None:
                    if handler[2] not in UNTIMED:
                        raise BadEventError("it has no time")
                    if connection is None:
                        continue  # No connection has begun that it could belong to.
                    time = connection.now
                if connection is None or event.group_id != group:
                    group = event.group_id
                    connection = self._connection(group, time)
                connection.place = place
                if time > connection.now:
                    if time > connection.latest:
                        raise BadEventError(f"its time, {time:g}, is too far from the connection's first event")
                    connection.now = time
                try:
                    data = handler[0](event.data)
                except UNREADABLE:
                    data = salvage.salvage(event.data, handler[2], handler[3])
                handler[1](connection, data)
        except (*UNREADABLE, BadEventError) as error:
            what = f"event {place:,} ({(event.name or event.type)[-40:]!r})"
            raise InputError(f"{what} has a bad value: {error}. Mend or remove that event.") from None
        self._log.events += len(events)
        self._count, self._clock = place, clock

    def _connection(self, group: Any, time: float) -> Connection:
        key = None if group is None else str(group)
        if key not in self._connections:
            if len(self._log.connections) >= limits.QLOG_CONNECTIONS:
                raise InputError(f"it has over {limits.QLOG_CONNECTIONS:,} connections, the limit. Split the log.")
            self._connections[key] = self._log.follower(time)
            self._log.connections.append(self._connections[key])
        return self._connections[key]

    def finish(self, header: schema.TraceHeader, file_title: str | None) -> None:
        dialect = Dialect.of(header)
        if self._lacks_columns and not dialect.columns:
            raise InputError("its events are lists, and no 'event_fields' names their columns. Add that to the trace.")
        self._log.dialects.append(dialect)
        self._log.misread |= dialect != self._dialect
        units = header.configuration.time_units.lower() if header.configuration else "ms"
        if units not in ("ms", "us"):
            raise InputError(f"time_units is {units[:20]!r}, and a qlog has 'ms' or 'us'. Mend that value.")
        names = file_title, header.title, header.vantage_point and header.vantage_point.name
        for connection in self._connections.values():
            connection.unit_us = 1 if units == "us" else 1000
            connection.writer = " ".join(name.lower() for name in names if name)


RAW = Decoder(msgspec.Raw)


@lru_cache(maxsize=16)
def _decoders(columns: tuple[str, ...]) -> tuple[Decoder[schema.Event], Decoder[list[schema.Event]]]:
    """For one event, and for a list of them."""
    event: Any = schema.event_as_array(columns) if columns else schema.Event
    return Decoder(event, strict=False), Decoder(list[event], strict=False)
