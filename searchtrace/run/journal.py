"""Results of single flows, kept on disk until their run is over, so that a run that was killed picks up again."""

import hashlib
import os
import shutil
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from searchtrace.run.cache import JOURNAL_NAME, Cache, code_digest
from searchtrace.run.plain_data import from_bytes, to_bytes

ABANDONED_AFTER_S = 7 * 86_400


def remove_journals(older_than_s: float) -> None:
    for used, _, folder in Cache().files(JOURNAL_NAME):
        if used < time.time() - older_than_s:
            shutil.rmtree(folder, ignore_errors=True)


class Journal:
    """A folder with a file for each flow. Like the cache it only saves time, so its failures are passed over."""

    def __init__(self, asked: str, dataclasses: Sequence[type]) -> None:
        """`dataclasses` are all those that a result may be, or hold."""
        cache, name = Cache(), hashlib.sha256((code_digest() + asked).encode()).hexdigest()[:32]
        self._folder, self._dataclasses = cache.folder.absolute() / f"journal-{name}", dataclasses
        remove_journals(ABANDONED_AFTER_S)
        with suppress(OSError):
            cache.make_folder()
            self._folder.mkdir(mode=0o700, exist_ok=True)

    def get(self, key: bytes) -> Any:
        with suppress(Exception):  # It is missing, or a kill cut it short.
            if self._is_ours():
                return from_bytes((self._folder / key.hex()).read_bytes(), self._dataclasses)
        return None

    def put(self, key: bytes, result: object) -> None:
        with suppress(OSError):
            if self._is_ours():
                (self._folder / key.hex()).write_bytes(to_bytes(result))

    def remove(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _is_ours(self) -> bool:
        """In a shared folder, another user could have made it first, to read the results or to plant some."""
        return sys.platform == "win32" or self._folder.lstat().st_uid == os.getuid()
