import contextlib
import shutil

import matplotlib
import pytest
from hypothesis import settings
from kit.commands import CAMPAIGN, LABELS

import searchtrace as st

matplotlib.use("agg")
settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def outside_the_checkout(tmp_path_factory):
    """There, a new Python process would import the folder of source in place of the installed package."""
    with contextlib.chdir(tmp_path_factory.mktemp("start")):
        yield


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    """No test touches the user's cache or the checkout."""
    monkeypatch.setenv("SEARCHTRACE_CACHE_DIR", str(tmp_path / ".cache"))
    monkeypatch.delenv("SEARCHTRACE_CACHE_MB", raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def small_campaign(tmp_path):
    """Six runs, in the folder `runs`."""
    for sender in ("hystart-off", "hystart-on"):
        (folder := tmp_path / "runs/lte" / sender).mkdir(parents=True)
        for run in (1, 2, 3):
            shutil.copy(CAMPAIGN / f"lte/{sender}/run{run}.pcap.gz", folder)
    return "runs"


@pytest.fixture(scope="session")
def runs():
    return st.batch(CAMPAIGN, labels=LABELS, cache=False)
