"""A limit on the time that a density may take at far points.

There a series or an ODE solver in it may take all but for ever, however quick it is near the mode.
"""

import ctypes
import threading
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar

T = TypeVar("T")

_SPARE_SECONDS = 5.0  # added to every limit, so that a busy machine changes no result
_SLOWDOWN = 10  # how many times its usual duration a function may take

# Whoever acquires this lock first decides: the timer interrupts, and anyone else prevents that.
_decision: ContextVar[Any] = ContextVar("decision", default=None)


class _OutOfTime(BaseException):
    """Like KeyboardInterrupt, it passes through the ``except Exception`` of a user's function."""


def unless_slow(function: Callable[[], T], usual_seconds: float) -> T | None:
    """The function's result, or None if it took so long that it was interrupted.

    Unlike an alarm signal, this works on any thread and platform, and takes over no handler. A call
    into compiled code is not cut short: the interruption waits for it to return.
    """
    caller, decision = ctypes.c_ulong(threading.get_ident()), threading.Lock()

    def interrupt() -> None:
        if decision.acquire(blocking=False):
            ctypes.pythonapi.PyThreadState_SetAsyncExc(caller, ctypes.py_object(_OutOfTime))

    timer = threading.Timer(_SPARE_SECONDS + _SLOWDOWN * usual_seconds, interrupt)
    token = _decision.set(decision)
    try:
        try:
            timer.start()
            return function()
        finally:
            decision.acquire(blocking=False)
            timer.cancel()
            timer.join()  # an interruption that is already under way arrives here at the latest
    except _OutOfTime:
        return None
    finally:
        _decision.reset(token)


def lift_time_limit() -> None:
    """End the limit in force, before work that is slow only once, such as compiling."""
    if decision := _decision.get():
        decision.acquire(blocking=False)
