"""Which files a command's options name, so that every command gets the same check of its outputs."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import click

# By the names of the commands' parameters
INPUTS = ("paths", "files", "after", "advice", "test")
TYPED_PATHS = ("typed_paths", "test")
OUTPUTS = ("output", "predictions", "plot", "figures", "script", "annotate")


def guarded(command: click.Command) -> click.Command:
    """Makes the command refuse, before any work, an output that is also an input or another output."""
    assert command.callback
    work = command.callback

    @functools.wraps(work)
    def checked(**given: Any) -> Any:
        if not (outputs := list(_values(given, OUTPUTS))):
            return work(**given)
        from searchtrace.reading.inputs.overwriting import protecting  # Late, so that --help is instant

        with protecting(_inputs(given), outputs):
            return work(**given)

    command.callback = checked
    return command


def _inputs(given: Mapping[str, Any]) -> list[str]:
    from searchtrace.path.typed import trace_file_of
    from searchtrace.rules.catalog import rule_files

    traces = filter(None, map(trace_file_of, _values(given, TYPED_PATHS)))
    return [*_values(given, INPUTS), *traces, *rule_files(given.get("rules"))]


def _values(given: Mapping[str, Any], names: Sequence[str]) -> Iterator[str]:
    for name in names:
        value = given.get(name) or ()
        yield from [value] if isinstance(value, str) else value
