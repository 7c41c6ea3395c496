"""Results of single flows, kept on disk until their run is over, so that a run that was killed picks up again."""

import hashlib
import os
import pickle
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from searchtrace.run.cache import Cache, code_digest

ABANDONED_AFTER_S = 7 * 86_400
PATTERN = "journal-*.sqlite*"


class Journal:
    """Like the cache it only saves time, so a failure to read or write it is passed over. It can be pickled."""

    def __init__(self, asked: str) -> None:
        folder = Cache().folder
        self._file = folder / f"journal-{hashlib.sha256((code_digest() + asked).encode()).hexdigest()[:32]}.sqlite"
        self._open: tuple[int, sqlite3.Connection] | None = None
        with suppress(OSError, sqlite3.Error):
            folder.mkdir(parents=True, exist_ok=True)
            for old in folder.glob(PATTERN):
                if old.stat().st_mtime < time.time() - ABANDONED_AFTER_S:
                    old.unlink()
            with closing(sqlite3.connect(self._file)) as database:
                database.execute("pragma journal_mode = wal")
                database.execute("create table if not exists done (key blob primary key, result blob)")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_open": None}

    def _database(self) -> sqlite3.Connection:
        if self._open is None or self._open[0] != os.getpid():  # A connection must not cross a fork.
            self._open = os.getpid(), sqlite3.connect(f"{self._file.absolute().as_uri()}?mode=rw", uri=True)
            self._open[1].execute("pragma synchronous = off")
        return self._open[1]

    def get(self, key: bytes) -> Any:
        with suppress(sqlite3.Error, pickle.UnpicklingError, EOFError):
            for (result,) in self._database().execute("select result from done where key = ?", (key,)).fetchall():
                return pickle.loads(result)
        return None

    def put(self, key: bytes, result: object) -> None:
        with suppress(sqlite3.Error), self._database() as database:
            database.execute("insert or replace into done values (?, ?)", (key, pickle.dumps(result)))

    def remove(self) -> None:
        if self._open:
            self._open[1].close()
        for suffix in ("", "-wal", "-shm"):
            with suppress(OSError):
                Path(f"{self._file}{suffix}").unlink()
