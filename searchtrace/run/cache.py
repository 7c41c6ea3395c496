"""The trace cache. It only ever saves time: whatever goes wrong with it, the capture is parsed again."""

import functools
import hashlib
import os
import re
import time
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import numpy as np
import platformdirs
import zstandard

from searchtrace.model.errors import OutputError, UsageError
from searchtrace.model.trace import Trace
from searchtrace.path.estimate import PathEstimate
from searchtrace.reading.inputs.rotation import Crossings
from searchtrace.reading.inputs.selection import LeftOut, Selection
from searchtrace.reading.sources.source import Source
from searchtrace.run.packing import pack, unpack
from searchtrace.run.shares import Held, Waiting
from searchtrace.system.atomic import replacing
from searchtrace.version import __version__

DEFAULT_CAP_MB = 2000
MOST_BYTES = 64 << 20  # A capture whose traces take more memory than this is parsed each time.
ENTRY_NAME = re.compile(r"[0-9a-f]{32}\.[\w.]+\.zst")
PART_NAME = re.compile(r"\.searchtrace-[0-9a-f]+\.part")
STORE_NAME = "searchtrace-results.sqlite"
STORE_FILES = re.compile(re.escape(STORE_NAME) + "(-journal)?")
ABANDONED_AFTER_S = 3600
FLOW_BYTES = 10_000  # What a flow takes in memory besides its arrays
CANNOT_SHAPE_A_TRACE = ("api", "cli", "present")  # The rules can: they name its sender.


@functools.cache
def code_digest() -> str:
    """Return a digest of the source and what was compiled from it, so that an edit makes old entries stale."""
    package, digest = Path(__file__).parent.parent, hashlib.sha256(f"{__version__} {np.__version__}".encode())
    for file in sorted(package.rglob("*.py")):
        if file.relative_to(package).parts[0] not in CANNOT_SHAPE_A_TRACE:
            digest.update(file.read_bytes())
    for file in sorted(package.glob(f"*__mypyc{EXTENSION_SUFFIXES[0]}")):
        digest.update(file.read_bytes())
    return digest.hexdigest()


def content_key(sources: Sequence[Source]) -> str:
    """Return a key for the code and the files' bytes. Sizes and times are not enough, since a copy can keep both."""
    digests = [code_digest()]
    for source in sources:
        with source.open() as stream:
            digests.append(hashlib.file_digest(stream.file, "sha256").hexdigest())  # type: ignore[call-overload]
    return " ".join(digests)


