"""Settings for a process that does nothing but searchtrace's work: the command line, or a worker."""

import gc
import os
import sys
from contextlib import suppress

ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8


def prepare_process() -> None:
    """Together these take a quarter off a short run. They change no result."""
    for name, value in ONE_THREAD.items():  # Nothing here uses the threads that NumPy's BLAS starts.
        os.environ.setdefault(name, value)
    gc.set_threshold(100_000)  # Imports and ACKs make many objects and next to no cycles.
    if sys.platform == "linux":
        import ctypes

        # glibc gives each large array back to the kernel, and then faults the next one in page by page.
        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            for option, setting in ((M_MMAP_THRESHOLD, 4 << 20), (M_TRIM_THRESHOLD, 64 << 20), (M_ARENA_MAX, 1)):
                mallopt(option, setting)


def leave_quickly(status: list[int]) -> None:
    """Skip taking the interpreter apart, which is 5% of a short run. Not if a user's code may hold files open."""
    if status and not any(name.startswith("searchtrace_user_rule_") for name in sys.modules):
        with suppress(OSError):
            sys.stderr.flush()
            sys.stdout.flush()
        os._exit(status[0])
