"""The command that writes a report."""

import shlex
import sys
from typing import Any

import click

from searchtrace.cli import options
from searchtrace.cli.messages import account, running, tell
from searchtrace.model.url_secrets import without_secrets
from searchtrace.reading.sources.url import shown


@click.command(
    epilog=options.examples(
        f"report data/campaign {options.PATTERN} --by link,setup -o report.html",
        "report rows.csv -o report.html --figures figures",
    )
)
@options.together(options.paths, options.campaign, options.predict)
@click.option("-o", "--output", required=True, metavar="OUT.html", help="The report.")
@options.by
@click.option("--figures", metavar="DIR", help="Also write each figure there as PDF, with its data as CSV.")
@click.option("--addresses", is_flag=True, help="Show whole addresses, and not only their networks.")
def report(
    paths: tuple[str, ...],
    rules: tuple[str, ...],
    output: str,
    by: tuple[str, ...],
    figures: str | None,
    addresses: bool,
    **how: Any,
) -> None:
    """One self-contained HTML page: a finding, and figures.

    PATH is what batch takes, or rows that batch, sweep, whatif or advise wrote. To report download times, give it
    the rows of 'whatif -o rows.csv'.
    """
    from searchtrace.api.reporting import make_report
    from searchtrace.present.report_addresses import Addresses
    from searchtrace.present.report_pages import Target

    made_by = shlex.join(["searchtrace", *(without_secrets(shown(word)) for word in sys.argv[1:])])
    with running("Replaying", **how) as settings:
        done = make_report(paths, Target(output, figures, made_by, Addresses(addresses)), rules, settings, by)
    if done:
        account(done, output)
    else:
        tell(f"Wrote {output}.")
