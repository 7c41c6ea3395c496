"""A batch that cannot go on says what it waits for."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from kit.files import pcap, plain

import searchtrace as st
from searchtrace.run import schedule
from searchtrace.run.batch import Batch
from searchtrace.run.cluster_pool import ClusterPool
from searchtrace.run.row_jobs import replays
from searchtrace.run.settings import Settings


@dataclass
class Hangs(st.ExitRule):
    def on_ack(self, ack):
        time.sleep(100)


@dataclass
class Kills(st.ExitRule):
    tally: str

    def on_ack(self, ack):
        with open(self.tally, "a") as file:
            file.write("x")
        os.kill(os.getpid(), 9)


class ToldError(Exception):
    pass


def interrupt(message):
    raise ToldError(message)


@pytest.fixture
def run(monkeypatch):
    monkeypatch.setattr(schedule, "CHECK_POOL_EVERY_S", 0.1)
    Path("run.pcap").write_bytes(pcap(plain()))

    def batch(rule, **how):
        settings = Settings(cache=False, **how)
        return list(Batch([os.path.abspath("run.pcap")], [replays([rule])], settings).rows())

    return batch


def test_a_rule_that_hangs(run, monkeypatch):
    monkeypatch.setattr(schedule, "PATIENCE_S", 0.2)
    with pytest.raises(ToldError, match=r"Still waiting for .*run\.pcap .* your rule may hang"):
        run(Hangs(), jobs=1, on_wait=interrupt)


def test_long_work_with_built_in_rules_is_no_warning(monkeypatch):
    monkeypatch.setattr(schedule, "PATIENCE_S", 0)
    told = []
    schedule._Standstill(told.append, [st.Search()]).check(["large.pcap"], has_workers=True)
    assert not told


def test_a_deadly_file_kills_two_dask_workers_and_a_cluster_with_none_is_named(run, tmp_path, monkeypatch):
    import dask
    from distributed import Client, LocalCluster

    monkeypatch.setattr(schedule, "PATIENCE_S", 1000)
    place = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": None}
    # Or else the cluster gives up its one worker if that is restarting 15 s after a death, and the run waits for ever.
    patient = dask.config.set({"distributed.deploy.lost-worker-timeout": "1h"})
    with patient, LocalCluster(n_workers=1, threads_per_worker=1, **place) as cluster, Client(cluster) as client:
        (row,) = run(Kills(str(tmp_path / "deaths")), scheduler=client, on_wait=lambda message: None)
        assert "died twice" in row["error"]
        assert (tmp_path / "deaths").read_text() == "xx"

        def submit_and_lose_the_workers(pool, work, submit=ClusterPool.submit):
            cluster.scale(0)
            return submit(pool, work)

        monkeypatch.setattr(ClusterPool, "submit", submit_and_lose_the_workers)
        with pytest.raises(ToldError, match=r"no workers left to run .*run\.pcap"):
            run(Hangs(), scheduler=client, on_wait=interrupt)
