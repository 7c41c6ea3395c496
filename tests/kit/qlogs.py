"""A QUIC download with round numbers, as qlog events, and the containers that hold them."""

import json
from itertools import pairwise

ZERO_MS, RTT_MS, PAYLOAD, PACKET = 1000, 100, 1000, 1200


def event(time_ms, name, **data):
    return {"time": ZERO_MS + time_ms, "name": f"quic:{name}", "data": data}


def packet(time_ms, name, number, *frames, kind="1RTT"):
    header = {"packet_type": kind, "packet_number": number}
    return event(time_ms, name, header=header, raw={"length": PACKET}, frames=list(frames))


def sent(time_ms, number, piece=None):
    """`piece` is which 1,000 bytes of the stream it carries."""
    offset = PAYLOAD * (number if piece is None else piece)
    frame = {"frame_type": "stream", "stream_id": 0, "offset": offset, "length": PAYLOAD}
    return packet(time_ms, "packet_sent", number, frame)


def ack(time_ms, *ranges, kind="1RTT", **more):
    return packet(time_ms, "packet_received", 0, {"frame_type": "ack", "acked_ranges": ranges, **more}, kind=kind)


def window(time_ms, packets, **more):
    return event(time_ms, "recovery_metrics_updated", congestion_window=packets * PACKET, **more)


def state(time_ms, name):
    return event(time_ms, "congestion_state_updated", new=name)


def given_up(time_ms, number):
    return event(time_ms, "packet_lost", header={"packet_type": "1RTT", "packet_number": number})


def download(packets=70, lost=(), effects_first=False):
    """Ten packets at time zero. An ACK for each two comes 100 ms after them, or 0.5 ms after the last, and frees four.

    So the rounds' ACKs are at 100 to 102 ms, 200 to 204.5 ms and 300 to 309.5 ms. The first ACK past a lost packet
    gives it up and halves the window, and nothing more is sent.
    """
    events = [packet(-50, "packet_sent", 0, {"frame_type": "crypto"}, kind="handshake"), window(-50, 10)]
    events += [sent(0, number) for number in range(10)]
    sent_ms, size, now_ms, is_cut = [0] * 10, 10, 0, False
    for last in range(1, packets, 2):
        if last >= len(sent_ms):
            break
        now_ms = max(now_ms + 0.5, sent_ms[last] + RTT_MS)
        edges = [-1, *(number for number in lost if number < last), last + 1]
        ranges = [[low + 1, high - 1] for low, high in pairwise(edges)]
        effects = [given_up(now_ms, number) for number in lost if number == last - 1]
        size = size if is_cut else size // 2 if effects else size + 2
        is_cut |= bool(effects)
        effects.append(window(now_ms, size))
        events += [*effects, ack(now_ms, *ranges)] if effects_first else [ack(now_ms, *ranges), *effects]
        for _ in range(0 if is_cut else min(4, packets - len(sent_ms))):
            events.append(sent(now_ms, len(sent_ms)))
            sent_ms.append(now_ms)
    return events


def document(*traces, **options):
    listed = [trace if isinstance(trace, dict) else {"events": trace} for trace in traces]
    return json.dumps({"qlog_version": "0.3", "traces": listed}, **options).encode()


def records(events, start="\x1e", **options):
    header = {"qlog_version": "0.3", "trace": {"vantage_point": {"type": "server"}}}
    return "".join(f"{start}{json.dumps(record, **options)}\n" for record in (header, *events)).encode()


def arrays(events):
    """The oldest dialect at its oddest: upper case, microseconds, numbers as strings, and the header last."""
    times_us = [round(1000 * item["time"]) for item in events]
    rows = [
        [
            str(time_us - before_us),
            "TRANSPORT",
            item["name"][5:].upper(),
            json.loads(json.dumps(item["data"]), parse_int=str),
        ]
        for item, time_us, before_us in zip(events, times_us, [0, *times_us], strict=False)
    ]
    columns = ["delta_time", "CATEGORY", "EVENT_TYPE", "DATA"]
    return document({"events": [*rows, []], "event_fields": columns, "configuration": {"time_units": "us"}})


FORMS = (document, records, arrays)
