"""The public interface as plain data. At a release: python tests/kit/interface.py > tests/stored/VERSION.json

It uses only what a user can reach, so it describes any release that is on the import path.
"""

import csv
import dataclasses
import inspect
import json
import re
import shutil
import tempfile
from pathlib import Path

import click
from click.testing import CliRunner

import searchtrace as st
from searchtrace.cli import searchtrace as commands

SHORT = Path(__file__).parents[2] / "data/campaign/lte/hystart-off/run1.pcap.gz"
MADE_BY_US = ("Capture", "Explanation", "Flow", "Result", "Spectrum", "Sweep", "WhatIf")  # Users never call these.
# As PathModel says of them
NOT_PUBLIC = ("rates", "policer", "noise", "mbps_hint", "overflow_share", "fitted", "why_unknown")


def signature(call):
    """Each parameter as [name, kind, default], where a default of null means that it is required."""
    return [
        [p.name, p.kind.name, None if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(call).parameters.values()
        if p.name not in NOT_PUBLIC and not p.name.startswith("_")
    ]


def public(thing):
    return sorted(name for name in dir(thing) if name not in NOT_PUBLIC and not name.startswith("_"))


def printed(*arguments):
    done = CliRunner().invoke(commands, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.stdout


def header(text):
    return next(csv.reader(text.splitlines()))


def columns_of_commands(folder, out):
    one, many = [SHORT], [folder, "-j", 1]
    small = ["--size-mb", 0.1]
    calls = {name: [name, *one] for name in ("acks", "analyze", "flows", "path", "spectrum")}
    calls["path --series"] = ["path", *one, "--series"]
    calls["whatif"] = ["whatif", *one, "-a", "none", "--runs", 1, *small, "--no-cache"]
    calls["compare"] = ["compare", *many, "-a", "hystart", "-a", "search", "--no-cache"]
    for rule in ("search", "hystart", "hystart++", "best", "bbr"):
        calls[f"explain {rule}"] = ["explain", *one, "-a", rule]
    found = {name: header(printed(*words, "--format", "csv")) for name, words in calls.items()}
    for name, more in {"batch": [], "sweep": ["--grid", "thresh=0.3"]}.items():
        printed(name, *many, "-a", "search", *more, "--no-cache", "-o", out)
        found[name] = header(out.read_text())
    return found


def option(parameter):
    default = parameter.to_info_dict()["default"]
    default = default[0] if isinstance(default, tuple) and len(default) == 1 else default
    return {
        "required": parameter.required,
        "repeats": parameter.multiple or parameter.nargs == -1,
        "flag": getattr(parameter, "is_flag", False),
        "default": default if isinstance(default, str | int | float) else None,
        "choices": list(getattr(parameter.type, "choices", [])),
    }


def command_line():
    found = {}
    for name, command in {"": commands, **commands.commands}.items():
        parameters = command.get_params(click.Context(command, **commands.context_settings))
        arguments = [p for p in parameters if isinstance(p, click.Argument)]
        found[name] = {f"argument {at}": option(p) for at, p in enumerate(arguments, 1)}
        found[name] |= {word: option(p) for p in parameters if p not in arguments for word in p.opts + p.secondary_opts}
    return found


def describe(scratch):
    folder = Path(scratch) / "runs"
    folder.mkdir()
    for run in (1, 2):
        shutil.copy(SHORT, folder / f"run{run}.pcap.gz")
    capture = st.read(SHORT)
    flow = capture.flow()
    result = flow.replay("all")
    sweep = st.sweep(folder, "search", {"thresh": [0.3]}, holdout=0.5, jobs=1, cache=False)
    runs = st.batch(folder, "search", jobs=1, cache=False)
    what_if = st.what_if(st.PathModel(10, 20, 50_000), ["none", "search"], sizes_mb=0.1, runs=1)
    by_time = st.sweep(
        folder, "search", {"thresh": [0.3]}, holdout=0.5, rank_by="download", size_mb=0.1, jobs=1, cache=False
    )

    named = {name: getattr(st, name) for name in st.__all__}
    named |= {f"plot.{name}": getattr(st.plot, name) for name in st.plot.__all__}
    classes = {name: kind for name, kind in named.items() if inspect.isclass(kind)}
    rules = {name: kind for name, kind in classes.items() if st.ExitRule in kind.__mro__[1:]}
    errors = {name: kind for name, kind in classes.items() if issubclass(kind, Exception)}
    objects = {"Capture": capture, "Flow": flow, "Result": result, "Explanation": result.explain("search")}
    objects |= {"Spectrum": flow.spectrum(), "Sweep": sweep, "Sweep.holdout": sweep.holdout}
    objects |= {"ExitRule": st.ExitRule(), "Exit": st.Exit()}
    objects |= {"WhatIf": what_if, "PathModel": flow.path}
    calls = {name: it for name, it in named.items() if callable(it) and name not in (*MADE_BY_US, *errors)}
    for owner, thing in objects.items():
        calls |= {f"{owner}.{n}": getattr(thing, n) for n in public(thing) if inspect.ismethod(getattr(thing, n))}

    tables = {"result": result.table, "batch": runs, "flows": capture.flows, "acks": flow.acks}
    tables |= {"kernel log": flow.kernel_log(), "summary": st.summarize(runs), "sweep": sweep.table}
    tables |= {"ranking": sweep.ranking, "holdout": sweep.holdout.table}
    tables["downloads"] = st.download_times(folder, [1], jobs=1, cache=False)
    tables |= {"what-if": what_if.table, "what-if summary": st.summarize(what_if.table), "rates": flow.path.series}
    tables |= {"comparison": st.compare(what_if.table), "ranking by time": by_time.ranking}
    tables["holdout by time"] = by_time.holdout.table
    columns = {name: list(table.columns) for name, table in tables.items()}
    columns["spectrum"] = header(printed("spectrum", SHORT, "--format", "csv"))
    # The reference page is generated from the table of codes, and a test keeps it current.
    reference = (Path(__file__).parents[2] / "docs/reference.md").read_text()
    warnings = re.search(r"^## Warning.*?(?=^## |\Z)", reference, re.DOTALL | re.MULTILINE)[0]
    return {
        "names": sorted(named),
        "signatures": {name: signature(call) for name, call in calls.items()},
        "members": {name: public(thing) for name, thing in objects.items()},
        "errors": {name: [base for base in errors if issubclass(kind, errors[base])] for name, kind in errors.items()},
        "rules": {
            kind.name: {"class": name, "defaults": dataclasses.asdict(kind())} for name, kind in sorted(rules.items())
        },
        "rule names": list(result.table.algorithm),
        "commands": command_line(),
        "columns": columns,
        "columns of commands": columns_of_commands(folder, Path(scratch) / "out.csv"),
        "warning codes": re.findall(r"^\| `([\w-]+)`", warnings, re.MULTILINE),
    }


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        text = json.dumps(describe(scratch), indent=1)
    # The innermost lists and objects each go on one line, for diffs that can be read.
    print(re.sub(r"[\[{]\n[^\[\]{}]*(\[\]\s*)?[\]}]", lambda found: re.sub(r"\n *", " ", found[0]), text))
