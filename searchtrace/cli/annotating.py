"""What --annotate adds to `analyze`: it opens the capture first, and copies it at the end."""

from collections.abc import Sequence

import click

from searchtrace.api.annotating import check_copy, only_capture, write_copy
from searchtrace.cli.console import Flows, opened
from searchtrace.cli.messages import tell
from searchtrace.present.text import counted


class AnnotatedCopy:
    """It holds the capture from the analysis until the copy, so that standard input and URLs are read only once."""

    def __init__(self, path: str, files: Sequence[str], labels: str | None) -> None:
        check_copy(path)
        recordings, refused = opened(files, labels)
        if refused:
            raise click.exceptions.Exit(1)
        self._path, self.capture = path, only_capture(recordings)

    def save(self, done: Flows) -> None:
        if flows := [flow.found.comments for _, flow in done if flow.is_fit]:
            count = write_copy(self._path, self.capture, flows)
            tell(f"Wrote {self._path}, with comments on {counted(count, 'frame')}.")
        else:
            tell("No annotated copy: nothing was replayed.")
