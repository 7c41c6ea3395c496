"""The store, in which results wait on disk: a batch's rows until they are written, and a study's until it is over."""

import os
import secrets
import sqlite3
import sys
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, TypeVar, cast

from searchtrace.rules.base import ExitRule, is_built_in
from searchtrace.run.cache import STORE_NAME, Cache, code_digest
from searchtrace.run.packing import fingerprint, pack, unpack

Found = TypeVar("Found")
ABANDONED_AFTER_S = 7 * 86_400  # A run that was killed is taken up again within days, or not at all.
PATIENCE_S = 2  # Another process holds the file for only a moment, so a longer wait means that locks do not work.
# Nothing here is worth waiting for the disk.
SETUP = """
    PRAGMA synchronous = OFF;
    CREATE TABLE IF NOT EXISTS entries (key PRIMARY KEY, data BLOB, run TEXT, written_s REAL);
"""


class Store:
    """Bytes by key, in SQLite. Its failures are raised, as OSError or sqlite3.Error.

    With no file it is temporary, has no name on disk, and belongs to one process. With a file, any number of runs and
    their workers may use it at once, and each run can remove only the entries that it wrote.
    """

    def __init__(self, file: Path | None = None) -> None:
        self._file, self._run = file, secrets.token_hex(8)
        if file is None:
            self._temporary = sqlite3.connect("", isolation_level=None, check_same_thread=False)
            weakref.finalize(self, self._temporary.close)
            self._temporary.executescript(SETUP)

    def get(self, key: bytes | int) -> bytes | None:
        found = self._execute("SELECT data FROM entries WHERE key = ?", key)
        return found[0][0] if found else None

    def put(self, key: bytes | int, data: bytes) -> None:
        self._execute("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?)", key, data, self._run, time.time())

    def remove_own(self) -> None:
        """Remove what this run wrote, and what others abandoned long ago."""
        self._execute("DELETE FROM entries WHERE run = ? OR written_s < ?", self._run, time.time() - ABANDONED_AFTER_S)
        self._execute("VACUUM")

    def _execute(self, statement: str, *values: object) -> list[Any]:
        if self._file is None:
            return self._temporary.execute(statement, values).fetchall()
        _make_private(self._file)
        try:
            # A connection can neither be sent to a worker nor survive a fork, so each statement has its own.
            with closing(sqlite3.connect(self._file, PATIENCE_S, isolation_level=None)) as connection:
                connection.executescript(SETUP)
                return connection.execute(statement, values).fetchall()
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                self._file.unlink()  # The next statement starts a new one.
            raise


def _make_private(file: Path) -> None:
    """Create the file for its owner alone. In a shared folder, another user could have made it first."""
    with suppress(FileExistsError):
        file.touch(0o600, exist_ok=False)
    if sys.platform != "win32" and file.lstat().st_uid != os.getuid():
        raise PermissionError(f"{file} belongs to another user.")


class KeptResults:
    """Results that stay in the cache's folder until their run is over, so that a run that was killed resumes.

    `asked` is all that the results have in common, such as the candidates and the seed, as plain data (see
    packing.py). `rules` are the rules that they depend on. If one is a user's own, nothing is kept, because an edit to
    it, or to what it imports, could not be seen.

    A job may take this to its workers. It only ever saves time, so a failure of the store is passed over.
    """

    def __init__(self, asked: object, rules: Sequence[ExitRule], enabled: bool = True) -> None:
        self._store: Store | None = None
        if enabled and all(map(is_built_in, rules)):
            cache = Cache()
            self._asked = fingerprint([code_digest(), asked, list(rules)])
            self._store = Store(cache.folder.absolute() / STORE_NAME)
            with suppress(OSError):
                cache.make_folder()

    def recall(self, about: object, work: Callable[[], Found]) -> Found:
        """Return what `work` gives, which must be plain data, or what it gave in a run that did not finish.

        `about` is all else that the result depends on, such as the flow's whole trace. If `work` raises, nothing is
        kept.
        """
        if self._store is None:
            return work()
        key = self._asked + fingerprint(about)
        with suppress(Exception):  # A damaged entry raises whatever type the libraries choose.
            if data := self._store.get(key):
                return cast(Found, unpack(data))
        found = work()
        with suppress(OSError, sqlite3.Error):
            self._store.put(key, pack(found))
        return found

    def finish(self) -> None:
        """Call this once the run has all its results."""
        if self._store:
            with suppress(OSError, sqlite3.Error):
                self._store.remove_own()
