"""A table of ACKs as a Trace. It is filled out to a kernel's log, and a warning names what had to be supposed."""

from dataclasses import replace

import numpy as np

from searchtrace.model.arrays import Array, first_true, previous
from searchtrace.model.errors import InputError
from searchtrace.model.notices import Notice
from searchtrace.model.observations import NO_SAMPLE, Observations
from searchtrace.model.trace import Trace
from searchtrace.reading.acklog.faults import check_clock
from searchtrace.reading.acklog.log_table import Columns
from searchtrace.reading.acklog.read_log import LATE_START_SEGMENTS, Log, observe_log
from searchtrace.reading.acktable.flow_facts import parse_facts, with_facts
from searchtrace.reading.acktable.table_cells import ACK_COLUMNS, BLANK, TableCells, carried_on
from searchtrace.sender.assemble import assemble

USUAL_MSS_BYTES = 1448  # Of TCP with timestamps, over IPv4 and Ethernet
DUPLICATE_ACKS = 3  # A sender takes this many for a loss (RFC 5681).
DOUBLING_FROM = 1.5  # Bytes sent for each one acknowledged: halfway between slow start's 2 and a steady window's 1
WITHOUT = {
    "lost": "Without lost, no headroom is given, and an exit may lie past a loss.",
    "sent_bytes": "Without sent_bytes, the flight is worked out from the RTTs, so rules that read it may be off.",
    "mss_bytes": f"Without mss_bytes, a segment is taken to hold {USUAL_MSS_BYTES} bytes.",
}


def table_trace(cells: TableCells) -> Trace:
    facts = parse_facts(cells.flow_facts)
    if not facts:
        return assemble(_observe(cells))
    if facts["rows"] != len(cells.lines):
        raise InputError(
            f"'searchtrace acks' wrote {facts['rows']:,} rows for the first flow, and the table has "
            f"{len(cells.lines):,}. Give one whole flow, or remove the column flow_facts to read the rows as they are."
        )
    if missing := [name for name in (*ACK_COLUMNS, *WITHOUT) if name not in cells.titles and name != "timed_bytes"]:
        raise InputError(
            f"the output of 'searchtrace acks' has lost its column {missing[0]}. Write it again, or remove the "
            "column flow_facts to read the rest as it is."
        )
    return with_facts(assemble(_observe_own(cells)), facts)


def _observe_own(cells: TableCells) -> Observations:
    """The output of `acks` states every field of an Ack, so nothing is modelled."""
    given = {name: np.where(column == BLANK, 0, column) for name, column in cells.values.items()}
    zeros = np.zeros(len(cells.lines), np.int64)
    stated = {name: given.get(name, zeros) for name in ACK_COLUMNS if name != "timed_bytes"}
    stated["rtt_us"] = np.maximum(stated["rtt_us"], 1)
    log = _as_log(cells) | {"elapsed_us": given["time_us"], "bytes_sent": stated["transmitted_bytes"]}
    log["tp_delivered"] = np.maximum.accumulate(stated["delivered_segments"]) + 1
    log["lost_pkt"] = np.where(log["lost_pkt"] > 0, np.maximum(stated["lost_segments"], 1), 0)
    seen = observe_log(Columns(log, cells.lines, False, False), checks_rows=False)
    return replace(seen, stated=stated, flow=replace(seen.flow, origin=seen.flow.origin._replace(states_exit=True)))


def _observe(cells: TableCells) -> Observations:
    given, log = cells.values, _as_log(cells)
    _check_units(cells, log)
    stall = None if "lost" in given else _first_stall(log["now_us"], log["bytes_acked"], log["rtt_us"])
    rows = slice(None if stall is None else stall + 1)  # The ACKs of a recovery would pass for those of slow start.
    log = {name: column[rows] for name, column in log.items()}
    is_whole = "sent_bytes" in given and "mss_bytes" in given
    seen = observe_log(Columns(log, cells.lines[rows], cells.cut_short, cells.past_limit), checks_rows=is_whole)
    assert seen.acks
    samples = np.where(given["rtt_us"] > 0, given["rtt_us"], NO_SAMPLE)[: len(seen.acks.rtt_us)]
    if not (samples[: seen.end.acks] > 0).any() and seen.end.acks:
        raise InputError(f"{cells.titles['rtt_us']} holds no RTT before the first loss. Check that column.")
    seen = replace(seen, acks=replace(seen.acks, rtt_us=samples, srtt_input_us=samples))
    if lacks := [effect for name, effect in WITHOUT.items() if name not in given]:
        seen = replace(seen, doubts=(*seen.doubts, Notice("columns-missing", " ".join(lacks))))
    flow = seen.flow
    if "sent_bytes" not in given:  # What was sent in the last RTT is only supposed.
        flow = replace(flow, transfer=replace(flow.transfer, payload_bytes=int(log["bytes_acked"][-1])))
    is_complete = flow.origin.has_whole_transfer and stall is None
    origin = flow.origin._replace(shows_loss="lost" in given, has_whole_transfer=is_complete)
    return replace(seen, flow=replace(flow, origin=origin))


