"""Limits on BLAS's threads, which can overlap, never raise the user's own, and are given back."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

_lock = threading.Lock()
_requests: list[tuple[int, int]] = []  # the thread and the limit of each block under way


@contextmanager
def blas_threads(limit: int | None) -> Iterator[None]:
    """Run BLAS on at most `limit` threads; None leaves it alone.

    Most libraries have one count for the whole process. So when blocks overlap the smallest limit
    applies, and the last block to end restores the count. If each restored what it had found, as
    `threadpool_limits` does, one block's limit could stay in place for good.
    """
    if limit is None:
        yield
        return
    request = threading.get_ident(), limit
    try:
        with _lock:
            _requests.append(request)
            for library in _libraries():
                library.follow_requests()
        yield
    finally:
        with _lock:
            _requests.remove(request)
            for library in _libraries():
                library.follow_requests()


class _Library:
    """One BLAS library, and the thread counts that it is owed."""

    def __init__(self, controller: Any) -> None:
        self._get = controller.get_num_threads
        # Since threadpoolctl 3.8, OpenBLAS's public setter makes the caller the count's owner, and
        # ignores all other threads from then on. The one behind it leaves ownership alone.
        self._set = getattr(controller, "_real_set_num_threads", controller.set_num_threads)
        self._is_per_thread: bool | None = None  # unknown until the count is first lowered
        self._lowered: dict[int | None, tuple[int, int]] = {}  # from and to, by thread if need be

    def follow_requests(self) -> None:
        current = self._get()
        if self._is_per_thread is None:
            if current is None or all(limit >= current for _, limit in _requests):
                return
            self._is_per_thread = self._ignores_other_threads(current)
        scope = threading.get_ident() if self._is_per_thread else None
        original, given = self._lowered.pop(scope, (current, current))
        if current != given:  # the user has set a count of their own in the meantime
            original = current
        wanted = min([original, *(n for thread, n in _requests if scope in (None, thread))])
        if wanted != original:
            self._lowered[scope] = original, wanted
        if wanted != current:
            self._set(wanted)

    def _ignores_other_threads(self, current: int) -> bool:
        """Whether each thread has its own count, which depends on the build and the version."""
        other = threading.Thread(target=self._set, args=(1,))
        other.start()
        other.join()
        unchanged = self._get() == current
        self._set(current)
        return unchanged


@cache
def _libraries() -> list[_Library]:
    import scipy.linalg  # noqa: F401  (the controller sees only libraries already loaded)
    from threadpoolctl import ThreadpoolController

    return list(map(_Library, ThreadpoolController().select(user_api="blas").lib_controllers))
