"""Interrupts a call of a user's rule that never returns. It looks on from a thread, so a call costs nothing more.

It counts processor time: a call that only waits, or stays inside one C function, cannot be stopped.
"""

import ctypes
import sys
import threading
import time
from types import CodeType, FrameType

from searchtrace.model import limits

LOOK_EVERY_S = 0.25
CALLS = ("start", "on_handshake", "on_ack", "window_in_recovery", "why_not")

_watched: set[CodeType] = set()
_thread: threading.Thread | None = None


class EndlessLoop(BaseException):
    """Stops a rule's call. It is not an Exception, because the loop itself might catch that."""

    def __str__(self) -> str:
        return f"one call took over {limits.RULE_CALL_S:g} s of processor time, and was stopped here"


def watch(kind: type) -> None:
    global _thread
    _watched.update(code for name in CALLS if (code := getattr(getattr(kind, name), "__code__", None)))
    if _thread is None or not _thread.is_alive():  # A fork has no threads.
        _thread = threading.Thread(target=_look_on, name="rule-watchdog", daemon=True)
        _thread.start()


def _look_on() -> None:
    """Each call has a frame of its own. Time is the processor's, so that a breakpoint or a busy machine is no loop."""
    since_s: dict[FrameType, float] = {}
    while True:
        time.sleep(LOOK_EVERY_S)
        calls = {call: thread for thread, frame in sys._current_frames().items() if (call := _call_of(frame))}
        now_s = time.process_time()
        since_s = {call: since_s.get(call, now_s) for call in calls}
        for call, thread in calls.items():
            if now_s - since_s[call] > limits.RULE_CALL_S:
                since_s[call] = now_s
                _interrupt(thread)


def _call_of(frame: FrameType | None) -> FrameType | None:
    """Find the outermost call of a rule, since a loop may call the rule's other methods."""
    found = None
    while frame is not None:
        found, frame = frame if frame.f_code in _watched else found, frame.f_back
    return found


def _interrupt(thread: int) -> None:
    """Raise in that thread. A signal would reach only the main one, and a cluster's workers use others."""
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), ctypes.py_object(EndlessLoop))
