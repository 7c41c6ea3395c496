"""The command `flows` lists what a capture holds: its connections, a flow's responses, or a server's clients."""

import sys
from dataclasses import replace
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

import click

from searchtrace.cli import options
from searchtrace.cli.messages import complain, running, tell, warn
from searchtrace.model.errors import InputError, SearchtraceError, UsageError
from searchtrace.model.notices import Notice

if TYPE_CHECKING:
    from searchtrace.evaluate.clients import Client
    from searchtrace.run.job import ChosenFlow

LISTED_ROWS = 40


@click.command(
    epilog=options.examples(
        "flows capture.pcap",
        "flows capture.pcap --responses --format csv",
        "flows server.pcap --clients --by prefix",
        "flows server.pcap --clients --flow 192.0.2.7 --plot waterfall.png",
    )
)
@options.together(options.files, options.table("table", "csv", "json"))
@click.option("--rebuild-all", is_flag=True, help="With over 500 flows too, give each one's resends and warnings.")
@click.option("--responses", is_flag=True, help="List a flow's responses instead, and where the time of each went.")
@click.option("--clients", is_flag=True, help="List a server's clients instead. --flow ADDR explains one of them.")
@click.option("--by", metavar="prefix", help="With --clients, give a row for each network.")
@options.plot(help="With --clients, also draw the first client's responses as a waterfall.")
@options.together(options.flow, options.workers)
def flows(
    files: tuple[str, ...],
    form: str,
    rebuild_all: bool,
    responses: bool,
    clients: bool,
    by: str | None,
    plot: str | None,
    **how: Any,
) -> None:
    """The connections, responses or clients, as measured.

    The list of connections says why one cannot be replayed, and counts the packets that were skipped. The lists of
    responses and of clients say where the time went.
    """
    if clients and responses:
        raise UsageError("--clients and --responses give different tables. Choose one.")
    if clients:
        _list_clients(files, form, by, plot, how)
    elif by is not None or plot is not None:
        raise UsageError("--by and --plot are for the table of clients. Add --clients, or leave them out.")
    elif responses:
        _list_responses(files, form, how)
    elif how["flow"] != "largest":
        raise UsageError("--flow chooses whose responses to list. Add --responses or --clients, or leave it out.")
    else:
        _list_connections(files, form, rebuild_all)


def _list_connections(files: tuple[str, ...], form: str, rebuild_all: bool) -> None:
    from searchtrace.cli.console import opened, write
    from searchtrace.model.columns import FLOWS
    from searchtrace.present.listings import flows_table
    from searchtrace.present.terminal import Screen
    from searchtrace.reading.inputs.recording import describe_skipped

    recordings, refused = opened(files)
    if recordings and form != "table":
        write(form, FLOWS, chain.from_iterable(recording.flow_rows(rebuild_all) for recording in recordings))
    notices = []
    for recording in recordings:
        rows = list(islice(recording.flow_rows(), LISTED_ROWS)) if form == "table" else []
        if rows:
            Screen(sys.stdout).captioned(flows_table(recording.name, recording.connection_count, rows))
        unfit = dict.fromkeys(row["unfit"] for row in rows if row["unfit"] not in (None, "too-little-data"))
        of_qlog = any(row["protocol"] == "quic" for row in rows)
        notices.append((recording.name, [*recording.notices, *(Notice(code, of_qlog=of_qlog) for code in unfit)]))
        if recording.skipped:
            tell(f"{recording.name}: packets skipped: {describe_skipped(recording.skipped)}.")
    warn(notices, "capture")
    if refused:
        raise click.exceptions.Exit(1)


def _list_responses(files: tuple[str, ...], form: str, how: dict[str, Any]) -> None:
    from searchtrace.cli.console import Checked, Flows, write
    from searchtrace.evaluate.response_rows import response_rows
    from searchtrace.model.columns import RESPONSES
    from searchtrace.present.listings import responses_notes, responses_table
    from searchtrace.present.terminal import Screen
    from searchtrace.run.job import Job

    def work(one: "ChosenFlow") -> Checked:
        """A flow that is too small to replay still has its responses."""
        why, rows = one.trace.why_untimed, response_rows(one.name, one.trace, one.path if one.is_fit else None)
        others = [notice for notice in one.trace.warnings() if notice is not one.trace.unfit]
        return Checked(one.title, [why, *others] if why else others, why is None, (one.title, rows))

    done = Flows(files, Job(work), **how)
    found = [one for _, one in done.fit_ones()]
    if form == "table":
        tables = (responses_table(title, len(rows), rows[:LISTED_ROWS]) for title, rows in found)
        Screen(sys.stdout).tables(tables, responses_notes([row for _, rows in found for row in rows]))
    elif found:
        write(form, RESPONSES, chain.from_iterable(rows for _, rows in found))
    done.finish()


def _list_clients(files: tuple[str, ...], form: str, by: str | None, plot: str | None, how: dict[str, Any]) -> None:
    from searchtrace.cli.console import chosen, write
    from searchtrace.model.columns import CLIENTS
    from searchtrace.run.client_job import MEASURING, check_by, clients_among, left_out_note, served
    from searchtrace.run.pipeline import Run

    check_by(by)
    chosen(CLIENTS)
    selection = served(how["flow"])
    with running("Working", counts=False, cache=False, **how) as settings:
        run = Run(files, [MEASURING], replace(settings, flow=selection))
    tables, has_failed = list[tuple[str, list["Client"]]](), False
    for name, _, found in run.files(MEASURING):
        if isinstance(found, SearchtraceError):
            if not isinstance(found, InputError):
                raise found
            complain(found)
            has_failed = True
            continue
        measured = list(found)
        warn([(name, [notice for flow in measured for notice in flow.notices])], "capture")
        if note := left_out_note(measured):
            tell(f"{name}: {note}")
        if clients := clients_among(measured, by):
            tables.append((name, clients))
    if form == "table":
        for name, clients in tables:
            _show_clients(name, clients, "network" if by else "client", selection.names_an_end)
    elif tables:
        write(form, CLIENTS, (client.row(name) for name, clients in tables for client in clients))
    if plot is not None and tables:
        _draw(tables[0][1][0], plot)
    if has_failed or not tables:
        raise click.exceptions.Exit(1)


def _show_clients(name: str, clients: list["Client"], noun: str, is_named: bool) -> None:
    from searchtrace.present.client_view import clients_table, explanation, overall_lines
    from searchtrace.present.terminal import Screen

    table = clients_table(name, len(clients), [client.row(name) for client in clients[:LISTED_ROWS]], noun)
    is_one = is_named and len(clients) == 1
    Screen(sys.stdout).tables([table], explanation(clients[0]) if is_one else overall_lines(clients))


def _draw(client: "Client", path: str) -> None:
    from searchtrace.present.plots import canvas
    from searchtrace.present.plots.waterfall import waterfall

    canvas.save(waterfall(client, canvas.blank_figure()), path)
    tell(f"Wrote {path}: {client.name}")
