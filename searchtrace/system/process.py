"""Settings for a process that does nothing but searchtrace's work: the command line, or a worker."""

import gc
import os
import signal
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


def interrupt_when_told_to_end() -> None:
    """SIGTERM and a closed terminal then clean up as Ctrl-C does. Under nohup, the second stays ignored."""
    terminals = [descriptor for descriptor in (1, 2) if os.isatty(descriptor)]

    def hang_up(*_: object) -> None:
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # The shell and the kernel each send one.
        for descriptor in terminals:  # Writing to them would fail.
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
        raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if os.name == "posix" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        signal.signal(signal.SIGHUP, hang_up)


def may_fork() -> bool:
    """Only a process that is all ours, and has one thread: a copy would keep any other thread's locks for ever."""
    threads = [thread for thread in threading.enumerate() if thread.name != "rule-watchdog"]  # That one holds no lock.
    return _is_ours and sys.platform == "linux" and len(threads) == 1
