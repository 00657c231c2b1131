"""A limit on the time that a block of code may take."""

import ctypes
import threading
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


class _OutOfTime(BaseException):
    """Like KeyboardInterrupt, it passes through the ``except Exception`` of a user's function."""


def within(seconds: float, function: Callable[[], T]) -> T | None:
    """The function's result, or None if it had to be interrupted.

    Unlike an alarm signal, this works on any thread and platform, and takes over no handler. A call
    into compiled code is not cut short: the interruption waits for it to return.
    """
    caller, first = ctypes.c_ulong(threading.get_ident()), threading.Lock()

    def interrupt() -> None:
        if first.acquire(blocking=False):
            ctypes.pythonapi.PyThreadState_SetAsyncExc(caller, ctypes.py_object(_OutOfTime))

    timer = threading.Timer(seconds, interrupt)
    try:
        try:
            timer.start()
            return function()
        finally:
            first.acquire(blocking=False)
            timer.cancel()
            timer.join()  # an interruption that is already under way arrives here at the latest
    except _OutOfTime:
        return None
