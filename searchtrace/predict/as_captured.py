"""A simulated run as observations, from which the assembler makes a Trace like any other."""

import numpy as np

from searchtrace.model.ack import ACK_FIELDS
from searchtrace.model.arrays import Array, first_true, previous
from searchtrace.model.deliveries import as_drops, thin_sends
from searchtrace.model.notices import Notice, too_little_data
from searchtrace.model.observations import AckColumns, Observations, Sending
from searchtrace.model.progress import AFTER_LOSS_US, thin_progress
from searchtrace.model.trace import BBR, NO_RULE, Endpoints, FlowFacts, Loss, Origin, SenderExit, SlowStartEnd, Transfer
from searchtrace.network.interface import Flow, Outcome
from searchtrace.rules.parameters import title

Fields = dict[str, Array]  # Of the ACKs, by their names in Ack


def observations_of(flow: Flow, outcome: Outcome, opened_us: int) -> Observations:
    """Of a run with `flow.record`. `opened_us` is the connection's first packet, counted from the first data."""
    if not flow.record:
        raise ValueError("only a recorded run has observations")
    table = np.array(outcome.acks, np.int64).reshape(-1, len(ACK_FIELDS))
    fields = dict(zip(ACK_FIELDS, np.ascontiguousarray(table.T), strict=True))
    finished = outcome.finished
    origin = Origin("simulation", has_app_limited=True, has_whole_transfer=finished, states_exit=True)
    loss, transfer = _loss(flow, outcome, fields["time_us"]), _transfer(flow, outcome, fields, opened_us)
    facts = FlowFacts(origin, Endpoints(), 0, flow.sender.mss_bytes, loss, None, transfer)
    predicted = Notice("predicted", "" if finished else "The simulated transfer did not finish.")
    if not outcome.acks:
        return Observations(facts, unfit=Notice("too-little-data", "No ACK gives an RTT sample."), remarks=(predicted,))
    end, acks = _end(flow, outcome, fields), _acks(fields, flow.sender.mss_bytes)
    never, zero = np.zeros(end.acks, bool), np.zeros(end.acks, np.int64)
    return Observations(
        facts,
        acks,
        Sending(outcome.first_window, 0, never, never, zero, zero) if end.acks else None,
        end,
        stated=fields,
        states_bbr=flow.sender.controller == "bbr",
        stated_sender=_sender(flow, outcome),
        unfit=too_little_data(
            sum(each.segments for each in flow.responses) * flow.sender.mss_bytes, flow.sender.mss_bytes
        ),
        remarks=(predicted, *_held_back(flow, acks.outstanding[: end.acks])),
        timeouts=tuple(np.flatnonzero(fields["after_timeout"]).tolist()),
    )


def _acks(fields: Fields, mss_bytes: int) -> AckColumns:
    acked_bytes, delivered_bytes = fields["acked_bytes"], fields["delivered_segments"] * mss_bytes
    in_order = (acked_bytes == delivered_bytes) & (fields["in_recovery"] == 0)
    return AckColumns(
        **{name: fields[name] for name in ("frame", "time_us", "rtt_us", "segments")},
        **{name: fields[name] for name in ("acked_bytes", "sent_bytes", "transmitted_bytes")},
        srtt_input_us=fields["rtt_us"],
        timed_bytes=acked_bytes * in_order,
        delivered_bytes=delivered_bytes,
        outstanding=(fields["sent_bytes"] - previous(acked_bytes, 0)) // mss_bytes,
        in_flight=fields["in_flight_segments"],
    )


def _loss(flow: Flow, outcome: Outcome, time_us: Array) -> Loss | None:
    if outcome.first_loss_us < 0:
        return None
    frame = int(time_us.searchsorted(int(outcome.first_loss_us), "right"))
    return Loss(outcome.first_loss_us, frame, outcome.first_lost_sent_us, outcome.first_lost * flow.sender.mss_bytes)


def _transfer(flow: Flow, outcome: Outcome, fields: Fields, opened_us: int) -> Transfer:
    resent_us, dropped_us = np.array(outcome.resent_us, np.int64), np.array(outcome.dropped_us, np.int64)
    since_loss_us = resent_us - outcome.first_loss_us if outcome.first_loss_us >= 0 else resent_us[:0]
    return Transfer(
        thin_progress(fields["time_us"], fields["acked_bytes"], fields["sent_bytes"]),
        opened_us,
        payload_bytes=int(fields["sent_bytes"].max(initial=0)) + outcome.resent * flow.sender.mss_bytes,
        resent_packets=outcome.resent,
        resent_segments=outcome.resent,
        resent_after_loss=int(np.count_nonzero((since_loss_us >= 0) & (since_loss_us <= AFTER_LOSS_US))),
        resent_us=resent_us,
        drops=as_drops(dropped_us, np.ones_like(dropped_us)),
        sends=thin_sends(np.array(outcome.sent_us), np.full(len(outcome.sent_us), flow.sender.mss_bytes)),
    )


def _end(flow: Flow, outcome: Outcome, fields: Fields) -> SlowStartEnd:
    """Where plain slow start ended. Until then the run also shows what any other rule would have done."""
    time_us, count = fields["time_us"], max(0, outcome.acks_in_slow_start)
    departed = outcome.driver.departed_index if outcome.driver else None
    if flow.sender.controller == "bbr":  # Its window grows as in slow start until it meets its target.
        departed = first_true((np.diff(fields["cwnd_segments"]) < fields["segments"][:-1])[:count])
    if departed is not None:
        count = departed + 1
    if outcome.first_loss_us >= 0 and count and outcome.first_loss_us < time_us[count - 1]:  # BBR goes on past it.
        return SlowStartEnd(
            "loss", outcome.first_loss_us, int(time_us.searchsorted(int(outcome.first_loss_us), "right"))
        )
    if departed is not None or outcome.exit_us >= 0:
        return SlowStartEnd("sender-exit", int(time_us[count - 1]), count)
    if outcome.first_loss_us >= 0:
        return SlowStartEnd("loss", outcome.first_loss_us, count)
    return SlowStartEnd("end", int(time_us[max(count, 1) - 1]), count)


def _sender(flow: Flow, outcome: Outcome) -> SenderExit:
    if flow.sender.controller == "bbr" or flow.rule is None:
        names = (BBR if flow.sender.controller == "bbr" else NO_RULE,)
    else:
        names = (title(flow.rule),)
    if outcome.exit_us < 0:
        return SenderExit(names, paced=flow.sender.paced)
    return SenderExit(names, outcome.exit_us, outcome.exit_window, flow.sender.paced)


def _held_back(flow: Flow, outstanding: Array) -> list[Notice]:
    most = int(outstanding.max(initial=0))
    limits = {"receive-window-limited": flow.receiver.window, "sender-limited": flow.sender.send_buffer}
    return [Notice(code) for code, segments in limits.items() if most >= segments]
