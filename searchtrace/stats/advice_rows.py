"""Advice as rows: one for each group and candidate."""

from collections.abc import Iterator, Sequence

from searchtrace.model.columns import Row, rounded
from searchtrace.predict.candidates import Candidate
from searchtrace.stats.advice import Group


def advice_rows(group: Group, candidates: Sequence[Candidate]) -> Iterator[Row]:
    gains, choice = group.gains, group.choice
    shared: Row = {**group.key, "flows": 0, "left_out": group.left_out, "weak_evidence": choice.is_weak}
    predicted = {}
    if gains:
        shared |= {"flows": len(gains.flows), "responses": sum(flow.responses for flow in gains.flows)}
        shared |= {"clients": gains.client_count, "recorded_resent_share": rounded(gains.recorded_resent_share)}
        predicted = {
            "busy_change": gains.change,
            "busy_change_low": gains.interval[0],
            "busy_change_high": gains.interval[1],
            "p95_change": gains.p95_change,
            "faster_share": gains.share_of_flows(slower=False),
            "slower_share": gains.share_of_flows(slower=True),
            "resent_share": gains.resent_share,
            "peak_queue_ms": gains.peak_queue_ms,
            "predicted_busy_s": gains.total_s,
            "predicted_p50_s": gains.response_times_s([0.5])[0],
            "predicted_p95_s": gains.p95_s,
        }
    for at, candidate in enumerate(candidates if gains else candidates[:1]):
        row = shared | {name: rounded(float(values[at])) for name, values in predicted.items()}
        row |= {"rule": candidate.rule_title, "sender": candidate.sender_title, "recommended": at == choice.candidate}
        row["reason"] = choice.reason if at == choice.candidate else group.objections[at]
        if at == choice.candidate and (tested := choice.tested):
            names = ("held_out_change", "held_out_change_low", "held_out_change_high")
            row |= {n: rounded(float(v[at])) for n, v in zip(names, (tested.change, *tested.interval), strict=True)}
        yield row
