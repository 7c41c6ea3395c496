"""Reads a record that does not fit the schema, field by field. Only a bad value that the replay would use is an error.

The `of_` functions say which those are. Records that fit never come here, so this need not be fast.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import Any, get_args

from msgspec import DecodeError, Raw, Struct, ValidationError, structs
from msgspec.json import Decoder

from searchtrace.reading.qlog import schema
from searchtrace.reading.qlog.connection import APPLICATION, NO_HEADER, SPACES

UNREADABLE = (DecodeError, UnicodeDecodeError)
Faults = dict[str, str]  # What is wrong, by the field's path, such as ".frames[0].offset"
Needs = Callable[[Any], Iterator[str]]  # The paths that are used, given what could be read
MEMBERS, ITEMS = Decoder(dict[str, Raw]), Decoder(list[Raw])
STRING_OR_NO_NUMBER = re.compile(rb'"(?:[^"\\]|\\.)*"?|(-?(?:Infinity|inf|NaN|nan))\b')


def as_json(text: bytes) -> bytes:
    """Python and C write infinity and NaN as bare words, which JSON lacks. As strings they are only odd values."""
    text = re.sub(rb"(?i)\\ud[89a-f]", rb"\\u00", text)  # msgspec refuses half of a surrogate pair.
    return STRING_OR_NO_NUMBER.sub(lambda found: b'"%b"' % found[1] if found[1] else found[0], text)


def salvage(text: bytes | Raw, kind: type, needs: Needs) -> Any:
    faults: Faults = {}
    found = _value(text, kind, "", faults) or kind()
    for path in needs(found):
        if path in faults:
            raise ValidationError(f"{faults[path]} - at `${path}`")
    return found


@cache
def _decoder(kind: Any) -> Decoder[Any]:
    return Decoder(kind, strict=False)


@cache
def _fields(kind: type[Struct]) -> dict[str, Any]:
    return {field.name: field.type for field in structs.fields(kind)}


def _value(text: bytes | Raw, kind: Any, path: str, faults: Faults) -> Any:
    """None if nothing of it can be read."""
    try:
        return _decoder(kind).decode(text)
    except UNREADABLE as error:
        fault = str(error)
    for shape in (kind, *get_args(kind)):
        try:
            if shape == list[schema.Frame]:
                frames = enumerate(ITEMS.decode(text))
                return [_value(item, schema.Frame, f"{path}[{at}]", faults) or schema.Frame() for at, item in frames]
            if isinstance(shape, type) and issubclass(shape, Struct):
                members, fields = MEMBERS.decode(text), _fields(shape)
                read = {
                    key: _value(members[key], fields[key], f"{path}.{key}", faults) for key in fields & members.keys()
                }
                return shape(**{key: value for key, value in read.items() if value is not None})
        except UNREADABLE:
            break
    faults[path] = fault
    return None


def _first_of(*spellings: tuple[str, Any]) -> Iterator[str]:
    """Other names for one value. A bad one matters only if none of them is good."""
    if all(value in (None, "") for _, value in spellings):
        yield from (path for path, _ in spellings)


def _space(packet: schema.Packet) -> int | None:
    return SPACES.get(((packet.header or NO_HEADER).packet_type or packet.packet_type or packet.type).lower())


def _type(packet: schema.Packet) -> Iterator[str]:
    yield ""
    yield from _first_of(
        (".header", None),
        (".header.packet_type", (packet.header or NO_HEADER).packet_type),
        (".packet_type", packet.packet_type),
        (".type", packet.type),
    )


def _number(packet: schema.Packet, *others: tuple[str, Any]) -> Iterator[str]:
    in_header = (packet.header or NO_HEADER).packet_number
    yield from _first_of((".header.packet_number", in_header), (".packet_number", packet.packet_number), *others)


def _frames(packet: schema.Packet, of_frame: Callable[[schema.Frame, str], Iterator[str]]) -> Iterator[str]:
    yield ".frames"
    for at, frame in enumerate(packet.frames or ()):
        for path in ("", *_first_of((".frame_type", frame.frame_type), (".acked_ranges", frame.acked_ranges))):
            yield f".frames[{at}]{path}"
        yield from (f".frames[{at}]{path}" for path in of_frame(frame, str(frame.frame_type).lower()))


def _length(frame: schema.Frame) -> Iterator[str]:
    raw = frame.raw or schema.Lengths()
    yield from _first_of(
        (".length", frame.length),
        (".raw", None),
        (".raw.payload_length", raw.payload_length),
        (".raw.length", raw.length),
    )


def _sent_frame(frame: schema.Frame, name: str) -> Iterator[str]:
    if name == "stream":
        yield from (".offset", *_length(frame), *_first_of((".stream_id", frame.stream_id), (".id", frame.id)))


def _received_frame(frame: schema.Frame, name: str) -> Iterator[str]:
    if name == "stream":
        yield from _length(frame)  # It tells which end sends.
    elif frame.acked_ranges or name in schema.ACK_FRAMES:
        yield from (".acked_ranges", ".ack_delay", *_first_of((".ce", frame.ce), (".ecn_ce", frame.ecn_ce)))


def of_sent(packet: schema.Packet) -> Iterator[str]:
    yield from _type(packet)
    if _space(packet) is not None:
        yield from (*_number(packet), *_frames(packet, _sent_frame))
    if _space(packet) == APPLICATION:
        header, raw = packet.header or NO_HEADER, packet.raw or schema.Lengths()
        yield from _first_of(
            (".raw.length", raw.length), (".header.packet_size", header.packet_size), (".header.length", header.length)
        )


def of_received(packet: schema.Packet) -> Iterator[str]:
    yield from _type(packet)
    if _space(packet) is not None:
        yield from _frames(packet, _received_frame)


def of_lost(packet: schema.Packet) -> Iterator[str]:
    yield from _type(packet)
    if _space(packet) == APPLICATION:
        yield from _number(packet, (".largest_lost_packet_num", packet.largest_lost_packet_num))


def of_metrics(metrics: schema.Metrics) -> Iterator[str]:
    """Not the threshold: stacks write "not set" as -1, as "inf" and in other ways."""
    return _first_of(*((f".{name}", getattr(metrics, name)) for name in ("congestion_window", "cwnd", "current_cwnd")))


def of_parameters(parameters: schema.Parameters) -> Iterator[str]:
    if parameters.is_remote:
        yield from (".max_ack_delay", ".ack_delay_exponent")


def of_trace(_: schema.TraceHeader) -> Iterator[str]:
    yield from ("", ".event_fields", ".configuration.time_units", ".common_fields.time_format")


def of_file(file: schema.FileHeader) -> Iterator[str]:
    yield ""
    if file.trace:
        yield from (f".trace{path}" for path in of_trace(file.trace))


def of_nothing(_: Any) -> Iterator[str]:
    return iter(())
