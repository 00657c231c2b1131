"""Services that long computations share: thread limits, progress bars, optional packages."""

import importlib
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from types import ModuleType
from typing import Any, Literal, TypeAlias

Progress: TypeAlias = bool | Literal["auto"]

_QUIET_SECONDS = 2.0

_lock = threading.Lock()
_limits = ExitStack()
_holders = 0


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401  (the controller sees only libraries already loaded)
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextmanager
def blas_threads(limit: int | None) -> Iterator[None]:
    """Run BLAS on at most `limit` threads; None leaves it alone.

    The limit belongs to the process. So when blocks overlap, the first to start sets it and the
    last to end restores it; restoring in each could leave another's limit in place for good.
    """
    global _holders
    if limit is None:
        yield
        return
    with _lock:
        if not _holders:
            _limits.enter_context(_blas().limit(limits=limit))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limits.close()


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
