"""The table of connections, updated a batch at a time with no Python work per connection."""

import ipaddress
from typing import NamedTuple

import numpy as np

from searchtrace.model import limits
from searchtrace.model.arrays import Array, previous, run_starts
from searchtrace.model.errors import InputError
from searchtrace.model.trace import Endpoints
from searchtrace.reading.capture.headers import ACK, FIN, RST, SYN, HeaderBatch

BULK_BYTES = 30_000  # Two initial windows: less than this is an exchange, not a transfer
CHATTER_BYTES = 200  # Packets up to this size do not count as a transfer's activity
FAST_OPEN_BYTES = 10_000  # A SYN-ACK may acknowledge this much data in the SYN
UNSEEN, SYN_SEEN, SYN_ACK_SEEN, CLOSED = range(4)
MAPPED = bytes(10) + b"\xff\xff"  # How an IPv4 address begins in its IPv6 form
NEVER_NS = np.iinfo(np.int64).max

# Pairs are indexed by a packet's `forward`: [1] is the end that sends the forward packets.
CONNECTION = np.dtype(
    [
        ("key", "u8"),
        ("first_frame", "i8"),
        ("last_frame", "i8"),
        ("first_ns", "i8"),
        ("last_ns", "i8"),
        ("busy_from_ns", "i8"),
        ("busy_until_ns", "i8"),
        ("payload", "i8", 2),
        ("busy_payload", "i8", 2),  # In packets that are more than chatter
        ("packets", "i8", 2),
        ("address", "u1", (2, 16)),
        ("port", "u2", 2),
        ("client_isn", "u4"),
        ("client", "u1"),  # Which end opened it, if it has_syn
        ("state", "u1"),
        ("has_syn", "?"),
    ]
)


def endpoints_of(connection: Array, sender: int) -> Endpoints:
    def host(end: int) -> str:
        address = connection["address"][end].tobytes()
        return ".".join(map(str, address[12:])) if address[:12] == MAPPED else str(ipaddress.IPv6Address(address))

    ports = connection["port"].tolist()
    return Endpoints(host(sender), ports[sender], host(1 - sender), ports[1 - sender])


def sizes(connections: Array) -> Array:
    """Payload in the heavier direction."""
    heavier: Array = np.maximum(connections["payload"][:, 0], connections["payload"][:, 1])
    return heavier


