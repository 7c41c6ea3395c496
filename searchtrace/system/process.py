"""Settings for a process that does nothing but searchtrace's work: the command line, or a worker."""

import gc
import os
import sys
import threading

ONE_THREAD = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1"}
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD, M_ARENA_MAX = -1, -3, -8

_is_ours = False


def prepare_process() -> None:
    """Together these take a quarter off a short run. They change no result."""
    global _is_ours
    _is_ours = True
    for name, value in ONE_THREAD.items():  # Nothing here uses the threads that NumPy's BLAS starts.
        os.environ.setdefault(name, value)
    gc.set_threshold(100_000)  # Imports and ACKs make many objects and next to no cycles.
    if sys.platform == "linux":
        import ctypes

        # glibc gives each large array back to the kernel, and then faults the next one in page by page.
        if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
            for option, setting in ((M_MMAP_THRESHOLD, 4 << 20), (M_TRIM_THRESHOLD, 64 << 20), (M_ARENA_MAX, 1)):
                mallopt(option, setting)


def may_fork() -> bool:
    """Only a process that is all ours, and has one thread: a copy would keep any other thread's locks for ever."""
    return _is_ours and sys.platform == "linux" and threading.active_count() == 1
