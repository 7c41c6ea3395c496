"""Groups a capture's flows into visits. A visit is a client's connections that were in use together."""

from collections.abc import Sequence

import numpy as np

from searchtrace.model import limits
from searchtrace.model.arrays import Array
from searchtrace.reading.capture.connections import Directions

# An open connection counts as in use for this long after its last data, which is ample for that data's ACK and for the
# connections that it prompts. A browser keeps idle connections for minutes, and they must not join all its visits.
IN_USE_NS = 2 * 10**9


def visits_of(connections: Array, flows: Directions, chosen: Sequence[int]) -> dict[int, list[int]]:
    """Return the largest flow of each visit, with the visit's other flows. Both are in order of their start.

    A visit that reaches the limit on its connections ends there, and the client's next connection begins another.
    """
    rows, sender = connections[flows.connection[chosen]], flows.sender[chosen]
    each = np.arange(len(rows))
    until_ns = np.minimum(rows["last_ns"], np.maximum(rows["first_ns"], rows["busy_until_ns"]) + IN_USE_NS)
    is_upload = rows["has_syn"] & (rows["client"] == sender)
    receivers, senders = rows["address"][each, 1 - sender], rows["address"][each, sender]

    visits: list[list[int]] = []
    latest: dict[bytes, tuple[list[int], int]] = {}  # Each client's last visit, and until when it was in use
    for at in rows["first_ns"].argsort(kind="stable").tolist():
        if flows.reverse[chosen[at]] >= 0:  # Which of its directions can be replayed is only known later.
            visits.append([chosen[at]])
            continue
        client = receivers[at].tobytes()
        if is_upload[at]:  # Its receiver is a server, whose other clients have links of their own.
            client += senders[at].tobytes()
        visit, ends_ns = latest.get(client, ([], 0))
        if not visit or rows["first_ns"][at] > ends_ns or len(visit) == limits.VISIT_CONNECTIONS:
            visit, ends_ns = [], 0
            visits.append(visit)
        visit.append(chosen[at])
        latest[client] = visit, max(ends_ns, int(until_ns[at]))
    by_largest = {max(visit, key=flows.size_bytes.__getitem__): visit for visit in visits}
    return {largest: [flow for flow in by_largest[largest] if flow != largest] for largest in sorted(by_largest)}