class ConnectionTable:
    def __init__(self) -> None:
        self._room = np.zeros(64, CONNECTION)
        self._count = 0
        self.forgotten = 0
        # The newest connection of each 4-tuple, sorted by key
        self._keys, self._latest = np.zeros(0, np.uint64), np.zeros(0, np.int64)

    @property
    def rows(self) -> Array:
        return self._room[: self._count]

    def add(self, batch: HeaderBatch) -> None:
        if not len(batch):
            return
        order = batch.key.argsort(kind="stable")
        key = batch.key[order]
        new_tuple = run_starts(key)
        events = np.flatnonzero(batch.flags[order] & (SYN | FIN | RST))
        state, isn, opens = self._follow_handshakes(batch, order[events])
        begins = new_tuple.copy()
        begins[events[opens]] = True
        starts = np.flatnonzero(begins)

        row = np.where(new_tuple[starts], self._find(key[starts]), -1)
        row[starts.searchsorted(events[opens])] = -1
        fresh = np.flatnonzero(row < 0)
        row[fresh] = self._append(batch, order[starts[fresh]])

        rows, time_ns = self.rows, batch.time_ns[order]
        payload, forward = batch.payload[order], batch.forward[order]
        busy, ends = payload > CHATTER_BYTES, np.append(starts[1:], len(order))
        rows["last_frame"][row] = batch.frame[order[ends - 1]]
        for name, extreme, values in (
            ("first_ns", np.minimum, time_ns),
            ("last_ns", np.maximum, time_ns),
            ("busy_from_ns", np.minimum, np.where(busy, time_ns, NEVER_NS)),
            ("busy_until_ns", np.maximum, time_ns * busy),
        ):
            rows[name][row] = extreme(rows[name][row], extreme.reduceat(values, starts))
        busy_payload = payload * busy
        for name, total, sent_forward in (
            ("busy_payload", np.add.reduceat(busy_payload, starts), np.add.reduceat(busy_payload * forward, starts)),
            ("payload", np.add.reduceat(payload, starts), np.add.reduceat(payload * forward, starts)),
            ("packets", ends - starts, np.add.reduceat(forward, starts, dtype=np.int64)),
        ):
            rows[name][row] += np.column_stack([total - sent_forward, sent_forward])
        event_row = row[starts.searchsorted(events, "right") - 1]
        rows["state"][event_row], rows["client_isn"][event_row] = state, isn
        is_syn = state != CLOSED
        rows["has_syn"][event_row[is_syn]] = True
        rows["client"][event_row[is_syn]] = (forward[events] == (state == SYN_SEEN))[is_syn]
        if self._count > limits.CONNECTIONS:
            self._forget_short_connections()

    def _find(self, keys: Array) -> Array:
        """The newest row of each key, or -1."""
        if not len(self._keys):
            return np.full(len(keys), -1)
        at = np.minimum(self._keys.searchsorted(keys), len(self._keys) - 1)
        return np.where(self._keys[at] == keys, self._latest[at], -1)

    def _follow_handshakes(self, batch: HeaderBatch, events: Array) -> tuple[Array, Array, Array]:
        """For SYN, FIN and RST packets in key order: the state after each, and whether it opens anew."""
        flags, header, key = batch.flags[events], batch.header.take(events), batch.key[events]
        state = np.where(flags & SYN, np.where(flags & ACK, SYN_ACK_SEEN, SYN_SEEN), CLOSED)
        isn = np.where(flags & ACK, header["ack"] - np.uint32(1), header["seq"]).astype(np.uint32)
        state_before, isn_before = previous(state, UNSEEN), previous(isn, 0)
        first = np.flatnonzero(run_starts(key))
        row = self._find(key[first])
        state_before[first] = np.where(row >= 0, self._room["state"][row], UNSEEN)
        isn_before[first] = self._room["client_isn"][row]
        slack = FAST_OPEN_BYTES * ((state == SYN_ACK_SEEN) | (state_before == SYN_ACK_SEEN))
        same_isn = np.abs((isn - isn_before).view(np.int32).astype(np.int64)) <= slack
        repeats = same_isn & (state_before != UNSEEN) & (state_before != CLOSED)
        return state, isn, (state != CLOSED) & ~repeats

    def _append(self, batch: HeaderBatch, first: Array) -> Array:
        """New rows for the connections that begin with these packets, which are in key order."""
        row = np.arange(self._count, self._count + len(first))
        if not len(first):
            return row
        new = np.zeros(len(first), CONNECTION)
        new["key"], new["first_frame"] = batch.key[first], batch.frame[first]
        new["first_ns"] = new["busy_from_ns"] = NEVER_NS
        header, forward = batch.header.take(first), batch.forward[first]
        new["address"], new["port"] = (
            batch.addresses(first),
            np.column_stack([header["sport"], header["dport"]]),
        )
        for pair in ("address", "port"):
            new[pair][forward] = new[pair][forward, ::-1]
        if row[-1] >= len(self._room):
            self._room = np.concatenate([self.rows, np.zeros(self._count // 2 + len(new), CONNECTION)])
        self._room[row[0] : row[-1] + 1] = new
        self._count += len(new)
        self._index(np.concatenate([self._keys, new["key"]]), np.concatenate([self._latest, row]))
        return row

    def _index(self, keys: Array, rows: Array) -> None:
        """Keep the last row given for each key."""
        order = keys.argsort(kind="stable")
        last = order[np.append(run_starts(keys[order])[1:], True)]
        self._keys, self._latest = keys[last], rows[last]

    def _forget_short_connections(self) -> None:
        """Keep every transfer, and of the rest the newest and those that got furthest and are still open."""
        rows, share = self.rows, limits.CONNECTIONS // 4
        keep = sizes(rows) >= BULK_BYTES
        if np.count_nonzero(keep) > 2 * share:
            raise InputError(
                f"The capture is past the limit of {2 * share:,} transfers among {limits.CONNECTIONS:,} "
                "connections. Filter it first: tcpdump -r IN -w OUT 'host ADDRESS'."
            )
        is_open, packets = rows["state"] != CLOSED, rows["packets"][:, 0] + rows["packets"][:, 1]
        keep[(rows["last_frame"] * is_open).argsort(kind="stable")[-share:]] = True
        keep[(packets * (is_open & ~keep)).argsort(kind="stable")[-share // 2 :]] = True
        kept = rows.compress(keep)
        self.forgotten += self._count - len(kept)
        self._room[: len(kept)], self._count = kept, len(kept)
        survives = keep[self._latest]
        self._keys, self._latest = self._keys[survives], (np.cumsum(keep) - 1)[self._latest[survives]]


class Directions(NamedTuple):
    """The flows of a capture are each connection's heavier direction, and the other one if it too is a transfer.

    Each fact has a column, in order of the connections. A lesser direction follows its heavier one.
    """

    connection: Array
    sender: Array  # Which end of the connection
    size_bytes: Array
    is_lesser: Array
    reverse: Array  # The flow that goes the other way, or -1


def served_directions(connections: Array) -> Directions:
    """Give each connection one flow, from the end that accepted it. With no handshake, it is the heavier direction."""
    payload, rows = connections["payload"], np.arange(len(connections))
    sender = np.where(connections["has_syn"], 1 - connections["client"], payload.argmax(axis=1)).astype(np.int8)
    return Directions(rows, sender, payload[rows, sender], np.zeros(len(rows), bool), np.full(len(rows), -1))


def directions_of(connections: Array) -> Directions:
    payload, packets = connections["payload"], connections["packets"]
    heavier = np.where(payload[:, 0] == payload[:, 1], packets[:, 1] > packets[:, 0], payload[:, 1] > payload[:, 0])
    # Small packets do not count, or the receipts that a long ssh download draws would pass for an upload.
    both_ways = np.where(heavier, connections["busy_payload"][:, 0], connections["busy_payload"][:, 1]) >= BULK_BYTES
    connection = np.repeat(np.arange(len(connections)), 1 + both_ways)
    is_lesser = np.diff(connection, prepend=-1) == 0
    sender = (heavier[connection] ^ is_lesser).astype(np.int8)
    reverse = np.where(both_ways[connection], np.arange(len(connection)) + np.where(is_lesser, -1, 1), -1)
    return Directions(connection, sender, payload[connection, sender], is_lesser, reverse)