class Cache:
    _written_bytes = 0  # By this process since it last trimmed

    def __init__(self) -> None:
        self.folder = Path(os.environ.get("SEARCHTRACE_CACHE_DIR") or platformdirs.user_cache_dir("searchtrace"))
        cap_mb = os.environ.get("SEARCHTRACE_CACHE_MB", "").strip() or str(DEFAULT_CAP_MB)
        if not re.fullmatch(r"[0-9]{1,12}(\.[0-9]+)?", cap_mb):
            raise UsageError(f"SEARCHTRACE_CACHE_MB is '{cap_mb}'. Give a number of megabytes, such as 500.")
        self.cap_bytes = int(float(cap_mb) * 1e6)

    def make_folder(self) -> None:
        """Make a folder that only its owner may enter, since it tells who a server's clients are.

        A folder that also holds other files is left as its owner set it. What we put there is private by itself.
        """
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if self.folder.stat().st_mode & 0o077:
            ours = (ENTRY_NAME, PART_NAME, STORE_FILES)
            if all(any(name.fullmatch(found) for name in ours) for found in os.listdir(self.folder)):
                with suppress(PermissionError):  # It belongs to someone else.
                    self.folder.chmod(0o700)

    def place(self, sources: Sequence[Source], selection: Selection) -> Path:
        """Name an entry by where its sources are, so that a file that changes replaces its own entry."""
        name = hashlib.sha256(ascii(([source.identity for source in sources], selection)).encode()).hexdigest()
        return self.folder / f"{name[:32]}.traces.zst"

    def load(self, place: Path, key: str) -> Held | None:
        try:
            data = place.read_bytes()
            if not 0 < zstandard.frame_content_size(data) <= 2 * MOST_BYTES:
                return None
            entry: Held = unpack(data)[key]
        except Exception:  # It is missing, damaged, or for another key.
            return None
        with suppress(OSError):
            os.utime(place)
        return entry

    def store(self, place: Path, key: str, entry: Held) -> None:
        data = pack({key: entry})
        if len(data) > self.cap_bytes:
            return
        with suppress(OSError, OutputError):
            self.make_folder()
            with replacing(str(place), for_cache=True) as file:
                file.write(data)
        Cache._written_bytes += len(data)
        if Cache._written_bytes > self.cap_bytes / 20:
            self.trim()

    def files(self, name: re.Pattern[str] = ENTRY_NAME) -> list[tuple[float, int, Path]]:
        """List the time of last use, size and path of our files, oldest first. Others are not ours to touch."""
        found = []
        with suppress(OSError), os.scandir(self.folder) as listing:
            for item in filter(lambda item: name.fullmatch(item.name), listing):
                with suppress(OSError):  # Another run may have just removed it.
                    found.append((item.stat().st_mtime, item.stat().st_size, Path(item.path)))
        return sorted(found)

    def clear(self) -> None:
        """Remove every entry, and the results of runs that were killed."""
        for _, _, path in self.files() + self.files(STORE_FILES):
            with suppress(OSError):
                path.unlink()
        self.trim()

    def trim(self) -> None:
        """Drop the entries used longest ago."""
        Cache._written_bytes, entries = 0, self.files()
        excess_bytes = sum(size for _, size, _ in entries) - self.cap_bytes
        doomed = [path for used, _, path in self.files(PART_NAME) if used < time.time() - ABANDONED_AFTER_S]
        for _, size, path in entries:
            if excess_bytes > 0:
                doomed.append(path)
                excess_bytes -= size
        for path in doomed:
            with suppress(OSError):
                path.unlink()


def _memory_bytes(trace: Trace) -> int:
    tables = [each for each in vars(trace.transfer).values() if isinstance(each, np.ndarray)]
    return sum(each.nbytes for each in (trace.acks, *tables)) + FLOW_BYTES


class Slot:
    """A slot is one capture's place in the cache. It gathers the flows for as long as they fit in an entry."""

    def __init__(self, sources: Sequence[Source], selection: Selection) -> None:
        self._cache, self._sources, self._key = Cache(), sources, content_key(sources)
        self._place = self._cache.place(sources, selection)
        self._flows, self._size_bytes = list[Waiting](), 0
        self._companions: dict[Hashable, Trace] = {}

    def load(self) -> Held | None:
        return self._cache.load(self._place, self._key)

    @property
    def has_room(self) -> bool:
        return self._size_bytes <= MOST_BYTES

    def add(self, number: int, trace: Trace, path: PathEstimate) -> None:
        companions = tuple(map(self._kept_once, trace.companions))
        self._flows.append(Waiting(number, replace(trace, companions=companions), path))
        self._size_bytes += _memory_bytes(trace)
        if not self.has_room:
            self._flows.clear()
            self._companions.clear()

    def _kept_once(self, companion: Trace) -> Trace:
        """Return the first copy of this companion, since each share comes back from its worker with its own."""
        identity = companion.endpoints, companion.clock_origin_us, companion.transfer.payload_bytes
        if identity not in self._companions:
            self._size_bytes += _memory_bytes(companion)
        return self._companions.setdefault(identity, companion)

    def fill(self, crossings: Crossings | None, connection_count: int, left_out: LeftOut) -> None:
        # A file that tcpdump is still writing has changed since it was hashed.
        if self._flows and not any(source.has_changed() for source in self._sources):
            self._cache.store(self._place, self._key, Held(self._flows, connection_count, crossings, left_out))
