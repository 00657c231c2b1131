"""Limits on BLAS's threads, beside other threads and the user's own limits."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from probcost._util import threads
from probcost._util.threads import blas_threads


def counts():
    return {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"}


def overlap(count, first_to_end):
    """The counts that two threads see during overlapping blocks, and after them."""
    blocks = [blas_threads(1), blas_threads(2)]
    with ThreadPoolExecutor(1) as pool:
        threads = [lambda call, *given: call(*given), lambda *call: pool.submit(*call).result()]
        for run, block in zip(threads, blocks, strict=True):
            run(block.__enter__)
        during = [run(count) for run in threads]
        for i in (first_to_end, 1 - first_to_end):
            threads[i](blocks[i].__exit__, None, None, None)
        return during, [run(count) for run in threads]


@pytest.mark.parametrize("first_to_end", [0, 1])
def test_the_smallest_limit_applies_and_the_count_comes_back(first_to_end):
    with threadpool_limits(3):
        assert overlap(counts, first_to_end) == ([{1}, {1}], [{3}, {3}])


@pytest.mark.parametrize("first_to_end", [0, 1])
def test_a_library_with_a_count_for_each_thread(first_to_end, monkeypatch):
    own = threading.local()
    controller = SimpleNamespace(
        get_num_threads=lambda: getattr(own, "count", 4),
        set_num_threads=lambda count: setattr(own, "count", count),
    )
    libraries = [threads._Library(controller)]
    monkeypatch.setattr(threads, "_libraries", lambda: libraries)
    assert overlap(controller.get_num_threads, first_to_end) == ([1, 2], [4, 4])


def test_the_users_limit_is_never_exceeded():
    with threadpool_limits(2), blas_threads(8):
        assert counts() == {2}
    with threadpool_limits(3):
        with blas_threads(2):
            threadpool_limits(1)
        assert counts() == {1}


def test_other_threads_can_still_set_limits():
    """In a new process, since this one's main thread holds a limit for all tests."""
    script = """
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import threadpool_info, threadpool_limits
import scipy.linalg
from probcost._util.threads import blas_threads
def on_a_thread(count):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(threadpool_limits, count).result()
    assert {each["num_threads"] for each in threadpool_info()} == {count}
on_a_thread(2)
with blas_threads(1):
    pass
on_a_thread(3)
"""
    subprocess.run([sys.executable, "-c", script], check=True)
