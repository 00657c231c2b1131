"""Running chunks of rows side by side, on threads or on a Dask cluster.

Results come in order, and every chunk runs on one BLAS thread, so they never depend on the workers.
"""

import pickle
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache, reduce
from itertools import cycle
from numbers import Integral
from operator import add
from typing import Any, Generic, TypeVar
from uuid import uuid4

from joblib import cpu_count

from ..._util.chunks import row_chunks
from ..._util.threads import blas_threads

T = TypeVar("T")

_TASKS_PER_THREAD = 3  # enough to even out a cluster's load
_LONGEST_TASK = 32  # in chunks, whose results all wait in memory
_PIECE_BYTES = 2**22  # Dask warns of larger tasks

_jobs: ContextVar[int] = ContextVar("jobs", default=-1)
_cores = cache(cpu_count)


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
    """joblib's own count would warn in a daemon process, which may still use threads."""
    jobs = _jobs.get()
    if not isinstance(jobs, Integral) or not jobs:
        raise ValueError(f"n_jobs must be None or a whole number other than 0, not {jobs!r}.")
    count = int(jobs)  # BLAS would refuse a NumPy integer
    return count if count > 0 else max(_cores() + 1 + count, 1)


class Shared(Generic[T]):
    """Data that every chunk reads and none changes.

    A cluster gets it once, and holds it for as long as this object lives.
    """

    def __init__(self, value: T) -> None:
        self.value = value
        self._sent: Any = None  # a Dask future

    def __reduce__(self) -> tuple:
        return Shared, (self.value,)

    def map(self, function: Callable[..., Any], chunks: Sequence, *arguments: Any) -> Iterator:
        """``function(value, chunk, *arguments)`` for each chunk. It must be a module's function."""
        with blas_threads(1):
            if len(chunks) > 1 and (client := _current_client()):
                yield from self._on_cluster(client, function, chunks, arguments)
            elif len(chunks) > 1 and job_count() > 1:
                yield from self._on_threads(function, chunks, arguments)
            else:
                yield from (function(self.value, chunk, *arguments) for chunk in chunks)

    def _on_threads(self, function: Callable, chunks: Sequence, arguments: tuple) -> Iterator:
        jobs = min(job_count(), len(chunks))
        pool = ThreadPoolExecutor(jobs)
        try:
            futures = (pool.submit(function, self.value, chunk, *arguments) for chunk in chunks)
            yield from _in_order(futures, jobs + 1)
        finally:
            pool.shutdown(cancel_futures=True)

    def _on_cluster(
        self, client: Any, function: Callable, chunks: Sequence, arguments: tuple
    ) -> Iterator:
        if self._sent is None or self._sent.client is not client or self._sent.cancelled():
            self._sent = _send(client, self.value)
        call = _send(client, (function, arguments))
        # Left alone, the scheduler would keep all tasks with the one worker that has the data.
        threads = [name for name, count in client.nthreads().items() for _ in range(count)]
        places = [{"workers": [name], "allow_other_workers": True} for name in threads] or [{}]
        length = min(-(-len(chunks) // (_TASKS_PER_THREAD * len(places))), _LONGEST_TASK)
        batches = (_parcel(client, chunks[part]) for part in row_chunks(len(chunks), 1, length))
        futures = (
            client.submit(_run, self._sent, call, *pieces, key=_key("chunks"), **place)
            for pieces, place in zip(batches, cycle(places))
        )
        for results in _in_order(futures, 2 * len(places)):
            yield from pickle.loads(results)


def added(results: Iterable[Sequence]) -> Any:
    """The chunks' results, summed term by term as they come."""
    return reduce(lambda sums, terms: list(map(add, sums, terms)), results)


def _in_order(futures: Iterable, ahead: int) -> Iterator:
    """Their results. Few are under way at once, which bounds memory and the wait after Ctrl-C."""
    running: deque = deque()
    for future in futures:
        running.append(future)
        if len(running) > ahead:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


def _current_client() -> Any:
    """The Dask client of an enclosing ``with`` block. Merely having made one changes nothing."""
    if "distributed" not in sys.modules:
        return None
    from distributed import Client

    try:
        client = Client.current(allow_global=False)
    except ValueError:
        return None
    return None if client.asynchronous else client  # waiting would block its event loop


class _Box:
    """Hides a value from Dask, whose own transfers may leave arrays unaligned or read-only."""

    def __init__(self, *pieces: bytes) -> None:
        self.value = _unpack(pieces)

    def __reduce__(self) -> tuple:
        return _Box, (_pack(self.value),)


def _send(client: Any, value: Any) -> Any:
    """The future of a `_Box` of the value.

    Unlike scattered data, what a task makes is made again if the worker that held it dies.
    """
    return client.submit(_Box, *_parcel(client, value), key=_key("data"))


def _parcel(client: Any, value: Any) -> list:
    """Arguments for a task that carry the value: its bytes, or if many, futures of pieces."""
    packed = _pack(value)
    if len(packed) <= _PIECE_BYTES:
        return [packed]
    parts = row_chunks(len(packed), 1, _PIECE_BYTES)
    return [client.submit(bytes, packed[part], key=_key("piece")) for part in parts]


def _run(shared: _Box, call: _Box, *pieces: bytes) -> bytes:
    function, arguments = call.value
    with blas_threads(1):
        return _pack([function(shared.value, chunk, *arguments) for chunk in _unpack(pieces)])


def _pack(value: Any) -> bytes:
    import cloudpickle  # which comes with Dask, and handles kernels defined in a notebook

    return cloudpickle.dumps(value)


def _unpack(pieces: Sequence[bytes]) -> Any:
    return pickle.loads(b"".join(pieces))


def _key(kind: str) -> str:
    return f"probcost-{kind}-{uuid4().hex}"
