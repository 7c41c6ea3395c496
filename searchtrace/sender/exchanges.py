"""Follows what a client and its server say to each other, and cuts it into requests and responses.

Only sizes and times are used. Data from the client is a request, unless it has the size of one of HTTP/2's control
frames. All that the server then sends is the response, however often it pauses. A request begins a new response once
the last one has been acknowledged; an earlier request joins that one, because their replies overlap.

TLS's handshake looks like a first exchange, and is dropped when the client's next message shows what it was.
"""

from typing import Final

from librt.vecs import append, vec
from mypy_extensions import i64

from searchtrace.model.arrays import Array
from searchtrace.model.responses import APPLICATION, LOSS, PAUSE_ROW, RECEIVE_WINDOW, RESPONSE_ROW, UNCLEAR
from searchtrace.model.vectors import Ints, filled, int_array
from searchtrace.sender.stretches import LEAST_PAUSE_US, NEVER

LEAST_REPLY_BYTES: Final = 100  # TLS's alerts and HTTP/2's control frames are under this, and few replies are.
LEAST_UNASKED_BYTES: Final = 1000  # Less than this, with no request, is a greeting or TLS's tickets.
PROMPT_US: Final = 5000  # A send so soon after a packet from the client was released by that packet.
# A client's own reactions, such as a window update or the close after its goodbye, come sooner than this.
REACTION_US: Final = 100_000

TLS_PORTS: Final = (443, 8443)
LEAST_HELLO_BYTES: Final = 150  # No ClientHello with today's extensions is shorter.
MOST_HANDSHAKE_BYTES: Final = 16_000  # The server's part of it, with a long chain of certificates
MOST_FINISHED_BYTES: Final = 80  # TLS 1.3's last message from the client. A longer packet holds a request too.
# In TLS 1.2 it is of a resumed session, or holds a key of X25519, P-256, P-384 or RSA.
OLD_FINISHED_BYTES: Final = (51, 93, 126, 158, 318)
RECORD_BYTES: Final = 22  # What TLS 1.3 adds to a message
OLD_RECORD_BYTES: Final = 29  # What TLS 1.2 adds, with AES-GCM

# The sizes of the messages that only keep a connection going (RFC 8446, 6; RFC 9113, 6)
ALERT_BYTES: Final = 2
SETTINGS_ACK_BYTES: Final = 9
WINDOW_UPDATE_BYTES: Final = 13
PING_BYTES: Final = 17  # GOAWAY is as long.
CONTROL_BYTES: Final = (ALERT_BYTES, SETTINGS_ACK_BYTES, WINDOW_UPDATE_BYTES, PING_BYTES)


class Closing:
    """This says how a connection ended. A time is NEVER if there was no such packet from the receiver."""

    def __init__(self) -> None:
        self.fin_us: i64 = NEVER
        self.reset_us: i64 = NEVER
        self.reset_acked: i64 = 0  # A reset may be the only packet to acknowledge the last bytes.
        self.sender_us: i64 = NEVER  # When the sender itself closed or reset


class Reply:
    """This is what the server has sent of one response."""

    def __init__(self, start_us: i64, start_bytes: i64, earlier_flight: i64) -> None:
        self.start_us, self.end_us, self.counted_us = start_us, start_us, start_us
        self.start_bytes, self.acked_bytes, self.end_bytes = start_bytes, start_bytes, start_bytes
        self.earlier_flight = earlier_flight
        self.segments: i64 = 0
        self.first_flight: i64 = 0
        self.resends: i64 = 0
        self.is_repairing = False  # Its last send was a resend.
        self.waits_us = filled(UNCLEAR + 1)
        self.pauses: list[tuple[i64, i64, i64]] = []  # Each has its start, its end and what was waited for.

    def sent_bytes(self) -> i64:
        return self.end_bytes - self.start_bytes

    def has_arrived(self) -> bool:
        """Say whether all is acknowledged, but perhaps for a closing frame, which a client need not wait for."""
        return self.acked_bytes > self.start_bytes and self.end_bytes - self.acked_bytes < LEAST_REPLY_BYTES

    def count_wait(self, until_us: i64, waited_for: i64) -> None:
        self.waits_us[waited_for] += max(until_us - self.counted_us, 0)
        self.counted_us = until_us


