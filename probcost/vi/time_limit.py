"""A limit on the time that a density may take at far points.

There a series or an ODE solver in it may take all but for ever, however quick it is near the mode.
"""

import ctypes
import math
import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")

_SPARE_SECONDS = 5.0  # added to every limit, so that a busy machine changes no result
_SLOWDOWN = 10  # how many times its usual duration a function may take
_TICK = 0.05  # seconds; time is counted in waits of this length, so a suspension counts as one

# Whoever acquires this lock first decides: the timer interrupts, and anyone else prevents that.
_decision: ContextVar[Any] = ContextVar("decision", default=None)


def unless_slow(function: Callable[[], T], usual_seconds: float) -> T | None:
    """The function's result, or None if it took so long that it was interrupted.

    Unlike an alarm signal, this works on any thread and platform, and takes over no handler. A call
    into compiled code is not cut short: the interruption waits for it to return.
    """

    class OutOfTime(BaseException):
        """It passes through a user's ``except Exception``, and through any limit within this."""

    # Bare locks, since an interruption inside an Event's methods can leave its own lock held.
    caller, decision, running = threading.get_ident(), threading.Lock(), threading.Lock()
    ticks = math.ceil((_SPARE_SECONDS + _SLOWDOWN * usual_seconds) / _TICK)

    def watch() -> None:
        finished = any(running.acquire(timeout=_TICK) for _ in range(ticks))
        if not finished and decision.acquire(blocking=False):
            interrupt = ctypes.pythonapi.PyThreadState_SetAsyncExc
            interrupt(ctypes.c_ulong(caller), ctypes.py_object(OutOfTime))

    running.acquire()
    timer, token = threading.Thread(target=watch, daemon=True), _decision.set(decision)
    try:
        try:
            timer.start()
            return function()
        finally:
            decision.acquire(blocking=False)
            running.release()
            timer.join()  # an interruption that is already under way arrives here at the latest
    except OutOfTime:
        return None
    finally:
        _decision.reset(token)


def is_limited() -> bool:
    """Whether the caller may be interrupted, and so should take no lock that others share."""
    return _decision.get() is not None


def lift_time_limit() -> None:
    """End the limit in force, before work that is slow only once, such as compiling."""
    if decision := _decision.get():
        decision.acquire(blocking=False)
