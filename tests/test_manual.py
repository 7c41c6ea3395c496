"""The manual's commands and the notebooks run as they are written."""

import gzip
import lzma
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from kit.commands import CAMPAIGN, FLOWS, ROOT, searchtrace
from nbclient import NotebookClient

import searchtrace as st

PAGES = [ROOT / "README.md", ROOT / "data/README.md", *sorted((ROOT / "docs").glob("*.md"))]


def examples(page):
    """Its Python, and its searchtrace commands but for the one that needs a cluster."""
    blocks = re.findall(r"```(sh|python)\n(.*?)```", page.read_text(), re.DOTALL)
    lines = [line for kind, code in blocks if kind == "sh" for line in code.splitlines()]
    commands = [line for line in lines if line.startswith("searchtrace ") and "--scheduler" not in line]
    return [code for kind, code in blocks if kind == "python"], commands


def lay_out_small_inputs():
    """Under the names that the manual uses. Two runs stand for each sender's, and LEO's for the much longer GEO's."""
    for link, source in (("geo", "leo"), ("leo", "leo"), ("lte", "lte")):
        for run in CAMPAIGN.glob(f"{source}/*/run[23].pcap.gz"):
            (folder := Path("data/campaign", link, run.parent.name)).mkdir(parents=True, exist_ok=True)
            shutil.copy(run, folder)
    for other in set((ROOT / "data").iterdir()) - {CAMPAIGN}:
        Path("data", other.name).symlink_to(other)
    Path("capture.pcap").write_bytes(gzip.decompress((FLOWS / "wired.pcap.gz").read_bytes()))
    Path("searchtrace").mkdir()
    Path("searchtrace/samples").symlink_to(st.sample().parent)
    for name in ("server.pcap", "after.pcap"):
        Path(name).write_bytes(lzma.decompress(st.sample("server").read_bytes()))


# The guide to ports needs a compiler, so cli/test_check_a_port.py runs it.
WITH_EXAMPLES = [page for page in PAGES if any(examples(page)) and page.name != "check-a-port.md"]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_the_examples_run(page):
    lay_out_small_inputs()
    programs, commands = examples(page)
    for program in programs:
        if named := re.match(r"# (\w+\.py)\n", program):
            Path(named[1]).write_text(program)
    Path("example.py").write_text("\n".join(programs))
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    for command in [*commands, *["python -W error::UserWarning example.py"] * bool(programs)]:
        done = subprocess.run(command, shell=True, capture_output=True, text=True, env=os.environ | {"PATH": path})
        assert done.returncode == 0, f"{command}\n{done.stderr}"


def test_the_readme_shows_real_output():
    lay_out_small_inputs()
    pairs = re.findall(
        r"```sh\nsearchtrace (.*?)\n```\s+```text\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL
    )
    assert len(pairs) == 3
    for command, shown in pairs:
        printed = searchtrace(*command.split()).stdout.splitlines()
        for line in set(shown.splitlines()) - {"..."}:  # A terminal puts a table's last column under it.
            assert any(whole.startswith(line) for whole in printed), line


def test_the_reference_page_is_current():
    made = subprocess.run([sys.executable, ROOT / "docs/make_reference.py"], capture_output=True, text=True).stdout
    assert made == (ROOT / "docs/reference.md").read_text(), "Run make docs"


def test_links_lead_somewhere():
    for page in PAGES:
        for target in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), (page.name, target)


@pytest.mark.parametrize(("module", "pages"), [(st, ["python.md", "rules.md"]), (st.plot, ["python.md"])])
def test_every_public_name_is_in_the_manual(module, pages):
    """As the whole name that begins a piece of inline code: neither a word of prose nor part of another name."""
    text = "".join((ROOT / "docs" / page).read_text() for page in pages)
    spans = re.findall(r"`([^`]+)`", re.sub(r"```.*?```", "", text, flags=re.DOTALL))
    named = {found[1] for span in spans if (found := re.fullmatch(r"(?:st\.)?(?:plot\.)?(\w+)(?:\(.*\))?", span))}
    assert set(module.__all__) - {"__version__"} - named == set()


@pytest.mark.parametrize("file", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda file: file.stem)
def test_the_notebooks_run(file):
    notebook = nbformat.read(file, as_version=4)
    NotebookClient(notebook, timeout=200, resources={"metadata": {"path": file.parent}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    assert any("image/png" in output.get("data", {}) for output in outputs)
    assert not [output.text for output in outputs if output.get("name") == "stderr" and "font cache" not in output.text]
