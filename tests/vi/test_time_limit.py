"""Interrupting a function that takes too long."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from probcost.vi import time_limit
from probcost.vi.time_limit import lift_time_limit, unless_slow


@pytest.fixture(autouse=True)
def _short_limit(monkeypatch):
    monkeypatch.setattr(time_limit, "_SPARE_SECONDS", 0.05)


def test_interrupts_on_any_thread_and_leaves_no_timer():
    def for_ever():
        while True:
            with suppress(Exception):
                time.sleep(0.001)

    before = threading.active_count()
    assert unless_slow(for_ever, 0) is None
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(unless_slow, for_ever, 0).result() is None
    assert threading.active_count() == before


def test_results_and_errors_pass_through():
    assert unless_slow(lambda: 3, 10) == 3
    with pytest.raises(ZeroDivisionError):
        unless_slow(lambda: 1 / 0, 10)


def test_an_inner_limit_does_not_swallow_the_outer():
    def inner():
        return unless_slow(lambda: [time.sleep(0.001) for _ in range(5000)], 100), "went on"

    assert unless_slow(inner, 0) is None


def test_no_interruption_arrives_after_the_call(monkeypatch):
    monkeypatch.setattr(time_limit, "_TICK", 0.001)
    monkeypatch.setattr(time_limit, "_SPARE_SECONDS", 0.001)
    durations = [i * 1e-5 for i in range(400)] + [0.5]
    results = {unless_slow(lambda t=t: time.sleep(t) or "done", 0) for t in durations}
    assert results == {"done", None}


def test_a_lifted_limit_does_not_interrupt():
    def compiles():
        lift_time_limit()
        time.sleep(0.7)
        return "done"

    assert unless_slow(compiles, 0.03) == "done"
