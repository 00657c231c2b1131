"""Timing and tables for the benchmarks."""

import statistics
import time


def best_time(function, budget=1.0, repeats=3):
    """The shortest of at least `repeats` calls, in seconds, repeating until `budget` is spent."""
    times = []
    end = time.perf_counter() + budget
    while len(times) < repeats or time.perf_counter() < end:
        times.append(timed(function)[0])
    return min(times)


def timed(function):
    """The seconds that one call takes, and its result."""
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def header(*names):
    """Start a Markdown table."""
    print()
    row(*names)
    row("---", *["--:"] * (len(names) - 1))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def verdict(claim, met):
    print(f"\n{'met' if met else 'MISSED'}: {claim}", flush=True)


geometric_mean = statistics.geometric_mean


def speed_verdicts(timings):
    """On pairs of our seconds and our speed-up. A loss on a call under a millisecond is allowed."""
    if long := [speedup for seconds, speedup in timings if seconds > 1e-3]:
        verdict(f"no call over 1 ms is slower (least {min(long):.2f}x)", min(long) >= 1)
    mean = geometric_mean(speedup for _, speedup in timings)
    verdict(f"at least 2x in geometric mean ({mean:.2f}x)", mean >= 2)


def time_per_call(function, budget):
    """The best time of one call, in seconds, measured in batches of about a millisecond."""
    function()
    calls = range(max(1, int(1e-3 / timed(function)[0])))

    def batch():
        for _ in calls:
            function()

    return best_time(batch, budget) / len(calls)
