"""The parts of a qlog that are read, under every name that the stacks give them. msgspec skips the rest."""

import re
from functools import lru_cache
from typing import Annotated, Any, Literal, NamedTuple

from msgspec import Meta, Raw, Struct, defstruct, structs

from searchtrace.model import limits

Number = Annotated[int, Meta(ge=0, lt=1 << 62)]  # QUIC's own range
Size = Annotated[int, Meta(ge=0, le=limits.PAYLOAD_BYTES)]
Offset = Annotated[int, Meta(ge=0, le=1 << 48)]
Time = Annotated[float, Meta(ge=-1e17, le=1e17)]  # This also keeps out "nan".
Amount = Annotated[float, Meta(ge=0, le=2.0**64)]  # 2^64 - 1 stands for "not set".
Range = Annotated[list[Number], Meta(min_length=1, max_length=2)]
Port = Annotated[int, Meta(ge=0, le=65535)]
NO_DATA = Raw(b"{}")
ACK_FRAMES = {"ack", "ack_ecn", "ack_receive_timestamps", "ack_extended"}

Phase = Literal["slow-start", "conservative", "limited", "left", "unknown"]
# By the name in lower case, with only its letters and digits
PHASES: dict[Phase, str] = {
    "slow-start": r"slowstart|hystart|startup",
    "conservative": r"conservativeslowstart|(hystart)?css",
    "limited": r"app(lication)?limited",
    "left": r"(congestion)?avoidance|steady|(fast|loss)?recovery(start)?|persistentcongestion"
    r"|drain|probe(bw|rtt).*",
}
CONTROLLER = re.compile(r"^(bbr(v?\d)?|cubic|(new)?reno)")
OF_BBR = re.compile(r"bbr|startup|drain|probe(bw|rtt)")
OF_LATER_BBR = re.compile(r"bbrv?[2-9]|.*probebw.")  # Only they divide ProbeBW into named phases.


class Part(Struct, gc=False):
    """None of these can be in a cycle, so the garbage collector need not visit millions of them."""


class Event(Part):
    time: Time | None = None
    name: str = ""
    type: str = ""  # The name, where the category stands apart
    data: Raw = NO_DATA  # Decoded once the name says what it holds
    group_id: Any = None
    trace: Raw = NO_DATA  # Only a header has this.
    time_format: str | None = None  # These two stand in for the trace's.
    reference_time: Time | None = None


COLUMNS = {
    **dict.fromkeys(("time", "relative_time", "delta_time"), "time"),
    **dict.fromkeys(("event", "event_type", "name"), "name"),
    **{name: name for name in ("data", "group_id", "time_format", "reference_time")},
}


def event_as_array(columns: tuple[str, ...]) -> type:
    """An Event of the older dialect: a list, with these columns."""
    unplaced = {field.name: (field.name, field.type, field.default) for field in structs.fields(Event)}
    placed = [unplaced.pop(COLUMNS.get(name, ""), (f"unused{at}", Raw, NO_DATA)) for at, name in enumerate(columns)]
    absent = {name: default for name, _, default in unplaced.values()}
    return defstruct("Event", placed, bases=(Part,), namespace=absent, array_like=True)


class Lengths(Part):
    length: Size | None = None
    payload_length: Size | None = None


class Frame(Part):
    frame_type: str | int = ""
    stream_id: Number | None = None
    id: Any = None
    offset: Offset = 0
    length: Size | None = None
    raw: Lengths | None = None
    acked_ranges: Annotated[list[Range], Meta(max_length=limits.QLOG_ACK_RANGES)] | None = None
    ack_delay: Time | None = None
    ce: Number | None = None
    ecn_ce: Number | None = None


class Header(Part):
    packet_type: str = ""
    packet_number: Number | None = None
    packet_size: Size | None = None
    length: Size | None = None


class Packet(Part):
    """Sent, received or lost."""

    header: Header | None = None
    packet_type: str = ""
    type: str = ""
    packet_number: Number | None = None
    largest_lost_packet_num: Number | None = None  # mvfst names no other
    raw: Lengths | None = None
    frames: list[Frame] | None = None
    send_at_time: Any = None  # Only quiche writes it.


class Count(Part):
    total: Number = 0


class Metrics(Part):
    congestion_window: Amount | None = None
    cwnd: Amount | None = None
    current_cwnd: Amount | None = None
    ssthresh: Amount | None = None
    cf_lost_packets: Count | None = None
    state: str | None = None  # mvfst logs it here.


class State(Part):
    new: str | int | None = None


class Parameters(Part):
    owner: str = ""
    initiator: str = ""
    max_ack_delay: Amount | None = None
    ack_delay_exponent: Annotated[int, Meta(ge=0, le=20)] | None = None

    @property
    def is_remote(self) -> bool:
        return "remote" in (self.owner.lower(), self.initiator.lower())


class Address(Part):
    ip: str | None = None
    port: Port | None = None


class End(Address):
    ip_v4: str | None = None
    port_v4: Port | None = None
    ip_v6: str | None = None
    port_v6: Port | None = None
    address_v4: Address | None = None
    address_v6: Address | None = None

    def addresses(self) -> list[Address]:
        spellings = (
            self.address_v4,
            self.address_v6,
            Address(self.ip_v4, self.port_v4),
            Address(self.ip_v6, self.port_v6),
        )
        return [address for address in (*spellings, self) if address and address.ip]


class Started(Part):
    local: End | None = None
    remote: End | None = None
    # The same, in older logs
    src_ip: str | None = None
    src_port: Port | None = None
    dst_ip: str | None = None
    dst_port: Port | None = None


class Datagram(Part):
    """picoquic logs the peer's address here, whenever it differs from the last."""

    addr_from: End | None = None
    addr_to: End | None = None


class Named(Part):
    name: str | None = None


class Clock(Part):
    time_units: str = "ms"
    time_format: str | None = None
    reference_time: Time | None = None


class TraceHeader(Part):
    title: str | None = None
    vantage_point: Named | None = None
    event_fields: tuple[str, ...] = ()
    configuration: Clock | None = None
    common_fields: Clock | None = None


class FileHeader(Part):
    title: str | None = None
    trace: TraceHeader | None = None  # Of a file of records


class Meaning(NamedTuple):
    phase: Phase
    bbr_version: int  # 0 for another controller, and 2 for any version after the first


@lru_cache(maxsize=256)
def meaning_of(state: str) -> Meaning:
    """Say what a stack's name for a congestion state means."""
    name = re.sub(r"[\W_]", "", state.lower())
    bare = CONTROLLER.sub("", name)
    phase: Phase = next((phase for phase, names in PHASES.items() if re.fullmatch(names, bare)), "unknown")
    return Meaning(phase, 2 if OF_LATER_BBR.match(name) else 1 if OF_BBR.match(name) else 0)
