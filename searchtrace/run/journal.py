"""Results of single flows, kept on disk until their run is over, so that a run that was killed picks up again."""

import hashlib
import pickle
import shutil
import time
from contextlib import suppress
from typing import Any

from searchtrace.run.cache import Cache, code_digest

ABANDONED_AFTER_S = 7 * 86_400


class Journal:
    """A folder with a file for each. Like the cache it only saves time, so a failure to use it is passed over."""

    def __init__(self, asked: str) -> None:
        home = Cache().folder.absolute()
        self._folder = home / f"journal-{hashlib.sha256((code_digest() + asked).encode()).hexdigest()[:32]}"
        with suppress(OSError):
            for old in home.glob("journal-*"):
                if old.stat().st_mtime < time.time() - ABANDONED_AFTER_S:
                    shutil.rmtree(old, ignore_errors=True)
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def get(self, key: bytes) -> Any:
        with suppress(OSError, pickle.UnpicklingError, EOFError):  # A kill may have cut it short.
            return pickle.loads((self._folder / key.hex()).read_bytes())
        return None

    def put(self, key: bytes, result: object) -> None:
        with suppress(OSError):
            (self._folder / key.hex()).write_bytes(pickle.dumps(result))

    def remove(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
