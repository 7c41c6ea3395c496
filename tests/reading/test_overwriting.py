"""No output takes the place of an input, or of another output."""

import re
import shutil
from pathlib import Path

import pytest
from kit.commands import FLOWS

import searchtrace as st
from searchtrace import cli
from searchtrace.cli.named_files import OUTPUTS
from searchtrace.reading.inputs.overwriting import protecting
from searchtrace.system.atomic import replacing


@pytest.fixture
def files():
    Path("runs").mkdir()
    shutil.copy(FLOWS / "wired-random-loss.pcap.gz", "runs/one")
    Path("trace.txt").write_text("1\n2\n3\n")
    Path("rule.py").write_text("# A rule\n")
    Path("rows.csv").write_text("a,b\n")
    for link, target in {"rule.csv": "rule.py", "one.png": "runs/one", "rows.html": "rows.csv"}.items():
        Path(link).symlink_to(target)

    def contents():
        return {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()}

    before = contents()
    yield
    assert contents() == before


@pytest.mark.parametrize(
    "line",
    [
        "whatif --path trace.txt:rtt_ms=50 --size-mb 1 -o trace.txt",
        "sweep --path wired --test trace.txt:rtt_ms=50 --grid thresh=0.2,0.3 -o ./trace.txt",
        "sweep runs --grid thresh=0.2,0.3 --rank-by download -o new.csv --predictions runs/../new.csv",
        "batch runs -a rule.py:Mine -o rule.csv",
        "batch run* -o runs/one",
        "analyze runs/one --plot one.png",
        "analyze runs/one --annotate runs/one",
        "advise runs -a rule.py:Mine --script rule.py",
        "advise runs -o new --script new",
        "report rows.csv -o rows.html",
        "report runs -o runs/one",
        "report runs -o new --figures new",
    ],
)
def test_a_command_refuses_before_it_works(files, line):
    with pytest.raises(st.UsageError, match=r"overwrit|Two outputs"):
        cli.searchtrace.main(line.split(), standalone_mode=False)


def test_the_python_functions_refuse_too(files):
    with pytest.raises(st.UsageError, match=r"overwrite the input rows\.csv"):
        st.report("rows.csv", "rows.html")
    with pytest.raises(st.UsageError, match="overwritten"):
        st.advise("runs", script="runs/one")
    for output in ("trace.txt", "runs/one"):
        with pytest.raises(st.UsageError, match="overwrit"):
            st.PathModel.from_mahimahi("trace.txt", rtt_ms=50).to_mahimahi(output)


def test_a_name_that_is_made_later_is_checked_when_it_is_written(files):
    with protecting(["rows.csv"], []), pytest.raises(st.UsageError, match="the input"), replacing("rows.csv"):
        pass


def test_every_option_that_writes_is_known_to_the_check():
    options = [option for command in cli.searchtrace.commands.values() for option in command.params]
    assert {option.name for option in options if re.match("OUT|DIR", option.metavar or "")} <= set(OUTPUTS)
