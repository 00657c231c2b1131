"""Timing of calls that may be too short for the clock."""

from _measure import best_time, timed


def time_per_call(function, budget):
    """The best time of one call, in seconds, measured in batches of about a millisecond."""
    function()
    calls = range(max(1, int(1e-3 / timed(function)[0])))

    def batch():
        for _ in calls:
            function()

    return best_time(batch, budget) / len(calls)
