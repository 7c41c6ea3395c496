"""Times simulated downloads with hystart: simulate_once.py MEGABYTES MBPS RTT_MS QUEUE_PACKETS FLOWS OUT

It takes the arguments of ns3_download.cc. OUT gets the mean seconds that a run took, and the downloads' own time.
"""

import sys
import timeit
from pathlib import Path

import searchtrace as st
from searchtrace.network.interface import Bottleneck, Flow, Response
from searchtrace.network.simulate import simulate

MSS_BYTES, FRAME_BYTES = 1448, 1502  # ns-3's rate counts IP, TCP and PPP headers, and ours only payload.
TIMED_MB = 1800  # The same work at every size, so that a slow spell of the machine hits all alike


def main(megabytes: float, mbps: float, rtt_ms: float, queue_packets: float, count: float, out: Path) -> None:
    link = Bottleneck(1e3 * rtt_ms, [mbps * MSS_BYTES / FRAME_BYTES], queue_bytes=int(queue_packets) * MSS_BYTES)
    flows = [Flow([Response(round(megabytes * 1e6 / MSS_BYTES))], rule=st.HyStart())] * int(count)
    download_s = max(outcome.ended_us[-1] for outcome in simulate(link, flows, 1)) / 1e6 + rtt_ms / 1e3
    runs = max(1, round(TIMED_MB / megabytes / count))
    run_s = timeit.timeit(lambda: simulate(link, flows, 1), "import gc; gc.enable()", number=runs) / runs
    out.write_text(f"{run_s} {download_s}")


if __name__ == "__main__":
    main(*map(float, sys.argv[1:6]), Path(sys.argv[6]))
