"""The commands about the rules themselves."""

import sys
from typing import TYPE_CHECKING, Any

import click

from searchtrace.cli import options
from searchtrace.cli.messages import tell, users_rules
from searchtrace.model.errors import UsageError

if TYPE_CHECKING:
    from searchtrace.present.explanation import NotedTests
    from searchtrace.run.job import ChosenFlow


@click.command(
    epilog=options.examples(
        "explain capture.pcap -a search",
        "explain capture.pcap -a my_rule.py:MyRule --format csv",
        "explain capture.pcap -a search --against port.csv",
    )
)
@options.together(options.files, options.rules, options.flow, options.paced, options.capacity, options.force)
@options.table("table", "csv", "json")
@click.option("--all", "whole", is_flag=True, help="On a terminal, show every test. Piped output always does.")
@click.option("--against", metavar="FILE", help="Compare with the tests in this CSV, and exit with 1 if one differs.")
@options.together(options.workers, options.cache)
def explain(
    files: tuple[str, ...], rules: tuple[str, ...], form: str, whole: bool, against: str | None, **how: Any
) -> None:
    """Each test that a rule made, and why it did or did not exit.

    The default rule is search.
    """
    from searchtrace.cli.console import Flows, if_fit, write
    from searchtrace.evaluate.analysis import with_notes
    from searchtrace.model.columns import Column, plain_text
    from searchtrace.present import explanation
    from searchtrace.rules.catalog import resolve
    from searchtrace.rules.parameters import title

    def work(one: "ChosenFlow") -> list[tuple[dict[str, Any], explanation.NotedTests]]:
        analysis, where = one.analysis(), plain_text(one.title)
        return [
            ({"flow": where, "rule": title(rule)}, explanation.noted_tests(analysis, with_notes(analysis, rule)))
            for rule in chosen
        ]

    with users_rules():
        chosen = resolve(rules or "search")
    if against is not None and (len(chosen) > 1 or form != "table"):
        raise UsageError("--against compares one rule, in words. Give one -a, and no --format or --columns.")
    done = Flows(files, if_fit(work, rules=chosen), **how)
    found = [pair for _, pairs in done.fit_ones() for pair in pairs]
    if found and against is not None:
        _check_port([tests for _, tests in found], against)
    elif found and form == "table":
        where_rest = "--all shows them" if sys.stdout.isatty() and not whole else None
        print("\n\n".join(tests.text(where_rest) for _, tests in found))
    elif found:
        names = dict.fromkeys([*(column.name for _, tests in found for column in tests.columns), "flow", "rule"])
        write(form, [Column(name) for name in names], (which | row for which, tests in found for row in tests.rows))
        for _, tests in found:
            tell(" ".join([f"{tests.heading}:", *tests.conclusion]))
    done.finish()


def _check_port(of_each_flow: list["NotedTests"], port: str) -> None:
    from searchtrace.api.port_check import PortCheck

    if len(of_each_flow) > 1:
        raise UsageError(f"--against compares one flow, not {len(of_each_flow):,}. Name one file, and one --flow.")
    check = PortCheck(of_each_flow[0], port)
    print(check)
    if not check.agrees:
        raise click.exceptions.Exit(1)


@click.command(
    epilog=options.examples(
        "algorithms",
        "algorithms search hystart-4.19",
        "algorithms my_rule.py:MyRule",
        "algorithms search-3.1:thresh=0.26 --deploy --script tune.sh",
    )
)
@click.argument("names", nargs=-1, metavar="[RULE]...")
@options.rules
@click.option("--deploy", is_flag=True, help="Name what sets the rule on a real host. Nothing is run.")
@options.together(options.sender(), options.script)
def algorithms(
    names: tuple[str, ...], rules: tuple[str, ...], deploy: bool, sender: tuple[str, ...], script: str | None
) -> None:
    """The rules, and the settings of rules, senders and paths.

    Name a rule to see what each of its parameters means.
    """
    if deploy or script is not None:
        _deploy(names + rules, sender, script)
        return
    if sender:
        raise UsageError("--sender goes with --deploy. Add that, or leave it out.")
    from searchtrace.present.listings import keys_tables, parameters_table, rule_lines
    from searchtrace.present.terminal import Screen
    from searchtrace.rules.catalog import resolve

    screen = Screen(sys.stdout)
    if names or rules:
        screen.tables(map(parameters_table, resolve(names + rules)))
        return
    for rule in resolve(("all", "rapid-start")):
        heading, defaults = rule_lines(rule)
        screen.line(heading, "bold")
        screen.line(f"    {defaults}")
    screen.line()
    screen.tables(keys_tables())


def _deploy(names: tuple[str, ...], sender: tuple[str, ...], script: str | None) -> None:
    from searchtrace.deploy.hosts import deploy
    from searchtrace.deploy.rule_parameters import elsewhere
    from searchtrace.deploy.script import why_no_script, write_script
    from searchtrace.deploy.steps import NEEDS, as_lines, comment
    from searchtrace.predict.senders import resolve_senders
    from searchtrace.present.terminal import Screen
    from searchtrace.rules.catalog import resolve
    from searchtrace.rules.parameters import title

    if not names:
        raise UsageError("--deploy needs a rule, as in 'searchtrace algorithms search-3.1:thresh=0.26 --deploy'.")
    screen, rules, senders = Screen(sys.stdout), resolve(names), resolve_senders(sender)
    if len(senders) > 1 or (script is not None and len(rules) > 1):
        raise UsageError("A host runs one rule and one sender. Give one of each.")
    for at, rule in enumerate(rules):
        found = deploy(rule, senders[0])
        lines = [comment(f"{title(rule)}: {NEEDS[found.need]}."), *as_lines(found)]
        if at:
            screen.line()
        for line in [*lines, *as_lines(elsewhere(rule))]:
            screen.verbatim(line)
        if script is not None:
            tell(write_script(script, found, lines))
        elif not why_no_script(found):
            screen.verbatim(comment("--script tune.sh writes a script to apply and undo this."))
