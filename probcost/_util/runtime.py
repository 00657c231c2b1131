"""Services that long computations share: thread and memory limits, progress, optional packages."""

import importlib
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from types import ModuleType
from typing import Any, Literal, TypeAlias

import numpy as np

Progress: TypeAlias = bool | Literal["auto"]

_QUIET_SECONDS = 2.0
_ALWAYS_FITS = 1e7  # doubles

_lock = threading.Lock()
_original: list[int] = []  # of each library, while there are limits
_limits: list[int] = []


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (the controller sees only libraries already loaded)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


@contextmanager
def blas_threads(limit: int | None) -> Iterator[None]:
    """Run BLAS on at most `limit` threads; None leaves it alone.

    The limit belongs to the process. So when blocks overlap the smallest applies, and the last to
    end restores the original; restoring in each could leave another's limit in place for good.
    """
    if limit is None:
        yield
        return
    _change_limits(_limits.append, limit)
    try:
        yield
    finally:
        _change_limits(_limits.remove, limit)


def _change_limits(change: Callable[[int], None], limit: int) -> None:
    with _lock:
        before = min(_limits, default=None)
        change(limit)
        if (after := min(_limits, default=None)) != before:
            if before is None:
                _original[:] = [library.num_threads for library in _blas()]
            # The controller's own `limit` would take longer than a small prediction.
            for library, original in zip(_blas(), _original, strict=True):
                library.set_num_threads(after or original)


@cache
def warm_allocator() -> None:
    """Allocate and free one large array, untouched, before a loop with many temporaries.

    glibc returns freed memory to the system once it exceeds twice the largest array freed so far.
    Until then, page faults take half the time of a small evaluation.
    """
    np.empty(31 * 2**20, dtype=np.uint8)


def refuse_if_too_large(doubles: float, what: str, advice: str) -> None:
    """Raise MemoryError if this many numbers would not fit, before anything allocates them."""
    if doubles < _ALWAYS_FITS:
        return
    import psutil

    available = psutil.virtual_memory().available
    if 8 * doubles > available:
        raise MemoryError(
            f"{what} needs {8 * doubles / 1e9:.3g} GB of memory, but only "
            f"{available / 1e9:.3g} GB is available. {advice}"
        )


def progress_bar(progress: Progress, description: str, **options: Any) -> Any:
    """A tqdm bar. With "auto" it shows in terminals and notebooks, once the work proves long."""
    from tqdm.auto import tqdm

    if progress == "auto":
        return tqdm(desc=description, delay=_QUIET_SECONDS, disable=None, leave=False, **options)
    return tqdm(desc=description, disable=not progress, **options)


def require(module: str, extra: str) -> ModuleType:
    """Import an optional package, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs {error.name}, from probcost's '{extra}' extra. "
            f'In a clone of probcost, run: pip install ".[{extra}]"'
        ) from error
