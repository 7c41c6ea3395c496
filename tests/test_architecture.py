import ast
import graphlib
import inspect
import subprocess
import sys
from pathlib import Path

import pytest
from kit.commands import FLOWS, ROOT

import searchtrace as st
from searchtrace.rules.catalog import NAMED

# Each may import only those before it.
LAYERS = """version probe native model system rules network sender reading path evaluate predict deploy stats run study
present api plot cli __init__ __main__""".split()  # noqa: SIM905
READERS = ["sources", "capture", "tcp", "acklog", "acktable", "qlog", "siftr", "inputs"]
PACKAGE = ROOT / "searchtrace"


def imports_of(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{file} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize(
    ("package", "order"), [("searchtrace", LAYERS), ("searchtrace.reading", ["__init__", *READERS])]
)
def test_imports_go_one_way(package, order):
    folder, prefix = ROOT.joinpath(*package.split(".")), f"{package}."
    for file in folder.rglob("*.py"):
        layer = file.relative_to(folder).parts[0].removesuffix(".py")
        used = {name.removeprefix(prefix).split(".")[0] for name in imports_of(file) if name.startswith(prefix)}
        assert used <= set(order[: order.index(layer) + 1]), file


def test_no_modules_import_each_other_in_a_circle():
    """Imports inside functions count too, and those that are only for type hints."""
    files = {
        ".".join(file.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): file
        for file in PACKAGE.rglob("*.py")
    }
    graph = {
        module: {name if name in files else name.rpartition(".")[0] for name in imports_of(file)} & files.keys()
        for module, file in files.items()
    }
    assert "searchtrace.network.link" in graph["searchtrace.network.simulate"]
    graphlib.TopologicalSorter(graph).prepare()  # Its CycleError lists the circle.


def test_rules_need_only_the_model_and_no_heavy_library():
    for file in (PACKAGE / "rules").glob("*.py"):
        for name in imports_of(file):
            ours = name.startswith(("searchtrace.rules.", "searchtrace.model.", "mypy_extensions.", "msgspec"))
            assert ours or name.split(".")[0] in sys.stdlib_module_names, (file, name)


def test_built_in_rules_use_only_the_public_interface():
    private = {name for name in vars(st.ExitRule) if name.startswith("_") and not name.endswith("__")}
    assert "_host" in private
    for file in {inspect.getfile(kind) for rule in NAMED.values() for kind in rule.__mro__[:-2]}:
        nodes = ast.walk(ast.parse(Path(file).read_text()))
        assert not private & {node.attr for node in nodes if isinstance(node, ast.Attribute)}, file


def test_presentation_never_runs_a_rule():
    runners = {"replay", "RuleDriver", "analyze_flow", "with_notes"}
    for file in (PACKAGE / "present").rglob("*.py"):
        assert not runners & {name.rpartition(".")[2] for name in imports_of(file)}, file


def test_a_trace_cannot_be_changed():
    trace = st.read(FLOWS / "wired.pcap.gz").flow()._trace
    with pytest.raises(AttributeError):
        trace.exact = False
    with pytest.raises(ValueError, match="read-only"):
        trace.valid["rtt_us"][0] = 1


@pytest.mark.parametrize(
    ("arguments", "heavy"),
    [
        (["--help"], {"numpy", "pandas", "matplotlib", "scapy"}),
        (["analyze", FLOWS / "wired.pcap.gz"], {"pandas", "matplotlib", "scapy"}),
    ],
)
def test_quick_commands_load_no_heavy_library(arguments, heavy):
    command = [sys.executable, "-X", "importtime", "-m", "searchtrace", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "click" in loaded
    assert not loaded & heavy


def test_every_public_name_loads_and_is_documented():
    source = ast.parse(inspect.getsource(st))
    typed = {node.asname for node in ast.walk(source) if isinstance(node, ast.alias)} - {None, "native"}
    assert typed == set(st.__all__)
    for name in set(st.__all__) - {"__version__"}:
        # From the source, because @dataclass and NamedTuple make up a __doc__ where there is none.
        public = getattr(st, name)
        tree = ast.parse(inspect.getsource(public))
        assert ast.get_docstring(tree if inspect.ismodule(public) else tree.body[0]), name
    assert (PACKAGE / "py.typed").exists()


def test_the_commands_read_no_private_field():
    allowed = {"_asdict", "_replace", "_exit", "__init__"}  # Public, in spite of their look
    for file in (PACKAGE / "cli").glob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Attribute) and node.attr.startswith("_") and node.attr not in allowed:
                assert ast.unparse(node.value) == "self", (file, node.attr)
