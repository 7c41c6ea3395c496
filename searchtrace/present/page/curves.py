"""What the page draws of one flow, whatever the rule: its packets, its curves and its events."""

from typing import NamedTuple

import numpy as np

from searchtrace.evaluate.analysis import Analysis
from searchtrace.model.arrays import Array, run_starts
from searchtrace.model.single_packets import SinglePackets, Table
from searchtrace.present.listings import known_rows
from searchtrace.present.page.store import Data, Store
from searchtrace.present.text import number

FRAME_WORDS = {"capture": "frame", "qlog": "event", "simulation": "ACK"}  # In a log it is a row.


class ShownFlow(NamedTuple):
    analysis: Analysis
    packets: SinglePackets | None = None
    # A simulated run begins with the response, so it is moved past the recorded flow's opening exchanges.
    shift_us: int = 0
    shift_bytes: int = 0

    @property
    def end_us(self) -> int:
        """Packets go on past the ACKs of a flow that is too long to replay whole."""
        ends_us = [self.shift_us + int(self.analysis.trace.acks["time_us"].max())]
        ends_us += [int(table["time_us"].max(initial=0)) for table in self.packets or () if table]
        return max(ends_us)


def flow_data(flow: ShownFlow, name: str, colour: str, store: Store) -> Data:
    trace = flow.analysis.trace
    time_us = trace.acks["time_us"] + flow.shift_us
    tables: dict[str, Table] = {
        "samples": _samples(flow),
        "rounds": {"time_us": time_us[(turns := run_starts(trace.acks["round"]))], "round": trace.acks["round"][turns]},
        **_path(flow),
        **_packets(flow),
    }
    if len(responses := trace.transfer.responses) > 1 and not trace.predicted:
        tables["responses"] = {"time_us": responses["start_us"], "end_us": responses["end_us"]}
        tables["responses"]["number"] = np.arange(1, len(responses) + 1)
    return {
        "name": name,
        "colour": colour,
        "basis": "predicted" if trace.predicted else "measured",
        "frame_word": FRAME_WORDS.get(trace.origin.kind, "row"),
        "is_capture": trace.origin.kind == "capture",
        "slow_start_until_us": flow.shift_us + trace.end.time_us,
        "tables": {name: store.table(**table) for name, table in tables.items() if len(table["time_us"])},
        "events": _events(flow),
    }


def _samples(flow: ShownFlow) -> Table:
    """The ACKs that gave an RTT sample. A window of 0 is unknown."""
    trace = flow.analysis.trace
    acks, window_bytes = trace.acks, trace.acks["cwnd_segments"].astype(np.int64) * trace.mss_bytes
    is_known = known_rows(trace).get("cwnd_segments", True)
    if trace.sender_is_bbr and trace.origin.kind == "capture":  # Its window is not modelled.
        is_known = False
    return {
        **{name: acks[name] for name in ("frame", "rtt_us", "srtt_us", "round")},
        "time_us": acks["time_us"] + flow.shift_us,
        "acked_bytes": acks["acked_bytes"] + flow.shift_bytes,
        "flight_bytes": acks["sent_bytes"] - acks["acked_bytes"],
        "window_bytes": np.where(is_known, window_bytes, 0),
        "goodput_kbps": np.rint(1e3 * _goodput_mbps(flow.analysis)).astype(np.int64),
    }


def _goodput_mbps(analysis: Analysis) -> Array:
    """In slow start it is the table's goodput. After that, SACKed data counts as it arrives."""
    delivery, count = analysis.delivery, analysis.trace.end.acks
    later = analysis.trace.acks[count:]
    later_mbps = delivery.arrived_mbps(later["time_us"] - later["rtt_us"], later["time_us"])
    return np.append(delivery.goodput_mbps(np.arange(count)), later_mbps)


def _path(flow: ShownFlow) -> dict[str, Table]:
    """Each row holds until the next, and the last marks the end of the flow."""
    path, rates = flow.analysis.path, flow.analysis.path.model.rates
    if not path.model.mbps:
        return {}
    from_us, seen = np.zeros(1), np.ones(1, bool)
    if path.model.kind == "varying" and rates:
        from_us, seen = rates.time_us, rates.seen
    from_us, seen = np.append(from_us, max(flow.end_us, from_us[-1])), np.append(seen, seen[-1])
    # Goodput is timed by the ACKs, which come one RTT after the link carried the data.
    time_us = np.rint(from_us).astype(np.int64)
    acked_us = np.append(0, time_us[1:] + round(path.unloaded_rtt_us or 0))
    tables = {"link": {"time_us": acked_us, "rate_kbps": 1e3 * path.link_mbps_at(from_us), "seen": seen}}
    if path.pipe_bytes_at(0) is not None:
        tables["pipe"] = {"time_us": time_us, "pipe_bytes": np.array([path.pipe_bytes_at(at) for at in from_us])}
    return tables


def _packets(flow: ShownFlow) -> dict[str, Table]:
    """Without single packets, a resend has only its time."""
    if not flow.packets:
        return {"resend_times": {"time_us": flow.analysis.trace.transfer.resent_us + flow.shift_us}}
    sends, acks, sacks = flow.packets
    tables = _split(sends, "resent", "sends", "resends")
    if acks and sacks:
        tables |= {"acks": acks, **_split(sacks, "duplicate", "sacks", "dsacks")}
    return tables


def _split(table: Table, flag: str, without_it: str, with_it: str) -> dict[str, Table]:
    return {
        part: {name: column[rows] for name, column in table.items() if name != flag}
        for part, rows in ((without_it, ~table[flag]), (with_it, table[flag]))
    }


def _events(flow: ShownFlow) -> list[Data]:
    analysis, trace = flow.analysis, flow.analysis.trace
    times_us = {"first loss": trace.loss.time_us if trace.loss else None, "first ECN mark": trace.first_ecn_us}
    if analysis.results or not trace.predicted:  # A what-if's run has its exit from its rule.
        times_us["sender's exit"] = analysis.sender.exit_us
        times_us["lost segment sent"] = trace.loss.sent_us if trace.loss else None
        times_us["chokepoint"] = analysis.time_us(analysis.path.chokepoint_index)
        if times_us["chokepoint"] is None and trace.end.reason == "sender-exit":
            times_us["path full"] = analysis.path.full_from_us(trace.end.time_us)
    shifted_us = {name: int(at) + flow.shift_us for name, at in times_us.items() if at is not None}
    return [{"name": name, "time_us": at, "label": number(at / 1e6, "s")} for name, at in shifted_us.items()]