class Exchange:
    """This is a request and its reply, which become a RESPONSE_ROW."""

    def __init__(self) -> None:
        self.requested_us: i64 = NEVER
        self.requests: i64 = 0  # How many packets before the reply were surely no control frames
        self.had_short_reply = False
        self.aborted = False
        self.reply: Reply | None = None

    def is_asked(self) -> bool:
        return self.requested_us != NEVER


class Exchanges:
    """It takes a flow's events in order, and keeps an Exchange for each response."""

    def __init__(self, mss_bytes: i64, server_port: i64) -> None:
        self._mss_bytes, self._is_tls_port = mss_bytes, server_port in TLS_PORTS
        self._last = Exchange()
        self._found = [self._last]
        self._hello_bytes: i64 = 0  # What the client sent before the server first answered
        self._may_be_hello = True
        self._record_bytes: i64 = 0  # It stays 0 without TLS.
        self._expects_tickets = False
        self._ticket_bytes: i64 = 0  # The size of the server's first packet after the handshake
        self._sent_settings = False
        self._pairs_updates = False  # The client sends a stream's window update together with the connection's.
        self._ended_short = False
        self._window_bytes: i64 = NEVER
        self.next_sequence: i64 = -1  # The client's data before this number has been seen. The reader keeps it.
        # When each of these last happened
        self._sent_us: i64 = -NEVER
        self._ack_us: i64 = -NEVER
        self._request_us: i64 = -NEVER
        self._control_us: i64 = -NEVER

    def on_message(self, time_us: i64, size_bytes: i64) -> None:
        """Take in new data from the client, after the ACK that came with it."""
        reply = self._last.reply
        if self._may_be_hello:
            if reply is None:
                self._hello_bytes += size_bytes
                self._on_request(time_us)
                return
            self._may_be_hello = False
            # A second request is about as long as the first, and TLS's Finished is far shorter than its hello.
            if self._fits_handshake(reply) and (self._is_tls_port or 2 * size_bytes < self._hello_bytes):
                self._on_finished(time_us, size_bytes)
                return
        if not self._is_control(size_bytes):
            self._on_request(time_us)
        elif reply is not None and self._may_be_request(reply, time_us, size_bytes):
            self._begin()
            self._last.requested_us = time_us
        else:
            self._control_us = time_us

    def on_send(self, time_us: i64, start: i64, end: i64, waited_for: i64, begins_piece: bool, flight: i64) -> None:
        """Take in new data from the server. `flight` is the largest that it had lately, in segments."""
        size_bytes = end - start
        if size_bytes < LEAST_REPLY_BYTES and not self._is_under_way(time_us):
            self._on_short_send(size_bytes)
            return
        if self._expects_tickets and self._is_second_ticket(time_us, size_bytes):
            return
        reply = self._last.reply
        if reply is not None and begins_piece and not self._last.is_asked() and reply.has_arrived():
            self._begin()
            reply = None
        if reply is None:
            reply = Reply(time_us, start, flight)
            self._last.reply = reply
        else:
            self._count_wait(reply, time_us, waited_for)
        reply.end_bytes, reply.is_repairing = end, False
        reply.segments += (size_bytes + self._mss_bytes - 1) // self._mss_bytes
        if reply.acked_bytes == reply.start_bytes:
            reply.first_flight = reply.segments
        self._sent_us, self._ended_short = time_us, size_bytes % self._mss_bytes != 0

    def on_resend(self, time_us: i64, end: i64, segments: i64) -> None:
        reply = self._last.reply
        if reply is not None and end > reply.start_bytes and reply.acked_bytes < reply.end_bytes:
            reply.count_wait(time_us, LOSS)
            reply.resends += segments
            reply.is_repairing = True

    def on_ack(self, time_us: i64, acked: i64, window_bytes: i64) -> None:
        self._ack_us, self._window_bytes = time_us, window_bytes
        reply = self._last.reply
        if reply is None or min(acked, reply.end_bytes) <= reply.acked_bytes:
            return
        reply.acked_bytes, reply.end_us = min(acked, reply.end_bytes), max(time_us, reply.end_us)
        if reply.is_repairing:
            reply.count_wait(time_us, LOSS)

    def on_end(self, closing: Closing) -> None:
        """Tell whether the client gave up on the last response."""
        if closing.reset_us != NEVER:
            self.on_ack(closing.reset_us, closing.reset_acked, 0)
        last, reply = self._last, self._last.reply
        if reply is None:
            closed_us = min(closing.fin_us, closing.reset_us)
            gave_up = closed_us != NEVER and last.requested_us + REACTION_US < closed_us <= closing.sender_us
            if gave_up and self._awaits_reply():
                last.reply, last.aborted = Reply(closed_us, 0, 0), True
        elif self._may_be_hello and self._is_tls_port and self._fits_handshake(reply):
            self._on_finished(reply.end_us, 0)  # The client left in the handshake, as a spare connection does.
        elif not reply.has_arrived():
            # A client that goes on acknowledging after its FIN has closed only its own direction.
            closed_us = min(closing.fin_us, closing.reset_us) if closing.fin_us >= reply.end_us else closing.reset_us
            if closed_us != NEVER:
                reply.end_us, last.aborted = max(reply.end_us, closed_us), True

    def shows_requests(self) -> bool:
        return self._record_bytes > 0 or any(each.is_asked() and each.reply is not None for each in self._found)

    def tables(self) -> tuple[Array, Array]:
        """Return the responses and their pauses."""
        responses, pauses = vec[i64](), vec[i64]()
        number: i64 = 0
        for each in self._found:
            reply = each.reply
            if reply is None or (reply.acked_bytes == reply.start_bytes and not each.aborted):
                continue
            if not each.is_asked() and reply.sent_bytes() < LEAST_UNASKED_BYTES:
                continue
            requested_us = min(each.requested_us, reply.start_us)
            responses = _with(responses, [requested_us, reply.start_us, reply.end_us])
            responses = _with(responses, [reply.acked_bytes - reply.start_bytes, i64(each.aborted)])
            responses = _with(responses, [i64(each.is_asked()), reply.segments, reply.first_flight])
            responses = _with(responses, [reply.earlier_flight, reply.resends])
            for wait_us in reply.waits_us:
                responses = append(responses, wait_us)
            if requested_us < reply.start_us:
                pauses = _with(pauses, [number, requested_us, reply.start_us, APPLICATION])
            for start_us, end_us, waited_for in reply.pauses:
                if start_us < reply.end_us:
                    pauses = _with(pauses, [number, start_us, min(end_us, reply.end_us), waited_for])
            number += 1
        return int_array(responses, RESPONSE_ROW), int_array(pauses, PAUSE_ROW)

    def _begin(self) -> None:
        self._last = Exchange()
        self._found.append(self._last)
        self._expects_tickets = False

    def _on_request(self, time_us: i64) -> None:
        self._request_us = time_us
        reply = self._last.reply
        if reply is not None:
            was_ticket = not self._last.is_asked() or (self._expects_tickets and not reply.has_arrived())
            if was_ticket and reply.sent_bytes() < LEAST_UNASKED_BYTES:
                self._last.reply = None
            elif reply.has_arrived() and self._window_bytes >= self._mss_bytes:  # Or else it has yet to be read.
                self._begin()
            else:
                return
        # The last packet counts, since a server cannot be blamed for the time that an upload takes to arrive.
        self._last.requested_us = time_us
        self._last.requests += 1

    def _fits_handshake(self, reply: Reply) -> bool:
        is_hello = LEAST_HELLO_BYTES <= self._hello_bytes <= MOST_HANDSHAKE_BYTES
        return is_hello and reply.sent_bytes() <= MOST_HANDSHAKE_BYTES

    def _on_finished(self, time_us: i64, size_bytes: i64) -> None:
        """Drop the first exchange, which was TLS's handshake."""
        self._found.clear()
        self._begin()
        is_old = size_bytes in OLD_FINISHED_BYTES
        self._record_bytes, self._expects_tickets = OLD_RECORD_BYTES if is_old else RECORD_BYTES, True
        if size_bytes > MOST_FINISHED_BYTES and not is_old:
            self._on_request(time_us)

    def _is_second_ticket(self, time_us: i64, size_bytes: i64) -> bool:
        """Follow the server's first packets after the handshake, and drop those that turn out to be tickets.

        A small first packet may be a ticket or a short reply. It was a ticket if its twin follows, as from OpenSSL,
        or if more follows after a pause.
        """
        if not self._ticket_bytes and size_bytes < LEAST_UNASKED_BYTES:
            self._ticket_bytes = size_bytes
            return False
        self._expects_tickets = False
        if size_bytes == self._ticket_bytes or time_us - self._sent_us > LEAST_PAUSE_US:
            self._last.reply = None
        return size_bytes == self._ticket_bytes

    def _is_control(self, size_bytes: i64) -> bool:
        frame_bytes, reply = size_bytes - self._record_bytes, self._last.reply
        if size_bytes == self._hello_bytes:  # It is another protocol, whose requests are all so short.
            return False
        if frame_bytes != 2 * WINDOW_UPDATE_BYTES:
            return frame_bytes in CONTROL_BYTES
        # Many requests are as long as two window updates, but those first come in the middle of a reply.
        if reply is not None and not reply.has_arrived():
            self._pairs_updates = True
        return self._pairs_updates

    def _may_be_request(self, reply: Reply, time_us: i64, size_bytes: i64) -> bool:
        """A repeated request can be as short as a control frame, but it does not come in reaction to data."""
        if size_bytes - self._record_bytes < WINDOW_UPDATE_BYTES or reply.waits_us[UNCLEAR] > 0:
            return False
        return reply.has_arrived() and time_us - reply.end_us > REACTION_US

    def _is_under_way(self, time_us: i64) -> bool:
        """Say whether a short send now is the rest of a reply."""
        reply = self._last.reply
        if reply is None:
            return False
        was_waiting = not self._ended_short and time_us - reply.end_us <= LEAST_PAUSE_US
        return reply.acked_bytes < reply.end_bytes or was_waiting

    def _on_short_send(self, size_bytes: i64) -> None:
        """It is too short to count as a response, but it may show that the client is no longer waiting."""
        if self._record_bytes and size_bytes - self._record_bytes in CONTROL_BYTES:
            return
        if self._record_bytes and len(self._found) == 1 and not self._sent_settings:
            self._sent_settings = True
        else:
            self._last.had_short_reply = True

    def _awaits_reply(self) -> bool:
        """Say whether a request is surely unanswered. In HTTP/2, the client's first message is only its settings."""
        needed = 2 if self._sent_settings and len(self._found) == 1 else 1
        is_hello = self._may_be_hello and self._is_tls_port
        return self._last.requests >= needed and not self._last.had_short_reply and not is_hello

    def _count_wait(self, reply: Reply, now_us: i64, waited_for: i64) -> None:
        """Give the time since the last send to what stopped the server, and note a pause if it had one."""
        has_paused = reply.acked_bytes == reply.end_bytes and now_us - reply.end_us > LEAST_PAUSE_US
        is_reopened = now_us - self._ack_us <= PROMPT_US or self._window_bytes < self._mss_bytes
        if waited_for != RECEIVE_WINDOW or (has_paused and not is_reopened):
            if (self._ended_short or has_paused) and self._follows(self._control_us, now_us):
                waited_for = UNCLEAR
            elif has_paused:
                waited_for = APPLICATION
            elif self._ended_short and self._follows(self._request_us, now_us):
                reply.counted_us = now_us  # All that had been asked for was on its way.
        if has_paused:
            reply.pauses.append((reply.end_us, now_us, waited_for))
        reply.count_wait(reply.end_us if has_paused else now_us, waited_for)
        reply.counted_us = now_us

    def _follows(self, message_us: i64, now_us: i64) -> bool:
        """Say whether this is the first send after that message, and comes promptly."""
        return message_us >= self._sent_us and now_us - message_us <= PROMPT_US


def _with(cells: Ints, values: list[i64]) -> Ints:
    for value in values:
        cells = append(cells, value)
    return cells