def _as_log(cells: TableCells) -> Log:
    given, count = cells.values, len(cells.lines)
    time_us, acked = _rising(cells, "time_us"), _rising(cells, "acked_bytes")
    rtt_us = carried_on(given["rtt_us"], given["rtt_us"] > 0)
    mss = np.full(count, USUAL_MSS_BYTES)
    if "mss_bytes" in given:
        mss = carried_on(given["mss_bytes"], given["mss_bytes"] != BLANK)
    lost = np.maximum(given.get("lost", np.zeros(count, np.int64)), 0)
    if "sent_bytes" in given:
        sent = _rising(cells, "sent_bytes")
        if not cells.flow_facts and (bad := first_true(sent < acked)) is not None:
            problem = f"{cells.titles['sent_bytes']} is less than {cells.titles['acked_bytes']}"
            raise cells.refuse(bad, f"{problem}. Both must count the bytes so far, from the same start")
        sent = np.maximum(sent, acked)
    else:
        sent = _sent_by_rtts(time_us, acked, rtt_us, first_true(lost > 0) or _first_stall(time_us, acked, rtt_us))
    # An ACK that acknowledges nothing new stands for one segment that arrived out of order.
    duplicates = np.cumsum(acked == previous(acked, -1))
    delivered = duplicates + np.maximum.accumulate(-(-acked // mss) - duplicates)
    log = {"now_us": time_us, "bytes_acked": acked, "mss": mss, "rtt_us": rtt_us, "lost_pkt": lost}
    log |= {"tp_delivered": delivered + 1, "snd_nxt": sent, "snd_una": acked}
    if "cwnd_segments" in given and given["cwnd_segments"].max() > 0:
        log["snd_cwnd"] = carried_on(given["cwnd_segments"], given["cwnd_segments"] > 0)
    return log


def _rising(cells: TableCells, name: str) -> Array:
    """Return a clock or a counter, which may wrap at 32 bits. An error calls it what the file does."""
    column, title = carried_on(cells.values[name], cells.values[name] != BLANK), cells.titles[name]
    try:
        unwrapped: Array = Columns({title: column}, cells.lines, False, False).rising(title) + column[0]
    except InputError as error:
        if name == "time_us":
            raise
        raise InputError(f"{error} Bytes are counted from the flow's start, not for each ACK.") from None
    return unwrapped


def _first_stall(time_us: Array, acked_bytes: Array, rtt_us: Array) -> int | None:
    """Find the duplicate ACK at which a loss shows. Its repair takes an RTT, where reordering ends sooner."""
    starts = np.flatnonzero(acked_bytes != previous(acked_bytes, -1))
    stops = np.append(starts[1:], len(acked_bytes))
    lasts_us = time_us.take(stops, mode="clip") - time_us[starts]
    is_long = (lasts_us >= rtt_us.min()) | (stops == len(acked_bytes))
    found = first_true((stops - starts > DUPLICATE_ACKS) & is_long)
    return None if found is None else int(starts[found]) + DUPLICATE_ACKS


def _sent_by_rtts(time_us: Array, acked_bytes: Array, rtt_us: Array, loss_row: int | None) -> Array:
    """Work out what had been sent at each ACK: the data that a later ACK covers left one RTT before that ACK.

    No ACK tells of the last RTT before a loss or the table's end, so there the sender goes on as it did before.
    """
    count = int(acked_bytes.searchsorted(acked_bytes[-1 if loss_row is None else loss_row])) + 1
    left_us = np.maximum.accumulate((time_us - rtt_us)[:count])
    sent = np.maximum(acked_bytes[np.maximum(left_us.searchsorted(time_us) - 1, 0)], acked_bytes)
    last = max(int(time_us.searchsorted(left_us[-1], "right")) - 1, 0)
    earlier = int(time_us.searchsorted(time_us[last] - rtt_us[last]))
    doubles = sent[last] - sent[earlier] >= DOUBLING_FROM * (acked_bytes[last] - acked_bytes[earlier])
    newly = acked_bytes[last:] - acked_bytes[last]
    sent[last:] = sent[last] + newly
    if doubles:
        sent[last:] += np.minimum(newly, acked_bytes[count - 1] - acked_bytes[last])
    return sent


def _check_units(cells: TableCells, log: Log) -> None:
    """Refuse a time and an RTT whose units cannot both be right. Nothing shows which one is wrong."""
    problem = InputError(
        f"{cells.titles['time_us']} and {cells.titles['rtt_us']} disagree on how long a round trip takes. "
        "Check the unit that each is given, as in time_s or rtt_ms."
    )
    time_us, acked, most_bytes = log["now_us"], log["bytes_acked"], LATE_START_SEGMENTS * int(log["mss"][0])
    if acked[0] > most_bytes:
        return
    if "sent_bytes" in cells.values:
        rows = first_true(log["lost_pkt"] > 0)
        try:
            check_clock(time_us[:rows], log["rtt_us"][:rows], acked[:rows], log["snd_nxt"][:rows])
        except InputError:
            raise problem from None
    elif time_us[-1] - time_us[0] < log["rtt_us"].min() and acked[-1] > most_bytes:
        raise problem
