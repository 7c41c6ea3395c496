"""Times one simulated download with hystart: simulate_once.py MEGABYTES MBPS RTT_MS QUEUE_PACKETS OUT

It takes the arguments of ns3_download.cc. OUT gets the mean seconds that a run took, and the download's own time.
"""

import sys
import timeit
from pathlib import Path

import searchtrace as st
from searchtrace.predict.draws import make_draws
from searchtrace.predict.runs import Download
from searchtrace.predict.scenario import scenario_for

MSS_BYTES, FRAME_BYTES = 1448, 1502  # ns-3's rate counts IP, TCP and PPP headers, and ours only payload.
TIMED_MB = 1800  # The same work at every size, so that a slow spell of the machine hits all alike


def main(megabytes: float, mbps: float, rtt_ms: float, queue_packets: float, out: Path) -> None:
    path = st.PathModel(mbps=mbps * MSS_BYTES / FRAME_BYTES, rtt_ms=rtt_ms, queue_bytes=queue_packets * MSS_BYTES)
    download, (draw,) = Download(scenario_for(path), st.HyStart(), [int(megabytes * 1e6)]), make_draws(1, 0)
    download_s = (download.run(draw).milestones_us[0] + download.scenario.opening_us) / 1e6
    runs = max(1, round(TIMED_MB / megabytes))
    run_s = timeit.timeit(lambda: download.run(draw), "import gc; gc.enable()", number=runs) / runs
    out.write_text(f"{run_s} {download_s}")


if __name__ == "__main__":
    main(*map(float, sys.argv[1:5]), Path(sys.argv[5]))
