"""Running chunks of rows side by side. Results come in order, so they never depend on the workers."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Generic, TypeVar

from joblib import effective_n_jobs

from ..._runtime import blas_threads

T = TypeVar("T")

_jobs: ContextVar[int] = ContextVar("jobs", default=-1)


@contextmanager
def using_jobs(n_jobs: int | None) -> Iterator[None]:
    """Use at most this many threads, as joblib counts them. None means all cores."""
    token = _jobs.set(-1 if n_jobs is None else n_jobs)
    try:
        with blas_threads(None if n_jobs is None else job_count()):
            yield
    finally:
        _jobs.reset(token)


def job_count() -> int:
    return effective_n_jobs(_jobs.get())


class Shared(Generic[T]):
    """Data that every chunk reads and none changes."""

    def __init__(self, value: T) -> None:
        self.value = value

    def map(self, function: Callable[..., Any], chunks: Sequence, *arguments: Any) -> Iterator:
        """``function(value, chunk, *arguments)`` for each chunk. It must be a module's function."""
        with blas_threads(1):
            jobs = min(job_count(), len(chunks)) if len(chunks) > 1 else 1
            if jobs == 1:
                yield from (function(self.value, chunk, *arguments) for chunk in chunks)
                return
            with ThreadPoolExecutor(jobs) as pool:
                # Few chunks are in flight, which bounds both memory and the wait after Ctrl-C.
                running: deque[Future] = deque()
                for chunk in chunks:
                    running.append(pool.submit(function, self.value, chunk, *arguments))
                    if len(running) > jobs + 1:
                        yield running.popleft().result()
                yield from (future.result() for future in running)
