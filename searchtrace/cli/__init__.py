"""The command line. Commands import their work when they run, so that --help is instant."""

import atexit
import io
import os
import sys
import warnings
from contextlib import suppress

import click

from searchtrace.cli import advise, campaigns, compare, flow_commands, flows, report, rules, sweep, whatif
from searchtrace.cli.messages import complain
from searchtrace.cli.named_files import guarded
from searchtrace.model.errors import SearchtraceError, UsageError
from searchtrace.model.url_secrets import without_secrets
from searchtrace.present.text import printable
from searchtrace.system.process import interrupt_when_told_to_end, prepare_process
from searchtrace.version import __version__

EXAMPLES = """\b
Examples:
  searchtrace demo
  searchtrace analyze capture.pcap --plot flow.png
  searchtrace whatif capture.pcap --size-mb 1,20
  searchtrace advise server.pcap
  searchtrace whatif captures/ -o rows.csv
  searchtrace compare rows.csv -a hystart -a search

'searchtrace COMMAND --help' gives a command's options and more examples.
"""
MODULES = (advise, campaigns, compare, flow_commands, flows, report, rules, sweep, whatif)
TASKS = {
    "Main commands": ("analyze", "whatif", "advise", "sweep", "demo"),
    "Work with many flows": ("batch", "compare", "report"),
    "Look inside a capture": ("flows", "path", "explain", "acks", "spectrum"),
    "Look up and tidy": ("algorithms", "cache"),
}


class _ByTask(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for task, names in TASKS.items():
            with formatter.section(task):
                formatter.write_dl([(name.ljust(width), self.commands[name].get_short_help_str(80)) for name in names])


@click.group(
    cls=_ByTask,
    commands=[
        guarded(found) for module in MODULES for found in vars(module).values() if isinstance(found, click.Command)
    ],
    epilog=EXAMPLES,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(__version__, prog_name="searchtrace")
def searchtrace() -> None:
    """When should TCP leave slow start, and what does each exit rule cost?

    Replays SEARCH, HyStart, HyStart++ and BEST on a capture taken at the sender, and predicts download times by
    simulation.
    """


def main() -> None:
    prepare_process()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    interrupt_when_told_to_end()
    warnings.formatwarning = lambda message, *_, **__: f"warning: {printable(message)}\n"
    status: list[int] = []
    atexit.register(_leave, status)  # Registered first, so it runs after every other clean-up.
    status.append(_run())
    sys.exit(status[0])


def _leave(status: list[int]) -> None:
    """Skip taking the interpreter apart, which is 5% of a short run. Not if a user's code may hold files open."""
    if status and not any(name.startswith("searchtrace_user_rule_") for name in sys.modules):
        with suppress(OSError):
            sys.stderr.flush()
            sys.stdout.flush()
        os._exit(status[0])


def _run() -> int:
    status = 0
    try:
        status = _invoke()
        sys.stdout.flush()
    except KeyboardInterrupt:
        complain("Interrupted.")
        return 130
    except MemoryError:
        complain("Out of memory. Filter the capture to one flow, or use fewer jobs.")
        return 1
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python would flush it again on exit.
        if not isinstance(error, BrokenPipeError):  # Or else the reader, such as head, has all that it wants.
            complain(f"The output cannot be written: {error.strerror or error}. Check the disk.")
            return 1
    return status


def _invoke() -> int:
    try:
        with searchtrace.make_context("searchtrace", sys.argv[1:]) as context:
            searchtrace.invoke(context)
    except click.exceptions.Exit as stop:
        return stop.exit_code
    except click.ClickException as error:
        error.show(message := io.StringIO())
        sys.stderr.write(without_secrets(message.getvalue()))
        return error.exit_code
    except SearchtraceError as error:
        complain(error)
        return 2 if isinstance(error, UsageError) else 1
    return 0
