"""The commands about the rules themselves."""

import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Any

import click

from searchtrace.cli import options
from searchtrace.cli.messages import tell

if TYPE_CHECKING:
    from searchtrace.reading.inputs.flows import ChosenFlow


@click.command(
    epilog=options.examples("explain capture.pcap -a search", "explain capture.pcap -a my_rule.py:MyRule --format csv")
)
@options.together(options.files, options.rules, options.flow, options.paced, options.capacity, options.force)
@options.form("table", "csv", "json")
@click.option("--all", "whole", is_flag=True, help="On a terminal, show every test. Piped output always does.")
def explain(files: tuple[str, ...], rules: tuple[str, ...], flow: str, form: str, whole: bool, **replay: Any) -> None:
    """Each test that a rule made, and why it did or did not exit.

    The default rule is search.
    """
    from searchtrace.cli.console import ExitStatus, if_fit, opened, write
    from searchtrace.evaluate.analysis import analyze_flow, with_notes
    from searchtrace.evaluate.options import Options
    from searchtrace.model.columns import Column, plain_text
    from searchtrace.present import explanation
    from searchtrace.reading.inputs.flows import each_flow
    from searchtrace.reading.inputs.selection import Selection
    from searchtrace.rules.catalog import resolve
    from searchtrace.rules.parameters import title

    def work(one: "ChosenFlow") -> list[tuple[dict[str, Any], explanation.NotedTests]]:
        analysis, where = analyze_flow(one.name, one.trace, settings), plain_text(one.title)
        return [
            ({"flow": where, "rule": title(rule)}, explanation.noted_tests(analysis, with_notes(analysis, rule)))
            for rule in chosen
        ]

    with redirect_stdout(sys.stderr):
        status, selection = ExitStatus(), Selection.parse(flow)
        settings, chosen = Options(**replay), resolve(rules or "search")
        each = each_flow(
            opened(files, status), selection, if_fit(work, settings.force), past_loss=False, on_error=status.refuse
        )
        found = [pair for pairs in each for pair in pairs or ()]
    if found and form == "table":
        where_rest = "--all shows them" if sys.stdout.isatty() and not whole else None
        print("\n\n".join(tests.text(where_rest) for _, tests in found))
    elif found:
        names = dict.fromkeys([*(column.name for _, tests in found for column in tests.columns), "flow", "rule"])
        write(
            form,
            [Column(name) for name in names],
            (which | row for which, tests in found for row in tests.rows),
        )
        for _, tests in found:
            tell(" ".join([f"{tests.heading}:", *tests.conclusion]))
    status.finish(bool(found))


@click.command(epilog=options.examples("algorithms", "algorithms search hystart-4.19", "algorithms my_rule.py:MyRule"))
@click.argument("names", nargs=-1, metavar="[RULE]...")
@options.rules
def algorithms(names: tuple[str, ...], rules: tuple[str, ...]) -> None:
    """The rules, their versions and their parameters.

    Name a rule to see what each of its parameters means.
    """
    from searchtrace.present.listings import parameters_table, rule_lines
    from searchtrace.present.terminal import Screen
    from searchtrace.rules.catalog import resolve

    screen = Screen(sys.stdout)
    for rule in resolve(names + rules or "all"):
        if names or rules:
            screen.captioned(parameters_table(rule))
            continue
        heading, defaults = rule_lines(rule)
        screen.line(heading, "bold")
        screen.line(f"    {defaults}")


COMMANDS = (explain, algorithms)
