"""Files that appear whole or not at all."""

import os
import secrets
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import IO

from searchtrace.model.errors import OutputError

# It is called with each output's name just before that is written, and may refuse it by raising.
BEFORE_WRITING: ContextVar[Callable[[str], None] | None] = ContextVar("before_writing", default=None)


@contextmanager
def _explaining(path: str) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OutputError(
            f"{path} cannot be written: {error.strerror or error}. "
            "Check the folder, its permissions and the free space, or name another file."
        ) from None


def is_device(path: str) -> bool:
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def _beside(target: str) -> str:
    return os.path.join(os.path.dirname(target), f".searchtrace-{secrets.token_hex(6)}.part")


def check_writable(path: str) -> None:
    """Before the work starts, so that none is wasted."""
    if os.path.isdir(path) or not os.path.basename(path):
        raise OutputError(f"'{path}' is a folder. Name a file.")
    if os.path.exists(path) and not os.access(path, os.W_OK):
        raise OutputError(f"{path} is read-only. Change its permissions, or name another file.")
    if not is_device(path):
        with _explaining(path):
            with suppress(FileNotFoundError):
                os.stat(path)  # Fails if the name is too long
            open(trial := _beside(os.path.realpath(path)), "xb").close()
            os.unlink(trial)


@contextmanager
def replacing(path: str, for_cache: bool = False) -> Iterator[IO[bytes]]:
    """Write beside `path` and rename at the end, so that an earlier file survives any failure.

    A file for the cache is private, and is not worth waiting for the disk.
    """
    if not for_cache and (check := BEFORE_WRITING.get()):
        check(path)
    with _explaining(path):
        if is_device(path):
            with open(path, "wb") as device:
                yield device
            return
        target = os.path.realpath(path)
        part = _beside(target)
        try:
            with open(part, "xb", opener=partial(os.open, mode=0o600 if for_cache else 0o666)) as file:
                yield file
                file.flush()
                if not for_cache:
                    os.fsync(file.fileno())
            if not for_cache:
                with suppress(OSError):
                    os.chmod(part, stat.S_IMODE(os.stat(target).st_mode))
            os.replace(part, target)
        finally:
            with suppress(OSError):
                os.unlink(part)
