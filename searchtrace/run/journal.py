"""Results of single flows, kept on disk until their run is over, so that a run that was killed picks up again."""

import hashlib
import pickle
import re
import shutil
import time
from contextlib import suppress
from typing import Any

from searchtrace.run.cache import Cache, code_digest

ABANDONED_AFTER_S = 7 * 86_400
NAME = re.compile(r"journal-[0-9a-f]{32}")  # The cache may share its folder with a user's own files.


def remove_journals(older_than_s: float) -> None:
    for used, _, folder in Cache().files(NAME):
        if used < time.time() - older_than_s:
            shutil.rmtree(folder, ignore_errors=True)


class Journal:
    """A folder with a file for each flow. Like the cache it only saves time, so its failures are passed over."""

    def __init__(self, asked: str) -> None:
        home = Cache().folder.absolute()
        self._folder = home / f"journal-{hashlib.sha256((code_digest() + asked).encode()).hexdigest()[:32]}"
        remove_journals(ABANDONED_AFTER_S)
        with suppress(OSError):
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
